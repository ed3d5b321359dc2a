"""Which labels train, which choose the epoch, and which only score."""

import copy
import warnings
from itertools import combinations
from typing import NamedTuple

import torch
from torch import Tensor
from torch_geometric.data import Data

from pyg_dualgcn.arguments import check_int
from pyg_dualgcn.tasks.masks import check_mask

_HELD_OUT = 0.2  # Of each class, for validation and again for testing.


class Split(NamedTuple):
    train: Tensor
    val: Tensor | None
    test: Tensor | None

    @property
    def visible(self) -> Tensor:
        """The nodes whose labels training may see."""
        return self.train if self.val is None else self.train | self.val


def given_split(data: Data, column: int) -> Split | None:
    """The masks of ``data``. Without a ``train_mask``, all nodes outside the others train."""
    column = check_int("split", column, minimum=0)
    train, val, test = (_mask(data, f"{name}_mask", column) for name in Split._fields)
    if train is None:
        held_out = [mask for mask in (val, test) if mask is not None]
        if not held_out:
            return None
        train = ~torch.stack(held_out).any(0)
    return Split(train, val, test)


def warn_of_overlaps(split: Split) -> None:
    masks = [(name, mask) for name, mask in split._asdict().items() if mask is not None]
    for (first, one), (second, other) in combinations(masks, 2):
        if shared := int((one & other).sum()):
            warnings.warn(
                f"{first}_mask and {second}_mask share {shared} nodes, which flatters the scores",
                stacklevel=4,
            )


def draw_split(y: Tensor, seed: int, held_out: float = _HELD_OUT) -> Split:
    """A seeded split of each class in ``y``, which leaves every class a training node."""
    order = torch.randperm(len(y), generator=torch.Generator().manual_seed(seed))
    order = order[y[order].argsort(stable=True)]
    _, sizes = y[order].unique_consecutive(return_counts=True)
    position = torch.empty_like(order)
    position[order] = torch.arange(len(y)) - (sizes.cumsum(0) - sizes).repeat_interleave(sizes)
    quota = torch.empty_like(order)
    quota[order] = (
        (sizes * held_out).round().long().minimum((sizes - 1) // 2).repeat_interleave(sizes)
    )
    labelled = y != -1
    test = labelled & (position < quota)
    val = labelled & ~test & (position < 2 * quota)
    if not test.any():
        return Split(labelled, None, None)
    return Split(labelled & ~test & ~val, val, test)


def _mask(data: Data, name: str, column: int) -> Tensor | None:
    mask = getattr(data, name, None)
    if isinstance(mask, Tensor) and mask.dim() == 2:
        if column >= mask.size(1):
            raise ValueError(f"'split' must be below {mask.size(1)}, as in '{name}' (got {column})")
        mask = mask[:, column]
    if isinstance(mask, Tensor) and mask.dtype == torch.uint8:
        mask = mask.bool()
    return None if mask is None else check_mask(name, mask, data.num_nodes).cpu().clone()


def draw_folds(strata: Tensor, count: int, seed: int) -> Tensor:
    """A fold for each node, dealt out within each stratum in turn, or -1 if it is in none."""
    order = torch.randperm(len(strata), generator=torch.Generator().manual_seed(seed))
    order = order[strata[order].argsort(stable=True)]
    order = order[strata[order] >= 0]
    folds = torch.full_like(strata, -1)
    folds[order] = torch.arange(len(order)) % count
    return folds


def with_split(data: Data, split: Split) -> Data:
    data = copy.copy(data)
    data.train_mask, data.val_mask, data.test_mask = split
    return data
