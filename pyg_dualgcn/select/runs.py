"""A model to try, and what came of it."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from torch import Tensor

from pyg_dualgcn.candidates.problem import Problem
from pyg_dualgcn.nn.dualgcn import DualGCN
from pyg_dualgcn.recipe import Recipe

FAR_BEHIND, NOT_AHEAD = "far behind", "not ahead of the first choice"


class Candidate(NamedTuple):
    recipe: Recipe  # With no "auto" left.
    reads_labels: bool = False
    draw: int = 0  # Tells apart runs that differ only in their random numbers.

    @property
    def is_linear(self) -> bool:
        return self.recipe.num_layers == 1 and self.recipe.hops == (0, 0)

    @property
    def name(self) -> str:
        recipe = self.recipe
        parts = [f"plain, hops={recipe.hops}"]
        if self.is_linear:
            parts = ["linear"]
        if recipe.residual:
            parts = [f"residual, depth {recipe.num_layers}"]
        options = {
            f"input dropout {recipe.input_dropout}": recipe.residual and recipe.input_dropout,
            f"{recipe.second_graph} branch": recipe.second_graph,
            f"embedding of {recipe.embedding}-step walks": recipe.embedding,
            "known labels": self.reads_labels,
            f"variant {self.draw}": self.draw,
        }
        return ", ".join(parts + [text for text, is_used in options.items() if is_used])


@dataclass(eq=False)
class Run:
    candidate: Candidate
    model: DualGCN
    history: list[dict[str, Any]]
    best_epoch: int
    merits: list[float]  # For each epoch, the best validation score so far. More is better.
    val_outputs: Tensor | None  # Of the kept epoch, for the validation nodes.
    stopped: str | None  # Why, if it was before its last epoch.
    seconds: float

    @property
    def merit(self) -> float:
        return self.merits[-1] if self.merits else -math.inf


class Rival(NamedTuple):
    run: Run
    must_be_led: bool = False  # Otherwise it is enough not to fall far behind.


class Trainer(Protocol):
    def __call__(self, problem: Problem, candidate: Candidate, rival: Rival | None = None) -> Run:
        """Train the candidate, but give up on it if it does not keep up with the rival."""

    @property
    def is_spent(self) -> bool:
        """Whether the time budget or the user has ended the search."""
