"""Co-occurrence counts in the limit of infinitely many walks.

With ``T`` the step probabilities and ``c_d[i]`` the expected number of pairs at distance ``d``
that begin at ``i``, the symmetry of the walk graph gives

    F_ij = Σ_d (T^d)_ij · (c_d[i] + c_d[j] · degree_i / degree_j)

so row ``i`` needs only the distribution of walks out of ``i``.
"""

import numpy as np

from pyg_dualgcn.ops.csr import CSR
from pyg_dualgcn.ops.jit import Array, helper, kernel
from pyg_dualgcn.ppmi.options import PPMIOptions
from pyg_dualgcn.ppmi.select import Workspace, keep_largest

_SAMPLED_SHARE = 4  # A step over budget reads this fraction of it: ranking is the dearer part.
_STEP_OVERHEAD = 20_000  # What one step's calls from Python cost, in edge visits.


class ExpectedCounts:
    def __init__(self, walk_graph: CSR, options: PPMIOptions) -> None:
        size, length = walk_graph.num_rows, options.walk_length
        options.check_cost(length * (len(walk_graph.indices) + _STEP_OVERHEAD), 16 * length * size)
        exact = options.top_k is None or options.row_budget is None
        self.budget = 2**62 if exact else min(options.row_budget or 0, 2**62)
        self.work, self.row_sizes = _estimate(walk_graph, options, self.budget)

        self.degree = walk_graph.row_sums()
        inverse = np.divide(1, self.degree, out=np.zeros(size), where=self.degree > 0)
        self.starts = np.tile((self.degree > 0).astype(float), (length, 1))  # Row d - 1 is c_d.
        if options.pairs == "all":
            visits = self.starts[-1]
            for step in reversed(range(length - 1)):
                visits = walk_graph.dot(visits * inverse)
                self.starts[step] = self.starts[step + 1] + visits
        arrivals = np.zeros(size)  # Σ_d (Tᵀ)^d c_d, by Horner's rule.
        for starts in self.starts[::-1]:
            arrivals = walk_graph.dot((arrivals + starts) * inverse)
        self.row_sums = self.starts.sum(0) + arrivals
        self.starts *= inverse

        # Neighbours in one seeded order: any run of them is then a random sample, and the runs
        # that a row takes from several hubs overlap where the hubs do.
        order = np.random.default_rng(options.seed).permutation(size)
        self.rank = np.empty(size, np.int32)
        self.rank[order] = np.arange(size)
        mirrored = walk_graph.select_rows(order).transpose()
        self.graph = mirrored._replace(indices=order.astype(np.int32)[mirrored.indices])

        # Rows behind one hub run together, in that order, so that their runs stay in cache.
        hubs = np.empty(size, np.int64)
        _largest_neighbors(*walk_graph[:2], hubs)
        self.rows = (hubs * size + self.rank).argsort()

    def workspace(self) -> tuple[Array, ...]:
        size = self.graph.num_rows
        return np.zeros(size, np.int32), np.zeros(size), np.zeros((size, 2))

    def fill(self, *arguments: object) -> None:
        _rows(*self.graph[:3], self.degree, self.rank, self.starts, self.budget, *arguments)  # type: ignore[arg-type]


def _estimate(graph: CSR, options: PPMIOptions, budget: int) -> tuple[Array, Array]:
    """Upper bounds on each row's edge visits and entries, from its number of walks."""
    size, neighbors = graph.num_rows, np.diff(graph.indptr).astype(float)
    pattern = graph._replace(values=np.ones_like(graph.values))
    walks, work = neighbors, neighbors.copy()
    for step in range(1, options.walk_length):
        walks = np.minimum(pattern.dot(walks), len(graph.indices))
        work += np.minimum(walks, neighbors + float(budget) * step)
    row_sizes = np.minimum(work, min(size, options.top_k or size))
    options.check_cost(work.sum(), 64 * row_sizes.sum())
    return work, row_sizes


@kernel
def _largest_neighbors(indptr: Array, indices: Array, out: Array) -> None:
    for row in range(len(out)):
        out[row], most = row, 0
        for entry in range(indptr[row], indptr[row + 1]):
            node = indices[entry]
            if indptr[node + 1] - indptr[node] > most:
                out[row], most = node, indptr[node + 1] - indptr[node]


@helper
def _run_start(indices: Array, rank: Array, begin: int, end: int, own_rank: int) -> int:
    while begin < end:
        middle = (begin + end) >> 1
        if rank[indices[middle]] < own_rank:
            begin = middle + 1
        else:
            end = middle
    return begin


@kernel
def _rows(
    indptr: Array, indices: Array, weights: Array, degree: Array, rank: Array, starts: Array,
    budget: int, frontier: Array, mass: Array, arriving: Array,
    rows: Array, space: Workspace, inverse_sums: Array, total: float, top_k: int, key: int,
    out_indptr: Array, out_indices: Array, out_values: Array,
) -> None:  # fmt: skip
    """Push each row's walk distribution step by step, and keep its largest PMI values.

    A step that would read more than ``budget`` edges reads a sample of each node's neighbours.
    Those sampled are counted with their true probability, so that luck cannot lift them into
    the top ``k``, and walk on with the probability of all.
    """
    slot_of, nodes, counts = space.slot_of, space.nodes, space.counts
    for position in range(len(out_indptr) - 1):
        row = rows[position]
        frontier[0], mass[0] = row, 1.0
        active, used = 1, 0
        for step in range(len(starts)):
            work = 0
            for turn in range(active):
                work += indptr[frontier[turn] + 1] - indptr[frontier[turn]]
            over_budget = step > 0 and work > budget

            for turn in range(active):
                node = frontier[turn]
                begin, end = indptr[node], indptr[node + 1]
                entry, quota, covered = begin, end - begin, degree[node]
                share = np.int64(mass[turn] * budget / _SAMPLED_SHARE) + 1 if over_budget else quota
                if share < quota:
                    entry = _run_start(indices, rank, begin, end, rank[row]) - share // 2
                    entry += quota if entry < begin else 0
                    quota, covered = share, 0.0
                    for offset in range(entry, entry + quota):
                        covered += weights[offset if offset < end else offset - end + begin]
                counted, carried = mass[turn] / degree[node], mass[turn] / covered
                for offset in range(entry, entry + quota):
                    edge = np.uint64(offset if offset < end else offset - end + begin)
                    neighbor = np.uint32(indices[edge])
                    # No branch, so that several cache misses can be under way at once.
                    known = slot_of[neighbor]
                    nodes[np.uint64(used)], counts[np.uint64(used)] = neighbor, 0.0
                    used += known == 0
                    slot_of[neighbor] = known = known + used * (known == 0)
                    place = np.uint32(known - 1)
                    arriving[place, 0] += counted * weights[edge]
                    arriving[place, 1] += carried * weights[edge]

            active = 0
            for slot in range(np.uint64(used)):
                if arriving[slot, 1] > 0:
                    node = nodes[slot]
                    pairs = degree[row] * (starts[step, row] + starts[step, np.uint32(node)])
                    counts[slot] += arriving[slot, 0] * pairs
                    frontier[active], mass[active] = node, arriving[slot, 1]
                    active += 1
                    arriving[slot, 0] = arriving[slot, 1] = 0.0

        out_indptr[position + 1] = keep_largest(
            row, used, space, inverse_sums, total, top_k, key,
            out_indices, out_values, out_indptr[position],
        )  # fmt: skip
