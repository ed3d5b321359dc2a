"""Which encoder a column gets."""

from typing import Any

from pyg_dualgcn.io.tables.encoders.base import Column, Encoder
from pyg_dualgcn.io.tables.encoders.numeric import (
    DateEncoder,
    NumberEncoder,
    VectorEncoder,
    holds_durations,
)
from pyg_dualgcn.io.tables.encoders.records import RecordEncoder
from pyg_dualgcn.io.tables.encoders.sets import (
    CategoryEncoder,
    TagsEncoder,
    has_few_values,
    holds_codes,
)
from pyg_dualgcn.io.tables.encoders.text import PretrainedEncoder, TextEncoder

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


def describe(encoder: Encoder) -> dict[str, Any]:
    return {"type": encoder.kind} | vars(encoder)


def stored_encoder(description: dict[str, Any]) -> Encoder:
    fields = dict(description)
    kind = fields.pop("type", "category" if "categories" in fields else "number")  # Version 1's.
    try:
        return ENCODERS[kind](**fields)
    except (KeyError, TypeError):
        raise ValueError(
            f"The model's column {fields.get('name')!r} needs a newer release"
        ) from None
