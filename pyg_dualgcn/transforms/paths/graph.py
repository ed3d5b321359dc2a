"""A ``HeteroData``, checked and on the host, and its edges in the order of time."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import HeteroData
from torch_geometric.typing import SparseTensor

from pyg_dualgcn._backend.aliases import Array
from pyg_dualgcn._backend.ops.edges import read_edges
from pyg_dualgcn.transforms.paths.times import Relation, as_times, hand_down, stated_time

Key: TypeAlias = str | Relation  # Of a store.
Heirs: TypeAlias = list[tuple[Relation, bool]]  # With whether the heir is the relation's source.


class Step(NamedTuple):
    """A relation, followed in one direction."""

    relation: Relation
    forward: bool
    to_many: bool  # Whether a node had several such edges in training.
    timed: bool  # Whether what it shows depends on the target's time.
    words: str
    refers: bool = False  # It leads to one node, as a column of keys does.
    owns: bool = False  # It leads to many nodes, each of which has no other such edge.
    spans: tuple[float, ...] = ()  # The lengths of its windows of time.
    bound: bool = False  # Who sees the start sees those of its ends that are not later.
    compares: bool = False  # It returns to a node's peers, to set its numbers against theirs.

    @property
    def start(self) -> str:
        return self.relation[0 if self.forward else 2]

    @property
    def end(self) -> str:
        return self.relation[2 if self.forward else 0]


Path: TypeAlias = tuple[Step, ...]


class Edges:
    """The ``shown`` edges of a step, sorted by the node that they leave and then by time."""

    def __init__(
        self, starts: Array, ends: Array, shown: Array, time: Array | None, num_starts: int
    ) -> None:
        order = np.flatnonzero(shown)
        order = order if time is None else order[np.argsort(time[order], kind="stable")]
        self.ids = order[torch.from_numpy(starts[order]).argsort(stable=True).numpy()]
        self.ends = ends[self.ids]
        self.latest = -np.inf if time is None else time.max(initial=-np.inf, where=time < np.inf)
        self._offsets = np.append(0, np.bincount(starts[order], minlength=num_starts).cumsum())
        self._keys = None if time is None else _keys(starts[self.ids], time[self.ids])
        self.time = None if self._keys is None else self._keys.imag

    def visible(self, nodes: Array, before: Array | None = None) -> tuple[Array, Array]:
        """The range of each node's edges that are strictly earlier than its time in ``before``."""
        if self._keys is None or before is None:
            return self._offsets[nodes], self._offsets[nodes + 1]
        return self._offsets[nodes], self._keys.searchsorted(_keys(nodes, before))

    def with_ties(self, begin: Array, first: Array) -> Array:
        """Moves ``first`` back to the first edge of its time, as their order means nothing."""
        if self._keys is None:
            return begin
        moved, is_cut = first.copy(), first > begin
        moved[is_cut] = self._keys.searchsorted(self._keys[first[is_cut]])
        return moved


def _keys(nodes: Array, time: Array) -> Array:
    """NumPy orders complex numbers by their real part first, so one search serves all nodes."""
    keys = nodes.astype(np.complex128)
    keys.imag = time
    return keys


