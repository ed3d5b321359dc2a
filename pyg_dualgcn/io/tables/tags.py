"""Lists of tags in a cell."""

import re
from collections.abc import Collection, Iterable

_MARKS = ";|,"  # In order of preference.
_TUPLE_OR_SET = re.compile(r"(?:c|set)?\(([^()]*)\)|\{(.*)\}")  # Of Python, R and PostgreSQL.
_ITEM = re.compile(r"""\s*(?:'([^']*)'|"([^"]*)"|([^,;|]+))""")


def likeliest_mark(cells: Collection[str]) -> str:
    bare = [cell for cell in cells if not cell.endswith(("]", ")", "}"))] or cells
    return max(_MARKS, key=lambda mark: sum(mark in cell for cell in bare))


def split_tags(cells: Iterable[str], mark: str, any_brackets: bool = True) -> list[set[str]]:
    """A list may stand in square brackets or, with ``any_brackets``, be a tuple or a set."""

    def tags(cell: str) -> list[str]:
        if any_brackets and (inner := _TUPLE_OR_SET.fullmatch(cell)):
            return ["".join(parts) for parts in _ITEM.findall(inner[1] or inner[2] or "")]
        if not (cell.startswith("[") and cell.endswith("]")):
            return cell.split(mark)
        quoted = re.findall("'([^']*)'|\"([^\"]*)\"", cell)  # NumPy's have no commas.
        between = mark if mark in cell else "," if any_brackets and "," in cell else None
        return ["".join(pair) for pair in quoted] or cell[1:-1].split(between)

    return [{tag.strip() for tag in tags(cell)} - {""} for cell in cells]
