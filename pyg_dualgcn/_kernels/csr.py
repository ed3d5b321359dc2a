"""Compressed sparse rows in NumPy arrays, and linear-time ways to rearrange them."""

from typing import NamedTuple

import numpy as np

from pyg_dualgcn._kernels.jit import helper, inlined, kernel, parallel_for, thread_pool
from pyg_dualgcn._kernels.simd import prefetch
from pyg_dualgcn.aliases import Array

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
        _coordinates(thread_pool(), self.indptr, self.indices, out)
        return out

    def row_sums(self) -> Array:
        return self.dot(np.ones(self.num_cols))

    def dot(self, vector: Array) -> Array:
        """The product with a float64 vector."""
        out = np.empty(self.num_rows)
        _dot(thread_pool(), self.indptr, self.indices, self.values, vector, out)
        return out

    def transpose(self) -> "CSR":
        """The transpose, with each row's columns ascending."""
        out = _allocate(self.indices, self.num_cols, self.num_rows)
        _transpose(*self[:3], out.indptr[:-1].copy(), out.indices, out.values)
        return out

    def row_range(self, first: int, stop: int) -> "CSR":
        """These rows, without a copy of their entries."""
        indptr = self.indptr[first : stop + 1]
        entries = slice(indptr[0], indptr[-1])
        return CSR(indptr - indptr[0], self.indices[entries], self.values[entries], self.num_cols)

    def select_rows(self, rows: Array) -> "CSR":
        lengths = self.indptr[rows + 1] - self.indptr[rows]
        indptr = offsets(lengths)
        indices, values = np.empty(indptr[-1], np.int32), np.empty(indptr[-1], np.float32)
        _copy_rows(self.indptr[rows], self.indices, self.values, indptr, indices, values)
        return CSR(indptr, indices, values, self.num_cols)


def offsets(lengths: Array) -> Array:
    indptr = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=indptr[1:])
    return indptr


def from_entries(rows: Array, cols: Array, values: Array, shape: tuple[int, int]) -> CSR:
    """Group entries by row, keeping their order. The ids must already be checked."""
    out = _allocate(rows, *shape)
    _group(rows, cols, values, out.indptr[:-1].copy(), out.indices, out.values)
    return out


def symmetrize(matrix: CSR, loop_weight: float = 0.0, mean: bool = False) -> CSR:
    """``max(M, Mᵀ)``, or their mean, with duplicates summed first and zeros dropped.

    Columns come out ascending. A row with no diagonal entry gets one of ``loop_weight``.
    """
    size = matrix.num_rows
    mirrored = matrix.transpose()
    del matrix  # The callers pass a temporary, which can be most of the memory in use.
    ordered = mirrored.transpose()
    capacity = 2 * len(ordered.indices) + size
    indptr = np.zeros(size + 1, np.int64)
    indices, values = np.empty(capacity, np.int32), np.empty(capacity, np.float32)
    _merge(*ordered[:3], *mirrored[:3], loop_weight, mean, indptr, indices, values)
    return CSR(indptr, indices[: indptr[-1]], values[: indptr[-1]], size)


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
    size = len(rows)
    return CSR(offsets(lengths), np.empty(size, np.int32), np.empty(size, np.float32), num_cols)


@kernel
def _count(rows: Array, lengths: Array) -> None:
    for row in rows:
        lengths[np.uint64(row)] += 1


@kernel
def _group(
    rows: Array, cols: Array, values: Array, cursor: Array, out_indices: Array, out_values: Array
) -> None:
    for entry in range(len(rows)):
        position = _advance(cursor, rows, entry, out_indices, out_values)
        out_indices[position], out_values[position] = cols[entry], values[entry]


@kernel
def _transpose(
    indptr: Array,
    indices: Array,
    values: Array,
    cursor: Array,
    out_indices: Array,
    out_values: Array,
) -> None:
    for row in range(len(indptr) - 1):
        for entry in range(indptr[row], indptr[row + 1]):
            position = _advance(cursor, indices, entry, out_indices, out_values)
            out_indices[position], out_values[position] = row, values[np.uint64(entry)]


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
def _copy_rows(
    starts: Array,
    indices: Array,
    values: Array,
    out_indptr: Array,
    out_indices: Array,
    out_values: Array,
) -> None:
    for row in range(len(starts)):
        shift = starts[row] - out_indptr[row]
        for entry in range(out_indptr[row], out_indptr[row + 1]):
            out_indices[entry], out_values[entry] = indices[entry + shift], values[entry + shift]


@kernel
def _coordinates(pool: int, indptr: Array, indices: Array, out: Array) -> None:
    parallel_for(pool, len(indptr) - 1, _GRAIN, _coordinates_of_rows, (indptr, indices, out))


@helper
def _coordinates_of_rows(begin: int, end: int, indptr: Array, indices: Array, out: Array) -> None:
    for row in range(begin, end):
        for entry in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            out[0, entry], out[1, entry] = row, indices[entry]


@kernel
def _dot(
    pool: int, indptr: Array, indices: Array, values: Array, vector: Array, out: Array
) -> None:
    parallel_for(pool, len(out), _GRAIN, _dot_rows, (indptr, indices, values, vector, out))


@helper
def _dot_rows(
    begin: int, end: int, indptr: Array, indices: Array, values: Array, vector: Array, out: Array
) -> None:
    for row in range(begin, end):
        total = 0.0
        for entry in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            total += values[entry] * vector[np.uint32(indices[entry])]
        out[row] = total


@kernel
def _merge(
    a_indptr: Array,
    a_indices: Array,
    a_values: Array,
    b_indptr: Array,
    b_indices: Array,
    b_values: Array,
    loop_weight: float,
    mean: bool,
    indptr: Array,
    indices: Array,
    values: Array,
) -> None:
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
