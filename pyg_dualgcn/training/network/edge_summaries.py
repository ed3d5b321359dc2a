"""Summaries of each node's edges in and out: how many, where they lead, and their columns."""

from collections.abc import Sequence

import torch
from torch import Tensor

from pyg_dualgcn._backend.ops.backend import is_traced, widest_float
from pyg_dualgcn._backend.ops.edges import is_edge_list, read_edges
from pyg_dualgcn._backend.ops.features import as_tensor
from pyg_dualgcn._backend.ops.graph import AS_GIVEN, graph_operator
from pyg_dualgcn._backend.ops.matrix import EdgeMatrix, Features, Matrix
from pyg_dualgcn._backend.ops.prepared import Graph
from pyg_dualgcn.transforms.features.rows import FeatureRows, main_directions
from pyg_dualgcn.transforms.features.scaling import WIDE, FeatureScaling
from pyg_dualgcn.transforms.fitted import FittedStep

_MAX_FEATURES, _DIRECTIONS = 256, 64  # More features are cut to their main directions.
_MAX_WEIGHTED = 256  # Columns of features that are weighted by an edge column.
_FEW_EDGES = 256  # As a new node has. Sorting them would take longer than the sums.
_STATISTICS = ("mean", "total", "spread of", "least", "largest")


def is_directed(graph: Graph, num_nodes: int) -> bool:
    """Whether some edge lacks its reverse. Sums of hashes need no sorting."""
    index, _ = read_edges(graph.edges, graph.weight, num_nodes)
    codes = index * 0x2545F4914F6CDD1D + index.flip(0) * 0x1E3779B97F4A7C15
    forward, backward = ((codes ^ (codes >> 29)) * 0x14057B7EF767814F).sum(1)
    return bool(forward != backward)


def edge_columns(graph: Graph, width: int | None = None) -> Tensor:
    """``edge_attr``, checked, with a row for each edge. NaN is a missing value."""
    values, edges = graph.edge_attr, graph.edges
    if not isinstance(values, Tensor) or not is_edge_list(edges):
        raise ValueError("To read edge columns, 'data' needs 'edge_attr' beside an 'edge_index'")
    values = values.unsqueeze(1) if values.dim() == 1 else values
    if values.dim() != 2 or values.size(0) != edges.shape[1] or width not in (None, values.size(1)):
        raise ValueError(
            f"'edge_attr' must have a row for each of {edges.shape[1]} edges"
            + (f", with the {width} columns of training" if width else "")
            + f" (got {list(values.shape)})"
        )
    return values


