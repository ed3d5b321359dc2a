"""The backward pass through ``dropout(relu(h + b)) Wᵀ`` in one sweep over the nodes."""

import numpy as np

from pyg_dualgcn.ops import simd
from pyg_dualgcn.ops.jit import Array, helper, kernel, parallel_for, thread_pool
from pyg_dualgcn.ops.product import aligned_empty

MAX_OUTPUTS = 64  # Beyond this, BLAS wins.
_TILE = 64  # Nodes whose activations stay in the first-level cache.


def gradient_sums(num_nodes: int, weight: Array) -> Array:
    """Room for each block of nodes to add up the gradient of ``W`` and, in a last row, ``b``.

    The blocks depend on the size alone, so the thread count cannot change the result.
    """
    blocks = 4 if num_nodes < 8192 else 32
    sums = aligned_empty(blocks * (len(weight) + 1), weight.shape[1])
    sums.fill(0)
    return sums.reshape(blocks, -1, weight.shape[1])


def hidden_backward(
    grad: Array, activation: Array, weight: Array, rate: float, sums: Array
) -> Array:
    """Add to ``sums``, and return the gradient of ``h``."""
    out = aligned_empty(*activation.shape)
    _backward(thread_pool(), grad, activation, weight, 1 / (1 - rate), sums, out)
    return out


@kernel
def _backward(
    pool: int, grad: Array, activation: Array, weight: Array, scale: float, sums: Array, out: Array
) -> None:
    grain = 1 if len(grad) > 512 else len(sums)
    parallel_for(
        pool, len(sums), grain, _backward_blocks, (grad, activation, weight, scale, sums, out)
    )


@helper
def _backward_blocks(
    begin: int, end: int, grad: Array, activation: Array, weight: Array, scale: float,
    sums: Array, out: Array,
) -> None:  # fmt: skip
    size, width = activation.shape
    for block in range(begin, end):
        stop = size * (block + 1) // len(sums)
        for first in range(size * block // len(sums), stop, _TILE):
            rows = np.uint64(first), np.uint64(first + _TILE if first + _TILE < stop else stop)
            for column in range(0, width, 32):
                _tile(rows, column, grad, activation, weight, scale, sums[block], out)


@helper
def _tile(
    rows: tuple[np.uint64, np.uint64], column: int, grad: Array, activation: Array, weight: Array,
    scale: float, sums: Array, out: Array,
) -> None:  # fmt: skip
    (outputs, width), zero = weight.shape, simd.zeros(32)
    count = width - column
    bias_sum = simd.load(zero, sums, outputs * width + column, count)
    for row in range(rows[0], rows[1]):
        offset, total = np.int64(row) * width + column, zero
        for c in range(outputs):
            weights = simd.load(zero, weight, c * width + column, count)
            total = simd.multiply_add(grad[row, np.uint64(c)], weights, total)
        # An activation is positive exactly where both ReLU and dropout let it through.
        active = simd.load(zero, activation, offset, count)
        total = simd.where_positive(active, simd.multiply_add(scale, total, zero))
        simd.store(total, out, offset, count)
        bias_sum = simd.multiply_add(1, total, bias_sum)
    simd.store(bias_sum, sums, outputs * width + column, count)

    for c in range(outputs):
        total = simd.load(zero, sums, c * width + column, count)
        for row in range(rows[0], rows[1]):
            active = simd.load(zero, activation, np.int64(row) * width + column, count)
            total = simd.multiply_add(grad[row, np.uint64(c)], active, total)
        simd.store(total, sums, c * width + column, count)
