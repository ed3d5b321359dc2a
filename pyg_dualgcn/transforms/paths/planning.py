"""Fitting: which paths and columns a graph's summaries have."""

import heapq
from functools import reduce
from itertools import dropwhile, islice, takewhile
from operator import matmul

import numpy as np
from torch import Tensor

from pyg_dualgcn._backend.aliases import Array
from pyg_dualgcn.transforms.paths.columns import TASTE, VECTORS
from pyg_dualgcn.transforms.paths.encoding import Encoding, sampled
from pyg_dualgcn.transforms.paths.graph import Heirs, Key, Path, Step, TypedGraph
from pyg_dualgcn.transforms.paths.leaks import check_times
from pyg_dualgcn.transforms.paths.projection import incidence, round_trips
from pyg_dualgcn.transforms.paths.scaling import PathScaling
from pyg_dualgcn.transforms.paths.screening import FEW_LABELS, Offer, Screen, label_matrix
from pyg_dualgcn.transforms.paths.steps import (
    distinct_relations,
    find_heirs,
    find_steps,
    in_words,
    nearest_paths,
    training_period,
)
from pyg_dualgcn.transforms.paths.summaries import WINDOWS, Plan, Summaries

_PATHS, _NEAR_PATHS = 64, 512  # Near paths may be more than that.
_FAR_PATHS = 16  # With a time, which makes each dear.
_MAX_COLUMNS, _MIN_COLUMNS, _MAX_ENTRIES = 2048, 128, 2**28  # Of x.
_NEAR_COLUMNS, _FAR_COLUMNS = 128, 64  # Where held-out labels judge the paths.
_MAX_RANK, _TIMED_RANK = 256, 64
_MAX_WALKS = 2**20  # That are followed one by one, from all targets with a time.
_FAR_SAMPLE = 4000  # Targets with a time, on which a far path is tried.
_TRAINING_SHARE = 0.6  # Of timed targets without masks.


