"""Joining an edge table, a node table and a feature table on their ids."""

from dataclasses import replace

import numpy as np
import pandas as pd
import torch
from torch_geometric.data import Data

from pyg_dualgcn.aliases import Array
from pyg_dualgcn.tables import features as feature_tables
from pyg_dualgcn.tables.added import merged_labels, name_label_columns
from pyg_dualgcn.tables.columns import Features, outcomes
from pyg_dualgcn.tables.edges import (
    Edges,
    edge_tensors,
    read_edge_table,
    separate_edges,
    without_float_ids,
)
from pyg_dualgcn.tables.encoders.infer import describe
from pyg_dualgcn.tables.ends import named_ends
from pyg_dualgcn.tables.headers import name_edge_columns, name_feature_columns, name_node_columns
from pyg_dualgcn.tables.ids import check_ids_meet, drop_repeats, id_position, note_strays
from pyg_dualgcn.tables.labels import Targets, blank_targets
from pyg_dualgcn.tables.leaks import note_leaks
from pyg_dualgcn.tables.matrices import name_positions
from pyg_dualgcn.tables.neighbors import nearest_pairs
from pyg_dualgcn.tables.networks import Network
from pyg_dualgcn.tables.nodes import Layout, descriptions, find_layout, read_features, read_labels
from pyg_dualgcn.tables.options import Options, as_list
from pyg_dualgcn.tables.splits import is_by_time, read_split
from pyg_dualgcn.tables.summary import summary
from pyg_dualgcn.tables.table import Table, as_cells, joined, listed, positions_in

_REMEMBERED = ("graph_column", "bipartite", "knn", "unlabelled")


