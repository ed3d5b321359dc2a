"""The steps and paths along which to walk a typed graph, judged by its training period alone."""

import heapq
from collections.abc import Iterator
from functools import cache
from itertools import count

import numpy as np

from pyg_dualgcn._backend.aliases import Array
from pyg_dualgcn.transforms.paths.graph import Heirs, Key, Path, Step, TypedGraph, fingerprint
from pyg_dualgcn.transforms.paths.times import Relation

_MAX_STEPS, _MAX_BLUR = 4, 2
_HORIZONS = (1 / 3, 1, 2, 4)
_SLACK = 1.02  # So that a window of a month or a year holds a long one too.
_DAY = 86_400


def training_period(graph: TypedGraph, target: str, last: float) -> dict[Key, Array]:
    """For each store, a mask of the rows that a target of the time ``last`` can see."""
    known: dict[Key, Array] = {}
    for key in [*graph.data.node_types, *graph.data.edge_types]:
        time = graph.time(key)
        if time is None or last == np.inf:
            known[key] = np.ones(graph.size(key), bool)
        else:  # Nodes of that very time may be a target's parts, or what it refers to.
            has_ties = key == target or (isinstance(key, str) and not graph.is_literal)
            known[key] = ~(time > last) if has_ties else time < last
        if not isinstance(key, str) and graph.size(key):
            starts, ends = graph.pairs(key)
            known[key] &= known[key[0]][starts] & known[key[2]][ends]
    return known


def distinct_relations(graph: TypedGraph, is_timed: bool) -> list[Relation]:
    """Without those that only mirror another. What ``PPMITransform`` and ``AddMetaPaths`` add is
    made of all edges, however late."""
    made = graph.data.metapath_dict if is_timed and "metapath_dict" in graph.data else ()
    relations = [
        relation
        for relation in graph.data.edge_types
        if graph.is_literal
        or not (relation in made or relation == (relation[0], "ppmi", relation[0]))
    ]
    values = {relation: _signature(graph, relation) for relation in relations}
    mirrors: dict[tuple[str, str, int], Relation] = {}
    relations.sort(key=lambda each: (-len(values[each]), each[1][:4] == "rev_"))
    for relation in list(relations):  # Of two twins, the one that comes first stays.
        (source, _, destination), index = relation, graph.pairs(relation)
        twin = mirrors.get((source, destination, fingerprint(*index)))
        if twin is not None and values[relation] <= values[twin]:
            relations.remove(relation)
        else:
            mirrors[destination, source, fingerprint(*index[::-1])] = relation
    return relations


def _signature(graph: TypedGraph, relation: Relation) -> set[tuple[str, int]]:
    """A hash, in any order, of each kind of values that the edges carry."""
    found = {name: graph.attribute(relation, name) for name in ("edge_attr", "edge_weight")}
    arrays = {
        name: each.to_dense().float().numpy() for name, each in found.items() if each is not None
    }
    return {
        (name, int(values.astype(np.float32).view(np.uint32).sum(dtype=np.uint64)))
        for name, values in (arrays | {"time": graph.time(relation)}).items()
        if values is not None
    }


def find_heirs(graph: TypedGraph, steps: list[Step], target: str) -> Heirs:
    """The references of the types without a time."""
    return [
        (step.relation, step.forward)
        for step in steps
        if step.refers and step.start != target
        if graph.time(step.start) is None and graph.time(step.relation) is None
    ]


def find_steps(graph: TypedGraph, relations: list[Relation], known: dict[Key, Array]) -> list[Step]:
    """Each relation in both directions, in an order that their names do not decide."""
    pairs = {each: graph.pairs(each)[:, known[each]] for each in relations if known[each].any()}
    steps = []
    degrees = {each: [np.bincount(ends) for ends in index] for each, index in pairs.items()}
    by_size = sorted(pairs, key=lambda each: (-pairs[each].size, [d @ d for d in degrees[each]]))
    for relation in pairs if graph.is_literal else by_size:
        (source, name, destination), index = relation, pairs[relation]
        is_symmetric = source == destination and fingerprint(*index) == fingerprint(*index[::-1])
        is_ambiguous = sum({*other[::2]} == {source, destination} for other in pairs) > 1
        repeats = [bool(each.max() > 1) for each in degrees[relation]]
        for forward in (True,) if is_symmetric else (True, False):
            end = destination if forward else source
            words = f"{end} by {name}" if is_ambiguous or is_symmetric else end
            if (destination, name, source) in pairs and not is_symmetric:
                words = f"{name} {'sent' if forward else 'received'}"
            to_many, from_many = repeats[:: 1 if forward else -1]
            timed = graph.time(relation) is not None or graph.time(end) is not None
            roles = not to_many and (forward or from_many), to_many and not from_many
            step = Step(relation, forward, to_many, timed, words)
            steps.append(step if graph.is_literal else Step(*step[:5], *roles))
    return steps


