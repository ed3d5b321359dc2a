"""Times on one clock, seconds since 1970, whichever way a column writes them."""

import datetime
import re
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from pyg_dualgcn._backend.aliases import Array
from pyg_dualgcn._backend.arguments import check_choice
from pyg_dualgcn._backend.messages import argument, doubt
from pyg_dualgcn.io.tables.column_names import ID_WORDS, TIME_WORDS, ends_with, words
from pyg_dualgcn.io.tables.dates import check_read, looks_like_date, read_days
from pyg_dualgcn.io.tables.numbers import Numbers, is_missing
from pyg_dualgcn.io.tables.options import Options
from pyg_dualgcn.io.tables.table import Table, as_numpy, factorized

_DAY, _MONTH = 86_400, 2_629_746  # The mean month.
_SINCE_1970 = {"s": 1, "ms": 1e-3, "us": 1e-6, "ns": 1e-9}
_UNITS = _SINCE_1970 | {"days": _DAY, "excel": _DAY}
_EXCEL_1970 = 25_569
_FORMATS = {  # By the number of digits.
    4: ["%Y"],
    6: ["%Y%m", "%y%m%d", "%d%m%y", "%m%d%y"],
    8: ["%Y%m%d", "%d%m%Y", "%m%d%Y"],
    10: ["%Y%m%d%H"],
    12: ["%Y%m%d%H%M"],
    14: ["%Y%m%d%H%M%S"],
}
_MONTHS = ["%Y-%m", "%Y/%m", "%m/%Y", "%b %Y", "%B %Y"]
_SHORT = {*_FORMATS[6], *_FORMATS[8][1:]}
_NO_DATE = ("0", "-1", "00000000", "99991231")  # As warehouses write it among date keys.
_OFFSET = r":\d\d.*?(?P<zone>Z|UTC|GMT|[-+]\d\d(?::?\d\d)?)(?: \d{4})?$"
_SPANS = {"s|secs?|seconds?": 1, "mins?|minutes?": 60, "h|hours?": 3600, "d|days?": _DAY}
_SPANS |= {"w|weeks?": 7 * _DAY, "mo|months?": _MONTH, "y|years?": 12 * _MONTH}


class Clock(NamedTuple):
    """How a column writes its times. A model keeps this for each such column."""

    unit: str  # "date", a format, one of `_UNITS`, or "number" for a count of the user's own.
    resolution: float = 0.0  # In seconds. A time may lie anywhere in so long a period.
    zones: tuple[str, ...] = ()  # Those that the cells name, and "local" if any names none.
    day_first: bool | None = None

    @property
    def is_count(self) -> bool:
        return self.unit == "number"


class Times(NamedTuple):
    first: Array  # The moment at which each cell's day or year begins, or NaN,
    last: Array  # and the last moment within it.
    clock: Clock


class Span(NamedTuple):
    """A length of time. Months and years follow the calendar."""

    length: float
    months: int = 0

    @classmethod
    def parse(cls, given: object, clock: Clock, option: str = "horizon") -> Self:
        """A bare number is in the unit of the ``clock``."""
        text = f"{given.total_seconds():f}s" if isinstance(given, datetime.timedelta) else given
        found = re.fullmatch(r"(\d+\.?\d*) ?([a-z]*)", str(text).strip().casefold())
        count, word = (float(found[1]), found[2]) if found else (0.0, "?")
        own = {"number": 1, "%Y": 12 * _MONTH, "%Y%m": _MONTH} | _UNITS
        size: float | None = next(
            (size for name, size in _SPANS.items() if re.fullmatch(name, word)), None
        )
        if not word or clock.is_count:
            size = None if word else own.get(clock.unit, None if count else 0)
        if size is None:
            wanted = "a number, as the times are" if clock.is_count else "like '90d'"
            raise ValueError(
                f"{argument(option, given)} must be {wanted}. Beside dates, the units are s, min, "
                f"h, d, w, mo and y"
            )
        return cls(count * size, 0 if count * size % _MONTH else int(count * size / _MONTH))

    def after(self, times: Array, count: int = 1) -> Array:
        if not self.months:
            return times + count * self.length
        moments = pd.to_datetime(np.asarray(times), unit="s")
        return _seconds(moments + pd.DateOffset(months=count * self.months))


