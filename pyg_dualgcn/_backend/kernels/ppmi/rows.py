"""The arrays in which threads compute PPMI rows, however they count co-occurrences.

The nodes that one row meets get consecutive slots, so that its sums stay in cache. The hash table
is sized for the row, not the graph, so a lookup costs the same on any graph.
"""

from typing import NamedTuple

import numpy as np

from pyg_dualgcn._backend.aliases import Array
from pyg_dualgcn._backend.kernels.bits import leading_zeros
from pyg_dualgcn._backend.kernels.csr import offsets
from pyg_dualgcn._backend.kernels.hashing import mix
from pyg_dualgcn._backend.kernels.jit import inlined
from pyg_dualgcn._backend.kernels.ppmi.mirror import Rows
from pyg_dualgcn._backend.kernels.ppmi.select import SPARE, keep_largest

ROWS_A_TASK = 16
_MAX_CELL = 2**31 - 1
_CELLS_A_SLOT = 8  # Collisions are then rare enough for their branch to be predicted.
_GOLDEN_RATIO = 0x9E3779B1


class Table(NamedTuple):
    cells: Array  # A slot plus `base`. Smaller numbers are of earlier rows, and mean empty.
    nodes: Array  # By slot, with one place to spare.
    base: int
    factor: int  # A node's cell is the 32-bit `node · factor`, shifted right.
    shift: int


class Job(NamedTuple):
    out: Rows
    max_slots: Array  # By row, a bound on the nodes that it meets.
    inverse_sums: Array
    totals: Array  # By row, ΣF / shift over its own graph.
    ids: Array  # Of the nodes in their own graphs, so that a tie falls as it would there.
    top_k: int
    key: int
    # The rest have a row for each thread.
    bases: Array
    cells: Array
    nodes: Array
    sums: Array  # By slot, F_ij / rowsum_j. All zero between rows.
    scratch: Array


def new_job(
    row_sums: Array,
    totals: Array,
    ids: Array,
    work: Array,
    top_k: int | None,
    key: int,
    threads: int,
) -> Job:
    """``work`` bounds the number of nodes that each row meets."""
    size = len(row_sums)
    top_k, max_slots = min(top_k or size, size), np.minimum(work, size).astype(np.int64)
    indptr = offsets(np.minimum(max_slots, top_k))
    most = int(max_slots.max(initial=0))
    capacity = most + SPARE
    num_cells = 1 << (min(_CELLS_A_SLOT * most, size) | 1).bit_length()
    return Job(
        Rows(indptr[:-1], indptr[:-1].copy(), np.empty(indptr[-1], np.int64)),
        max_slots,
        np.divide(1, row_sums, out=np.zeros(size), where=row_sums > 0),
        totals,
        ids,
        top_k,
        key,
        bases=np.ones((threads, 16), np.int64),  # Wide, so that no two share a cache line.
        cells=np.zeros((threads, num_cells), np.int32),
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
    wanted, num_nodes = _CELLS_A_SLOT * max_slots, len(job.max_slots)
    shift = np.int64(leading_zeros(np.uint32((wanted if wanted < num_nodes else num_nodes) | 1)))
    has_cell_for_each_node = num_nodes >> (32 - shift) == 0
    factor = 1 << shift if has_cell_for_each_node else _GOLDEN_RATIO
    return Table(cells, job.nodes[thread], job.bases[thread, 0], factor, shift)  # type: ignore[arg-type]


@inlined
def find_slot(table: Table, node: int, used: int) -> tuple[np.uint64, int]:
    """The node's slot, which is new if it had none, and the number of slots now in use."""
    cells, nodes, base, factor, shift = table
    nodes[np.uint64(used)] = node
    code = np.uint32(np.int64(node) * factor)
    while True:
        cell = np.uint64(code >> shift)
        known = cells[cell] - base
        slot = np.uint64(used if known < 0 else known)
        if nodes[slot] == node:
            cells[cell] = np.int64(slot) + base
            return slot, used + (known < 0)
        code = np.uint32(code + (1 << shift))


@inlined
def finish_row(job: Job, thread: int, row: int, used: int) -> None:
    job.bases[thread, 0] += used
    begin = job.out.begins[row]
    job.out.ends[row] = begin + keep_largest(
        job.nodes[thread],
        job.sums[thread],
        used,
        job.totals[row] * job.inverse_sums[row],
        job.top_k,
        mix(job.key, job.ids[row]),
        job.ids,
        job.scratch[thread],
        job.out.entries[begin:],
    )
