"""DualGCN as a candidate and as a predictor. The package ``network`` does the work."""

import time
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, replace
from typing import Any

from torch import Tensor
from torch_geometric.data import Data

from pyg_dualgcn._backend.distributed import Ranks
from pyg_dualgcn._backend.kernels.buffers import reused_buffers
from pyg_dualgcn.nn.dualgcn import DualGCN
from pyg_dualgcn.training.candidates.base import Keeps, TrainingRun
from pyg_dualgcn.training.data.problem import Problem
from pyg_dualgcn.training.network.attribution import Attribution, Terms
from pyg_dualgcn.training.network.build import Design, describe
from pyg_dualgcn.training.network.input_steps import KnownLabels, NodeTable
from pyg_dualgcn.training.network.loop import Controls, train
from pyg_dualgcn.training.network.outputs import local_outputs


@dataclass(frozen=True)
class NetworkCandidate(Design):
    @property
    def is_one_layer(self) -> bool:
        return self.recipe.num_layers == 1 and self.recipe.hops == (0, 0)

    @property
    def name(self) -> str:
        recipe = self.recipe
        kind = "one layer" if self.is_one_layer else f"plain, hops={recipe.hops}"
        options = {
            f"input dropout {recipe.input_dropout}": recipe.residual and recipe.input_dropout,
            f"{recipe.second_graph} branch": recipe.second_graph,
            f"embedding of {recipe.embedding}-step walks": recipe.embedding,
            "edges in and out": recipe.edge_summaries,
            "known labels": self.reads_labels,
            f"variant {self.draw}": self.draw,
        }
        kind = f"residual, depth {recipe.num_layers}" if recipe.residual else kind
        return ", ".join([kind, *(text for text, is_used in options.items() if is_used)])

    def obstacle(self, problem: Problem) -> str | None:
        return None

    def without_validation(self, run: TrainingRun) -> "NetworkCandidate":
        """A plain model settles, but a residual one overfits."""
        if self.recipe.residual or run.stopped:
            return replace(self, recipe=replace(self.recipe, epochs=run.best_epoch + 1))
        return self

    def fit(self, problem: Problem, controls: Controls) -> TrainingRun:
        start = time.perf_counter()
        with reused_buffers() if problem.batch_size is None else nullcontext():
            trained = train(problem, self, controls)
        return TrainingRun(self, problem, *trained, time.perf_counter() - start)


@dataclass
class NetworkPredictor:
    model: DualGCN

    @property
    def keeps(self) -> Keeps:
        steps = self.model.input_steps()
        if any(isinstance(step, KnownLabels) for step in steps):
            return "labels"
        has_rows = any(isinstance(step, NodeTable) for step in steps)
        return "nodes" if has_rows or self.model.scaling.table is not None else "nothing"

    def outputs(self, data: Data, ranks: Ranks | None = None) -> Tensor:
        return local_outputs(self.model, data, ranks=ranks)

    def attribution(self, data: Data) -> Callable[[int, Tensor], Terms]:
        return Attribution(self.model, data).terms

    def description(self) -> dict[str, Any]:
        return {"kind": "network"} | describe(self.model)
