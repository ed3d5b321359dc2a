"""Dates and durations as people write them."""

import contextlib
import re
import warnings

import numpy as np
import pandas as pd
import pyarrow as pa

from pyg_dualgcn._backend.aliases import Array
from pyg_dualgcn._backend.messages import argument
from pyg_dualgcn.io.tables.column_names import TIME_WORDS, ends_with
from pyg_dualgcn.io.tables.numbers import MISSING, is_missing
from pyg_dualgcn.io.tables.table import Table, as_numpy, factorized, first_row, nulled

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_TIME = r"(?:(?:T|,? )\d\d?:\d\d[\d:.,]*(?: ?[ap]m)?(?: ?(?:Z|UTC|GMT|[-+]\d\d:?\d*))?(?: \d{4})?)?"
_YEAR_LAST = re.compile(rf"(\d\d?)([-/.])(\d\d?)\2(?:\d\d)?\d\d{_TIME}", re.IGNORECASE)
_OTHERS = re.compile(
    rf"(?:\d{{4}}[-/.]\d\d?[-/.]\d\d?|\d{{4}}-[01]\d|(?:[a-z]{{3,9}},? )?"
    rf"(?:\d\d?(?:st|nd|rd|th|\.)?[- ]{_MONTH}[-, ]+\d{{2,4}}"
    rf"|{_MONTH} (?:\d\d?(?:st|nd|rd|th)?,? )?\d{{4}}|{_MONTH} \d\d(?= \d\d:))){_TIME}",
    re.IGNORECASE,
)

_SHORT_YEAR = re.compile(rf"(\d\w*\.?[- ]{_MONTH}[-, ]+)(\d\d)(?![\d:])", re.IGNORECASE)

DURATION = re.compile(
    r"-?(\d+ days?,? \+?)?(\d+:)?\d+:\d\d(\.\d+)?|P(\d+[WD])*(\d+[WD]|T([\d.]+[HMS])+)"
    r"|-?(\d+(\.\d+)? ?(days?|hours?|h|minutes?|min|seconds?|sec),? ?)+"
)


def looks_like_date(text: str) -> bool:
    return bool(_YEAR_LAST.fullmatch(text) or _OTHERS.fullmatch(text))


def holds_times(table: Table, position: int) -> bool:
    """Whether its first cells are dates or Unix times, or numbers under a name such as ``year``."""
    is_named = ends_with(table.columns[position], TIME_WORDS)
    number = r"[\d.]+" if is_named else r"(1\d|[89])\d{8}(\d{3})?(\.\d+)?"
    cells = [cell for cell in table.head[:, position] if cell.casefold() not in MISSING]
    return bool(cells) and all(looks_like_date(c) or re.fullmatch(number, c) for c in cells)


def read_days(
    table: Table, position: int, day_first: bool | None, usual: bool | None
) -> tuple[Array, bool | None]:
    """Days since 1970 in UTC, with NaN for missing ones, and whether the day came first.

    That is decided by ``day_first``, by the dates themselves, or else by ``usual``.
    """
    cells = table.values[position]
    for zone in (None, "UTC"):  # ISO dates, in one call.
        with contextlib.suppress(pa.ArrowInvalid):
            stamps = nulled(cells, is_missing(cells)).cast(pa.timestamp("us", zone))
            return as_numpy(stamps.cast(pa.int64())) / (86_400 * 1e6), day_first
    codes, texts = factorized(cells)
    name, parts = table.columns[position], [_YEAR_LAST.fullmatch(text) for text in texts]
    year_last = [part for part in parts if part]
    if day_first is None and year_last:
        day_first = _order(year_last, usual)
        if day_first is None:
            first = year_last[0][0]
            raise table.error(
                int((texts[codes] == first).argmax()),
                f"{first!r} in column {name!r} may begin with the day or the month. Say which, "
                f"with {argument('day_first', True)} or {argument('day_first', False)}",
            )
    spelt = [
        _year_first(part, bool(day_first)) if part else _SHORT_YEAR.sub(_with_century, text)
        for part, text in zip(parts, texts, strict=True)
    ]
    is_date = [looks_like_date(text) or re.fullmatch(r"\d{4}(\d{4})?", text) for text in texts]
    series = pd.Series(spelt, dtype=object).where(list(map(bool, is_date)))
    with warnings.catch_warnings(action="ignore"):
        moments = pd.to_datetime(series, format="mixed", utc=True, errors="coerce")
    elapsed = moments - pd.Timestamp(0, tz="UTC").as_unit("s")
    days = (elapsed / pd.Timedelta(days=1)).to_numpy(float)
    check_read(table, position, codes, texts, days, "date")
    return days[codes], day_first


def read_seconds(table: Table, position: int) -> Array:
    """Of durations, with NaN for missing ones. ``3:25`` is minutes and seconds."""
    codes, texts = factorized(table.values[position])
    spelt = pd.Series([text if DURATION.fullmatch(text) else None for text in texts], dtype=object)
    spelt = spelt.replace(r"^(-?)(\d+:[\d.]+)$", r"\g<1>0:\2", regex=True)
    seconds: Array = pd.to_timedelta(spelt, errors="coerce").dt.total_seconds().to_numpy(float)
    check_read(table, position, codes, texts, seconds, "duration")
    return seconds[codes]


def check_read(
    table: Table, position: int, codes: Array, texts: Array, values: Array, what: str
) -> None:
    is_bad = np.isnan(values) & [not _is_blank(text.casefold()) for text in texts]
    if (row := first_row(is_bad[codes])) is not None:
        problem = f"{texts[codes[row]]!r} in column {table.columns[position]!r} is not a {what}"
        raise table.error(row, f"{problem}. Correct it")


def _is_blank(text: str) -> bool:
    """MySQL writes a missing date as zeros."""
    return text in MISSING or text == "nat" or text.startswith("0000-00-00")


def _order(dates: list[re.Match[str]], usual: bool | None) -> bool | None:
    if any(int(date[1]) > 12 for date in dates):
        return True
    if any(int(date[3]) > 12 for date in dates):
        return False
    if all(date[2] == "." or int(date[1]) == int(date[3]) for date in dates):
        return True  # Nobody puts the month first with points.
    return usual


def _year_first(date: re.Match[str], day_first: bool) -> str:
    """Or the parser would quietly swap the day and month of a date that fits no other way."""
    day, month = (date[1], date[3]) if day_first else (date[3], date[1])
    year, rest = re.split(r"(?<=\d)(?=\D|$)", date[0][date.end(3) + 1 :], maxsplit=1)
    return f"{_full_year(year)}-{month:0>2}-{day:0>2}{rest}" if int(month) <= 12 else "none"


def _with_century(date: re.Match[str]) -> str:
    return date[1] + _full_year(date[2])


def _full_year(year: str) -> str:
    """By POSIX's rule. The parser's own depends on today's date."""
    return year if len(year) > 2 else f"{19 if int(year) > 68 else 20}{year}"
