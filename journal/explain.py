"""What a memory has to say: what became of each event, what it holds, and how it answers."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from consensus import Consensus
from evaf import EVAF, Note
from lora import Adapter
from support.console import printable
from support.errors import UserError
from support.reader import Stance
from support.scoring import LanguageModel

Sides = dict[str, tuple[str, Adapter | None]]  # text to put before a prompt, and an adapter
OUT_OF_DATE = """This memory was made by a consensus that could take an aversion for a liking. So
it is relearned from its events whenever it is used, until the next `learn` saves that."""
VERBS = {1: "wants", -1: "avoids"}


def short(text: str, width: int) -> str:
    text = printable(text[: width + 1])
    return text if len(text) <= width else text[: width - 3] + "..."


def who(memory: Consensus, stance: Stance) -> str:
    return memory.swap(stance.person) if memory.user or stance.person != "Sam" else "The user"


def reading(memory: Consensus, event: str) -> str:
    def words(stance: Stance) -> str:
        said = f"{who(memory, stance)} {VERBS[stance.sign]} {stance.thing}"
        return {
            "lasting": said,
            "change": f"{said} from now on",
            "once": f"{said} only once: no vote",
            "unsure": f"unsure about {stance.thing}: no vote",
            "mention": f"only mentions {stance.thing}",
        }[stance.kind]

    return printable("; ".join(map(words, memory.read(event))) or "names nothing to want or avoid")


def trace(memory: EVAF | Consensus, events: Sequence[str]) -> Iterator[str]:
    """A line for each of the latest events, and under it any reading or write."""
    yield " step  surprise  valence  fate       event"
    ledgers = [] if isinstance(memory, EVAF) else memory.voters()
    for step, event in enumerate(events, start=len(memory.notes) - len(events) + 1):
        note = memory.notes[step - 1]
        surprise = "-" if note.surprise is None else f"{note.surprise:.2f}"
        yield f"{step:5}  {surprise:>8}  {note.valence:7.2f}  {note.fate:9}  {short(event, 62)}"
        if isinstance(memory, Consensus) and any(event in own for own in ledgers):
            yield f"{'':37}-> {reading(memory, event)}"
        elif isinstance(memory, EVAF) and step in memory.writes:
            yield f"{'':37}-> write {memory.writes.index(step) + 1}"


def summary(memory: EVAF | Consensus) -> list[str]:
    if isinstance(memory, EVAF):
        return [f"Written: {e}" for e in memory.written] + [f"Waiting: {e}" for e in memory.buffer]
    lists = defaultdict(list)
    for stance in sorted(memory.lesson(), key=lambda s: (s.person != "Sam", -s.sign)):
        lists[f"{who(memory, stance)} {VERBS[stance.sign]}"].append(stance.thing)
    return [f"{title}: {', '.join(dict.fromkeys(things))}." for title, things in lists.items()]


def why_not(memory: EVAF | Consensus, events: Sequence[str], notes: Sequence[Note]) -> str:
    """The reason that nothing was written, the nearest miss, and the flag that would change it."""
    settings, seen = memory.kit.settings, zip(notes, events, strict=True)
    note, event = max(seen, key=lambda pair: (pair[0].fate != "warm-up", pair[0].valence))
    if isinstance(memory, Consensus):
        unsure = "No event surely states a lasting wish or aversion. Lower --sure."
        reason = unsure if any(memory.ledgers) else "No event is on topic. Lower --on-topic."
    elif note.fate == "warm-up":
        reason = f"The first {settings.warmup} events only set the baseline. Lower --warmup."
    elif memory.buffer:
        reason = f"The buffer holds {len(memory.buffer)} of {settings.buffer}. Lower --buffer."
    elif note.fate == "no news":
        reason = "No event on topic was surprising enough. Lower --write-threshold."
    else:
        reason = f"No valence passed {settings.valence_threshold}. Lower --valence-threshold."
    return (
        f"{reason}\nNearest miss, at valence {note.valence:.2f}: {short(event, 65)}\n"
        "A memory keeps its settings, so try the flag with a new --memory file."
    )


def score_choices(
    lm: LanguageModel, sides: Sides, prompt: str, choices: Sequence[str]
) -> dict[str, dict[str, float]]:
    """log p(" " + choice | start token, prompt), for each side and choice."""
    if not all(choice.strip() for choice in choices):
        raise UserError("a choice is empty. Give each one some text.")
    found = {}
    for side, (before, adapter) in sides.items():
        pairs = [(before + prompt.rstrip(" "), f" {choice.strip()}") for choice in choices]
        found[side] = dict(zip(choices, lm.score(pairs, adapter), strict=True))
    return found
