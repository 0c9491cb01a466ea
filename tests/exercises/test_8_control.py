import random
from itertools import pairwise

from audits.gate import matched_gate
from evaf import Reading, Settings

SETTINGS = Settings(warmup=5, buffer=3)


def admitted(gate, surprise=0.0, valence=0.0):
    readings = [Reading(step, surprise, 0, valence) for step in range(1, 41)]
    return [r.step for r in readings if gate(r, SETTINGS) > SETTINGS.write_threshold]


def test_each_write_gets_one_buffer_of_events_since_the_write_before():
    for seed, writes in enumerate([[], [8], [12, 15, 33], [9, 20, 24, 40]]):
        steps = admitted(matched_gate(writes, SETTINGS, random.Random(seed)))
        assert len(steps) == len(writes) * SETTINGS.buffer
        for before, write in pairwise([SETTINGS.warmup, *writes]):
            assert sum(before < step <= write for step in steps) == SETTINGS.buffer


def test_it_ignores_what_an_event_says_and_answers_the_same_when_asked_twice():
    gate = matched_gate([20, 40], SETTINGS, random.Random(0))
    assert admitted(gate) == admitted(gate, surprise=9, valence=1)


def test_any_event_after_the_warm_up_may_be_chosen_and_none_must_be():
    draws = [set(admitted(matched_gate([20, 30], SETTINGS, random.Random(s)))) for s in range(200)]
    assert set.union(*draws) == set(range(6, 31))
    assert not set.intersection(*draws)
