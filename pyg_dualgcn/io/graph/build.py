"""From tables whose ids are matched to ``Data``."""

from collections import defaultdict
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch_geometric.data import Data

from pyg_dualgcn._backend.messages import argument, decided, doubt
from pyg_dualgcn.io.graph import features as feature_tables
from pyg_dualgcn.io.graph.edges import edge_tensors, separate_edges
from pyg_dualgcn.io.graph.knn import nearest_pairs
from pyg_dualgcn.io.graph.node_columns import (
    NodeLayout,
    encode_nodes,
    find_node_columns,
    wants_split,
)
from pyg_dualgcn.io.graph.node_ids import IdMatcher
from pyg_dualgcn.io.tables.column_names import ends_with
from pyg_dualgcn.io.tables.columns import (
    Features,
    check_text_model,
    descriptions,
    feature_matrix,
    grouped,
)
from pyg_dualgcn.io.tables.encoders.base import Encoder
from pyg_dualgcn.io.tables.labels import Targets
from pyg_dualgcn.io.tables.leaks import LeakCheck
from pyg_dualgcn.io.tables.options import as_list
from pyg_dualgcn.io.tables.splits import (
    check_no_split,
    is_by_time,
    ranks_of,
    set_entity,
    set_masks,
    split_positions,
)
from pyg_dualgcn.io.tables.table import Table, as_cells, factorized, listed, positions_in
from pyg_dualgcn.io.tables.targets import label_names, rows_of, set_labels

_REMEMBERED = ("graph_column", "bipartite", "knn", "unlabelled", "first_id")


class GraphBuilder(IdMatcher):
    """Each step uses what the earlier ones found."""

    def graph(self, features: Any, label_files: list[Table]) -> Data:
        """``features`` are a table, a matrix or None."""
        table = features if isinstance(features, Table) else None
        self._match(table, label_files)
        data, nodes, options = self.data, self.nodes, self.options
        layout = self._layout(as_list(table), label_files)
        targets = self._read_labels(layout, label_files)
        known = options.known("features")
        own = encode_nodes(nodes, layout.features, known, options)
        wide = self._read_features(own, features)
        if wants_split(options) or options.like is None:
            self._check_leaks(own, targets, self._find_entity(layout, targets))
            self._read_split(layout, label_files, targets, table if "wide" in self.schema else None)

        self._set_edges()
        remembered = {name: options.chosen(name) for name in _REMEMBERED}
        if self.edges.others is not None:
            remembered["bipartite"] = True
        data.columns |= {name: value for name, value in remembered.items() if value is not None}

        encoders, became = [*own.encoders, *wide.encoders], []
        check_text_model(options, own.schema + wide.schema)
        if texts := descriptions(nodes, own):
            data.node_texts = texts + [""] * (len(self.ids) - len(texts))
        elif table is not None and data.x is not None:
            data.node_texts = feature_tables.first_cells(table, wide, self.ids)
        if options.column_types is not None or options.like is not None:
            became = _outcomes(encoders)
        became += [f"edge column {each}" for each in _outcomes(self.edges.columns.encoders)]
        ignored = [nodes.columns[at] for at in layout.ignored]
        drawn = [name for name in ignored if nodes.types.get(name) == "drawing"]
        left_out = [*drawn, *own.left_out, *wide.left_out, *self.edges.columns.left_out]
        data.summary = _summary(data, targets, became, left_out)
        return data

    def _layout(self, others: list[Table], label_files: list[Table]) -> NodeLayout:
        nodes, options = self.nodes, self.options
        if label_files:  # The node table need not have the label's column, nor the split's.
            wanted = as_list(options.label_column)
            wanted = wanted or [label_names(file, options)[0] for file in label_files]
            present = [each for each in wanted if self._has_column(each)]
            options = replace(options, label_column=present or None)
            if not all(map(self._has_column, as_list(options.split_column))):
                options = replace(options, split_column=False)
        if self.network is not None and as_list(options.edge_columns):
            others = [*others, self.network.edges]
        is_ordered = self.is_given and not label_files
        return find_node_columns(nodes, self.id_at, options, is_ordered, others)

    def _has_column(self, column: str | int) -> bool:
        if isinstance(column, int):
            return len(self.nodes.columns) > 1
        return self.nodes.find(column) is not None

    def _read_labels(self, layout: NodeLayout, files: list[Table]) -> Targets:
        nodes, data = self.nodes, self.data
        columns: dict[str, int | None] = {nodes.columns[at]: at for at in layout.labels}
        if files and not columns:
            columns = dict.fromkeys(label_names(files[0], self.options))
        targets = set_labels(data, nodes, columns, files, self.options)
        self.schema["label"] = list(columns) if len(columns) > 1 else next(iter(columns), None)
        if targets.task != "classification":
            self.schema["task"] = targets.task
        return targets

    def _read_features(self, own: Features, table: Any) -> Features:
        """Sets ``x``, and returns what a wide table of features became."""
        data, options, size = self.data, self.options, len(self.ids)
        rows = np.where(np.arange(size) < len(self.nodes), np.arange(size), -1)
        blocks = [feature_tables.in_rows(each, rows) for each in grouped(own.blocks)]
        wide, names = Features([], [], []), list[str]()
        if table is None and (options.known("sparse") or options.known("wide")):
            raise ValueError(f"The model was trained with {argument('features')}. Pass them too")
        if table is not None and not isinstance(table, Table):
            listed_ids = self.nodes.texts(self.id_at)
            names, matrix = feature_tables.read_matrix(table, self.ids, listed_ids, options)
            blocks.append(matrix)
        elif table is not None and feature_tables.is_wide(table, options):
            wide = feature_tables.read_wide(table, self.ids, options)
            self.schema["wide"] = wide.schema
        elif table is not None:
            names, matrix = feature_tables.read_long(table, self.ids, options)
            blocks.append(matrix)
        data.x = feature_matrix([*blocks, *wide.blocks])
        if data.x is None and options.like is not None and "is_graph" not in options.like:
            data.x = feature_tables.known_one_hot(self.ids, options.like["node_ids"])
        self.schema |= {"features": own.schema, "names": own.names + wide.names, "sparse": names}
        return wide

    def _find_entity(self, layout: NodeLayout, targets: Targets) -> str | None:
        """A column such as ``patient_id`` may say that several nodes are about one thing."""
        nodes, things = self.nodes, {}
        for at in [*layout.features, *layout.ignored]:
            if ends_with(nodes.columns[at], {"id", "key", "uuid"}):
                codes, texts = factorized(nodes.values[at])
                ranks = np.where(texts == "", -1, ranks_of([as_cells(texts)]))[codes]
                things[nodes.columns[at]] = np.append(
                    ranks, [-1] * (len(self.ids) - len(ranks))
                ).astype(int)
        self.ranks = ranks_of([as_cells(self.ids)])
        is_timed = bool(layout.split) and is_by_time(nodes, layout.split)
        if name := set_entity(self.data, self.ranks, things, targets, is_timed):
            decided(f"a split that is drawn keeps the nodes of one {name!r} together")
        return name

    def _check_leaks(self, own: Features, targets: Targets, entity: str | None) -> None:
        nodes = self.nodes
        check = LeakCheck(targets, self.ranks[: len(nodes)].argsort(), self.options, False)
        for encoder, block in zip(own.encoders, own.blocks, strict=True):
            if self.options.like is None and encoder.name != entity:
                cells = nodes.values[nodes.position("name", encoder.name)]
                check.column(encoder.name, cells, encoder, block, check.rows)

    def _read_split(
        self, layout: NodeLayout, files: list[Table], targets: Targets, features: Table | None
    ) -> None:
        """From the node table, or else from the first file of labels."""
        data, options = self.data, self.options
        table, positions, rows = self.nodes, layout.split, np.arange(len(self.nodes))
        if not positions and files and wants_split(options):
            table, rows = files[0], rows_of(files[0], data.node_ids)
            positions = split_positions(table, options.split_column, {0})
        is_timed = bool(positions) and is_by_time(table, positions)
        if options.horizon is not None and not is_timed:
            raise ValueError(f"{argument('horizon')} needs dates as {argument('split_column')}")
        if positions:
            self.schema["split"] = set_masks(data, table, positions, rows, targets, options)
        elif features is not None:
            check_no_split(
                features, options, {*features.columns} - {*as_list(options.ignore_columns)}
            )
        dated = [name for name in self.edges.times if not options.is_known_in_advance(name)]
        if is_timed and dated:
            hiding = f"read_tables with {argument('time_columns')}"
            doubt(
                f"The split is by date, and the edges have dates in {listed(dated)}, so training "
                f"would see edges from the future.",
                {
                    f"To hide them, read the same files as linked tables: {hiding}": {},
                    "If all edges are known before any label": {"known_in_advance": dated},
                },
            )

    def _set_edges(self) -> None:
        data, options, edges = self.data, self.options, self.edges
        pairs = positions_in(self.ids, edges.ids)[edges.pairs]
        if self.network is None:
            is_older = options.like is not None and not options.known("approximate")
            self.schema["approximate"] = not is_older  # Earlier models keep their exact edges.
            pairs = nearest_pairs(data.x, options.chosen("knn"), exact=is_older)
        directed = bool(options.chosen("directed"))
        self.schema |= {"weight": edges.weight_column, "directed": directed}
        if edges.ends:
            self.schema["ends"] = edges.ends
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
            self.schema["edge_columns"] = edges.columns.schema
            self.schema["edge_names"] = edges.columns.names


