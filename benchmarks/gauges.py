"""How the benchmarks measure time, memory and arithmetic."""

import resource
import statistics
import sys
import time
from collections.abc import Callable

import torch
from torch import Tensor

from models import Linear
from support import lockstep
from support.matmul import frozen_linear, keeping_tiles
from support.scoring import LanguageModel


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return time.perf_counter() - start


def peak_gb(device: torch.device) -> float:
    if device.type == "cuda":
        return torch.cuda.max_memory_allocated(device) / 1e9
    kilobytes = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * kilobytes / 1e9


def product_rate(lm: LanguageModel, matrices: list[Tensor], rows: int) -> float:
    """The best FLOPs a second of bare products with each of the matrices in turn."""
    inputs = [torch.randn(rows, weight.shape[1]).to(weight) for weight in matrices]
    with keeping_tiles(lockstep.wants_tiles(lm)):
        best = min(seconds(lambda: [*map(frozen_linear, inputs, matrices)]) for _ in range(20))
    return 2 * rows * sum(map(Tensor.numel, matrices)) / best


def arithmetic(lm: LanguageModel, work: Callable[[], object]) -> dict[str, float]:
    """The useful FLOPs a second of some training, beside the rates of bare products."""
    passes: list[tuple[int, int, bool]] = []
    lm.on_pass = lambda *told: passes.append(told)
    took = seconds(work)
    matrices: list[Tensor] = [m.weight for m in lm.net.body.modules() if isinstance(m, Linear)]
    body, head = sum(map(Tensor.numel, matrices)), lm.config.vocab * lm.config.width
    # A frozen weight costs 2 FLOPs a token going forward and 2 going back. No more counts.
    flops = sum(
        (4 if training else 2) * (tokens * body + scored * head)
        for tokens, scored, training in passes
    )
    rows = round(statistics.fmean(tokens for tokens, _, training in passes if training))
    largest = [max(matrices, key=Tensor.numel)] * 4  # Several in a row are long enough to time.
    return {
        "seconds": took,
        "useful": flops / took,
        "rows": rows,
        "at_rows": product_rate(lm, matrices, rows),
        "limit": product_rate(lm, largest, 1024),
    }
