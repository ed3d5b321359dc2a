"""The confidence above which a model's answers can be taken unseen.

Thresholds are tested from strict to loose, and the first that fails ends the tests. Since their
order does not depend on the labels, the chance of any false pass is that of one test.
"""

import math
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy.special import betainc
from torch import Tensor

from pyg_dualgcn._backend.aliases import Array
from pyg_dualgcn._backend.messages import argument
from pyg_dualgcn.tasks.base import RARE
from pyg_dualgcn.tools.evaluation.nodes import Nodes
from pyg_dualgcn.training.data.split import Splitter
from pyg_dualgcn.training.prediction.readout import Answers
from pyg_dualgcn.training.prediction.table import accepted_rows, confidence_of
from pyg_dualgcn.training.result import FitResult

_RISK = 0.05  # The chance of promising a precision that the model does not have.
_GROWTH = 1.05  # Of the number of rows, from one test to the next.


class Evidence(NamedTuple):
    """Held-out rows. Those that are not test rows only help to show a trend."""

    confidence: Array
    is_wrong: Array
    is_test: Array
    entity: Array
    age: Array | None = None  # At the time of the rows to be scored.

    def errors(self, threshold: float) -> list[tuple[float, float]]:
        """Of the rows so confident: the rate of errors in the test and, with time, where a straight
        trend takes it. With each, the number of independent rows that it is worth.

        Each rate is a weighted sum of errors. The rows of an entity are taken to err together, so
        their weights add up before they are squared, as in Kish's effective sample size.
        """
        rows = self.confidence >= threshold
        weightings = [self.is_test[rows] / self.is_test[rows].sum()]
        if self.age is not None:  # Least squares, read off at age 0.
            line = np.stack([np.ones(rows.sum()), self.age[rows] / self.age.max()], 1)
            weightings.append(
                np.linalg.pinv(line)[0] if np.ptp(line[:, 1]) else line[:, 0] * np.nan
            )
        entities = np.unique(self.entity[rows], return_inverse=True)[1]
        return [
            (
                weights @ self.is_wrong[rows],
                1 / np.square(np.bincount(entities, abs(weights))).sum(),
            )
            for weights in weightings
        ]

    def worth(self) -> float:
        """How many independent rows all of them are worth."""
        return float(np.min(self.errors(0), 0)[1].round(6)) if self.is_test.any() else 0

    def lowest_confidence(self, precision: float) -> float | None:
        """The loosest threshold that passes, or None."""
        if not (worth := self.worth()) >= _fewest_rows(precision):
            return None
        levels = np.sort(self.confidence[self.is_test])[::-1]
        fewest = math.ceil(len(levels) * _fewest_rows(precision) / worth)
        # The first test is the one that the confidences themselves expect to pass most clearly.
        sizes = np.arange(1, len(levels) + 1)
        margins = (np.cumsum(levels) - precision * sizes) / np.sqrt(sizes)
        size, passed = fewest + int(margins[fewest - 1 :].argmax()), None
        while True:
            # A little lower, so that rounding on another machine moves no row across it.
            threshold = float(levels[size - 1]) * (1 - 1e-6)
            size = int((levels >= threshold).sum())
            if not all(_passes(*each, precision) for each in self.errors(threshold)):
                return passed
            if size == len(levels):
                return threshold
            size, passed = min(math.ceil(size * _GROWTH), len(levels)), threshold


