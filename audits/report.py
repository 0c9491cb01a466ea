"""The printed tables. They are made from results.json alone, so the two cannot disagree."""

import statistics
import textwrap
from collections.abc import Iterable
from typing import Any

from audits import TABLES, verdicts
from audits.published import FIGURES
from audits.rows import GOALS
from audits.study import FACTS
from protocol import WORDINGS
from support.settings import flag
from support.tables import Lines, Row, cell, markdown, paragraph, pivot

OURS, FAIR = ("consensus", "routed-consensus"), "rag-distinct"


def label(method: str) -> str:
    return f"{method} (ours)" if method in OURS else method


def lines_of(rows: Iterable[Row], model: str = "") -> Lines:
    """With this project's own methods marked, and the paper's figures for the model under ours."""
    lines: Lines = {}
    for row in rows:
        lines.setdefault((row.condition, label(row.method)), {})[row.metric] = cell(row)
        if not row.condition and (theirs := FIGURES.get((model, row.table), {}).get(row.method)):
            lines["", "  (the paper)", row.method] = {k: f"{v:g}" for k, v in theirs.items()}
    return lines


def section(results: dict[str, Any], table: str) -> list[str]:
    rows, comparisons = (
        [Row(**row) for row in results[key] if row["table"] == table]
        for key in ("rows", "comparisons")
    )
    lines, notes = lines_of(rows, results["settings"]["model"]), [*results["notes"][table]]
    if any(row.method in OURS for row in rows):
        notes.append("Consensus is this project's own method. It is not in the paper.")
    parts = [paragraph(TABLES[table].CAPTION), *pivot(lines, TABLES[table].SHOWN)]
    if metrics := dict.fromkeys(row.metric for row in comparisons):
        parts += ["Paired differences:", *pivot(lines_of(comparisons), metrics)]
    return parts + [paragraph(note) for note in notes]


def verdict_table(results: dict[str, Any]) -> str:
    grid = [["claim", "paper", "measure", "ours", "verdict"]]
    for found in (verdicts.Verdict(**fields) for fields in results["verdicts"]):
        grid.append([found.claim, found.paper, found.measures[0], found.ours[0], found.verdict])
        grid += [["", "", *more, ""] for more in zip(found.measures, found.ours, strict=True)][1:]
        if found.remark:
            grid += [[line, "", "", "", ""] for line in textwrap.wrap(f"({found.remark})", 32)]
    return markdown(grid)


def in_short(results: dict[str, Any]) -> list[str]:
    """The main verdicts, in plain sentences."""
    said = {found["claim"]: found["verdict"] for found in results["verdicts"]}
    means = {Row(**row)[:4]: row["mean"] for row in results["rows"]}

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
        ending = "this run cannot tell" if said[claim] == "unclear" else f"{leader} wins"
        sentences.append(f"{opening}, retrieval gets {other:.0%} and EVAF {evaf:.0%}: {ending}.")

    sentences: list[str] = []
    duel("retrieval wins on facts", "On facts", "", "rag", "+".join(FACTS))
    for w in WORDINGS:
        duel(f"EVAF wins on goals: {w}", f"On goals, in the {w} wording", w, "rag")
        duel(f"EVAF beats {FAIR}: {w}", "If it keeps each repeated event once", w, FAIR)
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
