import math
from unittest.mock import Mock

import pytest

from evaf import EVAF, Kit, Reading, Settings, admission


def gate(surprise, valence):
    return admission(Reading(1, surprise, baseline=4, valence=valence), Settings())


def test_worked_examples():
    assert gate(4, 0.5) == pytest.approx(1 / 4)
    assert gate(4 + math.log(3), 0.5 + math.log(4) / 10) == pytest.approx(3 / 5)


def test_neither_factor_can_make_up_for_the_other():
    assert gate(math.inf, 0.1) < 0.02
    assert gate(0, 1) < 0.02


def test_what_becomes_of_each_event():
    lm = Mock(surprise=lambda text, adapter: float(text))  # An event's text is its surprise.
    memory = EVAF(Kit(lm, None, Settings(warmup=3)), [])
    events = [("1", 0.9), ("2", 0.9), ("30", 0.9), ("3", 0.9), ("1", 0.9), ("40", 0.2)]
    for event in events:
        memory.notes.append(memory.select(*event))
    fates = [note.fate for note in memory.notes]
    assert fates == ["warm-up"] * 3 + ["admitted", "no news", "off topic"]
    assert (memory.warmup, memory.buffer) == ([1, 2, 30], ["3"])


def test_surprise_is_measured_under_the_current_adapter():
    lm = Mock(surprise=lambda text, adapter: 0.0 if adapter == "has learned it" else float(text))
    memory = EVAF(Kit(lm, None, Settings(warmup=1)), [])
    memory.notes.append(memory.select("2", 0.9))
    memory.current = "has learned it"
    assert memory.select("9", 0.9).fate == "no news"


def test_it_asks_the_gate_that_it_was_given():
    kit = Kit(Mock(surprise=lambda text, adapter: 0.0), None, Settings(warmup=1))
    memory = EVAF(kit, [], gate=lambda event, settings: float(event.step == 3))
    for text in "abcd":
        memory.notes.append(memory.select(text, 0.0))
    assert memory.buffer == ["c"]
