"""Keeping a person's text as text in a spreadsheet, which would run a cell like ``=SUM(A1)``."""

import re

_FORMULA = re.compile(r"\s*[-+=@＋－＝＠]|[\t\r]")
_PLAIN_NUMBER = re.compile(r"-[0-9]+(\.[0-9]+)?")


def inert(text: str) -> str:
    return f"'{text}" if _FORMULA.match(text) and not _PLAIN_NUMBER.fullmatch(text) else text


def plain_text(cell: str) -> str:
    """The inverse of ``inert``."""
    return cell[1:] if cell.startswith("'") and inert(cell[1:]) == cell else cell
