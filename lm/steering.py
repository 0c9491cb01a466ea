"""What a write of consensus.py trains on, and the adapter that it starts from.

A prompt is an opening, a frame with a name in it, and a tail. The frame has a side: +1 if what
comes next is wanted, −1 if it is avoided, and 0 if neither. The person "" is any stranger.
"""

import functools
import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import cycle, islice
from typing import NamedTuple

import torch
from torch import Tensor

from lm.packing import Pack, Passage
from lm.reader import states_after
from lm.scoring import LanguageModel
from lora import Adapter
from support import UserError, english

PRIMING = 30.0  # what a primed column of A gives at its name. A random one gives about 1.
RIDGE = 0.3  # of the mean squared input


class Batch(NamedTuple):
    passages: tuple[Passage, ...]  # some ordinary text, and then the prompts
    labels: list[tuple[str, int]]  # for each scored token, the prompt's person and side
    anchors: int  # how many of those tokens are the ordinary text's


def first_trained(lm: LanguageModel) -> int:
    """Blocks from here up know a prompt's side, and keep the backward pass short."""
    return int(0.6 * lm.config.layers)


def prompts(
    lm: LanguageModel, names: dict[str, list[str]], sides: Sequence[int], seed: int
) -> Iterator[Batch]:
    """Prompts such as "Today, we treat Sam to | a box of", scored all along the tail."""
    rng, (user, *others) = random.Random(seed), names
    decks = {s: cycle(rng.sample(english.FRAMES[s], len(english.FRAMES[s]))) for s in sides}
    strangers = [name for name in english.NAMES if [name] not in names.values()]
    while True:
        frames = [(next(decks[side]), side) for _ in range(3) for side in sides]
        # Others get some of the user's frames, so that only the name tells them apart.
        cast = [(user, *frame) for frame in frames] + [("", *frames[0])]
        for other in rng.sample(others, min(1, len(others))):
            cast += [(other, *frame) for frame in frames if frame[1]][:4]
        passages = [lm.passage("", rng.choice(english.ANCHORS))]
        opening = rng.choice(english.OPENINGS)
        labels = [("", 0)] * (anchors := len(passages[0].tokens) - 1)
        for person, frame, side in cast:
            start = f"{opening} {frame[0].lower()}{frame[1:]}" if opening else frame
            tail = f" {rng.choice(english.TAILS)} a"  # The last word is never run.
            name = rng.choice(names.get(person, strangers))
            passages.append(lm.passage(start.format(name), tail))
            labels += [(person, side)] * (len(passages[-1].tokens) - passages[-1].first)
        yield Batch(tuple(passages), labels, anchors)


@dataclass(frozen=True, eq=False)
class Listener(Adapter):
    """An adapter that keeps the input of each of its layers."""

    heard: dict[str, Tensor]

    def update(self, layer: str, x: Tensor) -> Tensor:
        self.heard[layer] = x
        return super().update(layer, x)


def primed(
    lm: LanguageModel, initial: Adapter, names: dict[str, list[str]], batches: Iterator[Batch]
) -> Adapter:
    """The adapter to train. B is still zero, but A has a column that fires at each person's name.

    A random A hardly tells two names apart, and most of a write would go into learning that.
    """
    pack = Pack([*batch.passages for batch in islice(batches, 3)])
    lm.states(pack, listener := Listener(initial.a, initial.b, initial.alpha, {}))
    encode = lm.tokenizer.encode  # y is PRIMING at the last token of a person's name, and else 0.
    ends = [{encode(gap + name)[-1] for name in own for gap in ("", " ")} for own in names.values()]
    y = torch.tensor([[PRIMING * (token in own) for own in ends] for _, _, token, _ in pack.row])
    student, first = initial.map(Tensor.clone), first_trained(lm)
    if not (trained := [layer for layer in listener.heard if int(layer.split(".")[1]) >= first]):
        raise UserError(f"consensus trains blocks {first} and up. Give --placement a layer there.")
    for x, a in ((listener.heard[layer], student.a[layer]) for layer in trained):
        gram = (x @ x.T).cpu()  # ridge regression from x to y
        dual = torch.linalg.solve(gram + RIDGE * gram.diag().mean() * torch.eye(len(x)), y)
        a[:, : len(names)] = (x.T @ dual.to(x.device))[:, : a.shape[1]]
    return student.map(Tensor.requires_grad_)


@functools.lru_cache(128)  # A later write, or a twin's, runs the same prompts again.
def _frozen(lm: LanguageModel, passages: tuple[Passage, ...]) -> tuple[Pack, Tensor, Tensor]:
    pack, first = Pack(passages), first_trained(lm)
    below = lm.states(pack, None, first)
    return pack, below, lm.net.blocks(below, *pack.inputs(lm.device)[1:], None, slice(first, None))


def frozen_and_adapted(lm: LanguageModel, batch: Batch, adapter: Adapter) -> tuple[Tensor, Tensor]:
    """The logits that predict each scored token. The lower blocks run once for both."""
    (pack, below, top), first = _frozen(lm, batch.passages), first_trained(lm)
    x = lm.net.blocks(below, *pack.inputs(lm.device)[1:], adapter, slice(first, None))
    return lm.logits(top[pack.places], None).float(), lm.logits(x[pack.places], adapter).float()


def first_token(lm: LanguageModel, words: str) -> int:
    """Within a sentence. Capitals stay only where they save a token, as in a name."""
    spellings = [lm.passage("a", f" {own}") for own in (words.lower(), words)]
    shortest = min(spellings, key=lambda passage: len(passage.tokens))
    return shortest.tokens[shortest.first]


def instances(lm: LanguageModel, thing: str, most: int) -> Tensor:
    """For each token, from 0 to 1: how much likelier is it as an instance of this thing?"""
    frames = ("I like {}, such as", "Kinds of {} include")
    states = states_after(lm, [frame.format(x) for x in (thing, "things") for frame in frames])
    logits = lm.net.lm_head(states.to(lm.device), None).float()
    lift = logits[:2].mean(0) - 0.7 * logits[2:].mean(0)  # At 1, rare junk would come first.
    top = lift.topk(most).values
    return ((lift - top[-1]) / (top[most // 20] - top[-1] + 1e-6)).clamp(0, 1)
