"""Co-occurrence counts from sampled walks, as in the DualGCN paper."""

import numpy as np

from pyg_dualgcn.ops.csr import CSR, lower_bound
from pyg_dualgcn.ops.hashing import mix, uniform
from pyg_dualgcn.ops.jit import Array, helper, kernel, parallel_for, share_out, thread_pool
from pyg_dualgcn.ppmi.options import PPMIOptions
from pyg_dualgcn.ppmi.rows import ROWS_A_TASK, Job, finish_row, start_row
from pyg_dualgcn.ppmi.slots import find_slot


class SampledCounts:
    """Holds the walks and an index of each node's visits; a row is counted from its visits."""

    def __init__(self, walk_graph: CSR, options: PPMIOptions) -> None:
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
        _walk(thread_pool(), *walk_graph[:3], cumulative, origins, options.key, self.walks)
        flat = self.walks.ravel()
        whole = CSR(np.arange(visits + 1), flat, flat.view(np.float32), size).transpose()
        self.visit_indptr, self.visits = whole.indptr, whole.indices

        counts = np.diff(self.visit_indptr).astype(float)
        if self.all_pairs:
            self.row_sums = counts * length
        else:  # A start pairs with every later position, and those with the start alone.
            self.row_sums = counts
            self.row_sums[origins] += options.num_walks * (length - 1)
        self.rows, self.work = np.arange(size), self.row_sums

    def workspace(self, job: Job) -> tuple[Array, ...]:
        return ()

    def fill(self, rows: Array, job: Job) -> None:
        _count(thread_pool(), rows, self.walks, self.visit_indptr, self.visits, self.all_pairs, job)


@kernel
def _walk(
    pool: int, indptr: Array, indices: Array, weights: Array, cumulative: Array, origins: Array,
    key: int, walks: Array,
) -> None:  # fmt: skip
    for node in range(len(indptr) - 1):
        total = 0.0
        for edge in range(indptr[node], indptr[node + 1]):
            total += weights[edge]
            cumulative[edge] = total
    arguments = (indptr, indices, cumulative, origins, key, walks)
    parallel_for(pool, len(walks), 1024, _walk_range, arguments)


@helper
def _walk_range(
    begin: int, end: int, indptr: Array, indices: Array, cumulative: Array, origins: Array,
    key: int, walks: Array,
) -> None:  # fmt: skip
    for walk in range(begin, end):
        node = walks[walk, 0] = origins[walk // (len(walks) // len(origins))]
        walk_key = mix(key, walk)
        for step in range(1, walks.shape[1]):
            last = indptr[node + 1] - 1
            draw = uniform(walk_key, step) * cumulative[last]
            node = walks[walk, step] = indices[lower_bound(cumulative, indptr[node], last, draw)]


@kernel
def _count(
    pool: int, rows: Array, walks: Array, visit_indptr: Array, visits: Array, all_pairs: bool,
    job: Job,
) -> None:  # fmt: skip
    arguments = (rows, walks, visit_indptr, visits, all_pairs, job)
    share_out(pool, len(job.sums), -(-len(rows) // ROWS_A_TASK), _count_rows, arguments)


@helper
def _count_rows(
    thread: int, task: int, rows: Array, walks: Array, visit_indptr: Array, visits: Array,
    all_pairs: bool, job: Job,
) -> None:  # fmt: skip
    sums, positions = job.sums[thread], walks.shape[1]
    for row in rows[task * ROWS_A_TASK : (task + 1) * ROWS_A_TASK]:
        table, used = start_row(job, thread, row), 0
        for visit in visits[visit_indptr[row] : visit_indptr[row + 1]]:
            walk, own = visit // positions, visit % positions
            for other in range(positions if all_pairs or own == 0 else 1):
                if other != own:
                    slot, used = find_slot(table, walks[walk, other], used)
                    sums[slot] += 1.0
        for met in range(used):
            sums[met] *= job.inverse_sums[table.nodes[met]]
        finish_row(job, thread, row, used)
