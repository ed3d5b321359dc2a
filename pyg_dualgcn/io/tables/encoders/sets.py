"""Categories and tags: a flag for each value."""

import re
from collections import Counter
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse

from pyg_dualgcn._backend.messages import noted
from pyg_dualgcn.io.tables.categories import (
    in_usual_spelling,
    likeliest_mark,
    positions_by_spelling,
    split_tags,
)
from pyg_dualgcn.io.tables.column_names import ends_with
from pyg_dualgcn.io.tables.encoders.base import Column, Encoder
from pyg_dualgcn.io.tables.numbers import MISSING, is_meant_as_number
from pyg_dualgcn.io.tables.table import listed, sorted_texts

FEW = 50  # So few flags are kept dense.
_MOST = 10_000
_CODES = {"zip", "zipcode", "postcode", "postalcode", "postal", "fips", "plz", "id"}


@dataclass
class CategoryEncoder(Encoder):
    kind: ClassVar[str] = "category"
    categories: list[str]
    any_spelling: bool = False  # Earlier models tell "Lyon" from "lyon".

    @classmethod
    def suits(cls, column: Column) -> bool:
        """Its values must repeat. Names do not."""
        return _repeats(column.counts) or has_few_values(column)

    @classmethod
    def fitted(cls, column: Column) -> Self:
        counts = Counter[str]()
        for text, count in column.counts.items():
            counts[_whole(text)] += count
        return cls(column.name, _commonest(counts), any_spelling=True)

    def encode(self, column: Column) -> Any:
        known = set(self.categories)
        values = [{text if text in known else _whole(text)} - {""} for text in column.distinct[1]]
        return _flags(column, values, self.categories, self.any_spelling)

    def output_names(self) -> list[str]:
        return [f"{self.name}={category}" for category in self.categories]

    def outcome(self) -> str:
        return f"{len(self.categories):,} categories"


@dataclass
class TagsEncoder(Encoder):
    kind: ClassVar[str] = "tags"
    tags: list[str]
    mark: str
    any_brackets: bool = False  # Earlier models learnt tags such as "{art".
    any_spelling: bool = False

    @classmethod
    def suits(cls, column: Column) -> bool:
        """Sentences and addresses have commas too, but their parts are long or do not repeat."""
        sample = column.sample
        rows = split_tags(sample, likeliest_mark(sample))
        tags = Counter(tag for row in rows for tag in row)
        if sample and all(text.startswith("[") for text in sample):
            return bool(tags)
        are_lists = sum(len(row) > 1 for row in rows) > len(rows) / 5
        are_short = sum(len(tag.split()) for tag in tags) <= 3 * len(tags)
        return are_lists and are_short and _repeats(tags)

    @classmethod
    def fitted(cls, column: Column) -> Self:
        mark, counts = likeliest_mark(column.sample), Counter[str]()
        for row, count in zip(split_tags(column.counts, mark), column.counts.values(), strict=True):
            counts.update(dict.fromkeys(row, count))
        return cls(column.name, _commonest(counts), mark, any_brackets=True, any_spelling=True)

    def encode(self, column: Column) -> Any:
        values = split_tags(column.distinct[1], self.mark, self.any_brackets)
        return _flags(column, values, self.tags, self.any_spelling)

    def output_names(self) -> list[str]:
        return [f"{self.name}={tag}" for tag in self.tags]

    def outcome(self) -> str:
        return f"{len(self.tags):,} tags"


def has_few_values(column: Column) -> bool:
    return 0 < len(column.counts) <= min(FEW, max(2, 0.8 * column.counts.total()))


def holds_codes(column: Column) -> bool:
    """Whether its numbers name things, as postcodes do, or stand beside a value such as "4+"."""
    first = [_whole(cell) for cell in column.table.head[:, column.position] if cell]
    if any("." in cell for cell in first) or not any(cell[0].isdigit() for cell in first):
        return False
    # Codes repeat or have one length, unlike lines of code.
    is_code = ends_with(column.name, {"code"}) and (
        _repeats(column.counts) or len(set(map(len, first))) == 1
    )
    has_zeros = any(re.fullmatch("0[0-9]{2,}", cell) for cell in first)
    if is_code or has_zeros or ends_with(column.name, _CODES):
        return len(column.counts) > (2 if _repeats(column.counts) else 10)
    return any(re.fullmatch(r"[<>≤≥]=? ?\d+|\d+ ?(\+|[-–] ?\d+)", cell) for cell in first) and (
        has_few_values(column) and any(map(is_meant_as_number, column.counts))
    )


def mixes_codes(column: Column) -> bool:
    """Whether the cells among its numbers are codes rather than slips: many such as ``85123A``
    among article numbers, or initials, as ``R`` for retired among the places in a race."""
    counts = {text: n for text, n in column.counts.items() if text.casefold() not in MISSING}
    others = [text for text in counts if not is_meant_as_number(text)]
    share = sum(counts[text] for text in others) / sum(counts.values())
    if not 0 < share <= 0.5:
        return False
    if all(len(text) == 1 and text.isupper() for text in others):
        return CategoryEncoder.suits(column) and not any("." in text for text in counts)
    has_units = any(re.fullmatch(r".* .*|[\d.,]{1,4}[^\W\d]+", text) for text in others)
    return share >= 0.05 and len(others) > 10 and not has_units


def _whole(text: str) -> str:
    """One missing value makes pandas save the code 41001 as 41001.0."""
    return text[:-2] if text.endswith(".0") and text[:-2].isdigit() else text


def _repeats(counts: Counter[str]) -> bool:
    return 0 < len(counts) <= counts.total() / 2


def _commonest(counts: Counter[str]) -> list[str]:
    counts = in_usual_spelling(counts)
    return sorted_texts(sorted(counts, key=lambda text: (-counts[text], text))[:_MOST])


def _flags(column: Column, values: list[set[str]], known: list[str], loose: bool) -> Any:
    """``values`` are those of each distinct cell. If ``loose``, they may be spelt otherwise."""
    positions = positions_by_spelling(known, set().union(*values) if loose else ())
    if unseen := sorted_texts(text for row in values for text in row if text not in positions):
        reason = "never saw" if len(known) < _MOST else f"does not have among its {_MOST:,}"
        noted(f"Values of {column.name!r} that the model {reason} count as empty: {listed(unseen)}")
    rows = [sorted({positions[text] for text in row if text in positions}) for row in values]
    indices, ends = [at for row in rows for at in row], np.cumsum([0, *map(len, rows)])
    shape = len(rows), len(known)
    flags = sparse.csr_array((np.ones(len(indices), np.float32), indices, ends), shape)
    return flags[column.distinct[0]].toarray() if len(known) <= FEW else flags[column.distinct[0]]
