"""The user's data, read and checked once for any number of fits."""

import os
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar, cast

import torch
from torch import Tensor
from torch_geometric.data import Data, HeteroData

from pyg_dualgcn._backend.arguments import check_choice, check_fields, check_float, check_int
from pyg_dualgcn._backend.distributed import Ranks, check_agreement
from pyg_dualgcn._backend.ops.backend import has_sparse_products
from pyg_dualgcn._backend.ops.cache import TensorCache
from pyg_dualgcn._backend.ops.edges import adjacency_of, weight_unit
from pyg_dualgcn._backend.ops.graph import (
    PPMI,
    NormalizedGraph,
    normalize_in_place,
    normalized_graph,
)
from pyg_dualgcn._backend.ops.prepared import Graph
from pyg_dualgcn.loader.sampler import local_graph, ppmi_graph
from pyg_dualgcn.tasks.goal import MetricArgument
from pyg_dualgcn.training.cost import check_cost
from pyg_dualgcn.training.data.labels import Labels, read_goal, read_task
from pyg_dualgcn.training.data.mistakes import (
    check_nothing_is_lost,
    node_time,
    warn_of_one_way_edges,
)
from pyg_dualgcn.training.data.problem import Problem
from pyg_dualgcn.training.data.split import (
    Split,
    Splitter,
    check_disjoint,
    entities_of,
    given_split,
    mask_names,
)
from pyg_dualgcn.training.data.union import (
    as_graphs,
    join_edges,
    labelled_union,
    union,
    without_test_graphs,
)
from pyg_dualgcn.training.identity import (
    graph_identity,
    library_identity,
    settings_identity,
    typed_identity,
)
from pyg_dualgcn.training.network.checkpoint import Checkpoints, is_of_earlier_search
from pyg_dualgcn.training.network.edge_summaries import edge_columns
from pyg_dualgcn.training.recipe import Recipe, needs_residual, ppmi_settings
from pyg_dualgcn.transforms.features.rows import features_of
from pyg_dualgcn.transforms.features.scaling import (
    FeatureScaling,
    column_names,
    warn_of_wild_values,
)
from pyg_dualgcn.transforms.paths import Summarizer
from pyg_dualgcn.transforms.paths.target import target_store
from pyg_dualgcn.transforms.ppmi.attributes import attached_ppmi
from pyg_dualgcn.transforms.ppmi.build import in_units, ppmi_edges, ppmi_matrix
from pyg_dualgcn.transforms.ppmi.options import PPMIOptions

Value = TypeVar("Value")


@dataclass(frozen=True, kw_only=True)
class FitOptions:
    """The keyword arguments of ``fit``, checked."""

    target: str | None = None
    use_edge_attr: bool | None = None
    task: str | None = None
    metric: MetricArgument | None = None
    class_weight: object = None
    refit: bool = False
    patience: int | None = None
    callback: Callable[[dict[str, Any]], object] | None = None
    time_budget: float | None = None
    val_graphs: Sequence[int] | None = None
    test_graphs: Sequence[int] | None = None
    seed: int = 0
    progress: bool | None = None
    split: int = 0
    num_classes: int | None = None
    device: str | torch.device | None = None
    batch_size: int | None = None
    checkpoint: str | os.PathLike[str] | None = None
    checkpoint_every: int = 10
    distributed: bool | None = None
    cuda_graph: bool = True

    def __post_init__(self) -> None:
        check_fields(self, lambda name, seed: check_int(name, seed, minimum=0) % 2**63, "seed")
        check_fields(self, check_int, "checkpoint_every")
        check_fields(self, check_int, "batch_size", "patience", unless=(None,))
        check_fields(self, check_float, "time_budget", unless=(None,))
        check_choice("use_edge_attr", self.use_edge_attr, (True, False, None))
        if not (self.callback is None or callable(self.callback)):
            raise TypeError(
                f"'callback' must be a function of an epoch's record (got {self.callback!r})"
            )


