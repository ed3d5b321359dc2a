"""Path summaries over a stored typed graph together with some new rows.

Each step of a path gathers the stored and the new edges of the nodes in hand, so the cost is that
of their neighbourhood. A path that meets no new edge is answered by the stored graph alone.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch_geometric.data import HeteroData

from pyg_dualgcn._backend.aliases import Array
from pyg_dualgcn.transforms.paths.columns import Columns
from pyg_dualgcn.transforms.paths.graph import (
    Edges,
    Key,
    Path,
    Step,
    TypedGraph,
    positions,
)
from pyg_dualgcn.transforms.paths.projection import strongest
from pyg_dualgcn.transforms.paths.summaries import Rows, Summaries
from pyg_dualgcn.transforms.paths.times import Relation, hand_down

_BRANCHES, _NEIGHBORS = 64, 32  # Walks that go on from a target, and the edges that it keeps.


class _Stacked(NamedTuple):
    """``concatenate([stored, new])``, without a copy of the stored rows."""

    stored: Array
    new: Array

    def at(self, rows: Array) -> Array:
        is_new = rows >= len(self.stored)
        out = np.empty((len(rows), *self.new.shape[1:]), self.new.dtype)
        out[~is_new] = self.stored[rows[~is_new]]
        out[is_new] = self.new[rows[is_new] - len(self.stored)]
        return out


class Grown(Summaries):
    """``new`` has the new rows' columns, and ``pairs`` their edges, in which the new rows of a type
    are numbered on from the stored ones. The types in ``heirs`` get their time along those."""

    def __init__(
        self, stored: Summaries, new: HeteroData, pairs: dict[Relation, Array], heirs: set[str]
    ) -> None:
        _inherit_times(stored.graph, new, {key: pairs[key] for key in pairs if key[0] in heirs})
        graph = TypedGraph(new, None if stored.graph.is_literal else [])
        vars(self).update(vars(stored), graph=graph, _stores={})
        self.stored, self.pairs = stored, pairs
        self._steps: dict[tuple[Step, bytes], _OneStep] = {}

    def rows(self, key: str, nodes: Array) -> Columns:
        columns = self.stored.store(key)
        new = self.store(key) if nodes.max(initial=-1) >= len(columns.values) else columns
        return Columns(_Stacked(columns.values, new.values).at(nodes), new.names, new.kinds)

    def time_at(self, key: Key, nodes: Array, latest: bool) -> Array | None:
        stored, new = self.stored.graph.time(key, latest), self.graph.time(key, latest)
        return (
            None if stored is None else _Stacked(stored, stored if new is None else new).at(nodes)
        )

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
        kept, rows = stored._of_all_nodes(path, detailed)  # noqa: SLF001
        return kept.at(rows[nodes])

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
        stored = grown.stored.graph
        vars(self).update(vars(grown.stored), graph=self, _stores={})
        self._grown, self._end, self.is_literal = grown, step.end, stored.is_literal
        nodes, self.starts = np.unique(nodes, return_inverse=True)
        self._nodes = nodes
        old, edges = nodes[nodes < stored.size(step.start)], stored.edges(step)
        begin, end = edges.visible(old)
        at = positions(begin, end)[0]
        pairs = grown.pairs.get(step.relation, np.empty((2, 0), np.int64))
        starts, ends = pairs[:: 1 if step.forward else -1]
        shown, time = stored.appearance(step, starts, ends, grown.time_at)
        shown &= np.isin(starts, nodes)
        latest = edges.latest
        if time is not None and edges.time is not None:
            time, latest = np.append(edges.time[at], time[shown]), np.nanmax(time, initial=latest)
        starts = nodes.searchsorted(np.append(old.repeat(end - begin), starts[shown]))
        self.reached, ends = np.unique(np.append(edges.ends[at], ends[shown]), return_inverse=True)
        self.sorted = Edges(starts, ends, np.ones(len(ends), bool), time, len(nodes))
        self.sorted.latest = latest

    def edges(self, step: Step) -> Edges:
        return self.sorted

    def store(self, key: Key) -> Columns:
        if key != self._end:  # A link has no columns.
            return self._grown.stored.store(key)
        if key not in self._stores:
            self._stores[key] = self._grown.rows(self._end, self.reached)
        return self._stores[key]

    def _leaving(self, step: Step, nodes: Array) -> Columns:
        return self._grown.rows(step.start, self._nodes[nodes])

    def along(
        self, path: Path, nodes: Array, before: Array | None, detailed: bool = True
    ) -> Columns:
        return self._grown.summarize(path, self.reached[nodes], before, detailed)

    def _of_all_nodes(self, path: Path, detailed: bool) -> Rows:
        reached = self._grown.summarize(path, self.reached, None, detailed)
        return reached, np.arange(len(self.reached))


def _inherit_times(stored: TypedGraph, new: HeteroData, pairs: dict[Relation, Array]) -> None:
    """The stored rows of a type count as a type of their own, so that they need no copy."""
    links, own = {}, TypedGraph(new, [])
    for (heir, column, parent), index in pairs.items():
        first, is_new = stored.size(heir), index[1] >= stored.size(parent)
        links[heir, column, f"stored {parent}"] = index[:, ~is_new] - [[first], [0]]
        links[heir, column, parent] = index[:, is_new] - [[first], [stored.size(parent)]]
    for attribute, latest in (("time", False), ("latest_time", True)):
        times = {}
        for name in stored.data.node_types:
            if (time := stored.time(name, latest)) is not None:
                times[f"stored {name}"] = time
                if name in new.node_types:
                    time = own.time(name, latest)
                    times[name] = np.full(own.size(name), np.nan) if time is None else time.copy()
                    new[name][attribute] = torch.from_numpy(times[name])
        hand_down(times, links, {heir: own.size(heir) for heir, *_ in links})
