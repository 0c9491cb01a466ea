"""Looking inside the frozen model, and running part of it. Only consensus needs this."""

import functools
from collections.abc import Sequence

import torch
from torch import Tensor

from lora import Adapter
from support.packing import Pack, Passage, packs
from support.scoring import LanguageModel

KEPT_PACKS = 128  # enough for the steps of a few writes


def whole(lm: LanguageModel, text: str) -> Passage:
    """A text with a stand-in after it, since a passage's last token is never run."""
    tokens = lm.passage("", text).tokens
    return Passage((*tokens, 0), len(tokens))


def pack_of(passages: Sequence[Passage]) -> Pack:
    pack = Pack()
    for passage in passages:
        pack.add(passage)
    return pack


def below(lm: LanguageModel, pack: Pack, blocks: int) -> Tensor:
    """Each token's state after the frozen model's first blocks: (time, width)."""
    tokens, layout = lm.inputs(pack)
    return lm.net.body(lm.net.body.embed(tokens, layout), layout, None, slice(blocks))


def states(lm: LanguageModel, texts: Sequence[str], blocks: int) -> Tensor:
    """The state at each text's end, after the first blocks: (texts, width)."""
    passages, found = [whole(lm, text) for text in texts], dict[Passage, Tensor]()
    for pack in packs(passages, lm.row):
        ends = below(lm, pack, blocks)[[path[-1] for path in pack.paths]]
        found.update(zip(pack.passages, lm.net.body.norm(ends).cpu(), strict=True))
    return torch.stack([found[passage] for passage in passages])


def next_logits(lm: LanguageModel, texts: Sequence[str]) -> Tensor:
    """The frozen model's logits after each of a few short texts: (texts, vocab)."""
    pack = pack_of([whole(lm, text) for text in texts])
    return lm.logits(pack, [path[-1] for path in pack.paths], None).float()


def first_token(lm: LanguageModel, words: str) -> int:
    """Within a sentence. Capitals stay only where they save a token, as in a name."""
    spellings = [lm.passage("a", f" {own}") for own in (words.lower(), words)]
    shortest = min(spellings, key=lambda passage: len(passage.tokens))
    return shortest.tokens[shortest.first]


@functools.lru_cache(KEPT_PACKS)  # A later write, or a twin's, runs the same prompts again.
def _frozen(
    lm: LanguageModel, passages: tuple[Passage, ...], first: int
) -> tuple[Pack, Tensor, Tensor]:
    pack = pack_of(passages)
    shared = below(lm, pack, first)
    return pack, shared, lm.net.body(shared, lm.inputs(pack)[1], None, slice(first, None))


def frozen_and_adapted(
    lm: LanguageModel, passages: Sequence[Passage], adapter: Adapter, first: int
) -> tuple[Tensor, Tensor]:
    """The logits that predict each scored token, (scored, vocab), without an adapter and with it.

    The adapter acts from block `first` up, so the blocks below run once for both.
    """
    pack, shared, frozen = _frozen(lm, tuple(passages), first)
    adapted = lm.net.body(shared, lm.inputs(pack)[1], adapter, slice(first, None))
    places, _ = pack.scored()
    lm.on_pass(len(pack.tokens), len(places), True)
    return lm.net.head(frozen[places]).float(), lm.net.head(adapted[places]).float()
