"""Both softmaxes, the loss and its gradient in compiled passes. ``nn.losses`` has the formula."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from pyg_dualgcn.ops.backend import as_array, eager
from pyg_dualgcn.ops.jit import Array, helper, kernel, parallel_for, thread_pool

_BLOCK = 256  # Nodes. Sums are kept by block, so the thread count cannot change them.
_FLOOR = -60.0  # Smaller exponents would soon make denormal numbers, which are slow.


class LossTerms(NamedTuple):
    labels: Tensor  # -1 where a node is not supervised.
    local_factor: float  # On each node's cross-entropy in the local branch,
    ppmi_factor: float  # in the PPMI branch,
    distance_factor: float  # and on each node's squared distances.
    target: Callable[[Tensor, Tensor], Tensor] | None  # From both softmaxes, as [classes, nodes].
    formula: Callable[[Tensor, Tensor], Tensor]  # The same loss, for higher derivatives.


@eager
def fused_loss(local: Tensor, ppmi: Tensor, terms: LossTerms) -> Tensor:
    loss: Tensor = _FusedLoss.apply(local, ppmi, terms)
    return loss


class _FusedLoss(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, local: Tensor, ppmi: Tensor, terms: LossTerms) -> Tensor:
        logits = (as_array(local), as_array(ppmi))
        num_nodes, num_classes = local.shape
        blocks = -(-num_nodes // _BLOCK)
        pool = thread_pool()

        # With nodes along the last axis the vector units are full, however few the classes.
        shifted = torch.empty(2, num_classes, num_nodes, dtype=local.dtype, device=local.device)
        scratch = np.empty((2, num_nodes), np.float32)
        _shift(pool, blocks, *logits, scratch, shifted.numpy())
        softmax = shifted.exp_()
        totals = softmax.sum(1, keepdim=True)
        softmax /= totals
        both = softmax.numpy()
        target = both[0] if terms.target is None else as_array(terms.target(*softmax))

        grads = np.empty((2, num_nodes, num_classes), np.float32)
        sums = np.empty(blocks)
        arrays = (*logits, both, scratch, totals.numpy(), target, as_array(terms.labels))
        _loss(pool, blocks, *arrays, terms.target is not None, *terms[1:4], grads, sums)
        ctx.save_for_backward(local, ppmi)
        ctx.grads, ctx.formula = torch.from_numpy(grads), terms.formula
        return local.new_full((), sums.sum())

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        if not torch.is_grad_enabled():
            return *(ctx.grads * grad), None
        # Separate views keep the two derivatives apart if one input depends on the other.
        inputs = [
            logits.view_as(logits) if logits.requires_grad else logits.detach().requires_grad_()
            for logits in ctx.saved_tensors
        ]
        return *torch.autograd.grad(ctx.formula(*inputs), inputs, grad, create_graph=True), None


@kernel
def _shift(pool: int, blocks: int, local: Array, ppmi: Array, peaks: Array, out: Array) -> None:
    parallel_for(pool, blocks, 2, _shift_blocks, (local, ppmi, peaks, out))


@helper
def _shift_blocks(begin: int, end: int, local: Array, ppmi: Array, peaks: Array, out: Array) -> None:
    """Transpose the logits, less each node's largest."""
    num_nodes, num_classes = local.shape
    stop = end * _BLOCK if end * _BLOCK < num_nodes else num_nodes
    for branch in range(2):
        logits = ppmi if branch else local
        for node in range(np.uint64(begin * _BLOCK), np.uint64(stop)):
            peak = logits[node, 0]
            for c in range(num_classes):
                peak = logits[node, c] if logits[node, c] > peak else peak
            peaks[branch, node] = peak
            for c in range(num_classes):
                gap = logits[node, c] - peak
                out[branch, c, node] = np.float32(_FLOOR) if gap < np.float32(_FLOOR) else gap


@kernel
def _loss(
    pool: int, blocks: int, local: Array, ppmi: Array, softmax: Array, peaks: Array, totals: Array,
    target: Array, labels: Array, has_target: bool, local_factor: float, ppmi_factor: float,
    distance_factor: float, grads: Array, sums: Array,
) -> None:  # fmt: skip
    arguments = (
        local, ppmi, softmax, peaks, totals, target, labels, has_target,
        local_factor, ppmi_factor, distance_factor, grads, sums,
    )  # fmt: skip
    parallel_for(pool, blocks, 2, _loss_blocks, arguments)


@helper
def _loss_blocks(
    begin: int, end: int, local: Array, ppmi: Array, softmax: Array, peaks: Array, totals: Array,
    target: Array, labels: Array, has_target: bool, local_factor: float, ppmi_factor: float,
    distance_factor: float, grads: Array, sums: Array,
) -> None:  # fmt: skip
    num_nodes, num_classes = local.shape
    pull = np.float32(2 * distance_factor)
    # Without a target each branch measures the same distance, to the other.
    distance_share = distance_factor if has_target else distance_factor / 2
    for block in range(begin, end):
        stop = (block + 1) * _BLOCK if (block + 1) * _BLOCK < num_nodes else num_nodes
        loss = 0.0
        for branch in range(2):
            logits, factor = (ppmi, ppmi_factor) if branch else (local, local_factor)
            p, goal = softmax[branch], target if has_target else softmax[1 - branch]
            for node in range(np.uint64(block * _BLOCK), np.uint64(stop)):
                distance = along = np.float32(0)
                for c in range(num_classes):
                    gap = p[c, node] - goal[c, node]
                    distance += gap * gap
                    along += gap * p[c, node]
                loss += distance_share * distance
                label = labels[node]
                supervision = np.float32(factor if label >= 0 else 0)
                for c in range(num_classes):
                    gap = p[c, node] - goal[c, node]
                    grads[branch, node, c] = p[c, node] * (pull * (gap - along) + supervision)
                if supervision:
                    grads[branch, node, label] -= supervision
                    surprise = peaks[branch, node] - logits[node, label]
                    loss += factor * (surprise + np.log(totals[branch, 0, node]))
        sums[block] = loss
