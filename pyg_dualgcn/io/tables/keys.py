"""Matching the ids of one table with those of another, however a program has respelt them."""

from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pyg_dualgcn._backend.aliases import Array
from pyg_dualgcn.io.tables.table import TEXT, Cells, Table, as_numpy, first_row, matches, nulled

_FLOAT = r"-?\d+(\.\d+)?[eE]\+\d\d"
# Spreadsheets keep six digits of a number that has twelve, and floats count up to 9.007e15.
_ROUNDED = r"-?(\d(\.\d+)?[eE]\+(1[1-9]|[2-9]\d)|(9\d{15}|\d{17,})\.0+)"


class Keys:
    """The ids of a table's rows. An empty one matches nothing.

    ``c7`` finds ``C7``, and ``7`` or ``7.0`` finds ``007``, unless two of the keys differ in
    just such a way, which shows that their spelling matters.
    """

    def __init__(self, cells: Cells) -> None:
        self.cells = nulled(cells, pc.equal(cells, ""))

    def find(self, cells: Cells) -> Array:
        """The position of each cell's key, or -1."""
        found = _positions(self.cells, cells)
        if len(rest := np.flatnonzero(found < 0)) and self._loose is not None:
            others = cells.take(rest)
            distinct = others.unique()
            found[rest] = _positions(self._loose, loosely(distinct))[_positions(distinct, others)]
        return found

    def count(self, cells: Cells) -> int:
        """How many different keys the cells name."""
        return len(np.setdiff1d(self.find(cells.unique()), -1))

    @cached_property
    def _loose(self) -> Cells | None:
        loose = loosely(self.cells)
        return loose if len(loose.unique()) == len(self.cells.unique()) else None


def loosely(cells: Cells) -> Cells:
    """In lower case, with whole numbers in plain digits, and no apostrophe from a spreadsheet.

    The parts of a key may be set apart by ``|`` or ``:``.
    """
    if pc.any(pc.match_substring(cells, "+")).as_py():  # R writes 100000 as 1e+05.
        numbers = nulled(cells, ~matches(cells, _FLOAT))
        numbers = numbers.cast(pa.float64())
        is_exact = pc.and_(pc.equal(numbers, pc.floor(numbers)), pc.less(pc.abs(numbers), 1e11))
        cells = pc.coalesce(pc.if_else(is_exact, numbers, None).cast(pa.int64()).cast(TEXT), cells)
    plain = pc.replace_substring_regex(cells, r"(?:^'?|([|:]))0*(\d+)(?:\.0+$)?|^'", r"\1\2")
    return pc.utf8_lower(plain)


def check_unrounded(table: Table, position: int) -> None:
    """Refuse a column of ids that lost digits as floats, since several have then become one."""
    cells = table.values[position]
    if (row := first_row(matches(cells, _ROUNDED))) is not None:
        raise table.error(
            row,
            f"the id {table.cell(row, position)!r} in column {table.columns[position]!r} was "
            f"rounded as a floating-point number, and has lost its last digits. Export the column "
            f"again as text, or read it into pandas with dtype=str",
        )


def _positions(keys: Cells, cells: Cells) -> Array:
    return as_numpy(pc.index_in(cells, keys, skip_nulls=True).fill_null(-1)).astype(np.int64)
