"""From the arguments of ``fit`` to the problem that it trains on."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch_geometric.data import Data, HeteroData

from pyg_dualgcn._backend.arguments import check_choice, check_fields, check_int
from pyg_dualgcn._backend.distributed import Ranks, check_agreement
from pyg_dualgcn._backend.ops.backend import has_sparse_products
from pyg_dualgcn._backend.ops.edges import adjacency_of, weight_unit
from pyg_dualgcn._backend.ops.prepared import Graph
from pyg_dualgcn.tasks.base import has_targets
from pyg_dualgcn.tasks.goal import Goal, MetricArgument
from pyg_dualgcn.training.candidates.base import TrainingRun
from pyg_dualgcn.training.candidates.linear import Linear
from pyg_dualgcn.training.cost import check_cost
from pyg_dualgcn.training.data.labels import (
    Labels,
    read_task,
    settle_split,
    usable,
    visible_labels,
    warn_of_unseen_classes,
)
from pyg_dualgcn.training.data.mistakes import warn_of_mistakes
from pyg_dualgcn.training.data.problem import Problem, graphs_for
from pyg_dualgcn.training.data.split import Split, given_split, split_by_time, with_split
from pyg_dualgcn.training.data.union import as_graphs, labelled_union, union, without_test_graphs
from pyg_dualgcn.training.identity import graph_identity, settings_identity
from pyg_dualgcn.training.network.checkpoint import Checkpoints
from pyg_dualgcn.training.network.edge_summaries import edge_columns
from pyg_dualgcn.training.network.loop import Controls
from pyg_dualgcn.training.prediction.typed import summarized
from pyg_dualgcn.training.recipe import Recipe, needs_residual
from pyg_dualgcn.transforms.features.fitting import (
    WIDE,
    column_names,
    fit_scaling,
    warn_of_wild_values,
)
from pyg_dualgcn.transforms.features.rows import HOST, features_of
from pyg_dualgcn.transforms.paths import Summarizer
from pyg_dualgcn.transforms.paths.target import target_store

_MAX_PROBED = 200_000  # Nodes.
_FAR_BETTER = 4  # Standard errors.


class Given(NamedTuple):
    """The user's graphs, checked. Unlike a ``Problem``, this has the test labels."""

    whole: Data
    x: Tensor
    y: Tensor
    split: Split
    labels: Labels
    goal: Goal
    training: Data  # What training may see of `whole`,
    seen: Tensor | slice  # and which of its nodes those are.
    parts: list[Data]  # The graphs of `training`.
    reads_edge_attr: bool
    summarizer: Summarizer | None  # For a typed graph, what made the one graph here.


@dataclass(kw_only=True)
class Options:
    """The arguments of ``fit`` that decide the problem."""

    target: str | None = None
    use_edge_attr: bool = False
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
        check_choice("use_edge_attr", self.use_edge_attr, (True, False))
        check_fields(self, check_int, "batch_size", "patience", unless=(None,))


def read_given(data: Any, recipe: Recipe, options: Options) -> Given:
    """A typed graph's PPMI embedding ties the model to that graph. So beside features it is added
    only if they are few, and a linear model does far better with it."""
    given = _read(data, recipe, options)
    summarizer, is_narrow = given.summarizer, given.x.size(1) < WIDE
    if summarizer is None or summarizer.is_transductive or given.whole.get("time") is not None:
        return given
    if not (is_narrow and recipe.embedding == "auto" and data.num_nodes <= _MAX_PROBED):
        return given
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # They were just given.
        embedded = _read(data, recipe, options, embedding=True)
        plain, other = (_linear_run(each, options) for each in (given, embedded))
    margin = _FAR_BETTER * plain.problem.noise(plain.merit)
    return embedded if other.merit > plain.merit + margin else given


@torch.enable_grad()
def _linear_run(given: Given, options: Options) -> TrainingRun:
    problem = make_problem(given, Recipe(second_graph=None), options, HOST, Ranks())
    if problem.labels.val is None:
        problem = problem.with_held_out_labels() or problem
    return Linear(hops=0, penalties=(10.0, 1.0, 0.1)).fit(problem, Controls())


