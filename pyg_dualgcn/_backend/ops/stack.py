"""Every layer of every branch of a plain stack, as one node of the autograd graph.

On a small graph, a node for each operation costs more than the arithmetic. This runs the same
kernels with the same dropout masks as ``DualGCN``'s own loop does.
"""

import contextvars
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, from_numpy

from pyg_dualgcn._backend.aliases import Array
from pyg_dualgcn._backend.kernels.buffers import aligned_empty
from pyg_dualgcn._backend.kernels.dropout import drop_array
from pyg_dualgcn._backend.kernels.hidden import MAX_OUTPUTS, gradient_sums, hidden_backward
from pyg_dualgcn._backend.kernels.product import column_sums, csr_product, transposed
from pyg_dualgcn._backend.ops.backend import as_array, has_kernels, uncompiled
from pyg_dualgcn._backend.ops.derivatives import by_formula, needs_formula
from pyg_dualgcn._backend.ops.dropout import keyed_dropout
from pyg_dualgcn._backend.ops.keys import draw_keys
from pyg_dualgcn._backend.ops.matrix import DroppedMatrix, Features, KernelMatrix


class StackPlan(NamedTuple):
    x: Features
    branches: Sequence[tuple[Any, int | None]]  # Each graph, and the hops of its first layer.
    later_layers_propagate: bool
    input_rate: float
    node_rate: float
    rate: float
    # The same outputs layer by layer, from each layer's weight and bias in turn.
    formula: Callable[..., list[Tensor]]


def suits_features(x: Features) -> bool:
    if not has_kernels(x.device, x.dtype) or torch.is_autocast_enabled("cpu"):
        return False
    return isinstance(x, KernelMatrix) or (isinstance(x, Tensor) and not x.requires_grad)


@uncompiled
def run_stack(plan: StackPlan, parameters: list[Tensor | None]) -> list[Tensor] | None:
    """Each branch's output, or None where the kernels do not apply."""
    later_weights: list[Any] = parameters[2::2]
    if not (
        all(isinstance(graph, KernelMatrix) for graph, _ in plan.branches)
        and all(p is None or p.dtype == torch.float32 for p in parameters)
        and all(len(weight) <= MAX_OUTPUTS for weight in later_weights)
    ):
        return None
    rates = [plan.input_rate, plan.node_rate, *[plan.rate] * len(later_weights)]
    masks = sum(rate > 0 for rate in rates) * len(plan.branches)
    keys = draw_keys(masks) if masks else []
    return list(_Branches.apply(plan, keys, *parameters))  # type: ignore[no-untyped-call]


def _inputs(plan: StackPlan, keys: Iterator[int]) -> list[Any]:
    """The features that each branch sees, or one entry if all see the same."""
    x, rate = plan.x, plan.input_rate
    if rate == 0:
        return [x]
    if isinstance(x, KernelMatrix):
        return [DroppedMatrix(x, rate, next(keys)) for _ in plan.branches]
    assert isinstance(x, Tensor)
    return [keyed_dropout(x, None, rate, next(keys)) for _ in plan.branches]


def _row_mask(size: int, rate: float, key: int) -> Array:
    ones = np.ones((size, 1), np.float32)
    return drop_array(ones, None, rate, key, np.empty_like(ones))


def _scale_rows(h: Array, mask: Array) -> Array:
    return (from_numpy(h) * from_numpy(mask)).numpy()


class _Branches(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, plan: StackPlan, keys: list[int], *parameters: Any) -> tuple[Tensor, ...]:
        first, *weights = parameters[::2]
        biases = [None if bias is None else as_array(bias) for bias in parameters[1::2]]
        stream = iter(keys)
        inputs = _inputs(plan, stream)
        if isinstance(plan.x, KernelMatrix):
            columns = transposed(as_array(first))
            projections = [x.product(columns, False) for x in inputs]
        else:
            projections = [torch.mm(x, first.t()).numpy() for x in inputs]

        outputs, activations, row_masks = [], [], []
        for branch, (graph, hops) in enumerate(plan.branches):
            h = projections[branch % len(inputs)]
            if plan.node_rate:
                row_masks.append(_row_mask(len(h), plan.node_rate, next(stream)))
                h = _scale_rows(h, row_masks[-1])
            h = csr_product(graph.csr, h, biases[0], hops)
            for weight, bias in zip(weights, biases[1:], strict=True):
                key = next(stream) if plan.rate else 0
                active = from_numpy(drop_array(h, h, plan.rate, key, aligned_empty(*h.shape)))
                activations.append(active)
                h = torch.mm(active, weight.t()).numpy()
                h = csr_product(graph.csr, h, bias, None if plan.later_layers_propagate else 0)
            outputs.append(from_numpy(h))

        ctx.save_for_backward(*parameters, *activations)
        ctx.state = (plan, keys, inputs, row_masks, len(parameters))
        ctx.context = contextvars.copy_context()
        return tuple(outputs)

    @staticmethod
    def backward(ctx: Any, *output_grads: Tensor) -> tuple[Tensor | None, ...]:
        plan, keys, inputs, row_masks, count = ctx.state
        saved = ctx.saved_tensors
        parameters, activations = saved[:count], list(saved[count:])
        if needs_formula(*output_grads):
            grads = ctx.context.run(by_formula, plan.formula, parameters, output_grads, keys)
            return None, None, *grads

        weights = [as_array(weight) for weight in parameters[2::2]]
        sums = [gradient_sums(plan.x.shape[0], weight) for weight in weights]
        projection_grads: list[Array] = []
        for branch in reversed(range(len(plan.branches))):
            (graph, hops), grad = plan.branches[branch], as_array(output_grads[branch])
            for weight, total in zip(weights[::-1], sums[::-1], strict=True):
                if plan.later_layers_propagate:
                    grad = csr_product(graph.transposed, grad)
                grad = hidden_backward(grad, activations.pop().numpy(), weight, plan.rate, total)
            grad = csr_product(graph.transposed, grad, None, hops)
            projection_grads.insert(0, _scale_rows(grad, row_masks[branch]) if row_masks else grad)

        grads = [_first_weight_grad(inputs, projection_grads)]
        for total in sums:
            total = total.sum(0)
            grads += [from_numpy(total[-1]), from_numpy(total[:-1])]
        grads.append(from_numpy(column_sums([as_array(grad) for grad in output_grads])))
        wanted = ctx.needs_input_grad[2:]
        return (
            None,
            None,
            *(grad if want else None for grad, want in zip(grads, wanted, strict=True)),
        )


def _first_weight_grad(inputs: list[Any], grads: list[Array]) -> Tensor:
    if len(inputs) < len(grads):
        grads = [(from_numpy(grads[0]) + from_numpy(grads[1])).numpy()]
    if isinstance(inputs[0], Tensor):
        parts: list[Tensor] = [
            from_numpy(grad).t() @ x for x, grad in zip(inputs, grads, strict=True)
        ]
        return sum(parts[1:], parts[0])
    columns = None
    for x, grad in zip(inputs, grads, strict=True):
        columns = x.product(grad, True, plus=columns)
    assert columns is not None
    return from_numpy(transposed(columns))
