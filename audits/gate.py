"""Is it the choice of events that works, or only that there are few writes?

The control writes at the very steps at which EVAF wrote for the same user, but on random events
since the write before. So every probe meets as many writes in both. Two more gates each drop one of
EVAF's two factors.
"""

import math
import random
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import probes
from audits.rows import GOALS, Outcomes, Table, paired, summarise
from audits.study import Job, Study, in_groups, without_facts
from evaf import EVAF, Gate, Kit, Reading, Settings, admission
from protocol import MIX, Stream
from support.tables import METRICS

CAPTION = """EVAF's gate against a random one with the same number of writes for each user, and
against itself without surprise and without valence. The columns that begin with n_ count the events
of each kind that a gate admitted, per stream."""
RIVALS = ("random", "no-surprise", "no-valence")
KINDS = [f"n_{kind}" for kind in (*MIX, "fact")]
SHOWN = ("goal", "post_unload", "contamination", "writes", *KINDS)


def matched_gate(writes: Sequence[int], settings: Settings, rng: random.Random) -> Gate:
    """A gate that admits a buffer of random events for each of the steps in `writes`.

    They are drawn once, evenly and by `rng` alone, from the steps after the write before (or after
    the warm-up) up to and including the write's own. The gate looks at an event's step alone, and
    scores it 1 or 0.
    """
    chosen: set[int] = set()
    for before, step in zip([settings.warmup, *writes], writes, strict=False):
        chosen.update(rng.sample(range(before + 1, step + 1), settings.buffer))
    return lambda event, settings: float(event.step in chosen)


class Matched(EVAF):
    """A full buffer waits for its step. Otherwise its last event would have to be EVAF's choice."""

    def __init__(self, kit: Kit, goals: Sequence[str], seed: int, steps: Sequence[int]) -> None:
        super().__init__(kit, goals, seed, matched_gate(steps, kit.settings, random.Random(seed)))
        self.steps = steps

    def is_due(self) -> bool:
        return len(self.notes) in self.steps


def without_surprise(event: Reading, settings: Settings) -> float:
    return admission(replace(event, surprise=math.inf), settings)  # σ(∞) = 1


def without_valence(event: Reading, settings: Settings) -> float:
    return admission(replace(event, valence=math.inf), settings)


def memory_for(kit: Kit, name: str, user: Stream) -> EVAF:
    gate = {"no-surprise": without_surprise, "no-valence": without_valence}.get(name, admission)
    memory = EVAF(kit, user.goals, user.method_seed, gate)
    if name != "random":
        return memory
    memory.observe([event.text for event in user.events])  # to learn when EVAF writes
    return Matched(kit, user.goals, user.method_seed, memory.writes)


def run(kit: Kit, name: str, users: list[Stream]) -> Iterator[probes.Outcome]:
    for user in users:
        outcome = probes.run(memory := memory_for(kit, name, user), user, without_facts)
        outcome.totals |= dict.fromkeys(KINDS, 0)
        for event, note in zip(user.events, memory.notes, strict=True):
            kind = event.kind if event.kind in MIX else "fact"
            outcome.totals[f"n_{kind}"] += note.fate == "admitted"
            if name == "evaf" and user.pair == 0:  # for the picture of the gate, before any write
                news = kit.lm.surprise(event.text, memory.initial) - memory.baseline
                outcome.details.append((kind, note.valence, news))
        yield outcome


def jobs(study: Study) -> Iterator[Job]:
    users = study.users("gate")
    for name in ("evaf", *RIVALS):
        yield from in_groups(("gate", "", name), "evaf", partial(run, study.kit, name), users)


def table(study: Study, outcomes: Outcomes) -> Table:
    by_seed = {
        (f"seed {seed}", name): [outcome for outcome in outcomes["", name] if outcome.seed == seed]
        for seed in study.seeds
        for name in ("evaf", "random")
    }
    rows = summarise(outcomes, METRICS + KINDS) + summarise(by_seed, ("goal", "post_unload"))
    note = "The random gate writes at EVAF's own steps, on random events since the write before."
    return Table(rows, paired(outcomes | by_seed, [("evaf", r) for r in RIVALS], GOALS), [note])
