"""Consecutive slots for the nodes that one row meets, so that its sums stay in cache.

The hash table is sized for the row, not the graph, so a lookup costs the same on any graph.
"""

from typing import NamedTuple

import numpy as np

from pyg_dualgcn._kernels.bits import leading_zeros
from pyg_dualgcn._kernels.jit import inlined
from pyg_dualgcn.aliases import Array

_CELLS_A_SLOT = 8  # Collisions are then rare enough for their branch to be predicted.
_GOLDEN_RATIO = 0x9E3779B1


class Table(NamedTuple):
    cells: Array  # A slot plus `base`. Smaller numbers are of earlier rows, and mean empty.
    nodes: Array  # By slot, with one place to spare.
    base: int
    factor: int  # A node's cell is the 32-bit `node · factor`, shifted right.
    shift: int


def num_cells(max_slots: int, num_nodes: int) -> int:
    """Enough for any row that meets at most ``max_slots`` nodes."""
    return 1 << (min(_CELLS_A_SLOT * max_slots, num_nodes) | 1).bit_length()


@inlined
def open_table(cells: Array, nodes: Array, base: int, max_slots: int, num_nodes: int) -> Table:
    wanted = _CELLS_A_SLOT * max_slots
    shift = np.int64(leading_zeros(np.uint32((wanted if wanted < num_nodes else num_nodes) | 1)))
    has_cell_for_each_node = num_nodes >> (32 - shift) == 0
    factor = 1 << shift if has_cell_for_each_node else _GOLDEN_RATIO
    return Table(cells, nodes, base, factor, shift)  # type: ignore[arg-type]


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
