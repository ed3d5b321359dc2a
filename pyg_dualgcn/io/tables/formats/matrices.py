"""Adjacency and incidence matrices, as an edge table and a list of nodes."""

import io
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import scipy.io
from scipy import sparse

from pyg_dualgcn._backend.aliases import Array
from pyg_dualgcn._backend.messages import argument, doubt
from pyg_dualgcn.io.tables.column_names import HEADING
from pyg_dualgcn.io.tables.formats.frames import as_text, cells_of, from_frame
from pyg_dualgcn.io.tables.formats.graphs import Network
from pyg_dualgcn.io.tables.numbers import Numbers, looks_numeric
from pyg_dualgcn.io.tables.options import BYTES_A_NODE, Options
from pyg_dualgcn.io.tables.table import Table, as_cells, positions_in

_NO_EDGE = ("", "0", "0.0")


def from_matrix(
    matrix: Any,
    source: str,
    options: Options,
    ids: Sequence[str] | Array | None = None,
    first: int = 0,
    others: Sequence[str] | None = None,
) -> Network:
    """A row is a source. Without ``ids``, the nodes are numbered from ``first``. ``others`` name
    the columns if those are a second kind of node."""
    has_two_kinds = others is not None or (ids is None and options.chosen("bipartite"))
    is_numeric = matrix.ndim == 2 and matrix.dtype.kind in "biuf"
    if not is_numeric or not (has_two_kinds or matrix.shape[0] == matrix.shape[1]):
        raise ValueError(
            f"{source} must be a square matrix of numbers (got {matrix.dtype} of shape "
            f"{list(matrix.shape)}). Pass a list of edges as a DataFrame or, if the rows and the "
            f"columns are two kinds of node, {argument('bipartite', True)}"
        )
    options.limits.check("max_bytes", BYTES_A_NODE * max(matrix.shape), source)
    entries = sparse.coo_array(matrix)
    kept = entries.data != 0
    names = np.arange(first, first + matrix.shape[0]) if ids is None else np.array(ids, object)
    targets, prefix = names, "target:" if has_two_kinds else None
    if has_two_kinds:
        columns = others or range(first, first + matrix.shape[1])
        targets = np.array([f"{prefix}{name}" for name in columns], object)
    edges = pd.DataFrame({"source": names[entries.row[kept]], "target": targets[entries.col[kept]]})
    if (entries.data[kept] != 1).any():
        edges["weight"] = entries.data[kept]
    table = from_frame(edges, source)
    table.unit = "entry"
    nodes = from_frame(pd.DataFrame({"id": names}), source)
    return Network(table, nodes, is_numbered=ids is None, others=prefix)


def read_matrix_market(text: bytes, source: str) -> Any:
    try:
        entries = scipy.io.mminfo(io.BytesIO(text))[2]
        if entries > len(text):
            raise ValueError(f"it states {entries:,} entries, and has too few lines for them")
        return scipy.io.mmread(io.BytesIO(text))
    except (ValueError, OverflowError) as error:
        raise ValueError(f"{source} cannot be read as Matrix Market: {error}") from None


def read_npz(path: Path, options: Options) -> Any:
    try:
        options.limits.check_archive(path)
        return sparse.load_npz(path)
    except (zipfile.BadZipFile, ValueError, KeyError) as error:
        raise ValueError(f"{path} cannot be read as a SciPy matrix: {error}") from None


def adjacency_frame(frame: Any, source: str, options: Options) -> Network | None:
    """The network of a DataFrame whose rows and columns have the same names, if they do."""
    if frame.shape[0] != frame.shape[1] or isinstance(frame.index, pd.RangeIndex):
        return None
    ids, columns = ([as_text(name) for name in axis] for axis in frame.axes)
    if set(ids) != set(columns) or len(set(ids)) < len(ids):
        return None
    table = from_frame(frame.reset_index(drop=True).fillna(0), source)
    return from_matrix(_entries(table, positions_in(columns, ids), None), source, options, ids)


