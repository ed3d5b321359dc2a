"""Categories and lists of tags as people write them."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Sequence

_MARKS = ";|,"  # In order of preference.
_TUPLE_OR_SET = re.compile(r"(?:c|set)?\(([^()]*)\)|\{(.*)\}")  # Of Python, R and PostgreSQL.
_ITEM = re.compile(r"""\s*(?:'([^']*)'|"([^"]*)"|([^,;|]+))""")


def in_usual_spelling(counts: Counter[str]) -> Counter[str]:
    """The counts, with those of ``lyon`` and ``Lyon.`` added to that of the commoner ``Lyon``."""
    usual: dict[str, str] = {}
    merged = Counter[str]()
    for text in sorted(counts, key=lambda text: (-counts[text], len(text), text)):
        other = usual.setdefault(folded(text), text)
        # The case of a single letter may mean something, as in the grades a and A.
        is_apart = len(text) == len(other) == 1 and 5 * counts[text] > counts[other]
        merged[text if is_apart else other] += counts[text]
    return merged


def positions_by_spelling(known: Sequence[str], texts: Iterable[str]) -> dict[str, int]:
    """The position in ``known`` of each text that is there in any spelling."""
    exact = {text: position for position, text in enumerate(known)}
    loose = {folded(text): position for text, position in exact.items()}
    return {text: loose[key] for text in texts if text and (key := folded(text)) in loose} | exact


def folded(text: str) -> str:
    """Without case, width, repeated blanks or a last full stop."""
    text = unicodedata.normalize("NFKC", text).casefold()
    return " ".join(text.removesuffix(".0").removesuffix(".").split())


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
