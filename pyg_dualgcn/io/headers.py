"""Telling a header from a first row of data, and finding the columns that hold ids."""

import re
from collections.abc import Sequence

import numpy as np

from pyg_dualgcn.io.numbers import looks_numeric
from pyg_dualgcn.io.table import Table
from pyg_dualgcn.ops.jit import Array

_ENDS = [("source", "target"), ("from", "to"), ("src", "dst")]
_HEADING = re.compile(
    r"(source|target|from|to|src|dst|dest|head|tail|start|end|citing|cited|id|node|vertex|name)"
    r"[ _]?(node|id|nodeid)?|(id|node|vertex)[ _]?[12ab]",
    re.IGNORECASE,
)
_SAMPLE = 1000


def name_edge_columns(edges: Table, nodes: Table | None, header: bool | None) -> tuple[int, int]:
    """Settle the header, and return the positions of the source and the target."""

    def ends_of(row: int) -> list[str]:
        return [cell for cell in edges.cells[row] if cell][:2]

    def is_named(row: int) -> bool:
        ends = ends_of(row)
        if len(ends) < 2 or not all(map(_HEADING.fullmatch, ends)):
            return False
        # Nodes can be called "start" and "end" too, and then they have other edges.
        others = edges.cells[(edges.cells != edges.cells[row]).any(1)]
        return row == 0 or not any(_occurs(end, others) for end in ends)

    def is_data(row: int) -> bool:
        ends = ends_of(row)
        if len(ends) < 2:
            return False
        if all(map(looks_numeric, ends)) or _follows_full_row(edges, row):
            return True
        others = [edges.cells[row + 1 :], *([] if nodes is None else [_body(nodes)])]
        if any(_occurs(end, *others) for end in ends):
            return not _heads_numbers(edges, row, every=True)
        if nodes is None and header is None and not _heads_numbers(edges, row, every=False):
            raise edges.error(
                row,
                f"{ends} may be a header or an edge. Say which, with edge_header=True or "
                f"edge_header=False",
            )
        return False

    edges.take_header(is_named, is_data, header)
    _drop_row_numbers(edges, len(edges.columns) > 2)
    if len(edges.columns) < 2:
        raise ValueError(
            f"{edges.source} has one column, and an edge needs two. If the columns are set apart "
            f"by an unusual character, name it, as in separator=':'"
        )
    for names in _ENDS:
        source, target = map(edges.find, names)
        if source is not None and target is not None:
            return source, target
    return 0, 1


def name_node_columns(
    nodes: Table, ids: Array, wanted: Sequence[object], header: bool | None
) -> None:
    """``ids`` are those among the edges, and ``wanted`` the columns that options name."""
    names = {name.casefold() for name in wanted if isinstance(name, str) and not name.isdigit()}

    def is_named(row: int) -> bool:
        cells = [cell for cell in nodes.cells[row] if cell]
        if len(cells) < min(2, nodes.cells.shape[1]) or _occurs(cells[0], ids):
            return False
        if row and _occurs(nodes.cells[0, 0], ids):
            return False
        return bool(_HEADING.fullmatch(cells[0]) or names & {cell.casefold() for cell in cells})

    def is_data(row: int) -> bool:
        cells, below = nodes.cells[row], nodes.cells[row + 1 : row + _SAMPLE]
        if _heads_numbers(nodes, row, every=True):
            return False
        if _occurs(cells[0], ids) or looks_numeric(cells[0]) or _follows_full_row(nodes, row):
            return True
        # Values recur in their columns, and names do not.
        alike = any(
            looks_numeric(cell) or _occurs(cell, column)
            for cell, column in zip(cells, below.T, strict=True)
        )
        return alike and not _heads_numbers(nodes, row, every=False)

    nodes.take_header(is_named, is_data, header)
    _drop_row_numbers(nodes, nodes.find("id", "node", "node_id", *names) == 1)
    for position, name in enumerate(nodes.columns):
        nodes.columns[position] = name or str(position)
    if len(set(nodes.columns)) < len(nodes.columns):
        twice = next(name for name in nodes.columns if nodes.columns.count(name) > 1)
        raise ValueError(f"{nodes.source} has two columns named {twice!r}. Rename one")


def name_feature_columns(features: Table, ids: Array) -> None:
    def is_data(row: int) -> bool:
        cells = [cell for cell in features.cells[row] if cell]
        return len(cells) > 1 and (looks_numeric(cells[-1]) or _occurs(cells[0], ids))

    features.take_header(lambda row: False, is_data, None)
    _drop_row_numbers(features, len(features.columns) > 2)
    if len(features.columns) not in (2, 3):
        raise ValueError(
            f"{features.source} must have the columns node, feature and value, or only the first "
            f"two (got {len(features.columns)}). Put a column for each feature in the node table"
        )


def _body(table: Table) -> Array:
    return table.cells if table.names is not None else table.cells[1:]


def _occurs(cell: str, *blocks: Array) -> bool:
    return bool(cell) and any((block == cell).any() for block in blocks)


def _follows_full_row(table: Table, row: int) -> bool:
    """What comes after a header is data, unless it looks much like a header itself."""
    full = row > 0 and (table.cells[row - 1] != "").sum() > 1
    return bool(full) and not _heads_numbers(table, row, every=False)


def _heads_numbers(table: Table, row: int, every: bool) -> bool:
    """Whether the row has a word above some column of numbers, or above every one of several."""
    below = table.cells[row + 1 : row + 50]
    words = []
    for cell, column in zip(table.cells[row, :200], below.T, strict=False):
        values = column[column != ""]
        if len(values) and all(map(looks_numeric, values)):
            words.append(bool(cell) and not looks_numeric(cell))
    return len(words) > 1 and all(words) if every else any(words)


def _drop_row_numbers(table: Table, spare: bool) -> None:
    """pandas and R write their row numbers as a first column with no name."""
    if spare and table.columns[0] in ("", "Unnamed: 0"):
        numbers = table.cells[:, 0]
        if np.all([cell.isdigit() for cell in numbers]):
            table.keep_columns([position > 0 for position in range(len(table.columns))])
