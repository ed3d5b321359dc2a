"""What a residual model can read beside the features."""

import copy
from collections.abc import Callable

import torch
from torch import Tensor
from torch_geometric.utils import scatter

from pyg_dualgcn._backend.ops.edges import read_edges
from pyg_dualgcn._backend.ops.matrix import Features
from pyg_dualgcn._backend.ops.prepared import Graph
from pyg_dualgcn.nn.dualgcn import DualGCN
from pyg_dualgcn.nn.residual import InputStep
from pyg_dualgcn.training.network.edge_summaries import EdgeSummaries

# Blocks add normalised updates to what the encoder makes, and would drown rows of length 1.
ROW_LENGTH = 4.0
_FOLDS = 5


class Degree(InputStep):
    """The logarithm of a node's degree, standardised on the graph of training."""

    moments: Tensor

    def __init__(self, width: int, hidden_channels: int) -> None:
        super().__init__(width, hidden_channels, "moments")

    @classmethod
    def fitted(cls, graph: Graph, num_nodes: int, hidden_channels: int) -> "Degree":
        step, logs = cls(1, hidden_channels), graph.degree(num_nodes).log1p()
        # The floor keeps the few odd nodes of a nearly regular graph from becoming outliers.
        step.moments = torch.stack([logs.mean(), logs.std(correction=0).clamp(min=0.25)]).cpu()
        return step

    def columns(self, graph: Graph, x: Features) -> Tensor:
        logs = graph.degree(x.shape[0]).to(self.moments).log1p()
        return (logs - self.moments[0]) / self.moments[1]


class NodeTable(InputStep):
    """A row for each node of the graph that the model was trained on."""

    table: Tensor

    @classmethod
    def fitted(cls, table: Tensor, hidden_channels: int) -> "NodeTable":
        step = cls(table.size(1), hidden_channels)
        step.table = table
        return step

    def __init__(self, width: int, hidden_channels: int) -> None:
        super().__init__(width, hidden_channels, "table")

    def columns(self, graph: Graph, x: Features) -> Tensor:
        if graph.nodes is not None:
            return rows_at(self.table, graph.nodes, 0.0)
        if x.shape[0] != len(self.table):
            raise ValueError(
                f"The model reads a row for each of the {len(self.table):,} nodes that it was "
                f"trained on, and this graph has {x.shape[0]:,}. Such a model fits one graph only"
            )
        return self.table


class Embedding(NodeTable):
    """The PPMI embedding."""

    is_dropped = True

    def columns(self, graph: Graph, x: Features) -> Tensor:
        """A node that is new since training takes the mean of its known neighbours' rows."""
        rows = super().columns(graph, x)
        if graph.nodes is None or not (is_new := graph.nodes.to(rows.device) < 0).any():
            return rows
        index = read_edges(graph.edges, graph.weight, len(rows))[0].to(rows.device)
        index = torch.cat([index, index.flip(0)], 1)
        known, new = index[:, is_new[index[1]] & ~is_new[index[0]]]
        inherited: Tensor = scatter(rows[known], new, dim_size=len(rows), reduce="mean")
        return rows + inherited


class KnownLabels(NodeTable):
    """The training labels, then a flag for each node that has one. Whoever scores a node must
    hide its row."""

    @staticmethod
    def encode(estimates: Tensor) -> Tensor:
        """From ``Task.encode``. A partly known row shows its unknown entries as 0."""
        known = ~estimates.isnan().all(1, keepdim=True)
        return torch.cat([estimates.nan_to_num().float(), known], 1)


class EdgeInputs(InputStep):
    """The summaries of a node's edges in and out."""

    reads_edge_attr = True

    def __init__(self, width: int, hidden_channels: int) -> None:
        super().__init__(width, hidden_channels)
        self.summaries = EdgeSummaries()

    @classmethod
    def fitted(cls, summaries: EdgeSummaries, features: int, hidden_channels: int) -> "EdgeInputs":
        step = cls(len(summaries.names(features, None)), hidden_channels)
        step.summaries = copy.deepcopy(summaries)
        return step

    def columns(self, graph: Graph, x: Features) -> Tensor:
        return ROW_LENGTH * self.summaries.forward(graph, x)


STEPS: dict[str, type[InputStep]] = {
    step.__name__: step for step in (Degree, EdgeInputs, Embedding, KnownLabels)
}


def hiding_labels(model: DualGCN, extras: list[Tensor], hidden: Tensor) -> list[Tensor]:
    """The model's extra inputs, without the labels of the nodes in the mask ``hidden``."""
    return [
        columns.masked_fill(hidden.unsqueeze(1), 0) if isinstance(step, KnownLabels) else columns
        for step, columns in zip(model.input_steps(), extras, strict=True)
    ]


def rows_at(table: Tensor, rows: Tensor, missing: float) -> Tensor:
    """Row -1 is that of a node which training did not have."""
    rows = rows.to(table.device)
    return table[rows].masked_fill(rows.unsqueeze(1) < 0, missing)


def out_of_fold(
    outputs_hiding: Callable[[Tensor], Tensor], is_labelled: Tensor, rows: Tensor | None
) -> Tensor:
    """For a model that reads labels: a labelled node's output is from a pass that hides its own.
    The folds follow the nodes' ``rows`` in training, if they have moved."""
    nobody, labelled = torch.zeros_like(is_labelled), is_labelled.nonzero()[:, 0]
    if rows is not None:
        labelled = labelled[rows.to(labelled.device)[labelled].argsort()]
    outputs = outputs_hiding(nobody)
    for fold in range(_FOLDS):
        hidden = nobody.index_fill(0, labelled[fold::_FOLDS], True)
        outputs[hidden] = outputs_hiding(hidden)[hidden]
    return outputs
