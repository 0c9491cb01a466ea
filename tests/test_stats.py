"""The intervals' coverage, by seeded simulation, and the exact tests."""

import functools
import math

import numpy as np
import pytest

from support import stats

TRIALS = 400


@functools.cache
def interval(means, limits):
    return stats.estimate([[mean] for mean in means], *limits)


def coverage(samples, truth, limits):
    found = [interval(tuple(sorted(means)), limits) for means in samples.tolist()]
    return np.mean([low <= truth <= high for _, low, high in found])


def scores(rng, mean, pairs, alike):
    """Each pair's share of 8 probes. The more `alike` they are, the more they fail together."""
    spread = 1 / alike - 1
    return rng.binomial(8, rng.beta(mean * spread, (1 - mean) * spread, (TRIALS, pairs))) / 8


@pytest.mark.parametrize("pairs", [8, 20])
def test_pairs_that_pass_or_fail_whole_are_covered_at_every_rate(pairs):
    found = [interval((0,) * (pairs - k) + (1,) * k, (0, 1)) for k in range(pairs + 1)]
    for p in np.linspace(0.001, 0.999, 999):
        hits = [k for k, (_, low, high) in enumerate(found) if low <= p <= high]
        assert sum(math.comb(pairs, k) * p**k * (1 - p) ** (pairs - k) for k in hits) >= 0.9


@pytest.mark.parametrize("pairs", [8, 20])
@pytest.mark.parametrize("alike", [0.05, 0.9])
@pytest.mark.parametrize("mean", [0.9, 0.95, 0.99])
def test_a_score_near_one_is_covered(pairs, alike, mean):
    assert coverage(scores(np.random.default_rng(100), mean, pairs, alike), mean, (0, 1)) >= 0.9


@pytest.mark.parametrize("pairs", [8, 20])
@pytest.mark.parametrize(("first", "second"), [(0.99, 0.95), (0.99, 0.8), (0.95, 0.05)])
def test_a_difference_is_covered(pairs, first, second):
    rng = np.random.default_rng(100)
    apart = scores(rng, first, pairs, 0.9) - scores(rng, second, pairs, 0.9)
    assert coverage(apart, first - second, (-1, 1)) >= 0.9


@pytest.mark.parametrize("pairs", [8, 20])
def test_an_amount_is_covered(pairs):
    writes = 1 + np.random.default_rng(100).poisson(0.6, (TRIALS, pairs)) / 2
    assert coverage(writes, 1.3, (0, math.inf)) >= 0.9


def test_an_interval_counts_clusters_and_is_no_wider_than_it_must_be():
    found = stats.estimate([[pair % 2] * 50 for pair in range(20)])
    assert found == pytest.approx((0.5, 0.28, 0.72), abs=0.02)  # 0.5 ± 1.96 · 0.5 / √20
    assert interval((1,) * 20, (0, 1)) == pytest.approx((1, 0.87, 1), abs=0.01)
    assert interval((200,) * 20, (0, math.inf)) == (200, 200, 200)


@pytest.mark.parametrize(
    ("changes", "p"),
    [([], 1), ([0, 0], 1), ([-1] * 5, 1 / 16), ([1] * 9 + [-1], 22 / 1024), ([3, 2, -1, 0], 0.5)],
)
def test_the_permutation_p(changes, p):
    assert stats.permutation_p(changes) == p
