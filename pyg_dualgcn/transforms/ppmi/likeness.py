"""Edges between nodes with like features, for walks to take beside the graph's own."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from torch_geometric.data import Data
from torch_geometric.utils import to_undirected

from pyg_dualgcn._backend.aliases import Array
from pyg_dualgcn._backend.ops.features import as_csr
from pyg_dualgcn._backend.ops.graph import graph_operator, local_rule
from pyg_dualgcn._backend.ops.svd import low_rank
from pyg_dualgcn.transforms.features.rows import HOST, FeatureRows, features_of, main_directions
from pyg_dualgcn.transforms.features.scaling import FeatureScaling

_COMPONENTS, _HOPS = 128, 2
_GROUP, _ROUNDS = 2048, 4  # The nodes that are compared with one another, and how often.


def required_features(x: Tensor | None, num_nodes: int) -> Tensor:
    if x is None:
        raise ValueError(
            "'feature_neighbors' joins nodes with like features, so it needs 'x' and a single node "
            "type. Leave it out"
        )
    return features_of(Data(x, num_nodes=num_nodes)).cpu()


def with_likeness(
    edge_index: Tensor, weight: Tensor | None, x: Tensor, graphs: Array, count: int
) -> tuple[Tensor, Tensor]:
    """The edges, and others from each node to the ``count`` of its graph that are most like it.

    Both kinds weigh the same in all. Likeness is the cosine of features averaged over two hops."""
    edges, graph_of = edge_index.cpu(), torch.from_numpy(graphs)
    weight = torch.ones(edges.size(1)) if weight is None else weight.detach().float().cpu()
    operator = graph_operator(edges, weight, len(x), local_rule(True), HOST, torch.float32)
    sizes, totals = graph_of.bincount(), graph_of[edges[0]].bincount(weight, len(x))
    members, vectors = (
        graph_of.argsort(stable=True).split(sizes.tolist()),
        torch.zeros(len(x), _COMPONENTS),
    )
    x = x if x.layout == torch.strided else x.to_sparse_coo()
    for nodes in filter(len, members):
        own = _vectors(x if len(nodes) == len(x) else x.index_select(0, nodes))
        vectors[nodes, : own.size(1)] = own
    vectors = F.normalize(operator.matmul(vectors, hops=_HOPS))
    added = torch.cat([nodes[nearest(vectors[nodes], count)] for nodes in members], 1)
    added = to_undirected(added, num_nodes=len(x))
    owner = graph_of[added[0]]
    shares = totals[owner].float() / owner.bincount()[owner]
    edges, weight = torch.cat([edges, added], 1), torch.cat([weight, shares.where(shares > 0, 1)])
    return edges.to(edge_index.device), weight.to(edge_index.device)


def _vectors(x: Tensor) -> Tensor:
    """The scaled rows' main components. Among words, the rare ones count for more."""
    rows = FeatureRows(x, FeatureScaling.fitted(x, "auto"), HOST)
    if not rows.is_sparse:
        return F.normalize(rows.matmul(main_directions(rows, _COMPONENTS, seed=0)))
    words = as_csr(rows.entries())
    rarity = np.log(len(x) / np.bincount(words.indices)[words.indices], dtype=np.float32) + 1
    words = words._replace(values=words.values * rarity)
    left, strengths = low_rank(words, min(_COMPONENTS, *x.shape), iterations=2, seed=0)
    return F.normalize(left * strengths)


def nearest(vectors: Tensor, count: int) -> Tensor:
    """Pairs of each row and the ``count`` with the largest products, if those are positive.

    Rows are compared only within groups of near ones, so the cost is linear in their number."""
    size, generator = len(vectors), torch.Generator().manual_seed(0)
    products, others = torch.zeros(size, count), torch.full((size, count), -1)
    for _ in range(1 if size <= _GROUP else _ROUNDS):
        for group in _groups(vectors, torch.arange(size), generator):
            known = others[group]
            found = (vectors[group] @ vectors[group].T).fill_diagonal_(0)
            best, place = found.topk(min(count, len(group)))
            best[(group[place].unsqueeze(2) == known.unsqueeze(1)).any(2)] = 0
            products[group], kept = torch.cat([products[group], best], 1).topk(count)
            others[group] = torch.cat([known, group[place]], 1).gather(1, kept)
    is_found = products > 0
    return torch.stack([is_found.nonzero()[:, 0], others[is_found]])


def _groups(vectors: Tensor, rows: Tensor, generator: torch.Generator) -> list[Tensor]:
    """Halves the rows along the line between two of them, again and again."""
    if len(rows) <= _GROUP:
        return [rows]
    one, other = vectors[rows[torch.randint(len(rows), [2], generator=generator)]]
    halves = rows[(vectors[rows] @ (one - other)).argsort(stable=True)].chunk(2)
    return [group for half in halves for group in _groups(vectors, half, generator)]
