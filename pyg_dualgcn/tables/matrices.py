"""Adjacency matrices, as an edge table and a list of nodes."""

import io
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import scipy.io
from scipy import sparse

from pyg_dualgcn.aliases import Array
from pyg_dualgcn.tables.frames import as_text, from_frame
from pyg_dualgcn.tables.limits import Limits
from pyg_dualgcn.tables.networks import Network
from pyg_dualgcn.tables.numbers import Numbers, looks_numeric
from pyg_dualgcn.tables.table import Table, as_cells, positions_in

_BYTES_A_NODE = 64  # Its id, as text.


def from_matrix(
    matrix: Any,
    source: str,
    limits: Limits,
    ids: Sequence[str] | Array | None = None,
    first: int = 0,
) -> Network:
    """A row is a source. Without ``ids``, the nodes are numbered from ``first``."""
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1] or matrix.dtype.kind not in "biuf":
        raise ValueError(
            f"{source} must be a square matrix of numbers (got {matrix.dtype} of shape "
            f"{list(matrix.shape)}). Pass a list of edges as a DataFrame"
        )
    limits.check("max_bytes", _BYTES_A_NODE * matrix.shape[0], source)
    entries = sparse.coo_array(matrix)
    kept = entries.data != 0
    names = np.arange(first, first + matrix.shape[0]) if ids is None else np.array(ids, object)
    edges = pd.DataFrame({"source": names[entries.row[kept]], "target": names[entries.col[kept]]})
    if (entries.data[kept] != 1).any():
        edges["weight"] = entries.data[kept]
    table = from_frame(edges, source)
    table.unit = "entry"
    return Network(table, from_frame(pd.DataFrame({"id": names}), source), ids is None)


def read_matrix_market(text: bytes, source: str, limits: Limits) -> Network:
    try:
        entries = scipy.io.mminfo(io.BytesIO(text))[2]
        if entries > len(text):
            raise ValueError(f"it states {entries:,} entries, and has too few lines for them")
        matrix = scipy.io.mmread(io.BytesIO(text))
    except (ValueError, OverflowError) as error:
        raise ValueError(f"{source} cannot be read as Matrix Market: {error}") from None
    return from_matrix(matrix, source, limits, first=1)


def read_npz(path: Path, limits: Limits) -> Network:
    try:
        limits.check_archive(path)
        matrix = sparse.load_npz(path)
    except (zipfile.BadZipFile, ValueError, KeyError) as error:
        raise ValueError(f"{path} cannot be read as a SciPy matrix: {error}") from None
    return from_matrix(matrix, str(path), limits)


def adjacency_frame(frame: Any, source: str, limits: Limits) -> Network | None:
    """The network of a DataFrame whose rows and columns have the same names, if they do."""
    if frame.shape[0] != frame.shape[1] or isinstance(frame.index, pd.RangeIndex):
        return None
    ids, columns = ([as_text(name) for name in axis] for axis in frame.axes)
    if set(ids) != set(columns) or len(set(ids)) < len(ids):
        return None
    table = from_frame(frame.reset_index(drop=True).fillna(0), source)
    return from_matrix(_entries(table, positions_in(columns, ids), None), source, limits, ids)


def adjacency_table(table: Table, decimal: str | None, limits: Limits) -> Network | None:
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
    if has_side:
        matrix = _entries(table, 1 + positions_in(named, side), decimal)
        return from_matrix(matrix, table.source, limits, side)
    is_counted = header == table.columns  # By pandas, which says nothing of the ids.
    ids = header if has_header and not is_counted else None
    return from_matrix(_entries(table, np.arange(width), decimal), table.source, limits, ids)


def _is_numbers(row: Array) -> bool:
    return all(map(looks_numeric, filter(None, row)))


def _entries(table: Table, positions: Array, decimal: str | None) -> Any:
    """An empty cell is no edge."""
    numbers, columns = Numbers(table, positions.tolist(), decimal), []
    for position in positions:
        values = numbers.read(position, "")
        values = numbers.read_all(position, "entry") if values is None else values
        columns.append(sparse.csc_array(np.nan_to_num(values)[:, None]))
    return sparse.hstack(columns)


def name_positions(network: Network, ids: Array, source: str) -> None:
    """Give a numbered network the ids of a node table, which counts from 0 or 1 or has names."""
    assert network.nodes is not None
    own = network.nodes.texts(0)
    if (positions_in(own, ids) >= 0).all():
        return
    other = np.array([str(number + (own[0] == "0")) for number in range(len(own))], object)
    if (positions_in(other, ids) < 0).any():
        other = ids
    if len(other) != len(own):
        raise ValueError(
            f"{network.edges.source} has {len(own):,} rows and {source} has {len(ids):,} nodes. "
            f"Give a node for each row, in order, or number the nodes from 0 or 1"
        )
    for table, column in ((network.edges, 0), (network.edges, 1), (network.nodes, 0)):
        table.replace(column, as_cells(other[positions_in(own, table.texts(column))]))
