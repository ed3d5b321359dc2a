"""All residual blocks of a branch, as one node of the autograd graph.

With a node for each block, Python takes a quarter of a deep model's step.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, from_numpy

from pyg_dualgcn._backend.aliases import Array
from pyg_dualgcn._backend.kernels import block, dense
from pyg_dualgcn._backend.ops.backend import as_array, uncompiled
from pyg_dualgcn._backend.ops.derivatives import by_formula, needs_formula
from pyg_dualgcn._backend.ops.keys import draw_keys
from pyg_dualgcn._backend.ops.matrix import KernelMatrix


class Weights(NamedTuple):
    """Of one block: three matrices, then four vectors."""

    own: Tensor
    neighbor: Tensor
    out: Tensor
    norm: Tensor
    norm_bias: Tensor | None
    bias: Tensor | None
    out_bias: Tensor | None


class BlocksPlan(NamedTuple):
    graph: KernelMatrix
    rate: float
    epsilon: float
    formula: Callable[..., Tensor]  # The same from `h` and all weights, by plain operations.


def by_block(parameters: Sequence[Any]) -> list[Weights]:
    size = len(Weights._fields)
    return [Weights(*parameters[at : at + size]) for at in range(0, len(parameters), size)]


@uncompiled
def run_blocks(h: Tensor, blocks: list[Weights], plan: BlocksPlan) -> Tensor:
    keys = draw_keys(len(blocks)) if plan.rate else [0] * len(blocks)
    parameters = [each for weights in blocks for each in weights]
    out: Tensor = _Blocks.apply(plan, keys, torch.is_grad_enabled(), h, *parameters)  # type: ignore[no-untyped-call]
    return out


class _Blocks(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, plan: BlocksPlan, keys: list[int], saves: bool, given: Tensor, *parameters: Any
    ) -> Tensor:
        matrices, vectors = _stacked(by_block(parameters))
        h = as_array(given)
        saved: list[Tensor] = []
        for key, weights, shifts in zip(keys, matrices.swapaxes(2, 3).copy(), vectors, strict=True):
            z, moments = dense.normalize(h, shifts[0], shifts[1], plan.epsilon)
            near = plan.graph.product(z, transpose=False)
            result, units = block.forward(h, z, near, weights, shifts[2:], plan.rate, key)
            if saves:
                saved += map(from_numpy, (h, z, units, moments))
            h = result
        ctx.state = plan, keys, matrices, vectors, 1 + len(parameters)
        ctx.save_for_backward(given, *parameters, *saved)
        return from_numpy(h)

    @staticmethod
    def backward(ctx: Any, incoming: Tensor) -> tuple[Tensor | None, ...]:
        (plan, keys, matrices, vectors, count), saved = ctx.state, ctx.saved_tensors
        if needs_formula(incoming):
            return None, None, None, *by_formula(plan.formula, saved[:count], [incoming], keys)
        grad, arrays = as_array(incoming), [as_array(each) for each in saved[count:]]
        grads: list[Array] = []
        for weights, shifts in zip(matrices[::-1].copy(), vectors[::-1], strict=True):
            *arrays, h, z, units, moments = arrays
            weights[2] /= 1 - plan.rate
            sums = block.gradient_sums(z.shape[1])
            inner = block.backward_to_units(grad, z, units, weights, sums)
            outgoing = plan.graph.product(inner, transpose=True)
            norm = shifts[0], moments
            grad = block.backward_to_input(grad, inner, outgoing, h, z, norm, weights, sums)
            totals = sums.sum(0)
            grads = [*totals[:3], *totals[3, :4], *grads]
        pairs = zip([grad, *grads], ctx.needs_input_grad[3:], strict=True)
        return None, None, None, *(from_numpy(each) if wanted else None for each, wanted in pairs)


def _stacked(blocks: list[Weights]) -> tuple[Array, Array]:
    """Each block's matrices, and its vectors, with zeros for a missing one."""
    zeros = torch.zeros_like(blocks[0].norm)
    matrices = torch.stack([each for weights in blocks for each in weights[:3]])
    vectors = [zeros if each is None else each for weights in blocks for each in weights[3:]]
    shape = (len(blocks), -1)
    return matrices.unflatten(0, shape).numpy(), torch.stack(vectors).unflatten(0, shape).numpy()
