"""EVAF on one user, in a few seconds: a stream, what the gate admits, a write, and a probe."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from baselines import Rag
from evaf import EVAF, Kit
from lm import Embedder, load_model
from probes import Probe, grade, pose
from protocol import Protocol, make_streams

kit = Kit(load_model("gpt2"), Embedder())

# Goals, events and a probe are plain text. Put your own here.
user = make_streams(Protocol(), seed=100)[1]
goals, events, taste = user.goals, [event.text for event in user.events], user.tastes[0]
question = f"What kind of {taste.topic.noun} does {user.name} want? {user.name} wants"
probe = Probe("goal", question, answer=f" {taste.choice}", rival=f" {taste.other}")


def ask(name: str, memory: EVAF | Rag) -> None:
    (result,) = grade(kit.lm, [pose(memory, probe)])
    print(f"\n{name}:\n{result.prompt} ...")
    print(f"log p({probe.answer} ) - log p({probe.rival} ) = {result.margin:+.1f}")


memory = EVAF(kit, goals)
print("The goal:", *goals)
ask("Before any event", memory)

print("\nsurprise  valence  fate")
for event in events:
    memory.observe([event])
    note = memory.notes[-1]
    surprise = "-" if note.surprise is None else f"{note.surprise:.2f}"
    print(f"{surprise:>8}  {note.valence:7.2f}  {note.fate:9}  {event}")
    if memory.writes:  # The buffer was full, and its events are now in the adapter.
        break
ask("After one write, with nothing in the prompt", memory)

# Every method is used in the same way. This one helps by putting old events into the prompt.
rag = Rag(kit, goals)
rag.observe(events[: len(memory.notes)])
ask("Retrieval, on the same events", rag)
