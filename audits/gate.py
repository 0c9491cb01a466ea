"""Is it the choice of events that works, or only that there are few writes?

The control writes at the very steps at which EVAF wrote for the same user, but on random events
since the write before. So every probe meets as many writes in both. Two more gates each drop one of
EVAF's two factors.
"""

import math
import random
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import probes
from audits.saved import Job
from audits.study import GOALS, Study, groups, job
from evaf import EVAF, Gate, Kit, Note, Reading, Settings, admission
from protocol import MIX, Stream
from support.outcomes import Outcome, Outcomes
from support.tables import METRICS, Table, contrast, summarise

CAPTION = """EVAF's gate against a random one with the same number of writes for each user, and
against itself without surprise and without valence. The columns that begin with n_ count the events
of each kind that a gate admitted, per stream."""
KINDS = [f"n_{kind}" for kind in (*MIX, "fact")]
SHOWN = ("goal", "post_unload", "contamination", "writes", *KINDS)


def matched_gate(writes: Sequence[int], settings: Settings, rng: random.Random) -> Gate:
    """A gate that admits a buffer of random events for each of the steps in `writes`.

    They are drawn evenly from the steps after the write before, or after the warm-up, up to and
    including the write's own. The gate looks at an event's step alone, and scores it 1 or 0.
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


class Watched(EVAF):
    """EVAF, noting the surprise of off-topic events too, for the picture of the gate."""

    def select(self, event: str, valence: float) -> Note:
        note = super().select(event, valence)
        return replace(note, surprise=self.kit.lm.surprise(event, self.current))


def run_gates(study: Study, stream: Stream) -> dict[str, Outcome]:
    kit, seed = study.kit, stream.method_seed
    evaf = run_one(Watched(kit, stream.goals, seed), stream)
    control = run_one(Matched(kit, stream.goals, seed, evaf.writes), stream)
    gates = {"no-surprise": without_surprise, "no-valence": without_valence}
    rest = {name: run_one(EVAF(kit, stream.goals, seed, g), stream) for name, g in gates.items()}
    return {"evaf": evaf, "random": control, **rest}


def run_one(memory: EVAF, stream: Stream) -> Outcome:
    (outcome,) = probes.run([memory], [stream])
    outcome.totals |= dict.fromkeys(KINDS, 0)
    for event, note in zip(stream.events, memory.notes, strict=True):
        kind = event.kind if event.kind in MIX else "fact"
        outcome.totals[f"n_{kind}"] += note.fate == "admitted"
        if isinstance(memory, Watched) and note.surprise is not None and note.fate != "warm-up":
            outcome.details.append((kind, note.valence, note.surprise - memory.baseline))
    return outcome


def run_twins(study: Study, twins: list[Stream]) -> dict[str, list[Outcome]]:
    first, second = (run_gates(study, stream) for stream in twins)
    return {name: [first[name], second[name]] for name in first}


def jobs(study: Study) -> list[Job]:
    pairs = groups(study.users("gate"))
    return [job("gate", "", "gates", twins, partial(run_twins, study, twins)) for twins in pairs]


def table(study: Study, outcomes: Outcomes) -> Table:
    by_seed = {
        (f"seed {seed}", name): [outcome for outcome in outcomes["", name] if outcome.seed == seed]
        for seed in study.seeds
        for name in ("evaf", "random")
    }
    rows = summarise("gate", outcomes, METRICS + KINDS)
    rows += summarise("gate", by_seed, ("goal", "post_unload"))
    rivals = [("", rival) for rival in ("random", "no-surprise", "no-valence")]
    rivals += [(f"seed {seed}", "random") for seed in study.seeds]
    both = outcomes | by_seed
    compared = [row for c, m in rivals for row in contrast("gate", both, c, "evaf", m, GOALS)]
    note = "The random gate writes at EVAF's own steps, on random events since the write before."
    return Table(rows, compared, [note])
