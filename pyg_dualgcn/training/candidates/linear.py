"""A linear model on a node's own and its neighbours' columns."""

import math
import time
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import torch
from torch import Tensor

from pyg_dualgcn._backend.ops.features import as_tensor
from pyg_dualgcn._backend.ops.matrix import Features
from pyg_dualgcn.tasks.calibration import fit_temperature
from pyg_dualgcn.training.candidates.base import TrainingRun
from pyg_dualgcn.training.candidates.columns import (
    ColumnModel,
    ColumnTable,
    columns_of,
    size_obstacle,
)
from pyg_dualgcn.training.data.problem import Problem
from pyg_dualgcn.training.network.loop import Controls

_LBFGS: dict[str, Any] = {
    "max_iter": 40,  # For each penalty. Each starts from the last one's weights.
    "tolerance_change": 1e-6,
    "history_size": 10,
    "line_search_fn": "strong_wolfe",
}


class LinearModel(ColumnModel):
    def __init__(self, columns: list[Any], widths: list[int], num_outputs: int) -> None:
        """``widths`` are those of the table, and of the features if the table has them cut."""
        super().__init__(columns)
        self.weights = torch.nn.ParameterList(torch.zeros(each, num_outputs) for each in widths)
        self.bias = torch.nn.Parameter(torch.zeros(num_outputs))

    def inputs(self, table: ColumnTable, nodes: Tensor) -> list[Features]:
        uncut = [table.features[nodes.numpy()]] if len(self.weights) > 1 else []
        return [table.columns[nodes], *uncut]

    def forward(self, inputs: list[Features]) -> Tensor:
        # With a few outputs, BLAS is up to ten times as quick on weights in column-major order.
        weights = (weight.T.contiguous().T for weight in self.weights)
        return sum((x.matmul(w) for x, w in zip(inputs, weights, strict=True)), self.bias)

    @torch.no_grad()
    def rows_to_outputs(self, table: ColumnTable, nodes: Tensor) -> Tensor:
        return self.forward(self.inputs(table, nodes))

    @torch.no_grad()
    def row_terms(
        self, table: ColumnTable, node: int, vector: Tensor
    ) -> tuple[Tensor, Tensor | None]:
        pairs = zip(self.inputs(table, torch.tensor([node])), self.weights, strict=True)
        of_table, *uncut = (as_tensor(x)[0] * (weight @ vector) for x, weight in pairs)
        return of_table, uncut[0] if uncut else None

    def description(self) -> dict[str, Any]:
        widths = [len(weight) for weight in self.weights]
        return {"kind": "linear", "arguments": [self.columns.arguments(), widths, len(self.bias)]}


@dataclass(frozen=True)
class Linear:
    """Validation chooses among the L2 ``penalties``, which weigh against the sum of the losses."""

    hops: int = 2
    penalties: tuple[float, ...] = (10.0, 3.0, 1.0, 0.3, 0.1, 0.03, 0.01)
    by_loss: bool = False  # Judge penalties by the calibrated loss, which is steadier than a score.
    name, recipe, model_class = "linear", None, LinearModel

    def obstacle(self, problem: Problem) -> str | None:
        return size_obstacle(problem, self.hops)

    def without_validation(self, run: TrainingRun) -> "Linear":
        return replace(self, penalties=run.history[0]["penalties"])

    def fit(self, problem: Problem, controls: Controls) -> TrainingRun:
        start, goal = time.perf_counter(), problem.goal
        columns, table = columns_of(problem, self.hops)
        widths = [table.columns.size(1), *([] if columns.directions is None else [columns.width])]
        model = LinearModel(columns.arguments(), widths, goal.num_outputs)
        model.columns, nodes = columns, problem.labelled.nonzero()[:, 0]
        inputs, y = model.inputs(table, nodes), goal.standardized(problem.labels.train[nodes])
        terms = len(nodes) * goal.task.loss_terms(goal.num_outputs)

        def loss(penalty: float) -> Tensor:
            model.zero_grad()
            size = sum(weight.square().sum() for weight in model.weights)
            total = terms * goal.task.loss(model(inputs), y, goal.class_weight) + penalty / 2 * size
            (total / len(nodes)).backward()
            return total.detach() / len(nodes)

        best_merit = -math.inf
        for step, penalty in enumerate(self.penalties):
            torch.optim.LBFGS(model.parameters(), **_LBFGS).step(partial(loss, penalty))
            run = TrainingRun.in_one_go(
                self, problem, model, partial(model.rows_to_outputs, table), start
            )
            merit = -_calibrated_loss(run) if self.by_loss else run.merit
            # Of equal scores, the weaker penalty: a strong one only shrinks the outputs.
            if step == 0 or merit >= best_merit:
                best, best_merit, best_step = run, merit, step
                state = {name: each.detach().clone() for name, each in model.named_parameters()}
            if step >= best_step + (1 if self.by_loss else 2) or controls.is_late():
                break
        model.load_state_dict(state, strict=False)
        model.zero_grad()
        best.history[0]["penalties"] = self.penalties[: best_step + 1]
        return replace(best, seconds=run.seconds)


def _calibrated_loss(run: TrainingRun) -> float:
    if run.val_outputs is None:
        return 0.0
    goal, outputs, (_, y) = run.problem.goal, run.val_outputs, run.problem.validation()
    outputs = outputs / fit_temperature(goal.task, outputs, y, goal.class_weight)
    return float(goal.task.loss(outputs, goal.standardized(y), goal.class_weight))
