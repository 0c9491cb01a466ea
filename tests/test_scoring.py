"""Each fast path against the plain computation that it stands for."""

import gc
import random
import weakref

import pytest
import tiny
import torch
import torch.nn.functional as F

from baselines import Naive
from evaf import fixed, train
from models import Layout
from support import lockstep, matmul
from support.errors import UserError
from support.vocabulary import DISTRACTORS


def plain_score(lm, prompt, continuation, adapter):
    """One text, alone, with the head run at every position."""
    tokens = torch.tensor([0, *lm.tokenizer.encode(prompt + continuation)])
    places = torch.arange(len(tokens))
    layout = Layout(places, places[:, None] >= places[None, :])
    log_probs = lm.net(tokens, layout, places, adapter).log_softmax(-1)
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
    if tiled and not matmul.can_tile(torch.device("cpu"), dtype):
        pytest.skip("oneDNN has no such product on this processor")
    torch.manual_seed(100)
    x, bias = torch.randn(rows, 70).to(dtype).requires_grad_(), torch.randn(131).to(dtype)
    weight = (torch.randn(70, 131) / 70**0.5).to(dtype).T  # Outputs near 1, as in a real layer.
    pull = torch.randn(rows, 131).to(dtype)
    with matmul.keeping_tiles(tiled):
        ours = matmul.frozen_linear(x, weight, bias)
    theirs = F.linear(x, weight, bias)
    found, expected = ((y, *torch.autograd.grad(y, x, pull)) for y in (ours, theirs))
    torch.testing.assert_close(found, expected)


def test_tiles_serve_lockstep_alone_and_go_with_their_model():
    if not matmul.can_tile(torch.device("cpu"), torch.float32):
        pytest.skip("this processor has no oneDNN")
    lm = tiny.model()
    weight = lm.net.body.h[0].mlp["c_fc"].weight
    before = lm.score([("Omar", " wants")])
    assert weight not in matmul._tiles
    lockstep.joint_loss(lm, DISTRACTORS[:2])(lockstep.stack([tiny.trained(lm)] * 2))
    tile = weakref.ref(matmul._tiles[weight][0])
    weight.zero_()  # A product that still used the tiles would not notice.
    assert lm.score([("Omar", " wants")]) != before
    del lm, weight
    gc.collect()
    assert tile() is None


@pytest.mark.parametrize(
    ("memory", "budget", "kept"), [(12, 2, True), (11, 2, False), (99, 1, False)]
)
def test_tiles_are_kept_only_with_memory_to_spare(lm, monkeypatch, memory, budget, kept):
    weights = sum(parameter.nbytes for parameter in lm.net.parameters())
    monkeypatch.setattr(matmul, "can_tile", lambda device, dtype: True)
    monkeypatch.setattr(lockstep, "capacity", lambda device: memory * weights)
    monkeypatch.setattr(lockstep, "TILE_BUDGET", budget * weights)
    assert lockstep.wants_tiles(lm) == kept


def test_users_in_lockstep_learn_what_each_would_alone(kit):
    events = [DISTRACTORS[:2], DISTRACTORS[2:4], ["Omar wants mild meals.", DISTRACTORS[1]]]
    users = [Naive(kit, [], seed) for seed in range(3)]
    Naive.observe_together(users, events)
    for user, own in zip(users, events, strict=True):
        alone = user.initial_adapter()
        for text in own:
            loss = lambda adapter, text=text: kit.lm.loss([text], adapter)  # noqa: E731
            alone = train(alone, loss, kit.learning_rate, lambda a: fixed(5)(a, []))
        assert user.writes == [1, 2]
        assert alone.squared_distance(user.adapter()) < 1e-4 * alone.squared_distance(
            user.initial_adapter()
        )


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
