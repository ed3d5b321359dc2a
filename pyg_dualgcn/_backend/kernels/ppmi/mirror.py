"""From each row's own entries to the symmetric matrix ``max(M, Mᵀ)``."""

from typing import NamedTuple

import numpy as np
import torch

from pyg_dualgcn._backend.aliases import Array
from pyg_dualgcn._backend.kernels.csr import CSR, offsets
from pyg_dualgcn._backend.kernels.jit import inlined, parallel
from pyg_dualgcn._backend.kernels.simd import prefetch

_MAX_PARTS = 8  # Of a transposition. Each has a counter for every column.
_GRAIN = 1024
_LOW = 0xFFFFFFFF


class Rows(NamedTuple):
    """Row ``i`` is ``entries[begins[i] : ends[i]]``. An entry holds its column in its high half
    and the bits of a positive float32 in its low half, so entries order by column, then value."""

    begins: Array
    ends: Array
    entries: Array


@inlined
def pack(column: int, value: np.float32) -> int:
    return (np.int64(column) << 32) | np.float32(value).view(np.int32)  # type: ignore[return-value]


def mirror(rows: Rows) -> CSR:
    """Each of ``rows`` must be ascending, and those of the result are."""
    size = len(rows.begins)
    cursors = np.zeros((min(torch.get_num_threads(), _MAX_PARTS), size), np.int64)
    _transpose_parts(len(cursors), 1, rows, cursors, np.empty(0, np.int64))
    indptr = offsets(cursors.sum(0))
    mirrored = Rows(indptr[:-1], indptr[1:], np.empty(indptr[-1], np.int64))
    begins = mirrored.begins
    for part in cursors:
        part[:], begins = begins, begins + part
    _transpose_parts(len(cursors), 1, rows, cursors, mirrored.entries)

    indptr = np.zeros(size + 1, np.int64)
    _unite_rows(size, _GRAIN, rows, mirrored, indptr, np.empty(0, np.int32), np.empty(0, np.int32))
    indptr.cumsum(out=indptr)
    indices, values = np.empty(indptr[-1], np.int32), np.empty(indptr[-1], np.float32)
    _unite_rows(size, _GRAIN, rows, mirrored, indptr, indices, values.view(np.int32))
    return CSR(indptr, indices, values, size)


@parallel
def _transpose_parts(begin: int, end: int, rows: Rows, cursors: Array, out: Array) -> None:
    """With an empty ``out``, this counts the entries that each part has in each column."""
    parts, size = cursors.shape
    for part in range(begin, end):
        cursor, stop = cursors[part], size * (part + 1) // parts
        for row in range(size * part // parts, stop):
            if len(out) and row + 1 < stop:
                for entry in rows.entries[rows.begins[row + 1] : rows.ends[row + 1]]:
                    prefetch(out, cursor[np.uint64(entry >> 32)])
            for entry in rows.entries[rows.begins[row] : rows.ends[row]]:
                column = np.uint64(entry >> 32)
                if len(out):
                    out[np.uint64(cursor[column])] = (row << 32) | (entry & _LOW)
                cursor[column] += 1


@parallel
def _unite_rows(
    begin: int, end: int, own: Rows, other: Rows, indptr: Array, indices: Array, bits: Array
) -> None:
    """With empty ``indices``, this writes each row's length to ``indptr[1:]``."""
    for row in range(begin, end):
        a, a_end, b, b_end = own.begins[row], own.ends[row], other.begins[row], other.ends[row]
        place = indptr[row] if len(indices) else 0
        while (a < a_end) & (b < b_end):
            left, right = own.entries[np.uint64(a)], other.entries[np.uint64(b)]
            gap = (left >> 32) - (right >> 32)
            if len(indices):
                entry = left if (left < right) != (gap == 0) else right
                indices[np.uint64(place)], bits[np.uint64(place)] = entry >> 32, entry & _LOW
            a, b, place = a + (gap <= 0), b + (gap >= 0), place + 1
        rest = own.entries[a:a_end] if a < a_end else other.entries[b:b_end]
        if len(indices):
            for entry in rest:
                indices[np.uint64(place)], bits[np.uint64(place)] = entry >> 32, entry & _LOW
                place += 1
        else:
            indptr[row + 1] = place + len(rest)
