"""Products and norms of tall, narrow matrices, on which BLAS and torch are slow.

Widths are multiples of ``LANES``.
"""

import numpy as np

from pyg_dualgcn._kernels import simd
from pyg_dualgcn._kernels.jit import helper, inlined, kernel, parallel_for, thread_pool
from pyg_dualgcn._kernels.product import aligned_empty
from pyg_dualgcn.aliases import Array

LANES = 16
_ROWS = 4  # With LANES, the sums that stay in registers.
_TILE = 64  # Rows that stay in the first-level cache.
_PARTS = 8  # Of a sum over all rows. Fixed, so that the thread count cannot change it.
_GRAIN = 256  # Rows.


def product(x: Array, weight: Array, bias: Array) -> Array:
    """``x weight + bias``."""
    out = aligned_empty(len(x), weight.shape[1])
    _product(thread_pool(), x, weight, bias, out)
    return out


def transposed_product(a: Array, b: Array) -> Array:
    """``aᵀ b``."""
    sums = np.zeros((_PARTS, a.shape[1], b.shape[1]), np.float32)
    _transposed_product(thread_pool(), a, b, sums)
    total: Array = sums.sum(0)
    return total


def normalize(x: Array, weight: Array, bias: Array, epsilon: float) -> tuple[Array, Array]:
    """A layer norm, and each row's mean and inverse deviation."""
    out, moments = aligned_empty(*x.shape), np.empty((len(x), 2), np.float32)
    _normalize(thread_pool(), x, weight, bias, epsilon, moments, out)
    return out, moments


def normalize_backward(
    grad: Array, x: Array, weight: Array, moments: Array
) -> tuple[Array, Array, Array]:
    """The gradients of ``x``, the weight and the bias."""
    out, sums = aligned_empty(*x.shape), np.zeros((_PARTS, 2, x.shape[1]), np.float32)
    _normalize_backward(thread_pool(), grad, x, weight, moments, sums, out)
    weight_grad, bias_grad = sums.sum(0)
    return out, weight_grad, bias_grad


@inlined
def four_rows(first: int, end: int) -> tuple[int, int, int, int]:
    """From ``first`` on. The last row before ``end`` repeats to fill the group."""
    last = end - 1
    second = first + 1 if first + 1 < last else last
    third = first + 2 if first + 2 < last else last
    return first, second, third, first + 3 if first + 3 < last else last


@inlined
def accumulate(
    totals: tuple,  # type: ignore[type-arg]
    a: Array,
    starts: tuple[int, int, int, int],
    step: int,
    b: Array,
    offset: int,
    count: int,
) -> tuple:  # type: ignore[type-arg]
    """Add to each total ``count`` rows of ``b``, weighted by the flat ``a`` from its start on."""
    (first, second, third, fourth), width = totals, b.shape[1]
    for k in range(count):
        row = simd.load(first, b, offset + k * width, simd.lanes_of(first))
        first = simd.multiply_add(simd.item(a, starts[0] + k * step), row, first)
        second = simd.multiply_add(simd.item(a, starts[1] + k * step), row, second)
        third = simd.multiply_add(simd.item(a, starts[2] + k * step), row, third)
        fourth = simd.multiply_add(simd.item(a, starts[3] + k * step), row, fourth)
    return first, second, third, fourth


@kernel
def _product(pool: int, x: Array, weight: Array, bias: Array, out: Array) -> None:
    parallel_for(pool, len(x), _GRAIN, _product_rows, (x, weight, bias, out))


@helper
def _product_rows(begin: int, end: int, x: Array, weight: Array, bias: Array, out: Array) -> None:
    depth, width = weight.shape
    for first in range(begin, end, _ROWS):
        a, b, c, d = four_rows(first, end)
        for column in range(0, width, LANES):
            shift = simd.load(simd.zeros(LANES), bias, column, LANES)
            starts = (a * depth, b * depth, c * depth, d * depth)
            totals = accumulate((shift, shift, shift, shift), x, starts, 1, weight, column, depth)
            simd.store(totals[0], out, a * width + column, LANES)
            simd.store(totals[1], out, b * width + column, LANES)
            simd.store(totals[2], out, c * width + column, LANES)
            simd.store(totals[3], out, d * width + column, LANES)


@kernel
def _transposed_product(pool: int, a: Array, b: Array, sums: Array) -> None:
    parallel_for(pool, _PARTS, 1, _transposed_parts, (a, b, sums))


