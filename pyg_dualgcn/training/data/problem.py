"""What a training run works on."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, TypeVar, cast

import torch
from torch import Tensor
from torch_geometric.data import Data

from pyg_dualgcn._backend.distributed import Ranks
from pyg_dualgcn._backend.ops.edges import adjacency_of
from pyg_dualgcn._backend.ops.graph import PPMI, NormalizedGraph, normalized_graph
from pyg_dualgcn._backend.ops.prepared import Graph
from pyg_dualgcn.tasks.goal import Goal
from pyg_dualgcn.training.data.labels import Labels
from pyg_dualgcn.training.data.split import Splitter
from pyg_dualgcn.training.network.edge_summaries import is_directed
from pyg_dualgcn.training.recipe import Recipe, ppmi_settings
from pyg_dualgcn.transforms.features.scaling import WIDE, FeatureScaling
from pyg_dualgcn.transforms.ppmi.build import in_units, ppmi_edges
from pyg_dualgcn.transforms.ppmi.embedding import ppmi_embedding
from pyg_dualgcn.transforms.ppmi.options import PPMIOptions

_SPARED = 0.15  # Of the training labels, twice over, where no others validate.

Value = TypeVar("Value")


@dataclass(frozen=True)
class Problem:
    """It holds no test label, so none can reach a setting, an epoch or a weight."""

    data: Data  # The features and the edges, and nothing else.
    x: Tensor  # One-hot, if there are no features.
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
    splitter: Splitter = field(default_factory=Splitter)
    shared: dict[Hashable, Any] = field(default_factory=dict)
    likeness: dict[Hashable, NormalizedGraph] = field(default_factory=dict)  # For any seed.

    def cached(self, key: Hashable, build: Callable[[], Value]) -> Value:
        """What several candidates need. It may not depend on the labels."""
        if key not in self.shared:
            self.shared[key] = build()
        return cast(Value, self.shared[key])

    @property
    def has_features(self) -> bool:
        return self.data.x is not None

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

    def graphs_of(self, recipe: Recipe) -> list[NormalizedGraph]:
        """One for each of its branches."""
        if recipe.second_graph != "likeness":
            return self.graphs[: 1 if recipe.second_graph is None else 2]
        options, size = PPMIOptions(**ppmi_settings(vars(recipe), self.seed)), self.num_nodes
        if (key := (options, self.edges.unit)) not in self.likeness:
            edges = in_units(*adjacency_of(self.data), size, self.edges.unit)
            ppmi = ppmi_edges(*edges, size, None, options, progress=False, x=self.data.x)
            self.likeness[key] = normalized_graph(*ppmi, size, PPMI)
        return [self.graphs[0], self.likeness[key]]

    def with_held_out_labels(self) -> "Problem | None":
        """The problem with some training labels set aside to validate, if it can spare them."""
        task, train = self.goal.task, self.labels.train
        if self.labels_a_class < 10:
            return None
        kept, *others = self.splitter.split(task.strata(train), self.seed, _SPARED)
        spared = torch.stack([kept & False, *(mask for mask in others if mask is not None)]).any(0)
        trial = replace(self, labels=Labels(task.under(train, kept), task.under(train, spared)))
        _, targets = trial.validation()
        return trial if len(targets) and self.goal.can_judge(targets) else None

    def halves(self) -> list["Problem"]:
        """Two problems, each of which trains on one half of the labels and validates on the other.
        There are none if the labels are too few for that."""
        task, train = self.goal.task, self.labels.train
        if self.labels_a_class < 3 or not self.splitter.has_several(self.labelled):
            return []
        folds = self.splitter.folds(task.strata(train), 2, self.seed)
        one, other = (task.under(train, folds == fold) for fold in range(2))
        halves = [replace(self, labels=Labels(*pair)) for pair in ((one, other), (other, one))]
        return halves if all(self.goal.can_judge(each.validation()[1]) for each in halves) else []
