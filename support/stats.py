"""Intervals and tests. Two twins, or one persona's checks, are not independent, so they are
resampled together as one cluster."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from support.outcomes import Outcome

RESAMPLES = 10_000
Clusters = dict[tuple[int, int], list[float]]  # (seed, pair) -> its measurements


class Estimate(NamedTuple):
    mean: float
    low: float
    high: float
    n: int  # clusters


def clusters(outcomes: Sequence[Outcome], metric: str) -> Clusters:
    found: Clusters = defaultdict(list)
    for outcome in outcomes:
        if values := outcome.values(metric):
            found[outcome.seed, outcome.pair] += values
    return dict(found)


def differences(first: Clusters, second: Clusters) -> Clusters:
    """first − second, measurement by measurement. Both must come from the same streams."""
    return {key: [a - b for a, b in zip(first[key], second[key], strict=True)] for key in first}


def estimate(sample: Clusters) -> Estimate:
    """The mean of all measurements, with a 95% percentile bootstrap over the clusters."""
    ordered = [sample[key] for key in sorted(sample)]
    sums, counts = np.array([math.fsum(v) for v in ordered]), np.array([len(v) for v in ordered])
    picks = np.random.default_rng(0).integers(len(ordered), size=(RESAMPLES, len(ordered)))
    low, high = np.percentile(sums[picks].sum(1) / counts[picks].sum(1), [2.5, 97.5])
    mean, low, high = (round(float(x), 6) for x in (sums.sum() / counts.sum(), low, high))
    return Estimate(mean, low, high, len(ordered))


def mcnemar(gains: int, losses: int) -> float:
    """The exact two-sided p: how often would a fair coin split the disagreements so unevenly?"""
    tail = sum(math.comb(gains + losses, k) for k in range(min(gains, losses) + 1))
    return min(1.0, 2 * tail / 2 ** (gains + losses))
