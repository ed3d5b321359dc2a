"""Choosing the nodes to label next."""

import torch
import torch.nn.functional as F
from torch import Tensor
from torch_geometric.data import Data, HeteroData

from pyg_dualgcn.arguments import check_int
from pyg_dualgcn.inference.typed import as_labelled_data
from pyg_dualgcn.inputs.rows import HOST, FeatureRows, features_of, main_directions
from pyg_dualgcn.inputs.scaling import WIDE, fit_scaling
from pyg_dualgcn.labelling.centres import cover
from pyg_dualgcn.labelling.given import has_label, may_train
from pyg_dualgcn.loader.sampler import local_graph
from pyg_dualgcn.ops.edges import adjacency_of, check_data, weight_unit
from pyg_dualgcn.ops.matrix import Matrix, from_csr
from pyg_dualgcn.ppmi.embedding import ppmi_embedding

_HOPS, _WIDTH = 8, 128


def suggest_labels(
    data: Data | HeteroData, budget: int, *, seed: int = 0, target: str | None = None
) -> Tensor:
    """The unlabelled nodes that are most worth labelling, with the most useful first.

    They are typical of the parts of the graph that no labelled node stands for. No model is
    trained, and the labels' values are not read, so this serves every task.

    Args:
        data: A graph, with or without ``x`` and ``y``. If ``y`` has no unknown entry, the nodes in
            its masks count as labelled.
        budget: The number of nodes.
        seed: Decides the clusters.
        target: As in :func:`fit`.

    Returns:
        ``budget`` different node indices, on the CPU.
    """
    data = as_labelled_data(data, target)
    check_data(data)
    budget, seed = check_int("budget", budget), check_int("seed", seed, 0) % 2**63
    is_free = ~has_label(data)
    if budget > (count := int(is_free.sum())):
        raise ValueError(
            f"The budget is {budget:,}, but only {count:,} of the {data.num_nodes:,} nodes have no "
            f"label. Ask for fewer"
        )
    with torch.no_grad(), torch.random.fork_rng([]):
        torch.default_generator.manual_seed(seed)
        return cover(_node_vectors(data, seed), may_train(data), is_free, budget)


def _node_vectors(data: Data, seed: int) -> Tensor:
    """A vector for each node. Nodes that a model would treat alike are near each other."""
    if data.x is None:
        vectors = ppmi_embedding(*adjacency_of(data), data.num_nodes, dim=64, seed=seed, top_k=32)
        return vectors.cpu()
    graph = from_csr(local_graph(data, True, weight_unit(data)).csr, HOST, torch.float32)
    return smoothed(data, graph, _HOPS, seed)


def smoothed(data: Data, graph: Matrix, hops: int, seed: int = 0) -> Tensor:
    """The features' main directions, averaged over the graph."""
    x = features_of(data)
    rows = FeatureRows(x, fit_scaling(x, None if "target_type" in data else "auto"), HOST)
    is_wide = x.size(1) >= WIDE
    reduced = rows.matmul(main_directions(rows, _WIDTH, seed)) if is_wide else rows.to_dense()
    vectors = graph.matmul(reduced - reduced.mean(0), hops=hops)
    return F.normalize(vectors) if is_wide else vectors
