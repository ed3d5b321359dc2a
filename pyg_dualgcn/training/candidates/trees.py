"""Gradient boosting, by LightGBM, on a node's own and its neighbours' columns."""

import sys
import time
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from pyg_dualgcn._backend.extras import is_installed, require
from pyg_dualgcn.training.candidates.base import TrainingRun
from pyg_dualgcn.training.candidates.columns import (
    ColumnModel,
    ColumnTable,
    columns_of,
    size_obstacle,
)
from pyg_dualgcn.training.data.problem import Problem
from pyg_dualgcn.training.network.loop import Controls

_SETTINGS: dict[str, Any] = {
    "learning_rate": 0.06,
    "num_leaves": 15,
    "feature_fraction": 0.3,
    "lambda_l2": 1.0,
    "max_bin": 63,
    "deterministic": True,
    "force_col_wise": True,
    "verbosity": -1,
}
_MAX_ROUNDS, _USUAL_ROUNDS, _PATIENCE = 1000, 150, 25
_MAX_OUTPUTS = 100  # Each gets trees of its own.


def _threads() -> int:
    # On Linux, LightGBM uses the OpenMP that torch has loaded. On macOS each brings its own, and
    # the two can crash once both start threads.
    return 1 if sys.platform == "darwin" else torch.get_num_threads()


class TreeModel(ColumnModel):
    def __init__(self, columns: list[Any], texts: list[str], num_outputs: int) -> None:
        """``texts`` are models in LightGBM's own text format."""
        super().__init__(columns)
        self.texts, self.num_outputs = texts, num_outputs

    @cached_property
    def boosters(self) -> list[Any]:
        require("trees")
        import lightgbm

        return [lightgbm.Booster(model_str=text) for text in self.texts]

    def _predict(self, rows: Tensor, **options: bool) -> Tensor:
        parts = [b.predict(rows.numpy(), num_threads=_threads(), **options) for b in self.boosters]
        return torch.from_numpy(np.column_stack(parts)).float()

    def rows_to_outputs(self, table: ColumnTable, nodes: Tensor) -> Tensor:
        scores = self._predict(table.columns[nodes], raw_score=True)
        return F.pad(scores, (self.num_outputs - scores.size(1), 0))  # Two classes have one score.

    def row_terms(self, table: ColumnTable, node: int, vector: Tensor) -> tuple[Tensor, None]:
        rows = table.columns[node : node + 1]
        shap = self._predict(rows, pred_contrib=True).view(-1, rows.size(1) + 1)[:, :-1]
        return vector[-len(shap) :] @ shap, None

    def description(self) -> dict[str, Any]:
        arguments = [self.columns.arguments(), self.texts, self.num_outputs]
        return {"kind": "trees", "arguments": arguments}


@dataclass(frozen=True)
class Trees:
    hops: int = 2
    rounds: tuple[int, ...] | None = None  # For each booster. By default, validation chooses.
    name, recipe, model_class = "trees", None, TreeModel

    def obstacle(self, problem: Problem) -> str | None:
        if not is_installed("trees"):
            return "it needs lightgbm, from the extra 'trees'"
        if problem.goal.num_outputs > _MAX_OUTPUTS:
            return f"there are more than {_MAX_OUTPUTS} outputs"
        return size_obstacle(problem, self.hops)

    def without_validation(self, run: TrainingRun) -> "Trees":
        assert isinstance(run.model, TreeModel)
        return replace(self, rounds=tuple(b.current_iteration() for b in run.model.boosters))

    def fit(self, problem: Problem, controls: Controls) -> TrainingRun:
        start, goal = time.perf_counter(), problem.goal
        columns, table = columns_of(problem, self.hops)
        count = 1 if goal.task.is_single_label else goal.num_outputs
        texts = [self._boost(problem, table.columns, output, controls) for output in range(count)]
        model = TreeModel(columns.arguments(), texts, goal.num_outputs)
        model.columns = columns
        return TrainingRun.in_one_go(
            self, problem, model, partial(model.rows_to_outputs, table), start
        )

    def _boost(self, problem: Problem, x: Tensor, output: int, controls: Controls) -> str:
        import lightgbm

        goal, task = problem.goal, problem.goal.task
        settings = _SETTINGS | {"seed": problem.seed % 2**31, "num_threads": _threads()}
        settings["objective"] = "binary" if task.has_probabilities else "regression"
        if task.is_single_label and goal.num_outputs > 2:
            settings |= {"objective": "multiclass", "num_class": goal.num_outputs}
        settings["min_data_in_leaf"] = min(max(int(problem.labels_a_class) // 3, 1), 20)

        def dataset(labels: Tensor) -> Any:
            y = goal.standardized(labels).view(len(x), -1)[:, output : output + 1]
            is_known = task.known(y).view(-1)
            y, weights = y[is_known, 0], goal.class_weight
            if weights is not None:
                weights = weights[y] if task.is_single_label else weights[output] ** y
            weight = None if weights is None else weights.numpy()
            return lightgbm.Dataset(x[is_known].numpy(), y.numpy(), weight=weight)

        def stop_when_late(state: Any) -> None:
            if controls.is_late():
                raise lightgbm.EarlyStopException(state.iteration, [])

        train, *val = (dataset(each) for each in problem.labels if each is not None)
        if not len(train.label):  # A label that is unknown on every training node.
            train = lightgbm.Dataset(x[:2].numpy(), np.arange(2))
        val = [each for each in val if len(each.label)]
        rounds = self.rounds[output] if self.rounds else _MAX_ROUNDS if val else _USUAL_ROUNDS
        settings["early_stopping_round"] = (controls.patience or _PATIENCE) if val else 0
        booster = lightgbm.train(settings, train, max(rounds, 1), val, callbacks=[stop_when_late])
        return str(booster.model_to_string())
