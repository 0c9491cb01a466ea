"""Ours: what does each part of consensus.py buy? Each variant gives up one."""

import random
from dataclasses import replace
from functools import partial

import probes
from audits.saved import Job
from audits.study import Method, Study, groups, job
from consensus import Consensus
from probes import Asked
from protocol import Stream
from support.outcomes import Outcome, Outcomes
from support.tables import Table, summarise

CAPTION = """Consensus without one part at a time. It is a small table: the first half of the seeds,
asked once, at the end of the stream and with an empty working context. With no vote there is no
stance or rival, and a word counts only by its share of the ledger."""
SHOWN = ("post_unload", "implicit", "contamination", "perplexity_ratio")


class OnePerson(Consensus):
    def about(self, event: str, names: set[str]) -> str:
        return self.user


class OneWording(Consensus):
    def carrier(self, rng: random.Random) -> tuple[list[str], list[str]]:
        return super().carrier(random.Random(self.seed))


def ask_at_the_end(study: Study, method: Method, user: Stream) -> Outcome:
    memory, end = method(study.kit, user.goals, user.method_seed), len(user.events)
    memory.observe([event.text for event in user.events])
    outcome = Outcome(user.seed, user.pair, user.twin, totals=probes.costs(memory))
    questions = [*probes.probes_at(user, end, "probe"), *probes.probes_at(user, end, "unload")]
    asked = [Asked(probe, end, [], [], outcome) for probe in questions if probe.metric in SHOWN]
    probes.grade(study.kit.lm, asked, memory.adapter())
    return outcome


def run_twins(
    study: Study, name: str, method: Method, twins: list[Stream]
) -> dict[str, list[Outcome]]:
    return {name: [ask_at_the_end(study, method, user) for user in twins]}


def jobs(study: Study) -> list[Job]:
    whole = study.consensus
    variants: dict[tuple[str, str], Method] = {
        ("steady", "consensus"): partial(Consensus, settings=whole),
        ("steady", "no vote"): partial(Consensus, settings=replace(whole, majority=1)),
        ("steady", "one person"): partial(OnePerson, settings=whole),
        ("steady", "no anchor"): partial(Consensus, settings=replace(whole, kl=0)),
        ("steady", "one wording"): partial(OneWording, settings=whole),
        ("reversal", "consensus"): partial(Consensus, settings=whole),
        ("reversal", "no vote"): partial(Consensus, settings=replace(whole, majority=1)),
        ("reversal", "no forgetting"): partial(Consensus, settings=replace(whole, ledger=1000)),
    }
    small = replace(study, seeds=study.seeds[: max(1, len(study.seeds) // 2)])
    return [
        job("ablation", condition, name, twins, partial(run_twins, study, name, method, twins))
        for (condition, name), method in variants.items()
        for twins in groups(small.users("ablation", reversal=condition == "reversal"))
    ]


def table(study: Study, outcomes: Outcomes) -> Table:
    return Table(summarise("ablation", outcomes))
