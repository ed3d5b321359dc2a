"""What a training run works on, gathered and checked once."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch_geometric.data import Data

from pyg_dualgcn.loader.sampler import local_graph, ppmi_graph
from pyg_dualgcn.ops.edges import adjacency_of
from pyg_dualgcn.ops.graph import NormalizedGraph, normalize_in_place
from pyg_dualgcn.ppmi.build import ppmi_matrix, warn_if_empty
from pyg_dualgcn.ppmi.options import PPMIOptions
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
    # Only sampled walks follow the run's seed: the default then equals PPMITransform()'s graph.
    options = PPMIOptions(
        recipe.walk_length,
        recipe.num_walks,
        top_k=recipe.top_k,
        seed=seed if recipe.num_walks else 0,
    )
    matrix = ppmi_matrix(*adjacency_of(data), data.num_nodes, options, progress, ranks.size > 1)
    warn_if_empty(len(matrix.values), data.num_nodes, options)
    return [local, normalize_in_place(matrix)]
