import random

from audits.gate import matched_gate
from evaf import Reading, Settings

SETTINGS = Settings()


def admitted(gate, surprise=0.0, valence=0.0):
    readings = [Reading(step, surprise, 0, valence) for step in range(1, 41)]
    return [r.step for r in readings if gate(r, SETTINGS) > SETTINGS.write_threshold]


def test_it_admits_exactly_enough_events_after_the_warm_up():
    for writes in range(9):
        steps = admitted(matched_gate(writes, 40, SETTINGS, random.Random(writes)))
        assert len(steps) == writes * SETTINGS.buffer
        assert all(step > SETTINGS.warmup for step in steps)


def test_it_ignores_what_an_event_says_and_answers_the_same_when_asked_twice():
    gate = matched_gate(2, 40, SETTINGS, random.Random(0))
    assert admitted(gate) == admitted(gate, surprise=9, valence=1)


def test_any_event_after_the_warm_up_may_be_chosen():
    gates = [matched_gate(1, 40, SETTINGS, random.Random(seed)) for seed in range(200)]
    assert {step for gate in gates for step in admitted(gate)} == set(range(9, 41))
