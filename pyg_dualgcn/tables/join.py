"""Joining an edge table, a node table and a feature table on their ids."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow.compute as pc
import torch
from torch_geometric.data import Data

from pyg_dualgcn.aliases import Array
from pyg_dualgcn.tables import features as feature_tables
from pyg_dualgcn.tables.added import label_names, merged_labels, rows_of
from pyg_dualgcn.tables.columns import Features, outcomes
from pyg_dualgcn.tables.edges import (
    Edges,
    edge_tensors,
    prefixed,
    read_edge_table,
    separate_edges,
    without_float_ids,
)
from pyg_dualgcn.tables.encoders.infer import describe
from pyg_dualgcn.tables.ends import named_ends
from pyg_dualgcn.tables.headers import name_edge_columns, name_feature_columns, name_node_columns
from pyg_dualgcn.tables.ids import (
    check_ids_meet,
    drop_repeats,
    id_position,
    lacks_ids,
    note_strays,
    number_rows,
    use_index,
)
from pyg_dualgcn.tables.labels import Targets, blank_targets
from pyg_dualgcn.tables.leaks import note_leaks
from pyg_dualgcn.tables.matrices import name_positions
from pyg_dualgcn.tables.names import is_id_name
from pyg_dualgcn.tables.neighbors import nearest_pairs
from pyg_dualgcn.tables.networks import Network, rename_nodes
from pyg_dualgcn.tables.nodes import (
    Layout,
    descriptions,
    find_layout,
    read_features,
    read_labels,
    wants_split,
)
from pyg_dualgcn.tables.options import Options, as_list
from pyg_dualgcn.tables.splits import is_by_time, read_split, split_positions
from pyg_dualgcn.tables.summary import summary
from pyg_dualgcn.tables.table import Cells, Table, as_cells, joined, listed, positions_in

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

    def graph(self, features: Any, label_files: list[Table]) -> Data:
        """``features`` are a table, a matrix or None."""
        data, options = self.data, self.options
        tables = [features] if isinstance(features, Table) else []
        id_at = self._name_columns([*tables, *label_files], bool(tables))
        if self.network is not None:
            self._read_edges(self.network, id_at)
        self.ids = self._all_ids(id_at)
        data.num_nodes, data.node_ids = len(self.ids), self.ids.tolist()
        for table in tables:
            name_feature_columns(table, as_cells(self.ids))
            self._find_ids(table)
        for file in label_files:
            name_node_columns(
                file, as_cells(self.ids), ["label", *as_list(options.label_column)], None
            )
            self._find_ids(file)

        layout = self._layout(id_at, tables, label_files)
        targets = self._read_labels(layout, label_files)
        own_features = read_features(self.nodes, layout, options, self.notes)
        if options.like is None:
            note_leaks(self.nodes, own_features, targets, self.notes)
        wide = self._read_features(own_features, features, id_at)
        self._read_split(layout, label_files, targets)

        self._set_edges()
        remembered = {name: options.chosen(name) for name in _REMEMBERED}
        if self.edges.others is not None:
            remembered["bipartite"] = True
        data.columns |= {name: value for name, value in remembered.items() if value is not None}

        encoders, became = [*own_features.encoders, *wide.encoders], []
        if options.text_model and not any(each.kind == "embedding" for each in encoders):
            raise ValueError(
                "text_model= has no column of text to encode. Name one with "
                "column_types={NAME: 'text'} when you train, or leave text_model out"
            )
        if options.column_types is not None or options.like is not None:
            became = outcomes(encoders)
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
        return Table(
            "the edges (there is no node table; pass nodes=FILE)",
            [as_cells([])],
            np.empty(0, int),
            ["id"],
        )

    def _name_columns(self, others: list[Table], has_features: bool) -> int:
        """Settles the headers of the edges and the nodes, and returns the position of the ids."""
        nodes, options, columns, ends = self.nodes, self.options, self.data.columns, joined([])
        if self.network is not None:
            edges = self.network.edges
            name_edge_columns(edges, nodes if self.is_given else None, options.edge_header)
            ends = joined(edges.values[at] for at in named_ends(edges, options) or (0, 1, -1))
        if self.is_given:
            named = (options.id_column, options.label_column, options.ignore_columns)
            wanted = [name for each in named for name in as_list(each)]
            name_node_columns(nodes, ends, wanted, options.node_header)
            if not len(nodes):
                raise ValueError(f"{nodes.source} has a header and no nodes")

        is_open = options.id_column is None and nodes.find(options.known("id") or "") is None
        if options.chosen("id_column") is False:
            columns["id_column"] = False
            self._number_rows([nodes, *others] if self.is_given else others, ends)
        elif not self.is_given:
            self._rename_nodes(
                options.known("id") if options.id_column is None else options.id_column, others
            )
        elif (
            is_open
            and self.network is None
            and (options.known("numbered") or (lacks_ids(nodes) and not has_features))
        ):
            self._number_rows([nodes], ends)
        else:
            if is_open:
                use_index(nodes, ends, self.notes)
            id_at = id_position(nodes, options)
            columns["id"] = nodes.columns[id_at]
            return id_at
        return 0

    def _number_rows(self, tables: list[Table], ends: Cells) -> None:
        """Further tables may have ids all the same, as a file of suggestions does."""
        for table in tables:
            if table is not self.nodes:
                name_node_columns(table, ends, ["label"], None)
                if len(table.columns) > 1 and is_id_name(table.columns[0]):
                    continue
            number_rows(table, ends, self.notes)
            self.data.columns["numbered"] = table.index is None
            if not len(self.nodes):  # Nodes with no edges have rows too.
                self.nodes = Table(self.nodes.source, table.values[:1], table.lines, ["id"])

    def _rename_nodes(self, column: str | int | None, others: list[Table]) -> None:
        """By an attribute in the graph's own file."""
        if column is None or self.network is None:
            return
        is_found = self.nodes.find(str(column)) is not None
        is_meant = is_found or (self.options.like is None and not others)
        if is_meant and (position := self.nodes.position("id_column", column)):
            rename_nodes(self.network, position)
            self.data.columns["id"] = self.nodes.columns[0]

    def _find_ids(self, table: Table) -> None:
        """Put the ids of a further table first. They may be those of the second kind of node."""
        column, others, ids = self.options.id_column, self.edges.others, as_cells(self.ids)
        if isinstance(column, str) and (position := table.find(column)):
            table.move_first(position)
        elif table.index is not None and column is None:
            use_index(table, ids, self.notes)
        if others is None or table.columns[0] == self.data.columns["id"] != "id":
            return
        cells = prefixed(as_cells([others[:-1]])[0], table.values[0])
        own = as_cells(self._of_listed_kind(self.ids))
        is_named = table.columns[0].casefold() == others[:-1].casefold()
        theirs = ids.filter(pc.invert(pc.is_in(ids, own)))
        if is_named or _overlap(cells, theirs) > _overlap(table.values[0], own):
            table.replace(0, cells)

    def _read_edges(self, network: Network, id_at: int) -> None:
        nodes, options = self.nodes, self.options
        if self.is_given and network.is_numbered:
            name_positions(network, pd.unique(nodes.texts(id_at)), nodes.source)
        known = nodes.values[id_at] if self.is_given else None
        if network.nodes is not None:  # Its ids are distinct already.
            options = replace(options, bipartite=False)
            # igraph numbers the nodes, and keeps their names in an attribute.
            position = network.nodes.find(nodes.columns[id_at]) if self.is_given else None
            if position and not pc.is_in(network.nodes.values[0], known).true_count:
                rename_nodes(network, position)
        edges = read_edge_table(network.edges, known, self.data.columns["id"], options, self.notes)
        network.edges.values.clear()  # They are the largest thing in memory.
        self.edges = without_float_ids(
            edges._replace(others=edges.others or network.others), nodes.values[id_at]
        )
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

    def _layout(self, id_at: int, others: list[Table], label_files: list[Table]) -> Layout:
        nodes, options = self.nodes, self.options
        if label_files:  # The node table need not have the label's column, nor the split's.
            wanted = as_list(options.label_column)
            wanted = wanted or [label_names(file, options)[0] for file in label_files]
            present = [each for each in wanted if self._has_column(each)]
            options = replace(options, label_column=present or None)
            if not all(map(self._has_column, as_list(options.split_column))):
                options = replace(options, split_column=False)
        if self.network is not None and options.edge_columns:
            others = [*others, self.network.edges]
        is_ordered = self.is_given and not label_files
        return find_layout(nodes, id_at, options, is_ordered, others, self.notes)

    def _has_column(self, column: str | int) -> bool:
        if isinstance(column, int):
            return len(self.nodes.columns) > 1
        return self.nodes.find(column) is not None

    def _read_labels(self, layout: Layout, files: list[Table]) -> Targets:
        table, positions, data = self.nodes, layout.labels, self.data
        if files:
            columns = {table.columns[position]: table.texts(position) for position in positions}
            if not columns:
                columns = dict.fromkeys(label_names(files[0], self.options), np.empty(0, object))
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

    def _read_features(self, own: Features, table: Any, id_at: int) -> Features:
        """Sets ``x``, and returns what a wide table of features became."""
        data, options, size = self.data, self.options, len(self.ids)
        rows = np.where(np.arange(size) < len(self.nodes), np.arange(size), -1)
        blocks = [feature_tables.in_rows(each, rows) for each in feature_tables.grouped(own.blocks)]
        wide, names = Features([], [], []), list[str]()
        if table is None and (options.known("sparse") or options.known("wide")):
            raise ValueError("The model was trained with a table of features. Pass features=FILE")
        if table is not None and not isinstance(table, Table):
            listed_ids = self.nodes.texts(id_at)
            names, matrix = feature_tables.read_matrix(table, self.ids, listed_ids, options)
            blocks.append(matrix)
        elif table is not None and feature_tables.is_wide(table, options):
            wide = feature_tables.read_wide(table, self.ids, options, self.notes)
            data.columns["wide"] = list(map(describe, wide.encoders))
        elif table is not None:
            names, matrix = feature_tables.read_long(table, self.ids, options, self.notes)
            blocks.append(matrix)
        data.x = feature_tables.feature_matrix([*blocks, *wide.blocks])
        if data.x is None and options.like is not None and "is_graph" not in options.like:
            data.x = feature_tables.known_one_hot(self.ids, options.like["node_ids"])
        encoders = [*own.encoders, *wide.encoders]
        data.columns |= {
            "features": list(map(describe, own.encoders)),
            "names": [name for encoder in encoders for name in encoder.output_names()],
            "sparse": names,
        }
        return wide

    def _read_split(self, layout: Layout, files: list[Table], targets: Targets) -> None:
        """From the node table, or else from the first file of labels."""
        table, positions, rows = self.nodes, layout.split, np.arange(len(self.nodes))
        if not positions and files and wants_split(self.options):
            table, rows = files[0], rows_of(files[0], self.ids)
            positions = split_positions(table, self.options.split_column, {0})
        if not positions:
            return
        roles, is_known = np.full(len(self.ids), -1), targets.is_known
        roles[rows] = read_split(table, positions, is_known[rows], self.options)
        for role, name in enumerate(("train_mask", "val_mask", "test_mask")):
            mask = (roles == role) & (is_known if layout.labels or files else True)
            if mask.any() or role == 0:
                self.data[name] = torch.from_numpy(mask)
        self.data.columns["split"] = [table.columns[position] for position in positions]
        if self.edges.times and is_by_time(table, positions):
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
            is_older = options.like is not None and not options.known("approximate")
            data.columns["approximate"] = not is_older  # Earlier models keep their exact edges.
            pairs = nearest_pairs(data.x, options.chosen("knn"), exact=is_older)
        directed = bool(options.chosen("directed"))
        data.columns |= {"weight": edges.weight_column, "directed": directed}
        directed &= self.network is None or not self.network.is_undirected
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


def _overlap(cells: Cells, ids: Cells) -> float:
    shared: int = pc.is_in(ids, cells).true_count
    return shared / (len(cells.unique()) + len(ids) - shared)
