"""The summaries of a path: what a node sees along it at a given time.

The last step gives a count and the means of the columns that it reaches. Each earlier step
averages what the rest of the path gives, and adds up its totals. One step is *detailed*, the first
that leads to many nodes: it adds windows of its latest events, and further statistics.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from pyg_dualgcn._backend.aliases import Array
from pyg_dualgcn.transforms.paths.columns import (
    COMPONENT,
    DATE,
    NUMBER,
    SHARE,
    TOTAL,
    VECTORS,
    Columns,
    Ranges,
    centred,
    differences,
)
from pyg_dualgcn.transforms.paths.encoding import Encoding
from pyg_dualgcn.transforms.paths.graph import (
    Edges,
    Heirs,
    Key,
    Path,
    Step,
    TypedGraph,
    check_timed,
    positions,
)
from pyg_dualgcn.transforms.paths.names import Name, Window

WINDOWS = (1, 5, 20)  # Events.
_MAX_NUMBERS = 32  # Of one store. More are coordinates, whose extremes say little.
_MAX_WEIGHTS, _MAX_WEIGHTED = 4, 512  # Columns that weigh others, and their products.
_FEW_TIES = 32  # Edges of one time that are always followed.

Rows = tuple[Columns, Array]  # A table, and its row for each edge or node.


@dataclass
class Plan:
    """All that a ``Summarizer`` holds beside its buffers, in JSON's own types."""

    target: str
    timed: bool
    scaled: bool
    fanout: int  # Where the rest of a path has a time, so many latest edges are followed.
    time_unit: float
    paths: list[list[int]] = field(default_factory=list)  # Positions among the steps.
    trips: list[list[int]] = field(default_factory=list)
    feature_names: list[str] = field(default_factory=list)
    column_paths: list[str] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)
    graph_key: list[int] | None = None  # Of the graph that the embedding belongs to.
    heirs: Heirs | None = None
    totals: bool = False
    origin: float = 0.0  # Dates are counted from here, so that float32 can hold them.
    in_seconds: bool = False


