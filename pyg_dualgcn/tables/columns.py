"""Columns of a node table as features.

A feature column is described by ``{"name", "fill"}`` if it holds numbers, and by
``{"name", "categories"}`` if it is one-hot. A saved model keeps these descriptions.
"""

from collections import Counter
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from pyg_dualgcn.aliases import Array
from pyg_dualgcn.tables.numbers import Numbers
from pyg_dualgcn.tables.table import Table, listed

Column: TypeAlias = dict[str, Any]

MAX_CATEGORIES = 50


def sorted_texts(cells: Array) -> list[str]:
    """The distinct texts, with whole numbers in numeric order."""
    texts = [text for text in pd.unique(cells) if text]
    return sorted(texts, key=lambda text: (len(text) if text.isdigit() else np.inf, text))


def positions_in(texts: list[str] | Array, cells: Array) -> Array:
    """Each cell's position in ``texts``, or -1."""
    positions: Array = pd.Index(texts, dtype=object).get_indexer(pd.Index(cells, dtype=object))
    return positions


def encode_features(
    table: Table,
    positions: list[int],
    known: list[Column] | None,
    decimal: str | None,
    notes: list[str],
) -> tuple[Array, list[Column], list[str]]:
    """The feature matrix, its columns, and the names of those left out."""
    numbers = Numbers(table, positions, decimal)
    blocks, columns, left_out = [np.empty((len(table.cells), 0), np.float32)], [], []
    gaps: Counter[str] = Counter()
    for turn, position in enumerate(positions):
        name, cells = table.columns[position], table.cells[:, position]
        column = None if known is None else known[turn]
        values = None
        if column is None or "fill" in column:
            values = numbers.read(position, "" if column else f", or pass ignore_columns={name!r}")
        if column is None:
            column = _describe(name, cells, values)
        if column is None:
            left_out.append(name)
            continue
        columns.append(column)
        if "fill" in column:
            values = numbers.read_all(position, f"value of {name!r}") if values is None else values
            gaps[name] = int(np.isnan(values).sum())
            blocks.append(np.nan_to_num(values, nan=column["fill"]).astype(np.float32)[:, None])
        else:
            codes = positions_in(column["categories"], cells)
            blocks.append(codes[:, None] == np.arange(len(column["categories"])))
            if unseen := sorted_texts(cells[codes < 0]):
                notes.append(
                    f"Values of {name!r} that the model never saw count as empty: {listed(unseen)}"
                )
    if gaps.total():
        notes.append(
            f"{gaps.total():,} missing numbers in {table.source} were set to their column's mean, "
            f"or to 0 in a column with one value: {listed(list(+gaps))}"
        )
    if left_out:
        notes.append(f"Columns left out, as empty or as text with many values: {listed(left_out)}")
    return np.concatenate(blocks, axis=1, dtype=np.float32), columns, left_out


def _describe(name: str, cells: Array, values: Array | None) -> Column | None:
    if values is not None:
        present = values[~np.isnan(values)]
        if not len(present):
            return None
        # Sorted, so that the order of the rows cannot change the last bit.
        return {"name": name, "fill": float(np.sort(present).mean()) if np.ptp(present) else 0.0}
    categories = sorted_texts(cells)
    if len(categories) > min(MAX_CATEGORIES, max(2, 0.8 * (cells != "").sum())):
        return None
    return {"name": name, "categories": categories}
