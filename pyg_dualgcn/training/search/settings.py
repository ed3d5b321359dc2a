"""The settings that ``"auto"`` stands for. They follow from the graph and the visible labels."""

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from pyg_dualgcn._backend.ops.graph import NormalizedGraph
from pyg_dualgcn._backend.ops.matrix import from_csr
from pyg_dualgcn.training.data.problem import Problem
from pyg_dualgcn.training.recipe import Recipe, fixed, needs_residual, suggested
from pyg_dualgcn.transforms.features.scaling import WIDE

_MAX_HOPS = 8
_SEVERAL, _LARGE = 16, 50_000  # Columns, and nodes.
_CLUSTERED = 0.4  # The correlation of a node's targets with those around it.
_CLEARLY_MORE = 0.05  # Of such a correlation.
_ONE_LAYER_PENALTY = 5.0
_PLENTY, _PLENTY_A_CLASS, _HANDFUL = 200, 30, 5  # Training labels.

_RESIDUAL: dict[str, Any] = {"node_dropout": 0.0, "temperature": None, "learning_rate": 0.01}
# A few columns leave much to be learnt from the neighbours, slowly. Many are soon overfitted.
_NARROW = _RESIDUAL | {"dropout": 0.2, "input_dropout": 0.0, "epochs": 600, "weight_decay": 1e-5}
_WIDE = _RESIDUAL | {"hidden_channels": 64, "input_dropout": 0.5, "learning_rate": 0.005}
_EMBEDDED = _WIDE | {"dropout": 0.7, "input_dropout": 0.4}
_ONE_LAYER = _RESIDUAL | {"num_layers": 1, "input_dropout": 0.1, "learning_rate": 0.03}
_EDGELESS: dict[str, Any] = {"hidden_channels": 64, "node_dropout": 0.0, "second_graph": None}
_EDGELESS_VARIANTS: list[tuple[float, dict[str, Any]]] = [  # With the penalty for all labels.
    (2.5, {"input_dropout": 0.2}),
    (18.0, {"input_dropout": 0.0, "feature_scaling": None}),
    (1.0, {"input_dropout": 0.0, "feature_scaling": "l1"}),
]
# Other places where the plain model does well with few labels: more noise, and more consistency.
_VARIANTS: list[dict[str, Any]] = [
    {"dropout": 0.8, "input_dropout": 0.6, "node_dropout": 0.6, "temperature": 0.3}
    | {"learning_rate": 0.03},
    {"hidden_channels": 64, "dropout": 0.1, "input_dropout": 0.6, "node_dropout": 0.2}
    | {"consistency": 3.5, "temperature": 0.1, "prior_strength": 0.2, "learning_rate": 0.1}
    | {"feature_scaling": "l1", "weight_decay": 9e-4},
    {"hidden_channels": 16, "dropout": 0.7, "input_dropout": 0.4, "node_dropout": 0.8}
    | {"consistency": 1.5, "temperature": 0.4, "learning_rate": 0.075, "weight_decay": 8e-4},
]


def has_plenty_of_labels(problem: Problem) -> bool:
    return int(problem.labelled.sum()) >= _PLENTY and problem.labels_a_class >= _PLENTY_A_CLASS


def plain_recipes(recipe: Recipe, problem: Problem) -> list[Recipe]:
    """Version 1 checkpoints are numbered in this order."""
    if needs_residual(recipe):
        return []
    is_open = recipe.residual == "auto" and "second_graph" not in fixed(recipe)
    has_handful = problem.goal.task.is_single_label and problem.labels_a_class <= _HANDFUL
    if has_handful and problem.has_features and recipe.hops == "auto":
        recipe = suggested(recipe, consistency=2.0)  # The unlabelled nodes must teach more.
    embedding = None if recipe.embedding == "auto" else recipe.embedding
    recipe = _resolved(replace(recipe, residual=False, embedding=embedding), problem)
    if recipe.hops != "auto":
        return [recipe]
    choices: list[tuple[int, int] | None] = [_hops(problem)]
    if problem.labels.val is not None:
        # Averaging keeps much of a node's own features. Where those are weak, the papers' layers
        # do far better; where the edges mislead, fewer hops do.
        choices += [None]
        if problem.has_features and not neighbors_agree(problem):
            choices += [(1, 1), (0, 0)]
    recipes = [replace(recipe, hops=hops) for hops in choices]
    like = [replace(each, second_graph="likeness") for each in recipes]
    return [*like, recipes[0]] if is_open and _likeness_helps(like[0], problem) else recipes


