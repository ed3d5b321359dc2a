"""A ``HeteroData``, checked and on the host, and the steps and paths along which to walk it.

Which of those it offers is judged by its training period alone.
"""

import heapq
from collections.abc import Iterator
from itertools import count
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import HeteroData
from torch_geometric.typing import SparseTensor

from pyg_dualgcn._backend.aliases import Array
from pyg_dualgcn._backend.ops.edges import read_edges

_MAX_STEPS, _MAX_TO_MANY = 4, 2
_TRAINING_SHARE = 0.6  # Of timed targets without masks.

Relation: TypeAlias = tuple[str, str, str]
Key: TypeAlias = str | Relation  # Of a store.


class Step(NamedTuple):
    """A relation, followed in one direction."""

    relation: Relation
    forward: bool
    to_many: bool  # Whether a node had several such edges in training.
    timed: bool  # Whether the edges, or the nodes that they lead to, have a time.
    words: str

    @property
    def start(self) -> str:
        return self.relation[0 if self.forward else 2]

    @property
    def end(self) -> str:
        return self.relation[2 if self.forward else 0]


Path: TypeAlias = tuple[Step, ...]


class Edges:
    """The edges of a step, sorted by the node that they leave and then by time."""

    def __init__(self, starts: Array, ends: Array, time: Array | None, num_starts: int) -> None:
        order = np.arange(len(starts)) if time is None else np.argsort(time, kind="stable")
        self.ids = order[torch.from_numpy(starts[order]).argsort(stable=True).numpy()]
        self.ends = ends[self.ids]
        self.latest = -np.inf if time is None else time.max(initial=-np.inf, where=time < np.inf)
        self._offsets = np.append(0, np.bincount(starts, minlength=num_starts).cumsum())
        self._keys = None if time is None else _keys(starts[self.ids], time[self.ids])
        self.time = None if self._keys is None else self._keys.imag

    def visible(self, nodes: Array, before: Array | None = None) -> tuple[Array, Array]:
        """The range of each node's edges that are strictly earlier than its time in ``before``."""
        if self._keys is None or before is None:
            return self._offsets[nodes], self._offsets[nodes + 1]
        return self._offsets[nodes], self._keys.searchsorted(_keys(nodes, before))


def _keys(nodes: Array, time: Array) -> Array:
    """NumPy orders complex numbers by their real part first, so one search serves all nodes."""
    keys = nodes.astype(np.complex128)
    keys.imag = time
    return keys


class TypedGraph:
    """Reads a ``HeteroData``, and names whatever is missing or malformed."""

    def __init__(self, data: HeteroData) -> None:
        if not isinstance(data, HeteroData):
            raise TypeError(f"Expected a HeteroData (got {type(data).__name__})")
        self.data = data
        self._pairs: dict[Relation, Array] = {}
        self._edges: dict[Step, Edges] = {}

    def store(self, key: Key) -> Any:
        kind = "node type" if isinstance(key, str) else "relation"
        present = self.data.node_types if isinstance(key, str) else self.data.edge_types
        if key not in present:  # Indexing would add it to the user's data.
            raise ValueError(f"The graph lacks the {kind} {key!r}. It has {present}")
        return self.data[key]

    def size(self, key: Key) -> int:
        if isinstance(key, str):
            return int(self.store(key).num_nodes or 0) if len(self.store(key)) else 0
        return int(self.pairs(key).shape[1])

    def pairs(self, relation: Relation) -> Array:
        if relation not in self._pairs:
            store, none = self.store(relation), torch.empty(2, 0, dtype=torch.long)
            edges = store.get("edge_index", store.get("adj_t", none))
            sizes = self.size(relation[0]), self.size(relation[2])
            try:
                self._pairs[relation] = read_edges(edges, None, sizes)[0].cpu().numpy()
            except (TypeError, ValueError) as error:
                raise type(error)(f"In relation {relation}: {error}") from None
        return self._pairs[relation]

    def attribute(self, key: Key, name: str) -> Tensor | None:
        value = self.store(key).get(name)
        if value is None:
            return None
        if isinstance(value, SparseTensor):
            value = value.to_torch_sparse_coo_tensor()
        tensor = torch.as_tensor(value).detach().cpu()
        size, is_table = self.size(key), name not in ("time", "edge_weight")
        if tensor.shape[:1] != (size,) or (tensor.dim() > 2 if is_table else tensor.numel() > size):
            shape = f"[{size}, num_columns]" if is_table else f"[{size}]"
            raise ValueError(
                f"{name!r} of {key!r} must have shape {shape} (got {list(tensor.shape)})"
            )
        return tensor

    def time(self, key: Key, missing: float = -np.inf) -> Array | None:
        """What has no time counts as earlier than everything."""
        time = self.attribute(key, "time")
        if time is None:
            return None
        return time.double().view(len(time)).nan_to_num(missing, np.inf, -np.inf).numpy()

    def edges(self, step: Step) -> Edges:
        """An edge appears when both it and the node that it leads to have."""
        if step not in self._edges:
            starts, ends = self.pairs(step.relation)[:: 1 if step.forward else -1]
            time, arrival = self.time(step.relation), self.time(step.end)
            if arrival is not None:
                time = arrival[ends] if time is None else np.maximum(time, arrival[ends])
            if not len(starts):
                time = np.empty(0) if step.timed else None
            check_timed(f"{step.relation} or {step.end!r}", step.timed, time)
            self._edges[step] = Edges(starts, ends, time, self.size(step.start))
        return self._edges[step]


def check_timed(name: str, was_timed: bool, time: Array | None) -> None:
    if was_timed != (time is not None):
        had = "a" if was_timed else "no"
        raise ValueError(f"{name} had {had} 'time' in training, and this graph differs")


def positions(begin: Array, end: Array) -> tuple[Array, Array]:
    """All positions in these ranges, and the offsets at which each range's begin and end."""
    lengths = end - begin
    offsets = np.zeros(len(lengths) + 1, np.int64)
    lengths.cumsum(out=offsets[1:])
    return np.arange(offsets[-1]) + (begin - offsets[:-1]).repeat(lengths), offsets


def fingerprint(starts: Array, ends: Array) -> int:
    """A hash of the edges that ignores their order."""
    mixed = (starts.astype(np.uint64) << np.uint64(32)) + ends.astype(np.uint64) + np.uint64(1)
    for _ in range(2):
        mixed *= np.uint64(0x9E3779B97F4A7C15)
        mixed ^= mixed >> np.uint64(29)
    return int(mixed.sum())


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
