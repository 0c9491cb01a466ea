import random
from dataclasses import replace

import tiny
from pytest import approx

from support import UserError

# One token for each byte, and one for " mild" and for " meals".
lm = tiny.model(replace(tiny.GPT2, start_token=7, context=20))


def spelled(passage):
    assert passage.tokens[0] == 7, "A passage begins with the config's start token."
    parts = passage.tokens[1 : passage.first], passage.tokens[passage.first :]
    return [lm.tokenizer.decode(part) for part in parts]


def test_only_the_continuation_is_scored():
    hint = "`first` is the place of the continuation's first token, counting the start token."
    assert spelled(lm.passage("Ed", " mild meals")) == ["Ed", " mild meals"], hint
    assert spelled(lm.passage("", "Ed")) == ["", "Ed"], hint
    assert isinstance(lm.passage("", "Ed").tokens, tuple), "A Passage holds a tuple."


def test_a_token_that_spans_both_parts_belongs_to_the_continuation():
    hint = "Encode the joined text, and see where it parts from the prompt's own tokens."
    assert lm.passage("Ed me", "als") == lm.passage("Ed", " meals"), hint


def test_what_does_not_fit_is_cut():
    letters = "abcdefghijklmnopqrstuvwxyz"
    found = spelled(lm.passage(letters, "12"))
    assert found == [letters[-17:], "12"], "Cut just enough, from the prompt's beginning."
    found = spelled(lm.passage("12", letters))
    assert found == ["", letters[:19]], "Once the prompt has gone, cut the continuation's end."
    assert spelled(lm.passage(letters[:18], "1")) == [letters[:18], "1"], "This one just fits."


def test_an_empty_continuation_is_an_error():
    try:
        lm.passage("Ed", "")
    except UserError as error:
        assert str(error), "Give the error a message."
        return
    raise AssertionError("Raise UserError when there is no token to score.")


def test_scores_obey_the_chain_rule():
    both, first, second = lm.score([("Ed", " mild meals"), ("Ed", " mild"), ("Ed mild", " meals")])
    assert isinstance(both, float) and both < 0, "A score is a log-probability, as a plain float."
    assert both == approx(first + second), "By default, sum over the continuation's tokens."
    mean = lm.score([("Ed", " mild meals")], per_token=True)
    assert mean == approx([both / 2]), "`per_token` is the mean over the continuation's tokens."


def test_scores_come_in_order_and_under_the_adapter():
    rng, adapter = random.Random(4), tiny.trained(lm)
    texts = ["".join(rng.choices("abc", k=rng.randint(1, 4))) for _ in range(20)]
    found = lm.score([("", text) for text in texts], adapter, per_token=True)
    expected = [-lm.loss([text], adapter).item() for text in texts]
    assert found == approx(expected, abs=1e-4), "Score each pair, in order, under the adapter."
