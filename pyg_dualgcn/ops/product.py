"""The sparse-times-dense kernel."""

import numpy as np
import torch
from torch import Tensor

from pyg_dualgcn.ops import simd
from pyg_dualgcn.ops.backend import as_array
from pyg_dualgcn.ops.csr import CSR
from pyg_dualgcn.ops.jit import Array, helper, kernel, parallel_for, thread_pool

_ROW_COST = 4  # Starting and storing a row takes about as long as this many entries.
_GRAIN = 8192  # Less work than this is not worth waking a thread for.


def csr_product(matrix: CSR, x: Tensor, bias: Tensor | None, hops: int | None) -> Tensor:
    """``M x + bias``, or with ``hops=K`` ``(x + M x + … + Mᴷ x) / (K + 1) + bias``."""
    source = as_array(x)
    width = source.shape[1]
    if len(source) != matrix.num_cols or (bias is not None and bias.shape != (width,)):
        raise ValueError(f"Cannot multiply {matrix.num_cols} columns by shape {list(x.shape)}")
    nothing = np.zeros(width, np.float32)
    shift = nothing if bias is None else as_array(bias)
    shape = (matrix.num_rows, width)
    # torch aligns its memory to cache lines and NumPy does not.
    out = torch.empty(shape, dtype=torch.float32, device="cpu")
    pool = thread_pool()
    if hops is None:
        _product(pool, *matrix[:3], source, source, False, 1.0, shift, out.numpy())
        return out

    # Horner's rule: x + M (x + M (x + …)).
    buffers = (out.numpy(), torch.empty_like(out).numpy())
    current = source
    for remaining in reversed(range(hops)):
        scale, addend = (1.0, nothing) if remaining else (1 / (hops + 1), shift)
        _product(pool, *matrix[:3], current, source, True, scale, addend, buffers[remaining % 2])
        current = buffers[remaining % 2]
    return out


@kernel
def _product(
    pool: int, indptr: Array, indices: Array, values: Array,
    x: Array, base: Array, add_base: bool, scale: float, bias: Array, out: Array,
) -> None:  # fmt: skip
    """``out = scale * (M x + base) + bias``, with the threads given equal work, not equal rows."""
    work = len(indices) + _ROW_COST * len(out)
    arguments = (indptr, indices, values, x, base, add_base, scale, bias, out)
    parallel_for(pool, work, _GRAIN, _product_range, arguments)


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


@helper
def _product_range(
    begin: int, end: int, indptr: Array, indices: Array, values: Array,
    x: Array, base: Array, add_base: bool, scale: float, bias: Array, out: Array,
) -> None:  # fmt: skip
    first, last = _row_at(indptr, begin), _row_at(indptr, end)
    shared = (first, last, indptr, indices, values, x, base, add_base, scale, bias, out)
    width = out.shape[1]
    # Panels of a few fixed widths cover every width without compiling for each.
    for column in range(0, width, 64):
        count = width - column
        if count > 32:
            _panel(simd.zeros(64), column, count if count < 64 else 64, shared)
        elif count > 8:
            _panel(simd.zeros(32), column, count, shared)
        else:
            _panel(simd.zeros(8), column, count, shared)


@helper
def _panel(zero: object, column: int, count: int, shared: tuple) -> None:  # type: ignore[type-arg]
    """``count`` columns of the product, each output row held in registers until it is done."""
    first, last, indptr, indices, values, x, base, add_base, scale, bias, out = shared
    width = out.shape[1]
    shift = simd.load(zero, bias, column, count)
    for row in range(first, last):
        offset = row * width + column
        total = simd.load(zero, base, offset, count) if add_base else zero
        # Unsigned positions spare numba its test for negative indices.
        for entry in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            neighbor = simd.load(zero, x, indices[entry] * width + column, count)
            total = simd.multiply_add(values[entry], neighbor, total)
        simd.store(simd.multiply_add(scale, total, shift), out, offset, count)