class Summaries:
    """Answers queries on one graph, and keeps whatever does not depend on a query's time."""

    def __init__(self, graph: TypedGraph, encodings: dict[Key, Encoding], plan: Plan) -> None:
        self.graph, self._encodings, self._plan = graph, encodings, plan
        # In float64, the order in which rows are added leaves no trace in a float32.
        self._ranges = partial(Ranges, dtype=np.float32 if graph.is_literal else np.float64)
        self._stores: dict[Key, Columns] = {}
        self._timeless: dict[tuple[Path, bool], Rows] = {}

    def store(self, key: Key) -> Columns:
        if key not in self._stores:
            self._stores[key] = self._encodings[key].forward(self.graph, self._plan.origin)
        return self._stores[key]

    def of_targets(self, path: Path, nodes: Array) -> Columns:
        """With the dates as ages, and those that a target refers to also set against its own."""
        plan, time = self._plan, self.graph.time(self._plan.target)
        if len(nodes):
            check_timed(repr(plan.target), plan.timed, time)
        before = None if time is None else np.nan_to_num(time[nodes], nan=np.inf, posinf=np.inf)
        own = self.store(plan.target)
        out = self.along(path, nodes, before) if path else own.at(nodes)
        if DATE not in out.kinds:
            return out
        dates = out.of_kind(DATE)
        parts = [out if before is None else out.of_kind(*set(out.kinds) - {DATE})]
        if before is not None:
            ages = np.where(np.isinf(before), np.nan, before - plan.origin)[:, None] - dates.values
            parts.append(Columns(ages, [Name("since", name) for name in dates.names], dates.kinds))
        if path and not any(step.to_many for step in path):
            parts.append(differences(own.of_kind(DATE).at(nodes), dates))
        return Columns.joined(parts, len(nodes))

    def along(
        self, path: Path, nodes: Array, before: Array | None, detailed: bool = True
    ) -> Columns:
        """A row for each of ``nodes``, which sees what is strictly earlier than ``before``."""
        step, rest = path[0], path[1:]
        edges = self.graph.edges(step)
        begin, end = edges.visible(nodes, before)
        if step.compares:
            ranges, numbers = self._ranges(begin, end, nodes, True), self.store(step.end).numbers
            means = ranges.mean(numbers, edges.ends[ranges.positions]).astype(np.float32)
            names = [Name("relative", name, Window(step)) for name in numbers.names]
            return Columns(means, names, numbers.kinds)
        depends_on_time = before is not None and any(each.timed for each in rest)
        # A step without time leaves the detail to the events beyond it.
        passes_on = detailed and (not step.to_many or (depends_on_time and not step.timed))
        detailed = detailed and not passes_on
        windows: list[int | None] = [None]
        if step.timed and step.to_many and (detailed or before is not None):
            windows = [*WINDOWS, None] if detailed else [WINDOWS[-1]]

        ids, ends, owners, shift = edges.ids, edges.ends, nodes, np.zeros_like(end)
        if before is not None and depends_on_time:
            fanout = self._plan.fanout
            begin = self._latest(edges, begin, end, fanout)
            for fewer in (self._latest(edges, begin, end, 1), end):  # Ties may be too many.
                begin = np.where(end - begin > max(8 * fanout, _FEW_TIES), fewer, begin)
            followed, offsets = positions(begin, end)
            ids, ends, rows = ids[followed], ends[followed], np.arange(len(followed))
            owners, shift = np.arange(len(nodes)), offsets[:-1] - begin
            reached = self.along(rest, ends, before.repeat(end - begin), passes_on)
            if len(windows) > 1:
                windows = [*(size for size in WINDOWS if size < fanout), fanout]
        elif rest:
            reached, rows = self._of_all_nodes(rest, passes_on)
            rows = rows[ends]
        else:
            reached, rows = self.store(step.end), ends

        on_edges = [] if rest else [(self.store(step.relation), ids)]
        parts = [] if rest else [_count(step, end - begin)]
        for window in windows:
            first = begin if window is None else self._latest(edges, begin, end, window)
            ranges = self._ranges(first + shift, end + shift, owners, window is None)
            over, at = Window(step, window), ranges.positions
            is_wide = window == windows[-1] or (window == WINDOWS[-1] and self.graph.is_literal)
            shown = reached if is_wide else reached.few
            mean = "mean" if detailed and window != 1 else "value"
            for columns, index in [(shown, rows), *on_edges]:
                names = [Name(mean, name, over) for name in columns.names]
                kinds = [NUMBER if kind == TOTAL else kind for kind in columns.kinds]
                parts.append(Columns(ranges.mean(columns, index[at]), names, kinds))
            if not rest and step.timed:
                parts.append(self._age(step, window, first, end, before))

        if detailed:  # Over the widest window.
            stores: list[tuple[Key, Array]] = [(step.relation, ids), (step.end, ends)]
            if rest:
                parts += _statistics(over, ranges, reached.of_kind(TOTAL), rows[at], np.empty(0))
            for key, index in [] if rest else stores:
                centres = self._encodings[key].centres.numpy()
                parts += _statistics(over, ranges, self.store(key).numbers, index[at], centres)
            # A row that links two things, such as a rating, is an edge's equal. A text is not.
            is_link = len(rest) == 1 and not rest[0].to_many and not rest[0].timed
            is_link = is_link and COMPONENT not in self.store(step.end).kinds
            for key, index in stores if is_link else stores[:1]:
                parts += self._weighted(over, ranges, (reached, rows[at]), key, index[at])
        if self._plan.totals and step.to_many and (detailed or step.owns):
            amounts = [(_amounts(each, rest), at) for each, at in [(reached, rows), *on_edges]]
            sums = _totals(ranges, amounts, not rest)
            if rest or not detailed:  # Otherwise the statistics have them.
                parts.append(_named_totals(sums, over))
            for span in step.spans if detailed and windows[-1] is None else ():
                cut = edges.visible(nodes, _now(edges, before, len(nodes)) - span)[1]
                earlier = _totals(self._ranges(begin, cut, nodes, True), amounts, not rest)
                recent = replace(sums, values=(sums.values - earlier.values) * (cut < end)[:, None])
                length = f"{span / 86400:.3g} days" if self._plan.in_seconds else f"{span:.3g}"
                parts.append(_named_totals(recent, Window(step, length=length)))
        out = Columns.joined(parts, len(nodes))
        if rest and rest[0].compares:
            own, usual = self._leaving(step, nodes).numbers.values, out.values
            out = Columns((own - usual) / (abs(own) + abs(usual) + 1e-30), out.names, out.kinds)
        return out

    def _leaving(self, step: Step, nodes: Array) -> Columns:
        return self.store(step.start).at(nodes)

    def _latest(self, edges: Edges, begin: Array, end: Array, count: int) -> Array:
        first = np.maximum(begin, end - count)
        return first if self.graph.is_literal else edges.with_ties(begin, first)

    def _of_all_nodes(self, path: Path, detailed: bool) -> Rows:
        if (path, detailed) not in self._timeless:
            step, edges = path[0], self.graph.edges(path[0])
            nodes = rows = np.arange(self.graph.size(step.start))
            begin, end = edges.visible(nodes)
            is_plain = not (step.timed or self.store(step.relation).names or path[-1].compares)
            if is_plain and (end - begin <= 1).all():  # A product's text is not for each order.
                ends = np.where(begin < end, np.append(edges.ends, -1)[begin], -1)
                _, nodes, rows = np.unique(ends, True, True)
            self._timeless[path, detailed] = self.along(path, nodes, None, detailed), rows
        return self._timeless[path, detailed]

    def _age(
        self, step: Step, window: int | None, first: Array, end: Array, before: Array | None
    ) -> Columns:
        """Of the oldest event in the window."""
        edges = self.graph.edges(step)
        assert edges.time is not None
        age, found = np.full(len(first), np.nan), first < end
        age[found] = _now(edges, before, len(first))[found].clip(-1e300) - edges.time[first[found]]
        age = np.log1p(np.where(np.isfinite(age), age, np.nan).clip(0) / self._plan.time_unit)
        statistic = "oldest" if step.to_many and window != 1 else "age"
        return Columns(age[:, None], [Name(statistic, over=Window(step, window))], [NUMBER])

    def _weighted(
        self, over: Window, ranges: Ranges, reached: Rows, key: Key, index: Array
    ) -> Iterator[Columns]:
        """Such as the genres that she rates highly: their means, weighted by the centred rating."""
        (columns, rows), numbers = reached, self.store(key).numbers
        count = len(numbers.names)
        if count <= _MAX_WEIGHTS and 0 < count * len(columns.names) <= _MAX_WEIGHTED:
            offsets = centred(numbers.values[index], self._encodings[key].centres.numpy())
            for by, weights in zip(numbers.names, offsets.T, strict=True):
                names = [Name("weighted", name, over, by) for name in columns.names]
                kinds = [kind if kind in VECTORS else NUMBER for kind in columns.kinds]
                yield Columns(ranges.mean(columns, rows, weights), names, kinds)


