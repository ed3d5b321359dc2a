"""Noticing a column of any table that restates the label."""

import numpy as np
from torch_geometric.data import HeteroData

from pyg_dualgcn.aliases import Array
from pyg_dualgcn.linked.schema import Schema
from pyg_dualgcn.tables.columns import Features
from pyg_dualgcn.tables.encoders.base import Encoder
from pyg_dualgcn.tables.encoders.numeric import NumberEncoder
from pyg_dualgcn.tables.encoders.sets import CategoryEncoder
from pyg_dualgcn.tables.labels import Targets
from pyg_dualgcn.tables.leaks import note_leaks
from pyg_dualgcn.tables.table import Table, as_cells, as_numpy, listed

_MOST = 5000  # Labelled rows that are looked at.


def note_linked_leaks(data: HeteroData, schema: Schema, targets: Targets, notes: list[str]) -> None:
    """Joins each labelled row to one row of every table, and checks that as a single table."""
    labelled = np.flatnonzero(targets.is_known)
    labelled = labelled[:: len(labelled) // _MOST + 1]
    reached = reached_rows(data, labelled)
    if apart := [name for name in data.columns["tables"] if name not in reached]:
        notes.append(
            f"No link leads from {data.columns['target']!r} to {listed(apart)}, which cannot help "
            f"until one is named, as in links={{'table.column': {apart[0]!r}}}"
        )
    cells, numbers = {}, {}
    for name, rows in reached.items():
        # That a row or a cell exists can say it too, as with a cancellation or its date.
        cells[name], store, table = (
            np.where(rows < 0, "absent", "row"),
            data[name],
            schema.tables[name],
        )
        kinds = {link.columns[0]: "category" for link in schema.links if link.table == name}
        kinds |= {each["name"]: each["type"] for each in data.columns["tables"][name]["features"]}
        for column, kind in kinds.items():
            texts = as_numpy(table.values[table.position("column", column)].take(rows.clip(0)))
            if kind not in ("number", "category"):
                texts = np.where(texts == "", "", "filled")
            cells[f"{name}.{column}"] = np.where(
                rows < 0, "", np.where(texts == "", "empty", texts)
            )
            if kind == "number":
                numbers[f"{name}.{column}"] = store.x.numpy()[
                    rows, store.feature_names.index(column), None
                ]
    joined = Table("the tables", list(map(as_cells, cells.values())), labelled, list(cells))
    encoders: list[Encoder] = [
        NumberEncoder(each, 0) if each in numbers else CategoryEncoder(each, []) for each in cells
    ]
    features = Features(list(map(numbers.get, cells)), encoders, [])
    note_leaks(joined, features, targets._replace(y=targets.y[labelled]), notes)


def reached_rows(data: HeteroData, labelled: Array) -> dict[str, Array]:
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
