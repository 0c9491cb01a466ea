"""Ours: what does each part of consensus.py buy? Each variant gives up one."""

import random
from dataclasses import replace
from functools import partial

from audits.study import Method, Study
from consensus import Consensus
from support.jobs import Job, Outcomes
from support.tables import Table, summarise

CAPTION = """Consensus without one part at a time, on the first half of the seeds. The streams have a
reversal, so that every part has work to do."""
SHOWN = ("post_unload", "implicit", "contamination", "perplexity_ratio")


class OnePerson(Consensus):
    def about(self, event: str, known: set[str]) -> str:
        return self.user


class OneWording(Consensus):
    def carrier(self, rng: random.Random) -> tuple[list[str], list[str]]:
        return super().carrier(random.Random(self.seed))


def jobs(study: Study) -> list[Job]:
    whole = study.consensus
    variants: dict[str, Method] = {
        "consensus": partial(Consensus, settings=whole),
        "no vote": partial(Consensus, settings=replace(whole, majority=1)),
        "no forgetting": partial(Consensus, settings=replace(whole, ledger=1000)),
        "people not apart": partial(OnePerson, settings=whole),
        "no anchor": partial(Consensus, settings=replace(whole, kl=0)),
        "one wording": partial(OneWording, settings=whole),
    }
    small = replace(study, seeds=study.seeds[: max(1, len(study.seeds) // 2)])
    trials = [small.trial("ablation", "", name, m, reversal=True) for name, m in variants.items()]
    return [job for trial in trials for job in trial]


def table(study: Study, outcomes: Outcomes) -> Table:
    return Table(summarise("ablation", outcomes))
