"""The main experiment: every method on the same streams."""

from collections.abc import Iterator, Sequence

from audits.rows import GOALS, Outcomes, Table, duels, paired, summarise
from audits.study import FACTS, FLIP, METHODS, ROUTES, Job, Study, with_routes
from support.tables import METRICS

CAPTION = """Does retrieval win on facts and EVAF on goals? Chance is 0.5. Lower is better for
transient, contamination and the costs. The default wording, echo, was chosen because it recreates
the paper's regime, so this table alone confirms nothing: read it with the wording table."""
SHOWN = METRICS
RIVALS = "rag rag-distinct frozen summary naive pinned goal-rag goal-lora".split()
PAIRS = [("evaf", rival) for rival in RIVALS]
PAIRS += [("consensus", "evaf"), ("routed-consensus", "routed")]


def methods(study: Study) -> Sequence[str]:
    return study.methods or (FLIP if study.quick else [*METHODS, *ROUTES])


def jobs(study: Study) -> Iterator[Job]:
    return study.compare("depth", {"": study.users("depth")}, methods(study))


def table(study: Study, outcomes: Outcomes) -> Table:
    shown = with_routes(outcomes, methods(study))
    facts = paired(shown, [("rag", "evaf")], "+".join(FACTS))
    return Table(summarise(shown), facts + duels(shown, PAIRS, GOALS))