def _read(data: Any, recipe: Recipe, options: Options, embedding: bool | None = None) -> Given:
    summarizer = None
    if isinstance(data, HeteroData):
        summarizer, data = _summarize(data, options, embedding)
    graphs = as_graphs(target_store(data, None if summarizer else options.target))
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
    parts, seen = without_test_graphs(graphs, split)
    training = whole if len(parts) == len(graphs) else union(parts)
    columns = whole.get("columns")
    edge_attr = options.use_edge_attr or (isinstance(columns, dict) and columns.get("edge_columns"))
    if summarizer is None:
        warn_of_mistakes(graphs[0], recipe.undirected, bool(edge_attr))
    elif whole.get("time") is not None:  # No edge joins the targets, and later ones may not count.
        if isinstance(recipe.embedding, int):
            raise ValueError("An 'embedding' would show the targets later edges. Leave it out")
        seen = split.visible
        training = Data(x[seen], whole.edge_index, time=whole.time.cpu().view(-1)[seen])
        parts = [training]
    found = whole, x, y, split, usable(labels, goal), goal, training, seen, parts
    return Given(*found, bool(edge_attr) and summarizer is None, summarizer)


def _summarize(
    data: HeteroData, options: Options, embedding: bool | None
) -> tuple[Summarizer, Data]:
    store = target_store(data, options.target)
    split = given_split(store, options.split)
    if split is None and "time" in store:
        split = split_by_time(store.time, has_targets(store.get("y"), store.num_nodes))
    summarizer = Summarizer.fitted(data, options.target, split and split.train, embedding=embedding)
    graph = summarized(summarizer, data)
    if graph.x is None and "time" in store:
        raise ValueError(f"{summarizer.target!r} has no features, and nothing earlier to look at")
    return summarizer, graph if split is None else with_split(graph, split)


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
    data, nodes, is_typed = given.training, given.seen, given.summarizer is not None
    edges, weight = adjacency_of(data)
    graph = Graph(edges, weight, edge_attr=data.get("edge_attr") if given.reads_edge_attr else None)
    if given.reads_edge_attr:
        edge_columns(graph)
    x = given.x if data is given.whole else features_of(data)
    train, val = given.labels
    labels = Labels(train[nodes], None if val is None else val[nodes])

    if ranks.size > 1 or checkpoints is not None:
        identity = {"seed": seed, "batch_size": batch_size, "patience": options.patience}
        identity |= settings_identity(recipe, given.goal, labels)
        if ranks.size > 1:
            check_agreement(ranks, identity)
        if checkpoints is not None:
            checkpoints.check(identity | graph_identity(data, x, graph.edge_attr, recipe))

    own_batch = None if batch_size is None else batch_size // ranks.size
    check_cost(recipe, data, x, given.goal, own_batch, device)
    if x.layout != torch.strided and not has_sparse_products(device):
        x = x.to_sparse_coo()  # The one sparse layout that such a device may be able to hold.

    unit = 1.0
    if recipe.feature_scaling == "auto" and checkpoints is not None and checkpoints.is_version_1:
        scaling = checkpoints.version_1_scaling()
    else:
        is_scaled = is_typed and recipe.feature_scaling == "auto"
        scaling = fit_scaling(x, None if is_scaled else recipe.feature_scaling)
        warn_of_wild_values(scaling, column_names(data))
        if recipe.feature_scaling == "auto":
            unit = weight_unit(data)
    return Problem(
        Data(data.x, edges, edge_attr=graph.edge_attr, edge_weight=weight, num_nodes=len(x)),
        x,
        data.x is not None,
        scaling,
        replace(graph, unit=unit),
        graphs_for(data, given.parts, recipe, unit, seed, progress, ranks),
        len(given.parts) == 1 and data is given.whole,
        labels,
        given.goal,
        seed,
        batch_size,
        device,
        ranks,
        is_typed,
        isinstance(data.get("columns"), dict) and bool(data.columns.get("knn")),
        data.get("time") if is_typed else None,
    )
