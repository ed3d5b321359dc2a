"""Which encoder a column gets, as does each field of a JSON object, a struct or a series."""

import ast
import contextlib
import json
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse

from pyg_dualgcn._backend.messages import decided
from pyg_dualgcn.io.tables.encoders.base import Column, Encoder
from pyg_dualgcn.io.tables.encoders.numeric import (
    DateEncoder,
    NumberEncoder,
    VectorEncoder,
    holds_durations,
)
from pyg_dualgcn.io.tables.encoders.sets import (
    CategoryEncoder,
    TagsEncoder,
    has_few_values,
    holds_codes,
)
from pyg_dualgcn.io.tables.encoders.text import PretrainedEncoder, TextEncoder
from pyg_dualgcn.io.tables.formats.frames import as_text
from pyg_dualgcn.io.tables.numbers import Numbers
from pyg_dualgcn.io.tables.table import Table, as_cells

_MOST_FIELDS = 200


def basic_type(column: Column) -> str | None:
    """Without ``column_types``."""
    if column.numbers is not None:
        return "number" if NumberEncoder.suits(column) else None
    return "category" if has_few_values(column) else None


def inferred_type(column: Column) -> str | None:
    stated = column.table.types.get(column.name)
    if stated in ("category", "vector"):
        return stated
    if holds_codes(column):
        return "category" if CategoryEncoder.suits(column) else None
    if holds_durations(column):
        return "number"
    kind = next((kind for kind, encoder in ENCODERS.items() if encoder.suits(column)), None)
    return "category" if kind == "text" and has_few_values(column) else kind


def stored_encoder(description: dict[str, Any]) -> Encoder:
    fields = dict(description)
    kind = fields.pop("type", "category" if "categories" in fields else "number")  # Version 1's.
    try:
        return ENCODERS[kind](**fields)
    except (KeyError, TypeError):
        raise ValueError(
            f"The model's column {fields.get('name')!r} needs a newer release"
        ) from None


@dataclass
class RecordEncoder(Encoder):
    """Each field is encoded as a column would be, under a name such as ``size.width``."""

    kind: ClassVar[str] = "record"
    fields: list[dict[str, Any]]

    @classmethod
    def suits(cls, column: Column) -> bool:
        """Lists of one length are vectors, and those that could be sets are tags."""
        values = [_parsed(text) for text in column.sample if text[0] in "[{"]
        series = list(filter(_is_series, values))
        if 2 * len(series) > len(column.sample):
            is_ragged = max(Counter(map(len, series)).values()) < 0.9 * len(series)
            are_sets = all(len({x for x in s if x >= 0 and x % 1 == 0}) == len(s) for s in series)
            return is_ragged and not are_sets
        return 2 * sum(map(_is_nested, values)) > len(column.sample)

    @classmethod
    def fitted(cls, column: Column) -> Self:
        fields = [(each, inferred_type(each)) for each in _field_columns(column, None)]
        encoders = [ENCODERS[kind].fitted(each) for each, kind in fields if kind]
        return cls(column.name, [each.to_dict() for each in encoders if each.output_names()])

    def encode(self, column: Column) -> Any:
        encoders = self._encoders()
        pairs = zip(encoders, _field_columns(column, [each.name for each in encoders]), strict=True)
        blocks = [encoder.encode(each) for encoder, each in pairs]
        if any(map(sparse.issparse, blocks)):
            return sparse.hstack(list(map(sparse.csr_array, blocks)), "csr")
        return np.hstack(blocks)

    def output_names(self) -> list[str]:
        return [name for each in self._encoders() for name in each.output_names()]

    def outcome(self) -> str:
        return f"records of {len(self.fields):,} fields"

    def _encoders(self) -> list[Encoder]:
        return list(map(stored_encoder, self.fields))


# In the order in which they are tried.
_ENCODERS = (
    NumberEncoder,
    DateEncoder,
    RecordEncoder,
    VectorEncoder,
    TagsEncoder,
    TextEncoder,
    CategoryEncoder,
)
ENCODERS: dict[str, type[Encoder]] = {each.kind: each for each in (*_ENCODERS, PretrainedEncoder)}


def _field_columns(column: Column, names: list[str] | None) -> list[Column]:
    codes, texts = column.distinct
    records = [dict(_fields(column.name, _parsed(text))) for text in texts]
    if names is None:
        counts = Counter(name for record in records for name in record)
        names = sorted(counts, key=lambda name: (-counts[name], name))[:_MOST_FIELDS]
        if len(names) < len(counts):
            decided(f"Of the {len(counts):,} fields of {column.name!r}, the commonest were read")
    values = [as_cells([each.get(name, "") for each in records]).take(codes) for name in names]
    table = Table(column.table.source, values, column.table.lines, names, column.table.unit)
    numbers = Numbers(table, list(range(len(names))), ".")
    return [replace(column, table_numbers=numbers, position=at) for at in range(len(names))]


def _fields(name: str, value: Any) -> Iterator[tuple[str, str]]:
    if _is_series(value):
        if known := [number for number in value if not np.isnan(number)]:
            for statistic in (len, sum, np.mean, min, max):
                yield f"{name} ({statistic.__name__})", as_text(statistic(known))
    elif isinstance(value, dict):  # A field that is nested in turn gets such an encoder too.
        yield from ((f"{name}.{key}", as_text(each)) for key, each in value.items())
    elif _is_nested(value):  # A list of records becomes a record of lists.
        rows = [each for each in value if isinstance(each, dict)]
        yield f"{name} (len)", str(len(rows))
        for key in {key for row in rows for key in row}:
            items = [row[key] for row in rows if row.get(key) is not None]
            field = f"{name}.{key}"
            yield from _fields(field, items) if _is_series(items) else [(field, as_text(items))]


def _parsed(text: str) -> Any:
    """JSON, or what Python writes for a struct. Parquet's maps are lists of pairs."""
    for parse in (json.loads, ast.literal_eval):
        with contextlib.suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            value = parse(re.sub(r"(?<=[\[ ])nan(?=[,\]])", "NaN", text))
            return dict(value) if text.startswith("[('") else value
    return None


def _is_series(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and {*map(type, value)} <= {int, float}


def _is_nested(value: Any) -> bool:
    return isinstance(value, dict) or (isinstance(value, list) and dict in map(type, value))