def _now(edges: Edges, before: Array | None, count: int) -> Array:
    """A node without a time looks back from the latest event."""
    now = np.full(count, np.inf) if before is None else before
    return np.where(np.isinf(now), edges.latest, now)


def _count(step: Step, counts: Array) -> Columns:
    if step.to_many:
        return Columns(np.log1p(counts)[:, None], [Name("count", over=Window(step))], [NUMBER])
    return Columns((counts > 0)[:, None], [Name("presence", over=Window(step))], [SHARE])


def _statistics(
    over: Window, ranges: Ranges, numbers: Columns, rows: Array, centres: Array
) -> Iterator[Columns]:
    if 0 < len(numbers.names) <= _MAX_NUMBERS:
        for statistic, values in ranges.statistics(numbers, rows, centres).items():
            names = [Name(statistic, name, over) for name in numbers.names]
            yield Columns(values, names, [NUMBER] * len(names))


def _amounts(columns: Columns, rest: Path) -> Columns:
    """What is worth adding up: totals from further on, or else numbers and a few categories."""
    if any(step.to_many for step in rest):
        return columns.of_kind(TOTAL)
    is_short = len(columns.numbers.names) <= _MAX_NUMBERS
    return columns.few.of_kind(*[NUMBER] * is_short, *[SHARE] * (not rest))


def _totals(ranges: Ranges, amounts: list[Rows], counted: bool) -> Columns:
    values, names = [ranges.counts[:, :counted].astype(float)], [Name("rows")] * counted
    for columns, rows in amounts:
        values.append(ranges.totals(columns, rows[ranges.positions])[0])
        pairs = zip(columns.names, columns.kinds, strict=True)
        names += [name if kind == TOTAL else Name("amount", name) for name, kind in pairs]
    return Columns(np.hstack(values), names, [TOTAL] * len(names))


def _named_totals(totals: Columns, over: Window) -> Columns:
    return Columns(
        totals.values, [Name("total", name, over) for name in totals.names], totals.kinds
    )
