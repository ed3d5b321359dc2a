"""Columns of a table as features of its nodes or its edges. All readers encode them here."""

from collections.abc import Callable, Container, Mapping
from dataclasses import replace
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from pyg_dualgcn._backend.messages import argument
from pyg_dualgcn.io.tables.dates import holds_times
from pyg_dualgcn.io.tables.drift import check_column, profile
from pyg_dualgcn.io.tables.encoders.base import Column, Encoder, Remarks
from pyg_dualgcn.io.tables.encoders.infer import (
    ENCODERS,
    basic_type,
    describe,
    inferred_type,
    stored_encoder,
)
from pyg_dualgcn.io.tables.encoders.sets import FEW
from pyg_dualgcn.io.tables.ends import counts_rows
from pyg_dualgcn.io.tables.names import ID_WORDS, ends_with
from pyg_dualgcn.io.tables.numbers import Numbers
from pyg_dualgcn.io.tables.options import Options, as_list
from pyg_dualgcn.io.tables.table import Table, listed, matches

_STYLES = {"color", "colour", "thickness", "opacity", "penwidth", "linestyle"}

# By position: a model's encoder, the type that the user stated, or None to infer it.
Wanted: TypeAlias = Mapping[int, Encoder | str | None]


class Features(NamedTuple):
    blocks: list[Any]  # Dense or sparse, for each encoder.
    encoders: list[Encoder]
    left_out: list[str]

    @property
    def names(self) -> list[str]:
        return [name for encoder in self.encoders for name in encoder.output_names()]

    @property
    def schema(self) -> list[dict[str, Any]]:
        """What a model keeps, and :func:`stored_columns` reads."""
        return list(map(describe, self.encoders))


def stored_columns(table: Table, schema: list[dict[str, Any]]) -> Wanted:
    if missing := [each["name"] for each in schema if table.find(each["name"]) is None]:
        raise ValueError(f"{table.source} lacks the model's feature columns {listed(missing)}")
    return {table.position("like", each["name"]): stored_encoder(each) for each in schema}


def encode_columns(
    table: Table,
    wanted: Wanted,
    options: Options,
    remarks: Remarks,
    optional: Container[int] = (),
    prefix: str = "",
    suits: Callable[[Encoder], bool] = lambda encoder: True,
) -> Features:
    """A bad cell in an ``optional`` column stops nothing. Options put ``prefix`` before a name."""
    numbers, features = Numbers(table, list(wanted), options.decimal), Features([], [], [])
    for position, encoder in wanted.items():
        column = Column(numbers, position, "", options.day_first, options.text_model)
        is_new = not isinstance(encoder, Encoder)
        if not isinstance(encoder, Encoder):
            as_category = argument("column_types", {prefix + column.name: "category"})
            ignored = argument("ignore_columns", prefix + column.name)
            column.remedy = f", or pass {as_category} or {ignored}"
            encoder = _fitted(column, encoder, options, remarks.notes, position in optional)
        if encoder is None or not encoder.output_names() or not suits(encoder):
            features.left_out.append(column.name)
            continue
        no_rows = np.empty((0, len(encoder.output_names())), np.float32)
        features.encoders.append(encoder)
        features.blocks.append(encoder.encode(column, remarks) if len(table) else no_rows)
        if is_new:
            encoder.usual = profile(column, encoder, features.blocks[-1])
        else:
            check_column(prefix + column.name, column, encoder, features.blocks[-1], options)
    return features


def encode_nodes(
    table: Table,
    positions: list[int],
    known: list[dict[str, Any]] | None,
    options: Options,
    notes: list[str],
) -> Features:
    """``known`` describes a model's columns, which then take the place of ``positions``."""
    declared, remarks = declared_types(table, options), Remarks(notes)
    own = {position: declared.get(position) for position in positions}
    wanted = own if known is None else stored_columns(table, known)
    features = encode_columns(table, wanted, options, remarks)
    if remarks.gaps.total():
        notes.append(
            f"{remarks.gaps.total():,} missing numbers in {table.source} were set to their "
            f"column's mean, or to 0 in a column with one value: {listed(list(+remarks.gaps))}"
        )
    unused = [name for name in features.left_out if any(table.texts(table.columns.index(name)))]
    if unused:
        remedy = f"To use text, dates, tags and vectors, pass {argument('column_types', 'auto')}"
        if options.column_types is not None:
            example = argument("column_types", {unused[0]: "category"})
            remedy = f"To use one, give its type, as in {example}"
        notes.append(
            f"Columns left out, as text or codes with many values: {listed(unused)}. {remedy}"
        )
    if empty := [name for name in features.left_out if name not in unused]:
        notes.append(f"Empty columns of {table.source} were left out: {listed(empty)}")
    return features


def check_text_model(options: Options, schema: list[dict[str, Any]]) -> None:
    if options.text_model and not any(each["type"] == "embedding" for each in schema):
        raise ValueError(
            f"{argument('text_model')} has no column of text to encode. Name one with "
            f"{argument('column_types', {'COLUMN': 'text'})} when you train, or leave it out"
        )


def declared_types(table: Table, options: Options) -> dict[int, str]:
    """By position. A name may be another table's."""
    if not isinstance(options.column_types, Mapping):
        return {}
    return {
        table.position("column_types", column): kind
        for column, kind in options.column_types.items()
        if isinstance(column, int) or table.find(column) is not None
    }


def _fitted(
    column: Column, kind: str | None, options: Options, notes: list[str], lenient: bool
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
    known = options.known("edge_columns") or []
    wanted: Wanted = {at: declared.get(at) for at in named}
    if None in (table.find(each["name"]) for each in known):
        notes.append(
            f"The model reads the edge columns {listed([each['name'] for each in known])}, and "
            f"{table.source} lacks some. None was read, so the predictions may be worse. Add them "
            f"to the edges"
        )
    elif options.like is not None:
        wanted = stored_columns(table, known)
    elif options.edge_columns == "auto":
        ignored = {table.find(str(name)) for name in as_list(options.ignore_columns)}
        free = [at for at in free if at not in ignored]
        wanted = {at: declared.get(at) for at in free if at in declared or _describes(table, at)}

    options, unasked = replace(options, column_types="auto", text_model=None), {*wanted} - {*named}
    remarks = Remarks(notes, fills_gaps=False)
    features = encode_columns(table, wanted, options, remarks, unasked, suits=_is_narrow)
    for name in {table.columns[at] for at in [*named, *declared]} & {*features.left_out}:
        raise ValueError(
            f"The edge column {name!r} of {table.source} must hold numbers, dates, vectors or up "
            f"to {FEW} categories. Leave it out of {argument('edge_columns')}"
        )
    return features._replace(left_out=[])


def _is_narrow(encoder: Encoder) -> bool:
    """``edge_attr`` is dense, so it takes no text and no long list of categories."""
    width = len(encoder.output_names())
    return encoder.kind == "vector" or (encoder.kind != "text" and 0 < width <= FEW)


def _describes(table: Table, position: int) -> bool:
    """Whether it says something of edges. Constants, row ids and a drawing's colours do not."""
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
