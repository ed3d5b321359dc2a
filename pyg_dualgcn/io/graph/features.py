"""A table of features in a file of its own, or a matrix of them."""

from typing import Any

import numpy as np
import pandas as pd
import torch
from scipy import sparse
from torch import Tensor

from pyg_dualgcn._backend.aliases import Array
from pyg_dualgcn._backend.messages import argument, noted
from pyg_dualgcn.io.graph.node_columns import encode_nodes
from pyg_dualgcn.io.graph.node_ids import drop_repeats, id_position
from pyg_dualgcn.io.tables.column_names import AMOUNT_WORDS, ends_with
from pyg_dualgcn.io.tables.columns import DESCRIBING, Features, descriptions, grouped
from pyg_dualgcn.io.tables.formats.matrices import ids_of_rows
from pyg_dualgcn.io.tables.keys import Keys
from pyg_dualgcn.io.tables.numbers import Numbers
from pyg_dualgcn.io.tables.options import BYTES_A_NODE, Options, as_list
from pyg_dualgcn.io.tables.splits import split_positions
from pyg_dualgcn.io.tables.table import (
    Table,
    as_cells,
    first_row,
    listed,
    matches,
    positions_in,
    sorted_texts,
)

_VALUES = AMOUNT_WORDS | {"val", "freq", "frequency", "tf", "tfidf", "idf", "n", "v", "w", "x"}


def is_wide(features: Table, options: Options) -> bool:
    """Whether it has a column for each feature, rather than rows of node, feature and value."""
    names = features.columns
    if len(names) < 2:
        raise ValueError(
            f"{features.source} has one column. It needs a column for each feature after the ids, "
            f"or the columns node, feature and value. If its rows are the nodes in order, pass "
            f"{argument('id_column', False)}"
        )
    if options.like is not None:
        return bool(options.known("wide"))
    if len(names) > 3 or options.id_column is False or "vector" in features.types.values():
        return True
    if len(features.values[0].unique()) < len(features):
        return False
    # No feature is named by a fraction, a list or a sentence.
    is_measured = matches(features.values[1], r"(?s)-?\d*[.,]\d+|\[.*|(\S+\s+){3}.*").mean() > 0.5
    has_values = len(names) == 2 or names[2].isdigit() or ends_with(names[2], _VALUES)
    return bool(is_measured) or not has_values


def read_wide(features: Table, ids: Array, options: Options) -> Features:
    """With a row for each of ``ids``. This puts the table's own ids first."""
    features.move_first(id_position(features, options, is_main=False))
    _respell(features, ids)
    drop_repeats(features, 0)
    owners = features.texts(0)
    rows = positions_in(owners, ids)
    if (rows < 0).all():
        raise ValueError(
            f"No id in column {features.columns[0]!r} of {features.source}, such as "
            f"{listed(owners, 2)}, is in the other tables. Put the ids in its first column or, "
            f"if its rows are the nodes in order, pass {argument('id_column', False)}"
        )
    if len(unknown := owners[positions_in(ids, owners) < 0]):
        noted(f"Rows of {features.source} for no node were left out: {listed(unknown, 3)}")
    if (rows < 0).any():
        noted(f"Nodes with no row in {features.source} got zeros: {listed(ids[rows < 0], 3)}")
    others = as_list(options.ignore_columns) + as_list(options.label_column)
    others.append(options.graph_column)
    skipped = {0, *(features.find(name) for name in others if isinstance(name, str))}
    skipped |= set(split_positions(features, None, {0}))
    positions = [at for at in range(len(features.columns)) if at not in skipped]
    found = encode_nodes(features, positions, options.known("wide"), options)
    return found._replace(blocks=[in_rows(block, rows) for block in grouped(found.blocks)])


