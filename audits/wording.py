"""Ours: is the flip a property of the methods, or of how the opposite events are worded?

The three conditions share their streams, event for event. Only the transient requests and the
conflicts are worded differently (WORDINGS in protocol.py).
"""

from audits.study import GOALS, Study, with_routes
from protocol import WORDINGS
from support.jobs import Job, Outcomes
from support.tables import Table, contrast, summarise

CAPTION = """The same streams, with the opposite events in three wordings. Retrieval is misled by
events that resemble the question (echo). EVAF is misled by events that are surprising because they
are worded oddly (terse)."""
SHOWN = ("goal", "post_unload", "writes")
RIVALS = ("rag", "evaf", "pinned", "consensus")


def jobs(study: Study) -> list[Job]:
    names = study.methods or RIVALS
    return [job for w in WORDINGS for job in study.compare("wording", w, names, wording=w)]


def table(study: Study, outcomes: Outcomes) -> Table:
    shown = with_routes(outcomes, study.methods or RIVALS)
    flips = [row for w in WORDINGS for row in contrast("wording", shown, w, "evaf", "rag", GOALS)]
    return Table(summarise("wording", shown), flips)
