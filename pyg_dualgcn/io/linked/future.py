"""What would show a target its future: tables with no time, and cells that are filled in later."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from torch_geometric.data import HeteroData

from pyg_dualgcn._backend.aliases import Array
from pyg_dualgcn._backend.messages import argument, decided, doubt, noted
from pyg_dualgcn.io.linked.database import Database
from pyg_dualgcn.io.linked.times import is_timed
from pyg_dualgcn.io.tables.clock import Times
from pyg_dualgcn.io.tables.column_names import words
from pyg_dualgcn.io.tables.columns import Features
from pyg_dualgcn.io.tables.leaks import LeakCheck
from pyg_dualgcn.io.tables.numbers import is_missing
from pyg_dualgcn.io.tables.options import Options
from pyg_dualgcn.io.tables.table import Table, as_numpy, listed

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
    timed = {name for name, layout in tables.items() if layout["time"]}
    unanswered, start = [name for name in tables if tables[name]["time"] is None], -np.inf
    if is_timed(data):  # The dates of what a target refers to are compared with its own.
        unanswered = [name for name in unanswered if name not in _referred(data, target)]
        start = data[target].time.numpy()[is_labelled].min(initial=np.inf)
    unnamed = {
        name: [
            column for column, times in dates[name].items() if _may_be_time(column, times, start)
        ]
        for name in unanswered
    }
    events = [name for name in unanswered if unnamed[name] and _referred(data, name)]
    events += [name for name in unanswered if any(map(_is_calendar, dates[name].values()))]
    if (events or timed) and "time" not in data[target] and target in unanswered:
        events.append(target)
    for name in events:
        remedies: dict[str, dict[str, Any]] = {
            f"If {column} says when a row came to exist": {"time_columns": {name: column}}
            for column in unnamed[name]
        }
        none = "If it may see all rows" if name == target else "If it has no time of its own"
        remedies[none] = {"time_columns": {name: False}}
        remedies |= {} if timed else {"If no table has": {"time_columns": False}}
        dated = f", though it has dates in {listed(unnamed[name])}" if unnamed[name] else ""
        doubt(f"{name!r} has no time column{dated}, so later rows would be seen.", remedies)
    parents = timed & _referred(data, target) if tables[target]["time"] is None else set()
    if later := [name for name in timed - parents if parents & _referred(data, name)]:
        doubt(
            f"{target!r} has no time column. With the time of {listed(sorted(parents))}, its "
            f"labels would not see the rows of {listed(sorted(later))} that follow.",
            {
                "If each label exists with its parent": {"time_columns": {target: False}},
                "If the labels come after all rows": {"time_columns": False},
                "Otherwise give it a column that says when each is predicted": {},
            },
        )
    for name in unanswered if is_timed(data) else ():
        if name not in (target, *events) and _is_part_or_sequel(data, name, {*timed, *events}):
            doubt(
                f"{name!r} has no time. Its rows may exist with those that they refer to, as an "
                f"order's lines do, or come later, as its refunds do.",
                {
                    "If each exists with its parent": {"time_columns": {name: False}},
                    "If they come later, at a time that no column has": {"ignore_columns": [name]},
                },
            )


def _may_be_time(column: str, times: Times, first_label: float) -> bool:
    return bool(np.nanmax(times.first) >= first_label) and _BIRTH.isdisjoint(words(column))


def _is_calendar(times: Times) -> bool:
    """A warehouse's table of days dates the rows that refer to it."""
    return len(times.first) > 31 and bool((np.diff(np.sort(times.first)) == 86_400).all())


def _is_part_or_sequel(data: HeteroData, name: str, events: set[str]) -> bool:
    """Whether it hangs on the label's table or its entity, with no event to take a time from."""
    target, referred = data.columns["target"], _referred(data, name)
    entities = _referred(data, target)
    events = referred & (events - {target, *entities} if target in events else events)
    if target in referred:
        return not any(target in _referred(data, each) for each in events)
    if name in (to for _, _, to in data.edge_types):  # Shops may share a region with customers.
        entities = {to for table, _, to in data.edge_types if table == target}
    return bool(referred & entities) and not events


def leave_out_later_cells(
    data: HeteroData, database: Database, dates: Dates, is_labelled: Array, options: Options
) -> None:
    """Hiding only the late cells would not do, since being hidden would tell the label."""
    seen, is_count = _first_seen(data, is_labelled), data.columns["clock"] == "count"
    for name in filter(seen.__contains__, dates):
        table, layout = database.tables[name], data.columns["tables"][name]
        free = [at for at in layout["types"] if not options.is_known_in_advance(f"{name}.{at}")]
        times = {at: each for at, each in dates[name].items() if each.clock.is_count == is_count}
        late = [at for at in free if at in times and (times[at].first > seen[name]).any()]
        rows = np.flatnonzero(seen[name] < np.inf)
        late += [at for at in free if at not in late and _is_filled_with(table, rows, at, late)]
        for column in late:
            del layout["types"][column]
        layout["left_out"] += late
        if places := [f"{name}.{column}" for column in late]:
            decided(
                f"Left out, as filled in after the targets that would see them: {listed(places)}. "
                f"{argument('known_in_advance')} keeps those that are planned"
            )
    _check_later_links(data, seen, options)


def _is_filled_with(table: Table, rows: Array, column: str, others: list[str]) -> bool:
    """As a reason for leaving is filled in with its date."""
    cells = (table.values[table.position("column", each)] for each in [column, *others])
    gaps, *theirs = (as_numpy(is_missing(each))[rows] for each in cells)
    rarer = (min(each.sum(), (~each).sum()) for each in theirs)
    return any((gaps != each).sum() < n / 10 - 1 for each, n in zip(theirs, rarer, strict=True))


def _check_later_links(data: HeteroData, seen: dict[str, Array], options: Options) -> None:
    """Such as a customer's last order. A row of the target's own day or year is not later."""
    target, tables = data.columns["target"], data.columns["tables"]
    period = max(each["resolution"] for each in data.columns["clocks"].values())
    for name, column, to in data.edge_types:
        if name not in {target, *_referred(data, target)} or not tables.get(to, {}).get("time"):
            continue
        rows, referred = data[name, column, to].edge_index.numpy()
        is_late = data[to].time.numpy()[referred] > seen[name][rows] + max(period - 1, 0)
        place = f"{name}.{column}"
        if is_late.sum() > _STRAY * len(rows) and not options.is_known_in_advance(place):
            doubt(
                f"{place} refers to rows of {to!r} that are later than the targets.",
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
    database: Database,
    features: dict[str, Features],
    check: LeakCheck,
    entity: str | None,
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
        noted(
            f"No link leads from {target!r} to {listed(apart)}, which cannot help until one is "
            f"named, as in {argument('links', {'TABLE.COLUMN': apart[0]})}"
        )
    for name in (name for name in reached if name in tables and name not in history):
        table, rows = database.tables[name], reached[name]
        if check.codes(name, rows < 0):  # That a row exists can say it too.
            continue
        for relation in (each for each in data.edge_types if each[0] == name):
            codes, (owners, others) = np.full(len(table) + 1, -1), data[relation].edge_index.numpy()
            codes[owners], place = others, ".".join(relation[:2])
            is_telling = place == entity or check.codes(place, (codes[rows] < 0) & (rows >= 0))
            if name == target and not is_telling:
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
