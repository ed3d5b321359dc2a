"""What a fit aims at: the task, and how its models are scored."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import torch
from torch import Tensor

from pyg_dualgcn._backend.messages import argument
from pyg_dualgcn.tasks.base import RARE, Task, Threshold
from pyg_dualgcn.tasks.metrics import Metric, Outcome

MetricArgument: TypeAlias = str | Callable[[Tensor, Tensor], Any]


@dataclass(frozen=True)
class Goal:
    """Targets are in the user's units here, and ``outputs`` are a model's own."""

    task: Task
    num_outputs: int
    metric: Metric
    class_weight: Tensor | None
    positive: int
    has_rare_class: bool
    units: tuple[Tensor, Tensor] | None
    lowest: Tensor | None = None  # Of each amount that may be predicted.

    @classmethod
    def of(
        cls,
        task: Task,
        train: Tensor,
        num_outputs: int,
        metric: MetricArgument | None,
        class_weight: object,
        ranking: bool,
    ) -> "Goal":
        if metric is None:
            metric = task.default_metric(train, num_outputs, ranking)
        return cls(
            task.for_metric(chosen := read_metric(task, metric)),
            num_outputs,
            chosen,
            None if class_weight is None else task.class_weights(class_weight, train, num_outputs),
            task.positive_class(train, num_outputs),
            bool(task.shares(train, num_outputs).min() < RARE),
            task.units(train),
        )

    def standardized(self, y: Tensor) -> Tensor:
        """The targets that a model's outputs are trained towards."""
        return y if self.units is None else ((y - self.units[0]) / self.units[1]).float()

    def estimates(self, outputs: Tensor) -> Tensor:
        if self.units is None:
            return self.task.activate(outputs)
        values = outputs.double() * self.units[1] + self.units[0]
        return values if self.lowest is None else values.maximum(self.lowest)

    @property
    def has_threshold(self) -> bool:
        return self.metric.allows_threshold and self.task.has_threshold(self.num_outputs)

    def threshold(self, estimates: Tensor, y: Tensor) -> Threshold:
        if not self.has_threshold:
            return None
        return self.task.tune_threshold(
            estimates, y, self.metric, self.positive, self.has_rare_class
        )

    def threshold_like(self, estimates: Tensor, y: Tensor) -> Threshold:
        """For want of validation: that which flags as many as are positive in ``y``. Two classes
        of like size are best told apart by which is likelier."""
        is_needed = self.has_threshold and (self.has_rare_class or not self.task.is_single_label)
        return self.task.threshold_like(estimates, y) if is_needed else None

    def score(self, outputs: Tensor, y: Tensor) -> float:
        """The metric on these labelled nodes, at the threshold that suits them."""
        estimates = self.estimates(outputs)
        threshold = self.threshold(estimates, y) if self.metric.of_counts else None
        return self.metric(self._outcome(estimates, y, threshold))

    def merit(self, outputs: Tensor, y: Tensor) -> float:
        return self.metric.merit(self.score(outputs, y))

    def judge(self, outputs: Tensor, y: Tensor) -> dict[str, float | None]:
        """An epoch's record on the validation nodes."""
        return {
            "val_score": self.score(outputs, y),
            "val_accuracy": self.task.accuracy(outputs, y),
            "val_loss": float(self.task.loss(outputs, self.standardized(y))),
        }

    def can_judge(self, y: Tensor) -> bool:
        """Whether the metric can tell models apart on these labelled nodes."""
        targets = y.double().view(len(y), -1)
        lowest = targets.nan_to_num(math.inf).amin(0)
        highest = targets.nan_to_num(-math.inf).amax(0)
        return not self.metric.needs_variety or bool((lowest < highest).any())

    def scores(self, estimates: Tensor, y: Tensor, threshold: Threshold) -> dict[str, float]:
        """Every metric that is defined on these labelled nodes, with the goal's first."""
        if not len(y):
            return {}
        chosen = self.metric
        names = self.task.reported_metrics(self.num_outputs)
        metrics = [self.task.metrics[name] for name in names if name != chosen.name]
        # A user's function may raise where ours give NaN.
        if chosen in self.task.metrics.values() or self.can_judge(y):
            metrics.insert(0, chosen)
        outcome = self._outcome(estimates, y, threshold)
        scores = {metric.name: metric(outcome) for metric in metrics}
        return {name: score for name, score in scores.items() if not math.isnan(score)}

    def _outcome(self, estimates: Tensor, y: Tensor, threshold: Threshold) -> Outcome:
        predictions = self.task.decide(estimates, threshold)
        return Outcome(y.numpy(), estimates.numpy(), predictions.numpy(), self.positive)


def read_metric(task: Task, metric: MetricArgument) -> Metric:
    if callable(metric):
        name = getattr(metric, "__name__", type(metric).__name__)

        def score(outcome: Outcome) -> float:
            return float(metric(torch.tensor(outcome.truth), torch.tensor(outcome.estimates)))

        return Metric(name, name, score, is_share=False)
    if not isinstance(metric, str) or metric not in task.metrics:
        raise ValueError(
            f"{argument('metric', metric)} does not fit {argument('task', task.name)}. Use one of "
            f"{', '.join(map(repr, task.metrics))}, or a function"
        )
    return task.metrics[metric]
