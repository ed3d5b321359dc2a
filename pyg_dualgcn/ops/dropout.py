"""Dropout whose mask is a hash of each entry's position, so backward can make it again."""

from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from pyg_dualgcn.ops.backend import as_array, eager, has_kernels
from pyg_dualgcn.ops.hashing import draw_key, mix32
from pyg_dualgcn.ops.jit import Array, helper, kernel, parallel_for, thread_pool

_GRAIN = 32768
_IN_ORDER = np.empty(0, np.int32)


def dropout(x: Tensor, rate: float, *, relu: bool = False) -> Tensor:
    """``F.dropout(x, rate)``, or of ``x.relu()`` in the same pass."""
    if rate > 0 and has_kernels(x.device, x.dtype):
        return keyed_dropout(x, x.detach() if relu else None, rate, draw_key())
    return F.dropout(x.relu() if relu else x, rate, training=rate > 0)


def drop_rows(x: Tensor, rate: float) -> Tensor:
    return x * dropout(x.new_ones(x.size(0), 1), rate) if rate > 0 else x


def drop_values(values: Array, rate: float, key: int, positions: Array = _IN_ORDER) -> Array:
    """Dropout on a sparse matrix's values. ``positions`` gives a transpose the same mask."""
    out = np.empty_like(values)
    _drop(thread_pool(), values, values, False, positions, rate, key, out)
    return out


def drop_array(x: Array, gate: Array | None, rate: float, key: int, out: Array) -> Array:
    """Dropout into ``out``. Also zeroes where ``gate`` is not positive."""
    values = x.ravel()
    gates = values if gate is None else gate.ravel()
    _drop(thread_pool(), values, gates, gate is not None, _IN_ORDER, rate, key, out.ravel())
    return out


class _Dropout(torch.autograd.Function):
    """Multiplies by a fixed mask, so it is its own derivative, to any order."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, gate: Tensor | None, rate: float, key: int) -> Tensor:
        ctx.save_for_backward(gate)
        ctx.mask = (rate, key)
        out = torch.empty(x.shape, dtype=x.dtype, device=x.device)
        drop_array(as_array(x), None if gate is None else as_array(gate), rate, key, out.numpy())
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        return _Dropout.apply(grad, *ctx.saved_tensors, *ctx.mask), None, None, None  # type: ignore[no-untyped-call]


@eager
def keyed_dropout(x: Tensor, gate: Tensor | None, rate: float, key: int) -> Tensor:
    out: Tensor = _Dropout.apply(x, gate, rate, key)  # type: ignore[no-untyped-call]
    return out


@kernel
def _drop(
    pool: int, x: Array, gate: Array, gated: bool, positions: Array, rate: float, key: int,
    out: Array,
) -> None:  # fmt: skip
    parallel_for(pool, len(x), _GRAIN, _drop_range, (x, gate, gated, positions, rate, key, out))


@helper
def _drop_range(
    begin: int, end: int, x: Array, gate: Array, gated: bool, positions: Array, rate: float,
    key: int, out: Array,
) -> None:  # fmt: skip
    threshold, scale, zero = np.uint32(rate * 2.0**32), np.float32(1 / (1 - rate)), np.float32(0)
    if len(positions):
        for i in range(np.uint64(begin), np.uint64(end)):
            out[i] = x[i] * (scale if mix32(key, positions[i]) >= threshold else zero)
    else:
        for i in range(np.uint64(begin), np.uint64(end)):
            dropped = (mix32(key, i) < threshold) | (gated & (gate[i] <= zero))
            out[i] = x[i] * (zero if dropped else scale)
