"""LoRA: learn a small correction to a frozen weight matrix (Hu et al., arXiv 2106.09685).

A frozen layer computes y = x W. LoRA leaves W alone and adds a detour through a few dimensions:

    y = x W + (alpha / rank) · x A B        A: (in, rank)    B: (rank, out)

Here an adapter is a value. The model never holds one: it is handed one for each forward pass.
Training works on a copy, so nothing that one user's adapter learns can reach another user.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor


@dataclass(frozen=True, eq=False)
class Adapter:
    """One A and one B for each adapted layer, by the layer's name. Always float32."""

    a: dict[str, Tensor]
    b: dict[str, Tensor]
    alpha: float

    def update(self, layer: str, x: Tensor) -> Tensor:
        """What the adapter adds to a layer's output: (time, in) -> (time, rank) -> (time, out).

        When several users train at once, x, A and B all have a leading axis of users.
        """
        a, b = self.a[layer], self.b[layer]
        rank = a.shape[-1]
        return (x @ a * (self.alpha / rank)) @ b

    def tensors(self) -> list[Tensor]:
        return [*self.a.values(), *self.b.values()]

    def map(self, change: Callable[[Tensor], Tensor]) -> Self:
        """A new adapter, with `change` applied to every A and B."""
        a = {layer: change(tensor) for layer, tensor in self.a.items()}
        b = {layer: change(tensor) for layer, tensor in self.b.items()}
        return replace(self, a=a, b=b)

    def squared_distance(self, other: Adapter) -> Tensor:
        """‖θ − θ'‖², where θ is every A and B laid end to end."""
        pairs = zip(self.tensors(), other.tensors(), strict=True)
        return torch.stack([(mine - theirs).square().sum() for mine, theirs in pairs]).sum()


def new_adapter(layers: dict[str, tuple[int, int]], rank: int, alpha: float, seed: int) -> Adapter:
    """An adapter for layers of these (in, out) sizes: A uniform within ±1/√in, and B zero.

    Each layer has draws of its own. The seed alone decides them, and torch's global generator is
    left as it was.
    """
    generator = torch.Generator().manual_seed(seed)
    a, b = {}, {}
    for layer, (size_in, size_out) in layers.items():
        # B starts at zero, so a new adapter leaves the model exactly as it was.
        # A starts at random: were both zero, neither would ever get a gradient.
        bound = size_in**-0.5
        a[layer] = torch.empty(size_in, rank).uniform_(-bound, bound, generator=generator)
        b[layer] = torch.zeros(rank, size_out)
    return Adapter(a, b, alpha)
