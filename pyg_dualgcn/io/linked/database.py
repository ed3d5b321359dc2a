"""Tables, their keys, and the links between them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc

from pyg_dualgcn._backend.aliases import Array
from pyg_dualgcn._backend.messages import argument
from pyg_dualgcn.io.tables.numbers import is_missing
from pyg_dualgcn.io.tables.table import Cells, Table, as_cells, as_numpy, equals, listed

NO_LINK = as_cells(["0", "-1"])  # Unless a row has such a key.


class Link(NamedTuple):
    table: str
    columns: list[str]
    to: str
    key: list[str]  # The columns of ``to``. There are none if it is an id with no table.
    when: list[str] | None = None  # A column, and its values in the rows that refer to ``to``.
    is_list: bool = False  # Whether a cell may hold several keys.
    is_shared: bool = False  # Whether other tables have some of the keys.

    @property
    def relation(self) -> tuple[str, str, str]:
        return self.table, "+".join(self.columns), self.to

    def references(self, table: Table) -> tuple[Array, Cells]:
        """The rows of its table that give a key, and those keys."""
        cells = key_cells(table, self.columns)
        if self.when:
            kinds = key_cells(table, self.when[:1])
            cells = pc.if_else(pc.is_in(kinds, as_cells(self.when[1:])), cells, "")
        rows, cells = items_of(cells) if self.is_list else (np.arange(len(cells)), cells)
        is_present = ~as_numpy(is_missing(cells))
        return rows[is_present], cells.take(np.flatnonzero(is_present))


@dataclass
class Database:
    tables: dict[str, Table] = field(default_factory=dict)
    keys: dict[str, list[str]] = field(default_factory=dict)
    links: list[Link] = field(default_factory=list)
    sources: list[str] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)
    views: list[str] = field(default_factory=list)  # A database's, which are read only if named.

    def find(self, name: str) -> str | None:
        """A table's name, in any letter case."""
        alike = (each for each in self.tables if each.casefold() == name.casefold())
        return name if name in self.tables else next(alike, None)

    def table_and_column(self, option: str, name: object) -> tuple[str, str]:
        """``"table.column"`` as its two parts, either of which may have points of its own."""
        text = str(name)
        for at in reversed(range(len(text))):
            if text[at] == "." and (table := self.find(text[:at])):
                return table, text[at + 1 :]
        raise ValueError(
            f"{argument(option)} needs 'table.column' (got {name!r}). The tables with rows are "
            f"{listed(list(self.tables), 30)}"
        )

    def columns(self, option: str, name: object) -> tuple[str, list[str]]:
        """The table and the columns of ``"table.column"``, or of ``"table.first+second"``."""
        name, column = self.table_and_column(option, name)
        table = self.tables[name]
        parts = column.split("+") if table.find(column) is None else [column]
        return name, [table.columns[table.position(option, part)] for part in parts]


def key_cells(table: Table, columns: Sequence[str]) -> Cells:
    """Each row's key as one text, which is empty if any part is."""
    parts = [table.values[table.position("key", column)] for column in columns]
    # pandas writes 7 as 7.0 in a column with gaps.
    parts = [pc.replace_substring_regex(cells, r"^(-?\d+)\.0+$", r"\1") for cells in parts]
    if len(parts) == 1:
        return parts[0]
    has_gap = np.any([equals(cells, "") for cells in parts], 0)
    escaped = [pc.replace_substring_regex(cells, r"([|\\])", r"\\\1") for cells in parts]
    return pc.if_else(has_gap, "", pc.binary_join_element_wise(*escaped, as_cells(["|"])[0]))


def items_of(cells: Cells) -> tuple[Array, Cells]:
    """The row and the text of each item in cells such as ``a;b`` or ``['a', 'b']``."""
    lists = pc.split_pattern_regex(cells, "[,;|]")
    return as_numpy(pc.list_parent_indices(lists)), pc.utf8_trim(lists.flatten(), "[]{}()'\" ")
