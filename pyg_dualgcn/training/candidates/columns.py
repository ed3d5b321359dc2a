"""A node's own and its neighbours' columns, for models that see one row at a time."""

import copy
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch_geometric.data import Data

from pyg_dualgcn._backend.distributed import Ranks
from pyg_dualgcn._backend.kernels.csr import CSR
from pyg_dualgcn._backend.ops.edges import adjacency_of
from pyg_dualgcn._backend.ops.graph import Normalization, normalized_graph
from pyg_dualgcn._backend.ops.matrix import Matrix, from_csr
from pyg_dualgcn._backend.ops.prepared import Graph
from pyg_dualgcn.nn.linear import check_width
from pyg_dualgcn.training.candidates.base import Keeps
from pyg_dualgcn.training.data.problem import Problem
from pyg_dualgcn.training.network.attribution import Terms, by_name, edge_names
from pyg_dualgcn.training.network.edge_summaries import EdgeSummaries
from pyg_dualgcn.training.network.shared import on_host
from pyg_dualgcn.transforms.features.rows import HOST, FeatureRows, features_of, main_directions
from pyg_dualgcn.transforms.features.scaling import WIDE, FeatureScaling
from pyg_dualgcn.transforms.fitted import FittedStep

_MAX_DENSE = 1024  # Wider measurements, like words, are cut to their main directions.
_MAX_ENTRIES = 2**28
UNDIRECTED = Normalization(by_degree=False, undirected=True)


class ColumnTable(NamedTuple):
    features: FeatureRows
    columns: Tensor  # The node's own, their mean at each hop, the log degree, any edge summaries.
    mean: Matrix | None  # Over a node's neighbours.


class NodeColumns(FittedStep):
    """Without features, a node's own columns are its PPMI embedding."""

    directions: Tensor | None  # Wide features are multiplied by this.

    def __init__(self, width: int, row_norm: str | None, hops: int, edges: bool) -> None:
        super().__init__("directions")
        self.width, self.hops, self.scaling = width, hops, FeatureScaling(row_norm)
        self.edges = EdgeSummaries() if edges else None

    @classmethod
    def fitted(cls, problem: Problem, hops: int) -> "NodeColumns":
        columns = cls(problem.x.size(1), None, hops if problem.has_edges else 0, False)
        if problem.has_features:
            columns.scaling = copy.deepcopy(problem.scaling)
        else:
            columns.scaling.table = problem.embedding(3)
        rows = FeatureRows(problem.x, columns.scaling, HOST)
        if not problem.is_typed and rows.shape[1] > (WIDE if rows.is_sparse else _MAX_DENSE):
            columns.directions = main_directions(rows, WIDE, problem.seed)
        if columns.hops and problem.has_edge_information:
            columns.edges = EdgeSummaries.fitted(problem.edges, rows, problem.seed)
        return columns

    def forward(self, data: Data) -> ColumnTable:
        x = features_of(data)
        check_width(x, self.width)
        rows = FeatureRows(x, self.scaling, HOST)
        if not self.hops:
            return self.table(rows)
        edges = Graph(*adjacency_of(data), edge_attr=data.get("edge_attr"))
        mean, degree = neighbor_mean(normalized_graph(*adjacency_of(data), len(x), UNDIRECTED).csr)
        summaries = [] if self.edges is None else [self.edges(edges, rows)]
        return self.table(rows, from_csr(mean, HOST, torch.float32), degree, *summaries)

    def table(self, rows: Any, mean: Matrix | None = None, *others: Tensor) -> ColumnTable:
        blocks = [rows.to_dense() if self.directions is None else rows.matmul(self.directions)]
        if mean is None:
            return ColumnTable(rows, blocks[0], None)
        for _ in range(self.hops):
            blocks.append(mean.matmul(blocks[-1]))
        return ColumnTable(rows, torch.cat([*blocks, *others], 1), mean)

    def arguments(self) -> list[Any]:
        return [self.width, self.scaling.row_norm, self.hops, self.edges is not None]


def columns_of(problem: Problem, hops: int) -> tuple[NodeColumns, ColumnTable]:
    """The step and its table, which candidates share."""
    columns = problem.cached(("columns", hops), partial(NodeColumns.fitted, problem, hops))
    return columns, problem.cached(("table", hops), partial(columns, problem.data))


def neighbor_mean(graph: CSR) -> tuple[CSR, Tensor]:
    """The graph with rows that add up to 1, and the column of log degrees."""
    counts = torch.from_numpy(graph.indptr).diff()
    totals = graph.row_sums().clip(min=1e-30).repeat(counts.numpy())
    mean = graph._replace(values=(graph.values / totals).astype("float32"))
    return mean, counts.log1p().unsqueeze(1) / 4


def size_obstacle(problem: Problem, hops: int) -> str | None:
    if problem.batch_size is None or (problem.is_typed and not hops):  # Summaries are the table.
        return None
    width = min(problem.x.size(1), _MAX_DENSE) if problem.has_features else WIDE
    is_too_large = 3 * width * problem.num_nodes > _MAX_ENTRIES
    return "its table of columns would be too large" if is_too_large else None


class ColumnModel(torch.nn.Module):
    """A predictor that reads ``NodeColumns``. It runs on the host, wherever it is kept."""

    def __init__(self, columns: list[Any]) -> None:
        super().__init__()
        self.columns = NodeColumns(*columns)

    def rows_to_outputs(self, table: ColumnTable, nodes: Tensor) -> Tensor:
        raise NotImplementedError

    def row_terms(
        self, table: ColumnTable, node: int, vector: Tensor
    ) -> tuple[Tensor, Tensor | None]:
        """Of each column of the table, and of each feature if it reads them uncut too."""
        raise NotImplementedError

    @property
    def keeps(self) -> Keeps:
        return "nothing" if self.columns.scaling.table is None else "nodes"

    @torch.no_grad()
    def outputs(self, data: Data, ranks: Ranks | None = None) -> Tensor:
        model = on_host(self)
        return model.rows_to_outputs(model.columns(data), torch.arange(data.num_nodes))

    def attribution(self, data: Data) -> Callable[[int, Tensor], Terms]:
        model = on_host(self)
        table, hops = model.columns(data), model.columns.hops
        transposed = None if table.mean is None else table.mean.entries().transpose()
        names = ["Degree"] if hops else []
        if model.columns.edges is not None:
            names += model.columns.edges.names(table.features.shape[1], edge_names(data))

        def terms(node: int, vector: Tensor) -> Terms:
            of_table, of_features = model.row_terms(table, node, vector.float())
            blocks = of_table[: len(of_table) - len(names)].view(hops + 1, -1)
            by_step = by_name(names, of_table[blocks.numel() :])
            by_column = torch.zeros(model.columns.width) if of_features is None else of_features
            # A hop's term is shared among the nodes of that mean, by their weights in it.
            weights = (torch.arange(data.num_nodes) == node).float().unsqueeze(1)
            by_node = weights * (by_column.sum() + sum(by_step.values()) + blocks[0].sum())
            for block in blocks[1:]:
                assert transposed is not None
                weights = transposed.matmul(weights)
                by_node = by_node + weights * block.sum()
            if self.keeps == "nodes":
                by_step["Embedding"] = float(blocks.sum())
            elif model.columns.directions is not None:
                by_step["MainDirections"] = float(blocks.sum())
            else:
                by_column = blocks.sum(0)
            return Terms(by_node[:, 0], by_column, by_step)

        return terms
