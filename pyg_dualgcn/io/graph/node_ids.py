"""Finding the ids in every table, and from them the list of nodes."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow.compute as pc
from torch_geometric.data import Data

from pyg_dualgcn._backend.aliases import Array
from pyg_dualgcn._backend.messages import argument, doubt, noted
from pyg_dualgcn.io.graph.edge_ends import GRAPH_COLUMN, named_ends, prefixed
from pyg_dualgcn.io.graph.edges import Edges, read_edge_table, spelt_as_nodes
from pyg_dualgcn.io.tables.column_names import is_id_name
from pyg_dualgcn.io.tables.columns import Features
from pyg_dualgcn.io.tables.formats.frames import cells_of
from pyg_dualgcn.io.tables.formats.graphs import Network, rename_nodes
from pyg_dualgcn.io.tables.formats.headers import (
    name_edge_columns,
    name_feature_columns,
    name_node_columns,
)
from pyg_dualgcn.io.tables.formats.matrices import name_positions
from pyg_dualgcn.io.tables.keys import Keys, check_unrounded, loosely
from pyg_dualgcn.io.tables.numbers import MISSING, looks_numeric
from pyg_dualgcn.io.tables.options import Options, as_list
from pyg_dualgcn.io.tables.schema import GraphSchema
from pyg_dualgcn.io.tables.table import (
    Cells,
    Table,
    as_cells,
    as_numpy,
    equals,
    factorized,
    first_row,
    joined,
    listed,
    matches,
    positions_in,
)


class IdMatcher:
    """Names the tables' columns in place."""

    def __init__(self, network: Network | None, nodes: Table | None, options: Options) -> None:
        self.network, self.options = network, options
        self.schema: GraphSchema = {"id": None}
        self.data = Data(columns=self.schema)
        self.is_given = nodes is not None
        self.nodes = nodes if nodes is not None else self._own_nodes()
        no_pairs, no_ids = np.empty((0, 2), int), np.empty(0, object)
        self.edges = Edges(no_pairs, no_ids, None, None, Features([], [], []), [])

    def _match(self, features: Table | None, label_files: list[Table]) -> None:
        network, options = self.network, self.options
        self.id_at = self._name_columns([*as_list(features), *label_files], features is not None)
        if network is not None:
            self._read_edges(network, self.id_at)
        self.ids = self._all_ids(self.id_at)
        self.data.num_nodes, self.data.node_ids = len(self.ids), self.ids.tolist()
        if features is not None:
            name_feature_columns(features, as_cells(self.ids))
            self._find_ids(features, is_whole=True)
        for file in label_files:
            wanted = ["label", *as_list(options.label_column)]
            name_node_columns(file, as_cells(self.ids), wanted, None)
            self._find_ids(file, is_whole=False)

    def _own_nodes(self) -> Table:
        """Those of a graph file, or an empty table."""
        if self.network is not None and self.network.nodes is not None:
            return self.network.nodes
        if names := [each["name"] for each in self.options.known("features") or []]:
            raise ValueError(f"The model needs a node table with {listed(names)}")
        source = f"the edges (there is no node table; pass {argument('nodes')})"
        return Table(source, [as_cells([])], np.empty(0, int), ["id"])

    def _name_columns(self, others: list[Table], has_features: bool) -> int:
        """Settles the headers of the edges and the nodes, and returns the position of the ids."""
        nodes, options, columns, ends = self.nodes, self.options, self.schema, joined([])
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

        first = options.chosen("first_id")
        is_open = options.id_column is None and nodes.find(options.known("id") or "") is None
        if options.chosen("id_column") is False:
            columns["id_column"] = False
            self._number_rows([nodes, *others] if self.is_given else others, ends, first)
            return 0
        if not self.is_given:
            self._rename_nodes(others)
            return 0
        if is_open and (position := id_named_elsewhere(nodes, ends)):
            self.options = replace(options, id_column=nodes.columns[position])
        elif is_open and self.network is None and self._lacks_ids(has_features):
            self._number_rows([nodes], ends, first)
            return 0
        elif is_open:
            use_index(nodes, ends)
        id_at = id_position(nodes, self.options)
        columns["id"] = nodes.columns[id_at]
        return id_at

    def _number_rows(self, tables: list[Table], ends: Cells, first: int | None) -> None:
        """Further tables may have ids all the same, as a file of suggestions does."""
        for table in tables:
            if table is not self.nodes:
                name_node_columns(table, ends, ["label"], None)
                if len(table.columns) > 1 and is_id_name(table.columns[0]):
                    continue
            number_rows(table, ends, first)
            self.schema["numbered"] = table.index is None
            if not len(self.nodes):  # Nodes with no edges have rows too.
                self.nodes = Table(table.source, table.values[:1], table.lines, ["id"])
            if table.index is None and len(table) != len(self.nodes):
                raise ValueError(
                    f"{table.source} has {len(table):,} rows and {self.nodes.source} has "
                    f"{len(self.nodes):,}. Without ids, each table needs a row for every node"
                )

    def _lacks_ids(self, has_features: bool) -> bool:
        return bool(self.options.known("numbered")) or (not has_features and lacks_ids(self.nodes))

    def _rename_nodes(self, others: list[Table]) -> None:
        """By an attribute in the graph's own file."""
        column = self.options.id_column or self.options.known("id")
        if column is None or self.network is None:
            return
        is_found = self.nodes.find(str(column)) is not None
        is_meant = is_found or (self.options.like is None and not others)
        if is_meant and (position := self.nodes.position("id_column", column)):
            rename_nodes(self.network, position)
            self.schema["id"] = self.nodes.columns[0]

    def _find_ids(self, table: Table, is_whole: bool) -> None:
        """Put a further table's ids first. They may be those of the second kind of node, as their
        heading tells or, if it ``is_whole`` and lists all nodes of a kind, as they do."""
        column, others, ids = self.options.id_column, self.edges.others, as_cells(self.ids)
        if isinstance(column, str) and (position := table.find(column)):
            table.move_first(position)
        elif table.index is not None and column is None:
            use_index(table, ids)
        if others is None or table.columns[0] == self.schema["id"] != "id":
            return
        cells = prefixed(as_cells([others[:-1]])[0], table.values[0])
        own = self._of_listed_kind(self.ids)
        lists_own = pc.is_in(as_cells(own), table.values[0]).false_count == 0
        lists_others = pc.is_in(ids, cells).true_count == len(ids) - len(own)
        is_named = table.columns[0].casefold() == others[:-1].casefold()
        if is_named or (is_whole and lists_others and not lists_own):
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
        edges = read_edge_table(network.edges, known, self.schema["id"], options)
        if (kind := network.edges.find("type")) is not None:  # As Gephi states it.
            network.is_undirected |= bool(equals(network.edges.values[kind], "Undirected").all())
        network.edges.values.clear()  # They are the largest thing in memory.
        edges = edges._replace(others=edges.others or network.others)
        self.edges = spelt_as_nodes(edges, nodes.values[id_at])
        if not self.is_given:
            return
        linked, own = self._of_listed_kind(self.edges.ids), network.nodes
        check_ids_match(nodes, id_at, linked, options.id_column is None)
        if options.node_header is None and nodes.widths is not None:
            check_first_node(nodes, id_at, linked)
        if own and (names := [n for n in own.columns[1:] if own.types.get(n) != "drawing"]):
            noted(
                f"The node attributes {listed(names)} of {own.source} were left out, since there "
                f"is a node table"
            )

    def _of_listed_kind(self, ids: Array) -> Array:
        others = self.edges.others
        return ids if others is None else ids[[others not in text for text in ids]]

    def _all_ids(self, id_at: int) -> Array:
        drop_repeats(self.nodes, id_at)
        own, linked = self.nodes.texts(id_at), self.edges.ids
        if self.network is not None and self.network.nodes is not None:
            is_new = Keys(self.nodes.values[id_at]).find(self.network.nodes.values[0]) < 0
            linked = pd.unique(np.concatenate([linked, self.network.nodes.texts(0)[is_new]]))
        unlisted = linked[positions_in(own, linked) < 0]
        if self.network and self.is_given and len(unexpected := self._of_listed_kind(unlisted)):
            noted(
                f"{len(unexpected):,} ids in {self.network.edges.source} are not in "
                f"{self.nodes.source}, and became unlabelled nodes with no features: "
                f"{listed(unexpected, 3)}"
            )
        return np.concatenate([own, unlisted])


