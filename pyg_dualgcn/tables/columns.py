"""Columns of a table as features."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any, NamedTuple

from pyg_dualgcn.tables.encoders.base import Column, Encoder, Remarks
from pyg_dualgcn.tables.encoders.infer import ENCODERS, basic_type, inferred_type, stored_encoder
from pyg_dualgcn.tables.numbers import Numbers
from pyg_dualgcn.tables.options import Options
from pyg_dualgcn.tables.table import Table, listed


class Features(NamedTuple):
    blocks: list[Any]  # Dense or sparse, for each encoder.
    encoders: list[Encoder]
    left_out: list[str]


def encode_features(
    table: Table,
    positions: list[int],
    known: list[dict[str, Any]] | None,
    options: Options,
    notes: list[str],
) -> Features:
    """``known`` describes a model's columns, which then take the place of ``positions``."""
    if known is not None:
        if missing := [each["name"] for each in known if table.find(each["name"]) is None]:
            raise ValueError(f"{table.source} lacks the model's feature columns {listed(missing)}")
        positions = [table.position("like", each["name"]) for each in known]
    numbers, remarks = Numbers(table, positions, options.decimal), Remarks(notes)
    features, declared = Features([], [], []), declared_types(table, options)
    for turn, position in enumerate(positions):
        name = table.columns[position]
        remedy = f", or pass column_types={{{name!r}: 'category'}} or ignore_columns={name!r}"
        column = Column(
            numbers, position, "" if known else remedy, options.day_first, options.text_model
        )
        if known is None:
            encoder = fitted_encoder(column, declared.get(position), options, notes)
        else:
            encoder = stored_encoder(known[turn])
        if encoder is None or not encoder.output_names():
            features.left_out.append(name)
        else:
            features.encoders.append(encoder)
            features.blocks.append(encoder.encode(column, remarks))
    if remarks.gaps.total():
        notes.append(
            f"{remarks.gaps.total():,} missing numbers in {table.source} were set to their "
            f"column's mean, or to 0 in a column with one value: {listed(list(+remarks.gaps))}"
        )
    if unused := [
        name for name in features.left_out if any(table.texts(table.columns.index(name)))
    ]:
        remedy = "To use text, dates, tags and vectors, pass column_types='auto'"
        if options.column_types is not None:
            remedy = f"To use one, give its type, as in column_types={{{unused[0]!r}: 'category'}}"
        notes.append(
            f"Columns left out, as text or codes with many values: {listed(unused)}. {remedy}"
        )
    if empty := [name for name in features.left_out if name not in unused]:
        notes.append(f"Empty columns of {table.source} were left out: {listed(empty)}")
    return features


def declared_types(table: Table, options: Options) -> dict[int, str]:
    """By position. A name may be another table's."""
    if not isinstance(options.column_types, Mapping):
        return {}
    return {
        table.position("column_types", column): kind
        for column, kind in options.column_types.items()
        if isinstance(column, int) or table.find(column) is not None
    }


def outcomes(encoders: list[Encoder]) -> list[str]:
    names = defaultdict(list)
    for encoder in encoders:
        names[encoder.outcome()].append(encoder.name)
    return [f"{listed(columns)} as {outcome}" for outcome, columns in names.items()]


def fitted_encoder(
    column: Column, kind: str | None, options: Options, notes: list[str], lenient: bool = False
) -> Encoder | None:
    """Without a ``kind``, it is inferred. If ``lenient``, text among numbers is only a note."""
    is_stated = kind is not None
    is_basic = options.column_types is None and column.table.types.get(column.name) != "vector"
    if not (is_stated or lenient):
        kind = basic_type(column) if is_basic else inferred_type(column)
    try:
        kind = kind or (inferred_type(column) if lenient else None)
        if kind != "text" or column.text_model is None:
            return None if kind is None else ENCODERS[kind].fitted(column)
    except ValueError as error:
        if is_stated:
            raise
        # Nobody asked for this column, so it must not stop the others.
        notes.append(f"{error}. Until then the column is left out")
        return None
    return ENCODERS["embedding"].fitted(column)
