"""Pushing one row's distribution of walks through the graph. ``ppmi.counts`` has the formula.

A step that would read more than ``budget`` edges reads a sample of each node's neighbours. Those
sampled are counted with their true probability, so that luck cannot lift them into the top ``k``,
and walk on with the probability of all.
"""

from typing import NamedTuple

import numpy as np

from pyg_dualgcn._backend.aliases import Array
from pyg_dualgcn._backend.kernels.counting import split
from pyg_dualgcn._backend.kernels.csr import CSR, lower_bound
from pyg_dualgcn._backend.kernels.jit import helper, inlined, kernel, parallel, share_out
from pyg_dualgcn._backend.kernels.ppmi.rows import (
    ROWS_A_TASK,
    Job,
    Table,
    find_slot,
    finish_row,
    start_row,
)
from pyg_dualgcn._backend.kernels.simd import prefetch

_SAMPLED_SHARE = 4  # A step over budget reads this fraction of it: ranking is the dearer part.
_WINDOW = 32
_AHEAD = 8
_EDGES_A_LINE = 4  # Of the cache.

# The last step meets the most nodes. Each edge carries what that step needs of its end j, which
# saves a cache miss: near = weight / rowsum_j, and far = near / degree_j.
EDGE = np.dtype([("node", "i4"), ("weight", "f4"), ("near", "f4"), ("far", "f4")], align=True)
# A node that walks have reached with probability `mass`. Of its edges `begin:end`, a step reads
# `count` from `first` on, wrapping round.
VISIT = np.dtype(
    [("mass", "f8"), *((name, "i8") for name in ("node", "begin", "end", "first", "count"))],
    align=True,
)


class Graph(NamedTuple):
    indptr: Array
    edges: Array  # Each node's, by the rank of their ends.
    edge_ranks: Array
    rank: Array
    inverse_degree: Array
    starts: Array  # Row d - 1 is c_d / degree.
    budget: int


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


