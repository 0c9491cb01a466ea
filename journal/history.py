"""Which events of a log are new, and which events hold a text that is to be forgotten."""

import re
import unicodedata
import zlib
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence

from support import UserError

Log = list[str | int]  # what one `learn` added: events, and a mark where one has been forgotten
# A letter or mark of a script that puts spaces between words: not Thai, Khmer, Chinese and so on.
UNSPACED = r"\u0e00-\u109f\u1780-\u17ff\u2e80-\ud7ff\U00020000-\U0003ffff"
SPACED = rf"(?![_{UNSPACED}])[\w\u0300-\u036f\u0900-\u0963]"
LOOKALIKES = str.maketrans("‘’‚ʼ`“”„‐‑–—", "'''''\"\"\"----")


def mark(event: str) -> int:
    """Sixteen bits: enough to know an event at its place in a log, too few to get it back."""
    return zlib.crc32(event.encode()) % 2**16


def is_copy(old: Log, now: Log) -> bool:
    """A few shared lines make no copy, since people repeat themselves. A copy begins as the old
    log does for as long as both last, or shares a run with it: all of it, from 3 up to 8 events."""
    size = max(3, min(8, len(old)))
    runs = [set(zip(*(own[i:] for i in range(size)), strict=False)) for own in (old, now)]
    return old[: len(now)] == now[: len(old)] or bool(runs[0] & runs[1])


def unseen(
    events: Sequence[str], pieces: Sequence[Log], sources: Sequence[int]
) -> tuple[list[str], int]:
    """The events without those of any earlier log of which they are a copy, perhaps a grown one,
    and that log's number, or a new one. A log is all the pieces that have its number as source.
    """
    logs = defaultdict[int, Log](list)
    for piece, source in zip(pieces, sources, strict=True):
        logs[source] += piece
    new, number = list(events), len(pieces)
    for source, log in logs.items():
        gone = {event for event in log if isinstance(event, int)}
        old, now = (
            [mark(e) if isinstance(e, str) and mark(e) in gone else e for e in own]
            for own in (log, new)
        )
        if is_copy(old, now) or is_copy(old[: len(pieces[source])], now):  # It may grow at its top.
            left, before, new, number = Counter(old), new, [], min(number, source)
            for event, key in zip(before, now, strict=True):
                left[key] -= 1
                if left[key] < 0:
                    new.append(event)
    return new, number


def finder(text: str) -> Callable[[str], object]:
    """A test for whole words as they look, whatever their case, spacing or hidden characters."""

    def look(string: str) -> str:
        shown = "".join(c for c in string if unicodedata.category(c) != "Cf")
        plain = unicodedata.normalize("NFKC", re.sub("[\ufe00-\ufe0f]", "", shown))
        return " ".join(plain.casefold().translate(LOOKALIKES).split())

    if not (wanted := look(text)):
        raise UserError("give the text to forget. An empty one would match every event.")
    start = f"(?<!{SPACED})" if re.match(SPACED, wanted[0]) else ""
    end = f"(?!{SPACED})" if re.match(SPACED, wanted[-1]) else ""
    return lambda event: re.search(start + re.escape(wanted) + end, look(event))
