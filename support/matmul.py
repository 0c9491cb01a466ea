"""The product with a frozen matrix, where nearly all of a run's time goes.

On x86 processors PyTorch sends float32 products to MKL, which runs at less than half speed on
AMD's. PyTorch also ships oneDNN, which is at home on both makes, but `F.linear` reaches it only
in bfloat16. So float32 products call the oneDNN operator that PyTorch's own compiler emits.

oneDNN cuts a matrix into tiles for every product, which is much of the work when the rows are few.
Within `keeping_tiles`, each matrix is cut once for each direction, at the price of two copies.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.utils.weak import WeakIdKeyDictionary

X86 = torch.backends.cpu.get_cpu_capability().startswith("AVX")
ONEDNN = X86 and torch.backends.mkldnn.is_available()
USUAL_ROWS = 96  # oneDNN chooses the shape of its tiles by this

_keep = ContextVar("keep", default=False)
_tiles = WeakIdKeyDictionary()  # W -> the tiles of W and of Wᵀ


def can_tile(device: torch.device, dtype: torch.dtype) -> bool:
    if not ONEDNN or device.type != "cpu":
        return False
    return dtype == torch.float32 or torch.ops.mkldnn._is_mkldnn_bf16_supported()


@contextmanager
def keeping_tiles(keep: bool) -> Iterator[None]:
    """Outside it no tiles are used, so that a job runs the same whichever jobs came before."""
    before = _keep.set(keep)
    try:
        yield
    finally:
        _keep.reset(before)


def frozen_linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """x Wᵀ + b, in the weight's precision. Gradients flow to x alone."""
    x = x.to(weight.dtype)
    if _keep.get():
        if weight not in _tiles:
            cut = torch.ops.mkldnn._reorder_linear_weight
            _tiles[weight] = [cut(w.contiguous(), USUAL_ROWS) for w in (weight, weight.T)]
        return OneDNNLinear.apply(x, *_tiles[weight], bias)
    if ONEDNN and weight.is_cpu and weight.dtype == torch.float32:
        return OneDNNLinear.apply(x, weight, weight.T, bias)
    return F.linear(x, weight, bias)


def _onednn(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    return torch.ops.mkldnn._linear_pointwise(x, weight, bias, "none", [], "")


class OneDNNLinear(torch.autograd.Function):
    """The operator has no derivative of its own."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, back: Tensor, bias: Tensor | None) -> Tensor:
        ctx.back = back  # Wᵀ
        return _onednn(x, weight, bias)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        return _onednn(gradient, ctx.back), None, None, None
