"""Telling a table's rows of data from its header and its totals."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np
import pyarrow.compute as pc

from pyg_dualgcn._backend.messages import argument, decided, doubt
from pyg_dualgcn.io.tables.column_names import HEADING
from pyg_dualgcn.io.tables.numbers import Numbers, looks_numeric
from pyg_dualgcn.io.tables.table import Cells, Table, equals, joined, matches

_SAMPLE = 1000
_WHOLE = "[0-9]+"
_TOTAL = re.compile(r"(?i)((grand|sub) ?)?(tota+l[es]?|sum|summe|suma|gesamt|итого|合計|合计):?")
_FIRST_COLUMNS = 30  # Those in which a row of totals is looked for.


def name_edge_columns(edges: Table, nodes: Table | None, header: bool | None) -> None:
    def ends_of(row: int) -> list[str]:
        return [cell for cell in edges.head[row] if cell][:2]

    def is_named(row: int) -> bool:
        ends, cells = ends_of(row), edges.head[row]
        if len(ends) < 2 or not all(map(HEADING.fullmatch, ends)):
            return False
        # Nodes can be called "start" and "end" too, and then they have other edges.
        copies, everything = len(edges.rows_like(cells)), joined(edges.values)
        is_alone = (equals(everything, end).sum() == copies * (cells == end).sum() for end in ends)
        return (row, *ends) == (0, "source", "target") or all(is_alone)

    def is_data(row: int) -> bool:
        ends = ends_of(row)
        if len(ends) < 2:
            return False
        if all(map(looks_numeric, ends)) or _follows_full_row(edges, row):
            return True
        others = [column[row + 1 :] for column in edges.values]
        if nodes is not None:
            others += [column[int(nodes.names is None) :] for column in nodes.values]
        if any(_occurs(end, joined(others)) for end in ends):
            return not _heads_numbers(edges, row, every=True)
        if nodes is None and header is None and not _heads_numbers(edges, row, every=False):
            doubt(
                edges.locate(row, f"{ends} may be a header or an edge."),
                {"A header": {"edge_header": True}, "An edge": {"edge_header": False}},
            )
        return False

    edges.take_header(is_named, is_data, header)
    if len(edges.columns) > 2 and _has_row_numbers(edges):
        edges.drop_column(0)
    if len(edges.columns) < 2:
        raise ValueError(
            f"{edges.source} has one column, and an edge needs two. If the columns are set apart "
            f"by an unusual character, name it, as in {argument('separator', ':')}"
        )
    _drop_totals(edges, joined([]))


def name_node_columns(
    nodes: Table, ids: Cells, wanted: Sequence[object], header: bool | None
) -> None:
    """``ids`` are those among the edges, and ``wanted`` the columns that options name."""
    names = {name.casefold() for name in wanted if isinstance(name, str) and not name.isdigit()}

    def is_named(row: int) -> bool:
        cells = [cell for cell in nodes.head[row] if cell]
        if row == 0 and not nodes.head[0, 0] and matches(nodes.values[0][1:_SAMPLE], _WHOLE).all():
            return True  # Above pandas' row numbers.
        if _has_empty_corner(nodes, row):
            return True
        if len(cells) < min(2, len(nodes.values)):
            return False
        if not (HEADING.fullmatch(cells[0]) or names & {cell.casefold() for cell in cells}):
            return False
        return not any(_occurs(cell, ids) for cell in [cells[0], *nodes.head[:row, 0]])

    def is_data(row: int) -> bool:
        cells = nodes.head[row]
        if _heads_numbers(nodes, row, every=True):
            return False
        if looks_numeric(cells[0]) or _occurs(cells[0], ids) or _follows_full_row(nodes, row):
            return True
        # Values recur in their columns, and names do not. Names can be numbers, such as years.
        pairs = zip(cells, nodes.values, strict=True)
        recurs = [_occurs(cell, column[row + 1 : row + _SAMPLE]) for cell, column in pairs]
        if cells[-1] and not (recurs[-1] or looks_numeric(cells[-1])):
            return False
        alike = any(recurs) or any(map(looks_numeric, cells))
        return alike and not _heads_numbers(nodes, row, every=False)

    nodes.take_header(is_named, is_data, header)
    if len(nodes.columns) > 1 and _has_row_numbers(nodes):
        first, second = (pc.is_in(each.unique(), ids).true_count for each in nodes.values[:2])
        if second >= first:  # Otherwise the row numbers are the ids.
            nodes.drop_column(0)
    nodes.rename(name or str(position) for position, name in enumerate(nodes.columns))
    for name, count in Counter(nodes.columns).items():
        if count > 1:
            raise ValueError(f"{nodes.source} has two columns named {name!r}. Rename one")
    _drop_totals(nodes, ids)


def name_feature_columns(features: Table, ids: Cells) -> None:
    def is_data(row: int) -> bool:
        cells = [cell for cell in features.head[row] if cell]
        return len(cells) > 1 and (looks_numeric(cells[-1]) or _occurs(cells[0], ids))

    if len(features.values) > 4 or (len(features.values) == 4 and features.head[:1, 0].any()):
        name_node_columns(features, ids, (), None)  # It has a column for each feature.
        return
    features.take_header(lambda row: _has_empty_corner(features, row), is_data, None)
    if len(features.columns) > 2 and _has_row_numbers(features):
        features.drop_column(0)
    names = features.columns
    if len(names) > 1 and HEADING.fullmatch(names[1]) and not HEADING.fullmatch(names[0]):
        features.move_first(1)
    _drop_totals(features, ids)


def _drop_totals(table: Table, ids: Cells) -> None:
    """A first or last row is one if it has no node's id, and shows two of three signs: a word such
    as "Total", a cell unlike the rest of its column, and a number that is the sum of the rest."""
    for row in (len(table) - 1, 0) if len(table) > 3 else ():
        columns = table.values[:_FIRST_COLUMNS]
        cells = [column[row].as_py() for column in columns]
        if looks_numeric(cells[0]) or _occurs(cells[0], ids):
            continue
        word = next(filter(None, cells), "")
        is_named = bool(_TOTAL.fullmatch(word)) and equals(joined(columns), word).sum() == 1
        signs = int(is_named) + any(_stands_out(column, row) for column in columns)
        if signs == 2 or (signs and any(_is_sum(table, at, row) for at in range(len(columns)))):
            decided(table.locate(row, "a row of totals was left out"))
            table.keep_rows(np.delete(np.arange(len(table)), row))


def _stands_out(cells: Cells, row: int) -> bool:
    """Whether, of the cells near it, only this one is empty, or a number, or neither."""
    near = cells[-_SAMPLE:][::-1] if row else cells[:_SAMPLE]
    kinds = equals(near, "") + 2 * matches(near, r"\W*\d.*")
    return kinds[0] not in kinds[1:]


def _is_sum(table: Table, position: int, row: int) -> bool:
    try:
        values = Numbers(table, [position], None).read(position)
    except ValueError:  # The word "Total" may stand in this column.
        return False
    if values is None or (abs(values) > 0).sum() < 4:
        return False
    return bool(values[row] and np.isclose(np.nansum(values), 2 * values[row], 1e-4, 0))


def _occurs(cell: str, cells: Cells) -> bool:
    return bool(cell) and bool(equals(cells, cell).any())


def _follows_full_row(table: Table, row: int) -> bool:
    """What comes after a header is data, unless it looks much like a header itself."""
    full = row > 0 and (table.head[row - 1] != "").sum() >= min(2, len(table.values))
    return bool(full) and not _heads_numbers(table, row, every=False)


def _heads_numbers(table: Table, row: int, every: bool) -> bool:
    """Whether the row has a word above some column of numbers, or above every one of several."""
    below = table.head[row + 1 : row + 50]
    words = []
    for cell, column in zip(table.head[row, :200], below.T, strict=False):
        values = column[column != ""]
        if len(values) and all(map(looks_numeric, values)):
            words.append(bool(cell) and not looks_numeric(cell))
    return len(words) > 1 and all(words) if every else any(words)


def _has_empty_corner(table: Table, row: int) -> bool:
    """As pandas and R leave above the rows' names."""
    is_filled = table.head[row:] != ""
    if len(is_filled) < 2 or is_filled[0, 0] or not is_filled[1:, 0].all():
        return False
    return bool(is_filled[0].any() and (is_filled[0] >= is_filled.any(0))[1:].all())


def _has_row_numbers(table: Table) -> bool:
    """pandas and R write them as a first column with no name."""
    return table.columns[0] in ("", "Unnamed: 0") and bool(matches(table.values[0], _WHOLE).all())
