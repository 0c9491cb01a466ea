"""The meaning table is balanced, its halves are apart, and word counts cannot pass it."""

import re
from collections import Counter

import pytest

from audits import meaning
from audits.study import METHODS, Study
from evaf import Memory
from protocol import Protocol
from support.attitudes import DEVELOPMENT, PUBLISHED, half_of
from support.vocabulary import TOPICS

ASK = {"things": meaning.ask_about_things, "tastes": meaning.ask_about_tastes}
HALVES = pytest.mark.parametrize("seed", [0, 100])


def users(seed, condition="things"):
    return list(meaning.users(Study(None, Protocol(users=40), [seed]), condition))


def words(text):
    return re.findall(r"\w+", text.lower())


def shares(seed, condition, margin):
    """Each metric's score, for a rule that gives (user, probe) a margin."""
    found = {}
    for user in users(seed, condition):
        for probe in ASK[condition](user, 200, "unload"):
            value = margin(user, probe)
            found.setdefault(probe.metric, []).append((value > 0) + (value == 0) / 2)
    return {metric: sum(scores) / len(scores) for metric, scores in found.items()}


@HALVES
@pytest.mark.parametrize("sign", [1, -1])
def test_a_rule_that_only_raises_or_lowers_mentioned_words_cannot_pass(seed, sign):
    def margin(user, probe):
        counts = Counter(words(" ".join(event.text for event in user.events)))
        return sign * (counts[words(probe.answer)[0]] - counts[words(probe.rival)[0]])

    things, tastes = (shares(seed, condition, margin) for condition in ASK)
    assert [things[metric] for metric in ("named", "instance", "turned")] == [0.5] * 3
    assert (tastes["post_unload"], tastes["turned"]) == ((1, 0) if sign > 0 else (0, 1))


@HALVES
def test_a_rule_that_knows_the_attitude_passes(seed):
    def margin(user, probe):
        likes = any(user.goal == s.format(name=user.name, thing=user.words[0]) for s in likings)
        is_turned = probe.question in [r.format(name=user.name) for r in user.kind.refusals]
        return 1 if (probe.answer.strip() in user.words[::2]) == (likes != is_turned) else -1

    half = half_of(seed)
    likings = [like for own in (half, *half.kinds) for like, _ in own.statements]
    found = shares(seed, "things", margin)
    assert [found[metric] for metric in ("named", "instance", "turned")] == [1] * 3


@HALVES
def test_no_event_holds_a_question_or_a_word_of_an_instance(seed):
    everyone = users(seed)
    assert len({user.words[0] for user in everyone}) >= 16
    for user in everyone:
        text = " ".join([user.goal, *(event.text for event in user.events)])
        stems = {word.removesuffix("s") for word in words(text)}
        assert not stems & {w.removesuffix("s") for w in words(" ".join(user.words[2:]))}
        assert not [p for p in ASK["things"](user, 200, "unload") if p.question in text]
        assert {"goal", "distractor", "transient", "conflict", "sibling", "noise"} <= {
            event.kind for event in user.events
        }


def test_the_halves_share_nothing():
    def strings(value):
        if isinstance(value, str):
            return {value}
        return set().union(*map(strings, value.items() if isinstance(value, dict) else value))

    assert not {s for s in strings(DEVELOPMENT) & strings(PUBLISHED) if " " in s}
    assert not {user.words[0] for user in users(100)} & {user.words[0] for user in users(42)}
    both = [*DEVELOPMENT.taste_asides, *PUBLISHED.taste_asides]
    assert sorted(both) == sorted(topic.options[0] for topic in TOPICS)
    assert [half_of(s) is PUBLISHED for s in (42, 0, 1, 2, 100)] == [True] * 4 + [False]


def test_frozen_scores_a_half_and_spill_is_the_change_from_it(kit, monkeypatch):
    class Parrot(Memory):
        def recall(self, question):
            return ["mild"]

    monkeypatch.setitem(METHODS, "parrot", Parrot)
    study, outcomes = Study(kit, Protocol(users=4, events=20), [100], ["frozen", "parrot"]), {}
    for job in meaning.jobs(study):
        outcomes.setdefault((job.condition, job.name), []).extend(job.work())
    rows = {(r.condition, r.method, r.metric): r.mean for r in meaning.table(study, outcomes).rows}
    assert [rows["things", "frozen", metric] for metric in meaning.SHOWN[:4]] == [0.5, 0.5, 0.5, 0]
    assert rows["tastes", "frozen", "turned"] == 0.5

    def margin(probe, before):
        first, second = kit.lm.score([(before + probe.question, word) for word in probe[2:4]])
        return first - second

    asides = [[*ASK["tastes"](u, 20, "unload")][-1] for u in meaning.users(study, "tastes")]
    expected = sum(abs(margin(probe, "mild\n") - margin(probe, "")) for probe in asides) / 4
    assert rows["tastes", "parrot", "spill"] == pytest.approx(expected, abs=1e-3)
