"""Sampling rows of a normalised graph. Each costs in proportion to what it returns."""

import numpy as np

from pyg_dualgcn._backend.aliases import Array
from pyg_dualgcn._backend.kernels.csr import CSR, lower_bound, with_row_lengths
from pyg_dualgcn._backend.kernels.hashing import mix, uniform
from pyg_dualgcn._backend.kernels.jit import kernel, parallel


def sample_neighbors(graph: CSR, nodes: Array, fanout: int, key: int) -> CSR:
    """Each node's row: its loop, and ``fanout`` other entries scaled up to stand for all."""
    lengths = graph.indptr[nodes + 1] - graph.indptr[nodes]
    if fanout < 0 or fanout >= lengths.max(initial=0):
        return graph.select_rows(nodes)
    out = with_row_lengths(np.minimum(lengths, fanout + 1), graph.num_cols)
    _sample(graph, nodes, fanout, key, np.empty(fanout, np.int64), out)
    return out.trimmed()


@kernel
def _sample(graph: CSR, nodes: Array, fanout: int, key: int, chosen: Array, out: CSR) -> None:
    indptr, indices, values, _ = graph
    filled = 0
    for position in range(len(nodes)):
        node = nodes[position]
        begin, end = indptr[node], indptr[node + 1]
        # The loop, if any, is last in its row or in its place among ascending columns.
        loop = end - 1
        if begin < end and indices[loop] != node:
            loop = lower_bound(indices, begin, loop, node)
        has_loop = begin < end and indices[loop] == node
        if has_loop:
            out.indices[filled], out.values[filled] = node, values[loop]
            filled += 1
        others = end - begin - has_loop
        count = fanout if fanout < others else others
        node_key = mix(key, position)
        for turn in range(count):  # Floyd's sampling without replacement.
            highest = others - count + turn
            pick = highest
            if count < others:
                pick = np.int64(uniform(node_key, turn) * (highest + 1))
                for earlier in range(turn):
                    pick = highest if chosen[earlier] == pick else pick
            chosen[turn] = pick
            entry = begin + pick + (has_loop and begin + pick >= loop)
            out.indices[filled], out.values[filled] = indices[entry], values[entry] * others / count
            filled += 1
        out.indptr[position + 1] = filled


def sample_walks(graph: CSR, degree: Array, nodes: Array, hops: int, walks: int, key: int) -> CSR:
    """An unbiased estimate of each node's row of ``(I + M + … + M^hops) / (hops + 1)``.

    ``M = D^-½ A D^-½``, so ``M^k`` is the ``k``-step walk probability times ``√(d_i / d_j)``.
    """
    width = 1 + walks * hops
    indices = np.empty((len(nodes), width), np.int32)
    values = np.empty((len(nodes), width), np.float32)
    _walk_range(len(nodes), 16, graph, degree, nodes, hops, walks, key, indices, values)
    indptr = np.arange(len(nodes) + 1) * width
    return CSR(indptr, indices.ravel(), values.ravel(), graph.num_cols)


_CANDIDATES = 8


@parallel
def _walk_range(
    begin: int,
    end: int,
    graph: CSR,
    degree: Array,
    nodes: Array,
    hops: int,
    walks: int,
    key: int,
    out_indices: Array,
    out_values: Array,
) -> None:
    indptr, indices, values, _ = graph
    for position in range(begin, end):
        seed = nodes[position]
        out_indices[position, 0], out_values[position, 0] = seed, 1 / (hops + 1)
        for walk in range(walks):
            node, weight = np.int64(seed), 1 / (walks * (hops + 1))
            walk_key = mix(mix(key, position), walk)
            for step in range(hops):
                # Draw by raw edge weight among a few evenly spaced entries, so that a hub costs
                # no more than any node. `weight` carries the correction for those left out.
                first, length = indptr[node], indptr[node + 1] - indptr[node]
                count = length if length < _CANDIDATES else _CANDIDATES
                step_key = mix(walk_key, step)
                start, total, pick = np.int64(uniform(step_key, 0) * length), 0.0, node
                for turn in range(count):
                    entry = first + (start + turn * length // count) % length
                    share = values[entry] * np.sqrt(degree[indices[entry]])
                    total += share
                    if uniform(step_key, turn + 1) * total < share:
                        pick = np.int64(indices[entry])
                weight *= total * length / count / np.sqrt(degree[pick]) if total > 0 else 0.0
                node = pick
                column = 1 + walk * hops + step
                out_indices[position, column], out_values[position, column] = node, weight


def relabel(known: Array, ids: Array) -> tuple[Array, Array]:
    """``known`` extended by the ids that it lacks, and the position of each id in it."""
    size = len(known) + len(ids)
    table = np.zeros(2 << size.bit_length(), np.int32)
    nodes, positions = np.empty(size, np.int64), np.empty(len(ids), np.int32)
    nodes[: len(known)], nodes[len(known) :] = known, ids
    return nodes[: _relabel(table, nodes, len(known), positions)], positions


@kernel
def _relabel(table: Array, nodes: Array, num_known: int, positions: Array) -> int:
    """Compact ``nodes`` in place, by an open-addressing table of positions plus 1."""
    mask, count = len(table) - 1, 0
    for turn in range(len(nodes)):
        node = nodes[turn]
        slot = mix(0, node) & mask
        while table[slot] and nodes[table[slot] - 1] != node:
            slot = (slot + 1) & mask
        if turn < num_known or not table[slot]:  # A repeated seed keeps both its places.
            nodes[count] = node
            count += 1
            table[slot] = count
        if turn >= num_known:
            positions[turn - num_known] = table[slot] - 1
    return count
