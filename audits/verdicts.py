"""A verdict on each of the paper's claims and on one question of ours, from the 95% intervals."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from audits.published import FINDINGS
from audits.rows import GOALS
from protocol import WORDINGS
from support.tables import Row, cell, number

FEWEST_PAIRS = 8  # The intervals are tested for no fewer.
FEW_WRITES = 5  # in 200 events; the paper reports 2 to 3
NEGLIGIBLE = 0.05
WRECKED = 10  # times the frozen perplexity

CAPTION = f"""A claim holds if its whole 95% interval lies on the claimed side, and fails if none of
it does. Otherwise, or with fewer than {FEWEST_PAIRS} twin pairs, it is unclear. The sides: above 0
for a difference; above 0.5 for a score (it fails if short of 2/3);
at most {FEW_WRITES} writes in 200 events; and for write
strength, away from 0 (it fails if within {NEGLIGIBLE} of 0). Facts are the mean of short_fact and
long_fact, and goals that of goal and post_unload. A claim needs all its lines. The paper has
one wording, for which echo stands in."""

MEANING = "our question: EVAF holds meaning"

Rule = Callable[[Row], str]


def verdict(holds: bool, fails: bool) -> str:
    return "holds" if holds else "fails" if fails else "unclear"


def above_zero(row: Row) -> str:
    return verdict(row.low > 0, row.high <= 0)


def beats_chance(row: Row) -> str:
    return verdict(row.low > 0.5, row.high < 2 / 3)


def at_most(limit: float) -> Rule:
    return lambda row: verdict(row.high <= limit, row.low > limit)


def not_zero(row: Row) -> str:
    return verdict(row.low > 0 or row.high < 0, row.low > -NEGLIGIBLE and row.high < NEGLIGIBLE)


class Evidence(NamedTuple):
    key: tuple[str, str, str, str]  # a row's table, condition, method and metric
    rule: Rule = above_zero


def claims(
    wording: str, events: int, worded: set[str]
) -> Iterator[tuple[str, str, list[Evidence]]]:
    """Each claim's key among the paper's findings (if any), its words, and what it rests on."""
    facts = Evidence(("depth", "", "rag - evaf", "short_fact+long_fact"))
    yield "facts", "retrieval wins on facts", [facts]
    for rival, words in (("rag", "wins on goals"), ("rag-distinct", "beats rag-distinct")):
        for w in (w for w in WORDINGS if w in worded or w == wording):
            place = ("wording", w) if w in worded else ("depth", "")
            key = "goals" if (rival, w) == ("rag", "echo") else ""
            yield key, f"EVAF {words}: {w}", [Evidence((*place, f"evaf - {rival}", GOALS))]
    helps = Evidence(("depth", "", "evaf - frozen", GOALS))
    few = Evidence(("depth", "", "evaf", "writes"), at_most(FEW_WRITES * events / 200))
    yield "few", "a few writes suffice", [helps, few]
    naive = Evidence(("depth", "", "evaf - naive", GOALS))
    yield "everything", "writing everything is not enough", [naive]
    yield "selection", "selection beats sparsity", [Evidence(("gate", "", "evaf - random", GOALS))]
    weak = ("actuation", "", "fixed-1 - audit-5")
    yield "strength", "write strength matters", [Evidence((*weak, GOALS), not_zero)]
    yield "feedback", "weak writes cause more writes", [Evidence((*weak, "writes"))]
    asked = [("things", m) for m in ("named", "instance", "turned")] + [("tastes", "turned")]
    yield "", MEANING, [Evidence(("meaning", c, "evaf", m), beats_chance) for c, m in asked]


class Verdict(NamedTuple):
    claim: str
    paper: str
    measures: list[str]
    ours: list[str]
    verdict: str
    remark: str = ""


def measure(row: Row) -> str:
    if row.table == "meaning":
        return f"{row.metric}, {row.condition}"
    return row.method if " - " in row.method else f"{row.method} {row.metric}"


def judge(rows: Sequence[Row], model: str, wording: str, events: int) -> Iterator[Verdict]:
    """The claims whose evidence is among the rows."""
    found = {row[:4]: row for row in rows}
    worded = {row.condition for row in rows if row.table == "wording"}
    for key, claim, evidence in claims(wording, events, worded):
        if all(item.key in found for item in evidence):
            used = [found[item.key] for item in evidence]
            said = {rule(found[at]) if found[at].n >= FEWEST_PAIRS else "" for at, rule in evidence}
            result, remark = verdict(said == {"holds"}, "fails" in said), ""
            harm = found.get(("depth", "", "naive", "perplexity_ratio"))
            if key == "everything" and harm and harm.mean > WRECKED:
                remark = f"naive has wrecked the model: {number(harm.mean)} times the perplexity"
            paper = FINDINGS.get(key, {}).get(model, "-")
            yield Verdict(claim, paper, [*map(measure, used)], [*map(cell, used)], result, remark)
