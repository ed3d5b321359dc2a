"""The further columns of an edge table, as ``edge_attr``."""

import numpy as np

from pyg_dualgcn.tables.columns import Features, declared_types, fitted_encoder
from pyg_dualgcn.tables.dates import holds_times
from pyg_dualgcn.tables.encoders.base import Column, Encoder, Remarks
from pyg_dualgcn.tables.encoders.infer import inferred_type, stored_encoder
from pyg_dualgcn.tables.encoders.sets import FEW
from pyg_dualgcn.tables.ends import counts_rows
from pyg_dualgcn.tables.names import ID_WORDS, ends_with
from pyg_dualgcn.tables.numbers import Numbers
from pyg_dualgcn.tables.options import Options, as_list
from pyg_dualgcn.tables.table import Table, listed, matches

_STYLES = {"color", "colour", "thickness", "opacity", "penwidth", "linestyle"}


def named_columns(table: Table, options: Options) -> list[int]:
    if options.edge_columns == "auto" or options.like is not None:
        return []
    return [table.position("edge_columns", name) for name in as_list(options.edge_columns)]


def read_edge_columns(
    table: Table, free: list[int], options: Options, notes: list[str]
) -> Features:
    """``free`` are the columns that hold no end and no weight. Missing numbers stay NaN."""
    named, declared = named_columns(table, options), declared_types(table, options)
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
    is_key = ends_with(name, ID_WORDS) or (name == "" and np.all(matches(cells, "[0-9]+")))
    return not (is_key or counts_rows(cells))
