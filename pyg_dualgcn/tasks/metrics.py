"""Metrics, and the scores that they are made of. Each is NaN where it is not defined.

They run in every epoch, where scikit-learn's would take longer than the training step. The tests
compare the two.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pyg_dualgcn.aliases import Array


class Counts(NamedTuple):
    """For each class along the last axis: its hits, its predictions and its true members."""

    hits: Array
    predicted: Array
    actual: Array


class Outcome(NamedTuple):
    """What a metric sees, for nodes with a known target."""

    truth: Array
    estimates: Array  # Probabilities, or values.
    predictions: Array
    positive: int  # Of two classes, the one to be found.


@dataclass(frozen=True)
class Metric:
    """The only place that knows whether more is better."""

    name: str
    title: str
    score: Callable[[Outcome], float]
    higher_is_better: bool = True
    is_share: bool = True  # It runs from 0 to 1, and is shown in percent.
    is_macro: bool = True  # It is a mean over the classes or labels, or rests on the rare one.
    needs_variety: bool = True  # It cannot judge on nodes that all have the same target.
    allows_threshold: bool = True  # Otherwise the likeliest class is predicted.
    of_counts: Callable[[Counts], Array] | None = None  # If a threshold can be tuned for it.

    def __call__(self, outcome: Outcome) -> float:
        return self.score(outcome)

    def merit(self, score: float | None) -> float:
        """The score in a form of which more is better."""
        if score is None or math.isnan(score):
            return -math.inf
        return score if self.higher_is_better else -score

    def noise(self, merit: float, size: int) -> float:
        """A rough standard error on ``size`` nodes: that of a share, or of a mean error."""
        if not self.higher_is_better:
            return -merit / math.sqrt(2 * size)
        return math.sqrt(merit * (1 - merit) / size) if 0 <= merit <= 1 else 0.0


def table(*metrics: Metric) -> dict[str, Metric]:
    return {metric.name: metric for metric in metrics}


def from_counts(
    name: str, title: str, score: Callable[[Counts], Array], counts: Callable[[Outcome], Counts]
) -> Metric:
    return Metric(
        name,
        title,
        lambda outcome: float(score(counts(outcome))),
        is_macro=score is not micro_f1,
        of_counts=score,
    )


def accuracy(score: Callable[[Outcome], float]) -> Metric:
    return Metric(
        "accuracy", "accuracy", score, is_macro=False, needs_variety=False, allows_threshold=False
    )


def error(name: str, title: str, score: Callable[[Array, Array], float]) -> Metric:
    """A mean error over the columns, in the targets' units."""
    return Metric(
        name,
        title,
        by_column(score),
        higher_is_better=False,
        is_share=False,
        is_macro=False,
        needs_variety=False,
    )


def by_column(score: Callable[[Array, Array], float]) -> Callable[[Outcome], float]:
    """The mean of a score over the columns, each on its known entries."""

    def mean(outcome: Outcome) -> float:
        columns = zip(outcome.truth.T, outcome.estimates.T, ~np.isnan(outcome.truth.T), strict=True)
        return mean_defined([score(y[rows], each[rows]) for y, each, rows in columns if rows.any()])

    return mean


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
    if not np.ptp(truth):
        return math.nan
    return float(1 - np.square(truth - values).mean() / truth.var())


def rmse(truth: Array, values: Array) -> float:
    return math.sqrt(np.square(truth - values).mean())


def mean_defined(scores: list[float]) -> float:
    defined = [score for score in scores if not math.isnan(score)]
    return sum(defined) / len(defined) if defined else math.nan
