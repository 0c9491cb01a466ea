"""A language model as the methods see it: text goes in, log-probabilities come out."""

from collections.abc import Callable, Sequence
from weakref import WeakKeyDictionary

import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from lora import Adapter, new_adapter
from models import Layout, Transformer
from support.config import read_config
from support.errors import UserError
from support.packing import Pack, Passage, common_start, packs
from support.tokenizer import Tokenizer, load_tokenizer
from support.weights import load_transformer

Pair = tuple[str, str]  # a prompt and its continuation


class LanguageModel:
    def __init__(self, net: Transformer, tokenizer: Tokenizer) -> None:
        self.net, self.tokenizer, self.config = net, tokenizer, net.config
        table = next(net.parameters())
        self.device, self.dtype = table.device, table.dtype
        # Tokens in a pack: enough for fast matrix products, few enough for cheap attention.
        self.row = 192 if self.device.type == "cpu" else 512
        # Told of each pass: its tokens, how many reach the head, and whether it trains.
        self.on_pass: Callable[[int, int, bool], object] = lambda tokens, scored, training: None
        # An adapter never changes, so what surprised it once will surprise it just as much again.
        self._surprises: WeakKeyDictionary[Adapter, dict[str, float]] = WeakKeyDictionary()
        self._frozen_losses: dict[tuple[str, ...], float] = {}

    def new_adapter(self, rank: int, alpha: float, seed: int) -> Adapter:
        return new_adapter(self.net.adapted, rank, alpha, seed).map(lambda t: t.to(self.device))

    @property
    def precision(self) -> str:
        return str(self.dtype).removeprefix("torch.")

    def clip(self, text: str) -> str:
        """As much of the text's beginning as fits the context after the start token."""
        room = self.config.context - 1
        text = text[: 32 * room]  # Words are far shorter, and a huge text is slow to encode.
        while len(tokens := self.tokenizer.encode(text)) > room:
            text = text[: min(len(text) - 1, len(self.tokenizer.decode(tokens[:room])))].rstrip()
        return text

    def passage(self, prompt: str, continuation: str) -> Passage:
        """The start token and the joined text's tokens, and the index among them of the first
        that is not the prompt's own. If there is none, that is a UserError.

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

    def inputs(self, pack: Pack) -> tuple[Tensor, Layout]:
        tokens, positions, visible = (
            torch.as_tensor(part, device=self.device)
            for part in (pack.tokens, pack.positions, pack.visible())
        )
        return tokens, Layout(positions, visible)

    def logits(self, pack: Pack, places: list[int], adapter: Adapter | None) -> Tensor:
        logits = self.net(*self.inputs(pack), torch.as_tensor(places, device=self.device), adapter)
        self.on_pass(len(pack.tokens), len(places), logits.requires_grad)
        return logits

    def predict(self, pack: Pack, adapter: Adapter | None) -> Tensor:
        """The next token's log-probabilities at each place of a pack: (places, vocab)."""
        everywhere = list(range(len(pack.tokens)))
        return self.logits(pack, everywhere, adapter).log_softmax(-1, dtype=torch.float32)

    def pack_log_probs(self, pack: Pack, adapter: Adapter | None) -> Tensor:
        """The log-probability of each scored token of a pack, passage by passage."""
        places, targets = pack.scored()
        row = {place: row for row, place in enumerate(dict.fromkeys(places))}
        log_probs = self.logits(pack, list(row), adapter).log_softmax(-1, dtype=torch.float32)
        return finite(log_probs[[row[place] for place in places], targets])

    def log_probs(self, passages: Sequence[Passage], adapter: Adapter | None) -> list[Tensor]:
        """For each passage, the log-probabilities of its scored tokens."""
        rows = list(packs(passages, self.row))
        found: dict[Passage, Tensor] = {}
        for pack in rows:
            if len(rows) > 1 and torch.is_grad_enabled():
                # Recomputing each pack in the backward pass keeps memory at one pack's worth.
                values = checkpoint(self.pack_log_probs, pack, adapter, use_reentrant=False)
            else:
                values = self.pack_log_probs(pack, adapter)
            sizes = [len(passage.tokens) - passage.first for passage in pack.passages]
            found.update(zip(pack.passages, values.split(sizes), strict=True))
        return [found[passage] for passage in passages]

    @torch.no_grad()
    def score(
        self, pairs: Sequence[Pair], adapter: Adapter | None = None, per_token: bool = False
    ) -> list[float]:
        """log p(continuation | start token, prompt): the sum over its tokens, or their mean."""
        found = self.log_probs([self.passage(*pair) for pair in pairs], adapter)
        return [(values.mean() if per_token else values.sum()).item() for values in found]

    def loss(self, texts: Sequence[str], adapter: Adapter | None) -> Tensor:
        """The mean negative log-likelihood of all the texts' tokens, for training."""
        return -torch.cat(self.log_probs([self.passage("", t) for t in texts], adapter)).mean()

    @torch.no_grad()
    def divergence(self, texts: Sequence[str], first: Adapter, second: Adapter) -> float:
        """KL(first ‖ second) of the next token, as a mean over the texts' distinct beginnings."""
        found = []
        for pack in packs([self.passage("", text) for text in texts], self.row):
            found.append(kl_divergence(self.predict(pack, first), self.predict(pack, second)))
        return torch.cat(found).mean().item()

    def frozen_loss(self, texts: tuple[str, ...]) -> float:
        if texts not in self._frozen_losses:
            self._frozen_losses[texts] = self.loss(texts, None).item()
        return self._frozen_losses[texts]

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
        given = self.tokenizer.encode(prompt)
        tokens = [self.config.start_token, *given]
        for _ in range(min(most_tokens, self.config.context - len(tokens))):
            pack = Pack()
            pack.add(Passage((*tokens, 0), len(tokens)))
            (logits,) = finite(self.logits(pack, [len(tokens) - 1], adapter))
            logits[tokens[1 + len(given) :]] = -torch.inf
            token = int(logits.argmax())
            if token in self.tokenizer.special:
                break
            tokens.append(token)
            if self.tokenizer.decode([token]).endswith((".", "!", "?")):
                break
        return self.tokenizer.decode(tokens[1:]).removeprefix(self.tokenizer.decode(given))


def kl_divergence(p: Tensor, q: Tensor) -> Tensor:
    """KL(p ‖ q) for each row of two tables of log-probabilities."""
    weights = p.softmax(-1)  # This is exp(p), from a faster kernel.
    return torch.linalg.vecdot(weights, p) - torch.linalg.vecdot(weights, q)


def finite(values: Tensor) -> Tensor:
    if not values.isfinite().all():
        raise UserError(
            "the model's loss is not finite, so nothing more was scored. "
            "Lower --learning-rate, use --dtype float32, or check the weights."
        )
    return values


def load_model(
    model: str, device: torch.device | str = "cpu", dtype: torch.dtype = torch.float32
) -> LanguageModel:
    """`model` is an alias such as gpt2, a hub id or a folder."""
    config, tokenizer = read_config(model), load_tokenizer(model)
    if max(tokenizer.vocab.values()) >= config.vocab:
        raise UserError(f"{model} has more tokens than vocab_size. Use its own tokenizer.json.")
    return LanguageModel(load_transformer(model, config, torch.device(device), dtype), tokenizer)
