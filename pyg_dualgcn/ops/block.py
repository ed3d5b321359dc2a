"""A whole residual block as one autograd node."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, from_numpy

from pyg_dualgcn._kernels import block, dense
from pyg_dualgcn.aliases import Array
from pyg_dualgcn.ops.backend import as_array, uncompiled
from pyg_dualgcn.ops.derivatives import by_formula, needs_formula
from pyg_dualgcn.ops.keys import draw_key, replayed
from pyg_dualgcn.ops.matrix import KernelMatrix


class Weights(NamedTuple):
    own: Tensor
    neighbor: Tensor
    out: Tensor
    norm: Tensor
    norm_bias: Tensor | None
    bias: Tensor | None
    out_bias: Tensor | None


class BlockPlan(NamedTuple):
    graph: KernelMatrix
    rate: float
    epsilon: float
    formula: Callable[..., Tensor]  # The same from `h` and the weights, by plain operations.


@uncompiled
def run_block(h: Tensor, weights: Weights, plan: BlockPlan) -> Tensor:
    key = draw_key() if plan.rate else 0
    out: Tensor = _Block.apply(plan, key, h, *weights)  # type: ignore[no-untyped-call]
    return out


class _Block(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, plan: BlockPlan, key: int, h: Tensor, *parameters: Any) -> Tensor:
        weights, given = Weights(*parameters), as_array(h)
        biases = _stacked([None, *weights[5:], weights.norm_bias], h.size(1))
        z, moments = dense.normalize(given, as_array(weights.norm), biases[3], plan.epsilon)
        matrices = np.stack([as_array(each) for each in weights[:3]]).transpose(0, 2, 1).copy()
        near = plan.graph.product(z, transpose=False)
        result, units = block.forward(given, z, near, matrices, biases, plan.rate, key)
        ctx.plan, ctx.key = plan, key
        ctx.save_for_backward(h, *parameters, *map(from_numpy, (z, units, moments)))
        return from_numpy(result)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        plan, (h, *parameters, z, units, moments) = ctx.plan, ctx.saved_tensors
        if needs_formula(grad):
            token = replayed.set(iter([ctx.key]))
            try:
                return None, None, *by_formula(plan.formula, [h, *parameters], [grad])
            finally:
                replayed.reset(token)
        weights, incoming, z = Weights(*parameters), as_array(grad), as_array(z)
        matrices = np.stack([as_array(each) for each in weights[:3]])
        matrices[2] /= 1 - plan.rate
        sums, norm = block.gradient_sums(h.size(1)), (as_array(weights.norm), as_array(moments))
        inner = block.backward_to_units(incoming, z, as_array(units), matrices, sums)
        outgoing = plan.graph.product(inner, transpose=True)
        of_h = block.backward_to_input(
            incoming, inner, outgoing, as_array(h), z, norm, matrices, sums
        )
        totals = sums.sum(0)
        pairs = zip([of_h, *totals[:3], *totals[3, :4]], ctx.needs_input_grad[2:], strict=True)
        return None, None, *(from_numpy(each) if wanted else None for each, wanted in pairs)


def _stacked(biases: list[Tensor | None], width: int) -> Array:
    rows = np.zeros((len(biases), width), np.float32)
    for row, bias in zip(rows, biases, strict=True):
        if bias is not None:
            row[:] = as_array(bias)
    return rows
