"""From a dense matrix of mostly zeros to its sparse rows."""

import numpy as np

from pyg_dualgcn._backend.aliases import Array
from pyg_dualgcn._backend.kernels.bits import trailing_zeros
from pyg_dualgcn._backend.kernels.csr import CSR, with_row_lengths
from pyg_dualgcn._backend.kernels.jit import parallel

_GRAIN = 128  # Rows.


def sparsify(x: Array, max_density: float) -> CSR | None:
    """One pass notes where the nonzeros are, a bit for each entry; the next reads only those."""
    num_rows, width = x.shape
    bits = np.empty((num_rows, -(-width // 64)), np.uint64)
    lengths = np.empty(num_rows, np.int64)
    _mark_rows(num_rows, _GRAIN, x, bits, lengths)
    if lengths.sum() > max_density * x.size:
        return None
    csr = with_row_lengths(lengths, width)
    _collect_rows(num_rows, _GRAIN, x, bits, csr)
    return csr


@parallel
def _mark_rows(begin: int, end: int, x: Array, bits: Array, lengths: Array) -> None:
    width = x.shape[1]
    for row in range(begin, end):
        length = 0
        for block in range(bits.shape[1]):
            first, word = 64 * block, np.uint64(0)
            for bit in range(64 if first + 64 <= width else width - first):
                word |= np.uint64(x[row, np.uint64(first + bit)] != 0) << np.uint64(bit)
            bits[row, block] = word
            while word:
                word &= word - np.uint64(1)
                length += 1
        lengths[row] = length


@parallel
def _collect_rows(begin: int, end: int, x: Array, bits: Array, out: CSR) -> None:
    entry = out.indptr[begin]
    for row in range(begin, end):
        for block in range(bits.shape[1]):
            word = bits[row, block]
            while word:
                col = 64 * block + np.int64(trailing_zeros(word))
                out.indices[entry], out.values[entry] = col, x[row, col]
                entry += 1
                word &= word - np.uint64(1)
