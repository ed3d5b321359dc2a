"""Lists of tags in a cell."""

import re
from collections.abc import Collection, Iterable

_MARKS = ";|,"  # In order of preference.


def likeliest_mark(cells: Collection[str]) -> str:
    return max(_MARKS, key=lambda mark: sum(mark in cell for cell in cells))


def split_tags(cells: Iterable[str], mark: str) -> list[set[str]]:
    """A list may stand in brackets, as Python's do."""

    def tags(cell: str) -> list[str]:
        if not (cell.startswith("[") and cell.endswith("]")):
            return cell.split(mark)
        quoted = re.findall("'([^']*)'|\"([^\"]*)\"", cell)  # NumPy's have no commas.
        between = mark if mark in cell else None
        return ["".join(pair) for pair in quoted] or cell[1:-1].split(between)

    return [{tag.strip() for tag in tags(cell)} - {""} for cell in cells]
