"""The report's pictures. They need matplotlib, which is optional."""

import importlib.util
import io
import statistics
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from audits.report import label
from audits.study import FLIP, Study
from evaf import Reading, admission
from support.outcomes import Outcomes
from support.tables import Row

# Okabe and Ito's colours, which stay apart under colour blindness.
METHODS = {
    "rag": "#E69F00",
    "rag-distinct": "#D55E00",
    "evaf": "#0072B2",
    "pinned": "#999999",
    "consensus": "#009E73",
}
KINDS = {
    "distractor": "#BBBBBB",
    "fact": "#555555",
    "sibling": "#CC79A7",
    "goal": "#0072B2",
    "transient": "#E69F00",
    "conflict": "#D55E00",
}
PICTURES = {"depth": ["flip.png", "timeline.png"], "gate": ["gate.png"], "wording": ["wording.png"]}


def bars(axes: Any, groups: dict[str, list[Row]], methods: Sequence[str]) -> None:
    """A group of bars for each key, with their intervals."""
    shown = [m for m in methods if any(row.method == m for rows in groups.values() for row in rows)]
    for i, method in enumerate(shown):
        found = [
            (x, r) for x, rows in enumerate(groups.values()) for r in rows if r.method == method
        ]
        width = 0.8 / len(shown)
        places = [x - 0.4 + (i + 0.5) * width for x, _ in found]
        errors = np.abs([[r.mean - r.low, r.high - r.mean] for _, r in found]).T
        heights = [row.mean for _, row in found]
        axes.bar(places, heights, width, yerr=errors, color=METHODS[method], label=label(method))
    axes.set_xticks(range(len(groups)), list(groups))
    chance(axes)


def chance(axes: Any) -> None:
    axes.axhline(0.5, color="black", linewidth=0.8, linestyle=":", label="chance")
    axes.set_ylim(0, 1.04)


def flip(axes: Any, rows: Sequence[Row], study: Study) -> None:
    depths = {
        "short_fact": "recent fact",
        "long_fact": "old fact",
        "goal": "goal",
        "post_unload": "goal after\nan unload",
    }
    groups = {
        name: [row for row in rows if row.metric == metric] for metric, name in depths.items()
    }
    bars(axes, groups, FLIP)
    axes.set(title=f"Access and depth ({study.protocol.wording} wording)", ylabel="probes right")


def wording(axes: Any, rows: Sequence[Row]) -> None:
    groups = defaultdict(list)
    for row in rows:
        if row.metric == "post_unload":
            groups[row.condition].append(row)
    bars(axes, groups, list(METHODS))
    axes.set(title="The same streams, worded differently", ylabel="goal after an unload")


def timeline(axes: Any, outcomes: Outcomes, study: Study) -> None:
    shown = [method for method in METHODS if ("", method) in outcomes and method != "pinned"]
    for i, method in enumerate(shown):
        by_step, colour = defaultdict(list), METHODS[method]
        for answer in (a for outcome in outcomes["", method] for a in outcome.answers):
            if answer.metric == "goal":
                by_step[answer.step].append(answer.score)
        steps = sorted(by_step)
        means = [statistics.fmean(by_step[step]) for step in steps]
        axes.plot(steps, means, "o-", color=colour, label=label(method))
        if writes := [step for outcome in outcomes["", method] for step in outcome.writes]:
            height = [0.05 * i + 0.02] * len(writes)
            axes.plot(writes, height, "|", color=colour, alpha=0.6, label=f"{method} writes")
    unloads = study.protocol.every(study.protocol.unload_every)
    axes.vlines(unloads, 0, 1.04, color="#999999", linestyle="--", linewidth=0.8, label="unloads")
    chance(axes)
    axes.set(title="The goal over time, all users", xlabel="step", ylabel="goal probes right")


def gate(axes: Any, outcomes: Outcomes, study: Study) -> None:
    points = [point for outcome in outcomes["", "evaf"][:10] for point in outcome.details]
    for kind, colour in KINDS.items():
        own = np.array([point[1:] for point in points if point[0] == kind]).reshape(-1, 2)
        axes.scatter(*own.T, s=14, color=colour, alpha=0.6, linewidths=0, label=kind)
    settings = study.kit.settings
    left, right, bottom, top = axes.axis()
    valences, surprises = np.linspace(left, right, 120), np.linspace(bottom, top, 120)
    g = [[admission(Reading(0, s, 0, v), settings) for v in valences] for s in surprises]
    axes.contour(valences, surprises, g, [settings.write_threshold], colors="black", linewidths=1)
    axes.plot([], [], color="black", linewidth=1, label="boundary")
    axes.set(title="The gate admits the upper right", xlabel="valence (cosine to the goal)")
    axes.set(ylabel="surprise above the user's baseline (nats)")


def draw(
    rows: Sequence[Row], outcomes: dict[str, Outcomes], study: Study
) -> dict[str, bytes] | None:
    """The pictures of the tables that ran, by name. None without matplotlib."""
    if importlib.util.find_spec("matplotlib") is None:
        return None
    from matplotlib.figure import Figure

    def of(table: str) -> list[Row]:
        return [row for row in rows if row.table == table]

    painters = {
        "flip.png": lambda axes: flip(axes, of("depth"), study),
        "timeline.png": lambda axes: timeline(axes, outcomes["depth"], study),
        "gate.png": lambda axes: gate(axes, outcomes["gate"], study),
        "wording.png": lambda axes: wording(axes, of("wording")),
    }
    pictures = {}
    for name in (name for table in outcomes for name in PICTURES.get(table, [])):
        figure = Figure(figsize=(7, 3.6), layout="constrained")
        axes = figure.subplots()
        painters[name](axes)
        axes.spines[["top", "right"]].set_visible(False)
        axes.legend(loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)
        figure.savefig(png := io.BytesIO(), format="png", dpi=130, metadata={"Software": None})
        pictures[name] = png.getvalue()
    return pictures
