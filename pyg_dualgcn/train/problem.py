"""What a training run works on, gathered and checked once."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch_geometric.data import Data

from pyg_dualgcn.loader.sampler import local_graph, ppmi_graph
from pyg_dualgcn.ops.graph import NormalizedGraph, normalize_in_place
from pyg_dualgcn.ppmi.build import recipe_ppmi
from pyg_dualgcn.recipe import Recipe
from pyg_dualgcn.train.ranks import Ranks
from pyg_dualgcn.train.split import Labels


@dataclass(frozen=True)
class Problem:
    """It holds no test label, so none can reach a setting, an epoch or a weight."""

    x: Tensor
    has_features: bool  # Otherwise `x` is one-hot.
    graphs: list[NormalizedGraph]  # The local graph, then the second if there is one.
    labels: Labels
    seed: int
    batch_size: int | None
    device: torch.device
    ranks: Ranks

    @property
    def num_nodes(self) -> int:
        return self.x.size(0)


def graphs_for(
    data: Data, recipe: Recipe, seed: int, progress: bool | None, ranks: Ranks
) -> list[NormalizedGraph]:
    local = local_graph(data, recipe.undirected)
    if recipe.second_graph is None:
        return [local]
    if recipe.second_graph == "adjacency":
        return [local, local]
    if "ppmi_edge_index" in data:
        return [local, ppmi_graph(data)]
    return [local, normalize_in_place(recipe_ppmi(data, recipe, seed, progress, ranks.size > 1))]
