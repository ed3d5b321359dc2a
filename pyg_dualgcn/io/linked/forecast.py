"""From what to forecast to a label table: each entity at past dates, and at the end of the data."""

import re
from typing import Any

import numpy as np
import pyarrow as pa
from torch_geometric.data import HeteroData

from pyg_dualgcn._backend.aliases import Array
from pyg_dualgcn._backend.messages import argument, decided
from pyg_dualgcn.io.linked.database import Database, Link
from pyg_dualgcn.io.linked.events import Events, owned, owned_rows, routes_from
from pyg_dualgcn.io.linked.timeline import Timeline
from pyg_dualgcn.io.linked.times import remember_clock
from pyg_dualgcn.io.tables.clock import Span
from pyg_dualgcn.io.tables.numbers import Numbers
from pyg_dualgcn.io.tables.options import Options
from pyg_dualgcn.io.tables.schema import LinkedSchema
from pyg_dualgcn.io.tables.table import TEXT, Table, as_cells, listed

_FORM = re.compile(r"(?i)\s*(?:(any|count)|(sum|mean|min|max))\s*\(\s*(.+?)\s*\)\s*")
_LABELS = 100_000  # More are not worth their cost.


class Forecast:
    """``data`` has the tables' links and times, and ``given`` the arguments of ``read_tables``."""

    def __init__(
        self, data: HeteroData, database: Database, given: dict[str, Any], options: Options
    ) -> None:
        self.data, self.database, self.options = data, database, options
        settled = options.known("given") or given
        self.kind, table, values = self._what(settled["forecast"])
        self.task = "classification" if self.kind == "any" else "regression"
        self.entity, first_link = self._whose(settled["entity"])
        rows = owned_rows(data, self.entity, table, first_link)
        self.timeline = timeline = Timeline(data, table, options)
        self.events = Events([(rows, timeline.local(data[table].time), values)])
        # Any row that refers to an entity is a sign of its life, as its own time is.
        signs = [(rows, timeline.local(data[table].time), None)] + [
            (owned(data, self.entity, route), timeline.local(data[name].time), None)
            for name, routes in routes_from(data, self.entity, -1).items()
            for route in (routes if "time" in data[name] else ())
        ]
        self.signs = Events(signs)
        if not len(self.events.frame):
            raise ValueError(f"No row of {table!r} has a time, a value and a link to an entity")
        self.end, self.as_of = timeline.ends(self.events.times, self.signs.times, given["as_of"])
        self.born = self.signs.first_times()
        if "time" in data[self.entity]:
            own = timeline.local(data[self.entity].time)
            self.born = np.where(np.isnan(own), self.born, own)
        self.lately = options.known("active_within") and Span(*options.known("active_within"))
        if given["active_within"] is not None:
            self.lately = Span.parse(given["active_within"], timeline.clock, "active_within")

    def add_table(self) -> list[int]:
        """To the database and to ``data.columns``. Returns the position of its split, if any."""
        database, columns, horizon = self.database, self.data.columns, self.timeline.horizon
        # An entity with no sign of life may have come at any time, so it exists only by the end.
        present = np.flatnonzero(self._is_active(self.as_of) & ~(self.born >= self.as_of))
        if not len(present):
            raise ValueError(
                f"No row of {self.entity!r} is there to forecast. Give a later {argument('as_of')} "
                f"or a longer {argument('active_within')}"
            )
        dates: dict[float, str] = {}
        if self.options.like is None:
            dates = self.timeline.past(self.events.times, self.end, _LABELS // len(present))
        parts = []
        for date, split in (dates | {self.as_of: ""}).items():
            start, stop = (horizon.after(np.array([date]), count)[0] for count in (-1, 1))
            rows, y = present, np.full(len(self.born), np.nan)
            if split:
                y = self.events.total(self.kind, date, stop)
                rows = np.flatnonzero(self._is_active(date) & (self.born < date) & ~np.isnan(y))
            before = self.events.total(self.kind, start, date)
            texts = (np.full(len(rows), each) for each in (self.timeline.text(date), split))
            parts.append((rows, y[rows], before[rows], *texts))
        rows, y, self.last_period, as_of, splits = map(np.concatenate, zip(*parts, strict=True))
        if dates and len(np.unique(y[splits == "train"])) < 2:
            raise ValueError(
                f"{self.label} does not vary at the dates that would train, so there is nothing "
                f"to learn. Give another {argument('horizon')}"
            )

        key, keys = self._keys()
        labels = pa.array(y, from_pandas=True).cast(TEXT).fill_null("")
        if self.kind == "any":
            labels = as_cells(np.select([y == 0, y == 1], ["no", "yes"], ""))
        cells = [*(each.take(rows) for each in keys), as_cells(as_of), labels, as_cells(splits)]
        name = self.options.known("target") or _free_name("forecast", self.data.node_types)
        headings = [*key, "as_of", self.label, "split"]
        database.tables[name] = Table("the forecast", cells, np.arange(len(y)), headings, "row")
        link = Link(name, key, self.entity, key if self.entity in database.tables else [])
        database.links.append(link)
        columns["links"].append(link._asdict())
        if self.timeline.is_count:  # Or 2015 would be read as a year.
            remember_clock(columns, f"{name}.as_of", self.timeline.clock)
        if dates:
            columns["has_seasons"] = self.timeline.has_seasons(list(dates))
        layout = {"key": [], "time": "as_of", "types": {}, "left_out": []}
        columns["tables"][name] = (self.options.known("tables") or {}).get(name, layout)
        columns |= {"target": name, "label": self.label, "active_within": self.lately}
        said = f"{self.label} is forecast for {len(present):,} {self.entity} as of {as_of[-1]}"
        past = f", and labelled at {len(dates)} dates from {as_of[0]}" if dates else ""
        decided(said + past)
        return [len(key) + 2] if dates and self.options.split_column is not False else []

    def _is_active(self, date: float) -> Array:
        if not self.lately:
            return np.ones(len(self.born), bool)
        return self.signs.total("any", self.lately.after(np.array([date]), -1)[0], date) > 0

    def _what(self, text: object) -> tuple[str, str, Array | None]:
        """The kind of total, the table, and the values of its rows."""
        found, database = _FORM.fullmatch(str(text)), self.database
        if found and found[1] and (name := database.find(found[3])):
            self.label = f"{found[1].lower()}({name})"
            return found[1].lower(), name, None
        if not (found and found[2]):
            raise ValueError(
                f"{argument('forecast', text)} must be any(TABLE), count(TABLE), or sum, mean, min "
                f"or max of (TABLE.COLUMN). The tables are {listed(list(database.tables), 30)}"
            )
        name, column = database.table_and_column("forecast", found[3])
        table, at = database.tables[name], database.tables[name].position("forecast", column)
        if (values := Numbers(table, [at], self.options.decimal).read(at)) is None:
            raise ValueError(f"{text} needs numbers, and {name}.{column} holds text")
        self.label = f"{found[2].lower()}({name}.{table.columns[at]})"
        return found[2].lower(), name, values

    def _whose(self, text: object) -> tuple[str, str | None]:
        """The entity's type, and the link that names it, if one does."""
        names = {name: (name, None) for name in self.data.node_types}
        links = {f"{a}.{column}": (b, f"{a}.{column}") for a, column, b in self.data.edge_types}
        choices = {name.casefold(): each for name, each in (links | names).items()}
        if str(text).casefold() not in choices:
            raise ValueError(
                f"{argument('entity', text)} must be a table, or a column that links to one: "
                f"{listed([*names, *links], 30)}"
            )
        return choices[str(text).casefold()]

    def _keys(self) -> tuple[list[str], list[Any]]:
        """The names and cells of the columns that identify an entity."""
        links = [link for link in self.database.links if link.to == self.entity]
        if self.entity not in self.database.tables:
            return [links[0].relation[1]], [as_cells(self.data[self.entity].node_ids)]
        table = self.database.tables[self.entity]
        key = self.data.columns["tables"][self.entity]["key"] or (links[0].key if links else [])
        if not key:
            example = argument("id_column", f"{self.entity}.COLUMN")
            raise ValueError(f"{self.entity!r} needs a key. Name it with {example}")
        return key, [table.values[table.position("key", each)] for each in key]


def without_forecast(columns: LinkedSchema) -> LinkedSchema:
    """A model's, with only the tables that the user gives."""
    if "forecast" not in columns.get("given", ()):
        return columns
    tables = {name: each for name, each in columns["tables"].items() if name != columns["target"]}
    links = [each for each in columns["links"] if each["table"] in tables]
    return {**columns, "tables": tables, "links": links, "target": None}


def _free_name(name: str, taken: list[str]) -> str:
    return _free_name(f"{name}_", taken) if name in map(str.casefold, taken) else name
