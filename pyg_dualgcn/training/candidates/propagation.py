"""Label propagation: a node gets the weighted mean of the known targets around it."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor
from torch_geometric.data import Data

from pyg_dualgcn._backend.distributed import Ranks
from pyg_dualgcn._backend.ops.matrix import Matrix, from_csr
from pyg_dualgcn.loader.sampler import local_graph
from pyg_dualgcn.tasks.registry import task_named
from pyg_dualgcn.training.candidates.base import Keeps, TrainingRun
from pyg_dualgcn.training.data.problem import Problem
from pyg_dualgcn.training.network.attribution import Terms
from pyg_dualgcn.training.network.input_steps import out_of_fold, rows_at
from pyg_dualgcn.training.network.loop import Controls
from pyg_dualgcn.transforms.features.rows import HOST
from pyg_dualgcn.transforms.fitted import FittedStep

_PRIOR = 0.02  # The weight of the mean target, beside that which a usual node receives.


class PropagationModel(FittedStep):
    targets: Tensor  # As `Task.encode` gives them,
    is_known: Tensor  # where this is true.
    keeps: Keeps = "labels"

    def __init__(self, task: str, hops: int, loop_weight: float) -> None:
        super().__init__("targets", "is_known")
        self.task, self.hops, self.loop_weight = task, hops, loop_weight

    @classmethod
    def fitted(cls, problem: Problem, hops: int) -> "PropagationModel":
        goal = problem.goal
        labels = goal.task.encode(goal.standardized(problem.labels.train), goal.num_outputs).float()
        model = cls(goal.task.name, hops, problem.edges.unit)
        model.targets, model.is_known = labels.nan_to_num(), ~labels.isnan()
        return model

    def labels(self, rows: Tensor | None) -> Tensor:
        """Of the nodes that had these rows in training. By default, of all."""
        labels = self.targets.where(self.is_known, torch.nan).cpu().float()
        return labels if rows is None else rows_at(labels, rows, torch.nan)

    def graph(self, data: Data) -> Matrix:
        return from_csr(local_graph(data, True, self.loop_weight).csr, HOST, torch.float32)

    @staticmethod
    def prior(labels: Tensor) -> tuple[Tensor, Tensor]:
        """The mean target, and the weight with which every node receives it."""
        return labels.nanmean(0).nan_to_num(), _PRIOR * (~labels.isnan()).float().mean(0) + 1e-12

    def spread(self, graph: Matrix, labels: Tensor, prior: Sequence[Tensor] = ()) -> Tensor:
        is_known = (~labels.isnan()).float()
        totals, weights = (graph.matmul(x, hops=self.hops) for x in (labels.nan_to_num(), is_known))
        mean, weight = prior or self.prior(labels)
        estimates = (totals + weight * mean) / (weights + weight)
        return task_named(self.task).link(estimates).clamp(-20, 20)

    def outputs(self, data: Data, ranks: Ranks | None = None) -> Tensor:
        graph, labels = self.graph(data), self.labels(data.get("training_rows"))
        return out_of_fold(
            lambda hidden: self.spread(graph, labels.masked_fill(hidden.unsqueeze(1), torch.nan)),
            ~labels.isnan().all(1),
            data.get("training_rows"),
        )

    def attribution(self, data: Data) -> Callable[[int, Tensor], Terms]:
        graph, labels = self.graph(data), self.labels(data.get("training_rows"))
        centred = (labels - labels.nanmean(0)).nan_to_num()

        def terms(node: int, vector: Tensor) -> Terms:
            is_own = (torch.arange(len(labels)) == node).unsqueeze(1)
            weights = graph.matmul(is_own.float(), hops=self.hops).masked_fill(is_own, 0)
            votes = weights[:, 0] * (centred @ vector.float())
            output = self.spread(graph, labels.masked_fill(is_own, torch.nan))[node]
            usual = task_named(self.task).link(labels.nanmean(0).nan_to_num()).clamp(-20, 20)
            # The votes share out how far the output is from that of a node with no neighbours.
            size = ((output - usual) @ vector.float()).abs() / votes.abs().sum().clamp(min=1e-30)
            return Terms(size * votes, torch.zeros(0), {"KnownLabels": float(size * votes.sum())})

        return terms

    def description(self) -> dict[str, Any]:
        return {"kind": "label propagation", "arguments": [self.task, self.hops, self.loop_weight]}


@dataclass(frozen=True)
class LabelPropagation:
    hops: tuple[int, ...] = (8, 2, 30)  # Validation chooses among them.
    name, recipe, model_class = "label propagation", None, PropagationModel

    def obstacle(self, problem: Problem) -> str | None:
        if not problem.is_one_graph:
            return "labels do not reach from one graph to another"
        return None if problem.has_edges else "there are no edges"

    def without_validation(self, run: TrainingRun) -> "LabelPropagation":
        assert isinstance(run.model, PropagationModel)
        return replace(self, hops=(run.model.hops,))

    def fit(self, problem: Problem, controls: Controls) -> TrainingRun:
        start = time.perf_counter()

        def run_of(hops: int) -> TrainingRun:
            model = PropagationModel.fitted(problem, hops)
            graph, labels = model.graph(problem.data), model.labels(None)
            return TrainingRun.in_one_go(
                self, problem, model, lambda n: model.spread(graph, labels)[n], start
            )

        runs = [run_of(hops) for hops in self.hops]
        return replace(max(runs, key=lambda run: run.merit), seconds=runs[-1].seconds)
