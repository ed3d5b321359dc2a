"""Which steps and paths a graph offers, judged by its training period alone."""

import heapq
from collections.abc import Iterator
from itertools import count

import numpy as np
from torch import Tensor

from pyg_dualgcn.aliases import Array
from pyg_dualgcn.typed.graph import Path, Relation, Step, TypedGraph, fingerprint

_MAX_STEPS, _MAX_TO_MANY = 4, 2
_TRAINING_SHARE = 0.6  # Of timed targets without masks.


def training_period(
    graph: TypedGraph, target: str, train_mask: Tensor | None
) -> dict[str | Relation, Array]:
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

    known: dict[str | Relation, Array] = {}
    for key in [*graph.data.node_types, *graph.data.edge_types]:
        time = graph.time(key)
        if time is None:
            known[key] = np.ones(graph.size(key), bool)
        else:
            known[key] = time <= horizon if key == target else time < horizon
        if not isinstance(key, str) and graph.size(key):
            starts, ends = graph.checked_pairs(key)
            known[key] &= known[key[0]][starts] & known[key[2]][ends]
    return known


def find_steps(graph: TypedGraph, known: dict[str | Relation, Array]) -> list[Step]:
    """Each relation in both directions, without those that only mirror another."""
    pairs: dict[Relation, Array] = {}
    mirrors: dict[tuple[str, str, int], Relation] = {}
    symmetric = set()
    # Of two twins, the one that comes first stays.
    for relation in sorted(graph.data.edge_types, key=lambda each: _precedence(graph, each)):
        source, name, destination = relation
        index = graph.pairs(relation)[:, known[relation]]
        if not index.size or (name[:4] == "rev_" and (destination, name[4:], source) in pairs):
            continue
        own, mirrored = fingerprint(*index), fingerprint(*index[::-1])
        twin = mirrors.get((source, destination, own))
        if twin is None or _adds_values(graph, relation, twin, known):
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
            if source == destination and relation not in symmetric:
                words = f"{name} {'sent' if forward else 'received'}"
            to_many = bool(np.bincount(index[0 if forward else 1]).max() > 1)
            timed = "time" in graph.store(relation) or "time" in graph.store(end)
            steps.append(Step(relation, forward, to_many, timed, words))
    return steps


_EDGE_VALUES = ("edge_attr", "edge_weight", "time")


def _precedence(graph: TypedGraph, relation: Relation) -> tuple[int, bool]:
    values = sum(name in graph.store(relation) for name in _EDGE_VALUES)
    return -values, relation[1].startswith("rev_")


def _adds_values(
    graph: TypedGraph, relation: Relation, twin: Relation, known: dict[str | Relation, Array]
) -> bool:
    for name in _EDGE_VALUES:
        own, other = graph.attribute(relation, name), graph.attribute(twin, name)
        if own is None:
            continue
        if other is None:
            return True
        values = (own.to_dense()[known[relation]], other.to_dense()[known[twin]])
        first, second = (np.sort(each.double().numpy(), None) for each in values)
        if not np.array_equal(first, second, equal_nan=True):
            return True
    return False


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
