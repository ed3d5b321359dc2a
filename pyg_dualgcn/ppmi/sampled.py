"""Co-occurrence counts from sampled walks, as in the DualGCN paper."""

import numpy as np

from pyg_dualgcn._kernels.csr import CSR
from pyg_dualgcn._kernels.jit import thread_pool
from pyg_dualgcn._kernels.ppmi.rows import Job
from pyg_dualgcn._kernels.ppmi.walks import count_visits, draw_walks
from pyg_dualgcn.aliases import Array
from pyg_dualgcn.ppmi.options import PPMIOptions


class SampledCounts:
    """Holds the walks and an index of each node's visits; a row is counted from its visits."""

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
