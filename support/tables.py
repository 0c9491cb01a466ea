"""Rows of results, and aligned Markdown that fits in 100 columns."""

import re
import textwrap
from collections.abc import Iterable, Sequence
from typing import NamedTuple

WIDTH = 100
METRICS = (
    "short_fact long_fact goal post_unload paraphrase implicit transient contamination".split()
)
METRICS += ["writes", "drift", "memory_tokens", "perplexity_ratio"]

Lines = dict[tuple[str, ...], dict[str, str]]  # (condition, method, ...) -> metric -> its cell


class Row(NamedTuple):
    table: str
    condition: str
    method: str  # In a paired comparison it is "first - second".
    metric: str
    mean: float
    low: float
    high: float
    n: int  # twin pairs or personas
    p: float | None = None  # in Memora's comparisons: by permutation of personas
    mcnemar: float | None = None  # and as the paper has it, by permutation of checks


def number(value: float) -> str:
    digits = 2 if abs(value) < 10 else 1 if abs(value) < 100 else 0
    return f"{value:z.{digits}f}" if abs(value) < 1e5 else f"{value:.1e}"


def cell(row: Row) -> str:
    """The mean and its interval. One cluster has no interval."""
    interval = re.sub(r"\b0\.", ".", f" [{number(row.low)}, {number(row.high)}]")
    return number(row.mean) + interval * (row.n > 1) + ("" if row.p is None else f" p={row.p:.2g}")


def markdown(grid: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*grid, strict=True)]
    header, *body = ([c.ljust(w) for c, w in zip(line, widths, strict=True)] for line in grid)
    rule = ["-" * width for width in widths]
    return "\n".join(f"| {' | '.join(line)} |" for line in (header, rule, *body))


def pivot(lines: Lines, metrics: Iterable[str]) -> list[str]:
    """A column for each metric, over as many tables as it takes to stay within the width."""

    def table(columns: list[str]) -> str:
        grid = [["condition", "method", *columns]]
        for key, cells in lines.items():
            if cells.keys() & columns:
                grid.append([*key[:2], *(cells.get(column, "-") for column in columns)])
        return markdown(grid if any(key[0] for key in lines) else [r[1:] for r in grid])

    groups: list[list[str]] = []
    for metric in (m for m in metrics if any(m in cells for cells in lines.values())):
        if groups and len(groups[-1]) < 4 and table([*groups[-1], metric]).index("\n") <= WIDTH:
            groups[-1].append(metric)
        else:
            groups.append([metric])
    return [table(group) for group in groups]


def paragraph(text: str) -> str:
    return textwrap.fill(" ".join(text.split()), WIDTH, break_on_hyphens=False)
