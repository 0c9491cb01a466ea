"""The main experiment: every method on the same streams."""

from audits.study import GOALS, METHODS, ROUTES, Study, with_routes
from support.jobs import Job, Outcomes
from support.tables import METRICS, Table, contrast, summarise

CAPTION = """Does retrieval win on facts and EVAF on goals? Chance is 0.5. Lower is better for
transient, contamination and the costs. The default wording, echo, was chosen because it recreates
the paper's regime, so this table alone confirms nothing: read it with the wording table."""
SHOWN = METRICS


def methods(study: Study) -> list[str]:
    every = [name for name in (*METHODS, *ROUTES) if not (study.quick and name == "naive")]
    return study.methods or every


def jobs(study: Study) -> list[Job]:
    return study.compare("depth", "", methods(study))


def table(study: Study, outcomes: Outcomes) -> Table:
    shown = with_routes(outcomes, methods(study))
    pairs = [("rag", "evaf", "short_fact+long_fact")]
    pairs += [("evaf", rival, GOALS) for rival in ("rag", "frozen", "naive", "pinned", "goal-lora")]
    pairs += [("consensus", "evaf", GOALS)]
    comparisons = [row for pair in pairs for row in contrast("depth", shown, "", *pair)]
    return Table(summarise("depth", shown), comparisons)
