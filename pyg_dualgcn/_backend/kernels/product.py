"""The sparse-times-dense kernel."""

from functools import partial
from typing import NamedTuple

import numpy as np
import torch

from pyg_dualgcn._backend.aliases import Array
from pyg_dualgcn._backend.kernels import simd
from pyg_dualgcn._backend.kernels.bits import trailing_zeros
from pyg_dualgcn._backend.kernels.buffers import aligned_empty
from pyg_dualgcn._backend.kernels.csr import CSR
from pyg_dualgcn._backend.kernels.jit import helper, kernel, parallel

_ROW_COST = 4  # Starting and storing a row takes about as long as this many entries.
_NO_BIAS, _ONE, _WORD = np.empty(0, np.float32), np.uint64(1), np.uint64(64)
_GRAIN = 8192  # Less work than this is not worth waking a thread for.


class Kept(NamedTuple):
    """Dropout on a matrix's entries. The product skips those whose bit is 0."""

    bits: Array  # uint64, or empty to keep all.
    gain: float


_ALL = Kept(np.empty(0, np.uint64), 1.0)


def csr_product(
    matrix: CSR,
    x: Array,
    bias: Array | None = None,
    hops: int | None = None,
    plus: Array | None = None,
    kept: Kept = _ALL,
) -> Array:
    """``M x + bias + plus``, or with ``hops=K`` ``(x + M x + … + Mᴷ x) / (K + 1) + bias``."""
    width = x.shape[1]
    if bias is not None and bias.shape != (width,):
        raise ValueError(f"'bias' must have shape [{width}] (got {list(bias.shape)})")
    if hops == 0:
        return x.copy() if bias is None else (torch.from_numpy(x) + torch.from_numpy(bias)).numpy()
    if len(x) != matrix.num_cols:
        raise ValueError(f"Cannot multiply {matrix.num_cols} columns by shape {list(x.shape)}")
    indptr, indices, values, _ = matrix
    work = len(indices) + _ROW_COST * matrix.num_rows
    multiply = partial(_product_range, work, _GRAIN, indptr, indices, values, *kept)
    shift = _NO_BIAS if bias is None else bias
    out = aligned_empty(len(indptr) - 1, width)
    if hops is None:
        base = x if plus is None else plus
        multiply(x, base, plus is not None, 1.0, shift, out)
        return out

    # Horner's rule: x + M (x + M (x + …)).
    buffers, current = (out, aligned_empty(*out.shape) if hops > 1 else out), x
    for remaining in reversed(range(hops)):
        scale, addend = (1.0, _NO_BIAS) if remaining else (1 / (hops + 1), shift)
        result = buffers[remaining % 2]
        multiply(current, x, True, scale, addend, result)
        current = result
    return out


def column_sums(matrices: list[Array]) -> Array:
    """Over all the matrices. torch takes several times as long over narrow ones."""
    sums = np.zeros(matrices[0].shape[1], np.float32)
    for matrix in matrices:
        _add_rows(matrix, sums)
    return sums


@kernel
def _add_rows(x: Array, sums: Array) -> None:
    (height, width), zero = x.shape, simd.zeros(8)
    for column in range(0, width, 8):
        count, total = width - column, simd.load(zero, sums, column, width - column)
        for first in range(0, height, 256):  # Short sums lose less to rounding.
            block = zero
            for row in range(first, first + 256 if first + 256 < height else height):
                block = simd.multiply_add(1, simd.load(zero, x, row * width + column, count), block)
            total = simd.multiply_add(1, block, total)
        simd.store(total, sums, column, count)


