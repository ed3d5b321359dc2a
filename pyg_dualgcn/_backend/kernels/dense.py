"""Products and norms of tall, narrow matrices, on which BLAS and torch are slow.

Widths are multiples of ``STEP``. The helpers work on a range of rows, so that ``block`` can take
a few rows through all of them while they are in the cache.
"""

import numpy as np

from pyg_dualgcn._backend.aliases import Array
from pyg_dualgcn._backend.kernels import simd
from pyg_dualgcn._backend.kernels.buffers import aligned_empty
from pyg_dualgcn._backend.kernels.jit import helper, inlined, parallel

STEP, LANES = 32, 16
TILE = 64  # Rows that stay in the first-level cache.
PARTS = 8  # Of a sum over all rows. Fixed, so that the thread count cannot change it.
GRAIN = 256  # Rows.
# The sums that stay in registers: as many as leave room for the operands.
_ROWS, _PANEL = 4, 32 if simd.has_wide_registers() else 16


def product(x: Array, weight: Array, bias: Array) -> Array:
    """``x weight + bias``."""
    out = aligned_empty(len(x), weight.shape[1])
    _product(len(x), GRAIN, x, weight, bias, out[:0], out)
    return out


def transposed_product(a: Array, b: Array) -> Array:
    """``aᵀ b``."""
    sums = np.zeros((PARTS, a.shape[1], b.shape[1]), np.float32)
    _transposed_parts(PARTS, 1, a, b, sums)
    total: Array = sums.sum(0)
    return total


def normalize(x: Array, weight: Array, bias: Array, epsilon: float) -> tuple[Array, Array]:
    """A layer norm, and each row's mean and inverse deviation."""
    out, moments = aligned_empty(*x.shape), np.empty((len(x), 2), np.float32)
    _normalize_rows(len(x), GRAIN, x, weight, bias, epsilon, moments, out)
    return out, moments


def normalize_backward(
    grad: Array, x: Array, weight: Array, moments: Array
) -> tuple[Array, Array, Array]:
    """The gradients of ``x``, the weight and the bias."""
    out, sums = aligned_empty(*x.shape), np.zeros((PARTS, 2, x.shape[1]), np.float32)
    _normalize_parts(PARTS, 1, grad, x, weight, moments, sums, out)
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


@helper
def product_rows(
    begin: int, end: int, x: Array, weight: Array, bias: Array, base: Array, out: Array
) -> None:
    """``out = x weight + bias + base``. An empty ``base`` counts as zero, and it may be ``out``."""
    (depth, width), zero = weight.shape, simd.zeros(_PANEL)
    for first in range(begin, end, _ROWS):
        a, b, c, d = four_rows(first, end)
        for column in range(0, width, _PANEL):
            shift = simd.load(zero, bias, column, _PANEL)
            places = (
                a * width + column,
                b * width + column,
                c * width + column,
                d * width + column,
            )
            totals = (shift, shift, shift, shift)
            if len(base):
                totals = (
                    _plus(shift, base, places[0]),
                    _plus(shift, base, places[1]),
                    _plus(shift, base, places[2]),
                    _plus(shift, base, places[3]),
                )
            starts = (a * depth, b * depth, c * depth, d * depth)
            totals = accumulate(totals, x, starts, 1, weight, column, depth)
            simd.store(totals[0], out, places[0], _PANEL)
            simd.store(totals[1], out, places[1], _PANEL)
            simd.store(totals[2], out, places[2], _PANEL)
            simd.store(totals[3], out, places[3], _PANEL)


_product = parallel(product_rows)


@inlined
def _plus(vector: object, array: Array, at: int) -> object:
    return simd.multiply_add(1, simd.load(vector, array, at, simd.lanes_of(vector)), vector)


@parallel
def _transposed_parts(begin: int, end: int, a: Array, b: Array, sums: Array) -> None:
    for part in range(begin, end):
        stop = len(a) * (part + 1) // PARTS
        for first in range(len(a) * part // PARTS, stop, TILE):
            add_transposed_rows(first, tile_end(first, stop), a, b, sums[part])


@inlined
def tile_end(first: int, stop: int) -> int:
    return first + TILE if first + TILE < stop else stop


@helper
def add_transposed_rows(begin: int, end: int, a: Array, b: Array, sums: Array) -> None:
    """``sums += aᵀ b``, over these rows."""
    (height, width), zero = sums.shape, simd.zeros(_PANEL)
    for row in range(0, height, _ROWS):
        start = begin * height + row
        starts = (start, start + 1, start + 2, start + 3)
        for column in range(0, width, _PANEL):
            offset, place = begin * width + column, row * width + column
            for total in accumulate(
                (zero, zero, zero, zero), a, starts, height, b, offset, end - begin
            ):
                simd.store(_plus(total, sums, place), sums, place, _PANEL)
                place += width


@parallel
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


@parallel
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
    for part in range(begin, end):
        first, stop = len(x) * part // PARTS, len(x) * (part + 1) // PARTS
        normalize_rows_backward(first, stop, grad, x, weight, moments, sums[part], out[:0], out)


@helper
def normalize_rows_backward(
    begin: int,
    end: int,
    grad: Array,
    x: Array,
    weight: Array,
    moments: Array,
    sums: Array,
    base: Array,
    out: Array,
) -> None:
    """``out`` gets the gradient of ``x`` plus any ``base``, and may be ``grad``. Those of the
    weight and the bias are added to the two rows of ``sums``."""
    width, zero = x.shape[1], simd.zeros(LANES)
    share, ones = np.float32(1 / width), simd.ones_like(zero)
    for row in range(begin, end):
        mean, inverse = moments[row, 0], moments[row, 1]
        total = along = zero
        for column in range(0, width, LANES):
            at = row * width + column
            incoming = simd.load(zero, grad, at, LANES)
            unit = simd.multiply_add(inverse, _centred(x, at, mean), zero)
            scaled = simd.multiply_add_lanes(simd.load(zero, weight, column, LANES), incoming, zero)
            simd.store(scaled, out, at, LANES)
            total = simd.multiply_add(share, scaled, total)
            along = simd.multiply_add_lanes(scaled, unit, along)
            earlier = simd.load(zero, sums, column, LANES)
            simd.store(simd.multiply_add_lanes(incoming, unit, earlier), sums, column, LANES)
            simd.store(_plus(incoming, sums, width + column), sums, width + column, LANES)
        # What would move the row's mean or its deviation has no effect.
        offset = simd.multiply_add(-inverse * simd.total(total), ones, zero)
        slope = -inverse * inverse * share * simd.total(along)
        for at in range(row * width, (row + 1) * width, LANES):
            rest = simd.multiply_add(slope, _centred(x, at, mean), offset)
            rest = _plus(rest, base, at) if len(base) else rest
            simd.store(
                simd.multiply_add(inverse, simd.load(zero, out, at, LANES), rest), out, at, LANES
            )
