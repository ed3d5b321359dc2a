"""Numbers as people write them."""

import re
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pyg_dualgcn._backend.aliases import Array
from pyg_dualgcn._backend.messages import doubt
from pyg_dualgcn.io.tables.table import (
    Cells,
    Table,
    as_cells,
    as_numpy,
    equals,
    factorized,
    first_row,
    joined,
    matches,
    nulled,
)

MISSING = {"", "na", "n/a", "#n/a", "nan", "null", "none", "?", "-", "\\n", "<na>"}
MISSING |= {"#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!"}  # A formula that failed.

_MISSING_CELLS = as_cells([case(text) for text in MISSING for case in (str, str.upper, str.title)])
_NO_VALUE = MISSING | {sign + text for sign in ("", "+", "-") for text in ("inf", "infinity")}
_FLAGS = {"true": 1.0, "false": 0.0}
_FULL_WIDTH = str.maketrans("０１２３４５６７８９．，－", "0123456789.,-")
_EXPONENT = r"([eE][-+]?[0-9]+)?"
_NUMBER = {  # By decimal mark. The other mark may group thousands.
    mark: re.compile(
        f"[-+−]?(([0-9]+|[1-9][0-9]{{0,2}}([{other} \u00a0\u202f'’][0-9]{{3}})+)([{mark}][0-9]*)?"
        f"|[{mark}][0-9]+){_EXPONENT}"
    )
    for mark, other in (".,", ",.")
}
_UNIT = "%|[A-Z]{0,2}[$]|[€£¥₹₩₽₺]|USD|EUR|GBP|JPY|CHF|CAD|AUD|CNY|INR"
_DECORATION = re.compile(f"[ \u00a0\u202f]?({_UNIT})[ \u00a0\u202f]?")
_NEARLY = re.compile(r"[-+]?[\d.,]*\d[\d.,]*[%$€£¥]|[$€£¥][\d.,]+")
_NO_NUMBER = r"(?s).*(\d[-/:]\d|\pL{9}|\pL\s+\pL).*"  # Most dates and texts, in one call.
_FEW_CELLS = 200  # These are read in less time than that pattern takes to compile.


def looks_numeric(cell: str) -> bool:
    return any(pattern.fullmatch(cell) for pattern in _NUMBER.values())


def undecorated(text: str) -> str:
    """Without a percent sign or a currency. Accountants put a negative amount in brackets, or
    its sign last."""
    bare = _DECORATION.sub("", text.translate(_FULL_WIDTH), count=1)
    if bare.endswith("-") and bare[0].isdigit():
        return f"-{bare[:-1]}"
    return f"-{bare[1:-1]}" if bare.startswith("(") and bare.endswith(")") else bare


def is_missing(cells: Cells) -> Cells:
    return pc.is_in(cells, _MISSING_CELLS)


