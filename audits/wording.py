"""Ours: is the flip a property of the methods, or of how the opposite events are worded?

The three conditions share their streams, event for event. Only the transient requests and the
conflicts are worded differently (WORDINGS in protocol.py).
"""

from collections.abc import Iterator, Sequence

from audits.rows import GOALS, Outcomes, Table, duels, summarise
from audits.study import FLIP, Job, Study, with_routes, without_facts
from protocol import WORDINGS

CAPTION = """The same streams, with the opposite events in three wordings. Under echo they resemble
the question, which can mislead retrieval. Under terse they are worded oddly, and so may surprise
EVAF's gate. Plain does neither."""
SHOWN = ("goal", "post_unload", "writes")
PAIRS = [("evaf", "rag"), ("evaf", "rag-distinct"), ("consensus", "pinned")]


def methods(study: Study) -> Sequence[str]:
    return study.methods or (FLIP if study.quick else (*FLIP, "pinned", "consensus"))


def jobs(study: Study) -> Iterator[Job]:
    conditions = {wording: study.users("wording", wording=wording) for wording in WORDINGS}
    return study.compare("wording", conditions, methods(study), without_facts)


def table(study: Study, outcomes: Outcomes) -> Table:
    shown = with_routes(outcomes, methods(study))
    return Table(summarise(shown), duels(shown, PAIRS, GOALS))
