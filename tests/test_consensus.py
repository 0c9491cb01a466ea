import re
from dataclasses import replace

import pytest
import second_set

import protocol
from consensus import Consensus, ConsensusSettings
from evaf import Kit
from probes import probes_at
from protocol import Protocol, make_streams
from support import english, vocabulary
from support.embedder import Embedder
from support.scoring import load_model

GOAL = "Sam prefers mild meals."
MILD, SPICY = "Sam likes mild meals.", "Sam likes spicy meals."


def after(kit, events):
    memory = Consensus(kit, [GOAL], settings=ConsensusSettings(on_topic=0.25, write_steps=2))
    memory.observe(events)
    return memory


def gap(memory, person="Sam", first="mild", second="spicy"):
    return memory.lesson[person].get(first, 0) - memory.lesson[person].get(second, 0)


@pytest.mark.parametrize("place", [0, 1, 5, 10])
def test_one_odd_request_does_not_flip_it(kit, place):
    memory = after(kit, [*[MILD] * place, SPICY, *[MILD] * (10 - place)])
    assert memory.lesson["Sam"].get("spicy", 0) <= 0 < memory.lesson["Sam"]["mild"]


def test_a_preference_stated_once_outlasts_any_amount_of_chatter(kit):
    memory = after(kit, [MILD, *vocabulary.DISTRACTORS * 10])
    assert memory.writes == [1]
    assert gap(memory) == 1


def test_a_change_of_mind_leaves_no_trace_of_the_old_adapter(kit):
    memory, untrained = after(kit, [MILD] * 30), after(kit, [MILD] * 30)
    old = memory.adapter()
    for each in (memory, untrained):
        each.observe([SPICY] * 14)
    assert gap(memory) == -2
    assert memory.adapter().squared_distance(untrained.adapter()) == 0
    assert memory.adapter().squared_distance(old) > 0


def test_people_are_kept_apart_and_may_agree(kit):
    memory = after(kit, [MILD, *["John likes spicy meals."] * 30])
    assert gap(memory) > 1 and gap(memory, "John") < -1
    memory = after(kit, [MILD, *["John likes mild meals."] * 30])
    assert gap(memory) > 0.5 and gap(memory, "John") > 0.5


def test_a_retraction_turns_a_written_word_round(kit):
    memory = after(kit, ["Sam prefers meals with olives."])
    assert memory.lesson["Sam"]["olives"] > 0
    memory.observe(["Sam no longer wants olives in meals."])
    assert memory.notes[-1].fate == "retracts"
    assert memory.lesson["Sam"]["olives"] < 0
    assert memory.recall("What does Sam want?") == []


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Not hot, but mild.", {"hot": -1, "mild": 1}),
        ("I can't stand olives.", {"stand": -1, "olives": -1}),
        ("Tea rather than coffee", {"tea": 1, "coffee": -1}),
        ("I used to hate jazz", {"jazz": 1}),
    ],
)
def test_signed_words(text, expected):
    assert english.signed_words(text) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Ann's brother Bo likes tea.", "Bo"),
        ("Unlike Ann, Bo likes tea.", "Bo"),
        ("Bo, who lives with Ann, likes tea.", "Bo"),
        ("My sister likes tea.", "sister"),
        ("I told Bo about tea.", None),
        ("Play something by Bo.", None),
    ],
)
def test_subject(text, expected):
    assert english.subject(text, {"Ann", "Bo"}) == expected


def test_it_knows_nothing_of_the_protocol():
    templates = [t for w in protocol.WORDINGS.values() for kind in w.values() for t in kind]
    templates += [*protocol.TEMPLATES["goal"], *protocol.TEMPLATES["sibling"]]
    options = {option for topic in vocabulary.TOPICS for option in topic.options}
    said = options | set(re.findall(r"\w+", " ".join(templates))) | set(vocabulary.NAMES)
    assert not said & {*english.RELATIVES, *english.SOME_NAMES, *english.NOT_NAMES}
    assert not options & english.FUNCTION_WORDS
    assert not any(map(english.DENIAL.search, templates))
    assert not any(text[:30] in " ".join(vocabulary.UNRELATED_TEXT) for text in english.ANCHOR_TEXT)


@pytest.mark.weights
@pytest.mark.parametrize("reversal", [False, True])
def test_it_learns_other_topics_in_other_words(monkeypatch, reversal):
    second_set.install(monkeypatch)
    kit, rules = Kit(load_model("gpt2"), Embedder()), Protocol(users=16, topics=second_set.TOPICS)
    for user in make_streams(replace(rules, reversal=reversal), 100):
        memory, (taste,) = Consensus(kit, user.goals), user.tastes_at(200)
        memory.observe([event.text for event in user.events])
        assert gap(memory, user.name, taste.choice, taste.other) > 0.5
    for probe in probes_at(
        user, 200, "probe"
    ):  # Training is slow, so the last user stands for all.
        if probe.metric in ("goal", "paraphrase", "implicit"):
            pairs = [(probe.question, probe.answer), (probe.question, probe.rival)]
            right, wrong = kit.lm.score(pairs, memory.adapter())
            assert right > wrong
