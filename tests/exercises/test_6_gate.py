import math
import random
from unittest.mock import Mock

import numpy as np
from pytest import approx

from evaf import EVAF, Kit, Note, Reading, Settings, admission


def memory_with(gate=admission, **settings):
    """An event's text is its surprise, until the adapter has learned it."""
    lm = Mock()
    lm.surprise.side_effect = lambda text, adapter: 0.0 if adapter == "learned" else float(text)
    return EVAF(Kit(lm, None, Settings(**settings)), [], gate=gate)


def feed(memory, *events):
    for event in events:
        memory.notes.append(memory.select(*event))
    return memory.notes


def test_each_constant_comes_from_the_settings():
    rng = random.Random(6)
    for _ in range(20):
        k_s, k_v, baseline, tau_v = (rng.uniform(0.1, 0.9) for _ in range(4))
        settings = Settings(k_s, k_v, valence_threshold=tau_v, write_threshold=rng.random())
        event = Reading(1, baseline + math.log(3) / k_s, baseline, tau_v + math.log(4) / k_v)
        hint = "The factors should be 3/4 and 4/5 here. Check k_s, k_v, tau_s and tau_v."
        assert admission(event, settings) == approx(3 / 5), hint


def test_neither_factor_can_make_up_for_the_other():
    found = [admission(Reading(1, s, 4, v), Settings()) for s, v in ((math.inf, 0), (-999, 1))]
    assert found == approx([0.00669, 0], abs=1e-5), "Multiply the factors. `sigmoid` is given."


def test_the_warm_up_sets_the_baseline_and_admits_nothing():
    memory = memory_with(warmup=3)
    notes = feed(memory, ("1", 0.9), ("2", 0.1), ("30", 0.8), ("0", 0.9))
    assert memory.warmup == [1, 2, 30], "The first `settings.warmup` surprises are kept."
    assert memory.buffer == [], "No event of the warm-up is admitted."
    expected = [Note("warm-up", 0.9, 1), Note("warm-up", 0.1, 2), Note("warm-up", 0.8, 30)]
    assert notes[:3] == expected, "A note is the fate, the valence and the surprise, in that order."


def test_what_becomes_of_each_later_event():
    memory = memory_with(
        lambda e, s: min(e.surprise / 10, e.valence), warmup=1, write_threshold=0.7
    )
    notes = feed(memory, ("2", 0.9), ("8", 0.9), ("7", 0.8), ("9", 0.7), ("6", 0.75))[1:]
    fates = ["admitted", "no news", "off topic", "no news"]
    assert [n.fate for n in notes] == fates, "`self.gate` must score above the write threshold."
    hint = "A note holds the valence, and the surprise if that was computed."
    assert [(n.valence, n.surprise) for n in notes] == [
        (0.9, 8),
        (0.8, 7),
        (0.7, None),
        (0.75, 6),
    ], hint
    assert (memory.buffer, memory.warmup) == (["8"], [2]), "Only an admitted event is kept."
    asked = [call.args[:1] for call in memory.kit.lm.surprise.mock_calls]
    assert ("9",) not in asked, "An event that is off topic is spared the forward pass."


def test_the_gate_is_told_everything_about_the_event():
    memory = memory_with(gate := Mock(return_value=1.0), warmup=3, buffer=9)
    feed(memory, ("1", 0.9), ("2", 0.9), ("30", 0.9), ("5", 0.3), ("6", 0.4))
    told = [(*call.args, *call.kwargs.values()) for call in gate.mock_calls][-2:]
    expected = [
        (Reading(5, s, baseline=2, valence=0.4), memory.kit.settings) for s in (math.inf, 6)
    ]
    assert told == expected, "Ask at infinite surprise, then at the event's. Steps count from 1."


def test_what_has_been_learned_is_no_longer_news():
    memory = memory_with(warmup=2, buffer=9, valence_threshold=0.2)
    object.__setattr__(memory.kit, "embed", lambda texts: np.full((max(1, len(texts)), 1), 0.7))
    memory.observe(["4e0"])  # The embedder needs a letter to read.
    memory.current = "learned"
    memory.observe(["4e0", "9e0"])
    found = [(note.fate, note.surprise) for note in memory.notes]
    expected = [("warm-up", 4), ("warm-up", 0), ("no news", 0)]
    assert found == expected, "Measure surprise under the current adapter."
