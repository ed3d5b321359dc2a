"""Delimited text as a table.

Arrow parses the body of a file. Python's ``csv`` parses the first rows, where titles and comments
stand, and a body that Arrow would refuse or read otherwise. It can name the line of a fault.
"""

import csv
import io
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from pyg_dualgcn._backend.aliases import Array
from pyg_dualgcn._backend.messages import Doubt, DoubtfulDataError, argument, doubt
from pyg_dualgcn.io.tables.column_names import HEADING
from pyg_dualgcn.io.tables.options import Limits, Options, open_unpacked
from pyg_dualgcn.io.tables.table import TEXT, Cells, Table, as_cells, as_numpy, first_row, matches

_FIRST_ROWS = 12
_BLOCK = 2**22
_SEPARATORS = "\t;,| "  # In order of preference. A space stands for any run of blanks.
_SAMPLE_LINES, _SAMPLE_LENGTH, _FEWEST_LINES = 500, 2**20, 20
_NUMBERS_AND_BLANKS = re.compile(
    r"[-+]?[\d.,]*\d([eE][-+]?\d+)?(\s+[-+]?\d[\d.,]*([eE][-+]?\d+)?)+"
)


class _Dialect(NamedTuple):
    separator: str
    width: int  # The usual number of cells.
    comments: tuple[str, ...]
    quoted: bool


class _Rows(NamedTuple):
    columns: list[Cells]
    lines: Array
    widths: Array


def read_text(path: Path, encoding: str) -> bytes:
    """As UTF-8, with one spelling of each accent and line end, and no byte-order mark."""
    try:
        with open_unpacked(path, "rt", encoding) as file:
            text = file.read()
        if "\0" in text:
            raise UnicodeError("it holds null bytes")
    except UnicodeError as error:
        raise ValueError(
            f"{path} is not {encoding} text ({error}). Save it as CSV UTF-8, or name its encoding, "
            f"as in {argument('encoding', 'cp1252')} or {argument('encoding', 'utf-16')}"
        ) from None
    except LookupError:
        raise ValueError(f"{argument('encoding', encoding)} is not a known encoding") from None
    return unicodedata.normalize("NFC", text.replace("\ufeff", "")).encode()


def parse_text(text: bytes, source: str, options: Options) -> Table:
    limits, stream = options.limits, io.BytesIO(text)
    # The module has one limit for all its users. Ours is checked on the columns.
    usual_limit = csv.field_size_limit(2**31 - 1)
    try:
        dialect = _dialect(_lines(io.BytesIO(text), source, limits), options)
        limits.check("max_columns", dialect.width, source)
        rows = _rows(_lines(stream, source, limits), source, dialect, options)
        first = gather_rows(islice(rows, _FIRST_ROWS), source, limits)
        rest = _by_arrow(text, stream.tell(), dialect) or gather_rows(rows, source, limits)
    finally:
        csv.field_size_limit(usual_limit)
    if options.quoted is None and dialect.width > 1 and b'"' in text:
        _check_quotes(first, source, dialect)
        _check_quotes(rest, source, dialect)
    table = stack_rows([first, rest], source, limits)
    table.separator = dialect.separator
    return table


def _check_quotes(rows: _Rows, source: str, dialect: _Dialect) -> None:
    """Two lone quotation marks, as for inches, make one cell of all the rows between them."""
    breaks, marks = np.zeros((2, len(rows.lines)), int)
    for cells in rows.columns:
        if (own := _count(cells, "\n")).any():
            # In prose, a blank follows each comma.
            bare = _count(cells, dialect.separator) - _count(cells, f"{dialect.separator} ")
            breaks, marks = breaks + own, marks + bare * (own > 0)
    holds_rows = (breaks > 0) & (marks >= 0.9 * breaks * (dialect.width - 1))
    if 2 * breaks[holds_rows].sum() > breaks.sum() and (row := first_row(holds_rows)) is not None:
        doubt(
            f"{source}, line {rows.lines[row]}: a quotation mark opens a cell of "
            f"{breaks[row] + 1:,} lines that look like rows.",
            {"If they are rows": {"quoted": False}, "If they are one cell": {"quoted": True}},
        )


def _count(cells: Cells, text: str) -> Array:
    return as_numpy(pc.count_substring(cells, text))


