"""Dropout whose mask is a hash of each entry's position, so backward can make it again."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from pyg_dualgcn._kernels.dropout import drop_array
from pyg_dualgcn._kernels.hashing import draw_key
from pyg_dualgcn.ops.backend import as_array, eager, has_kernels


def dropout(x: Tensor, rate: float, *, relu: bool = False) -> Tensor:
    """``F.dropout(x, rate)``, or of ``x.relu()`` in the same pass."""
    if rate > 0 and has_kernels(x.device, x.dtype):
        return keyed_dropout(x, x.detach() if relu else None, rate, draw_key())
    return F.dropout(x.relu() if relu else x, rate, training=rate > 0)


def drop_rows(x: Tensor, rate: float) -> Tensor:
    return x * dropout(x.new_ones(x.size(0), 1), rate) if rate > 0 else x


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