def id_position(nodes: Table, options: Options, is_main: bool = True) -> int:
    """With a ``graph_column``, this also puts each node's graph before its id."""
    graph_column = options.chosen("graph_column")
    graph_at = None if graph_column is None else nodes.position("graph_column", graph_column)
    position = nodes.find(options.known("id") or "") or int(graph_at == 0)
    if options.id_column is not None and options.id_column is not False and is_main:
        position = nodes.position("id_column", options.id_column)
    elif isinstance(options.id_column, str):
        position = nodes.find(options.id_column) or position
    if position < len(nodes.columns):
        check_unrounded(nodes, position)
    if graph_at is not None:
        if position in (graph_at, len(nodes.columns)):
            raise ValueError(f"{nodes.source} needs a column of ids beside that of the graphs")
        graphs = nodes.filled(graph_at, "graph")
        nodes.replace(position, prefixed(graphs, nodes.filled(position, "id")))
    return position


def number_rows(table: Table, ends: Cells, first: int | None) -> None:
    """Give ids to a table that has none: a DataFrame's index, or numbers as the edges count."""
    if table.index is not None:
        table.prepend("index", cells_of(table.index).take(table.lines))
        return
    is_frame = table.widths is None  # Its lines are its rows, the empty ones included.
    # Empty rows were skipped, and in a single column they are missing values.
    lines = np.append(table.lines[0] - 1 if table.has_header else 0, table.lines)
    row = first_row(np.diff(lines) > 1)
    if len(table.columns) == 1 and not is_frame and row is not None:
        raise table.error(row, "an empty row is above, so the rows cannot be counted. Add ids")
    if first is None:
        has_zero, has_last = (equals(ends, str(number)).any() for number in (0, len(table)))
        first = int(len(ends) > 0 and not has_zero)
        if first and not has_last:
            doubt(
                f"No edge has node 0 or node {len(table)}, so the rows may count from 0 or from 1.",
                {"As in OGB files": {"first_id": 0}, "As in TU files": {"first_id": 1}},
            )
    numbers = (table.lines if is_frame else np.arange(len(table))) + first
    table.prepend("row", as_cells(map(str, numbers)))