def _outcomes(encoders: list[Encoder]) -> list[str]:
    names = defaultdict(list)
    for encoder in encoders:
        names[encoder.outcome()].append(encoder.name)
    return [f"{listed(columns)} as {outcome}" for outcome, columns in names.items()]


def _summary(data: Data, targets: Targets, became: list[str], left_out: list[str]) -> str:
    """What was read, in one line."""
    columns, (source, target) = data.columns, data.edge_index
    edges = f"{int((source <= target).sum()):,} undirected edges"
    if columns["directed"]:
        edges = f"{len(source):,} directed edges"
    if columns["weight"] is not None:
        edges += f" weighted by column {columns['weight']!r}"
    has_features = columns["names"] or columns["sparse"]
    features = f"{data.x.size(1):,} features" if has_features else "one-hot features"
    labels = "no labels" if columns["label"] is None else _label_counts(targets, columns["label"])
    parts = [f"{data.num_nodes:,} nodes, {edges}, {features}, {labels}", *became]
    if "split" in columns:
        roles = (role for role in ("train", "val", "test") if f"{role}_mask" in data)
        sizes = ", ".join(f"{int(data[f'{role}_mask'].sum()):,} {role}" for role in roles)
        parts.append(f"split by {listed(columns['split'])} into {sizes}")
    if left_out:
        parts.append(f"left out {listed(left_out)}")
    return "; ".join(parts)


def _label_counts(targets: Targets, label: str | list[str]) -> str:
    count, size = targets.is_known.sum(), len(targets.names)
    content = {
        "classification": f"{count:,} labels of {size} classes",
        "multilabel": f"{count:,} nodes with any of {size} labels",
        "regression": f"{count:,} nodes with amounts",
    }
    source = f"columns {listed(label)}" if isinstance(label, list) else f"column {label!r}"
    return f"{content[targets.task]} from {source}"
