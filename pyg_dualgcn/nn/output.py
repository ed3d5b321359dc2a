"""What the model returns."""

from typing import NamedTuple

from torch import Tensor


class DualOutput(NamedTuple):
    """One row for each node from each branch. ``local`` gives the prediction."""

    local: Tensor
    ppmi: Tensor

    def head(self, num_nodes: int) -> "DualOutput":
        """The first rows of both branches: a mini-batch's seeds, given ``batch.batch_size``."""
        return DualOutput(self.local[:num_nodes], self.ppmi[:num_nodes])
