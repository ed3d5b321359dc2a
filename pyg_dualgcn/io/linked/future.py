"""What would show a target its future: tables with no time, and cells that are filled in later."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from torch_geometric.data import HeteroData

from pyg_dualgcn._backend.aliases import Array
from pyg_dualgcn._backend.messages import argument, decided, doubt
from pyg_dualgcn.io.linked.schema import Schema
from pyg_dualgcn.io.linked.times import is_timed
from pyg_dualgcn.io.tables.clock import Times
from pyg_dualgcn.io.tables.column_names import words
from pyg_dualgcn.io.tables.columns import Features
from pyg_dualgcn.io.tables.leaks import LeakCheck
from pyg_dualgcn.io.tables.numbers import is_missing
from pyg_dualgcn.io.tables.options import Options
from pyg_dualgcn.io.tables.table import as_numpy, listed

_BIRTH = {"birth", "born", "dob", "birthday", "birthdate"}
_STRAY = 0.05  # So few links to later rows are errors in the dates.

Dates = dict[str, dict[str, Times]]  # By table and column.


class _Hop(NamedTuple):
    start: str
    end: str
    owners: Array  # Rows of `start`,
    others: Array  # and those of `end` that they are linked with.
    is_reference: bool


def check_times_are_named(data: HeteroData, dates: Dates, is_labelled: Array) -> None:
    tables, target = data.columns["tables"], data.columns["target"]
    first = (
        np.fmin.reduce(data[target].time.numpy()[is_labelled], initial=np.inf)
        if is_timed(data)
        else -np.inf
    )
    near, unnamed = _referred(data, target), {}
    for name, layout in tables.items():
        # The dates of a row that the target refers to are compared with the target's own.
        if layout["time"] is None and not (is_timed(data) and name in near):
            unnamed[name] = [
                column
                for column, times in dates[name].items()
                if np.nanmax(times.first) >= first and _BIRTH.isdisjoint(words(column))
            ]
    events = [name for name in unnamed if unnamed[name] and _referred(data, name)]
    is_used = any(layout["time"] for layout in tables.values())
    if (events or is_used) and "time" not in data[target] and target in unnamed:
        events.append(target)
    for name in dict.fromkeys(events):
        remedies: dict[str, dict[str, Any]] = {
            f"If {column} says when a row came to exist": {"time_columns": {name: column}}
            for column in unnamed[name]
        }
        none = "If it may see all rows" if name == target else "If it has no time of its own"
        remedies[none] = {"time_columns": {name: False}}
        remedies |= {} if is_used else {"If no table has": {"time_columns": False}}
        dated = f", though it has dates in {listed(unnamed[name])}" if unnamed[name] else ""
        doubt(
            f"{name!r} has no time column{dated}, so rows from after a label would be seen.",
            remedies,
        )
    for name in _parts_or_sequels(data) if is_timed(data) else ():
        if name not in events:
            doubt(
                f"{name!r} has no time. Its rows may exist with those that they refer to, as an "
                f"order's lines do, or come later, as its refunds do.",
                {
                    "If each exists with its parent": {"time_columns": {name: False}},
                    "If they come later, and have no column that says when": {
                        "ignore_columns": [name]
                    },
                },
            )


def _parts_or_sequels(data: HeteroData) -> Iterator[str]:
    """The undated tables that hang on the label's table or its entity, and on no event."""
    tables, target = data.columns["tables"], data.columns["target"]
    near, direct = (
        _referred(data, target),
        {to for name, _, to in data.edge_types if name == target},
    )
    events = {name for name, layout in tables.items() if layout["time"]}
    events -= {target, *near} if target in events else set()
    for name in (name for name in tables if tables[name]["time"] is None):
        referred, is_parent = _referred(data, name), name in (each[2] for each in data.edge_types)
        is_hung = referred & (direct if is_parent else near) and not referred & events
        is_own = target in referred and not any(
            target in _referred(data, each) for each in referred & events
        )
        if name not in {target, *near} and (is_own or is_hung):
            yield name


