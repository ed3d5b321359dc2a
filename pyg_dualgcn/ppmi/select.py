"""From one row of co-occurrence counts to its largest positive PMI values."""

from typing import NamedTuple

import numpy as np

from pyg_dualgcn.ops.hashing import mix
from pyg_dualgcn.ops.jit import Array, helper

# A PMI this close to zero is rounding error in an exact zero.
_MIN_RATIO = 1 + 1e-6


class Workspace(NamedTuple):
    """One thread's arrays. A row's nodes get consecutive slots, so its sums stay in cache."""

    slot_of: Array  # By node: its slot plus 1, or 0. All zero between rows.
    nodes: Array  # By slot, as are the rest.
    counts: Array
    ranks: Array
    heap: Array

    @classmethod
    def allocate(cls, num_nodes: int) -> "Workspace":
        dtypes = (np.int32, np.int32, np.float64, np.int64, np.int64)
        return cls(*(np.zeros(num_nodes + 1, dtype) for dtype in dtypes))  # One spare slot.


@helper
def keep_largest(
    row: int, used: int, space: Workspace, inverse_sums: Array, total: float, top_k: int, key: int,
    indices: Array, values: Array, filled: int,
) -> int:  # fmt: skip
    """Append the row's ``top_k`` values of ``ln(F_ij · total / (rowsum_i · rowsum_j))``.

    ``total`` is ``ΣF / shift``. Returns the new length of ``indices`` and ``values``.
    """
    slot_of, nodes, counts, ranks, heap = space
    row_key, row_factor = mix(key, row), total * inverse_sums[row]
    for slot in range(used):
        slot_of[nodes[slot]] = 0
        counts[slot] *= row_factor * inverse_sums[nodes[slot]]

    size, floor = 0, _MIN_RATIO
    for slot in range(used):
        if counts[slot] <= floor:
            continue
        # At float32 precision, values that differ by rounding tie, and a hash decides.
        magnitude = np.int64(np.float32(counts[slot]).view(np.int32))
        rank = (magnitude << 32) | (mix(row_key, nodes[slot]) & 0xFFFFFFFF)
        if size < top_k:
            position = size
            size += 1
            while position and ranks[(position - 1) >> 1] > rank:
                parent = (position - 1) >> 1
                ranks[position], heap[position] = ranks[parent], heap[parent]
                position = parent
        elif rank > ranks[0]:
            position, child = 0, 1
            while child < size:
                child += child + 1 < size and ranks[child + 1] < ranks[child]
                if ranks[child] >= rank:
                    break
                ranks[position], heap[position] = ranks[child], heap[child]
                position, child = child, 2 * child + 1
        else:
            continue
        ranks[position], heap[position] = rank, slot
        if size == top_k and counts[heap[0]] > _MIN_RATIO**2:
            floor = counts[heap[0]] / _MIN_RATIO

    for position in range(size):
        indices[filled + position] = nodes[heap[position]]
        values[filled + position] = np.log(counts[heap[position]])
    return filled + size
