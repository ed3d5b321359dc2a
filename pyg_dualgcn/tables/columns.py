"""Columns of a node table as features."""

import numpy as np

from pyg_dualgcn.aliases import Array
from pyg_dualgcn.tables.encoders import Column, Encoder, Remarks, fit_encoder
from pyg_dualgcn.tables.numbers import Numbers
from pyg_dualgcn.tables.table import Table, listed


def encode_features(
    table: Table,
    positions: list[int],
    known: list[Encoder] | None,
    decimal: str | None,
    notes: list[str],
) -> tuple[Array, list[Encoder], list[str]]:
    """The feature matrix, its encoders, and the names of the columns left out."""
    numbers, remarks = Numbers(table, positions, decimal), Remarks(notes)
    blocks, encoders, left_out = [np.empty((len(table.cells), 0), np.float32)], [], []
    for turn, position in enumerate(positions):
        name = table.columns[position]
        column = Column(numbers, position, "" if known else f", or pass ignore_columns={name!r}")
        encoder = fit_encoder(column) if known is None else known[turn]
        if encoder is None:
            left_out.append(name)
        else:
            encoders.append(encoder)
            blocks.append(encoder.encode(column, remarks))
    if remarks.gaps.total():
        notes.append(
            f"{remarks.gaps.total():,} missing numbers in {table.source} were set to their "
            f"column's mean, or to 0 in a column with one value: {listed(list(+remarks.gaps))}"
        )
    if left_out:
        notes.append(f"Columns left out, as empty or as text with many values: {listed(left_out)}")
    return np.concatenate(blocks, axis=1, dtype=np.float32), encoders, left_out
