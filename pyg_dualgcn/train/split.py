"""Which labels train, which choose the epoch, and which only score."""

import warnings
from itertools import combinations
from typing import NamedTuple

import torch
from torch import Tensor
from torch_geometric.data import Data

from pyg_dualgcn.arguments import check_int
from pyg_dualgcn.nn.labels import check_classes, check_labels, check_mask

_HELD_OUT = 0.2  # Of each class, for validation and again for testing.


class Split(NamedTuple):
    train: Tensor
    val: Tensor | None
    test: Tensor | None


class Labels(NamedTuple):
    """All that training may know of the labels. Each is -1 outside its mask."""

    train: Tensor
    val: Tensor | None
    num_classes: int

    def class_counts(self) -> Tensor:
        return self.train[self.train >= 0].bincount(minlength=self.num_classes)


def choose_split(data: Data, column: int, seed: int) -> Split:
    y = check_labels(data.y, data.num_nodes).cpu()
    column = check_int("split", column, minimum=0)
    train, val, test = (_mask(data, f"{name}_mask", column) for name in Split._fields)
    if train is None and val is None and test is None:
        return draw_split(y, seed)
    if train is None:
        held_out = torch.stack([mask for mask in (val, test) if mask is not None]).any(0)
        train = ~held_out & (y >= 0)
    split = Split(train, val, test)
    masks = [(name, mask) for name, mask in split._asdict().items() if mask is not None]
    for (first, one), (second, other) in combinations(masks, 2):
        if shared := int((one & other).sum()):
            warnings.warn(
                f"{first}_mask and {second}_mask share {shared} nodes, which flatters the scores",
                stacklevel=3,
            )
    return split


def draw_split(y: Tensor, seed: int, held_out: float = _HELD_OUT) -> Split:
    """A seeded split of each class's nodes, which leaves every class a training node."""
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


def visible_labels(data: Data, split: Split, num_classes: int | None) -> Labels:
    y = check_labels(data.y, data.num_nodes).cpu()
    train = y.where(split.train, -1)
    val = None if split.val is None else y.where(split.val, -1)
    seen = train if val is None else train.where(split.train, val)
    # Ids used as labels would otherwise ask for an output column each.
    check_classes(seen, check_int("num_classes", num_classes or max(len(y), 1000)))
    if not (train >= 0).any():
        raise ValueError(
            "'train_mask' selects no labelled node. It needs at least one node whose label in "
            "'y' is not -1"
        )
    if val is not None and not (val >= 0).any():
        val = None
    return Labels(train, val, num_classes or int(seen.max()) + 1)


def accuracy(scores: Tensor, labels: Tensor) -> float | None:
    """The share of labelled nodes whose highest score is their label's."""
    known = (labels >= 0).nonzero()[:, 0]
    if not len(known):
        return None
    return int((scores[known].argmax(1) == labels[known]).sum()) / len(known)


def _mask(data: Data, name: str, column: int) -> Tensor | None:
    mask = getattr(data, name, None)
    if isinstance(mask, Tensor) and mask.dim() == 2:
        if column >= mask.size(1):
            raise ValueError(f"'split' must be below {mask.size(1)}, as in '{name}' (got {column})")
        mask = mask[:, column]
    if isinstance(mask, Tensor) and mask.dtype == torch.uint8:
        mask = mask.bool()
    return None if mask is None else check_mask(name, mask, data.num_nodes).cpu().clone()
