"""Which labels a person has given."""

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Data

from pyg_dualgcn.tasks.base import has_targets
from pyg_dualgcn.training.data.split import Split, given_split, mask_names
from pyg_dualgcn.transforms.paths.target import target_store


def has_label(data: Data, column: int = 0) -> Tensor:
    """A ``y`` with no gap is a benchmark's, whose masks say which labels count as given."""
    data = target_store(data)
    if getattr(data, "y", None) is None:
        return torch.zeros(data.num_nodes, dtype=torch.bool)
    known, split = has_targets(data.y, data.num_nodes), given_split(data, column)
    if split is None or not known.all():
        return known
    return split.visible if split.test is None else split.visible | split.test


def may_train(data: Data, column: int | None = 0) -> Tensor:
    """The given labels that ``fit`` would see. With no ``column`` of the masks named, those that
    it would see under every one."""
    if column is None:
        return torch.stack([may_train(data, each) for each in range(count_splits(data))]).all(0)
    split, known = given_split(data, column), has_label(data, column)
    return known if split is None else known & split.visible


def count_splits(data: Data) -> int:
    masks = (data[name] for part in Split._fields for name in mask_names(data, part))
    return max((np.shape(mask)[1] for mask in masks if np.ndim(mask) == 2), default=1)