class EdgeSummaries(FittedStep):
    directions: Tensor | None  # Wide features are multiplied by this.
    moments: Tensor | None  # The mean and spread of each edge column, if it reads them.

    def __init__(self) -> None:
        super().__init__("directions", "moments")
        self.scaling = FeatureScaling(None)

    @classmethod
    def fitted(cls, graph: Graph, x: FeatureRows, seed: int) -> "EdgeSummaries":
        summaries = cls()
        if x.shape[1] > _MAX_FEATURES:
            summaries.directions = main_directions(x, _DIRECTIONS, seed)
        if graph.edge_attr is not None:
            values = edge_columns(graph).detach().cpu().double()
            if values.isinf().any():
                raise ValueError("'edge_attr' has infinite values. Mark missing ones with NaN")
            centre = values.nanmean(0).nan_to_num().float()
            spread = (values - centre).square().nanmean(0).sqrt().nan_to_num().float()
            summaries.moments = torch.stack([centre, spread.masked_fill(spread == 0, 1)])
        summaries.scaling = FeatureScaling.fitted(summaries.unscaled(graph, x), "auto")
        return summaries

    def forward(self, graph: Graph, x: Features) -> Tensor:
        columns = self.unscaled(graph, x)
        # As it was fitted. It is no tensor, so a loaded model does not have it yet.
        self.scaling.row_norm = "l2" if columns.size(1) >= WIDE else None
        return as_tensor(self.scaling.rescale(columns))

    def unscaled(self, graph: Graph, x: Features) -> Tensor:
        if graph.normalized:
            raise ValueError(
                "This model reads all of a node's edges in and out, which a sampled batch lacks. "
                "Use predict(model, data), or train with Recipe(edge_summaries=False)"
            )
        own = as_tensor(x) if self.directions is None else x.matmul(self.directions)
        index = read_edges(graph.edges, graph.weight, own.size(0))[0].to(own.device)
        values = None if self.moments is None else self._standardized(graph, self.moments)
        parts = [self._incoming(each, own, values) for each in (index, index.flip(0))]
        return torch.cat([*parts[0], *parts[1]], 1)

    def _standardized(self, graph: Graph, moments: Tensor) -> Tensor:
        if graph.edge_attr is None:
            raise ValueError(
                f"The model was trained with {moments.size(1)} edge columns, and these edges have "
                f"no 'edge_attr'. Give it, with NaN where a value is not known"
            )
        values = edge_columns(graph, moments.size(1)).to(moments.device)
        values = values if values.is_floating_point() else values.to(widest_float(values.device))
        return ((values - moments[0]) / moments[1]).to(moments.dtype)

    def _incoming(self, index: Tensor, x: Tensor, values: Tensor | None) -> list[Tensor]:
        size, owners = x.size(0), index[1]

        def total(per_edge: Tensor) -> Tensor:
            return x.new_zeros(size, per_edge.size(1)).index_add(0, owners, per_edge)

        def mean_features(weight: Tensor | None) -> Tensor:
            operator: Matrix
            if is_traced() or len(owners) > _FEW_EDGES:
                operator = graph_operator(index, weight, size, AS_GIVEN, x.device, x.dtype)
            else:
                values = x.new_ones(len(owners)) if weight is None else weight.to(x.dtype)
                operator = EdgeMatrix(owners, index[0], values, (size, size))
            return operator.matmul(x) / count.clamp(min=1)

        count = total(x.new_ones(owners.size(0), 1))
        parts = [count.log1p(), mean_features(None)]
        if values is None or self.moments is None:
            return parts
        is_known, filled = ~values.isnan(), values.nan_to_num()
        known = total(is_known.to(x.dtype))
        mean = total(filled) / known.clamp(min=1)
        variance = total(((filled - mean[owners]) * is_known).square()) / known.clamp(min=1)
        parts += [
            mean,
            known * (mean + self.moments[0] / self.moments[1]),
            (variance + 1e-8).sqrt(),
        ]
        for sign in (-1, 1):  # The least, and then the largest.
            signed = (sign * filled).masked_fill(~is_known, -1e30)
            start = torch.full_like(mean, -1e30)
            largest = start.scatter_reduce(0, owners.unsqueeze(1).expand_as(signed), signed, "amax")
            parts.append((sign * largest).masked_fill(known == 0, 0))
        weights = filled[:, : _MAX_WEIGHTED // x.size(1)].clamp(-3, 3)
        return parts + [mean_features(weight.contiguous()) for weight in weights.unbind(1)]

    def names(self, width: int, edge_names: Sequence[str] | None) -> list[str]:
        """Of each column, for ``width`` features. The features of a block share its name."""
        width = width if self.directions is None else self.directions.size(1)
        count = 0 if self.moments is None else self.moments.size(1)
        edge_names = edge_names or [f"column {number}" for number in range(count)]
        names = []
        for edges in ("edges received", "edges sent"):
            names += [f"number of {edges}", *[f"features across {edges}"] * width]
            names += [
                f"{each} {name} of {edges}" for each in _STATISTICS for name in edge_names[:count]
            ]
            for name in edge_names[: min(count, _MAX_WEIGHTED // width)]:
                names += [f"features across {edges}, weighted by {name}"] * width
        return names
