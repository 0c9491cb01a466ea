"""Finished jobs on disk. One is reused only if it is whole and nothing it rests on has changed."""

import dataclasses
import hashlib
import json
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from audits.snapshot import Untraceable, snapshot
from support.files import replace_file
from support.outcomes import Outcome

Result = dict[str, Any]  # "outcomes" by method, and "seconds"


class Job(NamedTuple):
    table: str
    condition: str
    name: str  # tells it from the other jobs of its table and condition
    cost: float  # a guess, in scored tokens, for the progress bar
    work: Callable[[], dict[str, list[Outcome]]]  # by method
    method: object = None  # the entry of METHODS that it runs, if any


def digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:20]


def changes(old: dict[str, Any], new: dict[str, Any]) -> str:
    """The first few keys whose values differ."""
    keys = [key for key in new | old if key and old.get(key) != new.get(key)]
    return ", ".join(keys[:4]) + ", and more" * (len(keys) > 4)


class Saved:
    """The work that was done with these settings, and with the code that `command` leads to."""

    def __init__(self, work: Path, settings: dict[str, Any], command: ModuleType) -> None:
        self.reasons: list[str] = []  # why work is not reused
        self.methods: dict[int, str | None] = {}  # a digest, by each method's id
        self.folder: Path | None = None
        try:
            basis = settings | snapshot(command)
        except Untraceable as cause:
            self.reasons.append(f"No work is saved or reused, since {cause}.")
            return
        self.folder = work / digest(basis)
        others = sorted(work.glob("*/basis.json"), key=lambda path: path.stat().st_mtime)
        if not self.folder.exists() and any(work.glob("*/*.json")):
            latest = _read(others[-1]) if others else None
            changed = changes(latest, basis) if latest else "the code"
            self.reasons.append(f"Earlier work is not reused, since this has changed: {changed}.")
        self.folder.mkdir(parents=True, exist_ok=True)
        _write(self.folder / "basis.json", basis)

    def place(self, job: Job) -> tuple[Path, str] | None:
        """The job's file and its method's digest. None if it cannot be saved."""
        if id(job.method) not in self.methods:
            try:
                self.methods[id(job.method)] = digest(snapshot(job.method))
            except Untraceable as cause:
                self.methods[id(job.method)] = None
                self.reasons.append(f"One method is run afresh each time, since {cause}.")
        if self.folder is None or (method := self.methods[id(job.method)]) is None:
            return None
        return self.folder / f"{job.table}-{digest([job.condition, job.name])}.json", method

    def load(self, job: Job) -> Result | None:
        if (place := self.place(job)) is None or not place[0].exists():
            return None
        if (result := _read(place[0])) is None:
            self.reasons.append(f"{place[0]} is damaged, so that job is redone.")
        elif result["method"] != place[1]:
            self.reasons.append(f"{job.name.split()[0]} has changed, so its jobs are redone.")
            return None
        return result

    def save(self, job: Job, result: Result) -> Result:
        """Returns the result as it will be loaded: in JSON's plain types."""
        result = json.loads(json.dumps(result, default=dataclasses.asdict))
        if place := self.place(job):
            _write(place[0], result | {"method": place[1]})
        return result


def _write(path: Path, content: dict[str, Any]) -> None:
    replace_file(path, json.dumps([digest(content), content]).encode())


def _read(path: Path) -> dict[str, Any] | None:
    try:
        checksum, content = json.loads(path.read_bytes())
    except (ValueError, TypeError):
        return None
    return content if checksum == digest(content) else None
