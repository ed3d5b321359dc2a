"""What every encoder does. Its fields are its description, which a saved model keeps as data."""

from abc import ABC, abstractmethod
from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from pyg_dualgcn._backend.aliases import Array
from pyg_dualgcn.io.tables.numbers import MISSING, Numbers
from pyg_dualgcn.io.tables.table import Table, factorized

_SAMPLE = 1000
_LARGEST_OFFSET = 1e5  # Times the spread, of which float32 then still resolves a hundredth.


@dataclass
class Column:
    table_numbers: Numbers
    position: int
    day_first: bool | None
    text_model: str | None
    gaps: Counter[str] | None  # Counts the missing numbers that are filled. If None, they stay NaN.
    whole_words: bool = False  # Even of short texts.

    @property
    def table(self) -> Table:
        return self.table_numbers.table

    @property
    def name(self) -> str:
        return self.table.columns[self.position]

    @cached_property
    def distinct(self) -> tuple[Array, Array]:
        """A code for each cell, and the text of each code."""
        return factorized(self.table.values[self.position])

    @cached_property
    def counts(self) -> Counter[str]:
        """Of the cells that are not empty."""
        codes, texts = self.distinct
        counts = Counter(dict(zip(texts, np.bincount(codes).tolist(), strict=True)))
        del counts[""]
        return counts

    @cached_property
    def sample(self) -> list[str]:
        """Of the cells that have a value, in a way that the order of the rows cannot change."""
        texts = sorted(text for text in self.counts if text.casefold() not in MISSING)
        return texts[:: len(texts) // _SAMPLE + 1]

    @cached_property
    def numbers(self) -> Array | None:
        """With NaN for missing ones, or None if the column is text."""
        return self.table_numbers.read(self.position)


@dataclass
class Encoder(ABC):
    kind: ClassVar[str]
    name: str
    usual: list[float] = field(default_factory=list, kw_only=True)  # The column's `profile`.

    def to_dict(self) -> dict[str, Any]:
        """What a model keeps, and ``stored_encoder`` reads."""
        return {"type": self.kind} | vars(self)

    @classmethod
    def suits(cls, column: Column) -> bool:
        """Whether a column of no stated type looks like this one."""
        return False

    @classmethod
    @abstractmethod
    def fitted(cls, column: Column) -> Self: ...

    @abstractmethod
    def encode(self, column: Column) -> Any:
        """A row for each cell, dense or sparse. The column may be from another table."""

    @abstractmethod
    def output_names(self) -> list[str]: ...

    @abstractmethod
    def outcome(self) -> str:
        """What the column became, for the summary."""


def mean_of(values: Array) -> float:
    """What a missing value becomes. In a column of one value, that value means "present"."""
    # Sorted, so that the order of the rows cannot change the last bit.
    present = np.sort(values[~np.isnan(values)])
    return float(present.mean()) if len(present) and np.ptp(present) else 0.0


def offsets_of(values: Array) -> list[float]:
    """What to subtract from each column so that float32 keeps its differences, as those of
    1.7e9 ± 20. The list is empty if no column needs that."""
    offsets = []
    for column in values.T:
        distinct = np.unique(column[~np.isnan(column)])
        middle = distinct[len(distinct) // 2] if len(distinct) else 0
        spread = np.median(abs(distinct - middle)) if len(distinct) > 1 else np.inf
        offsets.append(float(middle) if abs(middle) > _LARGEST_OFFSET * spread else 0.0)
    return offsets if any(offsets) else []


def filled(values: Array, fills: Any, offsets: list[float], column: Column) -> Array:
    if column.gaps is not None:
        column.gaps[column.name] = int(np.isnan(values).any(1).sum())
        values = np.where(np.isnan(values), fills, values)
    return (values - offsets if offsets else values).astype(np.float32)
