"""A 95% interval of a score, for the luck of which nodes were tested."""

import math

import numpy as np

from pyg_dualgcn._backend.aliases import Array
from pyg_dualgcn.tasks.base import Task
from pyg_dualgcn.tasks.metrics import Metric, Outcome

_Z = 1.96
_GROUPS = 40
_MOST_ENTRIES, _FEWEST_ROWS = 200_000, 2000  # Of the sample on which the spread is measured.
# These were set by simulation, and tests/tools/evaluation/test_interval.py repeats it.
_CLASS_BIAS, _DECAY = 0.35, 1.3  # A class with n test nodes may be off by 0.35 / (n + 1)^1.3.
_SKEW = 4.0  # A few large errors decide a loss, and a small sample may lack them.


def interval(task: Task, metric: Metric, outcome: Outcome) -> tuple[float, float]:
    """It always holds the score itself."""
    score, rows = metric(outcome), np.arange(len(outcome.truth))
    if math.isnan(score):
        return math.nan, math.nan
    names, entities = np.unique(
        rows if outcome.entities is None else outcome.entities, return_inverse=True
    )
    size = len(names)
    if metric.is_share and task.is_single_label and not metric.is_macro and size == len(rows):
        return _wilson(score, size)
    variance = _variance(metric, outcome, entities)
    if metric not in task.metrics.values():  # Nothing is known of a user's own.
        return score - _Z * math.sqrt(variance), score + _Z * math.sqrt(variance)
    if not metric.is_share:
        return _of_loss(score, 1.0 if metric.higher_is_better else 0.0, variance, size)

    counts = task.counts(outcome)
    assert counts is not None
    fewest, bias = min(size, counts.actual.sum()), 0.0
    if metric.is_macro:
        sizes = counts.actual[counts.actual > 0]
        fewest = sizes.min() if len(sizes) == 2 else len(sizes) ** 2 / (1 / sizes).sum()
        if len(counts.actual) > 2:  # Over many classes, luck averages out and bias does not.
            bias = _CLASS_BIAS * float(((counts.actual + 1.0) ** -_DECAY).mean())
    # The number of trials whose share would vary as much. A perfect score does not vary at all,
    # and then rests on the fewest.
    fewest = max(min(fewest, size), 1)
    low, high = _wilson(score, (score * (1 - score) + 1 / fewest) / (variance + 1 / fewest**2))
    return max(low - bias, 0.0), min(high + bias, 1.0)


def _wilson(share: float, trials: float) -> tuple[float, float]:
    """With the continuity correction."""

    def lower(share: float) -> float:
        share, pull = share - 0.5 / trials, _Z**2 / trials
        if share <= 0:
            return 0.0
        return (share + pull / 2 - math.sqrt(pull * share * (1 - share) + pull**2 / 4)) / (1 + pull)

    return lower(share), 1 - lower(1 - share)


def _of_loss(score: float, best: float, variance: float, size: int) -> tuple[float, float]:
    """On the scale of log(distance from the best score), with more room on the worse side."""
    distance = score - best
    margin = min(_Z * math.sqrt(variance) / abs(distance), 10) + 1 / size if distance else 0.0
    better = score + distance * math.expm1(-margin)
    worse = score + distance * math.expm1(margin) * (1 + _SKEW / size**0.25)
    return min(better, worse), max(better, worse)


def _variance(metric: Metric, outcome: Outcome, entities: Array) -> float:
    """By the jackknife, which leaves out one group of entities at a time."""
    size = len(entities)
    turns = np.random.default_rng(0).permutation(entities.max() + 1).argsort()[entities]
    rows = turns.argsort()[: max(_MOST_ENTRIES // outcome.estimates.shape[1], _FEWEST_ROWS)]
    count = min(_GROUPS, int(turns[rows[-1]]) + 1)
    if count < 2:
        return 0.0
    groups = turns[rows] % count
    scores = np.array([metric(outcome.of_rows(rows[groups != each])) for each in range(count)])
    scores = scores[~np.isnan(scores)]
    # The jackknife's factor is count - 1. The rest allows for the noise in so few groups.
    return float(scores.var()) * (count + 3) * len(rows) / size if len(scores) else 0.0