def certify(
    nodes: Nodes, splitter: Splitter, result: FitResult, answers: Answers, precision: float
) -> tuple[dict[str, Any], str]:
    """The rule for ``Readout.acceptance``, and what it means.

    It rests on the test labels of ``result``, which neither trained nor chose its model.
    """
    assert answers.probabilities is not None
    task, rare = nodes.task, None
    shares = task.shares(task.under(nodes.y, result.train_mask), len(nodes.names))
    if task.is_single_label and len(shares) == 2 and shares.min() < RARE:
        rare = int(shares.argmin())
    rule: dict[str, Any] = {"precision": precision, "class": rare, "confidence": 0.0}
    eligible, rule["confidence"] = accepted_rows(rule, answers), None
    rows = "rows" if rare is None else f"rows that are flagged as {nodes.names[rare]!r}"
    refusal = f"A precision of {100 * precision:g}% cannot be promised, so no row is accepted."

    masks = result.train_mask, result.val_mask, result.test_mask
    train, val, test = (nodes.is_labelled & (False if mask is None else mask) for mask in masks)
    entity = torch.arange(len(test)) if splitter.entity is None else splitter.entity
    time = splitter.label_time if splitter.time is None else splitter.time
    age, held_out = None, test & eligible
    if time is None or len(time[time.isfinite()].unique()) < 2:
        held_out &= ~torch.isin(entity, entity[train | val])  # The model may recognise those.
    elif (age := _ages(time.double(), train, val, test, ~nodes.is_labelled)) is not None:
        held_out = (val | test) & eligible & age.isfinite()
    else:
        return rule, (
            f"{refusal} To allow for a trend, it takes held-out labels of two or more times, with "
            f"the test labels the latest. Label more dates, or leave out your own split."
        )
    is_wrong = (answers.predictions != nodes.y) & ~nodes.y.isnan()
    confidence = confidence_of(answers.probabilities, answers.predictions)
    columns = confidence, is_wrong.view(len(test), -1).any(1), test, entity, age
    arrays: list[Any] = [each[held_out].numpy() for each in columns if each is not None]
    evidence = Evidence(*arrays)
    rule["confidence"] = evidence.lowest_confidence(precision)
    if rule["confidence"] is None:
        return rule, refusal + _what_is_in_reach(evidence, precision, rows)

    is_open = eligible & ~nodes.is_labelled
    among = f"unlabelled {rows}" if is_open.any() else f"held-out {rows}"
    taken = accepted_rows(rule, answers)[is_open if is_open.any() else held_out & test]
    scope = "if the other rows are drawn as those were"
    if age is not None:
        scope = "for the next period, if errors grow no faster than they did. Then train again"
    return rule, (
        f"Accepted at a precision of {100 * precision:g}%: {taken.double().mean():.1%} of the "
        f"{len(taken):,} {among}, those with a confidence of {rule['confidence']:.1%} or more. By "
        f"{len(evidence.entity):,} held-out labels, that holds with {1 - _RISK:.0%} certainty, "
        f"{scope}."
    )


def _ages(time: Tensor, train: Tensor, val: Tensor, test: Tensor, is_open: Tensor) -> Tensor | None:
    """How long before the rows to be scored each row is, if the held-out ones can show a trend.

    Those rows are in the period after the test, or are the unlabelled ones if these lie beyond it.
    """
    held, latest = (time[mask & time.isfinite()] for mask in (val | test, test))
    if not len(latest) or held.min() == held.max() or (time[train | val] > latest.min()).any():
        return None
    early, late = held[held <= held.mean()].mean(), held[held > held.mean()].mean()
    return (2 * late - early).fmax(time[is_open & (time > latest.max())].mean()) - time


def _passes(rate: float, size: float, precision: float) -> bool:
    """By the binomial chance of so few errors: the test behind Clopper and Pearson's bound."""
    errors = size * np.clip(rate, 0, 1)
    return bool(betainc(size - errors, errors + 1, precision) <= _RISK)


def _fewest_rows(precision: float) -> int:
    """That pass if all are right."""
    return math.ceil(math.log(_RISK) / math.log(precision))


def _what_is_in_reach(evidence: Evidence, precision: float, rows: str) -> str:
    text, count = "", int(evidence.is_test.sum())
    if (worth := evidence.worth()) < (fewest := _fewest_rows(precision)):
        text = f" It takes at least {fewest:,} held-out {rows}, and there are {count:,}."
        if worth < count:
            text += f" Allowing for repeated entities and any trend, they are worth {worth:,.0f}."
    for percent in range(math.ceil(100 * precision) - 1, 0, -1):
        if (lowest := evidence.lowest_confidence(percent / 100)) is not None:
            share = (evidence.confidence[evidence.is_test] >= lowest).mean()
            lower = argument("precision", percent / 100)
            return f"{text} {lower} can, for about {share:.1%} of the {rows}."
    return text
