"""Ours: a user who changes their mind, and a user with three goals at once."""

from collections.abc import Iterator

from audits.rows import GOALS, Outcomes, Table, duels, summarise
from audits.study import Job, Study, with_routes, without_facts

CAPTION = """In reversal the user takes the opposite option for good half way through (step 100 of
200), while the stated goal stays as it was. It is scored on the new option, from 70% of the stream
(step 140) on. In three-goals, three topics share the stream."""
SHOWN = ("goal", "post_unload", "contamination", "writes")
RIVALS = ("rag", "evaf", "pinned", "consensus")
PAIRS = [("evaf", "rag"), ("consensus", "pinned")]


def jobs(study: Study) -> Iterator[Job]:
    conditions = {"reversal": study.users("stress", reversal=True)}
    conditions["three-goals"] = study.users("stress", goals=3)
    return study.compare("stress", conditions, study.methods or RIVALS, without_facts)


def table(study: Study, outcomes: Outcomes) -> Table:
    shown = with_routes(outcomes, study.methods or RIVALS)
    return Table(summarise(shown), duels(shown, PAIRS, GOALS))
