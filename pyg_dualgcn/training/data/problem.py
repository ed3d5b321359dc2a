"""What a training run works on."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, TypeVar, cast

import torch
from torch import Tensor
from torch_geometric.data import Data

from pyg_dualgcn._backend.distributed import Ranks
from pyg_dualgcn._backend.ops.graph import (
    PPMI,
    NormalizedGraph,
    normalize_in_place,
    normalized_graph,
)
from pyg_dualgcn._backend.ops.prepared import Graph
from pyg_dualgcn.loader.sampler import local_graph, ppmi_graph
from pyg_dualgcn.tasks.goal import Goal
from pyg_dualgcn.training.data.labels import Labels
from pyg_dualgcn.training.data.split import draw_split, split_by_time
from pyg_dualgcn.training.data.union import join_edges
from pyg_dualgcn.training.network.edge_summaries import is_directed
from pyg_dualgcn.training.recipe import Recipe
from pyg_dualgcn.transforms.features.fitting import WIDE
from pyg_dualgcn.transforms.features.scaling import FeatureScaling
from pyg_dualgcn.transforms.ppmi.build import as_edges, recipe_ppmi
from pyg_dualgcn.transforms.ppmi.checksum import checked_ppmi
from pyg_dualgcn.transforms.ppmi.embedding import ppmi_embedding

_SPARED = 0.15  # Of the training labels, twice over, where no others validate.

Value = TypeVar("Value")


@dataclass(frozen=True)
class Problem:
    """It holds no test label, so none can reach a setting, an epoch or a weight."""

    data: Data  # The features and the edges, and nothing else.
    x: Tensor
    has_features: bool  # Otherwise `x` is one-hot.
    scaling: FeatureScaling
    edges: Graph  # As they were given.
    graphs: list[NormalizedGraph]  # The local graph, then the second if there is one.
    is_one_graph: bool
    labels: Labels
    goal: Goal
    seed: int
    batch_size: int | None
    device: torch.device
    ranks: Ranks
    is_typed: bool = False  # Then `x` holds path summaries, which come scaled.
    is_knn: bool = False  # The edges were made from the features.
    time: Tensor | None = None
    shared: dict[Hashable, Any] = field(default_factory=dict)

    def cached(self, key: Hashable, build: Callable[[], Value]) -> Value:
        """What several candidates need. It may not depend on the labels."""
        if key not in self.shared:
            self.shared[key] = build()
        return cast(Value, self.shared[key])

    @property
    def is_wide(self) -> bool:
        return self.x.size(1) >= WIDE

    @property
    def has_edges(self) -> bool:
        return len(self.graphs[0].csr.indices) > self.num_nodes  # Each node has a loop.

    @property
    def num_nodes(self) -> int:
        return self.x.size(0)

    @property
    def labelled(self) -> Tensor:
        return self.goal.task.known(self.labels.train)

    @property
    def labels_a_class(self) -> float:
        return self.goal.task.labels_a_class(self.labels.train)

    @property
    def has_edge_information(self) -> bool:
        """Whether the edges have columns or a direction, which the layers do not see."""
        if self.edges.edge_attr is not None:
            return True
        directed = partial(is_directed, self.edges, self.num_nodes)
        return not self.is_typed and self.cached("is directed", directed)

    def class_counts(self) -> Tensor:
        return self.labels.train[self.labelled].bincount(minlength=self.goal.num_outputs)

    def validation(self) -> tuple[Tensor, Tensor]:
        """The validation nodes, and their targets."""
        assert self.labels.val is not None
        nodes = self.goal.task.known(self.labels.val).nonzero()[:, 0]
        return nodes, self.labels.val[nodes]

    @cached_property
    def num_validating(self) -> int:
        return len(self.validation()[0])

    def noise(self, merit: float) -> float:
        """The standard error of a validation score."""
        if self.labels.val is None:
            return 0.0
        return self.goal.metric.noise(merit, self.num_validating)

    def embedding(self, walk_length: int) -> Tensor:
        # Longer walks are smoothed over the graph. The late columns of one step's are noise.
        dim = 128 if walk_length > 1 else 32
        edges = self.edges.edges, self.edges.weight, self.num_nodes
        build = partial(ppmi_embedding, *edges, dim=dim, walk_length=walk_length)
        return self.cached(("embedding", walk_length), lambda: build().cpu())

    def with_held_out_labels(self) -> "Problem | None":
        """The problem with some training labels set aside to validate, if it can spare them."""
        task, train = self.goal.task, self.labels.train
        if self.labels_a_class < 10:
            return None
        by_time = None if self.time is None else split_by_time(self.time, self.labelled, _SPARED)
        kept = (by_time or draw_split(task.strata(train), self.seed, _SPARED)).train
        trial = replace(self, labels=Labels(task.under(train, kept), task.under(train, ~kept)))
        _, targets = trial.validation()
        return trial if len(targets) and self.goal.can_judge(targets) else None


def graphs_for(
    data: Data,
    parts: Sequence[Data],
    recipe: Recipe,
    unit: float,
    seed: int,
    progress: bool | None,
    ranks: Ranks,
) -> list[NormalizedGraph]:
    """``data`` is the union of ``parts``, and ``unit`` the weight of a loop."""
    local = local_graph(data, recipe.undirected, unit)
    if recipe.second_graph is None:
        return [local]
    if recipe.second_graph == "adjacency":
        return [local, local]
    if "ppmi_edge_index" in data:
        return [local, ppmi_graph(data)]
    if len(parts) == 1:
        matrix = recipe_ppmi(data, recipe, seed, unit, progress, ranks.size > 1)
        return [local, normalize_in_place(matrix)]

    def own_ppmi(part: Data) -> tuple[Tensor, Tensor | None]:
        if "ppmi_edge_index" in part:
            return checked_ppmi(part, part.num_nodes)
        return as_edges(recipe_ppmi(part, recipe, seed, unit, False), data.x.device)

    edges = join_edges(parts, list(map(own_ppmi, parts)))
    return [local, normalized_graph(*edges, data.num_nodes, PPMI)]
