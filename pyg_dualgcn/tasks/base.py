"""What every task answers."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, TypeAlias

import torch
from torch import Tensor

from pyg_dualgcn._backend.messages import argument
from pyg_dualgcn.tasks.metrics import Counts, Metric, Outcome

Threshold: TypeAlias = float | list[float] | None

RARE = 0.1  # A class with a smaller share of the labels is rare.


class Task(ABC):
    """It holds no state. ``outputs`` are a model's, with a row for each node.

    The defaults are for a ``y`` with a column for each output.
    """

    name: ClassVar[str]
    metrics: ClassVar[dict[str, Metric]]
    unknown: ClassVar[float] = torch.nan  # What stands in `y` for a target that is not known.
    has_probabilities: ClassVar[bool] = True
    is_single_label: ClassVar[bool] = False  # The outputs share one softmax.

    @abstractmethod
    def targets(self, y: object, num_nodes: int) -> Tensor:
        """``y`` in the form that the other methods take. No value decides anything here."""

    def known(self, y: Tensor) -> Tensor:
        """The nodes that have any target."""
        return ~y.isnan().all(1)

    def under(self, y: Tensor, mask: Tensor) -> Tensor:
        """``y``, unknown outside the mask."""
        return torch.where(mask.view(-1, *[1] * (y.dim() - 1)), y, self.unknown)

    @abstractmethod
    def check_values(self, y: Tensor, num_outputs: int) -> None:
        """Refuse what is no target of this kind."""

    @abstractmethod
    def count_outputs(self, y: Tensor, num_classes: int | None) -> int:
        """The width of a model for ``y``. Refuses targets from which nothing can be learnt."""

    @abstractmethod
    def strata(self, y: Tensor) -> Tensor:
        """A group for each node, which a drawn split divides evenly, or -1 if it has no target."""

    @abstractmethod
    def loss(self, outputs: Tensor, y: Tensor, class_weight: Tensor | None = None) -> Tensor:
        """The mean over the known targets."""

    def for_metric(self, metric: Metric) -> "Task":
        """The same task, with the loss that suits this metric."""
        return self

    def best_constant(self, y: Tensor, num_outputs: int) -> Tensor:
        """The outputs with the least loss, if they must be the same for every node."""
        return self.link(self.shares(y, num_outputs)).clamp(-20, 20)

    @abstractmethod
    def activate(self, outputs: Tensor) -> Tensor:
        """The estimates: probabilities, or values."""

    @abstractmethod
    def link(self, estimates: Tensor) -> Tensor:
        """The inverse of ``activate``."""

    @abstractmethod
    def decide(self, estimates: Tensor, threshold: Threshold = None) -> Tensor:
        """The predictions."""

    def encode(self, y: Tensor, num_outputs: int) -> Tensor:
        """The estimates that ``y`` stands for, with NaN where it is unknown."""
        return y

    @abstractmethod
    def default_metric(self, y: Tensor, num_outputs: int, ranking: bool) -> str: ...

    def reported_metrics(self, num_outputs: int) -> list[str]:
        return list(self.metrics)

    def shown_metrics(self, num_outputs: int) -> list[str]:
        """Those that a table of scores has room for."""
        return self.reported_metrics(num_outputs)

    def counts(self, outcome: Outcome) -> Counts | None:
        """For each class or label, if the task has any."""
        return None

    def accuracy(self, estimates: Tensor, y: Tensor, threshold: Threshold = None) -> float | None:
        """The share of these labelled nodes that are given their class, if they have one."""
        return None

    def loss_terms(self, num_outputs: int) -> int:
        """The number of terms over which a node's loss is the mean."""
        return num_outputs

    def labels_a_class(self, y: Tensor) -> float:
        """On average. A task without classes counts as having two."""
        return int(self.known(y).sum()) / 2

    def doubt(self, estimates: Tensor, y: Tensor) -> Tensor:
        """For each node, how far its worst target is from the estimates."""
        errors, units = (estimates - y).abs().nan_to_num(), self.units(y)
        return (errors if units is None else errors / units[1]).amax(1)

    def main_output(self, estimates: Tensor, prediction: Tensor) -> int:
        """Of one node's outputs, the one that an explanation is about."""
        return int(estimates.argmax()) if self.has_probabilities else 0

    def output_gradient(self, estimates: Tensor, output: int) -> Tensor:
        """That of one output's log-odds, or amount, by all of a node's outputs."""
        return torch.zeros_like(estimates).index_fill(0, torch.tensor(output), 1)

    def named(self, target: Tensor, names: list[str]) -> Any:
        """One node's target as a person would write it."""
        return target.tolist()

    def class_weights(self, given: Any, y: Tensor, num_outputs: int) -> Tensor:
        raise ValueError(
            f"{argument('class_weight')} does not apply to {argument('task', self.name)}"
        )

    def positive_class(self, y: Tensor, num_outputs: int) -> int:
        return 1

    def units(self, y: Tensor) -> tuple[Tensor, Tensor] | None:
        """The centre and spread that training takes out of the targets, if any."""
        return None

    def has_threshold(self, num_outputs: int) -> bool:
        return False

    def tune_threshold(
        self, estimates: Tensor, y: Tensor, metric: Metric, positive: int, is_rare: bool
    ) -> Threshold:
        """The threshold for ``decide`` that suits these labelled nodes."""
        return None

    def threshold_like(self, estimates: Tensor, y: Tensor) -> Threshold:
        """The threshold that flags the same share of these estimates as is positive in ``y``."""
        return None

    def shares(self, y: Tensor, num_outputs: int) -> Tensor:
        """Each output's mean target."""
        return self.encode(y[self.known(y)], num_outputs).nanmean(0).nan_to_num()


def as_columns(y: object, num_nodes: int, meaning: str) -> Tensor:
    if not isinstance(y, Tensor) or y.is_complex():
        raise TypeError(f"'y' must be a Tensor of {meaning} (got {type(y).__name__})")
    if y.dim() not in (1, 2) or len(y) != num_nodes:
        raise ValueError(
            f"'y' must have a row for each of {num_nodes} nodes, of {meaning} (got shape "
            f"{list(y.shape)}). Graph-level targets are not supported"
        )
    return y.unsqueeze(1) if y.dim() == 1 else y


def has_targets(y: object, num_nodes: int) -> Tensor:
    """``Task.known``, before the task is."""
    columns = as_columns(y, num_nodes, "classes, labels or amounts").detach().cpu()
    return ~(columns.isnan() if columns.is_floating_point() else columns.long() == -1).all(1)


def checked_weights(given: Any, balanced: Tensor) -> Tensor:
    """A weight for each class, from ``"balanced"``, a sequence, or a dict by class."""
    size = len(balanced)
    if isinstance(given, str) and given == "balanced":
        return balanced.float()
    listed = given
    if isinstance(given, dict) and set(given) <= set(range(size)):
        listed = [given.get(label, 1.0) for label in range(size)]
    try:
        weights = torch.as_tensor(listed, dtype=torch.float32).cpu()
    except (TypeError, ValueError, RuntimeError):
        weights = torch.empty(0)
    if weights.shape != (size,) or not (weights.isfinite() & (weights > 0)).all():
        raise ValueError(
            f"'class_weight' must be 'balanced', or a number above 0 for each of {size} classes, "
            f"as a list or a dict (got {given!r})"
        )
    return weights
