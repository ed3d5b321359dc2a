"""Numbers, vectors and dates."""

import re
from collections import Counter
from dataclasses import dataclass, field
from typing import ClassVar, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pyg_dualgcn._backend.aliases import Array
from pyg_dualgcn.io.tables.dates import DURATION, looks_like_date, read_days, read_seconds
from pyg_dualgcn.io.tables.encoders.base import Column, Encoder, filled, mean_of, offsets_of
from pyg_dualgcn.io.tables.numbers import is_missing
from pyg_dualgcn.io.tables.table import as_numpy, first_row, matches

_FLOAT = r"(?:[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?|nan|NaN)"
_AROUND, _BETWEEN = "[](){} \t\n", r"\s*[,;|]\s*|\s+"
_VECTOR = rf"[\[({{\s]*{_FLOAT}(?:(?:{_BETWEEN}){_FLOAT})*[\])}}\s]*"


@dataclass
class NumberEncoder(Encoder):
    kind: ClassVar[str] = "number"
    fill: float
    offsets: list[float] = field(default_factory=list)

    @classmethod
    def suits(cls, column: Column) -> bool:
        return column.numbers is not None and not np.isnan(column.numbers).all()

    @classmethod
    def fitted(cls, column: Column) -> Self:
        values = cls._values(column)
        return cls(column.name, mean_of(values), offsets_of(values[:, None]))

    def encode(self, column: Column) -> Array:
        return filled(self._values(column)[:, None], self.fill, self.offsets, column)

    def output_names(self) -> list[str]:
        return [self.name]

    def outcome(self) -> str:
        return "numbers"

    @staticmethod
    def _values(column: Column) -> Array:
        if holds_durations(column):
            return read_seconds(column.table, column.position)
        if column.numbers is None:  # This names the first cell that is no number.
            return column.table_numbers.read_all(column.position, f"value of {column.name!r}")
        return column.numbers


@dataclass
class VectorEncoder(Encoder):
    kind: ClassVar[str] = "vector"
    fill: list[float]
    offsets: list[float] = field(default_factory=list)

    @classmethod
    def suits(cls, column: Column) -> bool:
        """Lists of whole numbers that differ in length are tags."""
        sample = [text for text in column.sample[::10] if text.strip(_AROUND)]
        if not sample or not all(re.fullmatch(_VECTOR, text) for text in sample):
            return False
        lengths = {len(re.split(_BETWEEN, text.strip(_AROUND))) for text in column.sample}
        has_fractions = any("." in text for text in sample)
        return max(lengths) > 1 and (has_fractions or len(lengths) == 1)

    @classmethod
    def fitted(cls, column: Column) -> Self:
        values = cls._values(column, None)
        return cls(column.name, list(map(mean_of, values.T)), offsets_of(values))

    def encode(self, column: Column) -> Array:
        values = self._values(column, len(self.fill))
        return filled(values, self.fill, self.offsets, column)

    def output_names(self) -> list[str]:
        return [f"{self.name}[{position}]" for position in range(len(self.fill))]

    def outcome(self) -> str:
        return f"vectors of {len(self.fill):,}"

    @staticmethod
    def _values(column: Column, length: int | None) -> Array:
        table, name = column.table, column.name
        cells = pc.utf8_trim(table.values[column.position], _AROUND)
        rows = np.flatnonzero(~as_numpy(is_missing(cells)))
        cells = cells.take(rows)
        if (row := first_row(~matches(cells, _VECTOR))) is not None:
            problem = "is no list of numbers"
            if "..." in cells[row].as_py():
                problem = "was cut short with '...' when it was saved"
            raise table.error(rows[row], f"the vector in column {name!r} {problem}. Correct it")
        for mark in ",;|":
            cells = pc.replace_substring(cells, mark, " ")
        lists = pc.ascii_split_whitespace(cells)
        lengths = as_numpy(pc.list_value_length(lists))
        length = length or max(Counter(lengths.tolist()).most_common(1), default=[0])[0]
        if (row := first_row(lengths != length)) is not None:
            raise table.error(
                rows[row],
                f"the vector in column {name!r} has {lengths[row]} numbers, and not {length}",
            )
        values = np.full((len(table), length), np.nan)
        values[rows] = as_numpy(lists.flatten().cast(pa.float64())).reshape(len(rows), length)
        if (row := first_row((abs(values) > np.finfo(np.float32).max).sum(1))) is not None:
            raise table.error(row, f"the vector in column {name!r} is not finite. Correct it")
        return values


@dataclass
class DateEncoder(Encoder):
    """The moment itself, and those of its month, weekday and hour that vary."""

    kind: ClassVar[str] = "date"
    day_first: bool | None
    fill: dict[str, float]  # For each part.
    offsets: list[float] = field(default_factory=list)

    @classmethod
    def suits(cls, column: Column) -> bool:
        return 2 * sum(map(looks_like_date, column.sample)) > len(column.sample)

    @classmethod
    def fitted(cls, column: Column) -> Self:
        days, day_first = read_days(column.table, column.position, column.day_first, None)
        parts = _parts(days)
        fill = {
            name: mean_of(part)
            for name, part in parts.items()
            if len(np.unique(part[~np.isnan(part)])) > 1
        }
        offsets = offsets_of(np.array([parts[name] for name in fill]).T) if fill else []
        return cls(column.name, day_first, fill, offsets)

    def encode(self, column: Column) -> Array:
        days, _ = read_days(column.table, column.position, column.day_first, self.day_first)
        parts = _parts(days)
        values = np.column_stack([parts[name] for name in self.fill])
        return filled(values, list(self.fill.values()), self.offsets, column)

    def output_names(self) -> list[str]:
        return [f"{self.name} ({part})" for part in self.fill]

    def outcome(self) -> str:
        return f"dates ({', '.join(self.fill)})"


def holds_durations(column: Column) -> bool:
    first = [cell for cell in column.table.head[:, column.position] if cell]
    if first and not any(map(DURATION.fullmatch, first)):  # Most columns, at once.
        return False
    return 2 * sum(bool(DURATION.fullmatch(text)) for text in column.sample) > len(column.sample)


def _parts(days: Array) -> dict[str, Array]:
    whole = np.floor(days)
    months = np.nan_to_num(whole).astype("datetime64[D]").astype("datetime64[M]").astype(int)
    return {
        "day": days,
        "month": np.where(np.isnan(days), np.nan, months % 12 + 1),
        "weekday": (whole + 3) % 7,  # 1970 began on a Thursday.
        "hour": ((days - whole) * 24).round(3),
    }
