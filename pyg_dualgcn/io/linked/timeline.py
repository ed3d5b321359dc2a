"""The dates of a forecast: where the data ends, and which past dates train, validate and test."""

import math

import numpy as np
import pandas as pd
from torch import Tensor
from torch_geometric.data import HeteroData

from pyg_dualgcn._backend.aliases import Array
from pyg_dualgcn._backend.messages import argument, doubt
from pyg_dualgcn.io.linked.events import routes_from
from pyg_dualgcn.io.tables.clock import Clock, Span, read_times
from pyg_dualgcn.io.tables.options import Options
from pyg_dualgcn.io.tables.table import Table, as_cells

_UNITS = {"Y": 31_556_952, "M": 2_629_746, "D": 86_400, "h": 3600, "m": 60, "s": 1}  # NumPy's.
_FEWEST_DATES, _MOST_DATES = 5, 100
_SHORT = 8  # A history of fewer horizons gives more labels by overlapping their windows.
_HELD_OUT = 0.2  # Of the dates, for validation and again for testing,
_ENOUGH_DATES, _ENOUGH_SHARE = 4, 0.05  # until these hold such a share of the room for labels.
_STRAY = 0.01  # So few rows at either end may be plans, or slips in a date.


class Timeline:
    """Times are those of the user's wall clock here, so that days begin at their midnight."""

    def __init__(self, data: HeteroData, table: str, options: Options) -> None:
        self.table, self.options, columns = table, options, data.columns
        timed = {name: each["time"] for name, each in columns["tables"].items() if each["time"]}
        sources = [table] if table in timed else timed.keys() & routes_from(data, table, 1)
        clocks = [Clock(**columns["clocks"][f"{name}.{timed[name]}"]) for name in sources]
        if not clocks:
            raise ValueError(
                f"The rows of {table!r} need a time, of their own or of rows that they refer to. "
                f"Name it as in {argument('time_columns', {table: 'COLUMN'})}"
            )
        self.clock = clock = min(clocks, key=lambda each: each.resolution)
        self.is_count = clock.is_count
        zones = {zone for each in columns["clocks"].values() for zone in each["zones"]}
        self.zone = options.chosen("time_zone")
        self.suffix = "T00:00Z" if zones - {"local"} and not self.zone else ""

        stored, given = options.known("span"), options.horizon
        self.horizon = Span(*stored) if given is None else Span.parse(given, clock)
        if stored and self.horizon != Span(*stored):
            raise ValueError(f"{argument('horizon')} is not the model's. Leave it out")
        # Dates are midnights unless the horizon is finer, or the times are coarser.
        length, coarsest = self.horizon.length, max(clock.resolution, _UNITS["D"])
        units = (unit for unit, size in _UNITS.items() if size <= coarsest and not length % size)
        self.unit = "D" if self.horizon.months and coarsest == _UNITS["D"] else next(units, "s")
        if not length or (not self.is_count and _UNITS[self.unit] < clock.resolution):
            raise ValueError(
                f"{argument('horizon', given)} must be one or more of the days, years "
                f"or other periods in which the times of {table!r} are given"
            )
        is_whole = not (length % 1 or (data[table].time % 1).nansum())
        self.step = 1.0 if is_whole else 10 ** math.floor(math.log10(length) - 2)  # Of a count.

    def local(self, times: Tensor | Array) -> Array:
        if self.is_count or not self.zone:
            return np.asarray(times)
        moments = pd.to_datetime(np.asarray(times), unit="s", utc=True).tz_convert(self.zone)
        return np.asarray((moments.tz_localize(None) - pd.Timestamp(0)).total_seconds()).round(3)

    def floor(self, time: float, later: int = 0) -> float:
        """The start of its day or other unit, or of one so many later."""
        if self.is_count:
            return (math.floor(time / self.step) + later) * self.step
        start = np.datetime64(math.floor(time), "s").astype(f"M8[{self.unit}]") + later
        return float(start.astype("M8[s]").astype(np.int64))

    def text(self, time: float) -> str:
        if self.is_count:
            return f"{time:.15g}"
        moment = np.datetime64(math.floor(time), "s")
        text = str(np.datetime_as_string(moment, "Y" if self.unit == "Y" else "auto"))
        return text + (self.suffix[-1:] if "T" in text else self.suffix)

    def ends(self, events: Array, signs: Array, given: object) -> tuple[float, float]:
        """The time until which the events are complete, and that of the forecast. ``signs`` are
        the times of all the entities' rows. Both are in order."""
        # The last day counts only if the rows come by the day. Otherwise it may be half over.
        is_whole = self.step == 1 if self.is_count else _UNITS[self.unit] <= self.clock.resolution
        if given is not None:
            if (as_of := self._read(given)) > self.floor(signs[-1], 1) + self.horizon.length:
                raise ValueError(
                    f"{argument('as_of', given)} is more than a horizon after the end of the data, "
                    f"so every entity would seem to have lapsed. Leave it out"
                )
            known = events[max(int(events.searchsorted(as_of)) - 1, 0)]
            return min(self.floor(known, is_whole), self.floor(as_of)), as_of
        last = events[-1] if self.unit in "YM" else signs[-1]
        times = np.append(events[int(len(events) * _STRAY) :], last)
        gaps, usual = np.diff(times), int((len(times) - 1) * (1 - _STRAY))
        longest = max(2 * gaps[:usual].max(initial=0), self.horizon.length / 4)
        if usual and (is_long := gaps[usual - 1 :] > longest).any():
            paused = times[usual - 1 + is_long.argmax()]
            early, late = (self.text(self.floor(each, 1)) for each in (paused, last))
            doubt(
                f"The rows of {self.table!r} all but cease by {early}, and the data goes on "
                f"until {late}.",
                {
                    "If the later rows are plans or slips": {"as_of": early},
                    "If the data is complete until then": {"as_of": late},
                },
            )
            return self.floor(paused), self.floor(paused, 1)
        return self.floor(events[-1], is_whole), self.floor(last, 1)

    def _read(self, given: object) -> float:
        cell = Table(argument("as_of"), [as_cells([str(given)])], np.ones(1, int), ["as_of"])
        usual = self.clock if self.is_count or "%" in self.clock.unit else None
        first, _, clock = read_times(cell, 0, "as_of", self.options, usual)
        if np.isnan(first[0]) or clock.is_count != self.is_count:
            example = "a number, as the times are" if self.is_count else "a date like 2024-01-31"
            raise ValueError(f"{argument('as_of', given)} must be {example}")
        time = float(self.local(first)[0])
        return self.floor(time) if self.unit in "YM" else time

    def past(self, events: Array, end: float, room: int) -> dict[float, str]:
        """About ``room`` dates in order, each with its part of the split. Only the windows of
        training dates overlap, so none reaches into the next part."""
        first = events[int(events.searchsorted(end) * _STRAY)]
        most = min(max(room, _FEWEST_DATES), _MOST_DATES)
        grid = [self.horizon.after(np.array([end]), -count)[0] for count in range(1, most + 2)]
        dates = [date for date in grid[:most] if date > first]
        if len(dates) < 2:
            raise ValueError(
                f"The rows of {self.table!r} run from {self.text(first)} to {self.text(end)}. To "
                f"train and to test takes more than twice the horizon, so give a shorter "
                f"{argument('horizon')}"
            )
        held = int(np.clip(len(dates) * _HELD_OUT, 1, max(room * _ENOUGH_SHARE, _ENOUGH_DATES)))
        parts = ["test"] * held + ["val"] * (held if len(dates) > 2 else 0)
        train = grid[len(parts) : len(dates) + 1]
        if len(dates) < min(most, _SHORT):
            thirds = np.interp(np.arange(3 * len(train) - 2) / 3, range(len(train)), train)
            train = [self.floor(date + 1e-6) if at % 3 else date for at, date in enumerate(thirds)]
        found = {date: "train" for date in train[: most - len(parts)] if date > first}
        return dict(sorted((found | dict(zip(dates, parts, strict=False))).items()))

    def has_seasons(self, dates: list[float]) -> bool:
        """Whether the month or the weekday recurs among them. If not, it only names the date."""
        is_long = bool(dates) and dates[-1] - dates[0] > 3 * _UNITS["Y"]
        is_daily = self.horizon.length <= _UNITS["D"] and len(dates) > 21
        return not self.is_count and self.horizon.length < _UNITS["Y"] and (is_long or is_daily)
