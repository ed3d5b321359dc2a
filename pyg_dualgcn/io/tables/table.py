"""A table of text cells that can say where each came from."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pyg_dualgcn._backend.aliases import Array
from pyg_dualgcn._backend.messages import argument
from pyg_dualgcn.io.tables.column_names import is_id_name

Cells: TypeAlias = Any  # An Arrow array of trimmed text, in which "" is empty.
TEXT = pa.large_string()

_MAX_PREAMBLE = 10  # Rows of title and header.
_HEAD = 60


@dataclass
class Table:
    """``names`` is None until :meth:`take_header` has run on a text file."""

    source: str
    values: list[Cells]  # For each column.
    lines: Array
    names: list[str] | None = None
    unit: str = "line"
    has_header: bool = True
    widths: Array | None = None  # The number of cells that each row was written with.
    types: dict[str, str] = field(default_factory=dict)  # As the format states, or "drawing".
    separator: str | None = None
    origins: list[int] | None = None  # Each column's position in the file, if some were dropped.
    index: Any = None  # A DataFrame's, if it has no name and does not just count the rows.

    def __len__(self) -> int:
        return len(self.lines)

    @property
    def columns(self) -> list[str]:
        assert self.names is not None
        return self.names

    @cached_property
    def head(self) -> Array:
        """The first rows, as Python's strings."""
        cells = joined(column[:_HEAD] for column in self.values).to_numpy()
        head: Array = cells.reshape(len(self.values), min(len(self), _HEAD)).T
        return head

    def texts(self, column: int) -> Array:
        codes, texts = factorized(self.values[column])
        cells: Array = texts[codes]  # Equal cells share one string.
        return cells

    def cell(self, row: int, column: int) -> str:
        return str(self.values[column][row].as_py())

    def rows_like(self, texts: Sequence[str] | Array) -> Array:
        rows = np.arange(len(self))
        for column, text in zip(self.values, texts, strict=False):
            if len(rows):
                rows = rows[equals(column if len(rows) == len(self) else column.take(rows), text)]
        return rows

    def locate(self, row: int, problem: str) -> str:
        return f"{self.source}, {self.unit} {self.lines[row]}: {problem}"

    def error(self, row: int, problem: str) -> ValueError:
        return ValueError(self.locate(row, problem))

    def find(self, *names: str) -> int | None:
        """The position of the first of these columns that exists, in any letter case."""
        keys = (key for name in names for key in (name, name.strip().casefold()))
        return next((self._positions[key] for key in keys if key in self._positions), None)

    @cached_property
    def _positions(self) -> dict[str, int]:
        exact = {name: position for position, name in reversed(list(enumerate(self.columns)))}
        return {name.casefold(): position for name, position in exact.items()} | exact

    def position(self, option: str, column: str | int) -> int:
        found = self.find(column) if isinstance(column, str) else None
        if found is None and str(column).removeprefix("-").isdigit():
            origins = self.origins or list(range(len(self.columns)))
            wanted = int(column) if int(column) >= 0 else max(origins) + 1 + int(column)
            found = origins.index(wanted) if wanted in origins else None
        if found is None:
            raise ValueError(
                f"{argument(option, column)} is not in {self.source}, whose columns are "
                f"{listed(self.columns)}"
            )
        return found

    def filled(self, column: int, what: str) -> Cells:
        if (row := first_row(equals(self.values[column], ""))) is not None:
            raise self.error(row, f"the {what} in column {self.columns[column]!r} is empty")
        return self.values[column]

    def rename(self, names: Iterable[str]) -> None:
        self.names = list(names)
        vars(self).pop("_positions", None)

    def replace(self, column: int, cells: Cells) -> None:
        self.values[column] = cells
        vars(self).pop("head", None)

    def prepend(self, name: str, cells: Cells) -> None:
        """Options still count the columns as the file has them."""
        self.origins = [-len(self.values) - 1, *(self.origins or range(len(self.values)))]
        self.rename([f"{name} id" if self.find(name) is not None else name, *self.columns])
        self.values = [cells, *self.values]
        vars(self).pop("head", None)

    def keep_columns(self, positions: Sequence[int]) -> None:
        """In this order."""
        self.origins = [self.origins[at] if self.origins else at for at in positions]
        self.rename([self.columns[at] for at in positions])
        self.values = [self.values[at] for at in positions]
        vars(self).pop("head", None)

    def move_first(self, position: int) -> None:
        self.keep_columns([position, *(at for at in range(len(self.values)) if at != position)])

    def drop_column(self, position: int) -> None:
        self.keep_columns([at for at in range(len(self.values)) if at != position])

    def keep_rows(self, rows: Array | slice) -> None:
        """``rows`` are positions."""
        is_slice = isinstance(rows, slice)
        self.values = [column[rows] if is_slice else column.take(rows) for column in self.values]
        self.lines = self.lines[rows]
        self.widths = None if self.widths is None else self.widths[rows]
        vars(self).pop("head", None)

    def drop_rows_like(self, texts: Sequence[str] | Array) -> None:
        if len(rows := self.rows_like(texts)):
            self.keep_rows(np.delete(np.arange(len(self)), rows))

    def take_header(
        self, is_named: Callable[[int], bool], is_data: Callable[[int], bool], header: bool | None
    ) -> None:
        """Name the columns from the first row that ``is_named``, or else from the last full row
        before the first that ``is_data``. Rows above the header are a title."""
        if self.names is not None:
            return
        assert self.widths is not None
        head = self.head[:_MAX_PREAMBLE]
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
            width, names = int(self.widths[above[-1]]), head[above[-1]]
            self.keep_rows(slice(above[-1] + 1, None))
            self.drop_rows_like(names)  # As where files were joined.
            if self._has_row_names(names[:width]):
                width, names = width + 1, np.append("", names[:width])
        else:
            # Only a lone phrase is surely a title. A lone word may be an unlabelled node.
            titles = [at for at in range(first_data) if " " in head[at, 0] and self.widths[at] == 1]
            self.keep_rows(slice(max(titles, default=-1) + 1, None))
            width = int(np.bincount(self.widths, minlength=3)[2:].argmax()) + 2
            width = min(width, len(self.values))
            names = np.full(width, "")
        self._check_widths(width, int(np.flatnonzero(names != "").max(initial=-1)) + 1)
        self.rename(str(name) or ("" if above else str(i)) for i, name in enumerate(names[:width]))
        used = [at for at in range(width) if names[at] or not equals(self.values[at], "").all()]
        self.keep_columns(used)

    def _has_row_names(self, header: Array) -> bool:
        """R writes them with no cell in the header. A header may also just lack a name."""
        assert self.widths is not None
        if not len(self) or (self.widths != len(header) + 1).any():
            return False
        first, last = self.values[0], self.values[len(header)]
        if len(first.unique()) < len(self) or equals(last, "").all():
            return False
        is_counted = matches(first, "[0-9]+").all() and not matches(self.values[1], ".*[.].*").any()
        return bool(is_counted) or not is_id_name(header[0])

    def _check_widths(self, width: int, named: int) -> None:
        assert self.widths is not None
        # In a row of two columns, only the second can be missing.
        is_wrong = (self.widths < (named or width)) & ((named or width) > 2)
        for cells in self.values[width:]:
            is_wrong |= ~equals(cells, "")
        if (row := first_row(is_wrong)) is not None:
            raise self.error(
                row,
                f"the row has {self.widths[row]} cells and the table {named or width} columns. "
                f"Keep the separators of empty cells, and quote a cell that contains one",
            )


