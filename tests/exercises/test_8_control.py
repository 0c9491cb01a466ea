import random
from collections import Counter
from itertools import pairwise
from unittest.mock import Mock

import tiny

from audits.gate import Matched, matched_gate
from evaf import Kit, Reading, Settings

SETTINGS = Settings(warmup=5, buffer=3)


def admitted(gate, surprise=0.0, valence=0.0):
    scores = {step: gate(Reading(step, surprise, 0, valence), SETTINGS) for step in range(1, 45)}
    assert set(scores.values()) <= {0, 1}, "The gate scores an event 1 or 0."
    return [step for step, score in scores.items() if score]


def test_each_write_gets_one_buffer_of_events_since_the_write_before():
    for seed, writes in enumerate([[], [8], [12, 15, 33], [9, 20, 24, 40]] * 5):
        steps = admitted(matched_gate(writes, SETTINGS, random.Random(seed)))
        found = [sum(a < step <= b for step in steps) for a, b in pairwise([5, *writes])]
        hint = "Each write needs `settings.buffer` different steps, all since the write before."
        assert found == [3] * len(writes) and len(steps) == sum(found), hint


def test_it_is_drawn_once_and_by_the_generator_that_it_was_given():
    gate, same = (matched_gate([20, 40], SETTINGS, random.Random(8)) for _ in range(2))
    assert admitted(gate) == admitted(gate, 9, 1), "The answer depends on the step alone."
    assert admitted(gate) == admitted(same), "Draw with `rng`, and with nothing else."


def test_every_step_is_as_likely_as_the_next():
    gates = (matched_gate([15, 25], SETTINGS, random.Random(seed)) for seed in range(500))
    counts = Counter(step for gate in gates for step in admitted(gate))
    assert sorted(counts) == [*range(6, 26)], (
        "Start after the warm-up, and end at the write's step."
    )
    assert all(110 < count < 190 for count in counts.values()), "Draw the steps evenly."


def test_the_control_writes_at_the_steps_that_it_was_given():
    memory = Matched(Kit(Mock(), tiny.embed, Settings(warmup=2, buffer=2)), ["a"], 8, [9, 11, 30])
    gate, settings = memory.gate, memory.kit.settings
    steps = [step for step in range(1, 40) if gate(Reading(step, 0, 0, 0), settings)]
    assert steps[2:4] == [10, 11] and len(steps) == 6, "Take the sizes from the settings."
