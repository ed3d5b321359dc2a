"""Path summaries over a stored typed graph together with some new rows.

Each step of a path gathers the stored and the new edges of the nodes in hand, so the cost is that
of their neighbourhood. A path that meets no new edge is answered by the stored graph alone.
"""

import numpy as np

from pyg_dualgcn._backend.aliases import Array
from pyg_dualgcn.transforms.paths.columns import Columns, Numbers
from pyg_dualgcn.transforms.paths.graph import (
    Edges,
    Key,
    Path,
    Relation,
    Step,
    TypedGraph,
    positions,
)
from pyg_dualgcn.transforms.paths.projection import strongest
from pyg_dualgcn.transforms.paths.summaries import Summaries

_BRANCHES, _NEIGHBORS = 64, 32  # Walks that go on from a target, and the edges that it keeps.


def rows_at(stored: Array, new: Array, rows: Array) -> Array:
    """``concatenate([stored, new])[rows]``, without a copy of the stored ones."""
    out, is_new = np.empty((len(rows), *new.shape[1:]), new.dtype), rows >= len(stored)
    out[~is_new], out[is_new] = stored[rows[~is_new]], new[rows[is_new] - len(stored)]
    return out


class Grown(Summaries):
    """``new`` has the new rows' columns, and ``pairs`` their edges, in which the new rows of a type
    are numbered on from the stored ones. ``times`` has those of both, for each type with a time."""

    def __init__(
        self,
        stored: Summaries,
        new: TypedGraph,
        pairs: dict[Relation, Array],
        times: dict[str, tuple[Array, Array]],
    ) -> None:
        vars(self).update(vars(stored), graph=new, _stores={})
        self.stored, self.pairs, self.times = stored, pairs, times
        self._steps: dict[tuple[Step, bytes], _OneStep] = {}

    def along(
        self, path: Path, nodes: Array, before: Array | None, detailed: bool = True
    ) -> Columns:
        """For new rows, counted from 0. The other methods count the stored ones first."""
        return self.summarize(path, nodes + self.stored.graph.size(path[0].start), before, detailed)

    def summarize(self, path: Path, nodes: Array, before: Array | None, detailed: bool) -> Columns:
        stored = self.stored
        has_new = nodes.max(initial=-1) >= stored.graph.size(path[0].start)
        if has_new or any(step.relation in self.pairs for step in path):
            local = self.step(path[0], nodes)
            return Summaries.along(local, path, local.starts, before, detailed)
        if before is not None:
            return stored.along(path, nodes, before, detailed)
        kept = stored._of_all_nodes(path, detailed)  # noqa: SLF001
        return Columns(kept.values[nodes], kept.names, kept.kinds)

    def step(self, step: Step, nodes: Array) -> "_OneStep":
        if (key := (step, nodes.tobytes())) not in self._steps:  # Many paths begin alike.
            self._steps[key] = _OneStep(self, step, nodes)
        return self._steps[key]

    def nearest(self, trips: list[Path], targets: Array) -> tuple[Array, Array, Array]:
        """Positions in ``targets``, the targets at which their walks most likely end, and how
        likely that is."""
        walks = [(targets[:0], targets[:0], np.empty(0))]
        for trip in trips:
            start, at, chance = np.arange(len(targets)), targets, np.ones(len(targets))
            for step in trip:
                start, at, chance = strongest((start, at, chance), _BRANCHES)
                local = self.step(step, at)
                begin, end = local.sorted.visible(local.starts)
                at = local.reached[local.sorted.ends[positions(begin, end)[0]]]
                chance = (chance / np.maximum(end - begin, 1)).repeat(end - begin)
                start = start.repeat(end - begin)
            is_away = targets[start] != at
            walks.append((start[is_away], at[is_away], chance[is_away]))
        start, at, chance = map(np.concatenate, zip(*walks, strict=True))
        return strongest((start, at, chance), _NEIGHBORS)


class _OneStep(Summaries):
    """The edges of one step from some nodes, as a small graph with numbers of its own."""

    def __init__(self, grown: Grown, step: Step, nodes: Array) -> None:
        vars(self).update(vars(grown.stored), graph=self, _stores={})
        self._grown, self._end = grown, step.end
        stored = grown.stored.graph
        nodes, self.starts = np.unique(nodes, return_inverse=True)
        old, edges = nodes[nodes < stored.size(step.start)], stored.edges(step)
        begin, end = edges.visible(old)
        at = positions(begin, end)[0]
        pairs = grown.pairs.get(step.relation, np.empty((2, 0), np.int64))
        starts, ends = pairs[:: 1 if step.forward else -1]
        is_own = np.isin(starts, nodes)
        time, latest = None, edges.latest
        if edges.time is not None:
            arrivals = np.fmax(rows_at(*grown.times[step.end], ends), -np.inf)
            time = np.append(edges.time[at], arrivals[is_own])
            latest = arrivals.max(initial=latest)
        starts = nodes.searchsorted(np.append(old.repeat(end - begin), starts[is_own]))
        self.reached, ends = np.unique(np.append(edges.ends[at], ends[is_own]), return_inverse=True)
        self.sorted = Edges(starts, ends, time, len(nodes))
        self.sorted.latest = latest

    def edges(self, step: Step) -> Edges:
        return self.sorted

    def store(self, key: Key) -> tuple[Columns, Numbers]:
        columns, numbers = self._grown.stored.store(key)
        if key != self._end:  # A link has no columns.
            return columns, numbers
        if key not in self._stores:
            has_new = self.reached.max(initial=-1) >= len(columns.values)
            new, new_numbers = self._grown.store(key) if has_new else (columns, numbers)
            own = Numbers(self._rows(numbers.columns, new_numbers.columns), numbers.centres)
            self._stores[key] = self._rows(columns, new), own
        return self._stores[key]

    def _rows(self, stored: Columns, new: Columns) -> Columns:
        return Columns(rows_at(stored.values, new.values, self.reached), new.names, new.kinds)

    def along(
        self, path: Path, nodes: Array, before: Array | None, detailed: bool = True
    ) -> Columns:
        return self._grown.summarize(path, self.reached[nodes], before, detailed)

    def _of_all_nodes(self, path: Path, detailed: bool) -> Columns:
        return self._grown.summarize(path, self.reached, None, detailed)
