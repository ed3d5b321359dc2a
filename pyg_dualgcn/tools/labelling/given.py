"""Which labels a person has given."""

import torch
from torch import Tensor
from torch_geometric.data import Data

from pyg_dualgcn.tasks.base import has_targets
from pyg_dualgcn.training.data.split import given_split
from pyg_dualgcn.transforms.paths.target import target_store


def has_label(data: Data) -> Tensor:
    """A ``y`` with no gap is a benchmark's, whose masks say which labels count as given."""
    data = target_store(data)
    if getattr(data, "y", None) is None:
        return torch.zeros(data.num_nodes, dtype=torch.bool)
    known, split = has_targets(data.y, data.num_nodes), given_split(data, 0)
    if split is None or not known.all():
        return known
    return split.visible if split.test is None else split.visible | split.test


def may_train(data: Data) -> Tensor:
    """The given labels that ``fit`` would see."""
    split = given_split(data, 0)
    return has_label(data) if split is None else has_label(data) & split.visible
