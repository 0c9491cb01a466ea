"""Train several users' adapters in one pass through the frozen model.

One event is a dozen tokens, far too few to keep a processor busy. Ten users' events share the
frozen matrix products, while a leading user axis on A and B keeps their adapters apart. Adam
treats each number by itself, so every user takes the step that it would have taken alone.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from lm.packing import Pack
from lm.scoring import LanguageModel
from lm.weights import adapted_layers
from lora import Adapter
from models import Config

MOST_USERS = 10
BUDGET = 2 * 2**30  # bytes that a group's adapters may take
COPIES = 6  # of an adapter in training: initial, old, new, its gradient and Adam's two moments


def bytes_per_user(config: Config, settings: Any) -> int:
    sizes = adapted_layers(config, settings.placement).values()
    return 4 * COPIES * settings.rank * sum(map(sum, sizes))


def group_size(config: Config, settings: Any) -> int:
    """Whole twin pairs. It ignores the machine, so that every run forms the same groups."""
    return max(2, min(MOST_USERS, BUDGET // bytes_per_user(config, settings)) // 2 * 2)


@dataclass(frozen=True, eq=False)
class Spread(Adapter):
    """A stacked adapter that knows whose tokens lie where in a pack."""

    grid: Tensor  # (users, longest): places in the pack, with repeats as padding
    cells: Tensor  # (time,): where each place lies in the flattened grid

    def update(self, layer: str, x: Tensor) -> Tensor:
        by_user = x.index_select(0, self.grid.flatten()).unflatten(0, self.grid.shape)
        return super().update(layer, by_user).flatten(0, 1).index_select(0, self.cells)


class Lockstep(LanguageModel):
    """The model for a group of users. To it an adapter is a stack of adapters, and a text is a
    tuple of texts: one for each user. So a method written for one user trains them all."""

    def __init__(self, lm: LanguageModel, seeds: Sequence[int]) -> None:
        super().__init__(lm.net, lm.tokenizer)
        self.lm, self.seeds = lm, seeds

    def new_adapter(self, placement: str, rank: int, alpha: float, seed: int) -> Adapter:
        each = [self.lm.new_adapter(placement, rank, alpha, own) for own in self.seeds]
        a = {layer: torch.stack([own.a[layer] for own in each]) for layer in each[0].a}
        b = {layer: torch.stack([own.b[layer] for own in each]) for layer in each[0].b}
        return Adapter(a, b, alpha)

    def loss(self, texts: Sequence[Any], stacked: Any) -> Tensor:
        """The sum over users of the mean loss on that user's own text."""
        (own,) = texts
        pack = Pack(self.passage("", text)._replace(user=user) for user, text in enumerate(own))
        longest = max(map(len, pack.paths))
        grid = [path + path[-1:] * (longest - len(path)) for path in pack.paths]
        cells = [user * longest + position for user, _, _, position in pack.row]
        shares = [1 / len(path) for path in pack.paths for _ in path]
        *where, weights = (torch.tensor(part, device=self.device) for part in (grid, cells, shares))
        spread = Spread(stacked.a, stacked.b, stacked.alpha, *where)
        return -self.pack_log_probs(pack, spread) @ weights
