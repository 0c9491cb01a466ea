"""Finished jobs on disk. One is reused only if it is whole and nothing it rests on has changed."""

import hashlib
import json
from pathlib import Path
from types import ModuleType
from typing import Any

from audits.snapshot import Untraceable, snapshot
from audits.study import METHODS, Job
from support.files import replace_file

Result = dict[str, Any]  # "outcomes" and "seconds"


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
        self.methods: dict[str, str | None] = {}  # a digest of each, or None if it has none
        try:
            basis = settings | snapshot(command)
        except Untraceable as cause:
            self.reasons.append(f"No work is saved or reused, since {cause}.")
            self.methods = dict.fromkeys(METHODS)
            return
        self.folder = work / digest(basis)
        if not self.folder.exists() and (others := list(work.glob("*/*.json"))):
            latest = _read(max(others, key=lambda path: path.stat().st_mtime).with_stem("basis"))
            changed = changes(latest, basis) if latest else "the code"
            self.reasons.append(f"Earlier work is not reused, since this has changed: {changed}.")
        self.folder.mkdir(parents=True, exist_ok=True)
        _write(self.folder / "basis.json", basis)

    def place(self, job: Job) -> Path | None:
        if job.method not in self.methods:
            try:
                self.methods[job.method] = digest(snapshot(METHODS[job.method]))
            except Untraceable as cause:
                self.methods[job.method] = None
                self.reasons.append(f"{job.method} is run afresh each time, since {cause}.")
        name = f"{job.table}-{digest(job[1:4])}.json"
        return self.folder / name if self.methods[job.method] else None

    def load(self, job: Job) -> Result | None:
        if (path := self.place(job)) is None or not path.exists():
            return None
        if (result := _read(path)) and result["method"] == self.methods[job.method]:
            return result
        changed = f"{job.method} has changed, so its jobs are redone."
        self.reasons.append(changed if result else f"{path} is damaged, so that job is redone.")
        return None

    def save(self, job: Job, result: Result) -> Result:
        """Returns the result as it will be loaded: in JSON's plain types."""
        result = json.loads(json.dumps(result, default=vars))
        if path := self.place(job):
            _write(path, result | {"method": self.methods[job.method]})
        return result


def _write(path: Path, content: dict[str, Any]) -> None:
    replace_file(path, json.dumps([digest(content), content]).encode())


def _read(path: Path) -> dict[str, Any] | None:
    try:
        checksum, content = json.loads(path.read_bytes())
    except ValueError, TypeError, FileNotFoundError:
        return None
    return content if checksum == digest(content) else None
