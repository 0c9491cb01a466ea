"""From users' outcomes to a table's rows: means, and paired differences, with their intervals."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from probes import Outcome
from support import stats
from support.tables import METRICS, Row

Outcomes = dict[tuple[str, str], list[Outcome]]  # one table's, by (condition, method)
Clusters = dict[tuple[int, int], list[float]]  # (seed, pair) -> its measurements
GOALS = "goal+post_unload"  # the paper's objective. A metric "a+b" is the mean of the two.


class Table(NamedTuple):
    rows: list[Row]
    comparisons: Sequence[Row] = ()
    notes: Sequence[str] = ()


def clusters(outcomes: Sequence[Outcome], metric: str) -> Clusters:
    found: Clusters = defaultdict(list)
    for own in outcomes:
        scores = [answer.score for answer in own.answers if answer.metric == metric]
        found[own.seed, own.pair] += [own.totals[metric]] if metric in own.totals else scores
    return {key: values for key, values in sorted(found.items()) if values}


def differences(first: Sequence[Outcome], second: Sequence[Outcome], metric: str) -> Clusters:
    """first − second, measurement by measurement. Both must come from the same streams."""
    if "+" in metric:
        parts = [differences(first, second, part) for part in metric.split("+")]
        both = [key for key in parts[0] if all(key in part for part in parts)]
        return {key: [sum(part[key]) / len(part[key]) for part in parts] for key in both}
    ours, theirs = clusters(first, metric), clusters(second, metric)
    return {key: [a - b for a, b in zip(ours[key], theirs[key], strict=True)] for key in ours}


def row(key: tuple[str, str, str], sample: Clusters, like: Outcome, is_difference: bool) -> Row:
    best = math.inf if key[2] in like.totals else 1  # A cost has no limit. The rest are shares.
    mean, low, high = stats.estimate(list(sample.values()), -best if is_difference else 0, best)
    return Row("", *key, mean, low, high, len(sample))  # The table's name is added later.


def summarise(outcomes: Outcomes, metrics: Sequence[str] = METRICS) -> list[Row]:
    samples = {(*key, m): clusters(own, m) for key, own in outcomes.items() for m in metrics}
    return [row(k, sample, outcomes[k[:2]][0], False) for k, sample in samples.items() if sample]


def paired(outcomes: Outcomes, pairs: Sequence[tuple[str, str]], *metrics: str) -> list[Row]:
    """first − second on the same streams, in each condition in which both ran."""
    return [
        row((c, f"{first} - {second}", metric), sample, outcomes[c, first][0], True)
        for c in dict.fromkeys(condition for condition, _ in outcomes)
        for first, second in pairs
        if (c, first) in outcomes and (c, second) in outcomes
        for metric in metrics
        if (sample := differences(outcomes[c, first], outcomes[c, second], metric))
    ]


def duels(outcomes: Outcomes, pairs: Sequence[tuple[str, str]], *metrics: str) -> list[Row]:
    """These pairs, and any other method, such as a user's own, against all the rest."""
    methods, named, pairs = dict.fromkeys(m for _, m in outcomes), set().union(*pairs), list(pairs)
    for own in (method for method in methods if method not in named):
        pairs += [(own, other) for other in methods if other != own and (other, own) not in pairs]
    return paired(outcomes, pairs, *metrics)
