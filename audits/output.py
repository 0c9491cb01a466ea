"""Put a run's files into --out, and never delete or replace one that no run wrote."""

import hashlib
import itertools
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from audits import figures, report
from audits.rows import Outcomes
from audits.saved import changes
from support.files import replace_file

RECORD = ".written"  # the checksums of the files that runs have written, one on each line
PICTURES = [*names for names in figures.PICTURES.values()]
NAMES = ["results.json", "tables.md", "answers.jsonl", "report.md", *PICTURES]


def checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def settings_in(path: Path) -> dict[str, Any] | None:
    try:
        results = json.loads(path.read_bytes())
        return results["settings"] if "rows" in results and "format" in results else None
    except OSError, ValueError, KeyError, TypeError:
        return None


def written(folder: Path) -> dict[Path, str]:
    """The files that are still as a run left them, with their checksums."""
    record, results = folder / RECORD, folder / "results.json"
    if record.exists():
        lines = [line.partition(" ") for line in record.read_text(errors="replace").split("\n")]
        listed = [(folder / Path(name).name, known) for known, _, name in lines]
        return {
            p: known for p, known in listed if p.is_file() and checksum(p.read_bytes()) == known
        }
    # Version 0.1 kept no record, but wrote its files together.
    paths = [path for name in NAMES if settings_in(results) and (path := folder / name).is_file()]
    together = [p for p in paths if abs(p.stat().st_mtime - results.stat().st_mtime) < 60]
    return {path: checksum(path.read_bytes()) for path in together}


def save_run(
    folder: Path, results: dict[str, Any], outcomes: dict[str, Outcomes], pictures: dict[str, bytes]
) -> Iterator[str]:
    """Replace the last run's files with this one's, and yield what to print."""
    ours, places = written(folder), {}
    for name in NAMES:  # A name that the user has taken gets a number.
        tries = (folder / name.replace(".", f"-{n}." if n else ".") for n in itertools.count())
        places[name] = next(path for path in tries if path in ours or not path.exists())
    text, old = report.render(results), settings_in(places["results.json"])
    files = {"results.json": json.dumps(results, indent=1), "tables.md": text}
    files["answers.jsonl"] = "".join(answer_lines(outcomes))
    if figures.can_draw():
        links = {table: [places[n].name for n in own] for table, own in figures.PICTURES.items()}
        files["report.md"] = report.render(results, links)
    contents = {name: content.encode() for name, content in files.items()} | pictures

    new = {places[name]: content for name, content in contents.items()}
    sums = [*ours.items(), *((path, checksum(content)) for path, content in new.items())]
    # The record comes first, and lists old and new alike, in case of a kill.
    replace_file(folder / RECORD, "\n".join(f"{known} {p.name}" for p, known in sums).encode())
    for path, content in new.items():
        replace_file(path, content)
    for path in ours.keys() - new.keys():
        path.unlink()  # It would show an earlier run.

    yield text
    if old and (changed := changes(old, results["settings"])):
        yield f"These results replace some that were made with other settings: {changed}."
    for name in (name for name in contents if places[name].name != name):
        yield f"{name} is yours or was edited, so it stays. Ours is {places[name].name}."
    hint = "" if figures.can_draw() else " Install matplotlib for figures and report.md."
    yield f"Saved in {folder}.{hint}"


def answer_lines(outcomes: dict[str, Outcomes]) -> Iterator[str]:
    """answers.jsonl: every probe that was asked."""
    for table, own in outcomes.items():
        for (condition, method), users in own.items():
            for user in users:
                where = {"table": table, "condition": condition, "method": method}
                who = {"seed": user.seed, "user": f"{user.pair}{'ab'[user.twin]}"}
                yield from (json.dumps(where | who | a._asdict()) + "\n" for a in user.answers)
