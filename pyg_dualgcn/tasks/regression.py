"""One or several amounts for each node."""

import math
from functools import partial

import numpy as np
import torch
from torch import Tensor

from pyg_dualgcn._backend.aliases import Array
from pyg_dualgcn._backend.ops.backend import widest_float
from pyg_dualgcn._backend.ops.faults import first_true
from pyg_dualgcn.tasks.base import Task, Threshold, as_columns
from pyg_dualgcn.tasks.metrics import Metric, by_column, table

# A mean error is in the targets' units.
_error = partial(
    Metric, higher_is_better=False, is_share=False, is_macro=False, needs_variety=False
)


def _r2(truth: Array, values: Array) -> float:
    if not np.ptp(truth):
        return math.nan
    return float(1 - np.square(truth - values).mean() / truth.var())


class Regression(Task):
    name, has_probabilities = "regression", False
    penalty = staticmethod(torch.square)  # Of each error.
    metrics = table(
        Metric("r2", "R²", by_column(_r2), is_share=False, is_macro=False),
        _error("rmse", "RMSE", by_column(lambda y, guess: math.sqrt(np.square(y - guess).mean()))),
        _error("mae", "MAE", by_column(lambda y, guess: float(abs(y - guess).mean()))),
    )

    def targets(self, y: object, num_nodes: int) -> Tensor:
        """An integer ``y`` has no NaN, so its -1 means unknown, as in the other tasks."""
        columns = as_columns(y, num_nodes, "numbers, with NaN for unknown")
        values = columns.to(widest_float(columns.device))
        if columns.is_floating_point():
            return values
        return values.masked_fill(columns.long() == -1, torch.nan)

    def check_values(self, y: Tensor, num_outputs: int) -> None:
        if y.size(1) != num_outputs:
            raise ValueError(f"'y' has {y.size(1)} targets, and the model {num_outputs} outputs")
        if (position := first_true(y.isinf())) is not None:
            raise ValueError(
                f"'y' is infinite at node {position[0]}. Correct it, or mark it unknown with NaN"
            )

    def count_outputs(self, y: Tensor, num_classes: int | None) -> int:
        if num_classes is not None:
            raise ValueError("'num_classes' does not apply to task='regression'. Leave it out")
        self.check_values(y, y.size(1))
        return y.size(1)

    def strata(self, y: Tensor) -> Tensor:
        return self.known(y).long() - 1

    def loss(self, outputs: Tensor, y: Tensor, class_weight: Tensor | None = None) -> Tensor:
        known = ~y.isnan()
        errors = (outputs - y.nan_to_num().to(outputs.dtype)) * known
        return self.penalty(errors).sum() / known.sum().clamp(min=1)

    def for_metric(self, metric: Metric) -> Task:
        return MedianRegression() if metric is self.metrics["mae"] else self

    def activate(self, outputs: Tensor) -> Tensor:
        return outputs

    def link(self, estimates: Tensor) -> Tensor:
        return estimates

    def decide(self, estimates: Tensor, threshold: Threshold = None) -> Tensor:
        return estimates

    def default_metric(self, y: Tensor, num_outputs: int, ranking: bool) -> str:
        return "r2"

    def units(self, y: Tensor) -> tuple[Tensor, Tensor]:
        columns = [column[~column.isnan()] for column in y.t()]
        for number, column in enumerate(columns):
            if len(column.unique()) < 2:
                raise ValueError(
                    f"Target {number} of 'y' is constant or unknown on all training nodes, so "
                    f"there is nothing to learn. Give it at least two values, or leave it out"
                )
        centre = torch.stack([column.mean() for column in columns])
        return centre, torch.stack([column.std(correction=0) for column in columns])


class MedianRegression(Regression):
    """The absolute error is least at the median, which for skewed amounts is far from the mean."""

    penalty = staticmethod(torch.abs)

    def best_constant(self, y: Tensor, num_outputs: int) -> Tensor:
        return y.nanmedian(0).values
