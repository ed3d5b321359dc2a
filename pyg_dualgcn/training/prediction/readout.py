"""The last step of a pipeline: from outputs to probabilities, classes or amounts."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor

from pyg_dualgcn._backend.ops.backend import widest_float
from pyg_dualgcn._backend.warn import warn
from pyg_dualgcn.tasks.base import Task, Threshold
from pyg_dualgcn.tasks.calibration import (
    Calibration,
    can_calibrate,
    fit_calibration,
    matching_calibration,
    without_class_weight,
)
from pyg_dualgcn.tasks.registry import TASKS
from pyg_dualgcn.training.data.problem import Problem

OUTPUTS = ("probabilities", "calibrated", "predictions")
UNCALIBRATED = (
    "There were too few labels to calibrate the model, so its confidence ranks the rows but may be "
    "far from how often they are right."
)
_ENOUGH_NODES = 100  # To compare two models on.


class Answers(NamedTuple):
    probabilities: Tensor | None  # Calibrated, and precise enough to rank by.
    predictions: Tensor

    def where(self, nodes: Tensor, others: "Answers") -> "Answers":
        """These for the nodes in the mask, and the others' elsewhere."""

        def mixed(own: Tensor, other: Tensor) -> Tensor:
            return torch.where(nodes.view(-1, *[1] * (own.dim() - 1)), own, other)

        probabilities = self.probabilities
        if probabilities is not None and others.probabilities is not None:
            probabilities = mixed(probabilities, others.probabilities)
        return Answers(probabilities, mixed(self.predictions, others.predictions))


@dataclass
class Readout:
    """In JSON's own types. The defaults are for a model from the user's own loop."""

    task_name: str = "classification"
    threshold: Threshold = None
    class_weight: list[float] | None = None
    temperature: float = 1.0
    bias: list[float] | None = None
    is_calibrated: bool = True
    acceptance: dict[str, Any] | None = None  # The rule that `precision=` certified.
    units: list[list[float]] | None = None  # Of amounts: each one's centre, and then its spread.
    is_signed: list[bool] | None = None  # Whether each may be negative.
    is_flat: bool = False  # They are returned in the shape
    is_double: bool = False  # and the precision of `y`.

    @classmethod
    def fitted(
        cls, problem: Problem, y: Tensor, final: Tensor, earlier: Tensor | None, val: Tensor | None
    ) -> "Readout":
        """``final`` are the model's outputs for the problem's nodes, and ``earlier`` those of the
        validated model, if that is another. ``val`` are the latter's for the validation nodes.
        Only the form of ``y`` is read."""
        goal = problem.goal
        readout = cls(goal.task.name, _threshold(problem, final, earlier, val))
        if goal.units is not None:
            readout.units = [each.tolist() for each in goal.units]
            readout.is_signed = None if goal.lowest is None else (goal.lowest < 0).tolist()
            readout.is_flat, readout.is_double = y.dim() == 1, y.dtype == torch.float64
            return readout
        readout.class_weight = None if goal.class_weight is None else goal.class_weight.tolist()
        readout.is_calibrated = False
        if val is not None:
            readout._calibrate(problem, final, earlier, val)
        return readout

    def _calibrate(
        self, problem: Problem, final: Tensor, earlier: Tensor | None, val: Tensor
    ) -> None:
        task, weights, (val_nodes, y) = self.task, self.class_weight, problem.validation()
        found = fit_calibration(task, without_class_weight(val, weights), y)
        if earlier is not None:
            # The two models are compared where neither, or else each, has seen the labels.
            is_unseen = ~problem.labelled.index_fill(0, val_nodes, True)
            nodes = is_unseen if is_unseen.sum() >= _ENOUGH_NODES else is_unseen | problem.labelled
            new, old = (without_class_weight(each[nodes], weights) for each in (final, earlier))
            wanted = task.activate(found.apply(old))
            found = matching_calibration(task, new, wanted, bool(found.bias))
        self.temperature, self.bias = found
        self.is_calibrated = can_calibrate(task, y, val.size(1))

    @property
    def task(self) -> Task:
        return TASKS[self.task_name]

    def __call__(self, outputs: Tensor, output: str) -> Tensor:
        """What ``predict`` gives for this choice of ``output``."""
        if output == "predictions":
            return self.predictions(outputs)
        if output == "probabilities":
            return self._estimates(outputs)
        if not self.is_calibrated:
            warn(UNCALIBRATED)
        return self._calibrated(outputs)

    def answers(self, outputs: Tensor) -> Answers:
        probabilities = self._calibrated(outputs.double()) if self.task.has_probabilities else None
        return Answers(probabilities, self.predictions(outputs))

    def predictions(self, outputs: Tensor) -> Tensor:
        return self.task.decide(self._estimates(outputs), self.threshold)

    def _calibrated(self, outputs: Tensor) -> Tensor:
        logits = without_class_weight(outputs, self.class_weight)
        return self._estimates(Calibration(self.temperature, self.bias).apply(logits))

    def _estimates(self, outputs: Tensor) -> Tensor:
        if self.units is None:
            return self.task.activate(outputs)
        values = outputs.cpu().double()
        centre, spread = map(values.new_tensor, self.units)
        values = values * spread + centre
        if self.is_signed is not None:
            values = values.maximum(
                centre.new_tensor([-math.inf if s else 0 for s in self.is_signed])
            )
        dtype = widest_float(outputs.device) if self.is_double else torch.float32
        values = values.to(outputs.device, dtype)
        return values.squeeze(1) if self.is_flat else values


def _threshold(
    problem: Problem, final: Tensor, earlier: Tensor | None, val: Tensor | None
) -> Threshold:
    goal, task = problem.goal, problem.goal.task
    estimates = goal.estimates(final)
    if (estimates == estimates[0]).all():  # A threshold would flag every node, or none.
        return None
    if val is None:
        return goal.threshold_like(estimates, problem.labels.train)
    threshold = goal.threshold(goal.estimates(val), problem.validation()[1])
    if threshold is None or earlier is None:
        return threshold
    # The new model's probabilities are on another scale, so it is made to flag as many.
    flagged = task.decide(goal.estimates(earlier), threshold)
    return task.threshold_like(estimates, task.targets(flagged, len(flagged)))
