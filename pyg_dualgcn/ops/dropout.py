"""Dropout whose mask is a hash of each entry's position, so backward can make it again."""

from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from pyg_dualgcn.ops.backend import as_array, eager, has_kernels
from pyg_dualgcn.ops.hashing import draw_bits, draw_key, mix32
from pyg_dualgcn.ops.jit import Array, helper, kernel, parallel_for, thread_pool
from pyg_dualgcn.ops.product import Kept

_GRAIN = 32768
_IN_ORDER = np.empty(0, np.int32)


def dropout(x: Tensor, rate: float, *, relu: bool = False) -> Tensor:
    """``F.dropout(x, rate)``, or of ``x.relu()`` in the same pass."""
    if rate > 0 and has_kernels(x.device, x.dtype):
        return keyed_dropout(x, x.detach() if relu else None, rate, draw_key())
    return F.dropout(x.relu() if relu else x, rate, training=rate > 0)


def drop_rows(x: Tensor, rate: float) -> Tensor:
    return x * dropout(x.new_ones(x.size(0), 1), rate) if rate > 0 else x


def keep_entries(size: int, rate: float, key: int, positions: Array = _IN_ORDER) -> Kept:
    """Dropout on a sparse matrix. ``positions``, padded to a multiple of 64, gives a transpose
    the same mask."""
    bits = np.empty(-(-size // 64), np.uint64)
    _keep(thread_pool(), positions, rate, key, bits.view(np.uint32))
    return Kept(bits, 1 / (1 - rate))


def drop_array(x: Array, gate: Array | None, rate: float, key: int, out: Array) -> Array:
    """Dropout into ``out``. Also zeroes where ``gate`` is not positive."""
    values = x.ravel()
    gates = values if gate is None else gate.ravel()
    _drop(thread_pool(), values, gates, gate is not None, rate, key, out.ravel())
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
def _drop(pool: int, x: Array, gate: Array, gated: bool, rate: float, key: int, out: Array) -> None:
    parallel_for(pool, len(x), _GRAIN, drop_range, (x, gate, gated, rate, key, out))


@helper
def drop_range(
    begin: int, end: int, x: Array, gate: Array, gated: bool, rate: float, key: int, out: Array
) -> None:
    threshold, scale, zero = np.uint32(rate * 2.0**32), np.float32(1 / (1 - rate)), np.float32(0)
    for i in range(np.uint64(begin), np.uint64(end)):
        dropped = (mix32(key, i) < threshold) | (gated & (gate[i] <= zero))
        out[i] = x[i] * (zero if dropped else scale)


@kernel
def _keep(pool: int, positions: Array, rate: float, key: int, words: Array) -> None:
    parallel_for(pool, len(words), _GRAIN // 16, _keep_range, (positions, rate, key, words))


@helper
def _keep_range(
    begin: int, end: int, positions: Array, rate: float, key: int, words: Array
) -> None:
    threshold = np.uint32(rate * 2.0**32)
    for word in range(np.uint64(begin), np.uint64(end)):
        words[word] = draw_bits(key, threshold, positions, 32 * np.int64(word))
