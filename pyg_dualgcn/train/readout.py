"""Fitting the threshold and the calibration, for the model that is shipped."""

from typing import Any, NamedTuple

from torch import Tensor

from pyg_dualgcn.data.problem import Problem
from pyg_dualgcn.tasks.calibration import (
    can_calibrate,
    fit_calibration,
    matching_calibration,
    without_class_weight,
)

_ENOUGH_NODES = 100  # To compare two models on.


class Outputs(NamedTuple):
    """For the nodes of a problem."""

    shipped: Tensor
    validated: Tensor | None  # Of the earlier model, if the shipped one was trained again.
    val: Tensor | None  # Of the model that was validated, on the validation nodes.


def fit_threshold(problem: Problem, outputs: Outputs) -> Any:
    goal, task = problem.goal, problem.goal.task
    estimates = goal.estimates(outputs.shipped)
    if outputs.val is None:
        # Two classes of like size are best told apart by which is likelier.
        is_needed = goal.has_threshold and (goal.has_rare_class or not task.is_single_label)
        return task.threshold_like(estimates, problem.labels.train) if is_needed else None
    threshold = goal.threshold(goal.estimates(outputs.val), problem.validation()[1])
    if threshold is None or outputs.validated is None:
        return threshold
    # The new model's probabilities are on another scale, so it is made to flag as many.
    flagged = task.decide(goal.estimates(outputs.validated), threshold)
    return task.threshold_like(estimates, task.targets(flagged, len(flagged)))


def calibration_metadata(problem: Problem, outputs: Outputs) -> dict[str, Any]:
    goal, task = problem.goal, problem.goal.task
    if not task.has_probabilities or outputs.val is None:
        return {"temperature": 1.0, "is_calibrated": not task.has_probabilities}
    weights = None if goal.class_weight is None else goal.class_weight.tolist()
    val_nodes, y = problem.validation()
    found = fit_calibration(task, without_class_weight(outputs.val, weights), y)
    if outputs.validated is not None:
        # The two models are compared where neither, or else each, has seen the labels.
        is_unseen = ~problem.labelled.index_fill(0, val_nodes, True)
        nodes = is_unseen if is_unseen.sum() >= _ENOUGH_NODES else is_unseen | problem.labelled
        pair = outputs.shipped, outputs.validated
        new, old = (without_class_weight(each[nodes], weights) for each in pair)
        found = matching_calibration(task, new, task.activate(found.apply(old)), bool(found.bias))
    return {
        "temperature": found.temperature,
        "calibration_bias": found.bias,
        "is_calibrated": can_calibrate(task, y, goal.num_outputs),
    }