class TypedGraph:
    """Reads a ``HeteroData``, and names whatever is missing or malformed.

    Types without a time get one along the relations in ``heirs``. Blank times are hidden from the
    ``timed`` type of targets. Without that list the graph is read *literally*, as models of format
    3 did: only ``time`` and ``edge_weight`` count, a blank time comes before all others, and
    equal times keep their order.
    """

    def __init__(
        self, data: HeteroData, heirs: Heirs | None = None, timed: str | None = None
    ) -> None:
        if not isinstance(data, HeteroData):
            raise TypeError(f"Expected a HeteroData (got {type(data).__name__})")
        self.data, self.is_literal, self._timed = data, heirs is None, timed
        self._blank = np.nan if timed and not self.is_literal else -np.inf
        self._pairs: dict[Relation, tuple[Array, Tensor | None]] = {}
        self._edges: dict[Step, Edges] = {}
        self._times: dict[Any, Array] = {}
        self._latest: dict[Any, Array] = {}
        for key in (*data.node_types, *data.edge_types):
            stated = {"time": data[key].get("time")} if self.is_literal else data[key]
            if (time := stated_time(stated)) is not None:
                latest = as_times(stated.get("latest_time", time))
                self._times[key] = self._checked(key, "time", time).flatten()
                self._latest[key] = self._checked(key, "latest_time", latest).flatten()
        links = {
            (a, name, b) if forward else (b, name, a): self.pairs((a, name, b))[
                :: 1 if forward else -1
            ]
            for (a, name, b), forward in heirs or ()
        }
        for times in (self._times, self._latest):
            hand_down(times, links, {heir: self.size(heir) for heir, *_ in links})

    def store(self, key: Key) -> Any:
        kind = "node type" if isinstance(key, str) else "relation"
        present = self.data.node_types if isinstance(key, str) else self.data.edge_types
        if key not in present:  # Indexing would add it to the user's data.
            remedy = f". Set data[{key!r}].x or .num_nodes" if isinstance(key, str) else ""
            raise ValueError(f"The graph lacks the {kind} {key!r}. It has {present}{remedy}")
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
                index, weight = read_edges(edges, None, sizes, signed=True)
            except (TypeError, ValueError) as error:
                problem = str(error)
                if 0 in sizes:
                    name = relation[2 * sizes.index(0)]
                    problem = f"{name!r} has no nodes. Set data[{name!r}].num_nodes"
                raise type(error)(f"In relation {relation}: {problem}") from None
            is_weighted = not (self.is_literal or weight is None or (weight == 1).all())
            self._pairs[relation] = index.cpu().numpy(), weight if is_weighted else None
        return self._pairs[relation][0]

    def attribute(self, key: Key, name: str) -> Tensor | None:
        value = self.store(key).get(name)
        if value is None and name == "edge_weight" and not isinstance(key, str) and self.size(key):
            value = self._pairs[key][1]  # ToSparseTensor moves the weights into `adj_t`.
        if value is None:
            return None
        if isinstance(value, SparseTensor):
            value = value.to_torch_sparse_coo_tensor()
        tensor: Tensor = self._checked(key, name, torch.as_tensor(value).detach().cpu())
        return tensor

    def _checked(self, key: Key, name: str, values: Any) -> Any:
        size, found = self.size(key), list(values.shape)
        is_table = name in ("x", "edge_attr", "dates", "train_mask")
        if found[:1] != [size] or (len(found) > 2 if is_table else np.prod(found) > size):
            shape = f"[{size}, num_columns]" if is_table else f"[{size}]"
            raise ValueError(f"{name!r} of {key!r} must have shape {shape} (got {found})")
        return values

    def time(self, key: Key, latest: bool = False) -> Array | None:
        """With NaN for a blank. A row that is dated to the day has that day's end as ``latest``."""
        return (self._latest if latest else self._times).get(key)

    def is_part(self, relation: Relation) -> bool:
        """Whether the user says that the nodes exist as soon as those that they refer to."""
        return bool(self.store(relation).get("is_part"))

    def time_at(self, key: Key, rows: Array, latest: bool) -> Array | None:
        return None if (time := self.time(key, latest)) is None else time[rows]

    def appearance(
        self, step: Step, starts: Array, ends: Array, time_at: Callable[..., Array | None]
    ) -> tuple[Array, Array | None]:
        """Which edges can be seen at all, and from when: once both an edge and the node that it
        leads to are there."""
        if not len(starts):
            return np.ones(0, bool), np.empty(0) if step.timed else None
        time, arrival = self.time(step.relation, True), time_at(step.end, ends, not step.bound)
        if step.bound:
            departure = check_timed(repr(step.start), True, time_at(step.start, starts, True))
            check_timed(repr(step.relation), False, time)
            arrival = check_timed(repr(step.end), True, arrival)
            sees_all = np.isnan(departure) & (step.start == self._timed)
            return (arrival <= departure) | (np.isnan(arrival) & step.refers) | sees_all, None
        if time is not None:
            time = np.where(np.isnan(time), self._blank, time)
        if arrival is not None:  # An edge with a time shows that its node was there.
            arrival = np.where(np.isnan(arrival), self._blank if time is None else -np.inf, arrival)
            time = arrival if time is None else np.maximum(time, arrival)
        check_timed(f"{step.relation} or {step.end!r}", step.timed, time)
        return np.ones(len(starts), bool) if time is None else ~np.isnan(time), time

    def edges(self, step: Step) -> Edges:
        if step not in self._edges:
            starts, ends = self.pairs(step.relation)[:: 1 if step.forward else -1]
            shown, time = self.appearance(step, starts, ends, self.time_at)
            self._edges[step] = Edges(starts, ends, shown, time, self.size(step.start))
        return self._edges[step]


def check_timed(name: str, was_timed: bool, time: Array | None) -> Any:
    if was_timed != (time is not None):
        had = "a" if was_timed else "no"
        raise ValueError(f"{name} had {had} 'time' in training, and this graph differs")
    return time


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
