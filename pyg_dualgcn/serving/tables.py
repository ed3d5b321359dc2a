"""New rows of a node table and an edge table, as new nodes of a stored graph."""

from dataclasses import fields, replace
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch_geometric.data import Data

from pyg_dualgcn._backend.aliases import Array
from pyg_dualgcn._backend.messages import argument
from pyg_dualgcn.io.graph.build import GraphBuilder
from pyg_dualgcn.io.graph.edges import read_edge_table, spelt_as_nodes
from pyg_dualgcn.io.graph.knn import NeighborIndex
from pyg_dualgcn.io.graph.node_ids import drop_repeats
from pyg_dualgcn.io.linked.read import table_options
from pyg_dualgcn.io.tables.formats.graphs import Network
from pyg_dualgcn.io.tables.formats.opening import open_features, open_table
from pyg_dualgcn.io.tables.options import Limits, Options
from pyg_dualgcn.io.tables.schema import LinkedSchema
from pyg_dualgcn.io.tables.table import Table, as_cells, joined, listed


def reading_options(columns: LinkedSchema | None, given: dict[str, Any]) -> Options:
    """From the arguments of ``read_graph``, or with a model's ``columns`` of ``read_tables``."""
    limits = {each.name: given[each.name] for each in fields(Limits) if each.name in given}
    others = {name: value for name, value in given.items() if name not in limits}
    return replace(table_options(columns, limits), **others)


class TableReader:
    def __init__(self, metadata: dict[str, Any], stored: Data) -> None:
        self.columns, self.size = metadata["columns"], stored.num_nodes
        # A graph, unlike a model without features, lets the tables have new ids.
        self.like = metadata | ({"is_graph": True} if "node_ids" in metadata else {})
        self.rows = {str(name): row for row, name in enumerate(stored.get("node_ids", ()))}
        if knn := self.columns.get("knn"):
            self.is_sparse = stored.x.is_sparse
            self.index = NeighborIndex(stored.x, knn, exact=not self.columns.get("approximate"))

    def nearest(self, x: Tensor) -> Tensor:
        """The edges that join new rows to the stored ones, as ``knn=`` does."""
        found = self.index.query(x.to_sparse_coo() if self.is_sparse else x.to_dense())
        owners = np.arange(self.size, self.size + len(x)).repeat(found.shape[1])
        index = torch.from_numpy(np.stack([found.ravel(), owners]))
        return index if self.columns.get("directed") else torch.cat([index, index.flip(0)], 1)

    def read(self, nodes: Any, edges: Any, given: dict[str, Any]) -> Data:
        features = given.pop("features", None)
        options = reading_options(None, given | {"like": self.like, "split_column": False})
        if edges is not None and self.columns.get("knn"):
            raise ValueError(
                f"{argument('knn')} joins new rows to the nearest. Leave the edges out"
            )
        table = open_table(nodes, "nodes", options)
        network = None if edges is None else Network(open_table(edges, "edges", options))
        join = _NewRows(network, table, options, self)
        new = join.graph(None if features is None else open_features(features, options), [])

        if (id_column := new.columns["id"]) != self.columns["id"] and any(
            each["name"] == id_column for each in self.columns["features"]
        ):
            raise ValueError(f"{table.source} lacks the id column {self.columns['id']!r}")
        taken = [name for name in new.node_ids if name in self.rows]
        if taken and (id_column is not None or edges is not None):
            raise ValueError(
                f"The ids {listed(taken, 3)} of {table.source} are stored already. Give only new "
                f"rows, or use predict"
            )
        others = join.ids[new.num_nodes :]
        if unknown := [name for name in others if name not in self.rows]:
            raise ValueError(
                f"The edges have ids that are neither stored nor in {table.source}: "
                f"{listed(unknown, 3)}. Add their rows, or leave those edges out"
            )
        if len(old := new.edge_index[:, (new.edge_index >= new.num_nodes).all(0)].t()):
            raise ValueError(
                f"The edge between {listed(join.ids[old[0].numpy()])} joins two stored nodes, "
                f"which cannot change. Leave it out, or add it to the stored graph"
            )
        numbers = [*range(self.size, self.size + new.num_nodes), *map(self.rows.get, others)]
        new.edge_index = torch.tensor(numbers)[new.edge_index]
        return new


class _NewRows(GraphBuilder):
    """The rows of the node table are the nodes. Other ends of edges follow them in ``ids``."""

    def __init__(
        self, network: Network | None, nodes: Table, options: Options, stored: TableReader
    ) -> None:
        super().__init__(network, nodes, options)
        self.stored = stored

    def _number_rows(self, tables: list[Table], ends: Any, first: int | None) -> None:
        super()._number_rows(tables, ends, 0)
        for table in tables if self.data.columns["numbered"] else ():
            start = self.stored.size + ("0" not in self.stored.rows)
            table.replace(0, as_cells(str(start + int(row)) for row in table.texts(0)))

    def _read_edges(self, network: Network, id_at: int) -> None:
        known, table = self.nodes.values[id_at], network.edges
        if not self.options.chosen("bipartite"):  # There, the new ids tell which end is which.
            cells = joined(table.values).unique().to_pylist()
            known = joined([known, as_cells(filter(self.stored.rows.__contains__, cells))])
        edges = read_edge_table(table, known, self.data.columns["id"], self.options)
        self.edges = spelt_as_nodes(edges, known)

    def _all_ids(self, id_at: int) -> Array:
        drop_repeats(self.nodes, id_at)
        return self.nodes.texts(id_at)

    def _set_edges(self) -> None:
        self.ids = pd.unique(np.concatenate([self.ids, self.edges.ids]))
        self.network = self.network or Network(self.nodes)  # Or the rows would join each other.
        super()._set_edges()
