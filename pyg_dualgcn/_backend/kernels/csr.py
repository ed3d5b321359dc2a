"""Compressed sparse rows in NumPy arrays, and linear-time ways to rearrange them."""

from typing import NamedTuple

import numpy as np

from pyg_dualgcn._backend.aliases import Array
from pyg_dualgcn._backend.kernels.jit import helper, inlined, kernel, parallel
from pyg_dualgcn._backend.kernels.simd import prefetch

_GRAIN = 4096  # Rows.
_AHEAD = 16  # Entries between the prefetch for a scattered write and the write.


class CSR(NamedTuple):
    indptr: Array  # int64
    indices: Array  # int32
    values: Array  # float32
    num_cols: int

    @property
    def num_rows(self) -> int:
        return len(self.indptr) - 1

    def coordinates(self) -> Array:
        """The row and the column of each entry, as int64 in the shape of an ``edge_index``."""
        out = np.empty((2, len(self.indices)), np.int64)
        _coordinates_of_rows(self.num_rows, _GRAIN, self.indptr, self.indices, out)
        return out

    def row_sums(self) -> Array:
        return self.dot(np.ones(self.num_cols))

    def dot(self, vector: Array) -> Array:
        """The product with a float64 vector."""
        out = np.empty(self.num_rows)
        _dot_rows(self.num_rows, _GRAIN, self, vector, out)
        return out

    def transpose(self) -> "CSR":
        """The transpose, with each row's columns ascending."""
        out = _allocate(self.indices, self.num_cols, self.num_rows)
        _transpose(self, out.indptr[:-1].copy(), out)
        return out

    def row_range(self, first: int, stop: int) -> "CSR":
        """These rows, without a copy of their entries."""
        indptr = self.indptr[first : stop + 1]
        entries = slice(indptr[0], indptr[-1])
        return CSR(indptr - indptr[0], self.indices[entries], self.values[entries], self.num_cols)

    def select_rows(self, rows: Array) -> "CSR":
        out = with_row_lengths(self.indptr[rows + 1] - self.indptr[rows], self.num_cols)
        _copy_rows(self, self.indptr[rows], out)
        return out

    def trimmed(self) -> "CSR":
        """Without the room that a kernel has left unfilled."""
        size = self.indptr[-1]
        return self._replace(indices=self.indices[:size], values=self.values[:size])


def offsets(lengths: Array) -> Array:
    indptr = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=indptr[1:])
    return indptr


def with_row_lengths(lengths: Array, num_cols: int) -> CSR:
    """A matrix whose entries are yet to be written."""
    indptr = offsets(lengths)
    return CSR(indptr, np.empty(indptr[-1], np.int32), np.empty(indptr[-1], np.float32), num_cols)


def from_entries(rows: Array, cols: Array, values: Array, shape: tuple[int, int]) -> CSR:
    """Group entries by row, keeping their order. The ids must already be checked."""
    out = _allocate(rows, *shape)
    _group(rows, cols, values, out.indptr[:-1].copy(), out)
    return out


def symmetrize(matrix: CSR, loop_weight: float = 0.0, mean: bool = False) -> CSR:
    """``max(M, Mᵀ)``, or their mean, with duplicates summed first and zeros dropped.

    Columns come out ascending. A row with no diagonal entry gets one of ``loop_weight``.
    """
    size = matrix.num_rows
    mirrored = matrix.transpose()
    del matrix  # The callers pass a temporary, which can be most of the memory in use.
    ordered = mirrored.transpose()
    out = with_row_lengths(np.diff(ordered.indptr + mirrored.indptr) + 1, size)
    _merge(ordered, mirrored, loop_weight, mean, out)
    return out.trimmed()


@helper
def lower_bound(array: Array, begin: int, end: int, value: float) -> int:
    """The first position in the ascending ``array[begin:end]`` that holds at least ``value``."""
    while begin < end:
        middle = (begin + end) >> 1
        if array[middle] < value:
            begin = middle + 1
        else:
            end = middle
    return begin


