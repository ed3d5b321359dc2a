"""All that the search, the blend, saving and explaining know of a kind of model."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, Protocol, TypeAlias

from torch import Tensor
from torch.nn import Module
from torch_geometric.data import Data

from pyg_dualgcn._backend.distributed import Ranks
from pyg_dualgcn.training.data.problem import Problem
from pyg_dualgcn.training.network.attribution import Terms
from pyg_dualgcn.training.network.loop import Controls
from pyg_dualgcn.training.recipe import Recipe

# What a model keeps of the graph that it was trained on: a row for each node that follows from
# the edges, or the known labels. One that keeps nothing serves any graph.
Keeps: TypeAlias = Literal["nothing", "nodes", "labels"]


class Predictor(Protocol):
    """A trained model. Its tensors are buffers or parameters, and the rest is JSON."""

    @property
    def keeps(self) -> Keeps: ...

    def outputs(self, data: Data, ranks: Ranks | None = None) -> Tensor:
        """Logits, or standardised values. Other ``ranks`` may take a share of the work."""

    def attribution(self, data: Data) -> Callable[[int, Tensor], Terms]:
        """From a node and a vector to the terms of ``outputs[node] @ vector``."""

    def description(self) -> dict[str, Any]:
        """Its ``kind``, and the ``arguments`` that build it again without its tensors."""


class Candidate(Protocol):
    """A model to try. Candidates that are equal train alike."""

    @property
    def name(self) -> str: ...

    @property
    def recipe(self) -> Recipe | None: ...

    def obstacle(self, problem: Problem) -> str | None:
        """Why it must be skipped, if it must."""

    def fit(self, problem: Problem, controls: Controls) -> "TrainingRun": ...

    def without_validation(self, run: "TrainingRun") -> "Candidate":
        """The same, with what validation chose in that run fixed."""


@dataclass(eq=False)
class TrainingRun:
    """A trained candidate."""

    candidate: Candidate
    problem: Problem
    model: Module
    history: list[dict[str, Any]]
    val_outputs: Tensor | None = None  # Of the kept epoch, for the validation nodes.
    best_epoch: int = 0
    stopped: str | None = None  # Why, if it was before its last epoch.
    seconds: float = 0.0

    @classmethod
    def in_one_go(
        cls,
        candidate: Candidate,
        problem: Problem,
        model: Module,
        outputs: Callable[[Tensor], Tensor],
        start: float,
    ) -> "TrainingRun":
        """Of a model that has no epochs. ``outputs`` gives those of some nodes."""
        run = cls(candidate, problem, model.eval(), [{"epoch": 0, "val_score": None}])
        if problem.labels.val is not None:
            nodes, y = problem.validation()
            run.val_outputs = outputs(nodes)
            run.history[0] |= problem.goal.judge(run.val_outputs, y)
        run.seconds = time.perf_counter() - start
        return run

    @property
    def val_score(self) -> float | None:
        score: float | None = self.history[self.best_epoch]["val_score"]
        return score

    def merit_after(self, epochs: int) -> float:
        """The best validation score of the first epochs. More is better."""
        merit = self.problem.goal.metric.merit
        return max((merit(each["val_score"]) for each in self.history[:epochs]), default=-math.inf)

    @property
    def merit(self) -> float:
        return self.problem.goal.metric.merit(self.val_score)
