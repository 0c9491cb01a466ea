"""The printed tables. They are made from results.json alone, so the two cannot disagree."""

from typing import Any

from audits import TABLES, verdicts
from support.published import FIGURES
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
    return markdown(grid)


def render(
    results: dict[str, Any], pictures: dict[str, list[str]] | None = None, heading: str = "##"
) -> str:
    """Every table, each followed by its pictures, and then the verdicts."""
    settings = results["settings"]
    pairs = settings["users"] // 2 * len(settings["seeds"])
    parts = [f"Each cell is a mean, with its 95% bootstrap interval over {pairs} twin pair(s)."]
    for table in settings["tables"]:
        parts += [f"{heading} {table}", *section(results, table)]
        parts += [f"![{table}]({path})" for path in (pictures or {}).get(table, [])]
    if results["verdicts"]:
        parts += [f"{heading} verdicts", paragraph(verdicts.CAPTION), verdict_table(results)]
    return "\n\n".join(parts) + "\n"
