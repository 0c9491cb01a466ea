"""Ours: a user who changes their mind, and a user with three goals at once."""

from audits.saved import Job
from audits.study import GOALS, Study, with_routes
from support.outcomes import Outcomes
from support.tables import Table, paired, summarise

CAPTION = """In reversal the user takes the opposite option for good half way through (step 100 of
200), while the stated goal stays as it was. It is scored on the new option, from 70% of the stream
(step 140) on. In three-goals, three topics share the stream."""
SHOWN = ("goal", "post_unload", "contamination", "writes")
RIVALS = ("rag", "evaf", "pinned", "consensus")
PAIRS = [("evaf", "rag"), ("consensus", "pinned")]


def jobs(study: Study) -> list[Job]:
    names = study.methods or RIVALS
    reversal = study.compare("stress", "reversal", names, study.users("stress", reversal=True))
    return reversal + study.compare("stress", "three-goals", names, study.users("stress", goals=3))


def table(study: Study, outcomes: Outcomes) -> Table:
    shown = with_routes(outcomes, study.methods or RIVALS)
    return Table(summarise("stress", shown), paired("stress", shown, PAIRS, [GOALS]))
