"""The dense part of a residual block, a tile of rows at a time.

With ``z`` the normalised ``h``, and ``near`` its product with the graph::

    units = dropout(relu(z own + near neighbor + bias))
    result = h + units out + out_bias
"""

import numpy as np

from pyg_dualgcn._backend.aliases import Array
from pyg_dualgcn._backend.kernels import simd
from pyg_dualgcn._backend.kernels.buffers import aligned_empty
from pyg_dualgcn._backend.kernels.dense import (
    GRAIN,
    LANES,
    PARTS,
    TILE,
    add_transposed_rows,
    normalize_rows_backward,
    product_rows,
    tile_end,
)
from pyg_dualgcn._backend.kernels.dropout import drop_range
from pyg_dualgcn._backend.kernels.jit import parallel


def forward(
    h: Array, z: Array, near: Array, weights: Array, biases: Array, rate: float, key: int
) -> tuple[Array, Array]:
    """The result, and the units, which take the place of ``near``. ``weights`` are own, neighbor
    and out, and ``biases`` are bias and out_bias."""
    result, zeros = aligned_empty(*h.shape), np.zeros(h.shape[1], np.float32)
    flats = result.ravel(), near.ravel()
    _forward_rows(len(h), GRAIN, (h, z, near, weights, zeros, biases, rate, key, result, *flats))
    return result, near


def backward_to_units(grad: Array, z: Array, units: Array, weights: Array, sums: Array) -> Array:
    """The gradient before the activation. ``weights`` are transposed, with the dropout's gain in
    the last, and ``sums`` is from ``gradient_sums``."""
    inner, zeros = aligned_empty(*grad.shape), np.zeros(z.shape[1], np.float32)
    _to_units_parts(PARTS, 1, (grad, z, units, weights, zeros, sums, inner))
    return inner


def backward_to_input(
    grad: Array,
    inner: Array,
    outgoing: Array,
    h: Array,
    z: Array,
    norm: tuple[Array, Array],
    weights: Array,
    sums: Array,
) -> Array:
    """The gradient of ``h``. ``outgoing`` is ``inner`` times the transposed graph, and ``norm`` has
    the norm's weight and moments."""
    out, zeros = aligned_empty(*grad.shape), np.zeros(z.shape[1], np.float32)
    _to_input_parts(PARTS, 1, (grad, inner, outgoing, h, z, *norm, weights, zeros, sums, out))
    return out


def gradient_sums(width: int) -> Array:
    """For each part of the rows: the gradients of the three weights, and in the first rows of a
    fourth matrix those of the norm's weight and bias, of bias and of out_bias."""
    return np.zeros((PARTS, 4, width, width), np.float32)


@parallel
def _forward_rows(begin: int, end: int, shared: tuple) -> None:  # type: ignore[type-arg]
    h, z, near, weights, zeros, biases, rate, key, result, before, after = shared
    width = h.shape[1]
    for first in range(begin, end, TILE):
        last = tile_end(first, end)
        product_rows(first, last, z, weights[0], zeros, result[:0], result)
        product_rows(first, last, near, weights[1], biases[0], result, result)
        drop_range(first * width, last * width, before, before, True, rate, key, after)
        product_rows(first, last, near, weights[2], biases[1], h, result)


@parallel
def _to_units_parts(begin: int, end: int, shared: tuple) -> None:  # type: ignore[type-arg]
    grad, z, units, weights, zeros, sums, inner = shared
    (size, width), zero = grad.shape, simd.zeros(LANES)
    for part in range(begin, end):
        stop, vectors = size * (part + 1) // PARTS, sums[part, 3]
        for first in range(size * part // PARTS, stop, TILE):
            last = tile_end(first, stop)
            product_rows(first, last, grad, weights[2], zeros, inner[:0], inner)
            for column in range(0, width, LANES):
                of_bias = simd.load(zero, vectors, 2 * width + column, LANES)
                of_out_bias = simd.load(zero, vectors, 3 * width + column, LANES)
                for at in range(first * width + column, last * width, width):
                    gate = simd.load(zero, units, at, LANES)
                    passed = simd.where_positive(gate, simd.load(zero, inner, at, LANES))
                    simd.store(passed, inner, at, LANES)
                    of_bias = simd.multiply_add(1, passed, of_bias)
                    of_out_bias = simd.multiply_add(
                        1, simd.load(zero, grad, at, LANES), of_out_bias
                    )
                simd.store(of_bias, vectors, 2 * width + column, LANES)
                simd.store(of_out_bias, vectors, 3 * width + column, LANES)
            add_transposed_rows(first, last, inner, z, sums[part, 0])
            add_transposed_rows(first, last, grad, units, sums[part, 2])


@parallel
def _to_input_parts(begin: int, end: int, shared: tuple) -> None:  # type: ignore[type-arg]
    grad, inner, outgoing, h, z, gain, moments, weights, zeros, sums, out = shared
    for part in range(begin, end):
        stop = len(grad) * (part + 1) // PARTS
        for first in range(len(grad) * part // PARTS, stop, TILE):
            last = tile_end(first, stop)
            add_transposed_rows(first, last, outgoing, z, sums[part, 1])
            product_rows(first, last, inner, weights[0], zeros, out[:0], out)
            product_rows(first, last, outgoing, weights[1], zeros, out, out)
            normalize_rows_backward(first, last, out, h, gain, moments, sums[part, 3], grad, out)
