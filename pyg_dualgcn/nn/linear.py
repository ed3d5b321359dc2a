"""A linear map of features that may be sparse, and the checks that they fit it."""

from typing import Any

import torch
from torch import Tensor
from torch_geometric.nn.dense.linear import Linear

from pyg_dualgcn._backend.ops import dense
from pyg_dualgcn._backend.ops.features import as_tensor, check_features
from pyg_dualgcn._backend.ops.graph import Normalization
from pyg_dualgcn._backend.ops.matrix import Features
from pyg_dualgcn.nn.hooks import can_fuse


def project(lin: Linear, x: Features) -> Tensor:
    """``lin(x)``."""
    if isinstance(x, Tensor):
        if can_fuse(lin) and dense.suits(x, lin.weight):
            return dense.linear(x, lin.weight, lin.bias)
        called: Tensor = lin(x)
        return called
    if isinstance(getattr(lin, "weight", None), torch.nn.UninitializedParameter):
        lin(torch.empty(0, x.shape[1], dtype=lin.weight.dtype, device=lin.weight.device))
    if not can_fuse(lin):  # Whoever wrapped or hooked the map expects it to be called.
        return project(lin, as_tensor(x).to(next(lin.parameters()).dtype))
    out = x.matmul(lin.weight.t())
    if lin.bias is not None:
        out = out + lin.bias
    device = out.device.type
    if out.dtype == torch.float32 and torch.is_autocast_enabled(device):
        return out.to(torch.get_autocast_dtype(device))
    return out


def layer_input(
    conv: Any, given: Any, rule: Normalization, order: int
) -> tuple[Tensor, int, Normalization]:
    """The sources' checked features, the number of targets, and the rule between the two."""
    is_pair = isinstance(given, (tuple, list))  # torch 2.7 cannot compile a union.
    x, targets = given[::order] if is_pair else (given, None)
    x = check_features(x, dims=None)
    check_width(x, getattr(conv.lin, "in_channels", -1))
    check_placement(x, getattr(conv.lin, "weight", None))
    if not is_pair:
        return x, x.shape[conv.node_dim], rule
    if rule.loop_weight:
        raise ValueError(
            "A pair of features means two kinds of node, and no loop can join those. Build the "
            "layer with add_self_loops=False"
        )
    if not isinstance(targets, Tensor):
        raise TypeError(
            f"The targets' features must be a Tensor (got {type(targets).__name__}). Only its "
            f"rows are counted, so torch.empty(num_targets, 0) will do"
        )
    return x, targets.shape[conv.node_dim], rule.but(num_sources=x.shape[conv.node_dim])


def check_width(x: Tensor, in_channels: int) -> None:
    if in_channels > 0 and x.size(-1) != in_channels:
        raise ValueError(
            f"'x' has {x.size(-1)} features but in_channels is {in_channels}. Build the model "
            f"with in_channels={x.size(-1)}, or -1 to infer it"
        )


def check_placement(x: Tensor, weight: object) -> None:
    if not isinstance(weight, Tensor):
        return
    if weight.device != x.device or not (
        weight.dtype == x.dtype or torch.is_autocast_enabled(x.device.type)
    ):
        raise TypeError(
            f"'x' is {x.dtype} on {x.device} but the weights are {weight.dtype} on "
            f"{weight.device}. Convert one of them with .to()"
        )