def _spans(graph: TypedGraph, step: Step, last: float, horizon: float | None) -> tuple[float, ...]:
    """Windows around the horizon or, without one, from the usual gap between a node's events
    towards the length of a long history."""
    if horizon:
        slack = _SLACK if horizon % _DAY else 1
        return tuple(slack * float(horizon) * each for each in _HORIZONS)
    edges = graph.edges(step)
    assert edges.time is not None
    is_known = (edges.time < last) & np.isfinite(edges.time)
    owners = graph.pairs(step.relation)[0 if step.forward else 1, edges.ids[is_known]]
    gaps = np.diff(edges.time[is_known])
    is_gap = (gaps > 0) & (np.diff(owners) == 0)
    if not is_gap.any():
        return ()
    histories = np.bincount(owners[1:][is_gap], gaps[is_gap])
    longest = np.quantile(histories[histories > 0], 0.9)
    shortest = max(np.median(gaps[is_gap]), longest / 64)
    spans = np.geomspace(shortest, max(longest, 8 * shortest), 4)[:3] * _SLACK
    return tuple(spans.tolist())


def way_back(step: Step, steps: list[Step]) -> Step:
    """The same relation in the other direction. A symmetric one is its own way back."""
    opposite = step.relation, not step.forward
    return next((each for each in steps if (each.relation, each.forward) == opposite), step)


def nearest_paths(
    graph: TypedGraph,
    steps: list[Step],
    known: dict[Key, Array],
    target: str,
    end_of_training: float,
) -> Iterator[tuple[Path, int]]:
    """Paths with their *blur*, by that and then by length. A step to many nodes blurs, unless it
    goes on from parts to their parts, as from a customer's invoices to their lines."""

    @cache
    def taken(step: Step, at_target: bool) -> Step:
        """Only ``at_target``, before any step with a time, can rows of its own time be reached."""
        start, end = graph.time(step.start, True), graph.time(step.end, True)
        if is_timed and start is not None and end is not None and graph.time(step.relation) is None:
            starts, ends = graph.pairs(step.relation)[:: 1 if step.forward else -1]
            is_later = end[ends] > start[starts]
            is_own = step.refers or graph.is_part(step.relation)
            if is_own if at_target else not (is_later & known[step.relation]).any():
                return step._replace(timed=False, bound=True)
        if at_target and step.timed and step.to_many:
            horizon = graph.store(target).get("horizon")
            return step._replace(spans=_spans(graph, step, end_of_training, horizon))
        return step

    tiebreak, is_timed = count(), graph.time(target) is not None and not graph.is_literal
    waiting: list[tuple[int, int, int, Path]] = [(0, 0, next(tiebreak), ())]
    while waiting:
        blur, length, _, path = heapq.heappop(waiting)
        yield path, blur
        last, at_target = path[-1] if path else None, not any(each.timed for each in path)
        if last and last.compares:
            continue
        node_type = last.end if last else target
        for step in (taken(each, at_target) for each in steps if each.start == node_type):
            is_back = last is not None and (step.relation, not step.forward) == last[:2]
            onward = []
            if is_back and last and last.refers and step.to_many and blur < _MAX_BLUR:
                peers = step._replace(compares=True, spans=(), words=f"peers in {step.words}")
                onward.append((blur + (blur > 0 and step.timed), peers))
            # Going on from an event's occasion, such as a result's race, blurs as well.
            refers = last and (not last.to_many if graph.is_literal else last.refers)
            before = blur + bool(blur and last and refers and (last.timed or last.bound))
            adds = step.to_many and not (last and last.owns and step.owns)
            # After the last blur, a time would have every walk followed on its own.
            is_open = before < _MAX_BLUR or not (step.to_many or step.timed)
            is_short = length < _MAX_STEPS + (before + adds < _MAX_BLUR and is_timed)
            if is_open and is_short and (step.to_many or not is_back):
                onward.append((before + adds, step))
            for rank, each in onward:
                heapq.heappush(waiting, (rank, length + 1, next(tiebreak), (*path, each)))


def in_words(target: str, path: Path) -> str:
    return " → ".join([target, *(step.words for step in path)])
