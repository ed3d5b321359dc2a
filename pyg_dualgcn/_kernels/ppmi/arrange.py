"""Laying out the walk graph as ``push`` reads it."""

import numpy as np

from pyg_dualgcn._kernels.csr import CSR, lower_bound
from pyg_dualgcn._kernels.jit import parallel
from pyg_dualgcn._kernels.ppmi.push import Graph
from pyg_dualgcn._kernels.simd import prefetch
from pyg_dualgcn.aliases import Array

_AHEAD = 8


@parallel
def arrange_edges(
    begin: int,
    end: int,
    walk_graph: CSR,
    order: Array,
    graph: Graph,
    row_sums: Array,
    cursor: Array,
    hubs: Array,
) -> None:
    """Fill in the graph's edges, and note each node's neighbour with the most edges."""
    indptr, indices, weights, _ = walk_graph
    for node in range(begin, end):
        hub, most = node, 0
        for neighbor in indices[indptr[node] : indptr[node + 1]]:
            count = indptr[np.uint64(neighbor + 1)] - indptr[np.uint64(neighbor)]
            hub, most = (neighbor, count) if count > most else (hub, most)
        hubs[node] = hub

    # The graph is symmetric, so each node in turn can add itself to its neighbours' lists.
    for rank, node in enumerate(order):
        if rank + 2 * _AHEAD < len(order):
            soon, later = indptr[order[rank + _AHEAD]], order[rank + 2 * _AHEAD]
            prefetch(indices, soon)
            prefetch(weights, soon)
            prefetch(indptr, later)
            prefetch(row_sums, later)
            prefetch(graph.inverse_degree, later)
        near = 1 / row_sums[node]
        far = near * graph.inverse_degree[node]
        first = lower_bound(indices, indptr[node], indptr[node + 1], begin)
        for entry in range(first, lower_bound(indices, first, indptr[node + 1], end)):
            neighbor, weight = np.uint32(indices[np.uint64(entry)]), weights[np.uint64(entry)]
            place = np.uint64(cursor[neighbor])
            cursor[neighbor] += 1
            edge, graph.edge_ranks[place] = graph.edges[place], rank
            edge["node"], edge["weight"] = node, weight
            edge["near"], edge["far"] = weight * near, weight * far
