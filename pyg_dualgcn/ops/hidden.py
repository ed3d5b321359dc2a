"""The backward pass through ``dropout(relu(h + b)) Wᵀ`` in one sweep over the nodes."""

import numpy as np

from pyg_dualgcn.ops import simd
from pyg_dualgcn.ops.jit import Array, helper, kernel, parallel_for, thread_pool
from pyg_dualgcn.ops.product import aligned_empty

MAX_OUTPUTS = 64  # Beyond this, BLAS wins.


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
    (size, outputs), width, zero = grad.shape, weight.shape[1], simd.zeros(32)
    for block in range(begin, end):
        first, last = size * block // len(sums), size * (block + 1) // len(sums)
        for column in range(0, width, 32):
            count, own = width - column, block * (outputs + 1) * width + column
            bias_sum = simd.load(zero, sums, own + outputs * width, count)
            for row in range(first, last):
                active, total = simd.load(zero, activation, row * width + column, count), zero
                for c in range(outputs):
                    g = grad[np.uint64(row), np.uint64(c)]
                    total = simd.multiply_add(
                        g, simd.load(zero, weight, c * width + column, count), total
                    )
                    so_far = simd.load(zero, sums, own + c * width, count)
                    simd.store(simd.multiply_add(g, active, so_far), sums, own + c * width, count)
                # An activation is positive exactly where both ReLU and dropout let it through.
                total = simd.where_positive(active, simd.multiply_add(scale, total, zero))
                simd.store(total, out, row * width + column, count)
                bias_sum = simd.multiply_add(1, total, bias_sum)
            simd.store(bias_sum, sums, own + outputs * width, count)
