"""The label's table: its targets, its split, and any column that restates the label."""

from dataclasses import replace
from typing import Any

import numpy as np
from torch_geometric.data import HeteroData

from pyg_dualgcn._backend.aliases import Array
from pyg_dualgcn.io.cells import plain_text
from pyg_dualgcn.io.linked.schema import Schema, key_cells
from pyg_dualgcn.io.linked.times import read_times
from pyg_dualgcn.io.tables.columns import Features
from pyg_dualgcn.io.tables.encoders.base import Encoder
from pyg_dualgcn.io.tables.encoders.infer import stored_encoder
from pyg_dualgcn.io.tables.encoders.numeric import NumberEncoder
from pyg_dualgcn.io.tables.encoders.sets import CategoryEncoder
from pyg_dualgcn.io.tables.labels import Targets
from pyg_dualgcn.io.tables.leaks import note_leaks
from pyg_dualgcn.io.tables.nodes import descriptions
from pyg_dualgcn.io.tables.options import Options, as_list
from pyg_dualgcn.io.tables.table import Table, as_cells, as_numpy, first_row, listed
from pyg_dualgcn.io.tables.targets import set_labels, set_masks

_MOST = 5000  # Labelled rows that are searched for a leak.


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

    by_id = [_by_id(each, table, layout, store, options) for each in files]
    columns = {each: table.find(each) for each in headings}
    targets = set_labels(store, table, columns, by_id, options, notes)
    data.columns |= {"task": targets.task, "class_names": targets.names}
    if split:
        data.columns["split"] = set_masks(
            store, table, split, np.arange(len(table)), targets, options
        )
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
    given, written = keys(file), as_numpy(key_cells(file, columns))
    found = [ids.get(key, text) for key, text in zip(given, written, strict=True)]
    if not layout["key"] and (row := first_row([key not in ids for key in given])) is not None:
        raise file.error(row, f"{written[row]!r} is in no row of {table.source}. Correct it")
    others = sorted({*range(len(file.columns))} - {*map(file.find, [*store.key_columns, "id"])})
    values = [as_cells(found), *(file.values[at] for at in others)]
    return replace(file, values=values, names=["", *(file.columns[at] for at in others)])


def note_linked_leaks(data: HeteroData, schema: Schema, targets: Targets, notes: list[str]) -> None:
    """Joins each labelled row to one row of every table, and checks that as a single table."""
    labelled = np.flatnonzero(targets.is_known)
    labelled = labelled[:: len(labelled) // _MOST + 1]
    reached = _reached_rows(data, labelled)
    if apart := [name for name in data.columns["tables"] if name not in reached]:
        notes.append(
            f"No link leads from {data.columns['target']!r} to {listed(apart)}, which cannot help "
            f"until one is named, as in links={{'table.column': {apart[0]!r}}}"
        )
    cells, numbers = {}, {}
    for name, rows in reached.items():
        store, table = data[name], schema.tables[name]
        # That a row or a cell exists can say it too, as with a cancellation or its date.
        cells[name] = np.where(rows < 0, "absent", "row")
        kinds = {link.columns[0]: "category" for link in schema.links if link.table == name}
        kinds |= {each["name"]: each["type"] for each in data.columns["tables"][name]["features"]}
        for column, kind in kinds.items():
            heading = f"{name}.{column}"
            texts = as_numpy(table.values[table.position("column", column)].take(rows.clip(0)))
            shown = texts if kind in ("number", "category") else "filled"
            cells[heading] = np.where(rows < 0, "", np.where(texts == "", "empty", shown))
            if kind == "number":
                numbers[heading] = store.x.numpy()[rows, store.feature_names.index(column), None]
    joined = Table("the tables", list(map(as_cells, cells.values())), labelled, list(cells))
    encoders: list[Encoder] = [
        NumberEncoder(each, 0) if each in numbers else CategoryEncoder(each, []) for each in cells
    ]
    features = Features(list(map(numbers.get, cells)), encoders, [])
    note_leaks(joined, features, targets._replace(y=targets.y[labelled]), notes)


def _reached_rows(data: HeteroData, labelled: Array) -> dict[str, Array]:
    """By table, a row that each target reaches on a shortest path and may see, or -1."""
    target = data.columns["target"]
    reached, queue = {target: labelled}, [target]
    for name in queue:
        for relation in data.edge_types:
            for step in (1, -1):
                start, end = relation[::2][::step]
                if start != name or end in reached:
                    continue
                owners, others = data[relation].edge_index.numpy()[::step]
                first = np.full(data[name].num_nodes + 1, -1)  # The last entry serves -1.
                first[owners[::-1]] = others[::-1]
                reached[end] = rows = first[reached[name]]
                if "time" in data[target] and "time" in data[end]:
                    rows[data[end].time.numpy()[rows] >= data[target].time.numpy()[labelled]] = -1
                queue.append(end)
    return {name: rows for name, rows in reached.items() if name in data.columns["tables"]}