def leave_out_later_cells(
    data: HeteroData, schema: Schema, dates: Dates, is_labelled: Array, options: Options
) -> None:
    """Hiding only the late cells would not do, since being hidden would tell the label."""
    target = data.columns["target"]
    near, seen = {target, *_referred(data, target)}, _first_seen(data, is_labelled)
    timed = {name for name, layout in data.columns["tables"].items() if layout["time"]}
    is_count = data.columns["clock"] == "count"
    for name in seen.keys() & dates.keys():
        table, layout = schema.tables[name], data.columns["tables"][name]
        types = layout["types"]
        late = [
            column
            for column, (first, _, clock) in dates[name].items()
            if column in types
            and (clock.unit == "number") == is_count
            and (first > seen[name]).any()
        ]
        late = [each for each in late if not options.is_known_in_advance(f"{name}.{each}")]
        gaps = {
            each: as_numpy(is_missing(table.values[table.position("column", each)]))
            for each in (types if late else ())
        }
        # A reason for leaving is filled in together with the date.
        late += [
            column
            for column in gaps
            if column not in late
            and not options.is_known_in_advance(f"{name}.{column}")
            and any(
                (gaps[column] != gaps[each]).sum()
                < 0.1 * min(gaps[each].sum(), (~gaps[each]).sum())
                for each in late
            )
        ]
        for column in late:
            del types[column]
        layout["left_out"] += late
        if places := [f"{name}.{column}" for column in late]:
            decided(
                f"Left out, as filled in after the targets that would see them: {listed(places)}. "
                f"If they are planned, pass {argument('known_in_advance', places)}"
            )
    for link in (each for each in schema.links if each.table in near and each.to in timed):
        (rows, referred), place = (
            data[link.relation].edge_index.numpy(),
            ".".join(link.relation[:2]),
        )
        slack = max(each["resolution"] for each in data.columns["clocks"].values())
        is_late = data[link.to].time.numpy()[referred] > seen[link.table][rows] + max(slack - 1, 0)
        if is_late.sum() > _STRAY * len(rows) and not options.is_known_in_advance(place):
            doubt(
                f"{place} refers to rows of {link.to!r} that are later than the targets.",
                {
                    "If it is filled in later": {"ignore_columns": [place]},
                    "If it is known before": {"known_in_advance": [place]},
                },
            )


def _first_seen(data: HeteroData, is_labelled: Array) -> dict[str, Array]:
    """By table, the time of the earliest labelled target that may see each row, or infinity."""
    target = data.columns["target"]
    seen = {target: np.where(is_labelled, data[target].time.numpy(), np.inf)}
    moments = np.unique(seen[target][is_labelled])
    for hop in _hops(data):
        first = np.full(data[hop.end].num_nodes, np.inf)
        np.minimum.at(first, hop.others, seen[hop.start][hop.owners])
        if not hop.is_reference and "time" in data[hop.end]:
            side: Any = "left" if data.columns["tables"][hop.end]["time"] is False else "right"
            following = moments.searchsorted(data[hop.end].time.numpy(), side)
            first = np.maximum(first, np.append(moments, np.inf)[following])
        seen[hop.end] = first
    return seen


def check_linked_leaks(
    data: HeteroData,
    schema: Schema,
    features: dict[str, Features],
    check: LeakCheck,
    entity: str | None,
    notes: list[str],
) -> None:
    """Joins each labelled row to one row of each table. Earlier events may tell the label."""
    target, tables = data.columns["target"], data.columns["tables"]
    reached, history = {target: check.rows}, set()
    for hop in _hops(data):
        first = np.full(data[hop.start].num_nodes + 1, -1)  # The last entry serves -1.
        first[hop.owners[::-1]] = hop.others[::-1]
        reached[hop.end] = first[reached[hop.start]]
        is_event = not hop.is_reference and "time" in data[hop.end] and is_timed(data)
        if hop.start in history or (is_event and tables[hop.end]["time"] is not False):
            history.add(hop.end)
    if apart := [name for name in tables if name not in reached]:
        notes.append(
            f"No link leads from {target!r} to {listed(apart)}, which cannot help until one is "
            f"named, as in {argument('links', {'TABLE.COLUMN': apart[0]})}"
        )
    for name in (name for name in reached if name in tables and name not in history):
        table, rows = schema.tables[name], reached[name]
        if check.codes(name, rows < 0):  # That a row exists can say it too.
            continue
        for relation in (each for each in data.edge_types if each[0] == name):
            codes, (owners, others) = np.full(len(table) + 1, -1), data[relation].edge_index.numpy()
            codes[owners], place = others, ".".join(relation[:2])
            if (
                place != entity
                and not check.codes(place, (codes[rows] < 0) & (rows >= 0))
                and name == target
            ):
                check.codes(place, codes[rows])
        is_open = is_timed(data) and (name == target or "time" not in data[name])
        for encoder, block in zip(features[name].encoders, features[name].blocks, strict=True):
            cells = table.values[table.position("column", encoder.name)]
            check.column(f"{name}.{encoder.name}", cells, encoder, block, rows, is_open)


def _hops(data: HeteroData) -> Iterator[_Hop]:
    """A shortest way from the label's table to each other one."""
    reached = [data.columns["target"]]
    for name in reached:
        for step in (1, -1):
            for relation in data.edge_types:
                start, end = relation[::2][::step]
                if start == name and end not in reached:
                    reached.append(end)
                    owners, others = data[relation].edge_index.numpy()[::step]
                    yield _Hop(start, end, owners, others, step == 1)


def _referred(data: HeteroData, name: str) -> set[str]:
    """The other tables that it refers to, in any number of steps."""
    found = [name]
    for each in found:
        found += {to for table, _, to in data.edge_types if table == each} - {*found}
    return {*found[1:]}
