"""Which steps and paths a graph offers, judged by its training period alone."""

import heapq
from collections.abc import Iterator
from itertools import count

import numpy as np
from torch import Tensor

from pyg_dualgcn.aliases import Array
from pyg_dualgcn.typed.graph import Key, Path, Relation, Step, TypedGraph, fingerprint

_MAX_STEPS, _MAX_TO_MANY = 4, 2
_TRAINING_SHARE = 0.6  # Of timed targets without masks.


def training_period(graph: TypedGraph, target: str, train_mask: Tensor | None) -> dict[Key, Array]:
    """For each store, a mask of the rows that the latest training target can see."""
    time, horizon = graph.time(target), np.inf
    if train_mask is None:
        train_mask = graph.attribute(target, "train_mask")
    if time is not None and np.isfinite(time).any():
        dated = np.isfinite(time)
        trained, share = dated, _TRAINING_SHARE
        if train_mask is not None:
            trained, share = dated & train_mask.cpu().reshape(len(time), -1)[:, 0].bool().numpy(), 1
        horizon = np.quantile(time[trained], share) if trained.any() else np.inf

    known: dict[Key, Array] = {}
    for key in [*graph.data.node_types, *graph.data.edge_types]:
        time = graph.time(key)
        if time is None:
            known[key] = np.ones(graph.size(key), bool)
        else:
            known[key] = time <= horizon if key == target else time < horizon
        if not isinstance(key, str) and graph.size(key):
            starts, ends = graph.pairs(key)
            known[key] &= known[key[0]][starts] & known[key[2]][ends]
    return known


def find_steps(graph: TypedGraph, known: dict[Key, Array]) -> list[Step]:
    """Each relation in both directions, without those that only mirror another."""
    pairs: dict[Relation, Array] = {}
    mirrors: dict[tuple[str, str, int], Relation] = {}
    symmetric = set()
    values = {each: _signature(graph, each, known[each]) for each in graph.data.edge_types}
    # Of two twins, the one that comes first stays.
    for relation in sorted(values, key=lambda each: (-len(values[each]), each[1][:4] == "rev_")):
        source, name, destination = relation
        index = graph.pairs(relation)[:, known[relation]]
        if not index.size or (name[:4] == "rev_" and (destination, name[4:], source) in pairs):
            continue
        own, mirrored = fingerprint(*index), fingerprint(*index[::-1])
        twin = mirrors.get((source, destination, own))
        if twin is None or not values[relation] <= values[twin]:
            pairs[relation], mirrors[destination, source, mirrored] = index, relation
            if source == destination and own == mirrored:
                symmetric.add(relation)

    steps = []
    for relation, index in pairs.items():
        source, name, destination = relation
        is_ambiguous = sum({*other[::2]} == {source, destination} for other in pairs) > 1
        for forward in (True,) if relation in symmetric else (True, False):
            end = destination if forward else source
            words = f"{end} by {name}" if is_ambiguous or relation in symmetric else end
            if (destination, name, source) in pairs and relation not in symmetric:
                words = f"{name} {'sent' if forward else 'received'}"
            to_many = bool(np.bincount(index[0 if forward else 1]).max() > 1)
            timed = "time" in graph.store(relation) or "time" in graph.store(end)
            steps.append(Step(relation, forward, to_many, timed, words))
    return steps


def _signature(graph: TypedGraph, relation: Relation, known: Array) -> set[tuple[str, int]]:
    """A hash, in any order, of each kind of values that the edges carry."""
    found = {name: graph.attribute(relation, name) for name in ("edge_attr", "edge_weight", "time")}
    return {
        (name, int(values.to_dense().float().numpy()[known].view(np.uint32).sum(dtype=np.uint64)))
        for name, values in found.items()
        if values is not None
    }


def way_back(step: Step, steps: list[Step]) -> Step:
    """The same relation in the other direction. A symmetric one is its own way back."""
    return next((each for each in steps if each.relation == step.relation and each != step), step)


def nearest_paths(steps: list[Step], target: str) -> Iterator[Path]:
    """Paths by their steps to many nodes, each of which blurs, and then by length."""
    tiebreak = count()
    waiting: list[tuple[int, int, int, Path]] = [(0, 0, next(tiebreak), ())]
    while waiting:
        blur, length, _, path = heapq.heappop(waiting)
        back = None
        if path:
            yield path
            back = way_back(path[-1], steps)
            # Going on from an event's occasion, such as a result's race, blurs as well.
            blur += blur > 0 and path[-1].timed and not path[-1].to_many
        for step in steps if length < _MAX_STEPS else []:
            only_returns = step == back and not step.to_many
            is_next = step.start == (path[-1].end if path else target) and not only_returns
            # After the last such step, a time would have every walk followed on its own.
            if is_next and (blur < _MAX_TO_MANY or not (step.to_many or step.timed)):
                rank = (blur + step.to_many, length + 1, next(tiebreak))
                heapq.heappush(waiting, (*rank, (*path, step)))


def in_words(target: str, path: Path) -> str:
    return " → ".join([target, *(step.words for step in path)])
