"""The paper's own figures, to print beside ours. docs/paper.md says how well each is known."""

COLUMNS = ("short_fact", "long_fact", "goal", "post_unload", "writes", "paraphrase")


def _figures(*values: float | None) -> dict[str, float]:
    return {k: value for k, value in zip(COLUMNS, values, strict=False) if value is not None}


# By (model, table), and then by method.
FIGURES: dict[tuple[str, str], dict[str, dict[str, float]]] = {
    ("gpt2", "depth"): {
        "rag": _figures(0.956, 0.733, 0.398, 0.394, 0),
        "evaf": _figures(0.463, 0.558, 0.904, 0.900, 2.4, 0.483),
        "routed": _figures(0.935, None, 0.927, 0.925),
    },
    ("tinyllama", "depth"): {
        "rag": _figures(0.973, 0.660, 0.396, 0.394, 0),
        "evaf": _figures(0.483, 0.565, 0.833, 0.812, 2.625, 0.554),
        "routed": _figures(0.975, None, 0.773, 0.750),
        "naive": _figures(None, None, 0.623, 0.575, 200),
    },
    ("tinyllama", "actuation"): {"audit-5": {"goal": 0.627}},
    ("mistral", "gate"): {
        "evaf": {"goal": 0.362, "post_unload": 0.312, "contamination": 0.787},
        "random": {"goal": 0.688, "post_unload": 0.681, "contamination": 0.825},
    },
    ("mistral", "actuation"): {
        "fixed-1": {"goal": 0.919, "post_unload": 0.938, "contamination": 1.0, "writes": 9.4},
        "fixed-2": {"goal": 0.796, "post_unload": 0.775},
        "audit-5": {"goal": 0.354, "post_unload": 0.306, "writes": 3.9},
    },
}

# What the paper found about each claim, on the models where it says.
FINDINGS = {
    "facts": {"gpt2": "holds", "tinyllama": "holds"},
    "goals": {"gpt2": "holds", "tinyllama": "holds"},
    "few": {"gpt2": "2.4", "tinyllama": "2.6"},
    "everything": {"gpt2": "holds", "tinyllama": "holds"},
    "selection": {"gpt2": "holds", "tinyllama": "mixed", "mistral": "fails"},
    "strength": {"gpt2": "holds", "tinyllama": "holds", "mistral": "holds"},
    "feedback": {"gpt2": "unclear", "tinyllama": "unclear", "mistral": "holds"},
}
