"""Ours: what does each part of consensus.py buy? Each variant gives up one."""

from dataclasses import replace
from functools import partial

import probes
from audits import meaning
from audits.saved import Job
from audits.study import Method, Study, groups, job
from consensus import Consensus
from evaf import Memory
from probes import Asked, Questions
from protocol import Stream
from support.outcomes import Outcome, Outcomes
from support.reader import Stance
from support.tables import Table, summarise

CAPTION = """Consensus without one part at a time. It is a small table: the first half of the seeds,
asked once, at the end of the stream and with an empty working context."""
SHOWN = (
    "named",
    "instance",
    "turned",
    "spill",
    "post_unload",
    "implicit",
    "contamination",
    "perplexity_ratio",
)


class NoReading(Consensus):
    def read(self, event: str) -> list[Stance]:
        return [Stance(stance.person, stance.thing, 1) for stance in super().read(event)]


class OnePerson(Consensus):
    def read(self, event: str) -> list[Stance]:
        return [stance._replace(person="Sam") for stance in super().read(event)]


class OneSide(Consensus):
    SIDES = Consensus.SIDES[::2]


class NoAsides(Consensus):
    SIDES = Consensus.SIDES[:2]


class NoInstances(Consensus):
    RELATED = 1


def ask_at_the_end(study: Study, method: Method, ask: Questions, user: Stream) -> Outcome:
    memory, end = method(study.kit, user.goals, user.method_seed), len(user.events)
    memory.observe([event.text for event in user.events])
    outcome = Outcome(user.seed, user.pair, user.twin, totals=probes.costs(memory))
    asked = [Asked(probe, end, [], [], outcome) for probe in ask(user, end, "unload")]
    probes.grade(study.kit.lm, asked, memory.adapter())
    return outcome


def jobs(study: Study) -> list[Job]:
    def variant(kind: type[Consensus] = Consensus, **changes: int) -> Method:
        return partial(kind, settings=replace(study.consensus, **changes))

    def run(
        name: str, method: Method, ask: Questions, twins: list[Stream]
    ) -> dict[str, list[Outcome]]:
        return {name: [ask_at_the_end(study, method, ask, user) for user in twins]}

    small = replace(study, seeds=study.seeds[: max(1, len(study.seeds) // 2)])
    both = {"frozen": Memory, "consensus": variant()}
    things = both | {
        "no reading": variant(NoReading),
        "one person": variant(OnePerson),
        "one side": variant(OneSide),
        "no asides": variant(NoAsides),
        "no instances": variant(NoInstances),
        "no anchor": variant(kl=0),
    }
    reversal = both | {"no forgetting": variant(ledger=1000, half_life=10**9)}
    conditions = [
        ("things", things, list(meaning.users(small, "things")), meaning.ask_about_things),
        ("reversal", reversal, small.users("ablation", reversal=True), probes.probes_at),
    ]
    return [
        job("ablation", condition, name, twins, partial(run, name, method, ask, twins))
        for condition, methods, users, ask in conditions
        for name, method in methods.items()
        for twins in groups(users)
    ]


def table(study: Study, outcomes: Outcomes) -> Table:
    note = """Things are the meaning table's users. No reading takes every thing mentioned as
    wanted, and one person takes every stance as the user's. One side never trains on "Sam refuses",
    no asides never on "Sam saw a sign for", and no instances moves the thing's own word alone."""
    return Table(summarise("ablation", meaning.with_spill(outcomes), SHOWN), notes=[note])