def as_cells(texts: Iterable[str]) -> Cells:
    return pa.array(texts.astype(object) if isinstance(texts, np.ndarray) else texts, TEXT)


def nulled(cells: Cells, where: Any) -> Cells:
    """Given a null scalar, ``if_else`` of pyarrow 15 garbles the texts of a slice."""
    return pc.if_else(where, pa.nulls(len(cells), TEXT), cells)


def joined(columns: Iterable[Cells]) -> Cells:
    """One after another, without a copy."""
    return pa.chunked_array(list(columns), TEXT)


def as_numpy(array: Any) -> Array:
    converted: Array = array.to_numpy(zero_copy_only=False)
    return converted


def equals(cells: Cells, text: str) -> Array:
    return as_numpy(pc.equal(cells, pa.scalar(text, TEXT)))


def matches(cells: Cells, pattern: str) -> Array:
    return as_numpy(pc.match_substring_regex(cells, f"^(?:{pattern})$"))


def factorized(cells: Cells) -> tuple[Array, Array]:
    """A code for each cell, and the distinct texts in the order of their first cells."""
    encoded = cells.dictionary_encode()
    if isinstance(encoded, pa.ChunkedArray):
        encoded = encoded.combine_chunks() if len(cells) else as_cells([]).dictionary_encode()
    return as_numpy(encoded.indices), as_numpy(encoded.dictionary)


def first_row(flags: Array | Sequence[bool]) -> int | None:
    rows = np.flatnonzero(flags)
    return int(rows[0]) if len(rows) else None


def sorted_texts(cells: Iterable[str]) -> list[str]:
    """The distinct texts, with whole numbers in numeric order."""
    texts = set(cells) - {""}
    return sorted(texts, key=lambda text: (len(text) if text.isdigit() else np.inf, text))


def positions_in(texts: list[str] | Array, cells: list[str] | Array) -> Array:
    """Each cell's position in ``texts``, or -1."""
    return as_numpy(pc.index_in(as_cells(cells), as_cells(texts)).fill_null(-1)).astype(np.int64)


def listed(names: Sequence[str] | Array, most: int = 8) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    texts = (text if len(text) <= 60 else f"{text[:59]}…" for text in map(str, names[:most]))
    return ", ".join(map(repr, texts)) + more
