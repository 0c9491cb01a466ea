"""How the benchmarks measure time, memory and arithmetic."""

import resource
import sys
import time
from collections.abc import Callable

import torch

from lm import LanguageModel
from lm.weights import linear_layers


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


def share_of_the_limit(lm: LanguageModel, tokens: int, took: float) -> float:
    """Training's useful FLOPs a second, over those of a bare product of 1,024 rows.

    A frozen weight costs 2 FLOPs a token going forward and 2 going back. No more counts.
    """
    layers = linear_layers(lm.net)
    useful = 4 * tokens * sum(layer.weight.numel() for layer in layers.values()) / took
    largest = max(list(layers.values())[1:], key=lambda layer: layer.weight.numel())  # not the head
    x = torch.randn(1024, largest.weight.shape[1]).to(largest.weight)
    best = min(seconds(lambda: largest(x, None)) for _ in range(40))
    return useful / (2 * len(x) * largest.weight.numel() / best)
