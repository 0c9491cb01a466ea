"""A verdict on each of the paper's claims, computed from the 95% intervals by three rules."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from audits.study import GOALS
from protocol import WORDINGS
from support.published import FINDINGS
from support.tables import Row, cell

FEWEST_PAIRS = 8  # A bootstrap over fewer is too narrow to trust.
FEW_WRITES = 5  # in 200 events; the paper reports 2 to 3
NEGLIGIBLE = 0.05

CAPTION = f"""A claim holds if its whole 95% interval lies on the claimed side, and fails if none of
it does. Otherwise, or with fewer than {FEWEST_PAIRS} twin pairs, it is unclear. The sides: above 0
for a difference; at most {FEW_WRITES} writes in 200 events; and for write strength, away from 0
(it fails if within {NEGLIGIBLE} of 0). Facts are the mean of short_fact and long_fact, and goals
that of goal and post_unload. A claim with two lines needs both. The paper has one wording."""

Rule = Callable[[Row], str]


def verdict(holds: bool, fails: bool) -> str:
    return "holds" if holds else "fails" if fails else "unclear"


def above_zero(row: Row) -> str:
    return verdict(row.low > 0, row.high <= 0)


def at_most(limit: float) -> Rule:
    return lambda row: verdict(row.high <= limit, row.low > limit)


def not_zero(row: Row) -> str:
    return verdict(row.low > 0 or row.high < 0, row.low > -NEGLIGIBLE and row.high < NEGLIGIBLE)


class Evidence(NamedTuple):
    key: tuple[str, str, str, str]  # a row's table, condition, method and metric
    rule: Rule = above_zero


def claims(
    wording: str, events: int, tables: set[str]
) -> Iterator[tuple[str, str, list[Evidence]]]:
    """Each claim's key among the paper's findings, its words, and what it rests on."""
    facts = Evidence(("depth", "", "rag - evaf", "short_fact+long_fact"))
    yield "facts", "retrieval wins on facts", [facts]
    for w in WORDINGS if "wording" in tables else [wording]:
        place = ("wording", w) if "wording" in tables else ("depth", "")
        yield "goals", f"EVAF wins on goals: {w}", [Evidence((*place, "evaf - rag", GOALS))]
    helps = Evidence(("depth", "", "evaf - frozen", GOALS))
    few = Evidence(("depth", "", "evaf", "writes"), at_most(FEW_WRITES * events / 200))
    yield "few", "a few writes suffice", [helps, few]
    naive = Evidence(("depth", "", "evaf - naive", GOALS))
    yield "everything", "writing everything is not enough", [naive]
    yield "selection", "selection beats sparsity", [Evidence(("gate", "", "evaf - random", GOALS))]
    weak = ("actuation", "", "fixed-1 - audit-5")
    yield "strength", "write strength matters", [Evidence((*weak, GOALS), not_zero)]
    yield "feedback", "weak writes cause more writes", [Evidence((*weak, "writes"))]


class Verdict(NamedTuple):
    claim: str
    paper: str
    measures: list[str]
    ours: list[str]
    verdict: str


def judge(rows: Sequence[Row], model: str, wording: str, events: int) -> list[Verdict]:
    """The claims whose evidence is among the rows."""
    found = {(row.table, row.condition, row.method, row.metric): row for row in rows}
    verdicts = []
    for key, claim, evidence in claims(wording, events, {row.table for row in rows}):
        if all(item.key in found for item in evidence):
            used = [found[item.key] for item in evidence]
            said = {item.rule(row) for item, row in zip(evidence, used, strict=True)}
            if min(row.n for row in used) < FEWEST_PAIRS:
                said = {"unclear"}
            measures = [r.method if " - " in r.method else f"{r.method} {r.metric}" for r in used]
            result = verdict(said == {"holds"}, "fails" in said)
            paper = FINDINGS[key].get(model, "-")
            verdicts.append(Verdict(claim, paper, measures, [cell(row) for row in used], result))
    return verdicts
