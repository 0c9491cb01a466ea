"""A language model as the methods see it: text goes in, log-probabilities come out.

A text's log-probability is the sum over its tokens of log p(token | the tokens before it). Every
probe, the gate's surprise and a write's loss are made of those terms, which `log_probs` computes.

A `Passage` is a text's tokens, with the index of the first to be scored. A `Pack` lays passages in
one row of about `row` tokens, so that they go through the model together (packing.py).
"""

import functools
import re
from collections.abc import Callable, Sequence
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from lm import device
from lm.packing import Pack, Passage, common_start, packs
from lm.tokenizer import Tokenizer
from lm.weights import adapted_layers
from lora import Adapter, new_adapter
from models import Transformer
from support import UserError
from support.heap import return_freed_memory


class LanguageModel:
    def __init__(self, net: Transformer, tokenizer: Tokenizer) -> None:
        self.net, self.tokenizer, self.config = net, tokenizer, net.config
        self.device, self.dtype = net.lm_head.weight.device, net.lm_head.weight.dtype
        self.precision, self.row = str(self.dtype).removeprefix("torch."), device.row(self.device)
        self.frozen_loss = functools.cache(lambda texts: self.loss(texts, None).item())
        # An adapter never changes, so what surprised it once will surprise it just as much again.
        self._surprises: WeakKeyDictionary[Adapter, dict[str, float]] = WeakKeyDictionary()

    def new_adapter(self, placement: str, rank: int, alpha: float, seed: int) -> Adapter:
        layers = adapted_layers(self.config, placement)
        return new_adapter(layers, rank, alpha, seed).map(lambda tensor: tensor.to(self.device))

    def passage(self, prompt: str, continuation: str) -> Passage:
        """The start token and the joined text's tokens, and the index among them of the first
        that is not the prompt's own. If there is none, a UserError says so.

        A token that spans both parts counts as continuation. What does not fit the model's
        context is cut: first the prompt's beginning, then the continuation's end.
        """
        own, tokens = self.tokenizer.encode(prompt), self.tokenizer.encode(prompt + continuation)
        shared = common_start(own, tokens)
        if shared == len(tokens):
            raise UserError(f"{continuation!r} has no tokens to score. Give some text.")
        room = self.config.context - 1
        cut = min(shared, max(0, len(tokens) - room))
        return Passage((self.config.start_token, *tokens[cut : cut + room]), 1 + shared - cut)

    @torch.no_grad()
    def score(
        self,
        pairs: Sequence[tuple[str, str]],
        adapter: Adapter | None = None,
        per_token: bool = False,
    ) -> list[float]:
        """For each (prompt, continuation), log p(continuation | start token, prompt) under the
        adapter: the sum over the continuation's tokens or, `per_token`, their mean."""
        found = self.log_probs([self.passage(*pair) for pair in pairs], adapter)
        return [(values.mean() if per_token else values.sum()).item() for values in found]

    def loss(self, texts: Sequence[str], adapter: Adapter | None) -> Tensor:
        """The mean negative log-likelihood of all the texts' tokens, for training."""
        return -torch.cat(self.log_probs([self.passage("", t) for t in texts], adapter)).mean()

    def surprise(self, text: str, adapter: Adapter) -> float:
        """The mean negative log-likelihood of the text's tokens."""
        known = self._surprises.setdefault(adapter, {})
        if text not in known:
            known[text] = -self.score([("", text)], adapter, per_token=True)[0]
        return known[text]

    @torch.no_grad()
    def generate(self, prompt: str, adapter: Adapter | None, most_tokens: int) -> str:
        """Up to the end of a sentence, the likeliest token that it has not already used.

        Small models go round in circles without that rule.
        """
        given, new = self.tokenizer.encode(prompt), list[int]()
        for _ in range(min(most_tokens, self.config.context - 1 - len(given))):
            tokens = (self.config.start_token, *given, *new, 0)  # 0 stands in for the next one.
            x = self.states(Pack([Passage(tokens, 1)]), adapter)
            (logits,) = finite(self.logits(x[-1:], adapter))
            logits[new] = -torch.inf
            if (token := int(logits.argmax())) in self.tokenizer.special:
                break
            new.append(token)
            if re.search(r"[.!?]\Z", self.tokenizer.decode([token])):
                break
        return self.tokenizer.decode(given + new).removeprefix(self.tokenizer.decode(given))

    def clip(self, text: str) -> str:
        """As much of the text's beginning as fits the context after the start token."""
        room = self.config.context - 1
        text = text[: 32 * room]  # Words are far shorter, and a huge text is slow to encode.
        while len(tokens := self.tokenizer.encode(text)) > room:
            text = text[: min(len(text) - 1, len(self.tokenizer.decode(tokens[:room])))].rstrip()
        return text

    # The rest is `Transformer.forward` and a softmax, for many texts at once.

    def log_probs(self, passages: Sequence[Passage], adapter: Adapter | None) -> list[Tensor]:
        """For each passage, the log-probabilities of its scored tokens."""
        rows, found = list(packs(passages, self.row)), dict[Passage, Tensor]()
        for pack in rows:
            values = sparing(len(rows) > 1, self.pack_log_probs, pack, adapter)
            sizes = [len(passage.tokens) - passage.first for passage in pack.passages]
            found.update(zip(pack.passages, values.split(sizes), strict=True))
        return [found[passage] for passage in passages]

    def pack_log_probs(self, pack: Pack, adapter: Adapter | None) -> Tensor:
        x, size = self.states(pack, adapter), 4 * self.row

        def picked(part: slice) -> Tensor:  # The head is large, so it runs only where it is needed.
            rows = {place: row for row, place in enumerate(dict.fromkeys(pack.places[part]))}
            log_probs = self.logits(x[list(rows)], adapter).log_softmax(-1, dtype=torch.float32)
            return log_probs[[rows[place] for place in pack.places[part]], pack.targets[part]]

        parts = [slice(start, start + size) for start in range(0, len(pack.places), size)]
        return finite(torch.cat([sparing(len(parts) > 1, picked, part) for part in parts]))

    def states(self, pack: Pack, adapter: Adapter | None, blocks: int | None = None) -> Tensor:
        """x at each place of a pack, after all the blocks or the first few: (places, width)."""
        if is_long := len(pack.row) > self.row + device.SLACK:  # A long event is a pack by itself.
            device.check_room(self.config, self.dtype, self.device, tokens=len(pack.row))
        tokens, positions, visible = pack.inputs(self.device)
        x = self.net.embed(tokens, positions)
        if not (is_long and torch.is_grad_enabled()):
            return self.net.blocks(x, positions, visible, adapter, slice(blocks))

        def one_block(x: Tensor, i: int) -> Tensor:
            return_freed_memory()
            return self.net.blocks(x, positions, visible, adapter, slice(i, i + 1))

        for i in range(self.config.layers)[:blocks]:
            x = sparing(True, one_block, x, i)
        return x

    def logits(self, x: Tensor, adapter: Adapter | None) -> Tensor:
        return self.net.lm_head(self.net.norm(x), adapter)


def sparing(is_one_of_many: bool, work: Callable[..., Tensor], *arguments: Any) -> Tensor:
    """One piece of many is computed again in the backward pass, so memory holds one at a time."""
    if is_one_of_many and torch.is_grad_enabled():
        return checkpoint(work, *arguments, use_reentrant=False)
    return work(*arguments)


def kl_divergence(p: Tensor, q: Tensor) -> Tensor:
    """KL(p ‖ q) for each row of two tables of logits."""
    p, q = p.log_softmax(-1, dtype=torch.float32), q.log_softmax(-1, dtype=torch.float32)
    return torch.linalg.vecdot(p.softmax(-1), p - q)


def finite(values: Tensor) -> Tensor:
    if not values.isfinite().all():
        advice = "Lower --learning-rate, use --dtype float32, or check the weights."
        raise UserError(f"the model's loss is not finite, so nothing more was scored. {advice}")
    return values
