"""Drawing walks, and counting a row from the walks that visit its node."""

from pyg_dualgcn._backend.aliases import Array
from pyg_dualgcn._backend.kernels.csr import CSR, lower_bound
from pyg_dualgcn._backend.kernels.hashing import mix, uniform
from pyg_dualgcn._backend.kernels.jit import helper, kernel, parallel_for, share_out
from pyg_dualgcn._backend.kernels.ppmi.rows import (
    ROWS_A_TASK,
    Job,
    find_slot,
    finish_row,
    start_row,
)


@kernel
def draw_walks(
    pool: int, graph: CSR, cumulative: Array, origins: Array, key: int, walks: Array
) -> None:
    indptr, _, weights, _ = graph
    for node in range(len(indptr) - 1):
        total = 0.0
        for edge in range(indptr[node], indptr[node + 1]):
            total += weights[edge]
            cumulative[edge] = total
    parallel_for(pool, len(walks), 1024, _walk_range, (graph, cumulative, origins, key, walks))


@helper
def _walk_range(
    begin: int, end: int, graph: CSR, cumulative: Array, origins: Array, key: int, walks: Array
) -> None:
    indptr, indices, _, _ = graph
    for walk in range(begin, end):
        node = walks[walk, 0] = origins[walk // (len(walks) // len(origins))]
        walk_key = mix(key, walk)
        for step in range(1, walks.shape[1]):
            last = indptr[node + 1] - 1
            draw = uniform(walk_key, step) * cumulative[last]
            node = walks[walk, step] = indices[lower_bound(cumulative, indptr[node], last, draw)]


@kernel
def count_visits(
    pool: int, rows: Array, walks: Array, visits: CSR, all_pairs: bool, job: Job
) -> None:
    """A row of ``visits`` lists where its node stands in the flattened ``walks``."""
    arguments = (rows, walks, visits, all_pairs, job)
    share_out(pool, len(job.sums), -(-len(rows) // ROWS_A_TASK), _count_rows, arguments)


@helper
def _count_rows(
    thread: int, task: int, rows: Array, walks: Array, visits: CSR, all_pairs: bool, job: Job
) -> None:
    sums, positions = job.sums[thread], walks.shape[1]
    for row in rows[task * ROWS_A_TASK : (task + 1) * ROWS_A_TASK]:
        table, used = start_row(job, thread, row), 0
        for visit in visits.indices[visits.indptr[row] : visits.indptr[row + 1]]:
            walk, own = visit // positions, visit % positions
            for other in range(positions if all_pairs or own == 0 else 1):
                if other != own:
                    slot, used = find_slot(table, walks[walk, other], used)
                    sums[slot] += 1.0
        for met in range(used):
            sums[met] *= job.inverse_sums[table.nodes[met]]
        finish_row(job, thread, row, used)
