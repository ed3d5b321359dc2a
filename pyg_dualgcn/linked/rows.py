"""A table's rows as features and times, which also serves a few new rows of a stored model."""

from typing import Any

import numpy as np
import pandas as pd
import torch
from scipy import sparse
from torch import Tensor

from pyg_dualgcn.aliases import Array
from pyg_dualgcn.tables.columns import fitted_encoder
from pyg_dualgcn.tables.dates import read_days
from pyg_dualgcn.tables.encoders.base import Column, Remarks
from pyg_dualgcn.tables.encoders.infer import describe, stored_encoder
from pyg_dualgcn.tables.numbers import Numbers
from pyg_dualgcn.tables.options import Options
from pyg_dualgcn.tables.table import Cells, Table, factorized

_CELLS = 2**25  # A table's words, tags and categories get about so many, as `x` is dense.
_FEWEST_FLAGS = 16  # For each column, however long the table.


def fit_features(
    name: str, table: Table, kinds: dict[str, str | None], options: Options, notes: list[str]
) -> list[dict[str, Any]]:
    """The stored form of an encoder for each usable column. A kind of None is inferred."""
    positions = [table.position("column", column) for column in kinds]
    numbers, encoders = Numbers(table, positions, options.decimal), []
    for position, (heading, kind) in zip(positions, kinds.items(), strict=True):
        remedy = f", or pass column_types={{'{name}.{heading}': 'category'}}"
        column = Column(numbers, position, remedy, options.day_first, options.text_model)
        encoders.append(fitted_encoder(column, kind, options, notes, lenient=True))
    return [describe(each) for each in encoders if each and each.output_names()]


def encode_rows(
    table: Table, layout: dict[str, Any], options: Options, notes: list[str], most: int = 0
) -> tuple[Tensor | None, list[str]]:
    """``x``, with NaN for a missing number or date, and the names of its columns.

    ``layout`` is the table's entry in ``columns["tables"]``. When it is new, ``most`` bounds the
    words, tags or categories of a column, and the commonest are entered in it.
    """
    encoders = list(map(stored_encoder, layout["features"]))
    positions = [table.position("like", each.name) for each in encoders]
    numbers, blocks, names = Numbers(table, positions, options.decimal), [], []
    num_wide = sum(each.kind not in ("number", "date") for each in encoders)
    most = min(most, max(_FEWEST_FLAGS, _CELLS // max(1, len(table) * num_wide)))
    for encoder, position in zip(encoders, positions, strict=True):
        outputs = encoder.output_names()
        block: Any = np.empty((0, len(outputs)), np.float32)
        if len(table):
            column = Column(numbers, position, "", options.day_first, options.text_model)
            block = encoder.encode(column, Remarks(notes, fills_gaps=False))
        if most and len(outputs) > most and sparse.issparse(block):
            counts = np.bincount(sparse.csr_array(block).indices, minlength=len(outputs))
            commonest = np.argsort(-counts, kind="stable")[:most]
            layout["kept"][encoder.name] = sorted(commonest.tolist())
        if kept := layout["kept"].get(encoder.name):
            block, outputs = block[:, kept], [outputs[at] for at in kept]
        blocks.append(block.toarray() if sparse.issparse(block) else block)
        names += outputs
    return torch.from_numpy(np.hstack(blocks, dtype=np.float32)) if blocks else None, names


def read_times(table: Table, layout: dict[str, Any], options: Options) -> Array:
    """Seconds since 1970, or the column's own numbers. What it held is entered in ``layout``."""
    position = table.position("time_columns", layout["time"])
    times = Numbers(table, [position], options.decimal).read(position, "")
    has_dates = times is None
    is_empty = times is not None and np.isnan(times).all()
    if not is_empty and layout.setdefault("has_dates", has_dates) != has_dates:
        raise ValueError(
            f"Column {layout['time']!r} of {table.source} must hold "
            f"{'numbers' if has_dates else 'dates'}, as it did in training"
        )
    if times is None:
        days, day_first = read_days(table, position, options.day_first, layout.get("day_first"))
        layout.setdefault("day_first", day_first)
        times = (days * 86400).round(3)
    return np.array(times, np.float64)


def resolve_keys(keys: Cells, ids: pd.Index) -> Array:
    """Each key's position in ``ids``, or -1. An index keeps its hash table between calls."""
    codes, texts = factorized(keys)
    rows: Array = np.where(texts == "", -1, ids.get_indexer(pd.Index(texts, dtype=object)))[codes]
    return rows
