"""The confidence above which a model's answers can be taken unseen.

Thresholds are tested from strict to loose, and the first that fails ends the tests. Since their
order does not depend on the labels, the chance of any false pass is that of one test.
"""

import math
from typing import Any

import numpy as np

from pyg_dualgcn._backend.aliases import Array
from pyg_dualgcn.tasks.base import RARE
from pyg_dualgcn.tools.evaluation.nodes import Nodes
from pyg_dualgcn.training.prediction.readout import Answers
from pyg_dualgcn.training.prediction.table import accepted_rows, confidence_of
from pyg_dualgcn.training.result import FitResult

_RISK = 0.05  # The chance of promising a precision that the model does not have.
_GROWTH = 1.05  # Of the number of rows, from one test to the next.


def certify(
    nodes: Nodes, result: FitResult, answers: Answers, precision: float
) -> tuple[dict[str, Any], str]:
    """The rule for ``Readout.acceptance``, and what it means.

    It reads only the test labels of ``result``, which neither trained nor chose its model.
    """
    assert answers.probabilities is not None
    task, rare = nodes.task, None
    shares = task.shares(task.under(nodes.y, result.train_mask), len(nodes.names))
    if task.is_single_label and len(shares) == 2 and shares.min() < RARE:
        rare = int(shares.argmin())
    rule: dict[str, Any] = {"precision": precision, "class": rare, "confidence": 0.0}
    eligible = accepted_rows(rule, answers)
    is_held_out = False if result.test_mask is None else result.test_mask
    tested = eligible & nodes.is_labelled & is_held_out

    y = nodes.y[tested]
    is_right = (answers.predictions[tested] == y) | y.isnan()
    is_right = is_right if task.is_single_label else is_right.all(1)
    sample = confidence_of(answers.probabilities, answers.predictions)[tested], is_right
    confidence, right = (each.numpy() for each in sample)
    rule["confidence"] = lowest_confidence(confidence, right, precision)

    rows = "rows" if rare is None else f"rows that are flagged as {nodes.names[rare]!r}"
    if rule["confidence"] is None:
        return rule, _out_of_reach(confidence, right, precision, rows)
    is_open = eligible & ~nodes.is_labelled
    among = f"unlabelled {rows}" if is_open.any() else f"held-out {rows}"
    taken = accepted_rows(rule, answers)[is_open if is_open.any() else tested]
    return rule, (
        f"Accepted at a precision of {100 * precision:g}%: {taken.double().mean():.1%} of the "
        f"{len(taken):,} {among}, those with a confidence of {rule['confidence']:.1%} or more. By "
        f"{len(right):,} held-out labels, that holds with {1 - _RISK:.0%} certainty, if the other "
        f"rows are drawn as those were."
    )


def lowest_confidence(confidence: Array, is_right: Array, precision: float) -> float | None:
    """The loosest threshold that passes, or None."""
    order = np.argsort(-confidence, kind="stable")
    levels, errors = confidence[order], np.cumsum(~is_right[order])
    if (fewest := _fewest_rows(precision)) > len(levels):
        return None
    # The first test is the one that the confidences themselves expect to pass most clearly.
    sizes = np.arange(1, len(levels) + 1)
    margins = (np.cumsum(levels) - precision * sizes) / np.sqrt(sizes)
    size, passed = fewest + int(margins[fewest - 1 :].argmax()), None
    while True:
        # A little lower, so that rounding on another machine moves no row across it.
        threshold = float(levels[size - 1]) * (1 - 1e-6)
        size = int((levels >= threshold).sum())
        if _binomial_tail(int(errors[size - 1]), size, 1 - precision) > _RISK:
            return passed
        if size == len(levels):
            return threshold
        size, passed = min(math.ceil(size * _GROWTH), len(levels)), threshold


def _fewest_rows(precision: float) -> int:
    """That pass if all are right."""
    return math.ceil(math.log(_RISK) / math.log(precision))


def _binomial_tail(errors: int, size: int, rate: float) -> float:
    """The chance of so few errors at this rate: the test behind Clopper and Pearson's bound."""
    counts = np.arange(1, errors + 1)
    steps = np.log((size - counts + 1) / counts * rate / (1 - rate))
    return float(np.exp(size * math.log1p(-rate) + np.append(0, steps.cumsum())).sum())


def _out_of_reach(confidence: Array, is_right: Array, precision: float, rows: str) -> str:
    text = f"A precision of {100 * precision:g}% cannot be promised, so no row is accepted."
    if len(is_right) < (fewest := _fewest_rows(precision)):
        text += f" It takes at least {fewest:,} held-out {rows}, and there are {len(is_right):,}."
    for percent in range(math.ceil(100 * precision) - 1, 0, -1):
        if (lowest := lowest_confidence(confidence, is_right, percent / 100)) is not None:
            share = (confidence >= lowest).mean()
            return f"{text} precision={percent / 100} can, for about {share:.1%} of the {rows}."
    return text
