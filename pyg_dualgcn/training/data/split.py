"""Which labels train, which choose the epoch, and which only score."""

import copy
from itertools import combinations
from typing import NamedTuple

import torch
from torch import Tensor
from torch_geometric.data import Data

from pyg_dualgcn._backend.arguments import check_int
from pyg_dualgcn._backend.warn import warn
from pyg_dualgcn.tasks.masks import check_mask
from pyg_dualgcn.transforms.paths.target import target_store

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
    column, data = check_int("split", column, minimum=0), target_store(data)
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
            warn(f"{first}_mask and {second}_mask share {shared} nodes, which flatters the scores")


def draw_split(y: Tensor, seed: int, held_out: float = _HELD_OUT) -> Split:
    """A seeded split of each class in ``y``, which leaves every class a training node."""
    order = torch.randperm(len(y), generator=torch.Generator().manual_seed(seed))
    order = order[y[order].argsort(stable=True)]
    _, sizes = y[order].unique_consecutive(return_counts=True)
    quotas = (sizes * held_out).round().long().minimum((sizes - 1) // 2)
    position, quota = torch.empty_like(order), torch.empty_like(order)
    position[order] = torch.arange(len(y)) - (sizes.cumsum(0) - sizes).repeat_interleave(sizes)
    quota[order] = quotas.repeat_interleave(sizes)
    labelled = y != -1
    test = labelled & (position < quota)
    val = labelled & ~test & (position < 2 * quota)
    if not test.any():
        return Split(labelled, None, None)
    return Split(labelled & ~test & ~val, val, test)


def split_by_time(time: Tensor, is_labelled: Tensor, held_out: float = _HELD_OUT) -> Split | None:
    """The earliest labels train and the latest test. Those of one time stay together, so there is
    no such split if all have the same. A node with no time sees everything, and so comes last."""
    time = time.cpu().double().view(-1).nan_to_num(torch.inf, torch.inf)
    times, counts = time[is_labelled].unique(return_counts=True)
    if len(times) < 2:
        return None
    shares = counts.cumsum(0)[:-1] / counts.sum()
    last_val = int((shares - (1 - held_out)).abs().argmin())
    last_train = int((shares[: max(last_val, 1)] - (1 - 2 * held_out)).abs().argmin())
    last_val = min(max(last_val, last_train + 1), len(times) - 2)
    train, test = is_labelled & (time <= times[last_train]), is_labelled & (time > times[last_val])
    val = is_labelled & ~train & ~test
    return Split(train, val if val.any() else None, test)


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
    store = target_store(data)
    store.train_mask, store.val_mask, store.test_mask = split
    return data
