"""The steps of normalising a graph."""

import numpy as np

from pyg_dualgcn._kernels.csr import CSR
from pyg_dualgcn._kernels.jit import kernel
from pyg_dualgcn.aliases import Array


def with_loops(matrix: CSR, loop_weight: float) -> CSR:
    """The matrix with exactly one loop in each row, at the row's end."""
    capacity = len(matrix.values) + matrix.num_rows
    indptr = np.zeros_like(matrix.indptr)
    indices, values = np.empty(capacity, np.int32), np.empty(capacity, np.float32)
    _set_loops(*matrix[:3], loop_weight, indptr, indices, values)
    return CSR(indptr, indices[: indptr[-1]], values[: indptr[-1]], matrix.num_cols)


@kernel
def _set_loops(
    indptr: Array,
    indices: Array,
    values: Array,
    loop_weight: float,
    out_indptr: Array,
    out_indices: Array,
    out_values: Array,
) -> None:
    filled = 0
    for row in range(len(indptr) - 1):
        loop = loop_weight
        for entry in range(indptr[row], indptr[row + 1]):
            if indices[entry] == row:
                loop = values[entry]
            else:
                out_indices[filled], out_values[filled] = indices[entry], values[entry]
                filled += 1
        out_indices[filled], out_values[filled] = row, loop
        filled += 1
        out_indptr[row + 1] = filled


@kernel
def scale_both_sides(indptr: Array, indices: Array, values: Array, scale: Array) -> None:
    for row in range(len(scale)):
        for entry in range(indptr[row], indptr[row + 1]):
            values[entry] *= scale[row] * scale[indices[entry]]
