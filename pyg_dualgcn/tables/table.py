"""A table of text cells that can say where each came from."""

import os
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pyg_dualgcn.aliases import Array
from pyg_dualgcn.tables.text import TextFile

_MAX_PREAMBLE = 10  # Rows of title and header.


@dataclass
class Table:
    """``names`` is None until :meth:`take_header` has run on a text file."""

    source: str
    cells: Array  # [rows, columns] of stripped text; "" is empty.
    lines: Array
    names: list[str] | None = None
    unit: str = "line"
    has_header: bool = True
    widths: Array | None = None  # The number of cells that each row was written with.
    typed: set[str] = field(default_factory=set)  # Columns that were numbers, not text.
    separator: str | None = None
    origins: list[int] | None = None  # Each column's position in the file, if some were dropped.

    @property
    def columns(self) -> list[str]:
        assert self.names is not None
        return self.names

    def locate(self, row: int, problem: str) -> str:
        return f"{self.source}, {self.unit} {self.lines[row]}: {problem}"

    def error(self, row: int, problem: str) -> ValueError:
        return ValueError(self.locate(row, problem))

    def find(self, *names: str) -> int | None:
        """The position of the first of these columns that exists, in any letter case."""
        folded = [column.casefold() for column in self.columns]
        for name in names:
            if name in self.columns:
                return self.columns.index(name)
            if name.strip().casefold() in folded:
                return folded.index(name.strip().casefold())
        return None

    def position(self, option: str, column: str | int) -> int:
        found = self.find(column) if isinstance(column, str) else None
        if found is None and str(column).removeprefix("-").isdigit():
            origins = self.origins or list(range(len(self.columns)))
            wanted = int(column) if int(column) >= 0 else origins[-1] + 1 + int(column)
            found = origins.index(wanted) if wanted in origins else None
        if found is None:
            raise ValueError(
                f"{option}={column!r} is not in {self.source}, whose columns are "
                f"{listed(self.columns)}"
            )
        return found

    def filled(self, column: int, what: str) -> Array:
        values = self.cells[:, column]
        if (row := first_row(values == "")) is not None:
            raise self.error(row, f"the {what} in column {self.columns[column]!r} is empty")
        return values

    def keep_rows(self, rows: Array | slice) -> None:
        self.cells, self.lines = self.cells[rows], self.lines[rows]
        self.widths = None if self.widths is None else self.widths[rows]

    def keep_columns(self, keep: Sequence[bool]) -> None:
        if not all(keep):
            self.names = list(compress(self.columns, keep))
            self.origins = list(compress(self.origins or range(len(keep)), keep))
            self.cells = self.cells[:, np.array(keep)]

    def take_header(
        self, is_named: Callable[[int], bool], is_data: Callable[[int], bool], header: bool | None
    ) -> None:
        """Name the columns from the first row that ``is_named``, or else from the last full row
        before the first that ``is_data``. Rows above the header are a title."""
        if self.names is not None:
            return
        assert self.widths is not None
        head = self.cells[:_MAX_PREAMBLE]
        enough = min(2, int((head != "").any(0).sum()))
        full = np.flatnonzero((head != "").sum(1) >= enough).tolist()
        rows = range(len(head))
        first_data = next((row + 1 for row in rows if is_named(row)), 0)
        if 0 < first_data < len(head) and is_named(first_data):  # The title looked like a header.
            first_data += 1
        if first_data:
            full.append(first_data - 1)
        else:
            first_data = next(filter(is_data, rows), len(head))
        above = sorted(row for row in full if row < first_data)
        if header is False:
            above, first_data = [], 0
        elif header and not above:
            above = full[:1]
        self.has_header = bool(above)

        if above:
            width, names = int(self.widths[above[-1]]), self.cells[above[-1]]
            self.keep_rows(slice(above[-1] + 1, None))
            if (repeated := (self.cells == names).all(1)).any():  # As where files were joined.
                self.keep_rows(~repeated)
        else:
            # Only a lone phrase is surely a title. A lone word may be an unlabelled node.
            titles = [
                row + 1
                for row in range(first_data)
                if " " in head[row, 0] and self.widths[row] == 1
            ]
            self.keep_rows(slice(max(titles, default=0), None))
            width = int(np.bincount(self.widths, minlength=3)[2:].argmax()) + 2
            width = min(width, self.cells.shape[1])
            names = np.full(width, "")
        self._check_widths(width, int(np.flatnonzero(names != "").max(initial=-1)) + 1)
        self.cells = self.cells[:, :width]
        used = [bool(names[i]) or (self.cells[:, i] != "").any() for i in range(width)]
        self.names = [
            str(name) or ("" if above else str(i)) for i, name in enumerate(names[:width])
        ]
        self.keep_columns(used)

    def _check_widths(self, width: int, named: int) -> None:
        assert self.widths is not None
        too_long = (self.cells[:, width:] != "").any(1)
        # In a row of two columns, only the second can be missing.
        too_short = (self.widths < (named or width)) & ((named or width) > 2)
        if (row := first_row(too_long | too_short)) is not None:
            raise self.error(
                row,
                f"the row has {self.widths[row]} cells and the table {named or width} columns. "
                f"Keep the separators of empty cells, and quote a cell that contains one",
            )


