"""Noticing a feature that restates the label."""

from typing import Any

import numpy as np
import pandas as pd

from pyg_dualgcn._backend.aliases import Array
from pyg_dualgcn.io.tables.columns import Features
from pyg_dualgcn.io.tables.labels import Targets
from pyg_dualgcn.io.tables.table import Table, as_numpy, equals, listed

_FEWEST, _MOST = 20, 5000  # Labelled rows that are looked at.
_MOST_TARGETS = 20
_ERRORS_LEFT = 0.02  # Of the errors of a constant guess.


def note_leaks(table: Table, features: Features, targets: Targets, notes: list[str]) -> None:
    """The first of the ``targets`` are those of the table's rows."""
    rows = np.flatnonzero(targets.is_known[: len(table)])
    rows = rows[:: len(rows) // _MOST + 1]
    if len(rows) < _FEWEST:
        return
    columns = targets.y[rows].reshape(len(rows), -1).T[:_MOST_TARGETS]

    def is_leak(name: str, kind: str, block: Any) -> bool:
        cells = table.values[table.position("name", name)].take(rows)
        given = ~equals(cells, "")
        if kind not in ("number", "category") or given.sum() < _FEWEST:
            return False
        if targets.task == "regression":
            return kind == "number" and any(
                _follows(block[rows[given], 0], y[given]) for y in columns
            )
        codes = as_numpy(cells.dictionary_encode().indices)[given]
        return any(_decides(codes, y[given]) for y in columns)

    pairs = zip(features.encoders, features.blocks, strict=True)
    if names := [each.name for each, block in pairs if is_leak(each.name, each.kind, block)]:
        notes.append(
            f"The label can be read off {listed(names)} in {table.source}, so the scores may "
            f"flatter the model. Unless that is known before the label, pass "
            f"ignore_columns={names[0]!r}"
        )


def _decides(codes: Array, y: Array) -> bool:
    """Values that occur once or twice would decide any label."""
    if 5 * np.count_nonzero(np.bincount(codes)) > len(codes):
        return False
    classes, names = pd.factorize(y, use_na_sentinel=False)
    counts = np.zeros((codes.max() + 1, len(names)), int)
    np.add.at(counts, (codes, classes), 1)
    guessed, decided = counts.sum(0).max(), counts.max(1).sum()
    return bool(len(y) - guessed >= 5 and len(y) - decided <= _ERRORS_LEFT * (len(y) - guessed))


def _follows(values: Array, y: Array) -> bool:
    """Whether they rise or fall together, as an amount does in another unit."""
    ranks = pd.DataFrame({"values": values, "y": y}).dropna().rank()
    return bool(abs(ranks.corr().iloc[0, 1]) > 0.999)