class Join:
    """Each step uses what the earlier ones found. ``notes`` are what the reader is warned of."""

    def __init__(self, network: Network | None, nodes: Table | None, options: Options) -> None:
        self.network, self.options = network, options
        self.notes: list[str] = []
        self.is_given = nodes is not None
        self.nodes = nodes if nodes is not None else self._own_nodes()
        self.edges = Edges(
            np.empty((0, 2), int), np.empty(0, object), None, None, Features([], [], []), []
        )
        self.data = Data()
        self.data.columns = {"id": None, "label": None}

    def graph(self, features: Table | None, label_files: list[Table]) -> Data:
        data, options = self.data, self.options
        id_at = self._name_columns()
        if self.network is not None:
            self._read_edges(self.network, id_at)
        self.ids = self._all_ids(id_at)
        data.num_nodes, data.node_ids = len(self.ids), self.ids.tolist()
        if features is not None:
            name_feature_columns(features, as_cells(self.ids))

        layout = self._layout(id_at, features, label_files)
        targets = self._read_labels(layout, label_files)
        own_features = read_features(self.nodes, layout, options, self.notes)
        if options.like is None:
            note_leaks(self.nodes, own_features, targets, self.notes)
        wide = self._read_features(own_features, features)
        if layout.split:
            self._read_split(layout, targets)

        self._set_edges()
        remembered = {name: options.chosen(name) for name in _REMEMBERED}
        data.columns |= {name: value for name, value in remembered.items() if value is not None}

        became = []
        if options.column_types is not None or options.like is not None:
            became = outcomes([*own_features.encoders, *wide.encoders])
            if texts := descriptions(self.nodes, own_features):
                data.node_texts = texts + [""] * (len(self.ids) - len(texts))
        became += [f"edge column {each}" for each in outcomes(self.edges.columns.encoders)]
        left_out = [*own_features.left_out, *wide.left_out, *self.edges.columns.left_out]
        data.summary = summary(data, became, left_out)
        return data

    def _own_nodes(self) -> Table:
        """Those of a graph file, or an empty table."""
        if self.network is not None and self.network.nodes is not None:
            return self.network.nodes
        if known := self.options.known("features"):
            raise ValueError(
                f"The model needs a node table with {listed([c['name'] for c in known])}"
            )
        return Table("the edges", [as_cells([])], np.empty(0, int), ["id"])

    def _name_columns(self) -> int:
        """Settles both headers, and returns the position of the nodes' ids."""
        nodes, options, ends = self.nodes, self.options, []
        if self.network is not None:
            edges = self.network.edges
            name_edge_columns(edges, nodes if self.is_given else None, options.edge_header)
            ends = [edges.values[at] for at in named_ends(edges, options) or (0, 1, -1)]
        if not self.is_given:
            return 0
        columns = (options.id_column, options.label_column, options.ignore_columns)
        wanted = [name for each in columns for name in as_list(each)]
        name_node_columns(nodes, joined(ends), wanted, options.node_header)
        if not len(nodes):
            raise ValueError(f"{nodes.source} has a header and no nodes")
        id_at = id_position(nodes, options)
        self.data.columns["id"] = nodes.columns[id_at]
        return id_at

    def _read_edges(self, network: Network, id_at: int) -> None:
        nodes, options = self.nodes, self.options
        if self.is_given and network.is_numbered:
            name_positions(network, pd.unique(nodes.texts(id_at)), nodes.source)
        known = nodes.values[id_at] if self.is_given else None
        edges = read_edge_table(network.edges, known, self.data.columns["id"], options, self.notes)
        network.edges.values.clear()  # They are the largest thing in memory.
        self.edges = without_float_ids(edges, nodes.values[id_at])
        if self.is_given:
            check_ids_meet(
                nodes, id_at, self._of_listed_kind(self.edges.ids), options.id_column is None
            )
        if self.is_given and network.nodes is not None and len(network.nodes.columns) > 1:
            self.notes.append(
                f"The node attributes {listed(network.nodes.columns[1:])} of "
                f"{network.nodes.source} were left out, since there is a node table"
            )

    def _of_listed_kind(self, ids: Array) -> Array:
        others = self.edges.others
        return ids if others is None else ids[[others not in text for text in ids]]

    def _all_ids(self, id_at: int) -> Array:
        drop_repeats(self.nodes, id_at)
        own, linked = self.nodes.texts(id_at), self.edges.ids
        if self.network is not None and self.network.nodes is not None:
            linked = pd.unique(np.concatenate([linked, self.network.nodes.texts(0)]))
        strangers = linked[positions_in(own, linked) < 0]
        if self.network and self.is_given and len(unexpected := self._of_listed_kind(strangers)):
            self.notes.append(
                f"{len(unexpected):,} ids in {self.network.edges.source} are not in "
                f"{self.nodes.source}, and became unlabelled nodes with no features: "
                f"{listed(unexpected, 3)}"
            )
        return np.concatenate([own, strangers])

    def _layout(self, id_at: int, features: Table | None, label_files: list[Table]) -> Layout:
        nodes, options = self.nodes, self.options
        for file in label_files:
            name_label_columns(file, self.ids, as_list(options.label_column))
        if label_files:  # The node table need not have the label's column.
            wanted = as_list(options.label_column) or [file.columns[1] for file in label_files]
            present = [each for each in wanted if isinstance(each, int) or nodes.find(each)]
            options = replace(options, label_column=present or None)
        is_ordered = self.is_given and not label_files
        others = [] if features is None else [features]
        if self.network is not None and options.edge_columns:
            others.append(self.network.edges)
        return find_layout(nodes, id_at, options, is_ordered, others, self.notes)

    def _read_labels(self, layout: Layout, files: list[Table]) -> Targets:
        table, positions, data = self.nodes, layout.labels, self.data
        if files:
            columns = {table.columns[position]: table.texts(position) for position in positions}
            table = merged_labels(self.ids, columns, files)
            positions = list(range(len(table.columns)))
        y, names, task = read_labels(table, positions, self.options, self.notes)
        if self.is_given:
            class_at = layout.labels[0] if layout.labels and task == "classification" else None
            note_strays(self.nodes, layout.id, class_at, self.edges.ids, self.notes)
        y = np.concatenate([y, blank_targets(len(self.ids) - len(y), task, names)])
        data.y, data.class_names = torch.from_numpy(y), names
        headings = [table.columns[position] for position in positions]
        data.columns["label"] = headings if len(headings) > 1 else next(iter(headings), None)
        if task != "classification":
            data.columns["task"] = task
        return Targets(y, names, task)

    def _read_features(self, own: Features, table: Table | None) -> Features:
        """Sets ``x``, and returns what a wide table of features became."""
        data, options, size = self.data, self.options, len(self.ids)
        rows = np.where(np.arange(size) < len(self.nodes), np.arange(size), -1)
        blocks = [feature_tables.in_rows(each, rows) for each in feature_tables.grouped(own.blocks)]
        wide, names = Features([], [], []), list[str]()
        if table is None and (options.known("sparse") or options.known("wide")):
            raise ValueError("The model was trained with a table of features. Pass features=FILE")
        if table is not None and feature_tables.is_wide(table, options):
            wide = feature_tables.read_wide(table, self.ids, options, self.notes)
            data.columns["wide"] = list(map(describe, wide.encoders))
        elif table is not None:
            names, matrix = feature_tables.read_long(table, self.ids, options, self.notes)
            blocks.append(matrix)
        data.x = feature_tables.feature_matrix([*blocks, *wide.blocks])
        if data.x is None and options.like is not None:
            data.x = feature_tables.known_one_hot(self.ids, options.like["node_ids"])
        encoders = [*own.encoders, *wide.encoders]
        data.columns |= {
            "features": list(map(describe, own.encoders)),
            "names": [name for encoder in encoders for name in encoder.output_names()],
            "sparse": names,
        }
        return wide

    def _read_split(self, layout: Layout, targets: Targets) -> None:
        nodes, is_known = self.nodes, targets.is_known
        roles = np.full(len(self.ids), -1)
        roles[: len(nodes)] = read_split(nodes, layout.split, is_known[: len(nodes)], self.options)
        for role, name in enumerate(("train_mask", "val_mask", "test_mask")):
            mask = (roles == role) & (is_known if layout.labels else True)
            if mask.any() or role == 0:
                self.data[name] = torch.from_numpy(mask)
        self.data.columns["split"] = [nodes.columns[position] for position in layout.split]
        if self.edges.times and is_by_time(nodes, layout.split):
            self.notes.append(
                f"The split is by date, and the edges have dates in {listed(self.edges.times)}, so "
                f"training sees edges from the future and the scores may flatter the model. To "
                f"hide them, use read_tables(..., time_columns=...), or on the command line "
                f"--tables with --time-column"
            )

    def _set_edges(self) -> None:
        data, options, edges = self.data, self.options, self.edges
        pairs = positions_in(self.ids, edges.ids)[edges.pairs]
        if self.network is None:
            pairs = nearest_pairs(data.x, options.chosen("knn"))
        directed = bool(options.chosen("directed"))
        data.columns |= {"weight": edges.weight_column, "directed": directed}
        encoders = edges.columns.encoders
        if not (encoders or options.known("edge_columns")):
            merged = edge_tensors(pairs, edges.weight, len(self.ids), directed)
            data.edge_index, data.edge_weight = merged
            return
        data.edge_index, rows = separate_edges(pairs, directed)
        data.edge_weight = None if edges.weight is None else torch.from_numpy(edges.weight[rows])
        if encoders:
            data.edge_attr = torch.from_numpy(np.hstack(edges.columns.blocks)[rows])
            data.columns["edge_columns"] = list(map(describe, encoders))
            data.columns["edge_names"] = [n for each in encoders for n in each.output_names()]
