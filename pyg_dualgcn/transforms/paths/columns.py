"""Named columns with missing values, and their statistics over ranges of edges."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F

from pyg_dualgcn._backend.aliases import Array
from pyg_dualgcn.transforms.paths.graph import positions
from pyg_dualgcn.transforms.paths.names import Name

# A share lies between 0 and 1. A total may be summed again. A date becomes an age in the end.
# Components are the coordinates of one vector, such as a text's, and so is a taste for things.
NUMBER, SHARE, COMPONENT, TASTE, TOTAL, DATE = range(6)
VECTORS = (COMPONENT, TASTE)
_FEW_SHARES, _FEW_DATES = 16, 6


@dataclass
class Columns:
    values: Array  # float32, with NaN for what is missing.
    names: list[Name]
    kinds: list[int]

    @staticmethod
    def joined(parts: list["Columns"], num_rows: int) -> "Columns":
        if len(parts) == 1 and parts[0].values.dtype == np.float32:
            return parts[0]
        values = [np.empty((num_rows, 0), np.float32), *(part.values for part in parts)]
        return Columns(
            np.concatenate(values, 1, dtype=np.float32),
            [name for part in parts for name in part.names],
            [kind for part in parts for kind in part.kinds],
        )

    def at(self, rows: Array) -> "Columns":
        return Columns(self.values[rows], self.names, self.kinds)

    def of_kind(self, *kinds: int) -> "Columns":
        chosen = [column for column, kind in enumerate(self.kinds) if kind in kinds]
        if len(chosen) == len(self.kinds):
            return Columns(self.values, self.names, self.kinds)
        names, chosen_kinds = [self.names[i] for i in chosen], [self.kinds[i] for i in chosen]
        return Columns(self.values.take(chosen, 1), names, chosen_kinds)

    @cached_property
    def few(self) -> "Columns":
        """Without a vector or a long list of categories, which are too wide to repeat."""
        shares = [SHARE] if self.kinds.count(SHARE) <= _FEW_SHARES else []
        return self.of_kind(NUMBER, TOTAL, DATE, *shares)

    @cached_property
    def numbers(self) -> "Columns":
        return self.of_kind(NUMBER)

    @cached_property
    def summands(self) -> Array:
        """The values. If any is missing, it is 0, and a flag follows for each that is there."""
        missing = np.isnan(self.values)
        if not missing.any():
            return self.values
        return np.concatenate([np.where(missing, 0, self.values), ~missing], 1, dtype=np.float32)


def differences(dates: Columns, others: Columns) -> Columns:
    """Between the first few of each. Within one table, each pair comes once."""
    first, second = (range(min(len(each.names), _FEW_DATES)) for each in (dates, others))
    pairs = [(a, b) for a in first for b in second if dates is not others or a > b]
    values = dates.values[:, [a for a, _ in pairs]] - others.values[:, [b for _, b in pairs]]
    names = [Name("between", dates.names[a], by=others.names[b]) for a, b in pairs]
    return Columns(values, names, [NUMBER] * len(names))


class Ranges:
    """Ranges of sorted edges, over which to reduce the rows that the edges point to.

    The ranges of one owner that end alike must begin alike. If they are ``nested``, all of them
    do. Each is then the one before it plus a piece, so a hub's edges are read once. No sum runs
    across owners or past a range's end: not even its rounding depends on a later edge.
    """

    def __init__(self, begin: Array, end: Array, owners: Array, nested: bool, dtype: Any) -> None:
        self._dtype = dtype
        self.counts = (end - begin).astype(np.float32)[:, None]
        self._owners, self._piece = np.empty(0), None
        self._are_single = bool((self.counts == 1).all())
        if len(owners) > 1 and not self._are_single:
            _, first, self._piece = np.unique(end + owners, True, True)
            begin, end = begin[first], end[first]
            if nested:
                begin[1:], self._owners = np.maximum(begin[1:], end[:-1]), owners[first]
        self.positions, self._offsets = positions(begin, end)

    def reduce(
        self, table: Array, rows: Array, mode: str = "sum", weights: Array | None = None
    ) -> Array:
        """The ``"sum"`` or ``"max"`` of ``table[rows]``, with a row for each of ``positions``."""
        if not table.shape[1]:
            return np.empty((len(self.counts), 0))
        if len(rows) < len(table):
            table, rows = table.take(rows, 0), np.arange(len(rows))
        out: Array = F.embedding_bag(
            torch.from_numpy(rows),
            torch.from_numpy(table.astype(self._dtype, copy=False)),
            torch.from_numpy(self._offsets[:-1]),
            mode=mode,
            per_sample_weights=None
            if weights is None
            else torch.from_numpy(weights.astype(self._dtype)),
        ).numpy()
        if mode == "max":
            out[self._offsets[1:] == self._offsets[:-1]] = -np.inf
        combine, shift = np.add if mode == "sum" else np.maximum, 1
        while len(earlier := np.flatnonzero(self._owners[shift:] == self._owners[:-shift])):
            out[earlier + shift] = combine(out[earlier + shift], out[earlier])
            shift *= 2
        return out if self._piece is None else out[self._piece]

    def totals(self, columns: Columns, rows: Array, weights: Array | None = None) -> list[Array]:
        """The sums of the values that are there, and their counts, with NaN for none."""
        sums, width = self.reduce(columns.summands, rows), len(columns.names)
        counts = sums[:, width:] if sums.shape[1] > width else self.counts
        if weights is not None:
            sums = self.reduce(columns.summands, rows, weights=weights)
        return [sums[:, :width], np.where(counts > 0, counts, np.float32("nan"))]

    def mean(self, columns: Columns, rows: Array, weights: Array | None = None) -> Array:
        if self._are_single and weights is None:
            return columns.values.take(rows, 0)
        sums, counts = self.totals(columns, rows, weights)
        return sums / counts

    def statistics(self, columns: Columns, rows: Array, centres: Array) -> dict[str, Array]:
        total, count = self.totals(columns, rows)
        values, each = columns.values.take(rows, 0), np.arange(len(rows))
        offsets = centred(values, centres)
        offset, squares = (self.reduce(x, each) / count for x in (offsets, offsets**2))
        low, high = (self.reduce(np.fmax(x, -np.inf), each, "max") for x in (-values, values))
        return {
            "log sum": np.sign(total) * np.log1p(np.abs(total)),
            "spread": np.sqrt((squares - offset**2).clip(0)) * (high > -low),  # Not rounding.
            "least": np.where(count > 0, -low, np.nan),
            "largest": np.where(count > 0, high, np.nan),
        }


def centred(values: Array, centres: Array) -> Array:
    """A missing value is 0, and squares stay finite. Columns beyond the ``centres`` have none."""
    values = values - np.pad(centres, (0, values.shape[1] - len(centres)))
    return np.where(np.isnan(values), np.float32(0), values).clip(-1e15, 1e15)
