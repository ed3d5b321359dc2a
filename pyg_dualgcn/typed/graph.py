"""A ``HeteroData``, checked and on the host, with each relation sorted for walking."""

from typing import Any, NamedTuple, TypeAlias

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import HeteroData
from torch_geometric.typing import SparseTensor

from pyg_dualgcn.aliases import Array
from pyg_dualgcn.ops.edges import read_edges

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
            if step.timed != (time is not None):
                raise ValueError(
                    f"{step.relation} or {step.end!r} had {'a' if step.timed else 'no'} 'time' in "
                    f"training, and this graph differs"
                )
            self._edges[step] = Edges(starts, ends, time, self.size(step.start))
        return self._edges[step]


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
