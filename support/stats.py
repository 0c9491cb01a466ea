"""Intervals and tests. Two twins, or one persona's checks, are not independent, so they count
together as one cluster."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

RESAMPLES = 10_000
UNSEEN = 0.6  # of a cluster. At 0.5, coverage dips under 90%: see tests/test_stats.py.


def estimate(
    clusters: Sequence[Sequence[float]], worst: float = 0, best: float = 1
) -> tuple[float, ...]:
    """The mean of measurements that lie between two limits, and its 95% interval.

    A plain bootstrap can only redraw what it saw, so twenty pairs that all score 1 give [1, 1].
    This one gives the clusters random weights (a Bayesian bootstrap), and adds part of a cluster
    that was not seen: the worst possible for the low end, and the best for the high end.
    Where there is no limit, that cluster lies one standard deviation beyond all the others.
    """
    sums, counts = np.array([(sum(own), len(own)) for own in clusters]).T
    if np.isinf(best):
        means = sums / counts
        worst, best = max(worst, means.min() - means.std()), means.max() + means.std()
    rng = np.random.default_rng(0)
    weights = rng.standard_exponential((RESAMPLES, len(clusters)))
    unseen = rng.standard_gamma(UNSEEN, RESAMPLES) * counts.mean()
    total, size = weights @ sums, weights @ counts + unseen
    low = np.percentile((total + unseen * worst) / size, 2.5)
    high = np.percentile((total + unseen * best) / size, 97.5)
    return tuple(round(float(x), 6) for x in (sums.sum() / counts.sum(), low, high))


def permutation_p(changes: Sequence[float]) -> float:
    """The exact two-sided p: how often would a coin for each change's sign give so large a sum?

    With one change for each cluster this respects them. With one for each check it is McNemar's.
    """
    ways = Counter({0.0: 1})  # to reach each sum
    for change in changes:
        up, down = ({total + step: n for total, n in ways.items()} for step in (change, -change))
        ways = Counter(up) + Counter(down)
    return sum(n for total, n in ways.items() if abs(total) >= abs(sum(changes))) / ways.total()
