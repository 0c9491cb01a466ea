"""Rows of results, and aligned Markdown that fits in 100 columns."""

import math
import re
import textwrap
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple

from support import stats
from support.outcomes import Outcome, Outcomes

WIDTH = 100
METRICS = (
    "short_fact long_fact goal post_unload paraphrase implicit transient contamination "
    "writes drift memory_tokens perplexity_ratio"
).split()


@dataclass(frozen=True)
class Row:
    table: str
    condition: str
    method: str
    metric: str
    mean: float
    low: float
    high: float
    n: int
    p: float | None = None  # in Memora's comparisons: by permutation of personas
    mcnemar: float | None = None  # and as the paper has it, by permutation of checks

    def fields(self) -> dict[str, Any]:
        return {key: value for key, value in asdict(self).items() if value is not None}


@dataclass
class Table:
    rows: list[Row]
    comparisons: list[Row] = field(default_factory=list)  # paired: the method is "first - second"
    notes: list[str] = field(default_factory=list)


class Line(NamedTuple):
    """One line of a printed table."""

    condition: str
    method: str
    cells: dict[str, str]


def highest(outcomes: Sequence[Outcome], metric: str) -> float:
    return math.inf if outcomes[0].is_amount(metric) else 1


def summarise(table: str, outcomes: Outcomes, metrics: Sequence[str] = METRICS) -> list[Row]:
    return [
        Row(table, condition, method, metric, *stats.estimate(sample, (0, highest(own, metric))))
        for (condition, method), own in outcomes.items()
        for metric in metrics
        if (sample := stats.clusters(own, metric))
    ]


def contrast(
    table: str, outcomes: Outcomes, condition: str, first: str, second: str, metric: str
) -> list[Row]:
    """first − second on the same streams, if both ran. A metric "a+b" is the mean of the two."""
    if (condition, first) not in outcomes or (condition, second) not in outcomes:
        return []
    parts = [
        stats.differences(*(stats.clusters(outcomes[condition, m], part) for m in (first, second)))
        for part in metric.split("+")
    ]
    sample = parts[0]
    if len(parts) > 1:
        both = [key for key in sample if all(key in part for part in parts)]
        sample = {key: [sum(part[key]) / len(part[key]) for part in parts] for key in both}
    if not sample:
        return []
    limit = highest(outcomes[condition, first], metric)
    found = stats.estimate(sample, (-limit, limit))
    return [Row(table, condition, f"{first} - {second}", metric, *found)]


def paired(
    table: str, outcomes: Outcomes, pairs: Sequence[tuple[str, str]], metrics: Sequence[str]
) -> list[Row]:
    """Contrasts in every condition: of these pairs, and of any other method with all the rest."""
    conditions, methods = (list(dict.fromkeys(side)) for side in zip(*outcomes, strict=True))
    named, pairs = {method for pair in pairs for method in pair}, list(pairs)
    for own in (method for method in methods if method not in named):
        pairs += [(own, other) for other in methods if other != own and (other, own) not in pairs]
    wanted = [(c, *pair, metric) for c in conditions for pair in pairs for metric in metrics]
    return [row for one in wanted for row in contrast(table, outcomes, *one)]


def number(value: float) -> str:
    digits = 2 if abs(value) < 10 else 1 if abs(value) < 100 else 0
    return f"{value:z.{digits}f}" if abs(value) < 1e5 else f"{value:.1e}"


def cell(row: Row) -> str:
    """The mean and its interval. One cluster has no interval."""
    interval = re.sub(r"\b0\.", ".", f" [{number(row.low)}, {number(row.high)}]")
    p = "" if row.p is None else f" p={row.p:.2g}"
    return number(row.mean) + (interval if row.n > 1 else "") + p


def lines_of(rows: Iterable[Row]) -> list[Line]:
    lines: dict[tuple[str, str], Line] = {}
    for row in rows:
        line = lines.setdefault((row.condition, row.method), Line(row.condition, row.method, {}))
        line.cells[row.metric] = cell(row)
    return list(lines.values())


def markdown(grid: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*grid, strict=True)]
    header, *body = ([c.ljust(w) for c, w in zip(line, widths, strict=True)] for line in grid)
    rule = ["-" * width for width in widths]
    return "\n".join(f"| {' | '.join(line)} |" for line in (header, rule, *body))


def pivot(lines: Sequence[Line], metrics: Sequence[str]) -> list[str]:
    """A column for each metric, over as many tables as it takes to stay within the width."""

    def table(columns: list[str]) -> str:
        grid = [["condition", "method", *columns]]
        for line in lines:
            if any(column in line.cells for column in columns):
                grid.append([*line[:2], *(line.cells.get(column, "-") for column in columns)])
        has_conditions = any(line.condition for line in lines)
        return markdown(grid if has_conditions else [line[1:] for line in grid])

    groups: list[list[str]] = []
    for metric in metrics:
        if any(metric in line.cells for line in lines):
            if groups and len(groups[-1]) < 4 and table([*groups[-1], metric]).index("\n") <= WIDTH:
                groups[-1].append(metric)
            else:
                groups.append([metric])
    return [table(group) for group in groups]


def paragraph(text: str) -> str:
    return textwrap.fill(" ".join(text.split()), WIDTH, break_on_hyphens=False)
