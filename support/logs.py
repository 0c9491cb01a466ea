"""Read a user's log: plain text with one event a line, JSON Lines, or a JSON list of messages."""

import io
import json
import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from support.errors import UserError

MOST_EVENTS = 100_000
MOST_BYTES = 50 * 2**20
# How JSON objects begin, alone or in a list. "[09:30] hello" and "{name} wrote" are plain text.
OBJECT, LIST = re.compile(r"""\s*\{\s*["'}]"""), re.compile(r'\s*\[\s*[{"\]]')


def read_log(path: Path) -> list[tuple[int, str]]:
    """Each event, after the number of the line on which it starts."""
    with path.open("rb") as file:
        data = file.read(MOST_BYTES + 1)
    if len(data) > MOST_BYTES:
        raise UserError(f"{path} is larger than 50 MB. Use a shorter log.")
    try:
        text = io.TextIOWrapper(io.BytesIO(data), encoding="utf-8-sig").read()
    except UnicodeDecodeError as error:
        line = len((error.object[: error.start] + b".").splitlines())
        raise UserError(f"{path}, line {line}: not UTF-8. Save the file as UTF-8.") from None
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise UserError(f"{path}, line {line}: a NUL byte, so not UTF-8 text. Save it as UTF-8.")

    events = []
    try:
        for line, event in _events(text, is_json=path.suffix.lower() in (".json", ".jsonl")):
            if event := event.replace("\ufeff", "").replace("\xa0", " ").strip():
                events.append((line, event))
            if len(events) > MOST_EVENTS:
                raise UserError(f"{path} has more than {MOST_EVENTS:,} events. Use a shorter log.")
    except json.JSONDecodeError as error:
        raise UserError(f"{path}, line {error.lineno}: {error.msg}.") from None
    if not events:
        raise UserError(f"{path} holds no events. Give it lines of text, or a user's messages.")
    return events


def _events(text: str, is_json: bool) -> Iterator[tuple[int, str]]:
    if not (is_json or OBJECT.match(text) or LIST.match(text)):
        yield from enumerate(text.split("\n"), start=1)
        return
    line, counted = 1, 0
    for start, record in _records(text):
        line, counted = line + text.count("\n", counted, start), start
        try:
            yield line, _text_of(record).encode().decode()  # Half an emoji cannot be encoded.
        except ValueError as error:
            problem = "half of a \\u escape pair" if isinstance(error, UnicodeError) else str(error)
            raise json.JSONDecodeError(problem, text, start) from None


def _records(text: str) -> Iterator[tuple[int, Any]]:
    """The values of JSON Lines, or of one JSON list, each after the place where it starts."""

    def skip(place: int, marks: str = "") -> int:
        return re.compile(rf"[\s\ufeff{marks}]*").match(text, place).end()  # type: ignore[union-attr]

    def value_at(place: int) -> tuple[Any, int]:
        try:
            return decoder.raw_decode(text, place)
        except (ValueError, RecursionError) as error:
            problem = getattr(error, "msg", "too large").removesuffix(" at")
            raise json.JSONDecodeError(f"not valid JSON ({problem})", text, place) from None

    decoder, place = json.JSONDecoder(), skip(0)
    in_list = text.startswith("[", place)
    place = skip(place + in_list)
    while place < len(text) and not (in_list and text[place] == "]"):
        record, end = value_at(place)
        yield place, record
        place = skip(end, "," * in_list)
    if in_list and text[place:].strip() != "]":
        raise json.JSONDecodeError("expected the list to end the file with ]", text, place)


def _text_of(record: Any) -> str:
    """A record's text, or nothing if it is not the user's turn."""
    if not isinstance(record, dict):
        raise ValueError('expected an object with a "text" field, or with "role" and "content"')
    if "role" in record and not isinstance(record["role"], str):
        raise ValueError('expected "role" to be text')
    role = unicodedata.normalize("NFKC", record.get("role", "user")).strip(" .:").lower()
    if role not in ("user", "human"):
        return ""
    if "content" in record and "role" not in record and "text" not in record:
        raise ValueError('"content" needs a "role", to tell whose turn it is')
    key = next(
        (key for key in ("content" if "role" in record else "text", "text") if key in record), None
    )
    if key is None:
        found = ", ".join(json.dumps(key[:20]) for key in list(record)[:5]) or "none"
        raise ValueError(f'expected a "text" or "content" field, found {found}')
    parts = record[key] if isinstance(record[key], list) else [record[key]]
    # A part that is not text, such as an image, is passed over.
    texts = [
        part.get("text", "" if part.get("type", "text") != "text" else None)
        if isinstance(part, dict)
        else part
        for part in parts
    ]
    if not all(isinstance(text, str) for text in texts):
        raise ValueError(f'expected "{key}" to be text, or a list of text parts')
    return " ".join(text.strip() for text in texts if text)
