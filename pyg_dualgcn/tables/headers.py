"""Telling a header from a first row of data, and finding the columns that hold ids."""

import re
from collections.abc import Sequence

import numpy as np

from pyg_dualgcn.aliases import Array
from pyg_dualgcn.tables.numbers import looks_numeric
from pyg_dualgcn.tables.table import Table, listed

_ENDS = [
    ("source", "target"),
    ("from", "to"),
    ("src", "dst"),
    ("src", "dest"),
    ("source", "destination"),
    ("citing", "cited"),
    ("head", "tail"),
    ("node1", "node2"),
    ("id1", "id2"),
]
_VALUE = re.compile(r".*(val|count|weight|score|freq|tf|amount).*|[nvwx]|[0-9]+", re.IGNORECASE)
_HEADING = re.compile(
    r"(source|target|from|to|src|dst|dest|head|tail|start|end|citing|cited|id|node|vertex|name)"
    r"[ _]?(node|id|nodeid)?|(id|node|vertex)[ _]?[12ab]",
    re.IGNORECASE,
)
_SAMPLE = 1000


def name_edge_columns(
    edges: Table, nodes: Table | None, header: bool | None, wanted: Sequence[str | int | None]
) -> tuple[int, int]:
    """Settle the header, and return the positions of the source and the target."""

    def ends_of(row: int) -> list[str]:
        return [cell for cell in edges.cells[row] if cell][:2]

    def is_named(row: int) -> bool:
        ends = ends_of(row)
        if len(ends) < 2 or not all(map(_HEADING.fullmatch, ends)):
            return False
        # Nodes can be called "start" and "end" too, and then they have other edges.
        others = edges.cells[(edges.cells != edges.cells[row]).any(1)]
        return not any(_occurs(end, others) for end in ends) or (row, *ends) == (0, *_ENDS[0])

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
    if len(edges.columns) > 2:
        _drop_row_numbers(edges)
    if len(edges.columns) < 2:
        raise ValueError(
            f"{edges.source} has one column, and an edge needs two. If the columns are set apart "
            f"by an unusual character, name it, as in separator=':'"
        )
    plain = [
        re.sub(r"(?<=..)(node|id|nodeid)$", "", re.sub("[ _]", "", name.casefold()))
        for name in edges.columns
    ]
    named = [pair for pair in _ENDS if set(pair) <= set(plain)]
    source, target = map(plain.index, named[0]) if named else (0, 1)
    if wanted[0] is not None:
        source = edges.position("source_column", wanted[0])
    if wanted[1] is not None:
        target = edges.position("target_column", wanted[1])
    if source == target:
        raise ValueError(
            f"Column {edges.columns[source]!r} of {edges.source} cannot hold both ends of the "
            f"edges. Name them with source_column=NAME and target_column=NAME"
        )
    return source, target


def name_node_columns(
    nodes: Table, ids: Array, wanted: Sequence[object], header: bool | None
) -> None:
    """``ids`` are those among the edges, and ``wanted`` the columns that options name."""
    names = {name.casefold() for name in wanted if isinstance(name, str) and not name.isdigit()}

    def is_named(row: int) -> bool:
        cells = [cell for cell in nodes.cells[row] if cell]
        if row == 0 and not nodes.cells[0, 0] and all(map(str.isdigit, nodes.cells[1:_SAMPLE, 0])):
            return True  # Above pandas' row numbers.
        if len(cells) < min(2, nodes.cells.shape[1]) or _occurs(cells[0], ids):
            return False
        if any(_occurs(cell, ids) for cell in nodes.cells[:row, 0]):
            return False
        return bool(_HEADING.fullmatch(cells[0]) or names & {cell.casefold() for cell in cells})

    def is_data(row: int) -> bool:
        cells, below = nodes.cells[row], nodes.cells[row + 1 : row + _SAMPLE]
        if _heads_numbers(nodes, row, every=True):
            return False
        if _occurs(cells[0], ids) or looks_numeric(cells[0]) or _follows_full_row(nodes, row):
            return True
        # Values recur in their columns, and names do not. Names can be numbers, such as years.
        recurs = [_occurs(cell, column) for cell, column in zip(cells, below.T, strict=True)]
        if cells[-1] and not (recurs[-1] or looks_numeric(cells[-1])):
            return False
        alike = any(recurs) or any(map(looks_numeric, cells))
        return alike and not _heads_numbers(nodes, row, every=False)

    nodes.take_header(is_named, is_data, header)
    if len(nodes.columns) > 1:
        first, second = (len(set(nodes.cells[:, column]).intersection(ids)) for column in (0, 1))
        if second >= first:  # Otherwise the row numbers are the ids.
            _drop_row_numbers(nodes)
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
    if len(features.columns) > 2:
        _drop_row_numbers(features)
    names = features.columns
    if len(names) > 1 and _HEADING.fullmatch(names[1]) and not _HEADING.fullmatch(names[0]):
        names[:2], features.cells[:, :2] = names[1::-1], features.cells[:, 1::-1].copy()
    one_row_a_node = len(set(features.cells[:, 0])) == len(features.cells)
    if len(names) not in (2, 3) or (
        len(names) == 3 and one_row_a_node and not _VALUE.fullmatch(names[2])
    ):
        raise ValueError(
            f"{features.source} must have the columns node, feature and value, or only the first "
            f"two (got {listed(names)}). Put a column for each feature in the node table"
        )


def _body(table: Table) -> Array:
    return table.cells if table.names is not None else table.cells[1:]


def _occurs(cell: str, *blocks: Array) -> bool:
    return bool(cell) and any((block == cell).any() for block in blocks)


def _follows_full_row(table: Table, row: int) -> bool:
    """What comes after a header is data, unless it looks much like a header itself."""
    full = row > 0 and (table.cells[row - 1] != "").sum() >= min(2, table.cells.shape[1])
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


def _drop_row_numbers(table: Table) -> None:
    """pandas and R write their row numbers as a first column with no name."""
    if table.columns[0] in ("", "Unnamed: 0"):
        numbers = table.cells[:, 0]
        if np.all([cell.isdigit() for cell in numbers]):
            table.keep_columns([position > 0 for position in range(len(table.columns))])