@kernel
def push_rows(
    pool: int, rows: Array, graph: Graph, job: Job, frontiers: Array, arrivals: Array
) -> None:
    tasks = -(-len(rows) // ROWS_A_TASK)
    share_out(pool, len(frontiers), tasks, _push, (rows, graph, job, frontiers, arrivals))


@helper
def _push(
    thread: int, task: int, rows: Array, graph: Graph, job: Job, frontiers: Array, arrivals: Array
) -> None:
    frontier, arriving, sums = frontiers[thread], arrivals[thread], job.sums[thread]
    last = len(graph.starts) - 1
    rows = rows[task * ROWS_A_TASK : (task + 1) * ROWS_A_TASK]
    for row in rows:
        _prefetch_row(graph, job, row)
    for row in rows:
        table, degree = start_row(job, thread, row), 1 / graph.inverse_degree[row]
        frontier[0]["node"], frontier[0]["mass"] = row, 1.0
        active, used = 1, 0
        for step in range(last + 1):
            visits = frontier[:active]
            if _take_all_edges(graph, visits) > graph.budget and step > 0:
                _take_samples(graph, visits, graph.rank[row])
            if step == last:
                used = _last_step(graph, visits, table, used, degree, sums)
                break
            used, active = _step(graph, visits, table, used, arriving), 0
            for slot in range(np.uint64(used)):
                node = np.uint32(table.nodes[slot])
                counted, carried = arriving[slot, 0], arriving[slot, 1]
                pairs = degree * (graph.starts[step, row] + graph.starts[step, node])
                sums[slot] += counted * pairs * job.inverse_sums[node]
                visit = frontier[np.uint64(active)]
                visit["node"], visit["mass"] = node, carried
                active += carried > 0
                arriving[slot, 0] = arriving[slot, 1] = 0.0
        finish_row(job, thread, row, used)


@inlined
def _prefetch_row(graph: Graph, job: Job, row: int) -> None:
    """Rows run in no order of memory, so each would otherwise wait for these one by one."""
    for values in (graph.inverse_degree, graph.starts[0], job.inverse_sums):
        prefetch(values, row)
    prefetch(job.max_slots, row)
    prefetch(graph.rank, row)
    prefetch(graph.edges, graph.indptr[row])
    prefetch(job.out.ends, row)
    prefetch(job.out.entries, job.out.begins[row])


@inlined
def _take_all_edges(graph: Graph, visits: Array) -> int:
    work = 0
    for visit in visits:
        node = np.uint32(visit["node"])
        begin, end = graph.indptr[node], graph.indptr[np.uint64(node + 1)]
        visit["begin"], visit["end"] = begin, end
        visit["first"], visit["count"] = begin, end - begin
        work += end - begin
        for line in range(3):
            prefetch(graph.edges, begin + _EDGES_A_LINE * line)
    return work


@inlined
def _take_samples(graph: Graph, visits: Array, rank: int) -> None:
    """Of each node's edges, a run in proportion to its mass, centred on the row's own rank."""
    fraction = rank / len(graph.rank)
    for visit in visits:  # Ranks are uniform, so one is seldom far from its fraction of a list.
        visit["first"] = guess = visit["begin"] + np.int64(visit["count"] * fraction)
        for offset in range(-_WINDOW // 2, _WINDOW, _WINDOW // 2):
            prefetch(graph.edge_ranks, guess + offset)
    for visit in visits:
        begin, end = visit["begin"], visit["end"]
        share = np.int64(visit["mass"] * graph.budget / _SAMPLED_SHARE) + 1
        first = _search(graph.edge_ranks, begin, end, visit["first"], rank) - share // 2
        first += end - begin if first < begin else 0
        visit["first"], visit["count"] = (
            (first, share) if share < end - begin else (begin, end - begin)
        )
        prefetch(graph.edges, visit["first"])


@inlined
def _search(ranks: Array, begin: int, end: int, guess: int, rank: int) -> int:
    """``lower_bound``, which is quick if the answer is near ``guess``."""
    high = begin + _WINDOW if guess - _WINDOW // 2 < begin else guess + _WINDOW // 2
    high = end if high > end else high
    low = begin if high - _WINDOW < begin else high - _WINDOW
    place = low + split(ranks, low, high, rank)[0]
    if ((place == low) & (low > begin)) | ((place == high) & (high < end)):
        return lower_bound(ranks, begin, end, rank)
    return place  # type: ignore[no-any-return]


@inlined
def _wrapped(position: int, begin: int, end: int) -> np.uint64:
    return np.uint64(position if position < end else position - end + begin)


@inlined
def _step(graph: Graph, visits: Array, table: Table, used: int, arriving: Array) -> int:
    """Add up, for each slot, the probability that is counted and that which is carried on."""
    for visit in visits:
        begin, end, first, count = visit["begin"], visit["end"], visit["first"], visit["count"]
        carried = counted = visit["mass"] * graph.inverse_degree[np.uint64(visit["node"])]
        if count < end - begin:
            covered = 0.0
            for position in range(first, first + count):
                covered += graph.edges[_wrapped(position, begin, end)]["weight"]
            carried = visit["mass"] / covered
        for position in range(first, first + count):
            edge = graph.edges[_wrapped(position, begin, end)]
            slot, used = find_slot(table, edge["node"], used)
            prefetch(graph.indptr, edge["node"])
            prefetch(graph.inverse_degree, edge["node"])
            arriving[slot, 0] += counted * edge["weight"]
            arriving[slot, 1] += carried * edge["weight"]
    return used


@inlined
def _last_step(
    graph: Graph, visits: Array, table: Table, used: int, degree: float, sums: Array
) -> int:
    for turn, visit in enumerate(visits):
        if turn + 1 < len(visits):
            for line in range(8):
                prefetch(graph.edges, visits[turn + 1]["first"] + _EDGES_A_LINE * line)
        begin, end, first, count = visit["begin"], visit["end"], visit["first"], visit["count"]
        counted = visit["mass"] * graph.inverse_degree[np.uint64(visit["node"])]
        for position in range(first, first + count):
            edge = graph.edges[_wrapped(position, begin, end)]
            slot, used = find_slot(table, edge["node"], used)
            sums[slot] += counted * (edge["near"] + degree * edge["far"])
    return used
