"""The labels and masks of a graph's nodes, from their own table and from files of labels."""

from collections.abc import Container
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import torch

from pyg_dualgcn._backend.aliases import Array
from pyg_dualgcn._backend.messages import argument, doubt
from pyg_dualgcn.io.spreadsheet_text import plain_text
from pyg_dualgcn.io.tables.keys import Keys
from pyg_dualgcn.io.tables.labels import Targets, blank_targets, read_targets
from pyg_dualgcn.io.tables.options import Options, as_list
from pyg_dualgcn.io.tables.splits import read_split, split_positions
from pyg_dualgcn.io.tables.table import Cells, Table, as_cells, as_numpy, first_row, listed
from pyg_dualgcn.tasks.splits import repeated_entity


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


def set_masks(
    store: Any,
    table: Table,
    positions: list[int],
    rows: Array,
    targets: Targets,
    options: Options,
    prefix: str = "",
) -> list[str]:
    """From these columns of a table whose rows are the nodes ``rows``. Returns their names."""
    roles, is_known = np.full(store.num_nodes, -1), targets.is_known
    entity = store.entity[rows]
    roles[rows], times = read_split(table, positions, is_known[rows], entity, options, prefix)
    if times is not None and "time" not in store:
        store.label_time = torch.full((store.num_nodes,), torch.nan, dtype=torch.float64)
        store.label_time[rows] = torch.tensor(times)
    for role, name in enumerate(("train_mask", "val_mask", "test_mask")):
        mask = (roles == role) & (is_known if is_known.any() else True)
        if mask.any() or role == 0:
            store[name] = torch.from_numpy(mask)
    return [table.columns[position] for position in positions]


def check_no_split(table: Table, options: Options, free: Container[str]) -> None:
    """Of a table whose rows are not those of the labels, when these have no split."""
    taken = {at for at, name in enumerate(table.columns) if name not in free}
    if options.split_column is None and (positions := split_positions(table, None, taken)):
        names = listed([table.columns[at] for at in positions])
        remedies: dict[str, dict[str, Any]] = {
            "To use it, move it to the table that has the labels": {},
            "To have a split drawn": {"split_column": False},
        }
        doubt(f"The split in {names} of {table.source} would not be used.", remedies)


def ranks_of(columns: list[Cells]) -> Array:
    """Each row's place in an order that the cells decide, and the file's order does not."""
    keys = [each for cells in columns for each in (pc.binary_length(cells), cells)]
    table = pa.table(keys, list(map(str, range(len(keys)))))
    order = pc.sort_indices(table, [(name, "ascending") for name in table.column_names])
    return as_numpy(order).argsort()


def set_entity(
    store: Any,
    ranks: Array,
    things: dict[str, Array],
    targets: Targets,
    is_timed: bool,
    distant: Container[str] = (),
) -> str | None:
    """Sets ``entity``, by which splits are drawn: the rank of the thing that a row's label is
    about, or else the row's own. ``things`` has, by name, the rank of what each row refers to."""
    candidates = {name: torch.tensor(each) for name, each in things.items()}
    name = repeated_entity(candidates, store.y, torch.tensor(targets.is_known), is_timed, distant)
    if name is not None:
        ranks = np.where(things[name] < 0, ranks + things[name].max() + 1, things[name])
    store.entity = torch.tensor(ranks)
    return name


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
