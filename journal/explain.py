"""The methods that a memory file can use, each with the words to say what it has done."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from consensus import Consensus
from evaf import EVAF, Note
from lm.reader import Stance
from support.console import printable


class ExplainedEVAF(EVAF):
    def remark(self, step: int, event: str) -> str:
        return f"write {self.writes.index(step) + 1}" if step in self.writes else ""

    def summary(self) -> list[str]:
        return [f"Written: {e}" for e in self.written] + [f"Waiting: {e}" for e in self.buffer]

    def why_not(self, nearest: Note) -> str:
        settings = self.kit.settings
        if nearest.fate == "warm-up":
            return f"The first {settings.warmup} events only set the baseline. Lower --warmup."
        if self.buffer:
            return f"The buffer holds {len(self.buffer)} of {settings.buffer}. Lower --buffer."
        if nearest.fate == "no news":
            return "No event on topic was surprising enough. Lower --write-threshold."
        return f"No valence passed {settings.valence_threshold}. Lower --valence-threshold."


class ExplainedConsensus(Consensus):
    def says(self, stance: Stance) -> str:
        who = self.name_of(stance.person) or "The user"
        return f"{who} {'wants' if stance.sign > 0 else 'avoids'}"

    def remark(self, step: int, event: str) -> str:
        if not any(event in own for own in self.voters()):
            return ""
        forms = {
            "lasting": "{} {}",
            "change": "{} {} from now on",
            "once": "{} {} only once: no vote",
        }
        forms |= {"unsure": "unsure about {1}: no vote", "mention": "only mentions {1}"}
        readings = (forms[s.kind].format(self.says(s), s.thing) for s in self.read(event))
        return "; ".join(readings) or "names nothing to want or avoid"

    def summary(self) -> list[str]:
        lists = defaultdict(list)
        for stance in sorted(self.lesson(), key=lambda s: (s.person != "Sam", -s.sign)):
            lists[self.says(stance)].append(stance.thing)
        return [f"{title}: {', '.join(dict.fromkeys(things))}." for title, things in lists.items()]

    def why_not(self, nearest: Note) -> str:
        unsure = "No event surely states a lasting wish or aversion. Lower --sure."
        return unsure if any(self.ledgers) else "No event is on topic. Lower --on-topic."


Explained = ExplainedConsensus | ExplainedEVAF
METHODS: dict[str, type[Explained]] = {"consensus": ExplainedConsensus, "evaf": ExplainedEVAF}


def short(text: str, width: int) -> str:
    text = printable(text[: width + 1])
    return text if len(text) <= width else text[: width - 3] + "..."


def trace(memory: Explained, events: Sequence[str]) -> Iterator[str]:
    """A line for each of the latest events, and under it any reading or write."""
    yield " step  surprise  valence  fate       event"
    for step, event in enumerate(events, start=len(memory.notes) - len(events) + 1):
        note = memory.notes[step - 1]
        surprise = "-" if note.surprise is None else f"{note.surprise:.2f}"
        yield f"{step:5}  {surprise:>8}  {note.valence:7.2f}  {note.fate:9}  {short(event, 62)}"
        if remark := memory.remark(step, event):
            yield f"{'':37}-> {remark}"


def nothing_written(memory: Explained, events: Sequence[str]) -> Iterator[str]:
    """The reason, the nearest miss among the latest events, and the flag that would change it."""
    seen = zip(memory.notes[-len(events) :], events, strict=True)
    note, event = max(seen, key=lambda pair: (pair[0].fate != "warm-up", pair[0].valence))
    yield f"Nothing was written. {memory.why_not(note)}"
    yield f"Nearest miss, at valence {note.valence:.2f}: {short(event, 65)}"
    yield "A memory keeps its settings, so try the flag with a new --memory file."
