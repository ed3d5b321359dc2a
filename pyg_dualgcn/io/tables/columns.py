"""Columns of a table as features of its nodes or its edges."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from pyg_dualgcn.io.tables.dates import holds_times
from pyg_dualgcn.io.tables.encoders.base import Column, Encoder, Remarks
from pyg_dualgcn.io.tables.encoders.infer import ENCODERS, basic_type, inferred_type, stored_encoder
from pyg_dualgcn.io.tables.encoders.sets import FEW
from pyg_dualgcn.io.tables.ends import counts_rows
from pyg_dualgcn.io.tables.names import ID_WORDS, ends_with
from pyg_dualgcn.io.tables.numbers import Numbers
from pyg_dualgcn.io.tables.options import Options, as_list
from pyg_dualgcn.io.tables.table import Table, listed, matches

_STYLES = {"color", "colour", "thickness", "opacity", "penwidth", "linestyle"}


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
    unused = [name for name in features.left_out if any(table.texts(table.columns.index(name)))]
    if unused:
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


def named_edge_columns(table: Table, options: Options) -> list[int]:
    if options.edge_columns == "auto" or options.like is not None:
        return []
    return [table.position("edge_columns", name) for name in as_list(options.edge_columns)]


def encode_edges(table: Table, free: list[int], options: Options, notes: list[str]) -> Features:
    """``free`` are the columns that hold no end and no weight. Missing numbers stay NaN."""
    named, declared = named_edge_columns(table, options), declared_types(table, options)
    known = {table.find(each["name"]): each for each in options.known("edge_columns") or []}
    positions = named
    if None in known:
        names = listed([each["name"] for each in options.known("edge_columns")])
        notes.append(
            f"The model reads the edge columns {names}, and {table.source} lacks some. None was "
            f"read, so the predictions may be worse. Add them to the edges"
        )
    elif options.like is not None:
        positions = [at for at in known if at is not None]
    elif options.edge_columns == "auto":
        ignored = {table.find(str(name)) for name in as_list(options.ignore_columns)}
        free = [at for at in free if at not in ignored]
        positions = [at for at in free if at in declared or _describes_edges(table, at)]

    numbers, features = Numbers(table, positions, options.decimal), Features([], [], [])
    for at in dict.fromkeys(positions):
        remedy = f", or pass column_types={{{table.columns[at]!r}: 'category'}}"
        column = Column(numbers, at, "" if known else remedy, options.day_first)
        is_asked = at in named or at in declared
        if known:
            encoder: Encoder | None = stored_encoder(known[at])
        else:
            kind = declared.get(at) or (inferred_type(column) if is_asked else None)
            encoder = fitted_encoder(column, kind, options, notes, lenient=True)
        if encoder is not None and _is_narrow(encoder):
            features.encoders.append(encoder)
            features.blocks.append(encoder.encode(column, Remarks(notes, fills_gaps=False)))
        elif is_asked:
            raise ValueError(
                f"The edge column {column.name!r} of {table.source} must hold numbers, dates, "
                f"vectors or up to {FEW} categories. Leave it out of edge_columns"
            )
    return features


def _is_narrow(encoder: Encoder) -> bool:
    """``edge_attr`` is dense, so it takes no text and no long list of categories."""
    width = len(encoder.output_names())
    return encoder.kind == "vector" or (encoder.kind != "text" and 0 < width <= FEW)


def _describes_edges(table: Table, position: int) -> bool:
    """Constants, row ids and the colours of a drawing do not."""
    name, cells = table.columns[position], table.values[position]
    count = len(cells.unique())
    if count < 2 or table.types.get(name) == "drawing" or ends_with(name, _STYLES):
        return False
    if name.casefold() in ("width", "size", "r", "g", "b", "style"):
        names = {each.casefold() for each in table.columns}
        return not (names & _STYLES or names >= set("rgb"))
    if count < len(cells) or holds_times(table, position):
        return True
    is_key = ends_with(name, ID_WORDS) or (name == "" and matches(cells, "[0-9]+").all())
    return not (is_key or counts_rows(cells))
