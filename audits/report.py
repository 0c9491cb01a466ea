"""The printed tables. They are made from results.json alone, so the two cannot disagree."""

import statistics
import textwrap
from typing import Any

from audits import TABLES, verdicts
from audits.study import FACTS, GOALS
from protocol import WORDINGS
from support.published import FIGURES
from support.settings import flag
from support.tables import Line, Row, lines_of, markdown, paragraph, pivot

OURS = ("consensus", "routed-consensus")


def label(method: str) -> str:
    return f"{method} (ours)" if method in OURS else method


def rows_in(results: dict[str, Any], key: str, table: str) -> list[Row]:
    return [Row(**row) for row in results[key] if row["table"] == table]


def beside_the_paper(lines: list[Line], model: str, table: str) -> list[Line]:
    """Mark this project's own methods, and put the paper's figures under ours."""
    published, result = FIGURES.get((model, table), {}), []
    for line in lines:
        result.append(line._replace(method=label(line.method)))
        if not line.condition and line.method in published:
            cells = {metric: f"{value:g}" for metric, value in published[line.method].items()}
            result.append(Line("", "  (the paper)", cells))
    return result


def section(results: dict[str, Any], table: str) -> list[str]:
    rows, comparisons = rows_in(results, "rows", table), rows_in(results, "comparisons", table)
    lines = beside_the_paper(lines_of(rows), results["settings"]["model"], table)
    notes = list(results["notes"][table])
    if any(row.method in OURS for row in rows):
        notes.append("Consensus is this project's own method. It is not in the paper.")
    parts = [paragraph(TABLES[table].CAPTION), *pivot(lines, TABLES[table].SHOWN)]
    if comparisons:
        metrics = list(dict.fromkeys(row.metric for row in comparisons))
        parts += ["Paired differences:", *pivot(lines_of(comparisons), metrics)]
    return parts + [paragraph(note) for note in notes]


def verdict_table(results: dict[str, Any]) -> str:
    grid = [["claim", "paper", "measure", "ours", "verdict"]]
    for found in (verdicts.Verdict(**fields) for fields in results["verdicts"]):
        grid.append([found.claim, found.paper, found.measures[0], found.ours[0], found.verdict])
        grid += [
            ["", "", *more, ""] for more in zip(found.measures[1:], found.ours[1:], strict=True)
        ]
        if found.remark:
            grid += [[line, "", "", "", ""] for line in textwrap.wrap(f"({found.remark})", 32)]
    return markdown(grid)


def in_short(results: dict[str, Any]) -> list[str]:
    """The main verdicts, in plain sentences."""
    said = {found["claim"]: found["verdict"] for found in results["verdicts"]}
    rows = [Row(**row) for row in results["rows"]]
    means = {(row.table, row.condition, row.method, row.metric): row.mean for row in rows}

    def duel(claim: str, opening: str, wording: str, rival: str, metrics: str = GOALS) -> None:
        if claim not in said:
            return
        is_worded = wording and ("wording", wording, rival, "goal") in means
        place = ("wording", wording) if is_worded else ("depth", "")
        evaf, other = (
            statistics.fmean(means[*place, method, metric] for metric in metrics.split("+"))
            for method in ("evaf", rival)
        )
        leader = "EVAF" if evaf > other else "retrieval"
        ending = "too close to call" if said[claim] == "unclear" else f"{leader} wins"
        sentences.append(f"{opening}, retrieval gets {other:.0%} and EVAF {evaf:.0%}: {ending}.")

    sentences: list[str] = []
    duel("retrieval wins on facts", "On facts", "", "rag", "+".join(FACTS))
    for w in WORDINGS:
        duel(f"EVAF wins on goals: {w}", f"On goals, in the {w} wording", w, "rag")
        duel(
            f"EVAF beats rag-distinct: {w}",
            "If it keeps each repeated event once",
            w,
            "rag-distinct",
        )
    if sentences and "wording" not in results["settings"]["tables"]:
        sentences.append("The wording is ours, and it can change the winner: try --only wording.")
    if verdicts.MEANING in said:
        answer = {"holds": "Yes", "fails": "No", "unclear": "This run cannot tell"}
        sentences.append(f"Does EVAF hold what the user means? {answer[said[verdicts.MEANING]]}.")
    return sentences


def render(
    results: dict[str, Any], pictures: dict[str, list[str]] | None = None, heading: str = "##"
) -> str:
    """Every table, each followed by its pictures, and then the verdicts."""
    settings = results["settings"]
    pairs = settings["users"] // 2 * len(settings["seeds"])
    parts = [f"Each cell is a mean, with its 95% bootstrap interval over {pairs} twin pair(s)."]
    if changed := results.get("changed"):
        typed = {k: " ".join(map(str, v)) if isinstance(v, list) else v for k, v in changed.items()}
        flags = ", ".join(f"{flag(name)} {value}" for name, value in typed.items())
        parts.append(paragraph(f"Settings that are not the default: {flags}."))
    for table in settings["tables"]:
        parts += [f"{heading} {table}", *section(results, table)]
        parts += [f"![{table}]({path})" for path in (pictures or {}).get(table, [])]
    if results["verdicts"]:
        parts += [f"{heading} verdicts", paragraph(verdicts.CAPTION), verdict_table(results)]
    if results.get("findings"):
        parts += [f"{heading} in short", "\n".join(f"- {line}" for line in results["findings"])]
    return "\n\n".join(parts) + "\n"
