"""Find the turns in a log, whoever speaks them. logs.py then keeps the user's.

Chat exports differ in little but their keys. A record either holds more records or is a turn, so
one walk reads them all, and a CSV row is a record too.
"""

import csv
import json
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from typing import Any, NamedTuple

USERS = {"user", "human", "you", "me", "prompter", "customer", "user_agent"}
MACHINES = {"assistant", "ai", "bot", "gpt", "chatgpt", "claude", "gemini", "copilot", "ai_agent"}
ROLES = USERS | MACHINES | {"system", "tool", "function", "model", "agent", "developer"}
# Keys, the most telling first.
LISTS = ("messages", "chat_messages", "conversations", "conversation", "turns", "history")
SPEAKERS = "role sender from speaker author sender_name who username user name".split()
TEXTS = ("content", "text", "value", "message", "parts", "body")
TIMES = ("create_time", "created_at", "timestamp", "timestamp_ms", "time", "date")

DATE, CLOCK = r"\d{1,4}[./-]\d\d?[./-]\d{1,4},? ", r"\d\d?[:.]\d\d(?:[:.]\d\d)?(?: ?[ap]\.? ?m\.?)?"
NOTICE = re.compile(rf"(?i)\[?{DATE}{CLOCK}(?:\]| -) ")  # WhatsApp's, such as "Ann left"
LABEL = re.compile(
    rf"(?i)\[?(?:{DATE})?{CLOCK}\]?(?: -)? ([^:]{{1,40}}):(?: |$)"  # [09:30] Sam Lee: hello
    r"|\W{0,9}(\w+(?: \w+)??)(?: said| [(\[].{1,30}?)?[*\])]* ?:\**(?: |$|(?=[a-z]))"  # **Me:**
    rf"|[#*\[<]\W*({'|'.join(sorted(USERS | MACHINES))})\W*$|(user|assistant|chatgpt)$"  # ## User
)


class Turn(NamedTuple):
    line: int  # on which it starts, or its record does
    speaker: str | None  # None where the log names no speakers
    text: str
    time: float | None = None


def plain(name: str) -> str:
    return unicodedata.normalize("NFKC", name).strip(" .:~\ufeff").casefold()


def in_record(record: Any, line: int, time: float | None = None) -> Iterator[Turn]:
    """Raises ValueError for a record that is neither a turn nor a conversation."""
    if not isinstance(record, dict):
        raise ValueError('expected an object with a "text" field, or with "role" and "content"')
    record = {plain(key): value for key, value in record.items()}
    time = _time(record) or time
    inner = next((record[key] for key in LISTS if isinstance(record.get(key), list)), None)
    if isinstance(record.get("mapping"), dict):
        inner = _live_branch(record["mapping"], record.get("current_node"))
    if inner is not None:
        for child in inner:
            for turn in in_record(child, line, time):
                time = turn.time  # A turn with no time of its own follows the one before.
                yield turn
        return
    speaker, key = _speaker(record), next((key for key in TEXTS if record.get(key)), None)
    if speaker and plain(speaker) in ROLES - USERS:
        yield Turn(line, speaker, "", time)  # Its text is never needed, whatever its form.
    elif not record.keys() & set(TEXTS):
        found = ", ".join(json.dumps(key[:20]) for key in list(record)[:5]) or "none"
        raise ValueError(f'expected a "text" or "content" field, found {found}')
    elif speaker is None and "text" not in record:
        raise ValueError(f'"{key or "content"}" needs a "role", to tell whose turn it is')
    else:
        yield Turn(line, speaker, _text(record[key], key) if key else "", time)


def _live_branch(nodes: dict[str, Any], last: str | None) -> list[Any]:
    """ChatGPT keeps a tree, in which each edit or retry abandons a branch."""
    if last not in nodes:
        ends = [key for key, node in reversed(nodes.items()) if not node.get("children")]
        last = max(ends, key=lambda k: _time(nodes[k].get("message") or {}) or 0, default=None)
    path: dict[str, Any] = {}
    while last in nodes and last not in path:
        path[last], last = nodes[last].get("message"), nodes[last].get("parent")
    hidden = "is_visually_hidden_from_conversation"
    return [m for m in reversed(path.values()) if m and not (m.get("metadata") or {}).get(hidden)]


