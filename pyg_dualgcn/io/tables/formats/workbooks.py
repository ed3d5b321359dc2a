"""A sheet of an Excel workbook as a table."""

import contextlib
import re
import zipfile
from collections.abc import Iterator
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np

from pyg_dualgcn._backend.messages import argument
from pyg_dualgcn.io.tables.column_names import words
from pyg_dualgcn.io.tables.formats.delimited import gather_rows, stack_rows
from pyg_dualgcn.io.tables.formats.frames import as_text, has_comma_numbers, without_decimal_mark
from pyg_dualgcn.io.tables.options import Limits, Options
from pyg_dualgcn.io.tables.table import Table, listed

_SHEETS = {
    "edges": {"edge", "edgelist", "link", "connection", "relation", "relationship"},
    "nodes": {"node", "nodelist", "vertex", "vertice", "element"},
}
_DRAWING = ("Visual Properties", "Labels", "Layout", "Do Not Edit")  # NodeXL's groups of columns.
# openpyxl tells of neither when it reads a sheet row by row.
_MERGED = re.compile(rb'mergeCell ref="([A-Z]+)(\d+):[A-Z]+(\d+)"')
_FORMULA_WITHOUT_VALUE = re.compile(
    rb'<c r="(\w+)"(?![^>]*t="str")[^>]*><f[^<]*(?:</f>)?(?:<v ?/>|<v></v>)?</c>'
)


def sheet_for(path: Path, role: str, limits: Limits) -> str | None:
    """The sheet that is named for the role."""
    wanted = _SHEETS.get(role, {role.removesuffix("s")})
    with _workbook(path, limits) as book:
        for name in book.sheetnames:
            if any(word.removesuffix("s") in wanted for word in words(name)[:1]):
                return str(name)
    return None


def filled_sheets(path: Path, limits: Limits) -> list[str]:
    with _workbook(path, limits) as book:
        return _filled(book)


def read_sheet(path: Path, role: str, options: Options) -> Table:
    limits = options.limits
    name = options.for_table("sheet", role) or sheet_for(path, role, limits)
    with _workbook(path, limits) as book:
        filled = _filled(book)
        if name is None and len(filled) == 1:
            name = filled[0]
        if name not in filled:
            both = argument("sheet", {"edges": "NAME", "nodes": "NAME"})
            raise ValueError(
                f"{path} has rows in the sheets {listed(filled) or 'none'}. Say which holds the "
                f"{role}, with {argument('sheet', {role: 'NAME'})}"
                + (f" or, if it has the nodes too, {both}" if role == "edges" else "")
            )
        source = f"{path}, sheet {name!r}"
        rows = _rows(book[name], source)
    has_commas = options.decimal == "," or any(map(has_comma_numbers, rows))
    spell = without_decimal_mark if has_commas else as_text
    texts = ((line, list(map(spell, row))) for line, row in enumerate(rows, 1) if row)
    table = stack_rows([gather_rows(texts, source, limits)], source, limits)
    table.unit, table.widths = "row", np.full(len(table), len(table.values))
    if len(table) > 1 and _DRAWING[0] in table.head[0]:
        groups: Iterator[str] = accumulate(table.head[0], lambda before, group: group or before)
        pairs = zip(table.head[1], groups, strict=True)
        table.types = {column: "drawing" for column, group in pairs if group in _DRAWING}
    return table


def _filled(book: Any) -> list[str]:
    for sheet in book.worksheets:
        sheet.reset_dimensions()  # Programs misstate them.
    return [sheet.title for sheet in book.worksheets if any(map(any, sheet.values))]


def _rows(sheet: Any, source: str) -> list[list[Any]]:
    """A cell that is merged over several rows is in each of them."""
    from openpyxl.utils import column_index_from_string

    rows = list(map(list, sheet.values))
    with sheet._get_source() as file:  # noqa: SLF001
        xml = file.read()
    for letters, top, bottom in _MERGED.findall(xml):
        column = column_index_from_string(letters.decode()) - 1
        merged = rows[int(top) - 1 : int(bottom)]
        for row in merged[1:] if merged and column < len(merged[0]) else ():
            row += [None] * (column + 1 - len(row))
            row[column] = merged[0][column]
    if cells := _FORMULA_WITHOUT_VALUE.findall(xml):
        raise ValueError(
            f"The formulas in {listed([cell.decode() for cell in cells], 3)} of {source} have no "
            f"stored value. Open the file in a spreadsheet and save it again"
        )
    return rows


@contextlib.contextmanager
def _workbook(path: Path, limits: Limits) -> Iterator[Any]:
    from openpyxl import load_workbook

    try:
        limits.check_archive(path)
        with contextlib.closing(load_workbook(path, read_only=True, data_only=True)) as book:
            yield book
    except (zipfile.BadZipFile, KeyError, SyntaxError) as error:
        raise ValueError(f"{path} cannot be read as an Excel workbook: {error}") from None
