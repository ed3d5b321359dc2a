"""When each row came to exist."""

from typing import Any

import numpy as np
import torch
from torch_geometric.data import HeteroData

from pyg_dualgcn._backend.aliases import Array
from pyg_dualgcn.io.tables.dates import read_days
from pyg_dualgcn.io.tables.numbers import Numbers
from pyg_dualgcn.io.tables.options import Options
from pyg_dualgcn.io.tables.table import Table, listed

_LONGEST_CHAIN = 100  # Of links along which a time is handed on.
_SECONDS = (1e8, 1e10)  # Since 1970: the years 1973 to 2286.


def read_times(table: Table, layout: dict[str, Any], options: Options) -> Array:
    """Seconds since 1970, or the column's own numbers. What it held is entered in ``layout``."""
    position = table.position("time_columns", layout["time"])
    times = Numbers(table, [position], options.decimal).read(position, "")
    has_dates = times is None
    is_empty = times is not None and np.isnan(times).all()
    if not is_empty and layout.setdefault("has_dates", has_dates) != has_dates:
        raise ValueError(
            f"Column {layout['time']!r} of {table.source} must hold "
            f"{'numbers' if has_dates else 'dates'}, as it did in training"
        )
    if times is None:
        days, day_first = read_days(table, position, options.day_first, layout.get("day_first"))
        layout.setdefault("day_first", day_first)
        times = (days * 86400).round(3)
    return np.array(times, np.float64)


def inherit_times(data: HeteroData) -> None:
    """A row of a table with no time column takes the latest time of the rows it refers to."""
    tables = data.columns["tables"]
    relations = [each for each in data.edge_types if tables[each[0]]["time"] is None]
    for _ in range(_LONGEST_CHAIN):
        has_changed = False
        for relation in (each for each in relations if "time" in data[each[2]]):
            store, (rows, referred) = data[relation[0]], data[relation].edge_index
            if "time" not in store:
                store.time = torch.full((store.num_nodes,), torch.nan, dtype=torch.float64)
            before = store.time[rows]
            store.time[rows] = latest = before.fmax(data[relation[2]].time[referred])
            has_changed |= not latest.allclose(before, 0, 0, equal_nan=True)
        if not has_changed:
            return


def check_times(data: HeteroData, notes: list[str]) -> None:
    tables, target = data.columns["tables"], data.columns["target"]
    timed = {name: layout for name, layout in tables.items() if layout["time"]}
    has_dates = any(layout.get("has_dates") for layout in timed.values())
    for name, layout in timed.items():
        times, column = data[name].time.numpy(), f"{name}.{layout['time']}"
        known = times[~np.isnan(times)]
        is_counted = len(known) and not layout["has_dates"]
        if has_dates and is_counted and not _SECONDS[0] < np.median(known) < _SECONDS[1]:
            raise ValueError(
                f"{column} holds numbers such as {known[0]:.0f}, which cannot be compared with "
                f"the dates of the other tables. Write it as dates, or as seconds since 1970"
            )
        if len(known) < len(times):
            notes.append(
                f"{len(times) - len(known):,} rows have no time in {column}, so every target "
                f"sees them"
            )
    # Once time is in use, the dates of a table that refers to nothing are likelier birthdays.
    events = {relation[0] for relation in data.edge_types} if timed else set(tables)
    dates = [
        (name, feature["name"])
        for name, layout in tables.items()
        for feature in layout["features"]
        if name in events and name not in timed and _is_date(feature)
    ]
    if dates:
        notes.append(
            f"{listed(['.'.join(each) for each in dates])} hold dates, and their tables have no "
            f"time column, so rows from after a label may leak into its prediction. If one says "
            f"when a row came to exist, pass it as in time_columns={dict(dates[:1])}"
        )
    if timed and "time" not in data[target]:
        notes.append(
            f"The rows of {target!r} have no time, so they see all rows, and later ones may leak. "
            f"Name the column that says when each prediction is made, in time_columns"
        )


def _is_date(feature: dict[str, Any]) -> bool:
    is_named = any(word in feature["name"].casefold() for word in ("time", "date", "created"))
    is_stamp = feature["type"] == "number" and is_named and feature["fill"] > _SECONDS[0]
    return bool(feature["type"] == "date" or is_stamp)
