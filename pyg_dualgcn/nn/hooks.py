"""Whether anybody could tell if a call were skipped. torch and PyG have no public way to ask."""

from collections.abc import Callable, Collection, Sequence
from typing import Any

import torch
from torch.nn import Module
from torch_geometric.nn import MessagePassing

_every_module = torch.nn.modules.module


def is_hooked(module: Module) -> bool:
    return bool(
        module._forward_hooks
        or module._forward_pre_hooks
        or module._backward_hooks
        or module._backward_pre_hooks
        or _every_module._global_forward_hooks
        or _every_module._global_forward_pre_hooks
        or _every_module._global_backward_hooks
        or _every_module._global_backward_pre_hooks
    )


def has_message_hooks(conv: MessagePassing) -> bool:
    aggregation = conv._modules.get("aggr_module")
    return bool(
        conv._propagate_forward_pre_hooks
        or conv._propagate_forward_hooks
        or conv._message_forward_pre_hooks
        or conv._message_forward_hooks
        or conv._aggregate_forward_pre_hooks
        or conv._aggregate_forward_hooks
        or aggregation._forward_pre_hooks
        or aggregation._forward_hooks
    )


def is_overridden(
    module: Module, methods: Sequence[str], originals: Collection[Callable[..., Any]]
) -> bool:
    """By a subclass, or by a patch of the class or of the object."""
    kind, own = type(module), module.__dict__
    for method in methods:  # noqa: SIM110 (Every step asks, and any() takes twice as long.)
        if method in own or getattr(kind, method) not in originals:
            return True
    return False
