"""Gradients that a kernel cannot give: batched ones, and those that are differentiated again."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from pyg_dualgcn._backend.ops.backend import is_batched
from pyg_dualgcn._backend.ops.keys import replaying


def needs_formula(*grads: Tensor) -> bool:
    return torch.is_grad_enabled() or any(map(is_batched, grads))


def by_formula(
    formula: Callable[..., Any],
    inputs: Sequence[Any],
    grads: Sequence[Tensor],
    keys: Sequence[int] = (),
) -> tuple[Tensor | None, ...]:
    """Run ``formula(*inputs)`` again, with these dropout keys, for autograd to differentiate."""
    wanted = [each is not None and each.requires_grad for each in inputs]
    with torch.enable_grad(), replaying(keys):
        # Separate views keep the derivatives apart if one input depends on another.
        views = [t.view_as(t) if want else t for t, want in zip(inputs, wanted, strict=True)]
        outputs = formula(*views)
    leaves = [view for view, want in zip(views, wanted, strict=True) if want]
    found = iter(torch.autograd.grad(outputs, leaves, grads, create_graph=torch.is_grad_enabled()))
    return tuple(next(found) if want else None for want in wanted)