def first_row(flags: Array | Sequence[bool]) -> int | None:
    rows = np.flatnonzero(flags)
    return int(rows[0]) if len(rows) else None


def sorted_texts(cells: Array) -> list[str]:
    """The distinct texts, with whole numbers in numeric order."""
    texts = [text for text in pd.unique(cells) if text]
    return sorted(texts, key=lambda text: (len(text) if text.isdigit() else np.inf, text))


def positions_in(texts: list[str] | Array, cells: Array) -> Array:
    """Each cell's position in ``texts``, or -1."""
    positions: Array = pd.Index(texts, dtype=object).get_indexer(pd.Index(cells, dtype=object))
    return positions


def listed(names: Sequence[str] | Array, most: int = 8) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(repr(str(name)) for name in names[:most]) + more


def open_table(
    source: Any, role: str, encoding: str, separator: str | None, comments: str | None
) -> Table:
    if isinstance(source, pd.DataFrame):
        return _from_frame(source, f"the {role} table")
    if not isinstance(source, str | os.PathLike):
        raise TypeError(
            f"'{role}' must be a path or a pandas DataFrame (got {type(source).__name__})"
        )
    path = Path(source).expanduser()
    if not path.exists():
        raise FileNotFoundError(f"The {role} file {path} does not exist")
    if path.suffix.lower() in (".xlsx", ".xls", ".ods", ".numbers"):
        raise ValueError(f"{path} is a workbook. Save the sheet as CSV UTF-8")
    if path.suffix.lower() in (".parquet", ".pq"):
        try:  # Nullable types keep large integer ids exact.
            return _from_frame(pd.read_parquet(path, dtype_backend="numpy_nullable"), str(path))
        except ValueError as error:
            raise ValueError(f"{path} cannot be read as Parquet: {error}") from None
    return _from_text(TextFile(path, encoding, separator, comments))


def _from_text(file: TextFile) -> Table:
    flat: list[str] = []
    lines, lengths = [], []
    for line, row in file:
        flat += map(str.strip, row)
        lines.append(line)
        lengths.append(len(row))
    widths = np.array(lengths, np.int64)
    width = int(widths.max(initial=0))
    table = Table(str(file.path), np.empty((0, 0), object), np.array(lines), widths=widths)
    table.separator = file.separator
    if not lines:
        raise ValueError(f"{file.path} has no rows")
    if width * len(lines) > 4 * len(flat) + 10**6:  # Padding the others would exhaust memory.
        raise table.error(int(widths.argmax()), f"the row has {width} cells, far more than most")
    table.cells = np.full((len(lines), width), "", object)
    table.cells[np.arange(width) < widths[:, None]] = np.array(flat, object)
    if (blank := (table.cells == "").all(1)).any():
        table.keep_rows(~blank)
    return table


def _from_frame(frame: Any, source: str) -> Table:
    if any(name is not None for name in frame.index.names):  # As after set_index("id").
        frame = frame.reset_index(drop=set(frame.index.names) <= set(frame.columns))
    names = [str(name).strip() for name in frame.columns]
    table = Table(source, np.empty(frame.shape, object), np.arange(len(frame)), names, "row")
    for position, name in enumerate(names):
        column = frame.iloc[:, position]
        if pd.api.types.is_numeric_dtype(column):
            table.typed.add(name)
        elif column.dtype == object:
            column = column.map(
                lambda value: value if pd.api.types.is_scalar(value) else str(value)
            )
        codes, values = pd.factorize(column)
        table.cells[:, position] = np.array([*map(_as_text, values.tolist()), ""], object)[codes]
    table.keep_rows((table.cells != "").any(1))
    return table


def _as_text(value: object) -> str:
    # One missing value turns a column of integers into floats, and 7 must still be "7".
    whole = isinstance(value, float) and value.is_integer() and abs(value) < 2**53
    return f"{value:.0f}" if whole else unicodedata.normalize("NFC", str(value).strip())
