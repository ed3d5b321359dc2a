"""Delimited text as rows of cells: the separator, comments and blank lines."""

import csv
import gzip
import re
import unicodedata
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path

_SEPARATORS = "\t;,| "  # In order of preference. A space stands for any run of blanks.
_SAMPLE = 500
_NUMBERS_AND_BLANKS = re.compile(
    r"[-+]?[\d.,]*\d([eE][-+]?\d+)?(\s+[-+]?\d[\d.,]*([eE][-+]?\d+)?)+"
)


class TextFile:
    """Iterates over ``(line number, cells)``."""

    def __init__(
        self, path: Path, encoding: str, separator: str | None, comments: str | None
    ) -> None:
        self.path, self.encoding, self.comments = path, encoding, comments
        marks = tuple("#%" if comments is None else comments)
        filled = (line.strip(" \n") for line in self._lines() if line.strip())
        sample = list(islice((line for line in filled if not line.startswith(marks)), _SAMPLE))
        sample = sample or list(islice(self._lines(), _SAMPLE))
        if separator is not None and len(separator) != 1:
            raise ValueError(f"'separator' must be one character (got {separator!r})")
        self.separator = separator or _likeliest_separator(sample)
        self.width, _ = _usual_width(sample, self.separator)

    def _lines(self) -> Iterator[str]:
        opener = gzip.open if self.path.suffix.lower() == ".gz" else open
        try:
            with opener(self.path, "rt", encoding=self.encoding) as file:
                for line in file:
                    if "\0" in line:
                        raise UnicodeError("it holds null bytes")
                    # One spelling for each accent, and no byte-order mark.
                    yield unicodedata.normalize("NFC", line.removeprefix("\ufeff"))
        except UnicodeError as error:
            raise ValueError(
                f"{self.path} is not {self.encoding} text ({error}). Save it "
                f"as CSV UTF-8, or name its encoding, as in encoding='cp1252' or encoding='utf-16'"
            ) from None
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise ValueError(f"{self.path} is not a whole gzip file ({error})") from None
        except LookupError:
            raise ValueError(f"encoding={self.encoding!r} is not a known encoding") from None

    def __iter__(self) -> Iterator[tuple[int, list[str]]]:
        marks = tuple("#%" if self.comments is None else self.comments)
        start = 0  # The line on which the current row began, or 0 between rows.

        def without_comments() -> Iterator[str]:
            nonlocal start
            for number, line in enumerate(self._lines(), 1):
                if not start and line.lstrip(" ").startswith(marks):  # Never inside quotes.
                    self._check_comment(number, line.strip())
                else:
                    start = start or number
                    yield line

        try:
            for cells in _split(without_comments(), self.separator, strict=True):
                if any(cells):
                    yield start, cells
                start = 0
        except csv.Error as error:
            raise ValueError(
                f"{self.path}, line {start}: a quotation mark is out of place or never closed, or "
                f"a cell is too long ({error})"
            ) from None

    def _check_comment(self, number: int, line: str) -> None:
        """Ids can be hashtags, so ``#a,b`` is not known to be a comment."""
        if self.comments is not None or not re.match(r"[#%][^\s#%]", line):
            return
        if _usual_width([line], self.separator)[0] == self.width:
            raise ValueError(
                f"{self.path}, line {number}: {line[:60]!r} may be a comment or a row. Say which, "
                f"with comments={line[0]!r} or comments=''"
            )


def _split(lines: Iterable[str], separator: str, strict: bool = False) -> Iterator[list[str]]:
    if separator == " ":
        lines = (line.replace("\t", " ").strip() for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def _usual_width(sample: list[str], separator: str) -> tuple[int, int]:
    """The most common number of cells above 1, and how many lines have it."""
    try:
        widths = Counter(len(cells) for cells in _split(sample, separator) if len(cells) > 1)
    except csv.Error:  # Reported with its line when the file is read.
        return 1, 0
    return max(widths.items(), key=lambda item: item[::-1], default=(1, 0))


def _likeliest_separator(sample: list[str]) -> str:
    rows = sample[len(sample) // 2 :]  # Past any header.
    if rows and all(_NUMBERS_AND_BLANKS.fullmatch(line) and "\t" not in line for line in rows):
        return " "  # Any commas are decimal commas.
    agreeing = {separator: _usual_width(sample, separator)[1] for separator in _SEPARATORS}
    # Blanks also occur inside cells and titles, so they need a clear lead.
    most = max(agreeing[separator] for separator in _SEPARATORS[:-1])
    if agreeing[" "] > 1.5 * most and agreeing["\t"] <= len(sample) / 2:
        return " "
    return max(_SEPARATORS[:-1], key=agreeing.__getitem__)
