"""Is it the choice of events that works, or only that there are few writes?

The control is a gate that admits random events, exactly enough of them for as many writes as EVAF
made for the same user. Two more gates each drop one of EVAF's two factors.
"""

import math
import random
from dataclasses import replace
from functools import partial

import probes
from audits.study import GOALS, Study, job
from evaf import EVAF, Gate, Note, Reading, Settings, admission
from protocol import MIX, Stream
from support.jobs import Job, Outcomes
from support.outcomes import Outcome
from support.tables import METRICS, Table, contrast, summarise

CAPTION = """EVAF's gate against a random one with the same number of writes for each user, and
against itself without surprise and without valence. The columns that begin with n_ count the events
of each kind that a gate admitted, per stream."""
KINDS = [f"n_{kind}" for kind in (*MIX, "fact")]
SHOWN = ("goal", "post_unload", "contamination", "writes", *KINDS)


def matched_gate(writes: int, events: int, settings: Settings, rng: random.Random) -> Gate:
    """A gate that fills the buffer `writes` times, with events drawn from after the warm-up."""
    chosen = set(rng.sample(range(settings.warmup + 1, events + 1), writes * settings.buffer))
    return lambda event, settings: float(event.step in chosen)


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
    control = matched_gate(len(evaf.writes), len(stream.events), kit.settings, random.Random(seed))
    gates = {"random": control, "no-surprise": without_surprise, "no-valence": without_valence}
    rest = {name: run_one(EVAF(kit, stream.goals, seed, g), stream) for name, g in gates.items()}
    return {"evaf": evaf, **rest}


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
    pairs = study.groups("gate")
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
    return Table(rows, [r for c, m in rivals for r in contrast("gate", both, c, "evaf", m, GOALS)])