def lacks_ids(nodes: Table) -> bool:
    """Whether the first column holds sentences, measurements or categories. With no edges,
    nothing else can tell."""
    cells = nodes.values[0]
    if is_id_name(nodes.columns[0]):
        return False
    is_feature = matches(cells, r"(?s)-?\d*[.,]\d+|\[.*|(\S+\s+){3}.*|.{60}.*").mean() > 0.5
    is_only_feature = len(nodes.columns) <= 2 and matches(cells, ".* .*").mean() > 0.5
    return bool(is_feature or is_only_feature) or len(cells.unique()) < 0.9 * len(cells)


def id_named_elsewhere(nodes: Table, ends: Cells) -> int | None:
    """The position of a column named ``id``, if the first column cannot hold the ids."""
    if not (position := nodes.find("id")):
        return None
    if not len(ends):
        return position if lacks_ids(nodes) else None
    first, named = (Keys(nodes.values[at]).count(ends) for at in (0, position))
    return position if named and not first else None


def use_index(table: Table, ids: Cells) -> None:
    """Make a DataFrame's unnamed index its first column, if no column has as many ``ids``."""
    if table.index is None:
        return
    index = cells_of(table.index).take(table.lines)
    own, *columns = (
        pc.is_in(each.unique(), ids).true_count for each in [index, *table.values[:100]]
    )
    is_named = is_id_name(table.columns[0])
    # After rows were sorted or filtered, their old numbers may be node ids by chance.
    if own > max(columns) and not (is_named and matches(index, r"\d+").all()):
        table.prepend("index", index)
    elif own >= columns[0] > 0 and not is_named and not index.equals(table.values[0]):
        doubt(
            f"Both the index and column {table.columns[0]!r} of {table.source} hold node ids.",
            {"For the index": {"id_column": False}, "Or": {"id_column": table.columns[0]}},
        )