def transposed(x: Array) -> Array:
    """A contiguous ``xᵀ``. torch takes several times as long over a narrow matrix."""
    out = aligned_empty(x.shape[1], x.shape[0])
    if min(x.shape) < 8:
        out[:] = x.T
    else:
        blocks = max(x.shape) // 8
        _transpose_range(blocks, 1 + 4 * _GRAIN * blocks // x.size, x, out)
    return out


@parallel
def _transpose_range(begin: int, end: int, x: Array, out: Array) -> None:
    """Blocks along the long side. On each side, a last block may overlap the one before it."""
    is_tall = x.shape[0] > x.shape[1]
    long, short = x.shape if is_tall else out.shape
    for along in range(8 * begin, long if end == long // 8 else 8 * end, 8):
        for across in range(0, short, 8):
            i, j = (
                along if along + 8 < long else long - 8,
                across if across + 8 < short else short - 8,
            )
            simd.transpose_block(x, i if is_tall else j, j if is_tall else i, out)


@helper
def _row_at(indptr: Array, work: int) -> int:
    low, high = 0, len(indptr) - 1
    while low < high:
        middle = (low + high) >> 1
        if indptr[middle] + _ROW_COST * middle < work:
            low = middle + 1
        else:
            high = middle
    return low


@parallel
def _product_range(
    begin: int,
    end: int,
    indptr: Array,
    indices: Array,
    values: Array,
    bits: Array,
    gain: float,
    x: Array,
    base: Array,
    add_base: bool,
    scale: float,
    bias: Array,
    out: Array,
) -> None:
    """``out = scale * (M x + base) + bias``, with the threads given equal work, not equal rows."""
    first, last = _row_at(indptr, begin), _row_at(indptr, end)
    shared = (first, last, indptr, indices, values, bits, gain, x, base, add_base, scale, bias, out)
    width = out.shape[1]
    # Panels of four fixed widths cover every width. The last may overlap the one before it.
    done = 0
    while done < width:
        lanes = 64
        while lanes > 8 and (lanes > width or lanes >= 2 * (width - done)):
            lanes >>= 1
        column = done if done + lanes <= width or width < lanes else width - lanes
        if lanes == 64:
            _panel(simd.zeros(64), column, shared)
        elif lanes == 32:
            _panel(simd.zeros(32), column, shared)
        elif lanes == 16:
            _panel(simd.zeros(16), column, shared)
        else:
            _panel(simd.zeros(8), column, shared)
        done += lanes


@helper
def _panel(zero: object, column: int, shared: tuple) -> None:  # type: ignore[type-arg]
    """Some columns of the product, each output row held in registers until it is done."""
    first, last, indptr, indices, values, bits, gain, x, base, add_base, scale, bias, out = shared
    width, lanes = out.shape[1], simd.lanes_of(zero)
    count = width if lanes == 8 and width < 8 else lanes
    shift = simd.load(zero, bias, column, count) if len(bias) else zero
    # Unsigned positions spare numba its test for negative indices.
    for row in range(np.uint64(first), np.uint64(last)):
        offset = np.int64(row) * width + column
        total = zero
        if add_base:  # The gain is applied once, to the whole sum.
            total = simd.multiply_add(1 / gain, simd.load(zero, base, offset, count), zero)
        entry, stop = np.uint64(indptr[row]), np.uint64(indptr[row + _ONE])
        while len(bits) and entry < stop:  # The kept entries, a word of bits at a time.
            word, span = bits[entry // _WORD] >> entry % _WORD, _WORD - entry % _WORD
            if stop - entry < span:
                word &= (_ONE << (stop - entry)) - _ONE
            while word:
                kept = entry + trailing_zeros(word)
                neighbor = simd.load(zero, x, indices[kept] * width + column, count)
                total = simd.multiply_add(values[kept], neighbor, total)
                word &= word - _ONE
            entry += span
        while entry < stop:
            neighbor = simd.load(zero, x, indices[entry] * width + column, count)
            total = simd.multiply_add(values[entry], neighbor, total)
            entry += _ONE
        # A narrow row may spill into the rows that this thread writes next.
        room = lanes if lanes > 8 else last * width - offset
        simd.store(
            simd.multiply_add(scale * gain, total, shift), out, offset, lanes if room > 8 else room
        )