@helper
def _transposed_parts(begin: int, end: int, a: Array, b: Array, sums: Array) -> None:
    (size, height), width, zero = a.shape, b.shape[1], simd.zeros(LANES)
    for part in range(begin, end):
        stop = size * (part + 1) // _PARTS
        for first in range(size * part // _PARTS, stop, _TILE):
            count = _TILE if first + _TILE < stop else stop - first
            for row in range(0, height, _ROWS):
                start = first * height + row
                starts = (start, start + 1, start + 2, start + 3)
                for column in range(0, width, LANES):
                    offset, zeros = first * width + column, (zero, zero, zero, zero)
                    place = (part * height + row) * width + column
                    for total in accumulate(zeros, a, starts, height, b, offset, count):
                        earlier = simd.load(zero, sums, place, LANES)
                        simd.store(simd.multiply_add(1, total, earlier), sums, place, LANES)
                        place += width


@kernel
def _normalize(
    pool: int, x: Array, weight: Array, bias: Array, epsilon: float, moments: Array, out: Array
) -> None:
    parallel_for(pool, len(x), _GRAIN, _normalize_rows, (x, weight, bias, epsilon, moments, out))


@helper
def _normalize_rows(
    begin: int,
    end: int,
    x: Array,
    weight: Array,
    bias: Array,
    epsilon: float,
    moments: Array,
    out: Array,
) -> None:
    width, zero = x.shape[1], simd.zeros(LANES)
    share = np.float32(1 / width)
    for row in range(begin, end):
        total = squares = zero
        for at in range(row * width, (row + 1) * width, LANES):
            total = simd.multiply_add(share, simd.load(zero, x, at, LANES), total)
        mean = simd.total(total)
        for at in range(row * width, (row + 1) * width, LANES):
            centred = _centred(x, at, mean)
            squares = simd.multiply_add_lanes(centred, centred, squares)
        moments[row, 0] = mean
        moments[row, 1] = np.float32(1) / np.sqrt(simd.total(squares) * share + np.float32(epsilon))
    for row in range(begin, end):  # Apart, so that no row waits for its square root.
        for column in range(0, width, LANES):
            at = row * width + column
            unit = simd.multiply_add(moments[row, 1], _centred(x, at, moments[row, 0]), zero)
            gain, shift = (
                simd.load(zero, weight, column, LANES),
                simd.load(zero, bias, column, LANES),
            )
            simd.store(simd.multiply_add_lanes(gain, unit, shift), out, at, LANES)


@inlined
def _centred(x: Array, at: int, mean: np.float32) -> object:
    zero = simd.zeros(LANES)
    return simd.multiply_add(-mean, simd.ones_like(zero), simd.load(zero, x, at, LANES))


@kernel
def _normalize_backward(
    pool: int, grad: Array, x: Array, weight: Array, moments: Array, sums: Array, out: Array
) -> None:
    parallel_for(pool, _PARTS, 1, _normalize_parts, (grad, x, weight, moments, sums, out))


@helper
def _normalize_parts(
    begin: int,
    end: int,
    grad: Array,
    x: Array,
    weight: Array,
    moments: Array,
    sums: Array,
    out: Array,
) -> None:
    (size, width), zero = x.shape, simd.zeros(LANES)
    share, ones = np.float32(1 / width), simd.ones_like(zero)
    for part in range(begin, end):
        for row in range(size * part // _PARTS, size * (part + 1) // _PARTS):
            mean, inverse = moments[row, 0], moments[row, 1]
            total = along = zero
            for column in range(0, width, LANES):
                at, place = row * width + column, 2 * part * width + column
                incoming = simd.load(zero, grad, at, LANES)
                unit = simd.multiply_add(inverse, _centred(x, at, mean), zero)
                gain = simd.load(zero, weight, column, LANES)
                scaled = simd.multiply_add_lanes(gain, incoming, zero)
                simd.store(scaled, out, at, LANES)
                total = simd.multiply_add(share, scaled, total)
                along = simd.multiply_add_lanes(scaled, unit, along)
                earlier = simd.load(zero, sums, place, LANES)
                simd.store(simd.multiply_add_lanes(incoming, unit, earlier), sums, place, LANES)
                earlier = simd.load(zero, sums, place + width, LANES)
                simd.store(simd.multiply_add(1, incoming, earlier), sums, place + width, LANES)
            # What would move the row's mean or its deviation has no effect.
            offset = simd.multiply_add(-inverse * simd.total(total), ones, zero)
            slope = -inverse * inverse * share * simd.total(along)
            for at in range(row * width, (row + 1) * width, LANES):
                rest = simd.multiply_add(slope, _centred(x, at, mean), offset)
                scaled = simd.load(zero, out, at, LANES)
                simd.store(simd.multiply_add(inverse, scaled, rest), out, at, LANES)
