"""Metrics, the scores that they are made of, and the thresholds that suit them. A metric is NaN
where it is not defined.

They run in every epoch, where scikit-learn's would take longer than the training step. The tests
compare the two.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pyg_dualgcn._backend.aliases import Array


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
    entities: Array | None = None  # Nodes of one entity share their luck.

    def of_rows(self, rows: Array) -> "Outcome":
        truth, estimates, predictions, positive, entities = self
        entities = None if entities is None else entities[rows]
        return Outcome(truth[rows], estimates[rows], predictions[rows], positive, entities)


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
    def metric(outcome: Outcome) -> float:
        return float(score(counts(outcome)))

    return Metric(name, title, metric, is_macro=score is not micro_f1, of_counts=score)


def accuracy(score: Callable[[Outcome], float]) -> Metric:
    return Metric(
        "accuracy", "accuracy", score, is_macro=False, needs_variety=False, allows_threshold=False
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


def positive_f1(counts: Counts) -> Array:
    return macro_f1(Counts(*(each[..., 1:] for each in counts)))


def balanced_accuracy(counts: Counts) -> Array:
    return _mean_ratio(counts.hits, counts.actual)


def _mean_ratio(parts: Array, wholes: Array) -> Array:
    with np.errstate(invalid="ignore"):
        mean: Array = (parts / wholes.clip(1)).sum(-1) / (wholes > 0).sum(-1)
    return mean


def sweep(truth: Array, scores: Array) -> tuple[Array, Array, Array]:
    """Each distinct score from the highest down, and the hits and the flagged nodes by then."""
    order = np.argsort(-scores)
    ordered = scores[order]
    last_of_ties = np.flatnonzero(np.append(ordered[1:] != ordered[:-1], True))
    return ordered[last_of_ties], truth[order].cumsum()[last_of_ties], last_of_ties + 1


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


def mean_defined(scores: list[float]) -> float:
    defined = [score for score in scores if not math.isnan(score)]
    return sum(defined) / len(defined) if defined else math.nan


def best_threshold(
    truth: Array, probabilities: Array, score: Callable[[Counts], Array] = positive_f1
) -> float:
    """The cut with the best ``score`` of the classes no and yes; of several, the nearest to 0.5.

    Cuts lie midway between two examples, so that rounding moves none across.
    """
    levels, hits, flagged = sweep(truth, probabilities.astype(float))
    size, positives = len(truth), hits[-1]
    hits, flagged = np.append(0, hits), np.append(0, flagged)
    counts = Counts(
        np.column_stack([size - positives - (flagged - hits), hits]),
        np.column_stack([size - flagged, flagged]),
        np.tile([size - positives, positives], (len(hits), 1)),
    )
    cuts = (np.append(1, levels) + np.append(levels, 0)) / 2
    scores = np.nan_to_num(score(counts))
    best = cuts[scores == scores.max()]
    return float(best[np.abs(best - 0.5).argmin()])


def threshold_for_share(probabilities: Array, share: float) -> float:
    """The cut that flags this share of the nodes."""
    cut = float(np.quantile(probabilities.astype(float), 1 - share))
    return cut if share else (1 + cut) / 2
