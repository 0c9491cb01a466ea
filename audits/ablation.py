"""Ours: what does each part of consensus.py buy? Each variant gives up one."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import probes
from audits import meaning
from audits.rows import Outcomes, Table, summarise
from audits.study import Job, Study, in_groups
from consensus import Consensus, ConsensusSettings
from lm.reader import Stance
from protocol import Stream

CAPTION = """Consensus without one part at a time. It is a small table: the first half of the seeds,
asked once, at the end of the stream and with an empty working context."""
SHOWN = "named instance turned spill post_unload implicit contamination perplexity_ratio".split()


class NoReading(Consensus):
    def read(self, event: str) -> list[Stance]:
        return [Stance(stance.person, stance.thing, 1) for stance in super().read(event)]


class OnePerson(Consensus):
    def read(self, event: str) -> list[Stance]:
        return [stance._replace(person="Sam") for stance in super().read(event)]


class OneSide(Consensus):
    SIDES = (1, 0)


class NoAsides(Consensus):
    SIDES = (1, -1)


class NoInstances(Consensus):
    RELATED = 1


def after_unload(user: Stream, step: int, stop: str) -> Iterator[probes.Probe]:
    return probes.probes_at(user, step, stop) if stop == "unload" else iter(())


def jobs(study: Study) -> Iterator[Job]:
    seeds, once = study.seeds[: max(1, len(study.seeds) // 2)], study.protocol.events
    small = replace(study, seeds=seeds, protocol=replace(study.protocol, unload_every=once))
    things = list(meaning.users(small, "things")), meaning.ask_about_things
    reversal = small.users("ablation", reversal=True), after_unload

    def variant(condition: str, name: str, kind: type = Consensus, **changes: Any) -> Iterator[Job]:
        users, ask = things if condition == "things" else reversal
        kit = replace(study.kit, settings=ConsensusSettings(**vars(study.kit.settings) | changes))
        work = partial(replace(small, kit=kit).run, kind, ask)
        return in_groups(("ablation", condition, name), "consensus", work, users)

    for condition, (users, ask) in (("things", things), ("reversal", reversal)):
        yield from small.compare("ablation", {condition: users}, ["frozen", "consensus"], ask)
    yield from variant("things", "no reading", NoReading)
    yield from variant("things", "one person", OnePerson)
    yield from variant("things", "one side", OneSide)
    yield from variant("things", "no asides", NoAsides)
    yield from variant("things", "no instances", NoInstances)
    yield from variant("things", "no anchor", kl=0)
    yield from variant("reversal", "no forgetting", ledger=1000, half_life=10**9)


def table(study: Study, outcomes: Outcomes) -> Table:
    note = """Things are the meaning table's users. No reading takes every thing mentioned as
    wanted, and one person takes every stance as the user's. One side never trains on "Sam refuses",
    no asides never on "Sam saw a sign for", and no instances moves the thing's own word alone."""
    by_condition = dict(sorted(outcomes.items(), key=lambda item: item[0][0] != "things"))
    return Table(summarise(meaning.with_spill(by_condition), SHOWN), notes=[note])