def adjacency_table(table: Table, options: Options) -> Network | None:
    """The network of a table with a row and a column for each node, if it has them."""
    width, has_names = len(table.values), table.names is not None
    rows = len(table) + has_names  # With the header.
    if width < 3 or not len(table) or rows not in (width, width + 1):
        return None
    header = table.columns if has_names else table.head[0].tolist()
    side = table.texts(0)[0 if has_names else 1 :].tolist()
    named = [name for name in header if name][-len(side) :]  # R leaves out the corner.
    has_corner = not (header[-1] and (header[0] in side or looks_numeric(header[0])))
    has_side = has_corner and len(set(side)) == width - 1 and set(side) == set(named)
    if not has_side and (width <= 4 or not _is_numbers(table.head[-1])):
        return None  # So few columns are more likely those of a short list of edges.

    has_header = has_side or rows > width
    if has_names and not has_header:
        return None
    if has_header and not has_names:
        table.keep_rows(slice(1, None))
    table.rename(map(str, range(width)))
    is_counted = header == table.columns  # By pandas, which says nothing of the ids.
    ids, positions = header if has_header and not is_counted else None, np.arange(width)
    if has_side:
        ids, positions = side, 1 + positions_in(named, side)
    return from_matrix(_entries(table, positions, options.decimal), table.source, options, ids)


def incidence_table(table: Table, options: Options) -> Network | None:
    """The network of a table such as people by events, in which every column has gaps or zeros."""
    head = table.head[len(table.head) // 4 :, 1:]  # Past any title.
    header = table.names or table.head[0].tolist()
    if min(head.shape) < 3 or any(map(HEADING.fullmatch, header[1:])):
        return None
    is_zero = np.isin(head, _NO_EDGE)
    if not (_is_numbers(head.ravel()) and is_zero.any(0).all() and is_zero[:, 0].mean() > 0.25):
        return None
    if not options.chosen("bipartite"):
        ends = {"source_column": 0, "target_column": 1}
        doubt(
            f"{table.source} looks like a matrix whose rows and columns are two kinds of node.",
            {"If it is": {"bipartite": True}, "If each row is an edge, name its ends, as in": ends},
        )

    def is_data(row: int) -> bool:
        cells, follows_header = table.head[row], row and table.head[row - 1, 1]
        is_sparse = cells[0] and np.isin(cells[1:], _NO_EDGE).any()
        return _is_numbers(cells[1:]) and bool(follows_header or is_sparse)

    table.take_header(lambda row: False, is_data, options.edge_header)
    if table.index is not None and _is_numbers(table.head[:, 0]):
        table.prepend("index", cells_of(table.index).take(table.lines))
    side = table.texts(0)
    has_side = len(set(side)) == len(side) or not _is_numbers(side)
    positions = np.arange(has_side, len(table.columns))
    matrix, others = _entries(table, positions, options.decimal), table.columns[has_side:]
    return from_matrix(matrix, table.source, options, side if has_side else None, others=others)


def _is_numbers(row: Array) -> bool:
    return all(map(looks_numeric, filter(None, row)))


def _entries(table: Table, positions: Array, decimal: str | None) -> Any:
    """An empty cell is no edge."""
    numbers, columns = Numbers(table, positions.tolist(), decimal), []
    for position in positions:
        values = numbers.read(position)
        values = numbers.read_all(position, "entry") if values is None else values
        columns.append(sparse.csc_array(np.nan_to_num(values)[:, None]))
    return sparse.hstack(columns)


def ids_of_rows(ids: Array, size: int, matrix: str, source: str) -> Array:
    """A matrix's rows are the nodes by number, if those count from 0 or 1, or else in order."""
    for first in (0, 1):
        numbers = np.arange(first, first + size).astype(str).astype(object)
        if (positions_in(numbers, ids) >= 0).all():
            return numbers
    if len(ids) != size:
        raise ValueError(
            f"{matrix} has {size:,} rows and {source} has {len(ids):,} nodes. Give a node table "
            f"with a node for each row, in order, or number the nodes from 0 or 1"
        )
    return ids


def name_positions(network: Network, ids: Array, source: str) -> None:
    """Give a numbered network the ids of a node table."""
    assert network.nodes is not None
    own = network.nodes.texts(0)
    if (positions_in(own, ids) >= 0).all():
        return
    other = ids_of_rows(ids, len(own), network.edges.source, source)
    columns = [(network.edges, 0), (network.nodes, 0), (network.edges, 1)]
    for table, column in columns[: 2 if network.others else 3]:
        table.replace(column, as_cells(other[positions_in(own, table.texts(column))]))
