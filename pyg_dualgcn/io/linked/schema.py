"""Tables, their keys, and the links between them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc

from pyg_dualgcn.io.tables.table import Cells, Table, as_cells, equals, listed


class Link(NamedTuple):
    table: str
    columns: list[str]
    to: str
    key: list[str]  # The columns of ``to``. There are none if it is an id with no table.

    @property
    def relation(self) -> tuple[str, str, str]:
        return self.table, "+".join(self.columns), self.to


@dataclass
class Schema:
    tables: dict[str, Table] = field(default_factory=dict)
    keys: dict[str, list[str]] = field(default_factory=dict)
    links: list[Link] = field(default_factory=list)
    sources: list[str] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)

    def find(self, name: str) -> str | None:
        """A table's name, in any letter case."""
        alike = (each for each in self.tables if each.casefold() == name.casefold())
        return name if name in self.tables else next(alike, None)

    def split(self, option: str, name: object) -> tuple[str, str]:
        """``"table.column"`` as its two parts, either of which may have points of its own."""
        text = str(name)
        for at in reversed(range(len(text))):
            if text[at] == "." and (table := self.find(text[:at])):
                return table, text[at + 1 :]
        raise ValueError(
            f"{option} needs 'table.column' (got {name!r}). The tables with rows are "
            f"{listed(list(self.tables), 30)}"
        )

    def columns(self, option: str, name: object) -> tuple[str, list[str]]:
        """The table and the columns of ``"table.column"``, or of ``"table.first+second"``."""
        name, column = self.split(option, name)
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