class PreparedDataset:
    """The graphs, their task and their targets. What reads no label is ``made`` once, for every
    split of them."""

    def __init__(self, data: Any, options: FitOptions) -> None:
        self.typed: Any = data if isinstance(data, HeteroData) else None
        self.target, self.made = options.target, dict[Hashable, Any]()
        store = target_store(data, options.target)  # It has `y`.
        if self.typed is None:
            self.graphs, held_out = as_graphs(data), (options.val_graphs, options.test_graphs)
            store, split = labelled_union(self.graphs, options.split, options.seed, *held_out)
            data, first = store, self.graphs[0]
        elif options.val_graphs is not None or options.test_graphs is not None:
            raise ValueError("A HeteroData is one graph. Hold out its nodes with masks")
        else:
            split, first = given_split(store, options.split), data
        self.store = store
        features = (each.x for each in first.node_stores if isinstance(each.get("x"), Tensor))
        self.device = next(features, torch.empty(0)).device

        columns = getattr(data, "columns", None)
        self.columns: dict[str, Any] = columns if isinstance(columns, dict) else {}  # From tables.
        wants_edge_attr = bool(options.use_edge_attr or self.columns.get("edge_columns"))
        self.reads_edge_attr = wants_edge_attr and self.typed is None
        self.task = read_task(store, options.task or self.columns.get("task"), split)
        y = store.y.detach().cpu() if isinstance(store.y, Tensor) else store.y
        self.y = self.task.targets(y, store.num_nodes)
        if not self.columns:
            check_nothing_is_lost(first, options.use_edge_attr, split is not None)

        is_known = self.task.known(self.y)
        if split is not None:
            check_disjoint(split, is_known)
            if not mask_names(store, "train"):
                split = split._replace(train=split.train & is_known)
            is_known = is_known & split.visible
        self.given_split, time, entity = split, node_time(store), None
        if not is_of_earlier_search(options.checkpoint):  # That drew its splits by position.
            entity = entities_of(data, options.target, self.y, is_known, time is not None)
        self.splitter = Splitter(entity, time, store.get("label_time"))
        if split is not None:
            self.splitter.check_windows(split, self.task.known(self.y))

    def split(self, seed: int) -> Split:
        """The given one, if there is one."""
        return self.given_split or self.splitter.split(self.task.strata(self.y), seed)


