import random
from types import SimpleNamespace

import tiny
import torch
from pytest import approx

from evaf import EVAF, Kit, Settings, fixed, write
from lora import Adapter


def at(value):
    """An adapter that is one number."""
    return Adapter({"q": torch.tensor([float(value)])}, {}, 1)


def toy(**settings):
    """A model whose texts are numbers, each of which pulls the adapter towards itself."""

    def loss(texts, adapter):
        return (adapter.a["q"] - torch.tensor(list(map(float, texts)))).square().mean()

    lm = SimpleNamespace(loss=loss, new_adapter=lambda *_: at(0), config=tiny.LLAMA)
    return Kit(lm, None, Settings(**settings))


def value(adapter):
    return adapter.a["q"].item()


def replays(seed, writes=0, replay=3):
    seen, kit = [], toy(replay=replay)
    memory = EVAF(kit, [], seed, controller=lambda student, texts: seen.extend(texts) or [])
    memory.buffer, memory.written, memory.writes = ["-1", "-2"], [*"012345"], [0] * writes
    memory.consolidate()
    assert seen[:2] == ["-1", "-2"], "A write's texts begin with the buffer."
    return tuple(seen[2:])


def test_a_write_starts_from_the_adapter_and_steps_at_the_kits_rate():
    for rate, expected in ((0.25, 2.25), (None, 2.002)):  # Adam's first step is the rate itself.
        old = at(2)
        new = write(toy(learning_rate=rate), old, at(-1), ["9"], fixed(1))
        assert value(new) == approx(expected), (
            "Start from `adapter`, and leave the steps to `train`."
        )
        assert value(old) == 2, "The old adapter must stay as it was."


def test_all_the_texts_and_the_anchor_decide_where_it_settles():
    hint = "Descend the loss on all the texts, plus lambda times the squared distance to `initial`."
    for anchor, expected in ((0, 3), (0.25, 2.2), (3, 0)):
        kit = toy(learning_rate=0.1, anchor=anchor)
        found = write(kit, at(2), at(-1), ["1", "1", "7"], fixed(130))
        assert value(found) == approx(expected, abs=0.02), hint


def test_consolidating_goes_on_from_the_last_write_and_keeps_the_books():
    kit = toy(learning_rate=0.1, anchor=1, replay=5)
    memory, found = EVAF(kit, [], controller=fixed(130)), []
    for step, buffer in ((10, ["2", "4"]), (25, ["9"])):
        memory.buffer, memory.notes = buffer, [None] * step
        memory.consolidate()
        found.append(value(memory.current))
    hint = "Write the buffer and the replay under `self.controller`, anchored to `self.initial`."
    assert found == approx([1.5, 2.5], abs=0.02), hint
    books = memory.buffer, memory.written, memory.writes
    assert books == ([], ["2", "4", "9"], [10, 25]), "Check `buffer`, `written` and `writes`."
    memory.controller, memory.buffer = fixed(0), ["1"]
    memory.consolidate()
    assert value(memory.current) == found[-1], "A write goes on from the current adapter."


def test_the_replay_is_a_fair_sample_of_earlier_writes():
    draws = [replays(seed) for seed in range(150)]
    assert {(len(d), len(set(d))) for d in draws} == {(3, 3)}, "Draw `settings.replay` that differ."
    counts = [sum(text in draw for draw in draws) for text in "012345"]
    assert min(counts) > 50 and sum(counts) == 450, "Every earlier event is as likely as the next."
    assert replays(0, replay=0) == (), "With a replay of 0, write the buffer alone."


def test_the_seed_and_the_writes_decide_the_replay():
    state, first = random.getstate(), [replays(7, writes) for writes in range(9)]
    assert state == random.getstate(), "Draw from a random.Random of your own."
    assert first == [replays(7, writes) for writes in range(9)], "Seed the draw."
    assert len({frozenset(draw) for draw in first}) > 2, "Each write needs a draw of its own."


def test_a_real_model_learns_what_it_writes():
    lm, texts = tiny.model(), ["Omar prefers mild meals.", "Rain is expected."]
    memory = EVAF(Kit(lm, None, Settings(rank=4, learning_rate=0.02)), [])
    memory.buffer = list(texts)
    memory.consolidate()
    gains = [lm.loss([t], memory.initial) - lm.loss([t], memory.adapter()) for t in texts]
    assert min(gains) > 0.2, "After a write, each of its texts should be less surprising."
