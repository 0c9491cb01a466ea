"""Train several users' adapters in one pass through the frozen model.

One event is a dozen tokens, far too few to keep a processor busy. Ten users' events share the
frozen matrix products, while a leading user axis on A and B keeps their adapters apart. Adam
treats each number by itself, so every user takes the step that it would have taken alone.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from lora import Adapter
from support import matmul
from support.capacity import capacity
from support.packing import Pack
from support.scoring import LanguageModel

MOST_USERS = 10
BUDGET = 2 * 2**30  # bytes that a group's adapters may take
COPIES = 6  # of an adapter in training: initial, old, new, its gradient and Adam's two moments
TILE_BUDGET = 1.25 * 2**30  # bytes that tiles of the weights may take: see matmul.py
TILE_SHARE = 1 / 6  # and the share of the process's memory


def bytes_per_user(layers: dict[str, tuple[int, int]], rank: int) -> int:
    return 4 * COPIES * rank * sum(map(sum, layers.values()))


def group_size(layers: dict[str, tuple[int, int]], rank: int) -> int:
    """Whole twin pairs. It ignores the machine, so that every run forms the same groups."""
    return max(2, min(MOST_USERS, BUDGET // bytes_per_user(layers, rank)) // 2 * 2)


def wants_tiles(lm: LanguageModel) -> bool:
    """Tiles are two more copies of the weights, so they are kept only where memory is to spare."""
    size = 2 * sum(parameter.nbytes for parameter in lm.net.parameters())
    fits = size <= min(TILE_BUDGET, TILE_SHARE * capacity(lm.device))
    return fits and matmul.can_tile(lm.device, lm.dtype)


def stack(adapters: Sequence[Adapter]) -> Adapter:
    first = adapters[0]
    a = {layer: torch.stack([adapter.a[layer] for adapter in adapters]) for layer in first.a}
    b = {layer: torch.stack([adapter.b[layer] for adapter in adapters]) for layer in first.b}
    return Adapter(a, b, first.alpha)


def unstack(stacked: Adapter, user: int) -> Adapter:
    return stacked.map(lambda tensor: tensor[user])


@dataclass(frozen=True, eq=False)
class Spread(Adapter):
    """A stacked adapter that knows whose tokens lie where in a pack."""

    grid: Tensor  # (users, longest): places in the pack, with repeats as padding
    cells: Tensor  # (time,): where each place lies in the flattened grid

    def update(self, layer: str, x: Tensor) -> Tensor:
        by_user = x.index_select(0, self.grid.flatten()).unflatten(0, self.grid.shape)
        return super().update(layer, by_user).flatten(0, 1).index_select(0, self.cells)


def joint_loss(lm: LanguageModel, texts: Sequence[str]) -> Callable[[Adapter], Tensor]:
    """A stacked adapter's loss: the sum over users of the mean loss on that user's own text."""
    pack = Pack()
    for user, text in enumerate(texts):
        pack.add(lm.passage("", text)._replace(user=user))
    longest = max(map(len, pack.paths))
    grid = [path + path[-1:] * (longest - len(path)) for path in pack.paths]
    cells = [user * longest + i for user, i in zip(pack.users, pack.positions, strict=True)]
    shares = [1 / len(pack.paths[user]) for user in pack.users]
    on_device = [torch.tensor(part, device=lm.device) for part in (grid, cells, shares)]
    tiled = len(texts) > 1 and wants_tiles(lm)  # One user alone is spared the memory.

    def loss(stacked: Adapter) -> Tensor:
        spread = Spread(stacked.a, stacked.b, stacked.alpha, on_device[0], on_device[1])
        with matmul.keeping_tiles(tiled):
            return -lm.pack_log_probs(pack, spread) @ on_device[2]

    return loss
