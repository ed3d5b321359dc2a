"""The label's table: its targets, and its split."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
from torch_geometric.data import HeteroData

from pyg_dualgcn._backend.aliases import Array
from pyg_dualgcn._backend.messages import argument, decided, noted
from pyg_dualgcn.io.linked.database import Database, key_cells
from pyg_dualgcn.io.linked.times import column_times, is_timed
from pyg_dualgcn.io.spreadsheet_text import plain_text
from pyg_dualgcn.io.tables.labels import Targets, blank_targets
from pyg_dualgcn.io.tables.options import Options, as_list
from pyg_dualgcn.io.tables.splits import (
    check_no_split,
    ranks_of,
    set_entity,
    set_masks,
    split_positions,
)
from pyg_dualgcn.io.tables.table import TEXT, Table, as_cells, as_numpy, first_row, listed
from pyg_dualgcn.io.tables.targets import rows_of, set_labels


def add_labels(
    data: HeteroData, database: Database, files: list[Table], options: Options
) -> Targets:
    """Each of the ``files`` is replaced by one that begins with the rows' ids."""
    target, headings = data.columns["target"], as_list(data.columns["label"])
    store, layout, table = data[target], data.columns["tables"][target], database.tables[target]
    links = (link for link in data.columns["links"] if link["table"] == target)
    linked = [column for link in links for column in link["columns"]]
    identifying = list(dict.fromkeys([*(layout["key"] or linked), *as_list(layout["time"])]))
    store.key_columns = {each: _texts(table, each).tolist() for each in identifying}
    if not layout["key"]:
        store.node_ids = _row_ids(table, identifying, layout["time"], headings)

    files[:] = [_by_id(each, table, data, options) for each in files]
    columns = {each: table.find(each) for each in headings}
    targets = set_labels(store, table, columns, files, options)
    data.columns |= {"task": targets.task, "class_names": targets.names}
    if is_timed(data) and (count := (blank := store.time.isnan().numpy() & targets.is_known).sum()):
        targets.y[blank] = blank_targets(count, targets.task, targets.names)
        noted(f"{count:,} labels have no time and would see later rows, so they are not used")
    return targets


def add_split(
    data: HeteroData,
    database: Database,
    split: list[int],
    files: list[Table],
    targets: Targets,
    options: Options,
) -> tuple[Array, str | None]:
    """Sets any masks, and what a split would be drawn by. Returns the rows in an order of their
    own, and the link to an entity that repeats."""
    target = data.columns["target"]
    store, table, ranks = data[target], database.tables[target], _ranks(data, database, target)
    things, reached = {}, [(target, np.arange(len(table)))]
    for name, rows in reached:
        for relation in (each for each in data.edge_types if each[0] == name):
            place, (owners, others) = ".".join(relation[:2]), data[relation].edge_index.numpy()
            if place not in things:
                referred = np.full(data[name].num_nodes + 1, -1)  # The last entry serves -1.
                referred[owners] = others
                things[place] = np.append(_ranks(data, database, relation[2]), -1)[referred[rows]]
                reached.append((relation[2], referred[rows]))
    distant = [place for place in things if not place.startswith(f"{target}.")]
    entity = set_entity(store, ranks, things, targets, is_timed(data), distant)

    rows, is_open = np.arange(len(table)), options.like is None and options.split_column is None
    if not split and files and is_open:
        table, rows = files[0], rows_of(files[0], store.node_ids)
        split = split_positions(table, None, {0})
    if split:
        data.columns["split"] = set_masks(store, table, split, rows, targets, options, f"{target}.")
    elif is_open:
        for name in data.columns["tables"]:
            if name != target:
                check_no_split(
                    database.tables[name], options, data.columns["tables"][name]["types"]
                )
    if entity and not split and options.like is None and "label_time" not in store:
        gap = f". With {argument('horizon')}, a gap in time does that" if is_timed(data) else ""
        decided(f"The rows of one {entity} stay in one part of the split{gap}")
    return ranks.argsort(), entity


def _ranks(data: HeteroData, database: Database, name: str) -> Array:
    """By the key or, without one, by all cells, with the time as a number so that its unit and
    spelling do not count."""
    if name not in database.tables:
        return np.arange(data[name].num_nodes)  # Ids with no table are sorted.
    table, layout = database.tables[name], data.columns["tables"][name]
    labels = as_list(data.columns["label"])
    columns = layout["key"] or sorted(table.columns, key=lambda each: (each in labels, each))
    columns = [each for each in columns if each != layout["time"]]
    cells = [table.values[table.position("key", each)] for each in columns]
    if layout["time"]:
        cells.append(pa.array(data[name].time.numpy()).cast(TEXT))
    return ranks_of(cells)


def _texts(table: Table, column: str) -> Array:
    return table.texts(table.position("column", column))


def _row_ids(
    table: Table, identifying: list[str], time: str | None, labels: list[str]
) -> list[str]:
    """For a table with no key, such as ``18@2024-01-31``: what a row refers to, and its time. Rows
    that share these add a digest of their other cells. None depends on the order of the rows."""
    ids = pd.Series("", range(len(table)), object)
    for column in identifying:
        ids += ("@" if column == time else "|") + as_numpy(key_cells(table, [column]))
    ids = ids.str.removeprefix("|")
    if (repeats := ids.duplicated(keep=False) | (ids == "")).any():
        others = {*range(len(table.columns))} - {*map(table.find, labels)}
        cells = pd.DataFrame({table.columns[at].casefold(): table.texts(at) for at in others})
        digests = pd.util.hash_pandas_object(cells.sort_index(axis=1).assign(id=ids), index=False)
        ids[repeats] += digests[repeats].map(lambda digest: f"#{digest % 2**32:08x}")
        copies = ids.groupby(ids).cumcount()  # Nothing tells these apart.
        ids[copies > 0] += "-" + (copies[copies > 0] + 1).astype(str)
    return list(ids)


def _by_id(file: Table, table: Table, data: HeteroData, options: Options) -> Table:
    """The file with each row's id in place of its keys, which outlast a new order of the rows."""
    target = data.columns["target"]
    store, layout = data[target], data.columns["tables"][target]
    columns = layout["key"] or [each for each in store.key_columns if file.find(each) is not None]

    def keys(rows: Table) -> list[tuple[str, ...]]:
        # A spreadsheet saves dates in a form of its own.
        parts = (
            column_times(data.columns, target, rows, each, options).first.astype(str)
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
            f"'id' with ids such as {store.node_ids[0]!r}, as the package writes them"
        )
    given, written = keys(file), as_numpy(key_cells(file, columns))
    found = [ids.get(key, text) for key, text in zip(given, written, strict=True)]
    if not layout["key"] and (row := first_row([key not in ids for key in given])) is not None:
        raise file.error(row, f"{written[row]!r} is in no row of {table.source}. Correct it")
    others = sorted({*range(len(file.columns))} - {*map(file.find, [*store.key_columns, "id"])})
    values = [as_cells(found), *(file.values[at] for at in others)]
    return replace(file, values=values, names=["", *(file.columns[at] for at in others)])
