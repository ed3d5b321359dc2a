"""What a fit aims at: the task, and how its models are scored."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import torch
from torch import Tensor

from pyg_dualgcn.tasks.base import RARE, Outcome, Task, Threshold
from pyg_dualgcn.tasks.registry import CLASSIFICATION

Metric: TypeAlias = str | Callable[[Tensor, Tensor], Any]

_NEED_THRESHOLD = ("balanced_accuracy", "macro_f1", "micro_f1")


@dataclass(frozen=True)
class Goal:
    """Targets are in the user's units here, and ``outputs`` are a model's own."""

    task: Task
    num_outputs: int
    metric: str
    own_metric: Callable[[Tensor, Tensor], Any] | None
    class_weight: Tensor | None
    positive: int
    has_rare_class: bool
    units: tuple[Tensor, Tensor] | None

    @classmethod
    def of(
        cls,
        task: Task,
        train: Tensor,
        num_outputs: int,
        metric: Metric | None,
        class_weight: object,
        ranking: bool,
    ) -> "Goal":
        if callable(metric):
            name = getattr(metric, "__name__", type(metric).__name__)
        else:
            name = task.default_metric(train, num_outputs, ranking) if metric is None else metric
            if not isinstance(name, str) or name not in task.metrics:
                raise ValueError(
                    f"metric={metric!r} does not fit task={task.name!r}. Use one of "
                    f"{', '.join(map(repr, task.metrics))}, or a function"
                )
        return cls(
            task,
            num_outputs,
            name,
            metric if callable(metric) else None,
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
        return outputs.double() * self.units[1] + self.units[0]

    @property
    def has_threshold(self) -> bool:
        """Accuracy is best served by the likeliest class, and so keeps its usual meaning."""
        if self.task is CLASSIFICATION:
            return self.num_outputs == 2 and not self._is("accuracy", "micro_f1")
        return self.task.has_probabilities and not self._is("accuracy")

    def threshold(self, estimates: Tensor, y: Tensor) -> Threshold:
        if not self.has_threshold:
            return None
        return self.task.tune_threshold(
            estimates, y, self.metric, self.positive, self.has_rare_class
        )

    def judge(self, outputs: Tensor, y: Tensor) -> dict[str, float | None]:
        """An epoch's record on the validation nodes."""
        estimates = self.estimates(outputs)
        threshold = self.threshold(estimates, y) if self._is(*_NEED_THRESHOLD) else None
        return {
            "val_score": self._score(self._outcome(estimates, y, threshold)),
            "val_accuracy": self.accuracy(outputs, y),
            "val_loss": float(self.task.loss(outputs, self.standardized(y))),
        }

    def merit(self, score: float | None) -> float:
        """The score in a form of which more is better."""
        if score is None or math.isnan(score):
            return -math.inf
        return -score if self._is("rmse") else score

    def noise(self, score: float, size: int) -> float:
        """A rough standard error: that of a share of ``size`` nodes. Other scales get none."""
        if self._is("rmse") or not 0 <= score <= 1:
            return 0.0
        return math.sqrt(score * (1 - score) / size)

    def can_judge(self, y: Tensor) -> bool:
        """Whether the metric can tell models apart on these labelled nodes."""
        if self._is("accuracy", "rmse"):
            return True
        targets = y.double().view(len(y), -1)
        lowest, highest = (
            targets.nan_to_num(math.inf).amin(0),
            targets.nan_to_num(-math.inf).amax(0),
        )
        return bool((lowest < highest).any())

    def accuracy(self, estimates: Tensor, y: Tensor) -> float | None:
        """The share of these labelled nodes whose likeliest class is theirs."""
        if self.task is not CLASSIFICATION or not len(y):
            return None
        return int((estimates.argmax(1) == y).sum()) / len(y)

    def scores(self, estimates: Tensor, y: Tensor, threshold: Threshold) -> dict[str, float]:
        """Every metric that is defined on these labelled nodes."""
        if not len(y):
            return {}
        outcome = self._outcome(estimates, y, threshold)
        names = self.task.reported_metrics(self.num_outputs)
        scores = {name: self.task.metrics[name](outcome) for name in names if name != self.metric}
        if self.own_metric is None or self.can_judge(y):
            scores = {self.metric: self._score(outcome)} | scores
        return {name: score for name, score in scores.items() if not math.isnan(score)}

    def _is(self, *names: str) -> bool:
        return self.own_metric is None and self.metric in names

    def _outcome(self, estimates: Tensor, y: Tensor, threshold: Threshold) -> Outcome:
        predictions = self.task.decide(estimates, threshold)
        return Outcome(y.numpy(), estimates.numpy(), predictions.numpy(), self.positive)

    def _score(self, outcome: Outcome) -> float:
        if self.own_metric is None:
            return self.task.metrics[self.metric](outcome)
        return float(self.own_metric(*map(torch.tensor, outcome[:2])))
