"""What the tables share: the list of methods, and the jobs that run a method on users."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby, product
from typing import Any, NamedTuple

import probes
from audits.personas import Persona
from audits.rows import Outcomes
from audits.together import run_together
from baselines import GoalLora, GoalRag, Naive, Pinned, Rag, RagDistinct, Summary
from consensus import Consensus
from evaf import EVAF, Kit, Memory
from lm.lockstep import group_size
from probes import Outcome, Questions
from protocol import Protocol, Stream, make_streams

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
FLIP = ("rag", "rag-distinct", "evaf")  # the fewest methods that test the paper's main claim


class Job(NamedTuple):
    table: str
    condition: str
    name: str  # of the row
    users: str  # tells it from the row's other jobs
    method: str  # the entry of METHODS that it runs, or runs a variant of
    size: int  # how many users
    work: Callable[[], Iterator[Outcome | float]]  # Long work also yields the share that is done.


@dataclass(frozen=True)
class Study:
    kit: Kit
    protocol: Protocol
    seeds: Sequence[int]
    methods: list[str] | None = None  # None leaves the choice to each table
    quick: bool = False
    personas: Sequence[Persona] = ()  # Memora's

    def users(self, table: str, **changes: Any) -> list[Stream]:
        """A table's streams, for every seed. `changes` alter the protocol."""
        protocol = replace(self.protocol, **changes)
        return [*make_streams(protocol, seed, table) for seed in self.seeds]

    def run(self, method: Method, ask: Questions | None, users: list[Stream]) -> Iterator[Outcome]:
        for user in users:
            yield probes.run(method(self.kit, user.goals, user.method_seed), user, ask)

    def compare(
        self, table: str, conditions: dict[str, list[Stream]], names: Sequence[str], ask: Any = None
    ) -> Iterator[Job]:
        """Jobs for each of the named methods in each condition. `ask` replaces `probes_at`."""
        parts = dict.fromkeys([*ROUTES.get(name, [name]) for name in names])
        for (condition, users), name in product(conditions.items(), parts):
            row, method = (table, condition, name), METHODS[name]
            if method is Naive:  # It treats all events alike, so its users can keep in step.
                size = group_size(self.kit.lm.config, self.kit.settings)
                yield from in_groups(row, name, partial(run_together, self.kit, ask), users, size)
            else:
                yield from in_groups(row, name, partial(self.run, method, ask), users)


def without_facts(stream: Stream, step: int, stop: str) -> Iterator[probes.Probe]:
    """For a table that shows no facts. Their prompts are the longest, and seldom repeat."""
    return (probe for probe in probes.probes_at(stream, step, stop) if probe.metric not in FACTS)


def in_groups(
    row: tuple[str, str, str], method: str, work: Any, users: list[Stream], size: int = 2
) -> Iterator[Job]:
    """A job for each group of users. None spans two seeds, so a new seed changes no old job."""
    for seed, own in ((seed, list(own)) for seed, own in groupby(users, lambda user: user.seed)):
        for group in (own[i : i + size] for i in range(0, len(own), size)):
            yield Job(*row, f"{seed} {group[0].pair}", method, len(group), partial(work, group))


def with_routes(outcomes: Outcomes, wanted: Sequence[str]) -> Outcomes:
    """The outcomes of the wanted methods, routed ones among them, in the order given."""

    def route(facts: Outcome, goals: Outcome) -> Outcome:
        answers = [answer for answer in facts.answers if answer.metric in FACTS]
        answers += [answer for answer in goals.answers if answer.metric not in FACTS]
        tokens = sum(answer.memory_tokens for answer in answers) / max(1, len(answers))
        return replace(goals, answers=answers, totals=goals.totals | {"memory_tokens": tokens})

    def of(condition: str, name: str) -> list[Outcome]:
        parts = [outcomes[condition, part] for part in ROUTES.get(name, [name])]
        return list(map(route, *parts, strict=True)) if name in ROUTES else parts[0]

    return {
        (c, name): of(c, name) for c in dict.fromkeys(c for c, _ in outcomes) for name in wanted
    }
