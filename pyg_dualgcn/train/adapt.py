"""The settings that ``"auto"`` stands for. They follow from the graph and the visible labels."""

import math
from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Tensor

from pyg_dualgcn.ops.matrix import from_csr
from pyg_dualgcn.recipe import Recipe
from pyg_dualgcn.train.problem import Problem
from pyg_dualgcn.train.split import Labels, accuracy, draw_split

_MAX_HOPS = 8


def candidates(recipe: Recipe, problem: Problem) -> list[Recipe]:
    """Recipes with no ``"auto"`` left, for the validation labels to choose among."""
    if recipe.prior_strength == "auto":
        recipe = replace(recipe, prior_strength=_prior_strength(problem))
    if recipe.weight_decay == "auto":
        recipe = replace(recipe, weight_decay=_weight_decay(problem))
    if recipe.input_dropout == "auto":
        # Words stand in for one another. Measurements, or a few flags, do not.
        recipe = replace(recipe, input_dropout=recipe.dropout if _is_sparse(problem.x) else 0.0)
    if recipe.hops != "auto":
        return [recipe]
    choices: list[tuple[int, int] | None] = [(_hops(problem), 2)]
    if problem.labels.val is not None:
        # Averaging keeps much of a node's own features. Where those are weak, the papers' layers
        # do far better; where the edges mislead, fewer hops do.
        choices += [None]
        if problem.has_features and not _neighbors_agree(problem):
            choices += [(1, 1), (0, 0)]
    return [replace(recipe, hops=hops) for hops in choices]


def clearly_best(accuracies: list[float], labels: Labels) -> int:
    """The first candidate, unless another beats it by a standard error."""
    if labels.val is None:
        return 0
    first, best = accuracies[0], max(accuracies)
    error = math.sqrt(first * (1 - first) / int((labels.val >= 0).sum()))
    return accuracies.index(best) if best > first + error else 0


def with_held_out_labels(problem: Problem) -> Problem | None:
    """The problem with some training labels set aside to validate, if it can spare them."""
    train, _, num_classes = problem.labels
    counts = problem.labels.class_counts()
    if counts.sum() < 10 * counts.count_nonzero():
        return None
    kept = draw_split(train, problem.seed, held_out=0.15).train
    val = train.where(~kept, -1)
    return replace(problem, labels=Labels(train.where(kept, -1), val, num_classes))


def _is_sparse(x: Tensor) -> bool:
    if x.size(1) < 128:
        return False
    if x.layout != torch.strided:
        return int(x._nnz()) < 0.2 * x.numel()  # noqa: SLF001
    sample = x[:: len(x) // 1000 + 1]
    return bool(sample.count_nonzero() < 0.2 * sample.numel())


def _hops(problem: Problem) -> int:
    """A dense graph mixes in fewer hops. With no features or few labels, reach matters more."""
    counts = problem.labels.class_counts()
    if not problem.has_features or counts.sum() <= 5 * counts.count_nonzero():
        return _MAX_HOPS
    degree = len(problem.graphs[0].csr.indices) / problem.num_nodes - 1
    return min(max(round(28 / max(degree, 1)), 2), _MAX_HOPS)


def _weight_decay(problem: Problem) -> float:
    """A fixed prior on the weights counts for less as labels accumulate."""
    decay = min(0.3 / int(problem.labels.class_counts().sum()), 2e-3)
    # A one-hot column gets its gradient through one node, and the usual penalty would erase it.
    return decay if problem.has_features else decay / 10


def _prior_strength(problem: Problem) -> float:
    counts = problem.labels.class_counts()
    counts = counts[counts > 0].double()
    if counts.max() >= 1.5 * counts.median() and counts.median() >= 5:
        return 1.0  # Labels this uneven were drawn at random, so they show the classes' shares.
    # Equal counts say nothing of the shares. Pull only as hard as it takes to prevent a collapse.
    return min(2 / float(counts.mean()), 0.75)


def _neighbors_agree(problem: Problem) -> bool:
    """Whether spreading the training labels along the edges predicts the validation labels."""
    train, val, num_classes = problem.labels
    assert val is not None
    graph = from_csr(problem.graphs[0].csr, torch.device("cpu"), torch.float32)
    votes = torch.zeros(len(train), num_classes, dtype=torch.float32)
    votes[train >= 0] = F.one_hot(train[train >= 0], num_classes).float()
    spread = accuracy(graph.matmul(votes, None, _MAX_HOPS), val) or 0.0
    majority = float(val[val >= 0].bincount().max() / (val >= 0).sum())
    return spread - majority > 0.25 * (1 - majority)
