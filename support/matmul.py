"""The product with a frozen matrix, where nearly all of a run's time goes.

On x86 processors PyTorch sends float32 products to MKL, which runs at less than half speed on
AMD's. PyTorch also ships oneDNN, which is at home on both makes, but `F.linear` reaches it only
in bfloat16. So float32 products call the oneDNN operator that PyTorch's own compiler emits.
"""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

X86 = torch.backends.cpu.get_cpu_capability().startswith("AVX")
ONEDNN = X86 and torch.backends.mkldnn.is_available()


def frozen_linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """x Wᵀ + b, in the weight's precision. Gradients flow to x alone."""
    x = x.to(weight.dtype)
    if ONEDNN and weight.is_cpu and weight.dtype == torch.float32:
        return OneDNNLinear.apply(x, weight, bias)
    return F.linear(x, weight, bias)


class OneDNNLinear(torch.autograd.Function):
    """The operator has no derivative of its own."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.weight = weight
        return torch.ops.mkldnn._linear_pointwise(x, weight, bias, "none", [], "")

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return frozen_linear(gradient, ctx.weight.T), None, None
