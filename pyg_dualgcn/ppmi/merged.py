"""A typed graph as one graph, whose nodes are numbered type by type."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch_geometric.data import HeteroData

from pyg_dualgcn.ops.edges import read_edges

PPMI_RELATION = "ppmi"


class MergedGraph(NamedTuple):
    edge_index: Tensor
    edge_weight: Tensor  # 1 in a relation that has none.
    num_nodes: int
    nodes: dict[str, slice]  # The ids of each type.


def merge_relations(data: HeteroData) -> MergedGraph:
    """All relations but those that ``PPMITransform`` added, each in the direction stored."""
    nodes, total = {}, 0
    for name, store in data.node_items():
        if store.num_nodes is None:
            raise ValueError(f"The size of node type {name!r} is unknown. Set its num_nodes")
        nodes[name], total = slice(total, total + store.num_nodes), total + store.num_nodes
    indices, weights = [], []
    for (source, relation, target), store in data.edge_items():
        if relation == PPMI_RELATION and source == target:
            continue
        try:
            if missing := {source, target} - set(nodes):
                raise ValueError(f"There is no node type {missing.pop()!r}. Set its num_nodes")
            edges = store.get("edge_index", store.get("adj_t"))
            sizes = data[source].num_nodes, data[target].num_nodes
            index, weight = read_edges(edges, store.get("edge_weight"), sizes)
        except (TypeError, ValueError) as error:
            raise type(error)(f"In relation {(source, relation, target)}: {error}") from None
        indices.append(index + index.new_tensor([[nodes[source].start], [nodes[target].start]]))
        weights.append((torch.ones_like(index[0]) if weight is None else weight).float())
    if not indices:
        return MergedGraph(torch.empty(2, 0, dtype=torch.long), torch.empty(0), total, nodes)
    return MergedGraph(torch.cat(indices, 1), torch.cat(weights), total, nodes)
