"""The subgraphs that a set of seed nodes needs, over one shared list of nodes."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from torch_geometric.data import Data

from pyg_dualgcn._backend.aliases import Array
from pyg_dualgcn._backend.kernels.csr import CSR, from_entries
from pyg_dualgcn._backend.kernels.sampling import relabel, sample_neighbors, sample_walks
from pyg_dualgcn._backend.ops.cache import TensorCache
from pyg_dualgcn._backend.ops.edges import adjacency_of
from pyg_dualgcn._backend.ops.graph import PPMI, NormalizedGraph, local_rule, normalized_graph
from pyg_dualgcn._backend.ops.keys import draw_key
from pyg_dualgcn.transforms.ppmi.attributes import ppmi_of


class Sample(NamedTuple):
    nodes: Array  # Ids in the full graph, seeds first.
    graphs: list[CSR]  # Over positions in `nodes`, with normalised weights.


def local_graph(
    data: Data, undirected: bool, loop_weight: float, cache: TensorCache | None = None
) -> NormalizedGraph:
    rule = local_rule(undirected, loop_weight)
    return normalized_graph(*adjacency_of(data), data.num_nodes, rule, cache)


def ppmi_graph(data: Data, cache: TensorCache | None = None) -> NormalizedGraph:
    return normalized_graph(*ppmi_of(data), data.num_nodes, PPMI, cache)


def neighbor_sample(
    graphs: Sequence[NormalizedGraph], seeds: Array, fanouts: Sequence[int]
) -> Sample:
    """Grow each graph's neighbourhood hop by hop. A node's row is sampled once for each graph."""
    nodes, entries = seeds, []
    for graph in graphs:
        frontier, expanded, parts = np.arange(len(seeds)), np.arange(0), []
        for hop, fanout in enumerate(fanouts):
            rows = sample_neighbors(graph.csr, nodes[frontier], fanout, draw_key())
            nodes, cols = relabel(nodes, rows.indices)
            parts.append((np.repeat(frontier, np.diff(rows.indptr)), cols, rows.values))
            if hop + 1 < len(fanouts):
                expanded = np.concatenate([expanded, frontier])
                waiting = np.zeros(len(nodes), bool)
                waiting[cols], waiting[expanded] = True, False
                frontier = np.flatnonzero(waiting)
        entries.append([np.concatenate(column) for column in zip(*parts, strict=True)])
    shape = (len(nodes), len(nodes))
    return Sample(
        nodes, [from_entries(rows, cols, values, shape) for rows, cols, values in entries]
    )


def layer_sample(graph: NormalizedGraph, seeds: Array, fanouts: Sequence[int]) -> Sample:
    """One graph, trimmed for each layer to the rows that the next one reads."""
    nodes = seeds
    layers: list[CSR] = []
    for fanout in fanouts:
        rows = sample_neighbors(graph.csr, nodes, fanout, draw_key())
        nodes, cols = relabel(nodes, rows.indices)
        layers.insert(0, rows._replace(indices=cols, num_cols=len(nodes)))
    return Sample(nodes, layers)


def walk_sample(
    graphs: Sequence[NormalizedGraph], seeds: Array, hops: Sequence[int], walks: int
) -> Sample:
    """For each graph, one row for each seed that stands for its average over ``hops``."""
    nodes, blocks = seeds, []
    for graph, count in zip(graphs, hops, strict=False):
        rows = sample_walks(*graph, seeds, count, walks, draw_key())
        nodes, cols = relabel(nodes, rows.indices)
        blocks.append(rows._replace(indices=cols))
    return Sample(nodes, [block._replace(num_cols=len(nodes)) for block in blocks])
