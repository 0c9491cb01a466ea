"""Put a run's files into --out, and never delete or replace one that no run wrote."""

import hashlib
import itertools
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from audits import report
from audits.figures import PICTURES
from audits.saved import changes
from support.files import replace_file
from support.outcomes import Outcomes

RECORD = ".written"  # the checksums of the files that the last run left


def checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def read_results(path: Path) -> dict[str, Any] | None:
    try:
        results = json.loads(path.read_bytes())
        return results if {"format", "settings", "rows"} <= results.keys() else None
    except (OSError, ValueError, AttributeError):
        return None


class Output:
    def __init__(self, folder: Path, names: list[str]) -> None:
        """`names` are all that a run may write. One that the user has taken gets a number."""
        self.folder, self.names = folder, {}
        self.ours = self._written(names)
        for name in names:
            first = folder / name
            others = (first.with_stem(f"{first.stem}-{n}") for n in itertools.count(1))
            free = (p for p in itertools.chain([first], others) if p in self.ours or not p.exists())
            self.names[name] = next(free).name

    def _written(self, names: list[str]) -> dict[Path, str]:
        """The files that are still as a run left them."""
        record, results = self.folder / RECORD, self.folder / "results.json"
        if record.exists():
            lines = [
                line.partition(" ") for line in record.read_text("utf-8", "replace").split("\n")
            ]
            listed = [(self.folder / Path(name).name, known) for known, _, name in lines]
            return {p: c for p, c in listed if p.is_file() and checksum(p.read_bytes()) == c}
        if read_results(results) is None:
            return {}
        # Results without a record, as version 0.1 left them: their files were written together.
        paths = [path for name in names if (path := self.folder / name).is_file()]
        together = [p for p in paths if abs(p.stat().st_mtime - results.stat().st_mtime) < 60]
        return {path: checksum(path.read_bytes()) for path in together}

    def write(self, files: dict[str, bytes], settings: dict[str, Any]) -> Iterator[str]:
        """Replace the last run's files with these, and yield what the user should be told."""
        old = read_results(self.folder / self.names["results.json"])
        if old and (changed := changes(old["settings"], settings)):
            yield f"These results replace some that were made with other settings: {changed}."
        new = {self.folder / self.names[name]: content for name, content in files.items()}
        # Until the last line below, the record lists old and new alike, in case of a kill.
        sums = {path: checksum(content) for path, content in new.items()}
        self._record([*self.ours.items(), *sums.items()])
        for path, content in new.items():
            replace_file(path, content)
        for path in self.ours.keys() - new.keys():
            path.unlink()  # It would show an earlier run.
        self._record(list(sums.items()))
        for name in files:
            if self.names[name] != name:
                yield f"{name} is yours or was edited, so it stays. Ours is {self.names[name]}."

    def _record(self, sums: list[tuple[Path, str]]) -> None:
        lines = "\n".join(f"{known} {path.name}" for path, known in sums)
        replace_file(self.folder / RECORD, lines.encode())


def save_run(
    folder: Path,
    results: dict[str, Any],
    outcomes: dict[str, Outcomes],
    pictures: dict[str, bytes] | None,
) -> list[str]:
    """Write all of a run's files, and return what to print."""
    text = report.render(results)
    files = {
        "results.json": json.dumps(results, indent=1).encode(),
        "tables.md": text.encode(),
        "answers.jsonl": b"".join(answer_lines(outcomes)),
    }
    output = Output(folder, [*files, "report.md", *itertools.chain(*PICTURES.values())])
    if pictures is not None:
        links = {table: [output.names[name] for name in PICTURES[table]] for table in PICTURES}
        files |= pictures | {"report.md": report.render(results, links).encode()}
    hint = " Install matplotlib for figures and report.md." if pictures is None else ""
    return [text, *output.write(files, results["settings"]), f"Saved in {folder}.{hint}"]


def answer_lines(outcomes: dict[str, Outcomes]) -> Iterator[bytes]:
    """answers.jsonl: every probe that was asked."""
    for table, own in outcomes.items():
        for (condition, method), users in own.items():
            for user in users:
                where = {"table": table, "condition": condition, "method": method}
                who = {"seed": user.seed, "user": f"{user.pair}{'ab'[user.twin]}"}
                for answer in user.answers:
                    yield json.dumps(where | who | answer._asdict()).encode() + b"\n"
