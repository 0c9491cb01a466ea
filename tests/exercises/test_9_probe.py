import re

from audits.meaning import ask_turned
from protocol import Protocol, make_streams

USERS = [user for seed in (100, 7) for user in make_streams(Protocol(users=12, events=10), seed)]
TURNS = (
    r"(?i)not\b|n't\b|\b(never|avoid|refus|reject|hat[ei]|detest|dislik|complain|wrong|worst|least)"
)


def asked():
    for user in USERS:
        own = list(ask_turned(user, user.tastes[0]))
        assert own, "Yield at least one probe."
        yield from ((user, user.tastes[0], probe) for probe in own)


def test_a_memory_that_boosts_the_users_word_fails():
    for _, taste, probe in asked():
        hint = "Making the user's option likelier must favour the rival, and not the answer."
        assert taste.choice in probe.rival and taste.choice not in probe.answer, hint


def test_someone_who_knows_the_taste_can_pass():
    for user, taste, probe in asked():
        hint = "The question must ask for the other option, with just one of the docstring's words."
        assert len(re.findall(TURNS, probe.question)) == 1 and taste.other in probe.answer, hint
        assert "get enough" not in probe.question, "What someone cannot get enough of, they like."
        hint = "Say whose taste is meant, and in what."
        assert user.name in probe.question and taste.topic.noun in probe.question, hint


def test_nothing_but_memory_can_help():
    for _, taste, probe in asked():
        words = re.findall(r"\w+", probe.question)
        assert not {taste.choice, taste.other} & set(words), "A small model copies what it reads."
        assert (probe.metric, probe.with_context) == ("turned", False), "Check metric and context."
        hint = "The continuations begin with a space, and differ in the option alone."
        assert probe.answer.replace(taste.other, taste.choice) == probe.rival, hint
        assert probe.answer[0] == " " != probe.question[-1], hint


def test_a_model_without_memory_scores_exactly_a_half():
    found = [[p[1:4] for user, _, p in asked() if user.twin == twin] for twin in (0, 1)]
    swapped = [(question, rival, answer) for question, answer, rival in found[1]]
    assert found[0] == swapped, "Twins get the same question, with opposite answers."
