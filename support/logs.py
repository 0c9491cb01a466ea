"""Read a log, and keep the user's turns alone. docs/remember.md lists the forms."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TextIO

from support import UserError, turns
from support.turns import MACHINES, ROLES, USERS, Turn, plain

MOST_EVENTS = 100_000
MOST_BYTES = 4 * 10**9  # of JSON, which is read a record at a time
MOST_HELD = 200 * 10**6  # characters at once: one JSON record, or a whole log of another form
CHUNK = 2**20
# How JSON objects begin, alone or in a list. "[09:30] hello" and "{name} wrote" are plain text.
JSON = re.compile(r"""\s*(\{\s*["'}]|\[\s*([{"]|\]\s*$))""")
IF_NOTES = 'If it has no speakers, put each event in JSON Lines, as {"text": ...}.'


class Log(NamedTuple):
    events: list[tuple[int, str]]  # oldest first, each after the line on which it starts
    report: str  # what the file was taken for, and what was kept of it


def read_log(path: Path, speaker: str | None = None) -> list[tuple[int, str]]:
    return load_log(path, speaker).events


def load_log(path: Path, speaker: str | None = None, goals: Sequence[str] = ()) -> Log:
    """The user is `speaker`, or has a role such as "user", or the name that begins a goal."""
    if Path(path).stat().st_size > MOST_BYTES:
        raise UserError(f"{path} is larger than {MOST_BYTES // 10**9} GB. Use a shorter log.")
    names = {plain(re.split(r"\W", goal.strip())[0]) for goal in goals} - {"i", "my", "the", ""}
    try:
        with Path(path).open(encoding="utf-8-sig", errors="surrogateescape") as file:
            text = Text(file)
            if Path(path).suffix.lower() in (".json", ".jsonl") or JSON.match(text.held):
                form, found = "JSON", list(_in_json(text))
            else:
                form, found = _in_text(text, names | {plain(speaker or "user")})
    except ValueError as error:
        raise UserError(f"{path}, {error}.") from None

    user = _user(path, found, speaker, names)
    kept, skipped = [], Counter[str]()
    for turn in found:
        event = turn.text.replace("\ufeff", "").replace("\xa0", " ").strip()
        if turn.speaker is not None and plain(turn.speaker) not in user:
            skipped[turn.speaker] += turn.speaker != "no speaker" or bool(event)
        elif event:
            kept.append(turn._replace(text=event))
        elif turn.speaker:
            skipped["without text"] += 1
    if not kept:
        raise UserError(f"{path}, read as {form}, holds no events of the user's. {IF_NOTES}")
    if len(kept) > MOST_EVENTS:
        raise UserError(f"{path} has more than {MOST_EVENTS:,} events. Use a shorter log.")
    if all(turn.time for turn in kept):
        kept.sort(key=lambda turn: turn.time or 0)
    whose = f" of {kept[0].speaker}" if kept[0].speaker else ""
    others = ", ".join(f"{name} {n}" for name, n in (+skipped).most_common())
    report = f"Read {path} as {form}: kept {len(kept)} turn(s){whose}, skipped {skipped.total()}"
    return Log([(t.line, t.text) for t in kept], report + (f" ({others})." if others else "."))


def _user(path: Path, found: list[Turn], speaker: str | None, names: set[str]) -> set[str]:
    """The speakers who are the user."""
    everyone = {plain(turn.speaker): turn.speaker for turn in found if turn.speaker}
    people = everyone.keys() - ROLES - {"no speaker", "notices"}
    named = {person for person in people if person.partition(" ")[0] in names}
    roles = everyone.keys() & USERS
    if speaker is not None:
        user = {plain(speaker)} & everyone.keys()
    elif roles & {"me", "you"}:  # Beside another sign of the user, either may be someone else.
        user = roles | named
    elif roles or not people:
        return USERS
    elif len(people) == 1 and everyone.keys() & MACHINES:
        user = people
    else:
        user = named
    if len(user) != 1:
        listed = ", ".join([n for n in everyone.values() if n != "no speaker"][:8]) or "none"
        raise UserError(
            f"cannot tell which speaker of {path} is the user. Give --speaker one of: {listed}. "
            + IF_NOTES
        )
    return user


class Text:
    """A window on a file, which knows the number of its lines."""

    def __init__(self, file: TextIO) -> None:
        self.file, self.held, self.place, self.line = file, "", 0, 1  # `line` is that of `place`.
        self.widen()

    def widen(self) -> bool:
        """Drop what is behind, and double what is ahead. False at the end of the file."""
        ahead = self.held[self.place :]
        if len(ahead) > MOST_HELD:
            raise ValueError(f"line {self.line}: over {MOST_HELD // 10**6} MB in one piece")
        more = self.file.read(min(max(CHUNK, len(ahead)), MOST_HELD + 1 - len(ahead)))
        self.held, self.place = ahead + more, 0
        if bad := re.compile("[\0\udc80-\udcff]").search(self.held, len(ahead)):
            line = self.line + self.held.count("\n", 0, bad.start())
            problem = "a NUL byte, so not UTF-8 text" if bad[0] == "\0" else "not UTF-8"
            raise ValueError(f"line {line}: {problem}. Unzip the file, or save it as UTF-8")
        return bool(more)

    def move_to(self, place: int) -> None:
        self.line, self.place = self.line + self.held.count("\n", self.place, place), place

    def next_mark(self, skipped: str = "") -> str:
        """Move to the next character that is no space, and return it. Nothing at the end."""
        while not (found := re.compile(rf"[^\s\ufeff{skipped}]").search(self.held, self.place)):
            self.move_to(len(self.held))
            if not self.widen():
                return ""
        self.move_to(found.start())
        return found[0]

    def next_value(self) -> Any:
        while True:
            try:
                value, end = json.JSONDecoder().raw_decode(self.held, self.place)
            except (ValueError, RecursionError) as error:
                if not self.widen():
                    problem = getattr(error, "msg", "too large").removesuffix(" at")
                    raise ValueError(f"line {self.line}: not valid JSON ({problem})") from None
            else:
                self.move_to(end)
                return value


def _in_json(text: Text) -> Iterator[Turn]:
    """From JSON Lines, or from one JSON list."""
    if in_list := text.next_mark() == "[":
        text.move_to(text.place + 1)
    while (mark := text.next_mark("," * in_list)) and not (in_list and mark == "]"):
        yield from _in_record(text.line, text.next_value())
    text.move_to(text.place + len(mark))
    if in_list and (not mark or text.next_mark()):
        raise ValueError(f"line {text.line}: expected the list to end the file with ]")


def _in_record(line: int, record: Any) -> Iterator[Turn]:
    try:
        for turn in turns.in_record(record, line):
            yield turn._replace(text=turn.text.encode().decode())  # Half an emoji cannot be.
    except UnicodeError:
        raise ValueError(f"line {line}: half of a \\u escape pair") from None
    except AttributeError, TypeError, RecursionError:
        raise ValueError(f"line {line}: a conversation of a form that is not known here") from None
    except ValueError as error:
        raise ValueError(f"line {line}: {error}") from None


def _in_text(text: Text, names: set[str]) -> tuple[str, list[Turn]]:
    while text.widen():
        pass
    lines = text.held.split("\n")
    if rows := turns.in_table([line + "\n" for line in lines]):
        return "CSV", [*_in_record(*row) for row in rows]
    if _is_transcript([line for line in lines if line.strip()], names):
        return "a transcript", list(turns.in_transcript(lines))
    return "plain text", [Turn(number, None, line) for number, line in enumerate(lines, start=1)]


def _is_transcript(lines: Sequence[str], names: set[str]) -> bool:
    """Notes such as "Dinner: soup" have labels too, but few of them, and no speaker's."""
    found = [(plain(label), line) for line in lines if (label := turns.label_of(line)[0])]
    labels = Counter(label for label, _ in found if label != "notices")
    is_dated = any(label != "notices" and turns.NOTICE.search(line[:40]) for label, line in found)
    is_named = any(names & {label, label.partition(" ")[0]} for label in labels)
    is_mostly = 2 * labels.total() > len(lines)
    is_aside = len(labels) == 1 and found[0][1] != lines[0]  # "Me: tired", among notes
    by_role = labels.keys() & (MACHINES if is_aside else USERS | MACHINES)
    return bool(by_role) or is_dated or (len(labels) > 1) + is_named + is_mostly >= 2
