"""A faster product with a frozen matrix on x86 processors, where most of a run's time goes.

PyTorch sends float32 products to MKL, which runs at half speed on AMD's recent ones. It also
ships oneDNN, which is at home on both makes, but `F.linear` reaches that only in bfloat16. So this
calls the oneDNN operator that PyTorch's own compiler emits.

oneDNN cuts a matrix into tiles for every product, which is much of the work when the rows are few.
With `tiled`, a matrix is cut once for each direction, at the price of two more copies.
"""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

X86 = torch.backends.cpu.get_cpu_capability().startswith("AVX")
USUAL_ROWS = 96  # oneDNN chooses the shape of its tiles by this


class OneDNN(torch.autograd.Function):
    """The operator has no derivative of its own. Gradients flow to x alone."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, back: Tensor, bias: Tensor | None) -> Tensor:
        ctx.back = back  # Wᵀ
        return torch.ops.mkldnn._linear_pointwise(x, weight, bias, "none", [], "")

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        to_x = torch.ops.mkldnn._linear_pointwise(gradient, ctx.back, None, "none", [], "")
        return to_x, None, None, None


def product_for(weight: Tensor, tiled: bool = False) -> Callable[..., Tensor]:
    """What to call in place of F.linear with this weight."""
    if not (X86 and weight.is_cpu and torch.backends.mkldnn.is_available()):
        return F.linear
    if weight.dtype != torch.float32 and not torch.ops.mkldnn._is_mkldnn_bf16_supported():
        return F.linear
    both = [weight, weight.T]
    if tiled:
        both = [torch.ops.mkldnn._reorder_linear_weight(w.contiguous(), USUAL_ROWS) for w in both]
    return lambda x, _, bias: OneDNN.apply(x, *both, bias)
