"""The same guess for every node: the mean of the training targets, or under MAE their median."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch_geometric.data import Data

from pyg_dualgcn._backend.distributed import Ranks
from pyg_dualgcn.training.candidates.base import Keeps, TrainingRun
from pyg_dualgcn.training.data.problem import Problem
from pyg_dualgcn.training.network.attribution import Terms
from pyg_dualgcn.training.network.loop import Controls


class ConstantModel(torch.nn.Module):
    keeps: Keeps = "nothing"

    def __init__(self, row: list[float]) -> None:
        super().__init__()
        self.row = row

    def outputs(self, data: Data, ranks: Ranks | None = None) -> Tensor:
        return torch.tensor(self.row).repeat(data.num_nodes, 1)

    def attribution(self, data: Data) -> Callable[[int, Tensor], Terms]:
        return lambda *_: Terms(torch.zeros(data.num_nodes), torch.zeros(0), {})

    def description(self) -> dict[str, Any]:
        return {"kind": "constant", "arguments": [self.row]}


@dataclass(frozen=True)
class Constant:
    name, recipe, model_class = "constant", None, ConstantModel

    def obstacle(self, problem: Problem) -> str | None:
        return None

    def without_validation(self, run: TrainingRun) -> "Constant":
        return self

    def fit(self, problem: Problem, controls: Controls) -> TrainingRun:
        goal, start = problem.goal, time.perf_counter()
        row = goal.task.best_constant(goal.standardized(problem.labels.train), goal.num_outputs)
        model = ConstantModel(row.tolist())
        return TrainingRun.in_one_go(
            self, problem, model, lambda n: model.outputs(problem.data)[n], start
        )
