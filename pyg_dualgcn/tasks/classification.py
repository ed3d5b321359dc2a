"""One class for each node."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from pyg_dualgcn._backend.aliases import Array
from pyg_dualgcn._backend.arguments import check_int
from pyg_dualgcn._backend.messages import argument
from pyg_dualgcn._backend.ops.backend import is_transformed
from pyg_dualgcn._backend.ops.faults import first_true
from pyg_dualgcn.tasks import metrics
from pyg_dualgcn.tasks.base import RARE, Task, Threshold, checked_weights
from pyg_dualgcn.tasks.metrics import Counts, Metric, Outcome, from_counts, table

_SUPPORTED = "one integer class for each node, with -1 for unlabelled nodes"
_RANKING = ("roc_auc", "average_precision")
_FEW_CLASSES = 20  # So few are never taken for ids.


def _accuracy(outcome: Outcome) -> float:
    return float((outcome.truth == outcome.predictions).mean())


def _counts(outcome: Outcome) -> Counts:
    truth, predictions = outcome.truth, outcome.predictions
    size = max(outcome.estimates.shape[1], truth.max(initial=0) + 1)
    groups = (truth[truth == predictions], predictions, truth)
    return Counts(*(np.bincount(group, minlength=size) for group in groups))


def _ranking(score: Callable[[Array, Array], float]) -> Callable[[Outcome], float]:
    """Of the positive class, or else the mean of each class against the rest."""

    def metric(outcome: Outcome) -> float:
        size = outcome.estimates.shape[1]
        classes = [outcome.positive] if size == 2 else range(size)
        return metrics.mean_defined(
            [score(outcome.truth == label, outcome.estimates[:, label]) for label in classes]
        )

    return metric


class Classification(Task):
    name, unknown, is_single_label = "classification", -1, True
    metrics = table(
        metrics.accuracy(_accuracy),
        from_counts("balanced_accuracy", "balanced acc.", metrics.balanced_accuracy, _counts),
        from_counts("macro_f1", "macro-F1", metrics.macro_f1, _counts),
        Metric("micro_f1", "micro-F1", _accuracy, is_macro=False, allows_threshold=False),
        Metric("roc_auc", "ROC AUC", _ranking(metrics.roc_auc)),
        Metric("average_precision", "avg. precision", _ranking(metrics.average_precision)),
    )

    def targets(self, y: object, num_nodes: int) -> Tensor:
        if not isinstance(y, Tensor) or y.is_complex():
            raise TypeError(f"'y' must be a Tensor of {_SUPPORTED} (got {type(y).__name__})")
        if y.shape not in ((num_nodes,), (num_nodes, 1)):
            raise ValueError(
                f"'y' must have shape [{num_nodes}], {_SUPPORTED} (got {list(y.shape)}). "
                f"Multi-label targets need task='multilabel'; convert one-hot rows with "
                f"y.argmax(1). Graph-level targets are not supported"
            )
        if y.is_floating_point():
            y = y.nan_to_num(-1)
            if not is_transformed() and y.frac().any():
                raise ValueError(f"'y' must hold {_SUPPORTED}. Fractions need task='regression'")
        return y.reshape(num_nodes).long()

    def known(self, y: Tensor) -> Tensor:
        return y >= 0

    def check_values(self, y: Tensor, num_outputs: int) -> None:
        if (position := first_true((y < -1) | (y >= num_outputs))) is not None:
            raise ValueError(
                f"'y' has label {int(y[position[0]])} at node {position[0]}. Number the classes "
                f"from 0 to {num_outputs - 1}, and mark unlabelled nodes with -1. For amounts, "
                f"pass task='regression'"
            )

    def count_outputs(self, y: Tensor, num_classes: int | None) -> int:
        self.check_values(y, check_int("num_classes", num_classes or max(len(y), 1000)))
        labels = y[y >= 0]
        distinct, width = len(labels.unique()), int(labels.max()) + 1
        if distinct == 1:
            raise ValueError(
                f"Every label in 'y' is {width - 1}, and training needs at least two classes. "
                f"-1 means unlabelled, so turn labels of -1 and +1 into 0 and 1, with y = y > 0"
            )
        is_ids = distinct > max(len(labels) / 2, _FEW_CLASSES) and width > len(y) / 2
        if is_ids and num_classes is None:
            raise ValueError(
                f"'y' has {distinct:,} classes among {len(labels):,} labels, nearly one for each "
                f"node, as ids would. For amounts, pass {argument('task', 'regression')}. If they "
                f"really are classes, pass num_classes="
            )
        return num_classes or width

    def strata(self, y: Tensor) -> Tensor:
        return y

    def loss(self, outputs: Tensor, y: Tensor, class_weight: Tensor | None = None) -> Tensor:
        return F.cross_entropy(outputs, y, class_weight, ignore_index=-1)

    def activate(self, outputs: Tensor) -> Tensor:
        return outputs.softmax(1)

    def link(self, estimates: Tensor) -> Tensor:
        return estimates.clamp(min=1e-38).log()

    def decide(self, estimates: Tensor, threshold: Threshold = None) -> Tensor:
        """A threshold is for the probability of class 1, out of two."""
        if isinstance(threshold, float):
            return (estimates[:, 1].cpu().double() > threshold).to(estimates.device, torch.long)
        return estimates.argmax(1)

    def encode(self, y: Tensor, num_outputs: int) -> Tensor:
        rows = torch.zeros(len(y), num_outputs).scatter_(1, y.clamp(min=0).unsqueeze(1), 1.0)
        return rows.masked_fill_((y < 0).unsqueeze(1), torch.nan)

    def shares(self, y: Tensor, num_outputs: int) -> Tensor:
        counts = y[y >= 0].bincount(minlength=num_outputs).float()
        return counts / counts.sum()

    def default_metric(self, y: Tensor, num_outputs: int, ranking: bool) -> str:
        if num_outputs != 2 or not ranking:
            return "accuracy"
        return "average_precision" if self.shares(y, 2).min() < RARE else "roc_auc"

    def reported_metrics(self, num_outputs: int) -> list[str]:
        """Ranking sorts the nodes once for each class, so beyond two it is done on request."""
        return [name for name in self.metrics if num_outputs == 2 or name not in _RANKING]

    def shown_metrics(self, num_outputs: int) -> list[str]:
        return ["accuracy", "macro_f1", *(_RANKING if num_outputs == 2 else ())]

    def counts(self, outcome: Outcome) -> Counts:
        return _counts(outcome)

    def accuracy(self, estimates: Tensor, y: Tensor, threshold: Threshold = None) -> float | None:
        return int((self.decide(estimates, threshold) == y).sum()) / len(y) if len(y) else None

    def loss_terms(self, num_outputs: int) -> int:
        return 1

    def labels_a_class(self, y: Tensor) -> float:
        labels = y[y >= 0]
        return len(labels) / len(labels.unique())

    def doubt(self, estimates: Tensor, y: Tensor) -> Tensor:
        return 1 - estimates.gather(1, y[:, None])[:, 0]

    def main_output(self, estimates: Tensor, prediction: Tensor) -> int:
        return int(prediction)

    def output_gradient(self, estimates: Tensor, output: int) -> Tensor:
        others = estimates.clamp(min=1e-300).index_fill(0, torch.tensor(output), 0)
        return super().output_gradient(estimates, output) - others / others.sum()

    def named(self, target: Tensor, names: list[str]) -> str:
        return names[int(target)] if int(target) < len(names) else str(int(target))

    def class_weights(self, given: Any, y: Tensor, num_outputs: int) -> Tensor:
        shares = self.shares(y, num_outputs)
        return checked_weights(given, (1 / (shares * shares.count_nonzero())).where(shares > 0, 1))

    def positive_class(self, y: Tensor, num_outputs: int) -> int:
        """Classes read from a table are in alphabetical order, so the rare one may come first."""
        return 0 if num_outputs == 2 and self.shares(y, 2)[0] < 1 / 3 else 1

    def has_threshold(self, num_outputs: int) -> bool:
        return num_outputs == 2

    def tune_threshold(
        self, estimates: Tensor, y: Tensor, metric: Metric, positive: int, is_rare: bool
    ) -> Threshold:
        score = metric.of_counts or (metrics.positive_f1 if is_rare else metrics.macro_f1)
        second = estimates[:, 1].double().numpy()
        if positive == 1:
            return metrics.best_threshold(y.numpy() == 1, second, score)
        return 1 - metrics.best_threshold(y.numpy() == 0, 1 - second, score)

    def threshold_like(self, estimates: Tensor, y: Tensor) -> Threshold:
        return metrics.threshold_for_share(estimates[:, 1].numpy(), float(self.shares(y, 2)[1]))
