"""When each row came to exist, on one clock for all tables."""

import contextlib
from functools import partial

import numpy as np
import torch
from torch_geometric.data import HeteroData

from pyg_dualgcn._backend.messages import argument, doubt, noted
from pyg_dualgcn.io.linked.database import Database
from pyg_dualgcn.io.tables.clock import Clock, Span, Times, find_times, read_times
from pyg_dualgcn.io.tables.options import Options
from pyg_dualgcn.io.tables.schema import LinkedSchema
from pyg_dualgcn.io.tables.table import Table, listed
from pyg_dualgcn.transforms.paths.times import hand_down

_UNITS = [("days since 1970", "days"), ("a spreadsheet's days", "excel"), ("seconds", "s")]
OTHER_UNIT = 20  # Counts that end so many times higher, as hours do beside days.


def column_times(
    columns: LinkedSchema, name: str, table: Table, column: str, options: Options
) -> Times:
    """Of a column of the table ``name``, on the clock that ``columns`` have for it, if any."""
    place, position = f"{name}.{column}", table.position("time_columns", column)
    usual = Clock(**columns["clocks"][place]) if place in columns["clocks"] else None
    times = read_times(table, position, place, options, usual)
    if usual and usual.is_count != times.clock.is_count:
        raise ValueError(
            f"{place} must hold {'numbers' if usual.is_count else 'dates'}, as it did in "
            f"training. If it does, give their unit in {argument('time_formats')}"
        )
    return times


def own_times(data: HeteroData, database: Database, options: Options) -> dict[str, Times]:
    """Of the tables that have a time column. New ones have their clocks entered in ``columns``."""
    columns: LinkedSchema = data.columns
    named = {name: each["time"] for name, each in columns["tables"].items() if each["time"]}
    times = {
        name: column_times(columns, name, database.tables[name], column, options)
        for name, column in named.items()
    }
    if options.like is None:
        counts = [each.first for each in times.values() if each.clock.is_count]
        end = np.fmax.reduce(np.concatenate([[-np.inf], *counts]))
        for name, (_, _, clock) in times.items():
            if clock.unit == "%Y" and end > 1700:  # Beside such counts, these are no years.
                table, as_count = database.tables[name], Clock("number")
                at = table.position("time_columns", named[name])
                times[name] = read_times(table, at, f"{name}.{named[name]}", options, as_count)
            remember_clock(columns, f"{name}.{named[name]}", times[name].clock)
        columns["clock"] = ("count" if counts else "calendar") if times else None
    return times


def remember_clock(columns: LinkedSchema, place: str, clock: Clock) -> None:
    columns["clocks"][place] = clock._asdict() | {"zones": list(clock.zones)}


def check_one_clock(data: HeteroData, times: dict[str, Times], options: Options) -> None:
    is_current = "clock" in data.columns  # The first models compared whatever they were given.
    placed = {f"{name}.{data.columns['tables'][name]['time']}": times[name] for name in times}
    for place, (first, _, _) in placed.items():
        if blank := np.isnan(first).sum():
            seen = "no" if is_current else "every"
            noted(f"{blank:,} rows have no time in {place}, so {seen} target sees them")
    placed = {place: each for place, each in placed.items() if not np.isnan(each.first).all()}
    ends = {at: np.nanmax(abs(each.first)) for at, each in placed.items() if each.clock.is_count}
    dated = [place for place in placed if place not in ends]
    for place in ends if dated and is_current else ():
        doubt(
            f"{place} holds numbers such as {ends[place]:.0f}, which cannot be compared with the "
            f"dates in {listed(dated)}. Write it as dates, or give its unit or format.",
            {f"If they are {what}": {"time_formats": {place: unit}} for what, unit in _UNITS},
        )
    is_stated = ends.keys() <= {*(options.chosen("time_formats") or ())}
    if not is_stated and max(ends.values()) > OTHER_UNIT * max(min(ends.values()), 1):
        reach = " and ".join(f"{place} up to {end:g}" for place, end in ends.items())
        as_numbers = {"time_formats": dict.fromkeys(ends, "number")}
        doubt(f"The times seem to be in different units: {reach}.", {"If not": as_numbers})
    local = [place for place, each in placed.items() if "local" in each.clock.zones]
    zones = [(at, zone) for at in placed for zone in placed[at].clock.zones if zone != "local"]
    if zones and local and is_current and not options.chosen("time_zone"):
        place, zone = zones[0]
        zone = "UTC" if zone[0].isalpha() else f"{zone[:3]}:{zone[3:][-2:] or '00'}"
        doubt(
            f"The times in {place} name their zone, and those in {listed(local)} do not. Name "
            f"theirs, as in {argument('time_zone', 'Europe/Paris')}.",
            {"If it is the same": {"time_zone": zone}},
        )


