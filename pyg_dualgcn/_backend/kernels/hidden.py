"""The backward pass of ``dropout(relu(h + b)) Wᵀ``, in one sweep over the nodes."""

import numpy as np

from pyg_dualgcn._backend.aliases import Array
from pyg_dualgcn._backend.kernels import simd
from pyg_dualgcn._backend.kernels.buffers import aligned_empty
from pyg_dualgcn._backend.kernels.jit import inlined, parallel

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
    grain = 1 if len(grad) > 512 else len(sums)
    _backward_blocks(len(sums), grain, grad, activation, weight, 1 / (1 - rate), sums, out)
    return out


@parallel
def _backward_blocks(
    begin: int,
    end: int,
    grad: Array,
    activation: Array,
    weight: Array,
    scale: float,
    sums: Array,
    out: Array,
) -> None:
    size, width = activation.shape
    for block in range(begin, end):
        stop = size * (block + 1) // len(sums)
        for first in range(size * block // len(sums), stop, _TILE):
            rows = np.uint64(first), np.uint64(first + _TILE if first + _TILE < stop else stop)
            for column in range(0, width, 32):
                shared = (grad, activation, weight, scale, sums[block], out)
                if column + 32 <= width:  # A constant count lets the compiler leave out the masks.
                    _tile(rows, column, 32, *shared)
                else:
                    _tile(rows, column, width - column, *shared)


@inlined
def _tile(
    rows: tuple[np.uint64, np.uint64],
    column: int,
    count: int,
    grad: Array,
    activation: Array,
    weight: Array,
    scale: float,
    sums: Array,
    out: Array,
) -> None:
    (outputs, width), zero = weight.shape, simd.zeros(32)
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
