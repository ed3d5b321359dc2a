"""Co-occurrence counts: their limit for infinitely many walks, or those of sampled walks."""

import numpy as np

from pyg_dualgcn._backend.aliases import Array
from pyg_dualgcn._backend.kernels.csr import CSR
from pyg_dualgcn._backend.kernels.jit import thread_pool
from pyg_dualgcn._backend.kernels.ppmi.push import EDGE, VISIT, Graph, arrange_edges, push_rows
from pyg_dualgcn._backend.kernels.ppmi.rows import Job
from pyg_dualgcn._backend.kernels.ppmi.walks import count_visits, draw_walks
from pyg_dualgcn.transforms.ppmi.options import PPMIOptions

_STEP_OVERHEAD = 20_000  # What one step's calls from Python cost, in edge visits.


class ExpectedCounts:
    """A walk steps from ``i`` to ``j`` with probability ``T_ij = W_ij / degree_i``, which is
    equation 8 of the DualGCN paper. With ``c_d[i]`` the expected number of pairs at distance ``d``
    that begin at ``i``, the symmetry of ``W`` gives

        F_ij = Σ_d (T^d)_ij · (c_d[i] + c_d[j] · degree_i / degree_j)

    so row ``i`` needs only the distribution of walks out of ``i``.
    """

    def __init__(self, walk_graph: CSR, options: PPMIOptions, is_kept: Array) -> None:
        size, length = walk_graph.num_rows, options.walk_length
        options.check_cost(length * (len(walk_graph.indices) + _STEP_OVERHEAD), 16 * length * size)
        self.work = _estimate_work(walk_graph, options)

        degree = walk_graph.row_sums()
        inverse = np.divide(1, degree, out=np.zeros(size), where=degree > 0)
        starts = np.tile((degree > 0).astype(float), (length, 1))
        if options.pairs == "all":
            visits = starts[-1]
            for step in reversed(range(length - 1)):
                visits = walk_graph.dot(visits * inverse)
                starts[step] = starts[step + 1] + visits
        arrivals = np.zeros(size)  # Σ_d (Tᵀ)^d c_d, by Horner's rule.
        for begun in starts[::-1]:
            arrivals = walk_graph.dot((arrivals + begun) * inverse)
        self.row_sums = starts.sum(0) + arrivals

        # Neighbours in one seeded order: any run of them is then a random sample, and the runs
        # that a row takes from several hubs overlap where the hubs do.
        order = np.random.default_rng(options.seed).permutation(size)
        rank, hubs = np.empty(size, np.int32), np.empty(size, np.int64)
        rank[order] = np.arange(size)
        edges = np.empty(len(walk_graph.indices), EDGE)
        edge_ranks = np.empty_like(walk_graph.indices)
        self.graph = Graph(
            walk_graph.indptr, edges, edge_ranks, rank, inverse, starts * inverse, options.budget
        )
        cursor = walk_graph.indptr[:-1].copy()
        # Dividing by an infinite sum leaves a node out of every row.
        divisors, grain = np.where(is_kept, self.row_sums, np.inf), max(size // 8, 4096)
        arrange_edges(size, grain, walk_graph, order, self.graph, divisors, cursor, hubs)
        # Rows behind one hub run together, in that order, so that their runs stay in cache.
        self.rows = order[np.sort(hubs * size + rank) % max(size, 1)]
        self.rows = self.rows[is_kept[self.rows]]

    def workspace(self, job: Job) -> tuple[Array, ...]:
        return np.zeros(job.sums.shape, VISIT), np.zeros((*job.sums.shape, 2))

    def fill(self, rows: Array, job: Job, *workspace: Array) -> None:
        push_rows(thread_pool(), rows, self.graph, job, *workspace)


def _estimate_work(graph: CSR, options: PPMIOptions) -> Array:
    """An upper bound on each row's edge visits, from its number of walks."""
    size, neighbors = graph.num_rows, np.diff(graph.indptr).astype(float)
    pattern = graph._replace(values=np.ones_like(graph.values))
    walks, work = neighbors, neighbors.copy()
    for step in range(1, options.walk_length):
        walks = np.minimum(pattern.dot(walks), len(graph.indices))
        work += np.minimum(walks, neighbors + float(options.budget) * step)
    row_sizes = np.minimum(work, min(size, options.top_k or size))
    options.check_cost(work.sum(), 64 * row_sizes.sum())
    return work


class SampledCounts:
    """As in the DualGCN paper. A row is counted from an index of its node's visits."""

    def __init__(self, walk_graph: CSR, options: PPMIOptions, is_kept: Array) -> None:
        assert options.num_walks is not None
        size, length = walk_graph.num_rows, options.walk_length
        origins = np.flatnonzero(np.diff(walk_graph.indptr))
        visits = len(origins) * options.num_walks * (length + 1)
        self.all_pairs = options.pairs == "all"
        work = visits * (length if self.all_pairs else 2)
        entries = min(work, size * min(size, options.top_k or size))
        options.check_cost(work, 20 * visits + 64 * entries)
        if visits >= 2**31:
            raise ValueError(
                f"num_walks={options.num_walks} makes {visits:.1e} visits, and at most 2.1e9 are "
                f"supported. Use num_walks=None, the limit of infinitely many walks"
            )

        self.walks = np.empty((visits // (length + 1), length + 1), np.int32)
        cumulative = np.empty(len(walk_graph.values))
        draw_walks(thread_pool(), walk_graph, cumulative, origins, options.key, self.walks)
        flat = self.walks.ravel()
        self.visits = CSR(np.arange(visits + 1), flat, flat.view(np.float32), size).transpose()

        counts = np.diff(self.visits.indptr).astype(float)
        if self.all_pairs:
            self.row_sums = counts * length
        else:  # A start pairs with every later position, and those with the start alone.
            self.row_sums = counts
            self.row_sums[origins] += options.num_walks * (length - 1)
        self.rows, self.work = np.flatnonzero(is_kept), self.row_sums

    def workspace(self, job: Job) -> tuple[Array, ...]:
        return ()

    def fill(self, rows: Array, job: Job) -> None:
        count_visits(thread_pool(), rows, self.walks, self.visits, self.all_pairs, job)
