"""The classification loss as one node of the autograd graph. ``nn.losses`` has the formula."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor

from pyg_dualgcn._backend.kernels.loss import loss_and_gradients, softmaxes
from pyg_dualgcn._backend.ops.backend import as_array, uncompiled
from pyg_dualgcn._backend.ops.derivatives import by_formula, needs_formula


class LossTerms(NamedTuple):
    labels: Tensor  # -1 where a node is not supervised.
    local_factor: float  # On each node's cross-entropy in the local branch,
    ppmi_factor: float  # in the PPMI branch,
    distance_factor: float  # and on each node's squared distances.
    target: Callable[[Tensor, Tensor], Tensor] | None  # From both softmaxes, as [classes, nodes].
    formula: Callable[[Tensor, Tensor], Tensor]  # The same loss, for higher derivatives.


@uncompiled
def fused_loss(local: Tensor, ppmi: Tensor, terms: LossTerms) -> Tensor:
    loss: Tensor = _FusedLoss.apply(local, ppmi, terms)  # type: ignore[no-untyped-call]
    return loss


class _FusedLoss(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, local: Tensor, ppmi: Tensor, terms: LossTerms) -> Tensor:
        both, target = softmaxes(as_array(local), as_array(ppmi)), None
        if terms.target is not None:
            target = as_array(terms.target(*torch.from_numpy(both.values)))
        loss, grads = loss_and_gradients(both, target, as_array(terms.labels), terms[1:4])
        ctx.save_for_backward(local, ppmi)
        ctx.grads, ctx.formula = grads, terms.formula
        return local.new_full((), loss)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        grads, ctx.grads = ctx.grads, None  # Autograd may write to them, so they serve once.
        if grads is None or needs_formula(grad):
            return *by_formula(ctx.formula, ctx.saved_tensors, [grad]), None
        if (factor := grad.item()) != 1:
            grads *= factor
        return torch.from_numpy(grads[0]), torch.from_numpy(grads[1]), None