def read_times(
    table: Table, position: int, name: str, options: Options, usual: Clock | None = None
) -> Times:
    """Options call the column ``name``. ``usual`` is a model's, for what the cells leave open."""
    cells, day_first = table.values[position], None
    unit = _stated_unit(name, options) or _unit(table, position, name, usual)
    if unit == "date":
        days, day_first = read_days(table, position, options.day_first, usual and usual.day_first)
        times = days * _DAY
    elif "%" in unit:
        codes, texts = factorized(cells)
        texts = np.where(np.isin(texts, _NO_DATE), "", texts)
        check_read(
            table, position, codes, texts, times := _parsed(texts, unit), f"date like {unit}"
        )
        times = times[codes]
    else:
        numbers = Numbers(table, [position], options.decimal).read(position)
        if numbers is None:
            raise ValueError(f"The times in {name} must be numbers, as their unit is {unit!r}")
        if unit == "number":
            return Times(np.array(numbers), np.array(numbers), Clock(unit))
        times = (numbers - _EXCEL_1970 * (unit == "excel")) * _UNITS[unit]

    first = times.round(3)
    known, period = first[~np.isnan(first)], _period(unit)
    sizes = (size for size in (_DAY, 3600, 60) if not (known % size).any())
    resolution = max(period, min(next(sizes, 0), usual.resolution if usual else _DAY))
    last = Span(resolution, int(resolution // _MONTH)).after(first)
    if unit == "date":  # A day may stand among times.
        last = np.where(as_numpy(pc.match_substring(cells, ":")), last, first + _DAY)
    last, zones = np.maximum(first, last - 1e-3), []
    if unit not in _SINCE_1970:
        named = pc.struct_field(pc.extract_regex(cells, _OFFSET), 0)
        zones = named.fill_null("local").take(np.flatnonzero(~np.isnan(first))).unique().to_pylist()
        if zone := options.chosen("time_zone"):
            is_local = as_numpy(named.is_null())
            first, last = (np.where(is_local, _in_utc(each, zone), each) for each in (first, last))
    return Times(first, last, Clock(unit, resolution, tuple(sorted(zones)), day_first))


def find_times(table: Table, position: int, name: str, options: Options) -> Times | None:
    """The times in a column that nobody named as such, if it plainly holds some."""
    if not _stated_unit(name, options):
        heading, texts = table.columns[position], _sample(table, position)
        unit = next(iter(_fitting_units(texts)), "number")
        is_named = bool({*words(heading)} & {*TIME_WORDS, "day", "month", "season", "yr", "dt"})
        if unit == "date":
            is_plain = 2 * sum(map(looks_like_date, texts)) > len(texts)
        elif unit in _SINCE_1970:  # From 1990 to 2040.
            is_recent = all(6.3e8 < float(text) * _UNITS[unit] < 2.2e9 for text in texts)
            is_plain = is_recent and (is_named or not ends_with(heading, ID_WORDS | {"phone"}))
        else:  # A few short numbers are dates by chance.
            is_plain = is_named or (unit != "%Y" and len(texts) > (30 if unit in _SHORT else 2))
        if unit == "number" or not is_plain:
            return None
    return read_times(table, position, name, options)


def _stated_unit(name: str, options: Options) -> str | None:
    formats = {**(options.known("time_formats") or {}), **(options.time_formats or {})}
    unit = {str(key).casefold(): each for key, each in formats.items()}.get(name.casefold())
    if unit is not None and "%" not in str(unit):
        check_choice(
            f"a format like %y%m%d, or the unit of {name}", unit, ("date", "number", *_UNITS)
        )
    return unit


def _unit(table: Table, position: int, name: str, usual: Clock | None) -> str:
    texts = _sample(table, position)
    if usual and (not texts or usual.is_count or _fits(texts, usual.unit)):
        return usual.unit
    units = _fitting_units(texts) or ["number"]
    if len(units) > 1:
        days = (pd.Timestamp(_parsed(texts[:1], unit)[0], unit="s").date() for unit in units)
        remedies = {
            f"If it is {day}": {"time_formats": {name: unit}}
            for day, unit in zip(days, units, strict=True)
        }
        doubt(f"{texts[0]} in {name} can be read as more than one date.", remedies)
    return units[0]


def _sample(table: Table, position: int) -> list[str]:
    texts = table.values[position].unique()
    texts = texts.filter(pc.invert(is_missing(texts)))
    return [text for text in texts[:: len(texts) // 200 + 1].to_pylist() if text not in _NO_DATE]


def _fitting_units(texts: list[str]) -> list[str]:
    if not any(character.isdigit() for text in texts[:5] for character in text):
        return ["date"] if texts else []
    found = [re.fullmatch(r"(-?\d+)(\.\d*)?(e\+?\d+)?( [\d:]{7,8})?", text) for text in texts]
    if 2 * len(numbers := list(filter(None, found))) <= len(texts):
        return [next((each for each in _MONTHS if _fits(texts, each)), "date")]
    hours = " %H:%M:%S" if any(number[4] for number in numbers) else ""
    formats = (each + hours for each in _FORMATS.get(max(len(each[1]) for each in numbers), ()))
    middle = np.median([float(number[0].partition(" ")[0]) for number in numbers])
    since_1970 = [unit for unit, size in _SINCE_1970.items() if 1e8 < middle * size < 1e10]
    is_plain = len(numbers) == len(texts) and not hours
    return [each for each in formats if _fits(texts, each)] or since_1970 * is_plain


def _fits(texts: list[str], unit: str) -> bool:
    years = 1970 + _parsed(texts, unit) / (12 * _MONTH) if "%" in unit else np.zeros(1)
    return bool(((years > (1700 if unit == "%Y" else 1899)) & (years < 2200)).all())


def _parsed(texts: list[str] | Array, unit: str) -> Array:
    """Numbers lose their first zeros, and gain ``.0`` beside a gap."""
    example, cells = datetime.datetime(2000, 10, 10).strftime(unit), pd.Series(texts, dtype=object)
    if example.isdigit():
        cells = cells.str.removesuffix(".0").str.zfill(len(example)).where(cells != "")
    moments = pd.to_datetime(cells, format=unit, errors="coerce", utc=True)
    return _seconds(moments.dt.tz_localize(None))


def _period(unit: str) -> float:
    """Of a format without days."""
    if "%" not in unit or re.search("%[djUWV]", unit):
        return 0
    return _MONTH if re.search("%[mbB]", unit) else 12 * _MONTH


def _in_utc(times: Array, zone: str) -> Array:
    """An hour that comes twice is taken for the later one."""
    try:
        moments = pd.to_datetime(times, unit="s").tz_localize(zone, False, "shift_forward")
    except (KeyError, ValueError):
        example = "'Europe/Paris' or '-08:00'"
        raise ValueError(f"{argument('time_zone', zone)} is no zone like {example}") from None
    return _seconds(moments.tz_convert(None))


def _seconds(moments: pd.Series | pd.DatetimeIndex) -> Array:
    elapsed = np.asarray(moments, "datetime64[us]") - np.datetime64(0, "us")
    return np.asarray(elapsed / np.timedelta64(1, "s")).round(3)