def _allocate(rows: Array, num_rows: int, num_cols: int) -> CSR:
    lengths = np.zeros(num_rows, np.int64)
    _count(rows, lengths)
    return with_row_lengths(lengths, num_cols)


@kernel
def _count(rows: Array, lengths: Array) -> None:
    for row in rows:
        lengths[np.uint64(row)] += 1


@kernel
def _group(rows: Array, cols: Array, values: Array, cursor: Array, out: CSR) -> None:
    for entry in range(len(rows)):
        position = _advance(cursor, rows, entry, out.indices, out.values)
        out.indices[position], out.values[position] = cols[entry], values[entry]


@kernel
def _transpose(matrix: CSR, cursor: Array, out: CSR) -> None:
    indptr, indices, values, _ = matrix
    for row in range(len(indptr) - 1):
        for entry in range(indptr[row], indptr[row + 1]):
            position = _advance(cursor, indices, entry, out.indices, out.values)
            out.indices[position], out.values[position] = row, values[np.uint64(entry)]


@inlined
def _advance(cursor: Array, rows: Array, entry: int, indices: Array, values: Array) -> np.uint64:
    """The next free position in the entry's row."""
    if entry + 2 * _AHEAD < len(rows):
        prefetch(cursor, rows[np.uint64(entry + 2 * _AHEAD)])
        soon = cursor[np.uint64(rows[np.uint64(entry + _AHEAD)])]
        prefetch(indices, soon)
        prefetch(values, soon)
    row = np.uint64(rows[np.uint64(entry)])
    cursor[row] += 1
    return np.uint64(cursor[row] - 1)


@kernel
def _copy_rows(matrix: CSR, starts: Array, out: CSR) -> None:
    _, indices, values, _ = matrix
    for row in range(len(starts)):
        shift = starts[row] - out.indptr[row]
        for entry in range(out.indptr[row], out.indptr[row + 1]):
            out.indices[entry], out.values[entry] = indices[entry + shift], values[entry + shift]


@parallel
def _coordinates_of_rows(begin: int, end: int, indptr: Array, indices: Array, out: Array) -> None:
    for row in range(begin, end):
        for entry in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            out[0, entry], out[1, entry] = row, indices[entry]


@parallel
def _dot_rows(begin: int, end: int, matrix: CSR, vector: Array, out: Array) -> None:
    indptr, indices, values, _ = matrix
    for row in range(begin, end):
        total = 0.0
        for entry in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            total += values[entry] * vector[np.uint32(indices[entry])]
        out[row] = total


@kernel
def _merge(left: CSR, right: CSR, loop_weight: float, mean: bool, out: CSR) -> None:
    a_indptr, a_indices, a_values, _ = left
    b_indptr, b_indices, b_values, _ = right
    indptr, indices, values, _ = out
    size, filled = len(indptr) - 1, 0
    for row in range(size):
        a, a_end, b, b_end = a_indptr[row], a_indptr[row + 1], b_indptr[row], b_indptr[row + 1]
        diagonal = row
        while a < a_end or b < b_end or diagonal < size:
            col = diagonal
            if a < a_end and a_indices[a] < col:
                col = a_indices[a]
            if b < b_end and b_indices[b] < col:
                col = b_indices[b]
            a_sum = b_sum = 0.0
            while a < a_end and a_indices[a] == col:
                a_sum += a_values[a]
                a += 1
            while b < b_end and b_indices[b] == col:
                b_sum += b_values[b]
                b += 1
            larger = a_sum if a_sum > b_sum else b_sum
            weight = (a_sum + b_sum) / 2 if mean else larger
            if col == diagonal:
                diagonal = size
                weight = weight if weight > 0 else loop_weight
            if weight > 0:
                indices[filled], values[filled] = col, weight
                filled += 1
        indptr[row + 1] = filled
