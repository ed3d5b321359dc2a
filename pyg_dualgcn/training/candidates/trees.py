"""Gradient boosting, by LightGBM, on a node's own and its neighbours' columns."""

import sys
import time
from collections.abc import Callable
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
_AMOUNT_BINS = 255  # The few largest amounts make most of the error, and need bins of their own.
# For skewed amounts with many zeros: the mean of their roots lies near their median, and Tweedie's
# loss aims at their mean. A link leads from a booster's score to the amount.
_SKEWED = {
    "square": {"objective": "regression", "reg_sqrt": True},
    "exp": {"objective": "tweedie", "tweedie_variance_power": 1.3},
}
_LINKS: dict[str, Callable[[Tensor], Tensor]] = {"square": lambda s: s * s.abs(), "exp": torch.exp}


def _threads() -> int:
    # On Linux, LightGBM uses the OpenMP that torch has loaded. On macOS each brings its own, and
    # the two can crash once both start threads.
    return 1 if sys.platform == "darwin" else torch.get_num_threads()


def _lightgbm() -> Any:
    require("trees")
    try:
        import lightgbm
    except OSError as error:
        raise ImportError(
            f"LightGBM cannot load a library. On macOS, run: brew install libomp ({error})"
        ) from None
    return lightgbm


class TreeModel(ColumnModel):
    def __init__(
        self,
        columns: list[Any],
        texts: list[str],
        num_outputs: int,
        link: str | None = None,
        zero: list[float] | None = None,
    ) -> None:
        """``texts`` are models in LightGBM's own text format. With a ``link``, they count from
        ``zero``, the standardised amount 0."""
        super().__init__(columns)
        self.texts, self.num_outputs, self.link, self.zero = texts, num_outputs, link, zero

    @cached_property
    def boosters(self) -> list[Any]:
        lightgbm = _lightgbm()
        # Loading takes no number of threads, but keeps to that of the last call.
        settings = {"num_threads": _threads(), "verbosity": -1}
        lightgbm.Dataset(np.zeros((1, 1)), params=settings).construct()
        return [lightgbm.Booster(model_str=text) for text in self.texts]

    def _predict(self, rows: Tensor, **options: bool) -> Tensor:
        parts = [b.predict(rows.numpy(), num_threads=_threads(), **options) for b in self.boosters]
        return torch.from_numpy(np.column_stack(parts)).float()

    def rows_to_outputs(self, table: ColumnTable, nodes: Tensor) -> Tensor:
        scores = self._predict(table.columns[nodes], raw_score=True)
        if self.link is not None:
            return _LINKS[self.link](scores) + torch.tensor(self.zero)
        return F.pad(scores, (self.num_outputs - scores.size(1), 0))  # Two classes have one score.

    def row_terms(self, table: ColumnTable, node: int, vector: Tensor) -> tuple[Tensor, None]:
        rows = table.columns[node : node + 1]
        terms = self._predict(rows, pred_contrib=True).view(-1, rows.size(1) + 1)
        shap, usual = terms[:, :-1], terms[:, -1:]
        if self.link is not None:  # The columns share what the link makes of their sum.
            link, total = _LINKS[self.link], shap.sum(1, keepdim=True)
            shap = shap * ((link(usual + total) - link(usual)) / total).nan_to_num()
        return vector[-len(shap) :] @ shap, None

    def description(self) -> dict[str, Any]:
        arguments = [self.columns.arguments(), self.texts, self.num_outputs, self.link, self.zero]
        return {"kind": "trees", "arguments": arguments}


@dataclass(frozen=True)
class Trees:
    hops: int = 2
    rounds: tuple[int, ...] | None = None  # For each booster. By default, validation chooses.
    link: str | None = None  # For amounts that are never negative.
    is_random: bool = False  # Each cut is the best of a few random ones.
    recipe, model_class = None, TreeModel

    @property
    def name(self) -> str:
        name = "randomised trees" if self.is_random else "trees"
        return name if self.link is None else f"{name} for skewed amounts"

    def obstacle(self, problem: Problem) -> str | None:
        if not is_installed("trees"):
            return "it needs lightgbm, from the extra 'trees'"
        try:
            _lightgbm()
        except ImportError as error:
            return str(error)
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
        zero = None if self.link is None else goal.standardized(torch.zeros(count)).tolist()
        texts = [self._boost(problem, table.columns, output, controls) for output in range(count)]
        model = TreeModel(columns.arguments(), texts, goal.num_outputs, self.link, zero)
        model.columns = columns
        return TrainingRun.in_one_go(
            self, problem, model, partial(model.rows_to_outputs, table), start
        )

    def _boost(self, problem: Problem, x: Tensor, output: int, controls: Controls) -> str:
        lightgbm, goal, task = _lightgbm(), problem.goal, problem.goal.task
        settings = _SETTINGS | {"seed": problem.seed % 2**31, "num_threads": _threads()}
        if task.has_probabilities:
            settings["objective"] = "binary"
        else:
            loss = "l1" if goal.metric.name == "mae" else "l2"
            settings |= {"objective": loss, "metric": loss}
            settings |= {"max_bin": _AMOUNT_BINS} if self.link or loss == "l1" else {}
        if task.is_single_label and goal.num_outputs > 2:
            settings |= {"objective": "multiclass", "num_class": goal.num_outputs}
        settings |= {} if self.link is None else _SKEWED[self.link]
        settings["extra_trees"] = self.is_random
        settings["min_data_in_leaf"] = min(max(int(problem.labels_a_class) // 3, 1), 20)

        def dataset(labels: Tensor) -> Any:
            y = goal.standardized(labels)
            if self.link is not None and goal.units is not None:
                y = (labels / goal.units[1]).float()
            y = y.view(len(x), -1)[:, output : output + 1]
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