def plain_variants(recipe: Recipe, problem: Problem, hops: Any) -> list[Recipe]:
    """They were found on bags of words, and are tried on nothing else."""
    if not (problem.has_features and _is_sparse(problem.x)):
        return []
    changed = (replace(suggested(recipe, **settings), hops=hops) for settings in _VARIANTS)
    return [plain_recipes(each, problem)[0] for each in changed]


def edgeless_recipes(recipe: Recipe, problem: Problem) -> list[Recipe]:
    """For plenty of labels on words, where the edges mislead. Only a blend gets past the first."""
    is_open = recipe.residual == "auto" and recipe.hops == "auto" and problem.labels.val is not None
    if needs_residual(recipe) or not (
        is_open and problem.has_features and has_plenty_of_labels(problem)
    ):
        return []
    if not _is_sparse(problem.x) or neighbors_agree(problem):
        return []
    count = int(problem.labelled.sum())
    changed = (
        suggested(recipe, **_EDGELESS, **settings, weight_decay=penalty / count)
        for penalty, settings in _EDGELESS_VARIANTS
    )
    return [plain_recipes(replace(each, hops=(0, 0)), problem)[0] for each in changed]


def residual_recipe(
    recipe: Recipe, problem: Problem, embedding: int | None, edges: bool = False
) -> Recipe:
    """At its first depth, and with a second branch only if the user asked for one."""
    settings, depth = _NARROW, 3 if problem.batch_size is None else 2
    if embedding is not None and not problem.has_features:
        settings, depth = _EMBEDDED, 1
    elif problem.is_wide:
        settings, depth = _WIDE, 2
    chosen = suggested(recipe, **settings, num_layers=depth, second_graph=None)
    return _resolved(
        replace(chosen, residual=True, hops=None, embedding=embedding, edge_summaries=edges),
        problem,
    )


def one_layer_recipe(recipe: Recipe, problem: Problem, embedding: int) -> Recipe:
    """One layer on the embedding, with no propagation. With few labels it is hard to beat."""
    outputs = problem.goal.task.loss_terms(problem.goal.num_outputs)
    decay = _ONE_LAYER_PENALTY / int(problem.labelled.sum()) / outputs
    penalty = {"weight_decay": decay, "decay_all_layers": False}
    chosen = suggested(recipe, **_ONE_LAYER, **penalty, second_graph=None)
    return _resolved(replace(chosen, residual=False, hops=(0, 0), embedding=embedding), problem)


def embeddings(recipe: Recipe, problem: Problem) -> list[int | None]:
    if recipe.embedding != "auto":
        return [recipe.embedding]
    if problem.has_features:
        return [None]
    # One step finds roles, and is of no use where the targets follow the communities.
    return [3] if has_clustered_targets(problem) else [3, 1]


def regularised(problem: Problem) -> dict[str, Any]:
    """For a residual model that overfits. Among a few columns, none stands in for another."""
    if problem.is_wide:
        return {"input_dropout": 0.8, "weight_decay": 0.01}
    is_redundant = problem.x.size(1) >= _SEVERAL
    return {"hidden_channels": 64, "dropout": 0.5, "input_dropout": 0.2} if is_redundant else {}


def is_one_hot_too_dear(problem: Problem) -> bool:
    """A row of weights for each node. With plenty of labels, the embedding does better anyway."""
    return not problem.has_features and problem.num_nodes > _LARGE and has_plenty_of_labels(problem)


def spans_graph(recipe: Recipe, problem: Problem) -> bool:
    """Whether a node has ten walks of this depth for every node. Longer ones add little."""
    return bool(_degree(problem) > (10 * problem.num_nodes) ** (1 / recipe.num_layers))


def cost(recipe: Recipe) -> int:
    """Of an epoch, in layers."""
    return recipe.num_layers * (1 if recipe.second_graph is None else 2)


def _resolved(recipe: Recipe, problem: Problem) -> Recipe:
    if not problem.goal.task.is_single_label:  # There is no softmax to sharpen.
        recipe = replace(recipe, temperature=None, prior_strength=0.0)
    if recipe.prior_strength == "auto":
        recipe = replace(recipe, prior_strength=_prior_strength(problem))
    if recipe.weight_decay == "auto":
        recipe = replace(recipe, weight_decay=_weight_decay(problem, recipe))
    if recipe.input_dropout == "auto":
        # Words stand in for one another. Measurements, or a few flags, do not.
        recipe = replace(recipe, input_dropout=recipe.dropout if _is_sparse(problem.x) else 0.0)
    return recipe


