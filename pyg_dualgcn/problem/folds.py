"""Splits for cross-validation."""

import copy

import torch
from torch import Tensor
from torch_geometric.data import Data

from pyg_dualgcn.problem.split import Split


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
