"""Any number of labels for each node."""

from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from pyg_dualgcn._backend.ops.faults import first_true
from pyg_dualgcn.tasks import metrics
from pyg_dualgcn.tasks.base import Task, Threshold, as_columns, checked_weights
from pyg_dualgcn.tasks.metrics import Counts, Metric, Outcome, by_column, from_counts, table

_OWN_THRESHOLD = 10  # Positive examples that a label needs for a threshold of its own.


def _counts(outcome: Outcome) -> Counts:
    actual, predicted = outcome.truth == 1, outcome.predictions & ~np.isnan(outcome.truth)
    return Counts((actual & predicted).sum(0), predicted.sum(0), actual.sum(0))


def _all_right(outcome: Outcome) -> float:
    return float(((outcome.truth == outcome.predictions) | np.isnan(outcome.truth)).all(1).mean())


class Multilabel(Task):
    name = "multilabel"
    metrics = table(
        metrics.accuracy(_all_right),
        from_counts("micro_f1", "micro-F1", metrics.micro_f1, _counts),
        from_counts("macro_f1", "macro-F1", metrics.macro_f1, _counts),
        Metric("roc_auc", "ROC AUC", by_column(metrics.roc_auc)),
        Metric("average_precision", "avg. precision", by_column(metrics.average_precision)),
    )

    def targets(self, y: object, num_nodes: int) -> Tensor:
        columns = as_columns(y, num_nodes, "0 and 1 for each label").float()
        return columns.masked_fill(columns == -1, torch.nan)

    def check_values(self, y: Tensor, num_outputs: int) -> None:
        if y.size(1) != num_outputs:
            raise ValueError(f"'y' has {y.size(1)} labels, and the model {num_outputs} outputs")
        if (position := first_true((y != 0) & (y != 1) & ~y.isnan())) is not None:
            raise ValueError(
                f"With task='multilabel', 'y' must hold 0 and 1, and NaN or -1 for unknown, but "
                f"y{position} is {float(y[tuple(position)]):g}"
            )

    def count_outputs(self, y: Tensor, num_classes: int | None) -> int:
        self.check_values(y, num_classes or y.size(1))
        if not ((y == 0).any(0) & (y == 1).any(0)).any():
            raise ValueError(
                "No label in 'y' is 0 for one node and 1 for another, so there is nothing to "
                "learn. -1 means unknown, so turn labels of -1 and +1 into 0 and 1, with y = y > 0"
            )
        return y.size(1)

    def strata(self, y: Tensor) -> Tensor:
        """A node's rarest label."""
        present = y == 1
        rarest = (present / present.sum(0).clamp(min=1)).argmax(1)
        return rarest.where(present.any(1), y.size(1)).where(self.known(y), -1)

    def loss(self, outputs: Tensor, y: Tensor, class_weight: Tensor | None = None) -> Tensor:
        known, targets = (~y.isnan()).to(outputs.dtype), y.nan_to_num().to(outputs.dtype)
        total = F.binary_cross_entropy_with_logits(
            outputs, targets, known, reduction="sum", pos_weight=class_weight
        )
        return total / known.sum().clamp(min=1)

    def activate(self, outputs: Tensor) -> Tensor:
        return outputs.sigmoid()

    def link(self, estimates: Tensor) -> Tensor:
        return estimates.clamp(1e-38, 1 - 1e-7).logit()

    def decide(self, estimates: Tensor, threshold: Threshold = None) -> Tensor:
        cuts = 0.5 if threshold is None else threshold
        return (estimates.cpu() > torch.tensor(cuts, dtype=torch.float64)).to(estimates.device)

    def default_metric(self, y: Tensor, num_outputs: int, ranking: bool) -> str:
        return "average_precision"

    def shown_metrics(self, num_outputs: int) -> list[str]:
        return [name for name in self.metrics if name != "accuracy"]

    def counts(self, outcome: Outcome) -> Counts:
        return _counts(outcome)

    def named(self, target: Tensor, names: list[str]) -> list[str]:
        flags = target.view(-1).tolist()
        return [name for name, flag in zip(names, flags, strict=True) if flag == 1]

    def class_weights(self, given: Any, y: Tensor, num_outputs: int) -> Tensor:
        """Of each label's positive examples."""
        positives, negatives = ((y == value).sum(0).clamp(min=1) for value in (1, 0))
        return checked_weights(given, negatives / positives)

    def has_threshold(self, num_outputs: int) -> bool:
        return True

    def tune_threshold(
        self, estimates: Tensor, y: Tensor, metric: Metric, positive: int, is_rare: bool
    ) -> Threshold:
        """The cut with the best micro-F1, or for a label with enough examples its own F1's."""
        truth, probabilities, known = (y == 1).numpy(), estimates.numpy(), ~y.isnan().numpy()
        cuts = [metrics.best_threshold(truth[known], probabilities[known])] * y.size(1)
        if metric.of_counts is not metrics.micro_f1:
            for label in np.flatnonzero(truth.sum(0) >= _OWN_THRESHOLD):
                rows = known[:, label]
                cuts[label] = metrics.best_threshold(truth[rows, label], probabilities[rows, label])
        return cuts

    def threshold_like(self, estimates: Tensor, y: Tensor) -> Threshold:
        pairs = zip(estimates.t().numpy(), self.shares(y, y.size(1)).tolist(), strict=True)
        return [metrics.threshold_for_share(column, share) for column, share in pairs]
