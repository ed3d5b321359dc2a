"""Checking a mask."""

import torch
from torch import Tensor

from pyg_dualgcn._backend.ops.backend import is_traced


def check_mask(name: str, mask: object, num_nodes: int) -> Tensor:
    """A boolean mask, from one or from node ids."""
    if not isinstance(mask, Tensor) or mask.dtype not in (torch.bool, torch.int64, torch.int32):
        kind = mask.dtype if isinstance(mask, Tensor) else type(mask).__name__
        raise TypeError(
            f"'{name}' must be a Tensor of booleans or node ids (got {kind}). Use .bool()"
        )
    if mask.dim() != 1 or (mask.dtype == torch.bool and mask.size(0) != num_nodes):
        raise ValueError(
            f"'{name}' must have shape [{num_nodes}] (got {list(mask.shape)}). Of several "
            f"splits, pick one with {name}[:, split]"
        )
    if mask.dtype == torch.bool:
        return mask
    selected = torch.zeros(num_nodes, dtype=torch.bool, device=mask.device)
    if not is_traced():
        if len(outside := mask[(mask < 0) | (mask >= num_nodes)]):
            raise ValueError(
                f"'{name}' has node id {int(outside[0])}. Use ids from 0 to {num_nodes - 1}"
            )
        if len(mask) == num_nodes > 2 and mask.max() <= 1:
            raise TypeError(f"'{name}' holds only 0 and 1, as {mask.dtype}. Use {name}.bool()")
    return selected.index_fill(0, mask.long(), True)