class Numbers:
    """Reads the columns of one table, which all use the same decimal mark."""

    def __init__(self, table: Table, columns: list[int], decimal: str | None) -> None:
        self.table, self.columns, self.decimal = table, columns, decimal

    def read(self, column: int, remedy: str = "") -> Array | None:
        """The column as floats with NaN for missing values, or None if it is text."""
        values = self._read_plain(column)
        if values is not None:
            return values
        table, name = self.table, self.table.columns[column]
        cells = table.values[column]
        is_long = len(cells) > _FEW_CELLS
        if is_long and 2 * matches(cells, _NO_NUMBER).sum() > is_missing(cells).false_count:
            return None
        codes, texts = factorized(cells)
        present = np.array([text.casefold() not in _NO_VALUE for text in texts], bool)
        numeric = np.array([is_meant_as_number(text) for text in texts], bool)
        if 2 * numeric[codes].sum() < present[codes].sum():
            return None
        marked = self._is_typed_in(column) and any("," in text or "." in text for text in texts)
        mark = self._mark if marked else "."
        values = np.array([_parse(text, mark) for text in texts])
        if (row := first_row((present & ~_fits(values))[codes])) is not None:
            raise table.error(
                row,
                f"column {name!r} holds numbers, but {texts[codes[row]]!r} is not a plain, "
                f"finite number with the decimal mark {mark!r}. Correct it{remedy}",
            )
        if (odd := _in_another_unit(texts, values)) is not None:
            raise table.error(
                int((codes == odd).argmax()),
                f"{texts[odd]!r} is not in the unit of the rest of column {name!r}. Correct "
                f"it{remedy}",
            )
        result: Array = values[codes]
        return result

    def read_all(self, column: int, what: str, remedy: str = "") -> Array:
        """A column in which every cell must be a number."""
        values = self.read(column, remedy)
        if values is None:
            is_bad = np.array([not is_meant_as_number(cell) for cell in self.table.texts(column)])
        else:
            is_bad = np.isnan(values)
        if (row := first_row(is_bad)) is not None:
            cell = self.table.cell(row, column)
            raise self.table.error(row, f"the {what} {cell!r} is not a number. Correct it{remedy}")
        assert values is not None
        return values

    def _read_plain(self, column: int) -> Array | None:
        """Most columns, in one call."""
        cells = self.table.values[column]
        try:
            values = as_numpy(nulled(cells, is_missing(cells)).cast(pa.float64()))
        except pa.ArrowInvalid:
            return None
        if not (_fits(values) | np.isnan(values)).all():
            return None
        has_points = self._is_typed_in(column) and pc.any(pc.match_substring(cells, ".")).as_py()
        return None if has_points and self._mark != "." else values

    def _is_typed_in(self, column: int) -> bool:
        return self.table.types.get(self.table.columns[column]) != "number"

    @cached_property
    def _mark(self) -> str:
        if self.decimal is not None:
            return self.decimal
        table = self.table
        columns = list(filter(self._is_typed_in, self.columns))
        cells = joined(table.values[column] for column in columns)
        has_mark = pc.match_substring(cells, ",")
        if table.separator != ";" and not pc.any(has_mark).as_py():
            return "."
        texts = cells.filter(pc.or_(has_mark, pc.match_substring(cells, "."))).unique()
        bare = pc.replace_substring_regex(texts, f"{_DECORATION.pattern}|^[(]|[-)]$", "")
        point, comma = (matches(bare, _NUMBER[mark].pattern) for mark in ".,")
        if (point != comma).any():
            return "," if comma.sum() > point.sum() else "."
        # Only dollars and pounds are sure to be written the English way.
        is_doubtful = point & ~matches(texts, r"[-(]?[$£].*")
        if table.separator != ";":
            is_doubtful &= matches(texts, ".*,.*")
        if (position := first_row(is_doubtful)) is not None:
            text = texts[position].as_py()
            row = int(equals(cells, text).argmax()) % len(table)
            doubt(
                table.locate(row, f"the mark in {text!r} may be for decimals or thousands."),
                {"For decimal commas": {"decimal": ","}, "For decimal points": {"decimal": "."}},
            )
        return "."


def is_meant_as_number(text: str) -> bool:
    if len(text) > 100:
        return False
    is_flag = text.casefold() in _FLAGS
    return is_flag or looks_numeric(undecorated(text)) or bool(_NEARLY.fullmatch(text))


def _fits(values: Array) -> Array:
    fits: Array = np.abs(values) <= np.finfo(np.float32).max
    return fits


def _parse(text: str, mark: str) -> float:
    bare = undecorated(text)
    if not _NUMBER[mark].fullmatch(bare):
        return _FLAGS.get(text.casefold(), np.nan)
    plain = re.sub(rf"[^-+0-9eE{mark}]", "", bare.replace("−", "-"))
    return float(plain.replace(mark, ".")) / (100 if "%" in text else 1)


def _in_another_unit(texts: Array, values: Array) -> int | None:
    """A bare 5 among dollars is five dollars, but among percentages it may be 5% or 500%."""
    found = (_DECORATION.search(text) for text in texts)
    units = np.array([match[1] if match else "" for match in found], object)
    counted = (values != 0) & ~np.isnan(values) & ((units != "") | (units == "%").any())
    if not counted.any():
        return None
    names, counts = np.unique(units[counted], return_counts=True)
    return first_row(counted & (units != names[counts.argmax()]))
