"""Whether anybody could tell if a call were skipped. torch and PyG have no public way to ask."""

from typing import Any, TypeVar

import torch
from torch.nn import Module, ReLU
from torch_geometric.nn import MessagePassing
from torch_geometric.nn.dense.linear import Linear

Kind = TypeVar("Kind", bound=type)

_MESSAGE_STEPS = ("propagate", "message", "aggregate", "update")
_every_module = torch.nn.modules.module
_forwards: dict[type, Any] = {Linear: Linear.forward, ReLU: ReLU.forward}
_message_steps: dict[str, Any] = {}


def fusible(kind: Kind) -> Kind:
    """Record the methods that the kernels reproduce, so that a later patch is noticed."""
    _forwards[kind] = kind.forward  # type: ignore[attr-defined]
    if issubclass(kind, MessagePassing):
        _message_steps.update({name: getattr(kind, name) for name in _MESSAGE_STEPS})
    return kind


def can_fuse(*modules: Any) -> bool:
    """Whether a kernel may stand in for these modules: none is subclassed, patched or hooked."""
    for module in modules:
        kind = type(module)
        if _forwards.get(kind) is not kind.forward or "forward" in module.__dict__:
            return False
        if is_hooked(module):
            return False
        if isinstance(module, MessagePassing) and not (
            is_plain_sum(module) and can_fuse(module.lin)
        ):
            return False
    return True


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


def is_plain_sum(conv: MessagePassing) -> bool:
    """Whether one sparse product does all that ``propagate`` would."""
    if conv.aggr not in ("add", "sum") or conv.node_dim not in (0, -2) or conv.explain:
        return False
    for name in _MESSAGE_STEPS:
        if name in conv.__dict__ or getattr(type(conv), name) is not _message_steps[name]:
            return False
    aggregation = conv._modules["aggr_module"]
    return not (
        conv._propagate_forward_pre_hooks
        or conv._propagate_forward_hooks
        or conv._message_forward_pre_hooks
        or conv._message_forward_hooks
        or conv._aggregate_forward_pre_hooks
        or conv._aggregate_forward_hooks
        or aggregation._forward_pre_hooks
        or aggregation._forward_hooks
    )
