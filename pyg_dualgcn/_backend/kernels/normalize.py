"""The steps of normalising a graph."""

import numpy as np

from pyg_dualgcn._backend.aliases import Array
from pyg_dualgcn._backend.kernels.csr import CSR, with_row_lengths
from pyg_dualgcn._backend.kernels.jit import kernel


def with_loops(matrix: CSR, loop_weight: float) -> CSR:
    """The matrix with exactly one loop in each row, at the row's end."""
    out = with_row_lengths(np.diff(matrix.indptr) + 1, matrix.num_cols)
    _set_loops(matrix, loop_weight, out)
    return out.trimmed()


@kernel
def _set_loops(matrix: CSR, loop_weight: float, out: CSR) -> None:
    indptr, indices, values, _ = matrix
    filled = 0
    for row in range(len(indptr) - 1):
        loop = loop_weight
        for entry in range(indptr[row], indptr[row + 1]):
            if indices[entry] == row:
                loop = values[entry]
            else:
                out.indices[filled], out.values[filled] = indices[entry], values[entry]
                filled += 1
        out.indices[filled], out.values[filled] = row, loop
        filled += 1
        out.indptr[row + 1] = filled


@kernel
def scale_both_sides(indptr: Array, indices: Array, values: Array, scale: Array) -> None:
    for row in range(len(scale)):
        for entry in range(indptr[row], indptr[row + 1]):
            values[entry] *= scale[row] * scale[indices[entry]]
