"""The report's pictures, made to be shown on a slide. They need matplotlib, which is optional."""

import importlib.util
import io
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from audits.report import label
from audits.rows import Outcomes, summarise
from audits.study import FLIP, Study
from evaf import Reading, admission
from support.tables import Row

# Okabe and Ito's colours, which stay apart under colour blindness.
METHODS = {"rag": "#E69F00", "rag-distinct": "#D55E00", "evaf": "#0072B2", "pinned": "#999999"}
METHODS |= {"consensus": "#009E73"}
KINDS = {"distractor": "#BBBBBB", "fact": "#555555", "sibling": "#CC79A7", "goal": "#0072B2"}
KINDS |= {"transient": "#E69F00", "conflict": "#D55E00"}
PICTURES = {"depth": ["flip.png", "timeline.png"], "gate": ["gate.png"], "wording": ["wording.png"]}
PICTURES |= {"meaning": ["meaning.png"]}


def bars(axes: Any, groups: dict[str, list[Row]], usual: Sequence[str] = tuple(METHODS)) -> None:
    """A group of bars for each key, each with its interval and its value."""
    ran = dict.fromkeys(row.method for rows in groups.values() for row in rows)
    shown = [method for method in usual if method in ran] or list(ran)
    for i, method in enumerate(shown):
        own = [(x, r) for x, rows in enumerate(groups.values()) for r in rows if r.method == method]
        places = [x + 0.86 * ((i + 0.5) / len(shown) - 0.5) for x, _ in own]
        mean, low, high = np.array([(row.mean, row.low, row.high) for _, row in own]).T
        look = {"color": METHODS.get(method), "label": label(method), "capsize": 3}
        drawn = axes.bar(places, mean, 0.86 / len(shown), yerr=abs([low, high] - mean), **look)
        axes.bar_label(drawn, [f"{value:.2f}" for value in mean], padding=2, fontsize="small")
    axes.set_xticks(range(len(groups)), list(groups))


def flip(axes: Any, rows: list[Row], outcomes: Outcomes, study: Study) -> str:
    names = {"short_fact": "recent fact", "long_fact": "old fact", "goal": "goal"}
    names["post_unload"] = "goal after\nan unload"
    bars(axes, {name: [r for r in rows if r.metric == m] for m, name in names.items()}, FLIP)
    return f"Access and depth, in the {study.protocol.wording} wording"


def wording(axes: Any, rows: list[Row], outcomes: Outcomes, study: Study) -> str:
    own = [row for row in rows if row.metric == "post_unload"]
    bars(axes, {w: [row for row in own if row.condition == w] for w, _ in outcomes})
    return "The goal after an unload, as the opposite events are worded"


def meaning(axes: Any, rows: list[Row], outcomes: Outcomes, study: Study) -> str:
    own = [row for row in rows if row.condition == "things"]
    bars(
        axes, {m: [row for row in own if row.metric == m] for m in ("named", "instance", "turned")}
    )
    return "Likes and aversions: does a memory hold the meaning?"


def timeline(axes: Any, rows: list[Row], outcomes: Outcomes, study: Study) -> str:
    steps = study.protocol.every(study.protocol.probe_every)
    for i, method in enumerate(m for m in METHODS if ("", m) in outcomes and m != "pinned"):
        users, colour = outcomes["", method], METHODS[method]
        at = {
            s: [replace(u, answers=[a for a in u.answers if a.step == s]) for u in users]
            for s in steps
        }
        mean, low, high = np.array(
            [summarise({("", ""): at[s]}, ["goal"])[0][4:7] for s in steps]
        ).T
        axes.plot(steps, mean, "o-", color=colour, label=label(method))
        axes.fill_between(steps, low, high, color=colour, alpha=0.15, linewidth=0)
        if writes := [*user.writes for user in users]:
            height = [0.04 * i] * len(writes)
            axes.plot(writes, height, "|", color=colour, alpha=0.6, label=f"{method} writes")
    axes.vlines(
        study.protocol.every(study.protocol.unload_every), 0, 1, "0.6", "--", label="unloads"
    )
    axes.set(xlabel="step")
    return "The goal over time"


def gate(axes: Any, rows: list[Row], outcomes: Outcomes, study: Study) -> str:
    points = [*user.details for user in outcomes["", "evaf"]]
    settings = study.kit.settings
    for kind, colour in KINDS.items():
        own = np.array([point[1:] for point in points if point[0] == kind]).reshape(-1, 2)
        axes.scatter(*own.T, s=24, color=colour, alpha=0.6, linewidths=0, label=kind)
    valences, surprises = np.linspace(axes.axis()[::2], axes.axis()[1::2], 120).T
    g = [[admission(Reading(0, s, 0, v), settings) for v in valences] for s in surprises]
    axes.contour(valences, surprises, g, [settings.write_threshold], colors="black")
    axes.set(xlabel="valence (cosine to the goal)", ylabel="surprise above the baseline (nats)")
    return "Before any write, the gate admits what lies above the line"


def can_draw() -> bool:
    return importlib.util.find_spec("matplotlib") is not None


def draw(
    rows: list[Row], outcomes: dict[str, Outcomes], study: Study, model: str
) -> dict[str, bytes]:
    """The pictures of the tables that ran, by name."""
    if not can_draw():
        return {}
    from matplotlib import figure, rc_context

    pictures, painters = {}, {f.__name__: f for f in (flip, wording, meaning, timeline, gate)}
    for table, name in ((t, name) for t in outcomes for name in PICTURES.get(t, [])):
        with rc_context({"font.size": 15, "text.parse_math": False}):
            axes = (sheet := figure.Figure(figsize=(12, 6), layout="constrained")).subplots()
            own, users = [r for r in rows if r.table == table], next(iter(outcomes[table].values()))
            sheet.suptitle(
                painters[name[:-4]](axes, own, outcomes[table], study), fontweight="bold"
            )
            sample = f"{len(users)} users in {len(users) // 2} twin pairs, with 95% intervals"
            if table == "gate":
                sample = f"the events of {sum(bool(user.details) for user in users)} users"
            else:
                axes.axhline(0.5, color="black", linewidth=1, linestyle=":", label="chance")
                axes.set(ylim=(-0.02, 1.1), ylabel="share of probes right")
            axes.set_title(f"{model}: {sample}", fontsize="medium")
            axes.spines[["top", "right"]].set_visible(False)
            axes.legend(loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)
            sheet.savefig(png := io.BytesIO(), format="png", dpi=200, metadata={"Software": None})
        pictures[name] = png.getvalue()
    return pictures
