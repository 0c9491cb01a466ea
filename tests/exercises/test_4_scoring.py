import pytest
import tiny

from support import UserError

lm = tiny.model()  # One token for each byte, and one for " mild" and for " meals".


def test_only_the_continuation_is_scored():
    passage = lm.passage("Ed", " mild meals")
    assert passage.tokens == (lm.config.start_token, *lm.tokenizer.encode("Ed mild meals"))
    assert passage.first == 3


def test_a_token_that_spans_both_parts_belongs_to_the_continuation():
    assert lm.passage("Ed mi", "ld") == lm.passage("Ed", " mild")


def test_what_does_not_fit_is_cut_from_the_prompts_beginning():
    assert lm.passage("y" * 9 + "x" * 254, " mild") == lm.passage("x" * 254, " mild")
    assert len(lm.passage("", "x" * 999).tokens) == lm.config.context


def test_an_empty_continuation_is_an_error():
    with pytest.raises(UserError):
        lm.passage("Ed", "")


def test_scores_obey_the_chain_rule():
    both, first, second = lm.score([("Ed", " mild meals"), ("Ed", " mild"), ("Ed mild", " meals")])
    assert both == pytest.approx(first + second)
    assert both < first < 0
    assert lm.score([("Ed", " mild meals")], per_token=True) == pytest.approx([both / 2])