def drop_repeats(nodes: Table, id_at: int) -> None:
    """A row that repeats another counts once. Rows that disagree about an id are refused."""
    codes, ids = factorized(nodes.filled(id_at, "id"))
    if len(ids) == len(codes):
        return
    _, first = np.unique(codes, return_index=True)
    repeats = np.flatnonzero(first[codes] != np.arange(len(codes)))
    differs = np.zeros(len(repeats), bool)
    for cells in nodes.values:
        differs |= as_numpy(pc.not_equal(cells.take(repeats), cells.take(first[codes[repeats]])))
    if differs.any():
        row = repeats[differs][0]
        remedy = (
            f"Keep one of the rows or, if the ids are not in column {nodes.columns[id_at]!r}, "
            f"name theirs with {argument('id_column')}. If the rows have none, pass "
            f"{argument('id_column', False)}"
        )
        graphs = list(filter(GRAPH_COLUMN.fullmatch, nodes.columns))
        if graphs or len(repeats) >= len(ids):
            remedy += (
                f". If they start again in each graph, pass {argument('graph_column', *graphs[:1])}"
            )
        raise nodes.error(
            row,
            f"the id {ids[codes[row]]!r} is also on {nodes.unit} "
            f"{nodes.lines[first[codes[row]]]}, with other values. {remedy}",
        )
    nodes.keep_rows(first)


def check_ids_match(nodes: Table, id_at: int, edge_ids: Array, by_default: bool) -> None:
    """Some ends may be missing from the node table, but not because it was misread."""
    absent = edge_ids[positions_in(nodes.texts(id_at), edge_ids) < 0]
    if not len(absent):
        return
    own, remedy = 1 - len(absent) / len(edge_ids), None
    alike = pc.is_in(loosely(as_cells(absent)), loosely(nodes.values[id_at])).true_count
    if 2 * alike > len(absent):
        remedy = "Some ids differ only in case or zeros, so the edges must spell them exactly"
    elif not own:
        remedy = "Give both tables the same ids"
        if by_default and not is_id_name(nodes.columns[id_at]):
            remedy += f" or, if they are the rows' numbers, pass {argument('id_column', False)}"
    elif blanks := [text for text in absent if text.casefold() in MISSING | {"unknown"}]:
        remedy = f"Delete the edges of {blanks[0]!r} or, if that is a node, give it a row"
    if own <= 0.5 and (by_default or not own):
        counts = [Keys(cells).count(as_cells(edge_ids)) for cells in nodes.values[:100]]
        if max(counts) > 0.9 * len(edge_ids):
            name = nodes.columns[np.argmax(counts)]
            remedy = f"Column {name!r} has them: pass {argument('id_column', name)}"
    if remedy is not None:
        raise ValueError(
            f"Only {np.floor(100 * own):.0f}% of the edges' ids are in column "
            f"{nodes.columns[id_at]!r} of {nodes.source}. It lacks {listed(absent, 2)}, and has "
            f"{listed(nodes.head[:2, id_at])}. {remedy}"
        )


def check_first_node(nodes: Table, id_at: int, edge_ids: Array) -> None:
    """A header that was not recognised looks like a node with no edges and values of its own."""
    if is_id_name(nodes.columns[id_at]) or len(nodes.columns) < 2:
        return
    first = nodes.head[0]
    if first[id_at] in edge_ids or not first.all() or any(map(looks_numeric, first)):
        return
    columns = zip(first, nodes.values, strict=True)
    if not any(equals(cells[1:], cell).any() for cell, cells in columns):
        as_header = {} if nodes.has_header else {"node_header": True}
        doubt(
            nodes.locate(0, f"{first[id_at]!r} has no edges, and may be a heading."),
            {
                "If it is a node": {"node_header": nodes.has_header},
                "If it is the header, delete any rows above it": as_header,
            },
        )