def read_long(features: Table, ids: Array, options: Options) -> tuple[list[str], Any]:
    """The features' names, and their sparse matrix."""
    for position, what in enumerate(("id", "feature")):
        features.filled(position, what)
    _respell(features, ids)
    owners, cells, names = features.texts(0), features.texts(1), options.known("sparse")
    names = sorted_texts(cells) if names is None else names
    rows, cols = positions_in(ids, owners), positions_in(names, cells)
    if (row := first_row(rows < 0)) is not None:
        raise features.error(row, f"the node {owners[row]!r} is in neither of the other tables")
    if unseen := sorted_texts(cells[cols < 0]):
        noted(f"Features that the model never saw were left out: {listed(unseen)}")
    values = np.ones(len(rows))
    if len(features.columns) == 3:
        values = Numbers(features, [2], options.decimal).read_all(2, "value")

    entries = pd.DataFrame({"row": rows, "col": cols, "value": values})[cols >= 0].drop_duplicates()
    if len(repeats := entries.index[entries.duplicated(["row", "col"])]):
        row = int(repeats[0])
        raise features.error(
            row, f"node {owners[row]!r} has a second value for {cells[row]!r}. Keep one"
        )
    stored = entries["value"], (entries["row"], entries["col"])
    return names, _in_float32(sparse.coo_array(stored, (len(ids), len(names))), names)


def _respell(features: Table, ids: Array) -> None:
    """Its first column, as ``ids`` are spelt."""
    rows = Keys(as_cells(ids)).find(features.values[0])
    features.replace(0, as_cells(np.where(rows < 0, features.texts(0), ids[rows])))


def read_matrix(
    matrix: Any, ids: Array, listed_ids: Array, options: Options
) -> tuple[list[str], Any]:
    """The same of a matrix. Unless the ids are numbers, its rows are those of ``listed_ids``."""
    if matrix.ndim != 2 or matrix.dtype.kind not in "biuf":
        raise ValueError(f"'features' must be a matrix of numbers (got shape {list(matrix.shape)})")
    options.limits.check("max_columns", matrix.shape[1], "The matrix of features")
    options.limits.check("max_bytes", BYTES_A_NODE * matrix.shape[0], "The matrix of features")
    names = list(map(str, range(matrix.shape[1])))
    if options.like is not None and names != options.known("sparse"):
        raise ValueError(f"The model was not trained on a matrix of {len(names):,} features")
    if not len(listed_ids) and all(text.isascii() and text.isdigit() for text in ids):
        listed_ids = ids[np.argsort(ids.astype(float))]
    owners = ids_of_rows(listed_ids, matrix.shape[0], "The matrix of features", "the node table")
    return names, in_rows(_in_float32(matrix, names), positions_in(owners, ids))


def _in_float32(matrix: Any, names: list[str]) -> Any:
    """Refuses a feature such as 1.7e9 ± 20, all of whose values would become one."""
    rows, columns = (abs(matrix) > 2**24).nonzero()
    large = sparse.csr_array(matrix)[rows, columns] if len(rows) else []
    values = pd.Series(large, dtype=float).groupby(columns)
    span = values.max() - values.min()
    if len(lost := span.index[(span > 0) & (span < abs(values.max()) / 2**20)]):
        raise ValueError(
            f"The features {listed([names[at] for at in lost])} vary too little for their size to "
            f"survive in float32. Subtract each one's mean, or make them columns of a table"
        )
    return matrix.astype(np.float32)


def first_cells(table: Table, wide: Features, ids: Array) -> list[str]:
    """For each of ``ids``, its row's first cells, or else the names of its first features."""
    owners = table.texts(0)
    if wide.encoders:
        texts = pd.Series(descriptions(table, wide) or "", owners)
    else:
        first = pd.Series(table.texts(1), owners).groupby(level=0).head(DESCRIBING)
        texts = (first + ", ").groupby(level=0).sum().str[:-2]
    return list(texts[~texts.index.duplicated()].reindex(ids, fill_value=""))


def in_rows(block: Any, rows: Array) -> Any:
    """The block's rows at these positions, and zeros for -1."""
    if sparse.issparse(block):
        return sparse.vstack([block, sparse.csr_array((1, block.shape[1]))], "csr")[rows]
    return np.pad(block, ((0, 1), (0, 0)))[rows]


def known_one_hot(ids: Array, known: list[str]) -> Tensor:
    cols = positions_in(known, ids)
    if (cols < 0).any():
        raise ValueError(
            f"The model was trained without features, so it learnt one vector for each node and "
            f"cannot score the {(cols < 0).sum():,} new ones ({listed(ids[cols < 0], 3)}). "
            f"Train again on the whole graph, or with features"
        )
    indices = torch.stack([torch.arange(len(ids)), torch.from_numpy(cols)])
    shape = (len(ids), len(known))
    return torch.sparse_coo_tensor(indices, torch.ones(len(ids)), shape, check_invariants=True)