def _is_sparse(x: Tensor) -> bool:
    if x.size(1) < WIDE:
        return False
    if x.layout != torch.strided:
        return int(x._nnz()) < 0.2 * x.numel()  # noqa: SLF001
    sample = x[:: len(x) // 1000 + 1]
    return bool(sample.count_nonzero() < 0.2 * sample.numel())


def _hops(problem: Problem) -> tuple[int, int]:
    """A dense graph mixes in fewer hops. With no features or few labels, reach matters more.
    Edges that only repeat the features leave that to the second branch."""
    near = min(max(round(28 / _degree(problem)), 2), _MAX_HOPS)
    if problem.has_features and problem.labels_a_class > _HANDFUL:
        return near, 2
    return (near, _MAX_HOPS) if problem.is_knn else (_MAX_HOPS, 2)


def _degree(problem: Problem) -> float:
    return max(len(problem.graphs[0].csr.indices) / problem.num_nodes - 1, 1)


def _weight_decay(problem: Problem, recipe: Recipe) -> float:
    """A fixed prior on the weights counts for less as labels accumulate."""
    decay = min(0.3 / int(problem.labelled.sum()), 2e-3)
    decay /= problem.goal.task.loss_terms(problem.goal.num_outputs)
    # A one-hot column gets its gradient through one node, and the usual penalty would erase it.
    return decay if problem.has_features or recipe.embedding else decay / 10


def _prior_strength(problem: Problem) -> float:
    counts = problem.class_counts()
    counts = counts[counts > 0].double()
    if counts.max() >= 1.5 * counts.median() and counts.median() >= 5:
        return 1.0  # Labels this uneven were drawn at random, so they show the classes' shares.
    # Equal counts say nothing of the shares. Pull only as hard as it takes to prevent a collapse.
    return min(2 / float(counts.mean()), 0.75)


def _encoded(problem: Problem, labels: Tensor) -> Tensor:
    goal = problem.goal
    return goal.task.encode(goal.standardized(labels), goal.num_outputs).float()


def _centred(values: Tensor) -> Tensor:
    return (values - values.nanmean(0)).nan_to_num()


def _spread(problem: Problem, values: Tensor, graph: NormalizedGraph, hops: int) -> Tensor:
    """For the validation nodes, the values averaged over the graph."""
    operator = from_csr(graph.csr, torch.device("cpu"), torch.float32)
    return operator.matmul(values.nan_to_num(), None, hops)[problem.validation()[0]]


def _spread_labels(problem: Problem) -> Tensor:
    return _spread(problem, _encoded(problem, problem.labels.train), problem.graphs[0], _MAX_HOPS)


def has_clustered_targets(problem: Problem) -> bool:
    if problem.labels.val is None:
        return False
    pair = _encoded(problem, problem.validation()[1]), _spread_labels(problem)
    truth, spread = (_centred(each).flatten() for each in pair)
    return bool(torch.cosine_similarity(truth, spread, dim=0) > _CLUSTERED)


def _likeness_helps(recipe: Recipe, problem: Problem) -> bool:
    """Whether its second graph joins like targets clearly more often than the edges' PPMI does."""
    is_derived = problem.is_knn or problem.is_typed  # Such edges follow the features already.
    if is_derived or has_plenty_of_labels(problem):
        return False
    if not (problem.has_features and problem.is_one_graph):
        return False
    if problem.labels.val is None or problem.batch_size is not None or len(problem.graphs) < 2:
        return False
    labels = problem.labels.train, problem.validation()[1]
    train, truth = (_centred(_encoded(problem, each)) for each in labels)
    values = torch.cat([train, problem.labelled.unsqueeze(1)], 1)

    def correlation(graph: NormalizedGraph) -> Tensor:
        """Over the pairs of a validation node and a training node, by their weight."""
        spread = _spread(problem, values, graph, 2)
        return (spread[:, :-1] * truth).sum() / spread[:, -1].sum() / truth.square().sum(1).mean()

    like, own = correlation(problem.graphs_of(recipe)[1]), correlation(problem.graphs[1])
    return bool(like > own + _CLEARLY_MORE)


def neighbors_agree(problem: Problem) -> bool:
    """Whether spreading the training labels along the edges predicts the validation labels.

    Only classes are tested so. For other targets, the residual model weighs the neighbours.
    """
    labels = problem.validation()[1]
    if (spread := problem.goal.task.accuracy(_spread_labels(problem), labels)) is None:
        return True
    majority = float(labels.bincount().max() / len(labels))
    return spread - majority > 0.25 * (1 - majority)
