"""Folders, files, workbooks, DataFrames and databases as named tables."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from pyg_dualgcn._backend.extras import require
from pyg_dualgcn._backend.messages import decided
from pyg_dualgcn.io.linked.database import Database
from pyg_dualgcn.io.tables.formats.frames import files_below, read_parts, stacked
from pyg_dualgcn.io.tables.formats.headers import name_node_columns
from pyg_dualgcn.io.tables.formats.opening import TABLE_FORMATS, WORKBOOKS, open_table
from pyg_dualgcn.io.tables.formats.workbooks import filled_sheets
from pyg_dualgcn.io.tables.numbers import looks_numeric
from pyg_dualgcn.io.tables.options import Options, open_unpacked
from pyg_dualgcn.io.tables.table import Table, as_cells

_SECRET = re.compile(r"(?is)(?<=:).*(?=@)|(?<=password=).*|(?<=pwd=).*")
_SUFFIXES = "|".join(["csv|tsv|tab|txt|asc|xls", *(suffix[1:] for suffix in TABLE_FORMATS)])
_TABLE_FILE = re.compile(rf"(?![.~]|readme|licen[cs]e).*\.({_SUFFIXES})(\.gz)?", re.IGNORECASE)
_HABIT = 3  # Rows.
_NULLS = as_cells(["\\N", "NULL"])  # As databases export an empty cell.


@dataclass
class Opener:
    options: Options
    per_table: dict[str, Any]  # The options that may be a dict by table.
    ignored: set[str]  # Names of tables, in lower case.
    database: Database = field(default_factory=Database)
    views: dict[str, str | Path] = field(default_factory=dict)  # The database of each.

    def add(self, source: Any, name: str | None = None) -> None:
        if hasattr(source, "render_as_string"):  # SQLAlchemy's URL.
            source = source.render_as_string(hide_password=False)
        if name is None and isinstance(source, Mapping):
            for key, each in source.items():
                if self._wants(str(key)):
                    self.add(each, str(key))
        elif name is None and isinstance(source, list | tuple):
            for each in source:
                self.add(each)
        elif name is not None and isinstance(source, pd.DataFrame | list | tuple):
            self._merge(Database({name: self.table(source, name)}))
        elif not isinstance(source, str | os.PathLike):
            raise TypeError(
                f"A source must be a path, a database URL, or a dict from names to paths or "
                f"DataFrames (got {type(source).__name__})"
            )
        elif isinstance(source, str) and "://" in source:
            self._add_database(source, name)
        else:
            self._add_path(Path(source).expanduser(), name)

    def add_views(self, forecast: str | None) -> None:
        """Those that the forecast or the model needs, and no source has given by name."""
        for name, source in list(self.views.items()):
            is_named = re.search(rf"(?i)\(\s*{re.escape(name)}\s*[.)]", str(forecast))
            is_needed = is_named or name in (self.options.known("tables") or ())
            if is_needed and not self.database.find(name):
                self._add_database(source, name)

    def table(self, source: Any, name: str, sheet: str | None = None) -> Table:
        if isinstance(source, list | tuple):
            return stacked([self.table(part, name) for part in source], f"the {name} table")
        if isinstance(source, Path) and source.is_dir() and source.suffix != ".parquet":
            read = partial(self.table, name=name)
            return read_parts(source, _table_files(source), read, self.options.limits)
        chosen: dict[str, Any] = {
            option: value.get(name) if isinstance(value, Mapping) else value
            for option, value in self.per_table.items()
        }
        options = replace(self.options, encoding=chosen["encoding"], sheet=sheet or chosen["sheet"])
        return _with_header(open_table(source, name, options), options)

    def _add_path(self, path: Path, name: str | None) -> None:
        stem = name or Path(re.sub(r"(?i)\.gz$", "", path.name)).stem
        if not path.exists():  # A mistyped URL comes here too.
            raise FileNotFoundError(f"{_SECRET.sub('***', str(path))} does not exist")
        if path.is_dir() and path.suffix != ".parquet" and not (name or _is_from_a_job(path)):
            files = [each for each in sorted(path.iterdir()) if not each.name.startswith(".")]
            for each in files:
                if _TABLE_FILE.fullmatch(each.name):
                    self._add_path(each, None)
                elif each.is_dir() and _holds_parts(each):
                    self._add_path(each, each.name)
                else:
                    self.database.left_out.append(each.name)
        elif _is_sqlite(path):
            self._add_database(path, name)
        elif path.suffix.lower() in WORKBOOKS:
            sheets, chosen = filled_sheets(path, self.options.limits), self.per_table["sheet"]
            is_chosen = stem in chosen if isinstance(chosen, Mapping) else chosen is not None
            if len(sheets) == 1 or is_chosen:
                tables = {stem: self.table(path, stem)} if self._wants(stem) else {}
            else:
                wanted = [name] if name else filter(self._wants, sheets)
                tables = {each: self.table(path, each, each) for each in wanted}
            self._merge(Database(tables, sources=[str(path)]))
        elif self._wants(stem):
            self._merge(Database({stem: self.table(path, stem)}, sources=[str(path)]))

    def _add_database(self, source: str | Path, name: str | None) -> None:
        require("sql")
        from pyg_dualgcn.io.linked.sql import read_database

        self._merge(found := read_database(source, name, self._wants, self.options))
        self.views |= dict.fromkeys(found.views, source)

    def _wants(self, name: str) -> bool:
        if name.casefold() in self.ignored:
            self.database.left_out.append(name)
        return name.casefold() not in self.ignored

    def _merge(self, found: Database) -> None:
        for each, table in found.tables.items():
            if other := self.database.find(each):
                raise ValueError(
                    f"{table.source} and {self.database.tables[other].source} are both named "
                    f"{each!r}. Pass a dict that gives each a name of its own"
                )
            self.database.tables[each] = table
        self.database.keys |= found.keys
        self.database.links += found.links
        self.database.sources += found.sources


def _with_header(table: Table, options: Options) -> Table:
    """Links go by name, so the first row that is more than a title is the header."""
    if table.names is None and table.widths is not None:
        filled = (table.head[:10] != "").sum(1)
        first = int((2 * filled > filled.max()).argmax())
        if looks_numeric(table.head[first, 0]):
            raise table.error(first, "this is no header. Add a first line that names the columns")
        named = np.flatnonzero(table.head[first] != "")[-1] + 1
        short = np.flatnonzero(table.widths[first:] < named) + first
        # Some programs leave out empty cells at the end. A lone short row has lost any cell.
        if len(short) >= _HABIT:
            table.widths[short] = named
            decided(table.locate(short[0], f"{len(short):,} rows end early, in empty cells"))
        table.take_header(lambda row: row == first, lambda row: True, True)
    options.limits.check("max_columns", len(table.columns), table.source)
    name_node_columns(table, as_cells([]), (), True)
    for position, cells in enumerate(table.values):
        table.replace(position, pc.if_else(pc.is_in(cells, _NULLS), "", cells))
    return table


def _table_files(folder: Path) -> list[Path]:
    return [each for each in files_below(folder) if _TABLE_FILE.fullmatch(each.name)]


def _is_from_a_job(folder: Path) -> bool:
    return any(re.match(r"part[-._]\d|\w+=", each.name) for each in folder.iterdir())


def _holds_parts(folder: Path) -> bool:
    """Whether its files have one header or the names of parts, unlike a backup or a run."""
    files = _table_files(folder)
    if len(files) > 1 and len(set(map(_first_line, files))) == 1:
        return True
    stems = {re.sub(r"[-_. ]?\d.*|\..*", "", each.name) for each in files}
    return bool(files) and (_is_from_a_job(folder) or stems <= {"", "data", folder.name})


def _first_line(path: Path) -> bytes:
    with open_unpacked(path, "rb") as file:
        return bytes(file.readline(1000))


def _is_sqlite(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(16) == b"SQLite format 3\0"
