"""A linear map of features that may be sparse."""

import torch
from torch import Tensor
from torch_geometric.nn.dense.linear import Linear

from pyg_dualgcn._backend.ops import dense
from pyg_dualgcn._backend.ops.features import as_tensor
from pyg_dualgcn._backend.ops.matrix import Features, Matrix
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


def in_cheaper_order(
    lin: Linear, x: Features, adjacency: Matrix, hops: int | None
) -> tuple[Features, Matrix, int | None]:
    """The operands of ``Â (X W)``. With fewer targets than sources, ``Â X`` comes first and no hop
    is left, so that fewer rows meet the weights."""
    is_cheaper = adjacency.shape[0] < adjacency.shape[1] and hops is None
    if is_cheaper and isinstance(x, Tensor) and can_fuse(lin) and lin.bias is None:
        return adjacency.matmul(x), adjacency, 0
    return x, adjacency, hops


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
