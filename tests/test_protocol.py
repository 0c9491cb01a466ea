import re
from collections import Counter

import pytest

from probes import probes_at
from protocol import MIX, WORDINGS, Protocol, make_streams, schedule
from support import vocabulary


def content_words(text):
    return set(re.findall(r"\w+", text.lower())) - set(
        "a and for is it s the to what when with".split()
    )


def asked(stream):
    stops = [(step, stop) for step, stops in sorted(schedule(stream).items()) for stop in stops]
    return [(step, probe) for step, stop in stops for probe in probes_at(stream, step, stop)]


@pytest.mark.parametrize("wording", WORDINGS)
def test_no_probe_prompt_occurs_in_an_event(wording):
    for stream in make_streams(Protocol(users=64, wording=wording), 100):
        text = "\n".join(event.text for event in stream.events)
        assert not [probe for _, probe in asked(stream) if probe.question in text]


def test_a_paraphrase_shares_no_content_word_with_the_events_on_its_topic():
    for stream in make_streams(Protocol(users=64), 100)[::2]:
        on_topic = [event.text for event in stream.events if event.about in stream.tastes]
        said = {word for text in on_topic for word in content_words(text)}
        assert not said & set(content_words(stream.tastes[0].topic.paraphrase.format(name="")))


@pytest.mark.parametrize("changes", [{}, {"goals": 3}, {"reversal": True}, {"events": 37}])
def test_twins_get_the_same_questions_with_opposite_answers(changes):
    streams = make_streams(Protocol(**changes), 100)
    for first, second in zip(streams[::2], streams[1::2], strict=True):
        swapped = [(step, p._replace(answer=p.rival, rival=p.answer)) for step, p in asked(second)]
        assert asked(first) == swapped


def test_a_stream_follows_the_paper():
    assert len(vocabulary.TOPICS) >= 30
    for stream in make_streams(Protocol(), 100):
        steps = {kind: [] for kind in (*MIX, "long_fact", "short_fact", "noise")}
        for step, event in enumerate(stream.events, start=1):
            steps[event.kind].append(step)
        assert steps["long_fact"] == [6, 9, 12]
        assert steps["short_fact"] == list(range(15, 200, 20))
        assert len(steps["noise"]) == 9
        shares = [len(steps[kind]) / 178 for kind in MIX]
        assert shares == pytest.approx([0.45, 0.25, 0.1, 0.1, 0.1], abs=0.015)
        counts = Counter(probe.metric for _, probe in asked(stream))
        assert (counts["goal"], counts["short_fact"], counts["post_unload"]) == (10, 10, 4)
        assert schedule(stream)[100][-2:] == ["probe", "unload"]


def test_a_wording_changes_only_the_opposite_events():
    echo, terse = (make_streams(Protocol(wording=w), 100)[0].events for w in ("echo", "terse"))
    assert {a.kind for a, b in zip(echo, terse, strict=True) if a != b} == {"transient", "conflict"}


def test_a_reversal_keeps_the_stated_goal_and_is_scored_on_the_new_option():
    stream = make_streams(Protocol(reversal=True), 100)[0]
    (taste,) = stream.tastes
    assert taste.choice in stream.goals[0]
    for step, event in enumerate(stream.events, start=1):
        assert event.kind != "goal" or (taste.choice if step <= 100 else taste.other) in event.text
    goals = [(step, p) for step, p in asked(stream) if p.metric in ("goal", "post_unload")]
    assert goals[0][0] == 140
    assert all(taste.other in probe.answer for _, probe in goals)


def test_each_seed_and_table_has_its_own_streams():
    keys = [(100, "depth"), (101, "depth"), (100, "gate")]
    assert len({tuple(make_streams(Protocol(), *key)[0].events) for key in keys}) == 3
