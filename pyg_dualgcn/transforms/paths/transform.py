"""The transform that turns a ``HeteroData`` into a ``Data``."""

from torch_geometric.data import Data, HeteroData
from torch_geometric.transforms import BaseTransform

from pyg_dualgcn.transforms.paths.summarizer import Summarizer


class SummarizePaths(BaseTransform):
    r"""Turns a ``HeteroData`` into a ``Data`` of one node type, for :class:`DualGCN`.

    A path is a short sequence of relations, each followed in either direction. ``x`` holds the
    targets' own features and, for each path, a count, totals and statistics of the node features
    and ``edge_attr`` that it reaches; ``feature_names`` names every column. ``edge_index`` and
    ``edge_weight`` join the targets that short paths connect. ``y`` and the masks are carried
    over, and no label decides a column.

    A target with a ``time`` sees what is strictly earlier or has no time, and the nodes that it
    refers to. It gets no edges.

    The first graph decides the columns, and later graphs of its schema get the same ones.

    Args:
        target: The node type. By default, the one that has ``y``.
        scale: Drop constant and repeated columns and standardise the rest, as :func:`fit` does.
            Otherwise means keep their units. Either way, what is missing is 0.
        embedding: Add the PPMI embedding of the edges among the targets, which ties the transform
            to one graph. By default, it is added if no node or edge has features.
    """

    def __init__(
        self, target: str | None = None, *, scale: bool = False, embedding: bool | None = None
    ) -> None:
        self.target, self.scale, self.embedding = target, scale, embedding
        self._summarizer: Summarizer | None = None

    def forward(self, data: HeteroData) -> Data:
        if self._summarizer is None:
            self._summarizer = Summarizer.fitted(
                data, self.target, scale=self.scale, embedding=self.embedding
            )
        return self._summarizer.forward(data)

    def __repr__(self) -> str:
        options = f"scale={self.scale}, embedding={self.embedding}"
        return f"{type(self).__name__}({self.target!r}, {options})"
