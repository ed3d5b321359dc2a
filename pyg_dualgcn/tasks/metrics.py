"""Scores. Each is NaN where it is not defined.

They run in every epoch, where scikit-learn's would take longer than the training step. The tests
compare the two.
"""

import math
from typing import NamedTuple

import numpy as np

from pyg_dualgcn.aliases import Array


class Counts(NamedTuple):
    """For each class along the last axis: its hits, its predictions and its true members."""

    hits: Array
    predicted: Array
    actual: Array


def macro_f1(counts: Counts) -> Array:
    """Over the classes that occur or are predicted."""
    return _mean_ratio(2 * counts.hits, counts.predicted + counts.actual)


def micro_f1(counts: Counts) -> Array:
    return macro_f1(Counts(*(each.sum(-1, keepdims=True) for each in counts)))


def balanced_accuracy(counts: Counts) -> Array:
    return _mean_ratio(counts.hits, counts.actual)


def _mean_ratio(parts: Array, wholes: Array) -> Array:
    with np.errstate(invalid="ignore"):
        mean: Array = (parts / wholes.clip(1)).sum(-1) / (wholes > 0).sum(-1)
    return mean


class Sweep(NamedTuple):
    """Lowering a threshold past each distinct score, and what has been flagged by then."""

    scores: Array
    hits: Array
    flagged: Array


def sweep(truth: Array, scores: Array) -> Sweep:
    order = np.argsort(-scores)
    ordered = scores[order]
    last_of_ties = np.flatnonzero(np.append(ordered[1:] != ordered[:-1], True))
    return Sweep(ordered[last_of_ties], truth[order].cumsum()[last_of_ties], last_of_ties + 1)


def roc_auc(truth: Array, scores: Array) -> float:
    if truth.all() or not truth.any():
        return math.nan
    _, hits, flagged = sweep(truth, scores)
    false_alarms = flagged - hits
    heights = hits - np.diff(hits, prepend=0) / 2
    return float((np.diff(false_alarms, prepend=0) * heights).sum() / hits[-1] / false_alarms[-1])


def average_precision(truth: Array, scores: Array) -> float:
    if not truth.any():
        return math.nan
    _, hits, flagged = sweep(truth, scores)
    return float((np.diff(hits, prepend=0) * hits / flagged).sum() / hits[-1])


def r2(truth: Array, values: Array) -> float:
    if not len(truth) or not np.ptp(truth):
        return math.nan
    return float(1 - np.square(truth - values).mean() / truth.var())


def rmse(truth: Array, values: Array) -> float:
    return math.sqrt(np.square(truth - values).mean()) if len(truth) else math.nan


def mean_defined(scores: list[float]) -> float:
    defined = [score for score in scores if not math.isnan(score)]
    return sum(defined) / len(defined) if defined else math.nan
