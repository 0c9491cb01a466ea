"""What the tables share: the list of methods, and the jobs that run a method on streams."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby
from typing import Any

import probes
from audits.jobs import TRAINING_COST
from audits.saved import Job
from baselines import GoalLora, GoalRag, Naive, Pinned, Rag, RagDistinct, Summary
from consensus import Consensus, ConsensusSettings
from evaf import EVAF, Kit, Memory
from protocol import Protocol, Stream, make_streams
from support import lockstep
from support.memora import Persona
from support.outcomes import Outcome, Outcomes

Method = Callable[[Kit, Sequence[str], int], Memory]  # (kit, goal sentences, seed)

# A new method is one class, and one line here.
METHODS: dict[str, Method] = {
    "frozen": Memory,
    "summary": Summary,
    "rag": Rag,
    "rag-distinct": RagDistinct,
    "naive": Naive,
    "evaf": EVAF,
    "pinned": Pinned,
    "goal-rag": GoalRag,
    "goal-lora": GoalLora,
    "consensus": Consensus,
}
# A routed method sends fact probes to one memory and the rest to another. Each of the two answers
# as it would alone, so their outcomes are combined and nothing more needs to run.
ROUTES = {"routed": ("rag", "evaf"), "routed-consensus": ("rag", "consensus")}
FACTS = ("short_fact", "long_fact")
GOALS = "goal+post_unload"  # the paper's objective
FLIP = ("rag", "rag-distinct", "evaf")  # the fewest methods that test the paper's main claim


@dataclass(frozen=True)
class Study:
    kit: Kit
    protocol: Protocol
    seeds: Sequence[int]
    methods: list[str] | None = None  # None leaves the choice to each table
    quick: bool = False
    personas: Sequence[Persona] = ()  # Memora's
    consensus: ConsensusSettings = ConsensusSettings()

    def method(self, name: str) -> Method:
        method = METHODS[name]
        return partial(Consensus, settings=self.consensus) if method is Consensus else method

    def users(self, table: str, **changes: Any) -> list[Stream]:
        """A table's streams, for every seed. `changes` alter the protocol."""
        protocol = replace(self.protocol, **changes)
        return [user for seed in self.seeds for user in make_streams(protocol, seed, table)]

    def trial(
        self,
        table: str,
        condition: str,
        name: str,
        method: Method,
        users: list[Stream],
        ask: probes.Questions | None = None,
    ) -> list[Job]:
        """Jobs that run one method on these users."""

        def run(streams: list[Stream]) -> dict[str, list[Outcome]]:
            memories = [method(self.kit, stream.goals, stream.method_seed) for stream in streams]
            return {name: probes.run(memories, streams, ask)}

        most = lockstep.group_size(self.kit.lm.net.adapted, self.kit.settings.rank)
        together = groups(users, most if method is Naive else 2)
        return [job(table, condition, name, group, partial(run, group)) for group in together]

    def compare(
        self,
        table: str,
        condition: str,
        names: Sequence[str],
        users: list[Stream],
        ask: probes.Questions | None = None,
    ) -> list[Job]:
        """Jobs for each of the named methods."""
        parts = dict.fromkeys(part for name in names for part in ROUTES.get(name, [name]))
        trials = [self.trial(table, condition, p, self.method(p), users, ask) for p in parts]
        return [job for trial in trials for job in trial]


def groups(users: list[Stream], size: int = 2) -> list[list[Stream]]:
    """The users of one job. No group spans two seeds, so adding a seed changes no old job."""
    seeds = [list(own) for _, own in groupby(users, key=lambda user: user.seed)]
    return [own[i : i + size] for own in seeds for i in range(0, len(own), size)]


def job(
    table: str,
    condition: str,
    name: str,
    streams: list[Stream],
    work: Callable[[], dict[str, list[Outcome]]],
) -> Job:
    first = streams[0]
    per_event = {
        "naive": 65 * TRAINING_COST,
        "consensus": 60,
        "gates": 250,
        "frozen": 4,
        "pinned": 4,
    }
    cost = len(streams) * len(first.events) * per_event.get(name, 15)  # rough: for the progress bar
    return Job(table, condition, f"{name} {first.seed} {first.pair}", cost, work, METHODS.get(name))


def with_routes(outcomes: Outcomes, wanted: Sequence[str]) -> Outcomes:
    """The outcomes of the wanted methods, routed ones among them, in the order given."""

    def route(facts: Outcome, goals: Outcome) -> Outcome:
        answers = [answer for answer in facts.answers if answer.metric in FACTS]
        answers += [answer for answer in goals.answers if answer.metric not in FACTS]
        return replace(goals, answers=answers)

    def of(condition: str, name: str) -> list[Outcome]:
        if name in ROUTES:
            return list(map(route, *(outcomes[condition, part] for part in ROUTES[name])))
        return outcomes[condition, name]

    conditions = dict.fromkeys(condition for condition, _ in outcomes)
    return {(c, name): of(c, name) for c in conditions for name in wanted}
