"""Numbers as people write them."""

import re
from functools import cached_property

import numpy as np
import pandas as pd

from pyg_dualgcn.aliases import Array
from pyg_dualgcn.tables.table import Table, first_row

MISSING = {"", "na", "n/a", "#n/a", "nan", "null", "none", "?", "-"}

_FLAGS = {"true": 1.0, "false": 0.0}
_EXPONENT = r"([eE][-+]?[0-9]+)?"
_NUMBER = {  # By decimal mark. The other mark may group thousands.
    mark: re.compile(
        rf"[-+−]?(([0-9]+|[1-9][0-9]{{0,2}}([{other} \u00a0\u202f'’][0-9]{{3}})+)(\{mark}[0-9]*)?"
        rf"|\{mark}[0-9]+){_EXPONENT}"
    )
    for mark, other in (".,", ",.")
}
_DECORATED = re.compile(
    r"[-+]?(inf|infinity)|[-+(]?[$€£¥] ?-?[\d.,]+\)?|[-+]?[\d., ]+\s?[%$€£¥]|\([\d.,]+\)", re.I
)


def looks_numeric(cell: str) -> bool:
    return any(pattern.fullmatch(cell) for pattern in _NUMBER.values())


class Numbers:
    """Reads the columns of one table, which all use the same decimal mark."""

    def __init__(self, table: Table, columns: list[int], decimal: str | None) -> None:
        self.table, self.columns, self.decimal = table, columns, decimal

    def read(self, column: int, remedy: str) -> Array | None:
        """The column as floats with NaN for missing values, or None if it is text."""
        table, name = self.table, self.table.columns[column]
        codes, texts = pd.factorize(table.cells[:, column])
        present = np.array([text.casefold() not in MISSING for text in texts], bool)
        numeric = np.array([_is_meant_as_number(text) for text in texts], bool)
        if 2 * numeric[codes].sum() < present[codes].sum():
            return None
        marked = name not in table.typed and any("," in text or "." in text for text in texts)
        mark = self._mark if marked else "."
        values = np.array([_parse(text, mark) for text in texts])
        with np.errstate(over="ignore"):
            unreadable = present & ~np.isfinite(values.astype(np.float32))
        if (row := first_row(unreadable[codes])) is not None:
            raise table.error(
                row,
                f"column {name!r} holds numbers, but {table.cells[row, column]!r} is not a plain, "
                f"finite number with the decimal mark {mark!r}. Correct it{remedy}",
            )
        result: Array = values[codes]
        return result

    def read_all(self, column: int, what: str, remedy: str = "") -> Array:
        """A column in which every cell must be a number."""
        values = self.read(column, remedy)
        cells = self.table.cells[:, column]
        bad = (
            np.isnan(values) if values is not None else [not _is_meant_as_number(c) for c in cells]
        )
        if (row := first_row(bad)) is not None:
            raise self.table.error(
                row, f"the {what} {cells[row]!r} is not a number. Correct it{remedy}"
            )
        assert values is not None
        return values

    @cached_property
    def _mark(self) -> str:
        if self.decimal is not None:
            return self.decimal
        votes, doubtful = {".": 0, ",": 0}, None
        for column in self.columns:
            if self.table.columns[column] in self.table.typed:
                continue
            for text in pd.unique(self.table.cells[:, column]):
                if "," in text or "." in text:
                    marks = [mark for mark, pattern in _NUMBER.items() if pattern.fullmatch(text)]
                    if len(marks) == 1:
                        votes[marks[0]] += 1
                    elif marks and ("," in text or self.table.separator == ";"):
                        doubtful = doubtful or (column, text)
        if doubtful and not any(votes.values()):
            column, text = doubtful
            raise self.table.error(
                int((self.table.cells[:, column] == text).argmax()),
                f"the mark in {text!r} may be for decimals or thousands. Say which, with "
                f"decimal=',' or decimal='.'",
            )
        return max(votes, key=votes.__getitem__)


def _is_meant_as_number(text: str) -> bool:
    return looks_numeric(text) or text.casefold() in _FLAGS or bool(_DECORATED.fullmatch(text))


def _parse(text: str, mark: str) -> float:
    if not _NUMBER[mark].fullmatch(text):
        return _FLAGS.get(text.casefold(), np.nan)
    plain = re.sub(rf"[^-+0-9eE{mark}]", "", text.replace("−", "-"))
    return float(plain.replace(mark, "."))
