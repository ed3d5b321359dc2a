"""How a text file sets its cells apart, decided on a sample of its lines."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from pyg_dualgcn.tables.options import Options

_SEPARATORS = "\t;,| "  # In order of preference. A space stands for any run of blanks.
_SAMPLE_LINES, _SAMPLE_LENGTH, _FEWEST_LINES = 500, 2**20, 20
_NUMBERS_AND_BLANKS = re.compile(
    r"[-+]?[\d.,]*\d([eE][-+]?\d+)?(\s+[-+]?\d[\d.,]*([eE][-+]?\d+)?)+"
)


@dataclass(frozen=True)
class Dialect:
    separator: str
    width: int  # The usual number of cells.
    comments: str
    quoted: bool

    @classmethod
    def of(cls, lines: Iterable[str], options: Options) -> "Dialect":
        comments, quoted = options.comments, options.quoted
        marks, sample, length = "#%" if comments is None else comments, [], 0
        skipped: list[str] = []
        for line in filter(str.strip, lines):
            if line.lstrip(" ").startswith(tuple(marks)):
                skipped += [line] if len(skipped) < _SAMPLE_LINES else []
                continue
            sample.append(line.strip(" \n") if quoted else line.strip(" \n").replace('"', "'"))
            length += len(line)
            is_long = length > _SAMPLE_LENGTH and len(sample) >= _FEWEST_LINES
            if is_long or len(sample) == _SAMPLE_LINES:
                break
        sample = sample or skipped
        separator = options.separator or _likeliest_separator(sample)
        return cls(separator, usual_width(sample, separator)[0], marks, quoted)


def split(
    lines: Iterable[str], separator: str, strict: bool = False, quoted: bool = True
) -> Iterator[list[str]]:
    if separator == " ":
        lines = (line.replace("\t", " ").strip() for line in lines)
    quote = '"' if quoted else None
    return csv.reader(
        lines, delimiter=separator, quotechar=quote, skipinitialspace=True, strict=strict
    )


def usual_width(sample: list[str], separator: str) -> tuple[int, int]:
    """The most common number of cells above 1, and how many lines have it."""
    try:
        widths = Counter(len(cells) for cells in split(sample, separator) if len(cells) > 1)
    except csv.Error:  # Reported with its line when the file is read.
        return 1, 0
    return max(widths.items(), key=lambda item: item[::-1], default=(1, 0))


def _likeliest_separator(sample: list[str]) -> str:
    rows = sample[len(sample) // 2 :]  # Past any header.
    if rows and all(" " in r and "\t" not in r and _NUMBERS_AND_BLANKS.fullmatch(r) for r in rows):
        return " "  # Any commas are decimal commas.
    agreeing = {separator: usual_width(sample, separator)[1] for separator in _SEPARATORS}
    # Blanks also occur inside cells and titles, so they need a clear lead.
    most = max(agreeing[separator] for separator in _SEPARATORS[:-1])
    if agreeing[" "] > 1.5 * most and agreeing["\t"] <= len(sample) / 2:
        return " "
    return max(_SEPARATORS[:-1], key=agreeing.__getitem__)
