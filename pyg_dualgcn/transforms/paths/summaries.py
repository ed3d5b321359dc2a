"""The summaries of a path: what a node sees along it at a given time.

The last step gives a count and the means of the columns that it reaches. Each earlier step
averages what the rest of the path gives. One step is *detailed*, the first that leads to many
nodes: it adds the means over its latest events and further statistics.
"""

from collections.abc import Iterator

import numpy as np

from pyg_dualgcn._backend.aliases import Array
from pyg_dualgcn.transforms.paths.columns import COMPONENT, NUMBER, SHARE, Columns, Numbers, Ranges
from pyg_dualgcn.transforms.paths.encoding import Encoding
from pyg_dualgcn.transforms.paths.graph import Key, Path, Step, TypedGraph, positions

WINDOWS = (1, 5, 20)  # Events.
_MAX_NUMBERS = 32  # Of one store. More are coordinates, whose extremes say little.
_MAX_WEIGHTS, _MAX_WEIGHTED = 4, 512  # Columns that weigh others, and their products.


class Summaries:
    """Answers queries on one graph, and keeps whatever does not depend on a query's time.

    Where the rest of a path does, it is followed from a node's ``fanout`` latest edges only.
    """

    def __init__(
        self, graph: TypedGraph, encodings: dict[Key, Encoding], fanout: int, time_unit: float
    ) -> None:
        self.graph, self._encodings = graph, encodings
        self._fanout, self._time_unit = fanout, time_unit
        self._stores: dict[Key, tuple[Columns, Numbers]] = {}
        self._timeless: dict[tuple[Path, bool], Columns] = {}

    def store(self, key: Key) -> tuple[Columns, Numbers]:
        if key not in self._stores:
            self._stores[key] = self._encodings[key].forward(self.graph)
        return self._stores[key]

    def along(
        self, path: Path, nodes: Array, before: Array | None, detailed: bool = True
    ) -> Columns:
        """A row for each of ``nodes``, which sees what is strictly earlier than ``before``."""
        step, rest = path[0], path[1:]
        edges = self.graph.edges(step)
        begin, end = edges.visible(nodes, before)
        depends_on_time = before is not None and any(each.timed for each in rest)
        # A step without time leaves the detail to the events beyond it.
        passes_on = detailed and (not step.to_many or (depends_on_time and not step.timed))
        detailed = detailed and not passes_on
        windows: list[int | None] = [None]
        if step.timed and step.to_many and (detailed or before is not None):
            windows = [*WINDOWS, None] if detailed else [WINDOWS[-1]]

        ids, ends, owners = edges.ids, edges.ends, nodes
        if before is not None and depends_on_time:
            followed, offsets = positions(np.maximum(begin, end - self._fanout), end)
            ids, ends, rows = ids[followed], ends[followed], np.arange(len(followed))
            begin, end, owners = offsets[:-1], offsets[1:], np.arange(len(nodes))
            reached = self.along(rest, ends, before.repeat(end - begin), passes_on)
            if len(windows) > 1:
                windows = [*(size for size in WINDOWS if size < self._fanout), self._fanout]
        else:
            rows = ends
            reached = self._of_all_nodes(rest, passes_on) if rest else self.store(step.end)[0]

        edge_columns, edge_numbers = self.store(step.relation)
        parts = [] if rest else [_count(step, end - begin)]
        for window in windows:
            first = begin if window is None else np.maximum(begin, end - window)
            ranges = Ranges(first, end, owners if window is None else None)
            words, at = _in_words(step, window), ranges.positions
            shown = reached if window in (WINDOWS[-1], windows[-1]) else reached.few
            parts.append(_mean(step, words, ranges, shown, rows[at]))
            if not rest and edge_columns.names:
                parts.append(_mean(step, words, ranges, edge_columns, ids[at]))
            if not rest and step.timed:
                parts.append(self._age(step, window, first, end, before))
        if detailed:  # Over the widest window.
            on_edges, on_nodes = (edge_numbers, ids[at]), (self.store(step.end)[1], ends[at])
            for numbers, index in [] if rest else [on_edges, on_nodes]:
                parts += _statistics(words, ranges, numbers, index)
            # A row that links two things, such as a rating, is an edge's equal. A text is not.
            is_link = len(rest) == 1 and not rest[0].to_many and not rest[0].timed
            is_link = is_link and COMPONENT not in self.store(step.end)[0].kinds
            for numbers, index in [on_edges, on_nodes] if is_link else [on_edges]:
                parts += _weighted(words, ranges, reached, rows[at], numbers, index)
        return Columns.joined(parts, len(nodes))

    def _of_all_nodes(self, path: Path, detailed: bool) -> Columns:
        if (path, detailed) not in self._timeless:
            nodes = np.arange(self.graph.size(path[0].start))
            self._timeless[path, detailed] = self.along(path, nodes, None, detailed)
        return self._timeless[path, detailed]

    def _age(
        self, step: Step, window: int | None, first: Array, end: Array, before: Array | None
    ) -> Columns:
        """Of the oldest event in the window. A node without a time looks back from the latest."""
        edges = self.graph.edges(step)
        assert edges.time is not None
        now = np.full(len(first), np.inf) if before is None else before
        if np.isinf(now).any():
            now = np.where(np.isinf(now), edges.latest, now)
        age, found = np.full(len(first), np.nan), first < end
        age[found] = now[found].clip(-1e300) - edges.time[first[found]]
        age = np.log1p(np.where(np.isfinite(age), age, np.nan).clip(0) / self._time_unit)
        oldest = "the oldest of " if step.to_many and window != 1 else ""
        return Columns(age[:, None], [f"log age of {oldest}{_in_words(step, window)}"], [NUMBER])


def _in_words(step: Step, window: int | None) -> str:
    if window is None:
        return step.words
    return f"the last of {step.words}" if window == 1 else f"the last {window} {step.words}"


def _count(step: Step, counts: Array) -> Columns:
    if step.to_many:
        return Columns(np.log1p(counts)[:, None], [f"log count of {step.words}"], [NUMBER])
    return Columns((counts > 0)[:, None], [f"presence of {step.words}"], [SHARE])


def _mean(step: Step, words: str, ranges: Ranges, columns: Columns, rows: Array) -> Columns:
    mean = "mean " if step.to_many and not words.startswith("the last of") else ""
    names = [f"{'' if name[:5] == 'mean ' else mean}{name} of {words}" for name in columns.names]
    values = ranges.mean(columns, rows) if names else ranges.counts[:, :0]
    return Columns(values, names, columns.kinds)


def _statistics(words: str, ranges: Ranges, numbers: Numbers, rows: Array) -> Iterator[Columns]:
    if 0 < len(numbers.columns.names) <= _MAX_NUMBERS:
        for statistic, values in numbers.statistics(ranges, rows).items():
            names = [f"{statistic} {name} of {words}" for name in numbers.columns.names]
            yield Columns(values, names, numbers.columns.kinds)


def _weighted(
    words: str, ranges: Ranges, columns: Columns, rows: Array, numbers: Numbers, index: Array
) -> Iterator[Columns]:
    """Such as the genres that she rates highly: their means, weighted by the centred rating."""
    count = len(numbers.columns.names)
    if count <= _MAX_WEIGHTS and 0 < count * len(columns.names) <= _MAX_WEIGHTED:
        weights = numbers.centred(index).T.copy()
        for weight, centred in zip(numbers.columns.names, weights, strict=True):
            names = [f"{name} of {words}, weighted by {weight}" for name in columns.names]
            values = ranges.mean(columns, rows, centred)
            yield Columns(values, names, [NUMBER if k == SHARE else k for k in columns.kinds])
