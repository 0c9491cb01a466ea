"""Ours: is the flip a property of the methods, or of how the opposite events are worded?

The three conditions share their streams, event for event. Only the transient requests and the
conflicts are worded differently (WORDINGS in protocol.py).
"""

from collections.abc import Sequence

from audits.saved import Job
from audits.study import FLIP, GOALS, Study, with_routes
from protocol import WORDINGS
from support.outcomes import Outcomes
from support.tables import Table, paired, summarise

CAPTION = """The same streams, with the opposite events in three wordings. Retrieval is misled by
events that resemble the question (echo). EVAF is misled by events that are surprising because they
are worded oddly (terse)."""
SHOWN = ("goal", "post_unload", "writes")
PAIRS = [("evaf", "rag"), ("evaf", "rag-distinct"), ("consensus", "pinned")]


def methods(study: Study) -> Sequence[str]:
    return study.methods or (FLIP if study.quick else (*FLIP, "pinned", "consensus"))


def jobs(study: Study) -> list[Job]:
    return [
        job
        for w in WORDINGS
        for job in study.compare("wording", w, methods(study), study.users("wording", wording=w))
    ]


def table(study: Study, outcomes: Outcomes) -> Table:
    shown = with_routes(outcomes, methods(study))
    return Table(summarise("wording", shown), paired("wording", shown, PAIRS, [GOALS]))
