"""Dropout whose mask is a hash of each entry's position, so backward can make it again."""

from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from pyg_dualgcn._backend.kernels.dropout import drop_array
from pyg_dualgcn._backend.ops.backend import as_array, has_kernels, is_batched, uncompiled
from pyg_dualgcn._backend.ops.keys import draw_key
from pyg_dualgcn._backend.ops.matrix import Features, ScaledRows


def dropout(x: Tensor, rate: float, *, relu: bool = False) -> Tensor:
    """``F.dropout(x, rate)``, or of ``x.relu()`` in the same pass."""
    if rate > 0 and has_kernels(x.device, x.dtype):
        return keyed_dropout(x, x.detach() if relu else None, rate, draw_key())
    x = x.relu() if relu else x
    return F.dropout(x, rate) if rate > 0 else x


def drop_entries(x: Features, rate: float) -> Features:
    if rate == 0:
        return x
    return dropout(x, rate) if isinstance(x, Tensor) else x.dropout(rate)


def drop_rows(x: Features, rate: float) -> Features:
    if rate == 0:
        return x
    mask = dropout(torch.ones(x.shape[0], 1, dtype=x.dtype, device=x.device), rate)
    return x * mask if isinstance(x, Tensor) else ScaledRows(x, mask)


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
        (gate,), (rate, key) = ctx.saved_tensors, ctx.mask
        if not is_batched(grad):
            return keyed_dropout(grad, gate, rate, key), None, None, None
        mask = np.ones(grad.shape, np.float32)
        drop_array(mask, None if gate is None else as_array(gate), rate, key, mask)
        return grad * torch.from_numpy(mask), None, None, None


@uncompiled
def keyed_dropout(x: Tensor, gate: Tensor | None, rate: float, key: int) -> Tensor:
    out: Tensor = _Dropout.apply(x, gate, rate, key)  # type: ignore[no-untyped-call]
    return out