def set_times(data: HeteroData, times: dict[str, Times], options: Options) -> None:
    """A row of a table with no time column takes the latest time of the rows that it refers to."""
    columns, target = data.columns, data.columns["target"]
    tables, is_current = columns["tables"], "clock" in columns
    links = {at: data[at].edge_index.numpy() for at in data.edge_types if at[0] not in times}
    sizes = {name: data[name].num_nodes for name in data.node_types}
    ends = {"time": {name: each.first for name, each in times.items()}}
    if columns.get("has_periods") or (is_current and _differ_in_resolution(times)):
        columns["has_periods"] = True
        ends["latest_time"] = {name: each.last for name, each in times.items()}
    blank = np.inf if is_current else np.nan  # What belongs to a hidden row is hidden too.
    for attribute, own in ends.items():
        handed = {name: np.nan_to_num(values, nan=blank) for name, values in own.items()}
        hand_down(handed, links, sizes)
        for name, values in handed.items():
            data[name][attribute] = torch.from_numpy(np.where(values < np.inf, values, np.nan))
    if options.like is None and times and target and "time" not in data[target]:
        columns["sees_all"] = tables[target]["time"] is False
    if columns.get("sees_all"):
        data[target].time = torch.full((sizes[target],), torch.inf, dtype=torch.float64)


def _differ_in_resolution(times: dict[str, Times]) -> bool:
    """If they do not, the starts of their days or years put them in order."""
    has_days = (last - first > 2 * clock.resolution + 1 for first, last, clock in times.values())
    return len({each.clock.resolution for each in times.values()}) > 1 or any(map(np.any, has_days))


def set_horizon(data: HeteroData, times: dict[str, Times], options: Options) -> None:
    columns, store = data.columns, data[data.columns["target"]]
    if options.horizon is not None and is_timed(data):
        clock = times.get(columns["target"], next(iter(times.values()))).clock
        columns["span"] = list(Span.parse(options.horizon, clock))
    elif options.horizon is not None and not options.split_column:
        raise ValueError(
            f"{argument('horizon')} needs the labels' time in {argument('time_columns')}"
        )
    if "span" in columns:
        span = Span(*columns["span"])
        store.horizon, store.label_time = span.length, torch.tensor(span.after(store.time.numpy()))


def is_timed(data: HeteroData) -> bool:
    return "time" in data[data.columns["target"]] and not data.columns.get("sees_all")


def find_dates(
    data: HeteroData, database: Database, options: Options
) -> dict[str, dict[str, Times]]:
    """By table, the other columns that hold times, as those named like a time column do."""
    tables, found = data.columns["tables"], dict[str, dict[str, Times]]()
    named = {
        each["time"]: Clock(**data.columns["clocks"][f"{name}.{each['time']}"])
        for name, each in tables.items()
        if each["time"]
    }
    for name, layout in tables.items():
        table, found[name] = database.tables[name], {}
        links = [link for link in database.links if link.table == name]
        keys = [*layout["key"], *(column for link in links for column in link.columns)]
        inherited = {each for link in links if "time" in data[link.to] for each in link.columns}
        for column in dict.fromkeys([*layout["types"], *keys]):
            if column == layout["time"] or column in inherited:
                continue
            read = partial(read_times, usual=named[column]) if column in named else find_times
            with contextlib.suppress(ValueError):  # Its encoder will name a bad cell.
                times = read(table, table.position("column", column), f"{name}.{column}", options)
                if times is not None and not np.isnan(times.first).all():
                    found[name][column] = times
    return found
