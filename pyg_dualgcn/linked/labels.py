"""The label's table: its targets, its split, and the columns that identify its rows."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch_geometric.data import HeteroData

from pyg_dualgcn.aliases import Array
from pyg_dualgcn.cells import plain_text
from pyg_dualgcn.linked.rows import read_times
from pyg_dualgcn.linked.schema import Schema, key_cells
from pyg_dualgcn.tables.added import merged_labels
from pyg_dualgcn.tables.columns import Features
from pyg_dualgcn.tables.encoders.infer import stored_encoder
from pyg_dualgcn.tables.labels import Targets
from pyg_dualgcn.tables.nodes import descriptions, read_labels
from pyg_dualgcn.tables.options import Options, as_list
from pyg_dualgcn.tables.splits import read_split
from pyg_dualgcn.tables.table import Table, as_cells, as_numpy, first_row, listed


def add_labels(
    data: HeteroData,
    schema: Schema,
    split: list[int],
    files: list[Table],
    options: Options,
    notes: list[str],
) -> Targets:
    target, headings = data.columns["target"], as_list(data.columns["label"])
    store, layout, table = data[target], data.columns["tables"][target], schema.tables[target]
    linked = [column for link in schema.links if link.table == target for column in link.columns]
    identifying = list(dict.fromkeys([*(layout["key"] or linked), *as_list(layout["time"])]))
    store.key_columns = {each: _texts(table, each).tolist() for each in identifying}
    if not layout["key"]:
        store.node_ids = list(map(str, range(len(table))))

    encoders = list(map(stored_encoder, layout["features"]))
    left_out = [each for each in layout["left_out"] if table.find(each) is not None]
    if texts := descriptions(table, Features([], encoders, left_out)):
        store.node_texts = texts

    labelled, found = table, [at for at in map(table.find, headings) if at is not None]
    if files:
        blank = np.full(len(table), "", object)
        own = {
            each: blank if table.find(each) is None else _texts(table, each) for each in headings
        }
        by_id = [_by_id(each, table, layout, store, options) for each in files]
        labelled = merged_labels(np.array(store.node_ids, object), own, by_id)
        found = list(range(len(headings)))
    targets = read_labels(labelled, found if len(found) == len(headings) else [], options, notes)
    store.y, store.class_names = torch.from_numpy(targets.y), targets.names
    data.columns |= {"task": targets.task, "class_names": targets.names}

    if split:
        roles = read_split(table, split, targets.is_known, options)
        for role, name in enumerate(("train_mask", "val_mask", "test_mask")):
            mask = (roles == role) & (targets.is_known if found else True)
            if mask.any() or role == 0:
                store[name] = torch.from_numpy(mask)
        data.columns["split"] = [table.columns[position] for position in split]
    return targets


def _texts(table: Table, column: str) -> Array:
    return table.texts(table.position("column", column))


def _by_id(
    file: Table, table: Table, layout: dict[str, Any], store: Any, options: Options
) -> Table:
    """The file with each row's id in place of its keys, which outlast a new order of the rows."""
    columns = layout["key"] or [each for each in store.key_columns if file.find(each) is not None]

    def keys(rows: Table) -> list[tuple[str, ...]]:
        # A spreadsheet saves dates in a form of its own.
        parts = (
            read_times(rows, layout, options).astype(str)
            if each == layout["time"]
            else map(plain_text, as_numpy(key_cells(rows, [each])))
            for each in columns
        )
        return list(zip(*parts, strict=True))

    is_keyed = columns and None not in map(file.find, columns)
    ids = dict(zip(keys(table), store.node_ids, strict=True)) if is_keyed else {}
    if len(ids) < len(table):
        if layout["key"] or file.find("id") == 0:
            return file
        raise ValueError(
            f"{file.source} does not say which rows it labels. It needs the columns "
            f"{listed(list(store.key_columns))} if they tell the rows apart, or a first column "
            f"'id' with the row numbers"
        )
    written = as_numpy(key_cells(file, columns))
    found = [ids.get(key, text) for key, text in zip(keys(file), written, strict=True)]
    if not layout["key"] and (row := first_row([key not in ids for key in keys(file)])) is not None:
        raise file.error(row, f"{written[row]!r} is in no row of {table.source}. Correct it")
    others = sorted({*range(len(file.columns))} - {*map(file.find, [*store.key_columns, "id"])})
    values = [as_cells(found), *(file.values[at] for at in others)]
    return replace(file, values=values, names=["", *(file.columns[at] for at in others)])
