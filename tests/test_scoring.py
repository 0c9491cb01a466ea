"""Each fast path against the plain computation that it stands for."""

import random
from dataclasses import replace

import pytest
import tiny
import torch
import torch.nn.functional as F

import models
import probes
from audits.together import run_together
from baselines import Naive
from lm import matmul
from protocol import Protocol, make_streams
from support import UserError
from support.vocabulary import DISTRACTORS


def plain_score(lm, prompt, continuation, adapter):
    """One text, alone, with the head run at every position."""
    tokens = torch.tensor([0, *lm.tokenizer.encode(prompt + continuation)])
    log_probs = lm.net(tokens, adapter).log_softmax(-1)
    first = 1 + len(lm.tokenizer.encode(prompt))
    return sum(log_probs[i - 1, tokens[i]] for i in range(first, len(tokens)))


@pytest.mark.parametrize("config", [tiny.GPT2, tiny.LLAMA, tiny.MISTRAL], ids=lambda c: c.family)
def test_a_score_is_the_same_alone_or_in_a_batch(config):
    lm, rng = tiny.model(config), random.Random(0)
    words = "Omar wants mild spicy meals and the".split()
    pairs = [
        (
            " ".join(rng.choices(words, k=rng.randint(0, 12))),
            " " + " ".join(rng.choices(words, k=n)),
        )
        for n in rng.choices([1, 2, 5], k=60)
    ]
    adapter = tiny.trained(lm)
    expected = [plain_score(lm, *pair, adapter).item() for pair in pairs]
    assert lm.score(pairs, adapter) == pytest.approx(expected, abs=1e-4)
    assert lm.score(pairs[:1], adapter) == pytest.approx(expected[:1], abs=1e-4)


def test_gradients_are_the_same_over_several_packs(lm):
    adapter, texts = (
        tiny.trained(lm).map(torch.Tensor.requires_grad_),
        [*DISTRACTORS, DISTRACTORS[0]],
    )
    tokens = sum(len(lm.tokenizer.encode(text)) for text in texts)
    assert tokens > 2 * lm.row
    plain = -sum(plain_score(lm, "", text, adapter) for text in texts) / tokens
    found, expected = (
        torch.autograd.grad(x, adapter.tensors()) for x in (lm.loss(texts, adapter), plain)
    )
    torch.testing.assert_close(found, expected, atol=1e-5, rtol=1e-3)


def test_a_token_that_spans_prompt_and_answer_is_scored(lm):
    assert len(lm.tokenizer.encode(" mild")) == 1
    assert lm.score([("Omar mi", "ld")]) == lm.score([("Omar", " mild")])
    with pytest.raises(UserError, match="no tokens"):
        lm.score([("Omar", "")])


def test_a_long_prompt_loses_its_beginning(lm):
    (long,) = lm.score([("x" * 900 + " Omar wants", " mild")])
    assert [long] == lm.score([("y" * 50 + "x" * 400 + " Omar wants", " mild")])


def test_clip_keeps_whole_characters(lm):
    clipped = lm.clip("é🙂" * 500)
    assert ("é🙂" * 500).startswith(clipped)
    assert 245 < len(lm.tokenizer.encode(clipped)) < lm.config.context


@pytest.mark.parametrize("tiled", [False, True])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
@pytest.mark.parametrize("rows", [1, 9, 200])
def test_the_fast_product_agrees_with_pytorch(rows, dtype, tiled):
    torch.manual_seed(100)
    x, bias = torch.randn(rows, 70).to(dtype).requires_grad_(), torch.randn(131).to(dtype)
    weight = (torch.randn(70, 131) / 70**0.5).to(dtype).T  # Outputs near 1, as in a real layer.
    pull = torch.randn(rows, 131).to(dtype)
    ours = matmul.product_for(weight, tiled)(x, weight, bias)
    theirs = F.linear(x, weight, bias)
    found, expected = ((y, *torch.autograd.grad(y, x, pull)) for y in (ours, theirs))
    torch.testing.assert_close(found, expected)


@pytest.mark.parametrize("config", [tiny.GPT2, tiny.MISTRAL], ids=lambda c: c.family)
def test_a_long_text_goes_in_pieces_to_the_same_gradients(config, monkeypatch):
    lm, text, kept = tiny.model(config), " ".join(DISTRACTORS[:5]), []
    adapter = tiny.trained(lm).map(torch.Tensor.requires_grad_)
    tokens = len(lm.tokenizer.encode(text))
    expected = torch.autograd.grad(-plain_score(lm, "", text, adapter) / tokens, adapter.tensors())
    lm.row = 8
    monkeypatch.setattr(models, "MOST_QUERIES", 16)
    with torch.autograd.graph.saved_tensors_hooks(lambda t: kept.append(t) or t, lambda t: t):
        loss = lm.loss([text], adapter)
    found = torch.autograd.grad(loss, adapter.tensors())
    torch.testing.assert_close(found, expected, atol=1e-5, rtol=1e-3)
    assert max(t.numel() for t in kept if t.is_floating_point()) <= tokens * config.width


def test_attention_agrees_with_pytorchs():
    torch.manual_seed(100)
    q, (k, v) = torch.randn(6, 700, 8), torch.randn(2, 2, 700, 8)
    visible = (torch.rand(700, 700) < 0.3) | torch.eye(700).bool()
    expected = F.scaled_dot_product_attention(q, k, v, visible, enable_gqa=True)
    torch.testing.assert_close(
        models.attention(q, k, v, visible), expected.transpose(0, 1).flatten(1)
    )


@pytest.mark.parametrize("placement", [tiny.QKV, "c_fc lm_head"])
def test_users_in_lockstep_end_as_each_would_alone(kit, placement):
    kit = replace(kit, settings=replace(kit.settings, placement=placement, inner_steps=2))
    users = make_streams(Protocol(users=4, events=12, probe_every=10, unload_every=10), 100)
    together = [item for item in run_together(kit, None, users) if not isinstance(item, float)]
    for user, found in zip(users, together, strict=True):
        alone = probes.run(Naive(kit, user.goals, user.method_seed), user)
        assert (found.writes, found.totals) == (alone.writes, pytest.approx(alone.totals, rel=1e-3))
        assert [a[:5] for a in found.answers] == [a[:5] for a in alone.answers]
        margins = [a.margin for a in alone.answers]
        assert [a.margin for a in found.answers] == pytest.approx(margins, abs=2e-3)


def test_surprise_is_never_reused_across_adapters(lm):
    first, second = tiny.trained(lm, 1), tiny.trained(lm, 2)
    for adapter in (first, second, first):
        assert lm.surprise("Omar", adapter) == pytest.approx(lm.loss(["Omar"], adapter).item())
    assert lm.surprise("Omar", first) != lm.surprise("Omar", second)


def test_a_loss_that_is_not_finite_stops_the_run(lm):
    broken = tiny.trained(lm).map(lambda tensor: tensor * torch.inf)
    for work in (lambda: lm.score([("a", " b")], broken), lambda: lm.loss(["a b"], broken)):
        with pytest.raises(UserError, match="not finite"):
            work()