class Planner:
    """Makes the ``plan``, ``steps``, ``encodings`` and ``scalings`` of a ``Summarizer``."""

    def __init__(
        self,
        graph: TypedGraph,
        target: str,
        mask: Tensor | None,
        labels: Tensor | None,
        scale: bool,
    ) -> None:
        data, self.target = graph.data, target
        self.time = time = graph.time(target)
        relations = distinct_relations(graph, time is not None)
        steps = find_steps(graph, relations, training_period(graph, target, np.inf))
        check_times(graph, target, steps)
        heirs: Heirs | None = None if graph.is_literal else []
        self.is_timed = time is not None and not graph.is_literal  # Literal plans treat all alike.
        if self.is_timed:
            heirs = find_heirs(graph, steps, target)
            graph = TypedGraph(data, heirs, target)
        self.graph = graph
        self.train = _training_nodes(graph, target, mask)
        self.y = None if labels is None or graph.is_literal else label_matrix(labels, self.train)
        last = np.inf if time is None else np.nanmax(time[self.train], initial=-np.inf)
        self.known = known = training_period(graph, target, last)

        steps = find_steps(graph, relations, known)
        near, far, beyond = self._paths(steps, last)
        self.steps = list(dict.fromkeys([*steps, *(step for p in near + far for step in p)]))
        fanout = min(max(_MAX_WALKS // max(int(known[target].sum()), 1), 1), WINDOWS[-1])
        self.plan = plan = Plan(target, time is not None, scale, fanout, _time_unit(graph, known))
        plan.heirs, plan.totals, plan.origin = heirs, not graph.is_literal, _origin(graph, known)
        plan.in_seconds = "columns" in data and data.columns.get("clock") == "calendar"
        if time is None:
            trips = round_trips(near + far, steps, target)
            plan.trips = [list(map(self.steps.index, trip)) for trip in trips]

        self.room = min(max(_MAX_ENTRIES // max(len(self.train), 1), _MIN_COLUMNS), _MAX_COLUMNS)
        self.encodings = self._encodings(steps, near)
        self.scalings: list[PathScaling] = []
        self._choose_columns(near, far)
        plan.left_out += [f"{in_words(target, path)}, and all beyond" for path in beyond]

    def _paths(self, steps: list[Step], last: float) -> tuple[list[Path], list[Path], list[Path]]:
        """The near paths, the far ones, and the first that is beyond the bounds on their number."""
        store = self.graph.store(self.target)
        has_columns = "x" in store and set(store.get("feature_kinds", [None])) != {"calendar"}
        leaving = [step for step in steps if step.start == self.target]
        if self.time is not None and not has_columns and len(leaving) == 1 and leaving[0].refers:
            # Such rows are only questions about an entity, and next time others are asked.
            steps = [step for step in steps if step.end != self.target]
        offered = nearest_paths(self.graph, steps, self.known, self.target, last)
        first = list(islice(offered, _NEAR_PATHS + _PATHS))
        near = [path for path, blur in first[:_NEAR_PATHS] if blur < 2]
        others = [path for path, _ in first[len(near) :]]
        count = _FAR_PATHS if self.is_timed else max(_PATHS + 1 - len(near), 0)
        return near, others[:count], others[count:][:1]

    def _encodings(self, steps: list[Step], near: list[Path]) -> dict[Key, Encoding]:
        graph, known, encodings = self.graph, self.known, {}
        for key in dict.fromkeys([self.target, *(k for s in steps for k in (s.relation, s.end))]):
            path = next((p for p in near if (p[-1].end if p else self.target) == key), None)
            is_referred = path is not None and all(step.refers for step in path)
            role = "target" if key == self.target else "referred" if is_referred else "other"
            rank = min(self.room // 4, _TIMED_RANK if self.is_timed and path != () else _MAX_RANK)
            labels, choices = None, None
            if self.y is not None and path is not None:
                matrices = [incidence(graph, step, known[step.relation]) for step in path]
                own = np.column_stack([self.y, self.train])
                labels = reduce(lambda values, matrix: matrix.T @ values, matrices, own)
                onward = matrices[sum(1 for _ in takewhile(_is_single, path)) :]
                if onward and self.time is not None and not path[-1].owns:
                    choices = reduce(matmul, onward)
            encodings[key] = Encoding.fitted(graph, key, known[key], rank, labels, role)

            arriving = [step for step in steps if step.end == key]
            ends = [graph.pairs(s.relation)[int(s.forward), known[s.relation]] for s in arriving]
            if ends and key != self.target:  # The targets' own ids are nothing to learn from.
                degrees = np.bincount(np.concatenate(ends), minlength=graph.size(key))
                encodings[key].choose_categories(graph, degrees, choices)
        return encodings

    def _sample(self) -> Array:
        """Training targets by time and entity, so that the order of the rows does not decide."""
        entity = self.graph.attribute(self.target, "entity")
        order = np.lexsort([np.asarray(each) for each in (entity, self.time) if each is not None])
        return order[sampled(self.train[order])]

    def _choose_columns(self, near: list[Path], far: list[Path]) -> None:
        """Single columns compete for the room, and a vector is taken whole or not at all. With a
        time and labels enough, vectors and far paths must also prove that they help."""
        plan, summaries = self.plan, Summaries(self.graph, self.encodings, self.plan)
        if self.y is not None and self.time is not None and self.train.sum() >= FEW_LABELS:
            screen = Screen(self.y, self.time, self._sample())
        else:
            screen = Screen(self.y, None, sampled(self.known[self.target]))
        seen: set[int] = set()
        tried: dict[Path, tuple[PathScaling, list[str], Array]] = {}
        vectors: list[Offer] = []

        def scaled(path: Path) -> tuple[Array, Array]:
            columns = summaries.of_targets(path, screen.nodes)
            time = None if self.time is None else self.time[screen.nodes]
            scaling = PathScaling.fitted(columns, time, seen if plan.scaled else None)
            kept = scaling.kept.tolist()
            kinds = np.array(columns.kinds, int)[kept]
            tried[path] = scaling, [str(columns.names[column]) for column in kept], kinds
            return scaling(columns.values), kinds

        def singles(path: Path, x: Array, kinds: Array) -> list[Offer]:
            return screen.offers(path, x, np.flatnonzero(~np.isin(kinds, VECTORS)))

        def add_vectors(path: Path, x: Array, kinds: Array) -> None:
            for columns in (np.flatnonzero(kinds == kind).tolist() for kind in VECTORS):
                fits = 0 < len(columns) <= self.room * 7 // 8 - len(vectors)
                if fits and (not path or screen.helps(x[:, columns], is_vector=True)):
                    vectors.extend(Offer(0, path, column, np.empty(0)) for column in columns)

        def best(offers: list[Offer], count: int) -> list[Offer]:
            count = count if screen.is_strict else self.room
            return heapq.nlargest(count, offers, key=lambda offer: offer.priority)

        # What an event refers to, such as a line's product, must prove itself as far paths do.
        core = [path for path in near if not any(s.refers for s in dropwhile(_is_single, path))]
        waiting = [(core[0], *scaled(core[0]))]  # The targets' own columns.
        own, offers, further = singles(*waiting[0]), list[Offer](), list[Offer]()
        for path in core[1:]:
            x, kinds = scaled(path)
            offers = best(offers + singles(path, x, kinds), 4 * _NEAR_COLUMNS)
            waiting += [(path, x, kinds)] if np.isin(kinds, VECTORS).any() else []
        offers = screen.explain(own, offers, _NEAR_COLUMNS)
        rows = screen.narrow(_FAR_SAMPLE)
        for path, x, kinds in waiting:
            add_vectors(path, x[rows], kinds)
        for path in (path for path in near + far if path not in tried):
            x, kinds = scaled(path)
            add_vectors(path, x, kinds)
            if screen.helps(x[:, ~np.isin(kinds, VECTORS)]):
                further = best(further + singles(path, x, kinds), _FAR_COLUMNS)

        room = max(self.room - len(own) - len(vectors), self.room // 8)
        chosen = own + vectors + heapq.nlargest(room, offers + further, lambda o: o.priority)
        tasted = set()
        for path in near + far:
            scaling, names, kinds = tried[path]
            columns = np.array(sorted(each.column for each in chosen if each.path == path), int)
            if len(columns):
                scaling.keep(columns)
                self.scalings.append(scaling)
                plan.paths.append(list(map(self.steps.index, path)))
                plan.feature_names += [names[column] for column in columns]
                plan.column_paths += [in_words(self.target, path)] * len(columns)
                tasted |= {path[-1].end} if TASTE in kinds[columns] else set()
            elif names:
                plan.left_out.append(in_words(self.target, path))
        for key in self.encodings.keys() - tasted:
            self.encodings[key].forget_tastes()


def _is_single(step: Step) -> bool:
    return not step.to_many


def _training_nodes(graph: TypedGraph, target: str, mask: Tensor | None) -> Array:
    time, size = graph.time(target), graph.size(target)
    mask = graph.attribute(target, "train_mask") if mask is None else mask
    if mask is not None and size:
        return np.asarray(mask.cpu().reshape(size, -1)[:, 0].bool())
    if time is None or not np.isfinite(time).any():
        return np.ones(size, bool)
    return np.asarray(time <= np.quantile(time[np.isfinite(time)], _TRAINING_SHARE))


def _known_times(graph: TypedGraph, known: dict[Key, Array]) -> Array:
    times = [time[rows] for key, rows in known.items() if (time := graph.time(key)) is not None]
    dated = np.concatenate([[], *times])
    return np.asarray(dated[np.isfinite(dated)])


def _time_unit(graph: TypedGraph, known: dict[Key, Array]) -> float:
    """A ten-thousandth of the training period, so that ages do not depend on the clock's unit."""
    times = _known_times(graph, known)
    return float(np.ptp(times) if len(times) else 0) / 1e4 or 1.0


def _origin(graph: TypedGraph, known: dict[Key, Array]) -> float:
    """The end of the training period or, without time, a usual date."""
    if len(times := _known_times(graph, known)):
        return float(times.max())
    dates = (graph.attribute(key, "dates") for key in known)
    return max(
        (float(d.nanmedian().nan_to_num()) for d in dates if d is not None and len(d)), default=0
    )
