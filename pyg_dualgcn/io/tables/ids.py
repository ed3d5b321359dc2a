"""The ids of a node table, and how they meet those of the edges."""

import numpy as np
import pyarrow.compute as pc

from pyg_dualgcn._backend.aliases import Array
from pyg_dualgcn._backend.messages import argument, doubt
from pyg_dualgcn.io.tables.edges import GRAPH_COLUMN, prefixed
from pyg_dualgcn.io.tables.formats.frames import cells_of
from pyg_dualgcn.io.tables.keys import Keys, check_unrounded, loosely
from pyg_dualgcn.io.tables.names import is_id_name
from pyg_dualgcn.io.tables.numbers import MISSING, looks_numeric
from pyg_dualgcn.io.tables.options import Options
from pyg_dualgcn.io.tables.table import (
    Cells,
    Table,
    as_cells,
    as_numpy,
    equals,
    factorized,
    first_row,
    listed,
    matches,
    positions_in,
)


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
            raise ValueError(f"{nodes.source} needs a column of ids beside its graph_column")
        graphs = nodes.filled(graph_at, "graph")
        nodes.replace(position, prefixed(graphs, nodes.filled(position, "id")))
    return position


def number_rows(table: Table, ends: Cells, notes: list[str]) -> None:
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
    has_zero, has_last = (equals(ends, str(number)).any() for number in (0, len(table)))
    if len(ends) and not has_zero and not has_last:
        notes.append(
            f"The rows of {table.source} were numbered from 1, since no edge has node 0. If they "
            f"count from 0, add a column of ids"
        )
    numbers = (table.lines if is_frame else np.arange(len(table))) + (len(ends) and not has_zero)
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
        remedy = (
            "Some of its ids differ only in case or zeros, so the edges must spell them exactly"
        )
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
    if not any(
        equals(cells[1:], cell).any() for cell, cells in zip(first, nodes.values, strict=True)
    ):
        as_header = {} if nodes.has_header else {"node_header": True}
        doubt(
            nodes.locate(0, f"{first[id_at]!r} has no edges, and may be a heading."),
            {
                "If it is a node": {"node_header": nodes.has_header},
                "If it is the header, delete any rows above it": as_header,
            },
        )