def _speaker(record: dict[str, Any]) -> str | None:
    if not isinstance(record.get("role", ""), str):
        raise ValueError('expected "role" to be text')
    for key in ("is_user", "isuser", "from_me", "is_from_me"):
        if key in record:
            return "user" if plain(str(record[key])) in ("true", "1") else "someone else"
    said = {
        key: value.get("role") or value.get("name") if isinstance(value, dict) else value
        for key, value in record.items()
        if key not in TEXTS
    }
    # A role counts under any key, and a name under the usual ones.
    role = (v for v in said.values() if isinstance(v, str) and plain(v[:20]) in USERS | MACHINES)
    named = (str(said[key]).strip() or "nobody" for key in SPEAKERS if said.get(key) is not None)
    sure = [str(said[key]) for key in SPEAKERS[:5] if said.get(key)]
    return next(iter([*sure, *role, *named]), None)


def _text(value: Any, key: str) -> str:
    if isinstance(value, dict):  # A part that is not text, such as an image, is passed over.
        return _text(value.get("parts") or value.get("text") or "", key)
    if isinstance(value, list):
        return " ".join(filter(None, (_text(part or "", key).strip() for part in value)))
    if not isinstance(value, str):
        raise ValueError(f'expected "{key}" to be text, or a list of text parts')
    return value


def _time(record: dict[str, Any]) -> float | None:
    """From seconds or an ISO date. A date such as 01/02/2025 is ambiguous, and counts as none."""
    value = next((record[key] for key in TIMES if record.get(key)), None)
    try:
        if isinstance(value, str) and "-" in value:
            moment = datetime.fromisoformat(value.strip())
            return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
        return float(value or "")
    except ValueError, TypeError:
        return None


def in_table(lines: Sequence[str]) -> Iterator[tuple[int, dict[str, str]]] | None:
    """A CSV's rows, if one of its first lines is a header with a speaker's column."""
    columns = defaultdict[tuple[str, int], set[str]](set)
    for skip, line in enumerate(lines[:10]):
        label, rest = label_of(line)
        if (speaker := plain(label or "")) in MACHINES and rest:  # A table in a reply is only text.
            break
        for delimiter in (d for d in ",;\t|" if d in line and speaker not in ROLES):
            header = [plain(cell.strip('" \n')) for cell in line.split(delimiter)]
            if "role" in header or ({*header} & {*SPEAKERS} and {*header} & {*TEXTS}):
                style: Any = {"delimiter": delimiter, "skipinitialspace": True, "strict": True}
                return _rows(csv.reader(lines[skip + 1 :], **style), header, skip + 1)
            for place, cell in enumerate(header):
                columns[delimiter, place].add(cell)
    if any(cells & USERS and cells & MACHINES for cells in columns.values()):
        raise ValueError("line 1: a table of turns needs a header, such as role,content")
    return None


def _rows(reader: Any, header: list[str], skipped: int) -> Iterator[tuple[int, dict[str, str]]]:
    csv.field_size_limit(2**30)
    start = skipped + 1
    try:
        for row in reader:
            if any(cell.strip() for cell in row[len(header) :]):
                raise ValueError(f"line {start} has more cells than the header. Quote its text")
            if any(cell.strip() for cell in row):
                yield start, dict.fromkeys(header, "") | dict(zip(header, row, strict=False))
            start = skipped + reader.line_num + 1
    except csv.Error as error:
        raise ValueError(f"line {start} has a quote that is out of place ({error})") from None


def label_of(line: str) -> tuple[str | None, str]:
    """Who begins to speak on this line, if anyone, and the rest of it."""
    line = re.sub("[\u200e\u200f\u202a-\u202e\ufeff]|\x1b\\[[0-9;]*m", "", line).strip()
    start = re.sub("[\xa0\u202f]", " ", line[:99]).replace("：", ":")
    if found := LABEL.match(start):
        return next(filter(None, found.groups())), line[found.end() :]
    return ("notices" if NOTICE.match(start) else None), line


def in_transcript(lines: Sequence[str]) -> Iterator[Turn]:
    """A turn runs from its label to the next."""
    start, speaker, said = 1, "no speaker", list[str]()
    for number, (label, rest) in enumerate(map(label_of, lines), start=1):
        if label and not rest and plain(speaker) in ROLES and plain(label) not in ROLES:
            rest = lines[number - 1].strip()  # a heading within a turn, such as "Ingredients:"
        elif label:
            yield Turn(start, speaker, "\n".join(said))
            start, speaker, said = number, label, []
        if rest and not re.fullmatch(r"<?(?i:media|image|video|audio|sticker) omitted>?", rest):
            said.append(rest)
    yield Turn(start, speaker, "\n".join(said))