def gather_rows(rows: Iterator[tuple[int, list[str]]], source: str, limits: Limits) -> _Rows:
    """From line numbers and rows of any widths."""
    blocks, pending, lines, lengths = [], [], [], []
    for line, row in rows:
        pending += row
        lines.append(line)
        lengths.append(len(row))
        if len(pending) > _BLOCK // 8:  # Python's strings take several times the room.
            blocks.append(as_cells(pending))
            pending = []
    flat, widths = pa.concat_arrays([*blocks, as_cells([*pending, ""])]), np.array(lengths, int)
    width = int(widths.max(initial=0))
    limits.check("max_columns", width, source)
    _check_padding(source, np.array(lines), widths)
    starts = widths.cumsum() - widths
    columns = [flat.take(np.where(i < widths, starts + i, len(flat) - 1)) for i in range(width)]
    return _Rows(columns, np.array(lines, int), widths)


def stack_rows(parts: list[_Rows], source: str, limits: Limits) -> Table:
    lines, widths = (np.concatenate([part[field] for part in parts]) for field in (1, 2))
    _check_padding(source, lines, widths)
    values = []
    for _ in range(int(widths.max(initial=0))):
        pieces = [
            part.columns.pop(0) if part.columns else pa.repeat(as_cells([""])[0], len(part.lines))
            for part in parts
        ]
        cells = pc.utf8_trim_whitespace(pa.concat_arrays(pieces))
        if cells.nbytes > limits.max_cell_length:
            limits.check("max_cell_length", pc.max(pc.utf8_length(cells)).as_py(), source)
        values.append(cells)
    table = Table(source, values, lines, widths=widths)
    table.drop_rows_like([""] * len(values))
    if not len(table):
        raise ValueError(f"{source} has no rows")
    return table


def _check_padding(source: str, lines: Array, widths: Array) -> None:
    """Padding the other rows to the width of one would exhaust the memory."""
    if widths.max(initial=0) * len(widths) > 4 * widths.sum() + 10**6:
        line, width = lines[widths.argmax()], widths.max()
        raise ValueError(f"{source}, line {line}: the row has {width} cells, far more than most")


