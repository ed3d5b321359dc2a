"""The labels and masks of a graph's nodes, from their own table and from files of labels."""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow.compute as pc
import torch

from pyg_dualgcn._backend.aliases import Array
from pyg_dualgcn._backend.messages import argument
from pyg_dualgcn.io.spreadsheet_text import plain_text
from pyg_dualgcn.io.tables.keys import Keys
from pyg_dualgcn.io.tables.labels import Targets, blank_targets, read_targets
from pyg_dualgcn.io.tables.options import Options, as_list
from pyg_dualgcn.io.tables.splits import split_positions
from pyg_dualgcn.io.tables.table import Table, as_cells, first_row, listed


def set_labels(
    store: Any,
    table: Table,
    columns: dict[str, int | None],
    files: list[Table],
    options: Options,
) -> Targets:
    """Sets ``y`` and ``class_names``. The table's rows are the store's first nodes, and
    ``columns`` has the position in it of each label column, or None."""
    positions = [at for at in columns.values() if at is not None]
    if files:
        table, positions = _merged(store.node_ids, table, columns, files), [*range(len(columns))]
    task = options.known("task") or "classification"
    names = [] if options.like is None else options.like["class_names"]
    y = blank_targets(0, task, names)
    if 0 < len(positions) == len(columns):
        y, names, task = _read(table, positions, options)
    y = np.concatenate([y, blank_targets(store.num_nodes - len(y), task, names)])
    store.y, store.class_names = torch.from_numpy(y), names
    return Targets(y, names, task)


def _read(table: Table, positions: list[int], options: Options) -> Targets:
    known = None if options.like is None else options.like["class_names"]
    markers = [str(each).strip().casefold() for each in as_list(options.chosen("unlabelled"))]
    for position in positions if markers else ():
        is_marker = pc.is_in(pc.utf8_lower(table.values[position]), as_cells(markers))
        table.replace(position, pc.if_else(is_marker, "", table.values[position]))
    if options.like is not None and "is_graph" in options.like:  # It may lack some classes.
        own = read_targets(table, positions, None, options)
        known = list(dict.fromkeys([*options.like["class_names"], *own.names]))
    return read_targets(table, positions, known, options)


def label_names(file: Table, options: Options) -> list[str]:
    """The file's own label columns: those that are named, or else the first after the ids."""
    wanted = as_list(options.label_column)
    is_found = all(isinstance(name, int) or file.find(name) is not None for name in wanted)
    if wanted and (is_found or (len(_free(file)) > 1 and file.find("label") is None)):
        return [file.columns[file.position("label_column", name)] for name in wanted]
    return [file.columns[_free(file)[0]]]


def _free(file: Table) -> list[int]:
    if len(file.columns) < 2:
        raise ValueError(
            f"{file.source} has one column. It needs the ids, and then their labels. If its rows "
            f"are the nodes in order, pass {argument('id_column', False)}"
        )
    split = split_positions(file, None, {0})
    return [at for at in range(1, len(file.columns)) if at not in split] or [1]


def _merged(
    ids: list[str], table: Table, columns: dict[str, int | None], files: list[Table]
) -> Table:
    """The label columns, with a row for each of ``ids``. A later file has the last word, and an
    empty cell has none."""
    merged = {name: np.full(len(ids), "", object) for name in columns}
    for name, position in columns.items():
        if position is not None:
            merged[name][: len(table)] = table.texts(position)
    for file in files:
        if len(merged) > 1 and None in map(file.find, merged):
            raise ValueError(f"{file.source} must have the label columns {listed(list(merged))}")
        rows = rows_of(file, ids)
        for name, cells in merged.items():
            position = file.find(name, "label") or _free(file)[0]
            given = np.array(list(map(plain_text, file.texts(position))), object)
            _check_unanimous(file, rows, given)
            cells[rows[given != ""]] = given[given != ""]
    source = f"the labels of {' and '.join(file.source for file in files)}"
    names = np.array(list(map(repr, ids)), object)
    return Table(source, list(map(as_cells, merged.values())), names, list(merged), "id")


def rows_of(file: Table, ids: list[str]) -> Array:
    """The node of each row. Our own files guard an id that a spreadsheet would run."""
    keys, texts = Keys(as_cells(ids)), file.filled(0, "id").to_pylist()
    rows = keys.find(file.values[0])
    rows = np.where(rows < 0, keys.find(as_cells(map(plain_text, texts))), rows)
    if (row := first_row(rows < 0)) is not None:
        raise file.error(row, f"the id {texts[row]!r} is not a node of the graph. Correct it")
    return rows


def _check_unanimous(file: Table, rows: Array, given: Array) -> None:
    labels = pd.DataFrame({"node": rows, "label": given})[given != ""].drop_duplicates()
    if len(repeats := labels.index[labels.duplicated("node")]):
        row = int(repeats[0])
        raise file.error(row, f"the id {file.cell(row, 0)!r} has another label above. Keep one")
