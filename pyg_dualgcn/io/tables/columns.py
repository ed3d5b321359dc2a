"""Columns of a table as features of its nodes or its edges. All readers encode them here."""

from collections import Counter
from collections.abc import Callable, Mapping
from itertools import groupby
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pyarrow.compute as pc
import torch
from scipy import sparse
from torch import Tensor

from pyg_dualgcn._backend.messages import argument, decided, doubt
from pyg_dualgcn.io.tables.drift import check_column, profile
from pyg_dualgcn.io.tables.encoders.base import Column, Encoder
from pyg_dualgcn.io.tables.encoders.infer import ENCODERS, basic_type, inferred_type, stored_encoder
from pyg_dualgcn.io.tables.encoders.sets import CategoryEncoder, mixes_codes
from pyg_dualgcn.io.tables.numbers import Numbers
from pyg_dualgcn.io.tables.options import Options
from pyg_dualgcn.io.tables.schema import Encoders
from pyg_dualgcn.io.tables.table import Cells, Table, as_cells, listed

DESCRIBING = 8  # Columns.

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
    def schema(self) -> Encoders:
        """What a model keeps, and :func:`stored_columns` reads."""
        return [encoder.to_dict() for encoder in self.encoders]


def stored_columns(table: Table, schema: Encoders) -> Wanted:
    if missing := [each["name"] for each in schema if table.find(each["name"]) is None]:
        raise ValueError(f"{table.source} lacks the model's feature columns {listed(missing)}")
    return {table.position("like", each["name"]): stored_encoder(each) for each in schema}


def encode_columns(
    table: Table,
    wanted: Wanted,
    options: Options,
    prefix: str = "",
    suits: Callable[[Encoder], bool] = lambda encoder: True,
    gaps: Counter[str] | None = None,
    whole_words: bool = False,
) -> Features:
    """Options put ``prefix`` before a name. Missing numbers stay NaN, unless ``gaps`` is there to
    count them."""
    numbers, features = Numbers(table, list(wanted), options.decimal), Features([], [], [])
    for position, encoder in wanted.items():
        column = Column(numbers, position, options.day_first, options.text_model, gaps, whole_words)
        is_new = not isinstance(encoder, Encoder)
        if not isinstance(encoder, Encoder):
            encoder = _fitted(column, encoder, options, prefix + column.name)
        if encoder is None or not encoder.output_names() or not suits(encoder):
            features.left_out.append(column.name)
            continue
        no_rows = np.empty((0, len(encoder.output_names())), np.float32)
        features.encoders.append(encoder)
        features.blocks.append(encoder.encode(column) if len(table) else no_rows)
        if is_new:
            encoder.usual = profile(column, encoder, features.blocks[-1])
        else:
            check_column(prefix + column.name, column, encoder, features.blocks[-1], options)
    return features


def check_text_model(options: Options, schema: Encoders) -> None:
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


def _fitted(column: Column, kind: str | None, options: Options, name: str) -> Encoder | None:
    """Without a ``kind``, it is inferred. Options call the column ``name``."""
    is_stated = kind is not None
    is_basic = options.column_types is None and column.table.types.get(column.name) != "vector"
    try:
        kind = kind or (basic_type(column) if is_basic else inferred_type(column))
        if kind != "text" or column.text_model is None:
            return None if kind is None else ENCODERS[kind].fitted(column)
    except ValueError as error:
        if is_stated:
            raise
        if mixes_codes(column):
            decided(f"{name!r} holds codes, not numbers")
            return CategoryEncoder.fitted(column) if CategoryEncoder.suits(column) else None
        remedies: dict[str, dict[str, Any]] = {
            "Or, if its values are categories": {"column_types": {name: "category"}},
            "Or leave it out": {"ignore_columns": name},
        }
        doubt(str(error), remedies)
        return None
    return ENCODERS["embedding"].fitted(column)


def descriptions(nodes: Table, features: Features) -> list[str]:
    """What a person would know each node by: its names and texts, or else its first cells."""
    texts = (each.name for each in features.encoders if each.kind in ("text", "embedding"))
    positions = sorted({nodes.position("name", name) for name in [*features.left_out, *texts]})
    if positions:
        return _joined_cells([(nodes.values[at], "") for at in positions], " · ")
    return named_cells(nodes, [], features)


def named_cells(nodes: Table, first: list[str], features: Features) -> list[str]:
    """Each row as ``name=cell``, for these columns and then as many features as are shown."""
    others = (each.name for each in features.encoders if each.kind != "vector")
    names = [*dict.fromkeys([*first, *others])][:DESCRIBING]
    columns = [(nodes.values[nodes.position("name", name)], f"{name}=") for name in names]
    return _joined_cells(columns, ", ") if columns else []


def _joined_cells(columns: list[tuple[Cells, str]], separator: str) -> list[str]:
    """Of each row, the cells that are not empty, each after its column's prefix."""
    empty, parts = as_cells([""])[0], []
    for cells, prefix in columns:
        part = pc.binary_join_element_wise(as_cells([separator + prefix])[0], cells, empty)
        parts.append(pc.if_else(pc.equal(cells, empty), empty, part))
    rows = pc.binary_join_element_wise(*parts, empty)
    return list(pc.utf8_slice_codeunits(rows, len(separator)).to_pylist())


def feature_matrix(blocks: list[Any]) -> Tensor | None:
    """The blocks side by side. It is sparse if any of them is."""
    blocks = [each for each in grouped(blocks) if each.shape[1]]
    if not any(map(sparse.issparse, blocks)):
        return torch.from_numpy(np.hstack(blocks)) if blocks else None
    whole = sparse.hstack(list(map(sparse.coo_array, blocks)), "coo", np.float32)
    indices = torch.from_numpy(np.stack([whole.row, whole.col])).long()
    values = torch.from_numpy(whole.data)
    return torch.sparse_coo_tensor(indices, values, whole.shape, check_invariants=True).coalesce()


def grouped(blocks: list[Any]) -> list[Any]:
    """With neighbouring dense blocks as one."""
    runs = groupby(blocks, sparse.issparse)
    return [(sparse.hstack if is_sparse else np.hstack)(list(run)) for is_sparse, run in runs]
