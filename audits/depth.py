"""The main experiment: every method on the same streams."""

from collections.abc import Sequence

from audits.saved import Job
from audits.study import FLIP, GOALS, METHODS, ROUTES, Study, with_routes
from support.outcomes import Outcomes
from support.tables import METRICS, Table, contrast, paired, summarise

CAPTION = """Does retrieval win on facts and EVAF on goals? Chance is 0.5. Lower is better for
transient, contamination and the costs. The default wording, echo, was chosen because it recreates
the paper's regime, so this table alone confirms nothing: read it with the wording table."""
SHOWN = METRICS
RIVALS = "rag rag-distinct frozen summary naive pinned goal-rag goal-lora".split()
PAIRS = [("evaf", rival) for rival in RIVALS]
PAIRS += [("consensus", "evaf"), ("routed-consensus", "routed")]


def methods(study: Study) -> Sequence[str]:
    return study.methods or (FLIP if study.quick else [*METHODS, *ROUTES])


def jobs(study: Study) -> list[Job]:
    return study.compare("depth", "", methods(study), study.users("depth"))


def table(study: Study, outcomes: Outcomes) -> Table:
    shown = with_routes(outcomes, methods(study))
    facts = contrast("depth", shown, "", "rag", "evaf", "short_fact+long_fact")
    return Table(summarise("depth", shown), facts + paired("depth", shown, PAIRS, [GOALS]))