class SplitDataset:
    """A dataset under one split. It has the test labels, and hands out problems that do not.

    ``whole`` is the graph to predict. Training may see the nodes ``seen`` of it.
    A typed graph's summaries are fitted for this split, with any further ``settings``.
    """

    def __init__(self, dataset: PreparedDataset, split: Split, **settings: bool) -> None:
        self.dataset, self.split, typed = dataset, split, dataset.typed
        self.summarizer: Summarizer | None = None
        if typed is None:
            self.whole, graphs, self._made = dataset.store, dataset.graphs, dataset.made
        else:
            labels = dataset.task.under(dataset.y, split.train)
            self.summarizer = Summarizer.fitted(
                typed, dataset.target, split.train, labels=labels, **settings
            )
            self.whole = summarized(self.summarizer, typed)
            graphs, self._made = [self.whole], {}
        self._parts, self.seen = without_test_graphs(graphs, split)
        self._is_one_graph = len(graphs) == 1 and dataset.splitter.time is None
        if dataset.splitter.time is not None:
            # No edge joins the targets, and later ones may not count.
            if (x := self.whole.x) is None:
                name = self.whole.get("target_type", "data")
                raise ValueError(f"{name!r} has no features, and nothing earlier to look at")
            self.seen, self._made = split.visible, {}
            x = x.index_select(0, self.seen.nonzero()[:, 0].to(x.device))
            self._parts = [Data(x, torch.empty(2, 0, dtype=torch.long, device=x.device))]
        self._training = self.whole if 1 < len(self._parts) == len(graphs) else union(self._parts)

    def problem(
        self,
        recipe: Recipe,
        options: FitOptions,
        device: torch.device,
        ranks: Ranks,
        checkpoints: Checkpoints | None = None,
    ) -> Problem:
        dataset, seed, names = self.dataset, options.seed, self.whole.get("class_names")
        wishes = options.num_classes, options.metric, options.class_weight, recipe.ranking
        goal, (train, val) = read_goal(dataset.task, dataset.y, self.split, names, *wishes)
        labels = Labels(train[self.seen], None if val is None else val[self.seen])
        data = _without_labels(self._training, dataset.reads_edge_attr)
        x, edges = (
            features_of(data),
            Graph(data.edge_index, data.edge_weight, edge_attr=data.edge_attr),
        )
        if dataset.reads_edge_attr:
            edge_columns(edges)
        self._check_recipe(recipe, data)

        if ranks.size > 1 or checkpoints is not None:
            identity = {name: getattr(options, name) for name in ("seed", "batch_size", "patience")}
            identity |= settings_identity(recipe, goal, labels)
            graph, typed = graph_identity(self._training, x, data.edge_attr, recipe), dataset.typed
            if ranks.size > 1:
                libraries = library_identity(recipe.blend or typed is not None)
                inputs = graph if typed is None else typed_identity(typed)
                check_agreement(ranks, identity | inputs | libraries)
            if checkpoints is not None:
                checkpoints.check(identity | graph)

        own_batch = None if options.batch_size is None else options.batch_size // ranks.size
        check_cost(recipe, data, x, goal, own_batch, device)
        if x.layout != torch.strided and not has_sparse_products(device):
            x = x.to_sparse_coo()  # The one sparse layout that such a device may be able to hold.

        kind = recipe.feature_scaling
        if kind == "auto" and checkpoints is not None and checkpoints.is_version_1:
            scaling = checkpoints.version_1_scaling()
        else:
            is_scaled = self.summarizer is not None and kind == "auto"
            build = partial(FeatureScaling.fitted, x, None if is_scaled else kind)
            scaling = self._once(("scaling", kind), build)
            warn_of_wild_values(scaling, column_names(self.whole))
            edges.unit = weight_unit(data) if kind == "auto" else 1.0
        if self._made.get("shared by") != (key := (scaling, seed, device)):
            self._made |= {"shared by": key, "shared": {}}  # One is kept, since it may be large.
        return Problem(
            data=data,
            x=x,
            scaling=scaling,
            edges=edges,
            graphs=self._branch_graphs(data, recipe, edges.unit, options, ranks),
            is_one_graph=self._is_one_graph,
            labels=labels,
            goal=goal,
            seed=seed,
            batch_size=options.batch_size,
            device=device,
            ranks=ranks,
            is_typed=self.summarizer is not None,
            is_knn=bool(dataset.columns.get("knn")),
            splitter=dataset.splitter.among(self.seen),
            shared=self._made["shared"],
            likeness=self._once("likeness", dict),
        )

    def _check_recipe(self, recipe: Recipe, data: Data) -> None:
        if isinstance(recipe.embedding, int):
            if data.x is not None and not needs_residual(recipe):
                raise ValueError(
                    "Beside features, only a residual model reads 'embedding'. Pass residual=True, "
                    "or append it to 'x' with AddPPMIEmbedding(attr_name=None)"
                )
            if self.dataset.splitter.time is not None:
                raise ValueError("An 'embedding' would show the targets later edges. Leave it out")
        if not (recipe.undirected or self.summarizer or self.dataset.columns.get("directed")):
            warn_of_one_way_edges(data)

    def _branch_graphs(
        self, data: Data, recipe: Recipe, unit: float, options: FitOptions, ranks: Ranks
    ) -> list[NormalizedGraph]:
        """``unit`` is the weight of a loop."""
        parts, seed = self._parts, options.seed
        build = partial(local_graph, data, recipe.undirected, unit)
        local = self._once(("local", recipe.undirected, unit), build)
        if recipe.second_graph != "ppmi":
            return [local] if recipe.second_graph is None else [local, local]

        settings = PPMIOptions(**ppmi_settings(vars(recipe), seed))

        def own_ppmi(part: Data) -> tuple[Tensor, Tensor | None]:
            size, cache = part.num_nodes, TensorCache()
            return attached_ppmi(part, size, cache) or ppmi_edges(
                *in_units(*adjacency_of(part), size, unit), size, None, settings, progress=False
            )

        def ppmi() -> NormalizedGraph:
            if "ppmi_edge_index" in self._training:
                return ppmi_graph(self._training)
            if len(parts) > 1:
                edges = join_edges(parts, list(map(own_ppmi, parts)))
                return normalized_graph(*edges, data.num_nodes, PPMI)
            walked = *in_units(*adjacency_of(data), data.num_nodes, unit), data.num_nodes
            return normalize_in_place(
                ppmi_matrix(*walked, settings, options.progress, ranks.size > 1)
            )

        return [local, self._once(("ppmi", settings, unit), ppmi)]

    def _once(self, key: Hashable, build: Callable[[], Value]) -> Value:
        if key not in self._made:
            self._made[key] = build()
        return cast(Value, self._made[key])


def _without_labels(data: Data, has_edge_attr: bool) -> Data:
    """The features and the edges, and nothing else."""
    (edges, weight), edge_attr = adjacency_of(data), data.edge_attr if has_edge_attr else None
    return Data(data.x, edges, edge_attr, edge_weight=weight, num_nodes=data.num_nodes)


def summarized(summarizer: Summarizer, data: HeteroData) -> Data:
    graph: Data = summarizer(data)
    graph.target_type, graph.column_paths = summarizer.target, summarizer.column_paths
    if "columns" in data:  # From read_tables.
        graph.columns = data.columns
    return graph


def as_labelled_data(data: Any, target: str | None) -> Any:
    """For work that needs no model: a ``HeteroData`` becomes the summaries of its targets."""
    if isinstance(data, HeteroData):
        return summarized(Summarizer.fitted(data, target), data)
    return target_store(data, target)
