"""Named columns with missing values, and their statistics over ranges of edges."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F

from pyg_dualgcn._backend.aliases import Array
from pyg_dualgcn.transforms.paths.graph import positions

# A share lies between 0 and 1. Components are the coordinates of one vector, such as a text's.
NUMBER, SHARE, COMPONENT = range(3)
_FEW_SHARES = 16


@dataclass
class Columns:
    values: Array  # float32, with NaN for what is missing.
    names: list[str]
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

    def of_kind(self, *kinds: int) -> "Columns":
        chosen = [column for column, kind in enumerate(self.kinds) if kind in kinds]
        if len(chosen) == len(self.kinds):
            return Columns(self.values, self.names, self.kinds)
        names, chosen_kinds = [self.names[i] for i in chosen], [self.kinds[i] for i in chosen]
        return Columns(self.values.take(chosen, 1), names, chosen_kinds)

    @cached_property
    def few(self) -> "Columns":
        """Without a vector or a long list of categories, which are too wide to repeat."""
        is_short = self.kinds.count(SHARE) <= _FEW_SHARES
        return self.of_kind(NUMBER, SHARE) if is_short else self.of_kind(NUMBER)

    @cached_property
    def summands(self) -> Array:
        """The values. If any is missing, it is 0, and a flag follows for each that is there."""
        missing = np.isnan(self.values)
        if not missing.any():
            return self.values
        return np.concatenate([np.where(missing, 0, self.values), ~missing], 1, dtype=np.float32)


class Ranges:
    """Ranges of sorted edges, over which to reduce the rows that the edges point to.

    With ``owners``, the ranges of one owner must begin alike. Each is then the one before it plus
    a piece, so a hub's edges are read once. No sum runs across owners or past a range's end:
    not even its rounding depends on a later edge.
    """

    def __init__(self, begin: Array, end: Array, owners: Array | None = None) -> None:
        self.counts = (end - begin).astype(np.float32)[:, None]
        self._owners, self._piece = np.empty(0), None
        self._are_single = bool((self.counts == 1).all())
        if owners is not None and len(owners) > 1 and not self._are_single:
            _, first, self._piece = np.unique(end + owners, True, True)
            begin, end, self._owners = begin[first], end[first], owners[first]
            begin[1:] = np.maximum(begin[1:], end[:-1])
        self.positions, self._offsets = positions(begin, end)

    def reduce(
        self, table: Array, rows: Array, mode: str = "sum", weights: Array | None = None
    ) -> Array:
        """The ``"sum"`` or ``"max"`` of ``table[rows]``, with a row for each of ``positions``."""
        out: Array = F.embedding_bag(
            torch.from_numpy(rows),
            torch.from_numpy(table),
            torch.from_numpy(self._offsets[:-1]),
            mode=mode,
            per_sample_weights=None if weights is None else torch.from_numpy(weights),
        ).numpy()
        if mode == "max":
            out[self._offsets[1:] == self._offsets[:-1]] = -np.inf
        if self._piece is None:
            return out
        combine, shift = np.add if mode == "sum" else np.maximum, 1
        while len(earlier := np.flatnonzero(self._owners[shift:] == self._owners[:-shift])):
            out[earlier + shift] = combine(out[earlier + shift], out[earlier])
            shift *= 2
        return out[self._piece]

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


class Numbers(NamedTuple):
    """The numeric columns of a store, and their medians in training."""

    columns: Columns
    centres: Array

    def centred(self, rows: Array) -> Array:
        """A missing value is 0, and squares stay finite."""
        values = self.columns.values.take(rows, 0) - self.centres
        return np.where(np.isnan(values), np.float32(0), values).clip(-1e15, 1e15)

    def statistics(self, ranges: Ranges, rows: Array) -> dict[str, Array]:
        total, count = ranges.totals(self.columns, rows)
        values, centred = self.columns.values.take(rows, 0), self.centred(rows)
        each = np.arange(len(rows))
        offset, squares = (ranges.reduce(x, each) / count for x in (centred, centred**2))
        low, high = (ranges.reduce(np.fmax(x, -np.inf), each, "max") for x in (-values, values))
        return {
            "log sum of": np.sign(total) * np.log1p(np.abs(total)),
            "spread of": np.sqrt((squares - offset**2).clip(0)) * (high > -low),  # Not rounding.
            "least": np.where(count > 0, -low, np.nan),
            "largest": np.where(count > 0, high, np.nan),
        }