def _lines(stream: io.BytesIO, source: str, limits: Limits) -> Iterator[str]:
    for line in stream:
        if len(line) > limits.max_cell_length:  # Splitting it may take far more room than it has.
            cells = 1 + max(map(line.count, b"\t;,|"))
            limits.check("max_columns", cells, source)
            limits.check("max_cell_length", len(line) // (4 * cells), source)
        yield line.decode()


def _dialect(lines: Iterator[str], options: Options) -> _Dialect:
    """Decided on a sample of the lines."""
    marks = tuple("#%" if options.comments is None else options.comments)
    quoted = options.quoted is not False
    skipped: list[str] = []
    sample, length = [], 0
    for line in filter(str.strip, lines):
        if line.lstrip(" ").startswith(marks):
            skipped += [line] if len(skipped) < _SAMPLE_LINES else []
            continue
        sample.append((line if quoted else line.replace('"', "'")).strip(" \n"))
        length += len(line)
        is_long = length > _SAMPLE_LENGTH and len(sample) >= _FEWEST_LINES
        if is_long or len(sample) == _SAMPLE_LINES:
            break
    sample = sample or skipped
    separator = options.separator or _likeliest_separator(sample)
    return _Dialect(separator, _usual_width(sample, separator)[0], marks, quoted)


def _split(
    lines: Iterable[str], separator: str, strict: bool = False, quoted: bool = True
) -> Iterator[list[str]]:
    if separator == " ":
        lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
    quote = '"' if quoted else None
    return csv.reader(
        lines, delimiter=separator, quotechar=quote, skipinitialspace=True, strict=strict
    )


def _usual_width(sample: list[str], separator: str) -> tuple[int, int]:
    """The most common number of cells above 1, and how many lines have it."""
    try:
        widths = Counter(len(cells) for cells in _split(sample, separator) if len(cells) > 1)
    except csv.Error:  # Reported with its line when the file is read.
        return 1, 0
    return max(widths.items(), key=lambda item: item[::-1], default=(1, 0))


def _likeliest_separator(sample: list[str]) -> str:
    rows = sample[len(sample) // 2 :]  # Past any header.
    if rows and all(" " in r and "\t" not in r and _NUMBERS_AND_BLANKS.fullmatch(r) for r in rows):
        return " "  # Any commas are decimal commas.
    agreeing = {separator: _usual_width(sample, separator)[1] for separator in _SEPARATORS}
    # Blanks also occur inside cells and titles, so they need a clear lead.
    most = max(agreeing[separator] for separator in _SEPARATORS[:-1])
    if agreeing[" "] > 1.5 * most and agreeing["\t"] <= len(sample) / 2:
        return " "
    return max(_SEPARATORS[:-1], key=agreeing.__getitem__)


def _rows(
    lines: Iterator[str], source: str, dialect: _Dialect, options: Options
) -> Iterator[tuple[int, list[str]]]:
    is_first = True
    start = 0  # The line on which the current row began, or 0 between rows.

    def without_comments() -> Iterator[str]:
        nonlocal start
        for number, line in enumerate(lines, 1):
            if start or not line.lstrip(" ").startswith(dialect.comments):
                start = start or number
                yield line
            elif options.comments is None and _may_be_row(line.strip(), dialect, is_first):
                mark, rest = line.strip()[0], line.lstrip(" ")[1:]
                names = next(_split([rest.strip()], dialect.separator))
                if not (is_first and all(map(HEADING.fullmatch, names[:2]))):
                    problem = f"{source}, line {number}: {line.strip()[:60]!r} may be a comment."
                    remedies = {"If so": {"comments": mark}, "A row or a header": {"comments": ""}}
                    raise DoubtfulDataError([Doubt(problem, remedies)])
                start = number
                yield rest  # A header, as in "#node1,node2".

    try:
        for cells in _split(without_comments(), dialect.separator, True, dialect.quoted):
            line, start, is_first = start, 0, False
            if any(cells):
                yield line, cells
    except csv.Error as error:
        raise ValueError(
            f"{source}, line {start}: a quotation mark is out of place or never closed ({error}). "
            f"Correct it or, if such marks are plain text here, pass {argument('quoted', False)}"
        ) from None


def _may_be_row(line: str, dialect: _Dialect, is_first: bool) -> bool:
    """Ids can be hashtags, as in ``#a,b``, and a text can begin ``# of``."""
    mark = re.escape(dialect.separator)
    is_text = not is_first and re.match(rf"[#%]+( [^\s{mark}]+){{2,}}{mark}(?! )", line)
    is_cell = re.match(r"[#%][^\s#%]", line) or (is_text and dialect.separator != " ")
    return bool(is_cell) and _usual_width([line], dialect.separator)[0] == dialect.width


def _by_arrow(text: bytes, start: int, dialect: _Dialect) -> _Rows | None:
    """The rows from byte ``start`` on, or None if they are not regular."""
    body, has_quotes = pa.py_buffer(text)[start:], dialect.quoted and text.find(b'"', start) >= 0
    if not (body.size and dialect.separator.isascii()):
        return None
    for mark in map(str.encode, dialect.comments):
        comment = re.compile(b"\n *" + re.escape(mark))
        if text.find(mark, start) >= 0 and comment.search(text, start - 1):
            return None
    offsets = pa.py_buffer(np.array([0, body.size], np.int64))
    whole = pa.Array.from_buffers(pa.large_binary(), 1, [None, offsets, body])  # As one cell.
    if has_quotes and (dialect.separator == " " or not _is_well_quoted(whole, dialect.separator)):
        return None
    if dialect.separator == " ":
        body = _with_single_blanks(whole)
    names, block = list(map(str, range(dialect.width))), max(_BLOCK, 2**12 * dialect.width)
    try:
        parsed = pa.csv.read_csv(
            pa.BufferReader(body),
            pa.csv.ReadOptions(column_names=names, block_size=block, use_threads=False),
            pa.csv.ParseOptions(
                delimiter=dialect.separator,
                quote_char=dialect.quoted and '"',
                newlines_in_values=has_quotes,
                ignore_empty_lines=False,
            ),
            pa.csv.ConvertOptions(column_types=dict.fromkeys(names, TEXT)),
        )
    except pa.ArrowInvalid:
        return None
    columns, heights = [each.combine_chunks() for each in parsed], np.ones(len(parsed), int)
    for cells in columns if has_quotes else ():
        heights += _count(cells, "\n")
    lines = text.count(b"\n", 0, start) + 1 + heights.cumsum() - heights
    return _Rows(columns, lines, np.full(len(parsed), dialect.width, np.int32))


def _is_well_quoted(whole: Cells, separator: str) -> bool:
    """Arrow forgives a stray quotation mark, and does not see one after a blank."""
    end = rf"\x{ord(separator):02x}\n"
    cell = rf'(?:"(?:[^"]|"")*"| *(?:[^ "{end}][^{end}]*)?)'
    return bool(matches(whole, rf"{cell}(?:[{end}]{cell})*")[0])


def _with_single_blanks(whole: Cells) -> pa.Buffer:
    for pattern, replacement in ((r"[ \t]{2,}|\t", " "), (r"(?m)^ | $", "")):
        whole = pc.replace_substring_regex(whole, pattern, replacement)
    return whole[0].as_buffer()
