"""Intervals and tests. Two twins, or one persona's checks, are not independent, so they count
together as one cluster."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from support.outcomes import Outcome

RESAMPLES = 10_000
UNSEEN = 0.6  # of a cluster. At 0.5, coverage dips under 90%: see tests/test_stats.py.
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


def estimate(sample: Clusters, limits: tuple[float, float] = (0, 1)) -> Estimate:
    """The mean of measurements that lie within `limits`, and its 95% interval.

    A plain bootstrap can only redraw what it saw, so twenty pairs that all score 1 give [1, 1].
    This one gives the clusters random weights (a Bayesian bootstrap), and adds part of a cluster
    that was not seen: the worst possible for the low end, and the best for the high end.
    Where there is no limit, that cluster lies one standard deviation beyond all the others.
    """
    ordered = [sample[key] for key in sorted(sample)]
    sums, counts = np.array([math.fsum(v) for v in ordered]), np.array([len(v) for v in ordered])
    means, mean = sums / counts, sums.sum() / counts.sum()
    worst, best = limits
    if math.isinf(best):
        worst, best = max(worst, means.min() - means.std()), means.max() + means.std()

    rng = np.random.default_rng(0)
    weights = rng.standard_exponential((RESAMPLES, len(ordered)))
    unseen = rng.standard_gamma(UNSEEN, RESAMPLES) * counts.mean()
    total, size = weights @ sums, weights @ counts + unseen
    low = np.percentile((total + unseen * worst) / size, 2.5)
    high = np.percentile((total + unseen * best) / size, 97.5)
    mean, low, high = (round(float(x), 6) for x in (mean, low, high))
    return Estimate(mean, low, high, len(ordered))


def permutation_p(changes: Sequence[float]) -> float:
    """The exact two-sided p: how often would a coin for each change's sign give so large a sum?

    With one change for each cluster this respects them. With one for each check it is McNemar's.
    """
    ways = Counter({0.0: 1})  # to reach each sum
    for change in changes:
        up, down = ({total + step: n for total, n in ways.items()} for step in (change, -change))
        ways = Counter(up) + Counter(down)
    return sum(n for total, n in ways.items() if abs(total) >= abs(sum(changes))) / ways.total()
