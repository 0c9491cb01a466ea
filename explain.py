"""What remember.py prints: what became of each event, why nothing was written, and what is held."""

import textwrap
from collections.abc import Sequence

from consensus import Consensus
from evaf import EVAF, Note, Reading, admission
from journal import Journal, ledgers_of
from support.console import printable
from support.memory_file import Stored


def short(text: str, width: int) -> str:
    text = printable(text[: width + 1])
    return text if len(text) <= width else text[: width - 3] + "..."


def learn_with_trace(book: Journal, events: Sequence[str]) -> list[Note]:
    memory, notes = book.memory, []
    # Consensus has no use for surprise. It is shown, under the frozen model, for comparison.
    pairs = [] if isinstance(memory, EVAF) else [("", event) for event in events]
    frozen = book.lm.score(pairs, per_token=True)
    print(" step  surprise  valence  fate            event")
    for i, event in enumerate(events):
        if isinstance(memory, EVAF):
            surprise = book.lm.surprise(event, memory.current)
        else:
            surprise = -frozen[i]
        notes += book.learn([event])
        step, note = len(memory.notes), notes[-1]
        print(f"{step:5}  {surprise:8.2f}  {note.valence:7.2f}  {note.fate:14}  {short(event, 57)}")
        if memory.writes[-1:] == [step]:
            print(f"{'':26}-> write {len(memory.writes)}")
    return notes


def why_not(memory: EVAF | Consensus, events: Sequence[str], notes: Sequence[Note]) -> str:
    """The reason that nothing was written, the nearest miss, and the flag that would change it."""
    settings, seen = memory.kit.settings, list(zip(notes, events, strict=True))
    note, event = max(seen, key=lambda pair: (pair[0].fate != "warm-up", pair[0].valence))
    if isinstance(memory, Consensus):
        if any(note.fate != "off topic" for note in notes):
            reason = "The on-topic events were no news, or were outvoted. Raise --news."
        else:
            reason = f"No event reached a valence of {memory.settings.on_topic}. Lower --on-topic."
    elif note.fate == "warm-up":
        reason = f"The first {settings.warmup} events only set the baseline. Lower --warmup."
    elif memory.buffer:
        note, event = next((pair for pair in seen if pair[1] == memory.buffer[-1]), (note, event))
        reason = f"The buffer holds {len(memory.buffer)} of {settings.buffer}. Lower --buffer."
    elif scored := [
        (admission(Reading(0, n.surprise, memory.baseline, n.valence), settings), i)
        for i, n in enumerate(notes)
        if n.fate == "no news" and n.surprise is not None
    ]:
        note, event = seen[max(scored)[1]]
        reason = f"The gate's best score was {max(scored)[0]:.2f}. Lower --write-threshold."
    else:
        reason = f"No valence passed {settings.valence_threshold}. Lower --valence-threshold."
    return (
        f"{reason}\nNearest miss, at valence {note.valence:.2f}: {short(event, 65)}\n"
        "A memory keeps its settings, so try the flag with a new --memory file."
    )


def contents(stored: Stored) -> dict[str, list[str]]:
    """What a memory holds, as lines under titles."""
    state, sections = stored.state, {"Goals": stored.goals}
    if stored.method == "evaf":
        return sections | {"Written": state["written"], "Waiting in the buffer": state["buffer"]}
    for person, leaning in state["lesson"].items():
        ranked = sorted(leaning, key=lambda word: -abs(leaning[word]))
        for name, sign in (("towards", 1), ("away from", -1)):
            words = ", ".join([word for word in ranked if sign * leaning[word] > 0][:24])
            sections[f"{person or 'The user'} leans {name}"] = textwrap.wrap(words, 96)
    for ledger in ledgers_of(stored):
        title = f"{ledger.person or 'The user'}'s ledger for goal {ledger.goal + 1}"
        entries = [entry for entry in ledger.entries if not entry.is_goal]
        sections[title] = ["(outvoted) " * ledger.outvoted(e) + e.text for e in entries]
    return sections
