"""The arrays in which threads compute PPMI rows, however they count co-occurrences."""

from typing import NamedTuple

import numpy as np

from pyg_dualgcn._kernels.csr import offsets
from pyg_dualgcn._kernels.hashing import mix
from pyg_dualgcn._kernels.jit import inlined
from pyg_dualgcn._kernels.ppmi.mirror import Rows
from pyg_dualgcn._kernels.ppmi.select import SPARE, keep_largest
from pyg_dualgcn._kernels.ppmi.slots import Table, num_cells, open_table
from pyg_dualgcn.aliases import Array

ROWS_A_TASK = 16
_MAX_CELL = 2**31 - 1


class Job(NamedTuple):
    out: Rows
    max_slots: Array  # By row, a bound on the nodes that it meets.
    inverse_sums: Array
    total: float  # ΣF / shift
    top_k: int
    key: int
    # The rest have a row for each thread.
    bases: Array
    cells: Array
    nodes: Array
    sums: Array  # By slot, F_ij / rowsum_j. All zero between rows.
    scratch: Array


def new_job(
    row_sums: Array, work: Array, top_k: int | None, shift: float, key: int, threads: int
) -> Job:
    """``work`` bounds the number of nodes that each row meets."""
    size = len(row_sums)
    top_k, max_slots = min(top_k or size, size), np.minimum(work, size).astype(np.int64)
    indptr = offsets(np.minimum(max_slots, top_k))
    most = int(max_slots.max(initial=0))
    capacity = most + SPARE
    return Job(
        Rows(indptr[:-1], indptr[:-1].copy(), np.empty(indptr[-1], np.int64)),
        max_slots,
        np.divide(1, row_sums, out=np.zeros(size), where=row_sums > 0),
        float(row_sums.sum()) / shift,
        top_k,
        key,
        bases=np.ones((threads, 16), np.int64),  # Wide, so that no two share a cache line.
        cells=np.zeros((threads, num_cells(most, size)), np.int32),
        nodes=np.zeros((threads, capacity), np.int32),
        sums=np.zeros((threads, capacity)),
        scratch=np.zeros((threads, 2, capacity), np.int32),
    )


@inlined
def start_row(job: Job, thread: int, row: int) -> Table:
    cells, max_slots = job.cells[thread], job.max_slots[row]
    if job.bases[thread, 0] + max_slots > _MAX_CELL:
        for cell in range(len(cells)):
            cells[cell] = 0
        job.bases[thread, 0] = 1
    return open_table(cells, job.nodes[thread], job.bases[thread, 0], max_slots, len(job.max_slots))


@inlined
def finish_row(job: Job, thread: int, row: int, used: int) -> None:
    job.bases[thread, 0] += used
    begin = job.out.begins[row]
    job.out.ends[row] = begin + keep_largest(
        job.nodes[thread],
        job.sums[thread],
        used,
        job.total * job.inverse_sums[row],
        job.top_k,
        mix(job.key, row),
        job.scratch[thread],
        job.out.entries[begin:],
    )
