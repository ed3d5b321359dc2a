"""From the arguments of ``fit`` to the problem that it trains on."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import torch
from torch import Tensor
from torch_geometric.data import Data

from pyg_dualgcn.arguments import check_int
from pyg_dualgcn.data.labels import (
    Labels,
    read_task,
    settle_split,
    usable,
    visible_labels,
    warn_of_unseen_classes,
)
from pyg_dualgcn.data.mistakes import warn_of_mistakes
from pyg_dualgcn.data.problem import Problem, graphs_for
from pyg_dualgcn.data.split import Split
from pyg_dualgcn.data.union import labelled_union, union, without_test_graphs
from pyg_dualgcn.distributed import Ranks, check_agreement
from pyg_dualgcn.inputs.rows import features_of
from pyg_dualgcn.inputs.scaling import column_names, fit_scaling, warn_of_wild_values
from pyg_dualgcn.network.checkpoint import Checkpoints
from pyg_dualgcn.ops.backend import has_sparse_products
from pyg_dualgcn.ops.edges import adjacency_of, read_edges, weight_unit
from pyg_dualgcn.ops.prepared import Graph
from pyg_dualgcn.recipe import PLAIN, Recipe, needs_residual
from pyg_dualgcn.tasks.goal import Goal, MetricArgument
from pyg_dualgcn.train.cost import Sizes, check_cost
from pyg_dualgcn.train.identity import graph_identity, settings_identity


class Given(NamedTuple):
    """The user's graphs, checked. Unlike a ``Problem``, this has the test labels."""

    graphs: list[Data]
    whole: Data
    x: Tensor
    y: Tensor
    split: Split
    labels: Labels
    goal: Goal


@dataclass(kw_only=True)
class Options:
    """The arguments of ``fit`` that decide the problem."""

    task: str | None = None
    metric: MetricArgument | None = None
    class_weight: object = None
    num_classes: int | None = None
    val_graphs: Sequence[int] | None = None
    test_graphs: Sequence[int] | None = None
    split: int = 0
    seed: int = 0
    batch_size: int | None = None
    patience: int | None = None

    def __post_init__(self) -> None:
        self.seed = check_int("seed", self.seed, minimum=0) % 2**63
        for name in ("batch_size", "patience"):
            if getattr(self, name) is not None:
                setattr(self, name, check_int(name, getattr(self, name)))


def read_given(graphs: list[Data], recipe: Recipe, options: Options) -> Given:
    seed, held_out = options.seed, (options.val_graphs, options.test_graphs)
    whole, split = labelled_union(graphs, options.split, seed, *held_out)
    x = features_of(whole)
    kind = read_task(whole, options.task, split)
    on_host = whole.y.detach().cpu() if isinstance(whole.y, Tensor) else whole.y
    y = kind.targets(on_host, whole.num_nodes)
    split = settle_split(whole, kind, y, split, seed)
    labels, num_outputs = visible_labels(kind, y, split, options.num_classes)
    if not kind.is_single_label:  # A test node may be of a new class, but not infinite.
        kind.check_values(y, num_outputs)
    goal = Goal.of(
        kind, labels.train, num_outputs, options.metric, options.class_weight, recipe.ranking
    )
    if isinstance(recipe.embedding, int) and whole.x is not None and not needs_residual(recipe):
        raise ValueError(
            "Beside features, only a residual model reads 'embedding'. Pass residual=True, or "
            "append it to 'x' with AddPPMIEmbedding(attr_name=None)"
        )
    warn_of_unseen_classes(kind, y, split, whole.get("class_names"))
    warn_of_mistakes(graphs[0], recipe.undirected)
    return Given(graphs, whole, x, y, split, usable(labels, goal), goal)


def as_in_version_1(recipe: Recipe) -> Recipe:
    """The recipe without the choices that it leaves open and that release did not have."""
    if needs_residual(recipe) or recipe.blend:
        return recipe
    return replace(recipe, **PLAIN)


def make_problem(
    given: Given,
    recipe: Recipe,
    options: Options,
    device: torch.device,
    ranks: Ranks,
    checkpoints: Checkpoints | None = None,
    progress: bool | None = False,
) -> Problem:
    seed, batch_size = options.seed, options.batch_size
    parts, nodes = without_test_graphs(given.graphs, given.split)
    data = given.whole if len(parts) == len(given.graphs) else union(parts)
    x = given.x if data is given.whole else features_of(data)
    train, val = given.labels
    labels = Labels(train[nodes], None if val is None else val[nodes])

    if ranks.size > 1 or checkpoints is not None:
        identity = {"seed": seed, "batch_size": batch_size, "patience": options.patience}
        identity |= settings_identity(recipe, given.goal, labels)
        if ranks.size > 1:
            check_agreement(ranks, identity)
        if checkpoints is not None:
            checkpoints.check(identity | graph_identity(data, x, recipe))

    edges, weight = adjacency_of(data)
    own_batch = None if batch_size is None else batch_size // ranks.size
    check_cost(recipe, _sizes(data, x, recipe, given.goal), own_batch, device)
    if x.layout != torch.strided and not has_sparse_products(device):
        x = x.to_sparse_coo()  # The one sparse layout that such a device may be able to hold.

    unit = 1.0
    if recipe.feature_scaling == "auto" and checkpoints is not None and checkpoints.is_version_1:
        scaling = checkpoints.version_1_scaling()
    else:
        scaling = fit_scaling(x, recipe.feature_scaling)
        warn_of_wild_values(scaling, column_names(data))
        if recipe.feature_scaling == "auto":
            unit = weight_unit(data)
    return Problem(
        Data(data.x, edges, edge_weight=weight, num_nodes=len(x)),
        x,
        data.x is not None,
        scaling,
        Graph(edges, weight, unit=unit),
        graphs_for(data, parts, recipe, unit, seed, progress, ranks),
        len(given.graphs) == 1,
        labels,
        given.goal,
        seed,
        batch_size,
        device,
        ranks,
    )


def _sizes(data: Data, x: Tensor, recipe: Recipe, goal: Goal) -> Sizes:
    edge_index, _ = read_edges(*adjacency_of(data), data.num_nodes)
    may_embed = data.x is None and recipe.embedding is not None  # In place of one-hot columns.
    return Sizes(len(x), edge_index.size(1), 1 if may_embed else x.size(1), goal.num_outputs)
