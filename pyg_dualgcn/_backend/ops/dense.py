"""``F.linear`` and ``F.layer_norm`` for the shapes of a residual block."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, from_numpy

from pyg_dualgcn._backend.aliases import Array
from pyg_dualgcn._backend.kernels import dense
from pyg_dualgcn._backend.kernels.product import column_sums
from pyg_dualgcn._backend.ops.backend import as_array, has_kernels, uncompiled
from pyg_dualgcn._backend.ops.derivatives import by_formula, needs_formula

_MAX_WIDTH = 128  # Beyond this, BLAS wins.
_MIN_ROWS = 1024  # Below this, the call costs what it saves.


def suits(x: Tensor, weight: Tensor) -> bool:
    return (
        has_kernels(x.device, x.dtype)
        and x.dim() == 2
        and len(x) >= _MIN_ROWS
        and weight.dtype == torch.float32
        and weight.size(-1) == x.size(1)
        and all(size % dense.STEP == 0 and size <= _MAX_WIDTH for size in weight.shape)
        and not torch.is_autocast_enabled("cpu")
    )


@uncompiled
def linear(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    out: Tensor = _Linear.apply(x, weight, bias)  # type: ignore[no-untyped-call]
    return out


@uncompiled
def layer_norm(x: Tensor, weight: Tensor, bias: Tensor | None, epsilon: float) -> Tensor:
    out: Tensor = _LayerNorm.apply(x, weight, bias, epsilon)  # type: ignore[no-untyped-call]
    return out


class _Linear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(x, weight, bias)
        columns = np.ascontiguousarray(as_array(weight).T)
        return from_numpy(dense.product(as_array(x), columns, _or_zeros(bias, len(weight))))

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        if needs_formula(grad):
            return by_formula(F.linear, ctx.saved_tensors, [grad])
        (x, weight, _), incoming = ctx.saved_tensors, as_array(grad)
        makers: tuple[Callable[[], Array], ...] = (
            lambda: dense.product(incoming, as_array(weight), _or_zeros(None, x.size(1))),
            lambda: dense.transposed_product(incoming, as_array(x)),
            lambda: column_sums([incoming]),
        )
        pairs = zip(makers, ctx.needs_input_grad, strict=True)
        return tuple(from_numpy(make()) if wanted else None for make, wanted in pairs)


class _LayerNorm(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None, epsilon: float) -> Tensor:
        ctx.save_for_backward(x, weight, bias)
        shift, ctx.epsilon = _or_zeros(bias, len(weight)), epsilon
        out, ctx.moments = dense.normalize(as_array(x), as_array(weight), shift, epsilon)
        return from_numpy(out)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        x, weight, _ = saved = ctx.saved_tensors

        def formula(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
            return F.layer_norm(x, weight.shape, weight, bias, ctx.epsilon)

        if needs_formula(grad):
            return *by_formula(formula, saved, [grad]), None
        grads = dense.normalize_backward(as_array(grad), as_array(x), as_array(weight), ctx.moments)
        pairs = zip(grads, ctx.needs_input_grad, strict=False)
        return *(from_numpy(each) if wanted else None for each, wanted in pairs), None


def _or_zeros(bias: Tensor | None, width: int) -> Array:
    return np.zeros(width, np.float32) if bias is None else as_array(bias)
