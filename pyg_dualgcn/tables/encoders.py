"""One encoder for each kind of feature column.

An encoder's fields are its description, which a saved model keeps as JSON.
"""

from abc import ABC, abstractmethod
from collections import Counter
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any, Self

import numpy as np

from pyg_dualgcn.aliases import Array
from pyg_dualgcn.tables.numbers import Numbers
from pyg_dualgcn.tables.table import listed, positions_in, sorted_texts

MAX_CATEGORIES = 50


@dataclass
class Remarks:
    notes: list[str]
    gaps: Counter[str] = field(default_factory=Counter)  # Missing numbers, by column.


@dataclass
class Column:
    table_numbers: Numbers
    position: int
    remedy: str  # For a cell of text among numbers.

    @property
    def name(self) -> str:
        return self.table_numbers.table.columns[self.position]

    @property
    def cells(self) -> Array:
        return self.table_numbers.table.cells[:, self.position]

    @cached_property
    def numbers(self) -> Array | None:
        """With NaN for missing ones, or None if the column is text."""
        return self.table_numbers.read(self.position, self.remedy)


@dataclass
class Encoder(ABC):
    name: str

    @classmethod
    @abstractmethod
    def fitted(cls, column: Column) -> Self | None:
        """An encoder for the column, if it is of this kind."""

    @abstractmethod
    def encode(self, column: Column, remarks: Remarks) -> Array:
        """A row for each cell. The column may be from another table than the encoder."""

    @abstractmethod
    def output_names(self) -> list[str]: ...


@dataclass
class NumberEncoder(Encoder):
    fill: float

    @classmethod
    def fitted(cls, column: Column) -> Self | None:
        if column.numbers is None or np.isnan(column.numbers).all():
            return None
        # Sorted, so that the order of the rows cannot change the last bit.
        present = np.sort(column.numbers[~np.isnan(column.numbers)])
        return cls(column.name, float(present.mean()) if np.ptp(present) else 0.0)

    def encode(self, column: Column, remarks: Remarks) -> Array:
        values = column.numbers
        if values is None:  # This names the first cell that is no number.
            values = column.table_numbers.read_all(column.position, f"value of {column.name!r}")
        remarks.gaps[column.name] = int(np.isnan(values).sum())
        return np.nan_to_num(values, nan=self.fill).astype(np.float32)[:, None]

    def output_names(self) -> list[str]:
        return [self.name]


@dataclass
class CategoryEncoder(Encoder):
    categories: list[str]

    @classmethod
    def fitted(cls, column: Column) -> Self | None:
        if column.numbers is not None:
            return None
        categories = sorted_texts(column.cells)
        if len(categories) > min(MAX_CATEGORIES, max(2, 0.8 * (column.cells != "").sum())):
            return None
        return cls(column.name, categories)

    def encode(self, column: Column, remarks: Remarks) -> Array:
        codes = positions_in(self.categories, column.cells)
        if unseen := sorted_texts(column.cells[codes < 0]):
            remarks.notes.append(
                f"Values of {column.name!r} that the model never saw count as empty: "
                f"{listed(unseen)}"
            )
        one_hot: Array = codes[:, None] == np.arange(len(self.categories))
        return one_hot

    def output_names(self) -> list[str]:
        return [f"{self.name}={category}" for category in self.categories]


_KINDS: tuple[type[Encoder], ...] = (NumberEncoder, CategoryEncoder)


def fit_encoder(column: Column) -> Encoder | None:
    return next(filter(None, (kind.fitted(column) for kind in _KINDS)), None)


def stored_encoder(description: dict[str, Any]) -> Encoder:
    for kind in _KINDS:
        if description.keys() == {each.name for each in fields(kind)}:
            return kind(**description)
    raise ValueError(f"The model's column {description.get('name')!r} needs a newer release")
