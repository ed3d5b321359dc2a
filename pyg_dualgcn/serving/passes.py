"""The two passes of a model: once over the stored nodes, and then over each batch of new ones.

Both make the same calls in the same order. Wherever a node reads its neighbours, the first pass
keeps what was read, and the second looks it up.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeAlias, TypeVar

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Data

from pyg_dualgcn._backend.aliases import Array
from pyg_dualgcn._backend.kernels.csr import CSR
from pyg_dualgcn._backend.kernels.product import csr_product
from pyg_dualgcn._backend.ops.edges import adjacency_of
from pyg_dualgcn._backend.ops.features import checked_entries
from pyg_dualgcn._backend.ops.graph import Normalization, normalized_graph
from pyg_dualgcn._backend.ops.matrix import EdgeMatrix, Features, Matrix, as_entries, average_hops
from pyg_dualgcn._backend.ops.prepared import Graph
from pyg_dualgcn.transforms.features.rows import HOST, FeatureRows, features_of
from pyg_dualgcn.transforms.features.scaling import FeatureScaling

Value = TypeVar("Value")
_SMALL = 2**20  # Entries of new features that are quicker dense than sparse.


class StoredPass:
    """Its methods are documented for both passes."""

    size: int  # Its own nodes, which come first in `graph`.
    num_nodes: int  # With their neighbours.

    def __init__(self, data: Data, has_features: bool) -> None:
        self.x, self.has_features = features_of(data), has_features
        self.size = self.num_nodes = data.num_nodes
        self.graph = Graph(*adjacency_of(data), edge_attr=data.get("edge_attr"))
        self.graph.nodes = data.get("training_rows")
        self.states: list[Any] = []

    def kept(self, make: Callable[[], Value]) -> Value:
        """What ``make`` gave in the pass over the stored nodes."""
        self.states.append(value := make())
        return value

    def with_neighbors(self, state: Array) -> Array:
        """From a row for each of its own nodes to one for each node of ``graph``."""
        return self.kept(lambda: state)

    def own_rows(self, table: Callable[[], Tensor], missing: float) -> Tensor:
        """A stored node's row, which for a new node is all ``missing``."""
        return self.kept(table)

    def inherited(self, table: Tensor) -> Tensor:
        """A stored node's row, which for a new node is the mean of its stored neighbours'."""
        return table

    def features(self, scaling: FeatureScaling) -> Features:
        """Of its own nodes, scaled."""
        rows = FeatureRows(self.x, scaling, HOST)
        return rows if self.has_features else self.kept(lambda: rows)

    def operator(self, rule: Normalization) -> CSR:
        """The rows of its own nodes."""
        graph = normalized_graph(self.graph.edges, self.graph.weight, self.size, rule)
        self.states.append(graph.degree.astype(np.float32))
        return graph.csr


class NewPass:
    """Each new node gets its own copy of each stored neighbour, so that new nodes which share a
    neighbour do not change each other's scores. It needs ``torch.inference_mode``, under which
    its tensors stay out of the cache."""

    def __init__(self, stored: StoredPass, x: Tensor | None, size: int, graph: Graph) -> None:
        self.x, self.size, self._states = x, size, iter(stored.states)
        index = graph.tensors()[0].numpy() - stored.size
        is_stored = index < 0
        self._crossing = is_stored.any(0)
        pairs = index[:, self._crossing]
        codes = pairs.max(0) * stored.size + pairs.min(0) + stored.size
        codes, self._copy_of = np.unique(codes, return_inverse=True)
        self._owners, self._neighbors = np.divmod(codes, stored.size)
        index.T[is_stored.T] = size + self._copy_of
        self.num_nodes = size + len(codes)
        ends = index[:, index[0] != index[1]].ravel()
        degree = np.bincount(ends, minlength=self.num_nodes).astype(np.float32)[:, None] / 2
        self.graph = replace(
            graph, edges=torch.from_numpy(index), full_degree=torch.from_numpy(degree)
        )
        weight = np.ones(index.shape[1], np.float32) if graph.weight is None else graph.weight
        self._index, self._weight = index, np.asarray(weight)
        self._operators: dict[Normalization, CSR] = {}

    def kept(self, make: Callable[[], Value]) -> Value:
        value: Value = next(self._states)
        return value

    def with_neighbors(self, state: Array) -> Array:
        return np.concatenate([state, next(self._states)[self._neighbors]])

    def own_rows(self, table: Callable[[], Tensor], missing: float) -> Tensor:
        return torch.full((self.size, self.kept(table).size(1)), missing)

    def inherited(self, table: Tensor) -> Tensor:
        return self._neighbor_mean().matmul(table[self._neighbors])

    def features(self, scaling: FeatureScaling) -> Features:
        if self.x is not None and self.x.numel() > _SMALL:
            return FeatureRows(self.x, scaling, HOST)
        if self.x is not None:
            return scaling.rescale(self.x.to_dense())
        rows, mean = next(self._states)[self._neighbors], self._neighbor_mean()
        if isinstance(rows, Tensor):  # Of an embedding. Otherwise they are one-hot.
            return mean.matmul(rows)
        entries = rows.entries()
        owners, values = mean.rows[entries.rows], mean.values[entries.rows] * entries.values
        return EdgeMatrix(owners, entries.cols, values, (self.size, rows.shape[1]))

    def operator(self, rule: Normalization) -> CSR:
        degree = next(self._states)
        if rule not in self._operators:
            self._operators[rule] = self._normalized(rule, degree[self._neighbors])
        return self._operators[rule]

    def _normalized(self, rule: Normalization, stored_degree: Array) -> CSR:
        """``normalized_entries`` in NumPy, whose calls cost a tenth as much on so few edges."""
        (source, target), weight = self._index[:: -1 if rule.reverse else 1], self._weight
        if rule.loop_weight:
            nodes, is_loop = np.arange(self.size), source == target
            loops = np.full(self.size, rule.loop_weight)
            loops[source[is_loop]] = weight[is_loop]
            source, target = np.concatenate([source, nodes]), np.concatenate([target, nodes])
            weight = np.concatenate([weight * ~is_loop, loops])
        if rule.undirected:
            source, target = np.concatenate([source, target]), np.concatenate([target, source])
            weight = np.concatenate([weight, weight]) / 2
        if rule.by_degree:
            degree = np.bincount(target, weight, self.num_nodes).astype(float)
            degree[self.size :] += stored_degree
            scale = np.where(degree > 0, degree, np.inf) ** -0.5
            weight = scale[target] * weight * scale[source]
        kept = (target < self.size) & (weight != 0)
        codes, entry = np.unique((target * self.num_nodes + source)[kept], return_inverse=True)
        indptr = codes.searchsorted(np.arange(self.size + 1) * self.num_nodes)
        values = np.bincount(entry, weight[kept]).astype(np.float32)
        return CSR(indptr, (codes % self.num_nodes).astype(np.int32), values, self.num_nodes)

    def _neighbor_mean(self) -> EdgeMatrix:
        weight = np.bincount(self._copy_of, self._weight[self._crossing])
        shares = weight / np.bincount(self._owners, weight)[self._owners].clip(1e-30)
        entries = self._owners, np.arange(len(shares)), shares.astype(np.float32)
        rows, cols, values = map(torch.from_numpy, entries)
        return EdgeMatrix(rows, cols, values, (self.size, len(shares)))


Pass: TypeAlias = StoredPass | NewPass


class Propagator(Matrix):
    """The graph, as a square matrix over the nodes of a pass."""

    dtype, device = torch.float32, HOST

    def __init__(self, nodes: Pass, operator: CSR) -> None:
        self.nodes, self.rows, self.shape = nodes, operator, (nodes.size, nodes.size)

    def entries(self) -> EdgeMatrix:
        return as_entries(self.rows)

    def _matmul(self, x: Tensor, bias: Tensor | None, hops: int | None) -> Tensor:
        total: Any = average_hops(self._step, x.contiguous().numpy(), hops)  # type: ignore[arg-type]
        return torch.from_numpy(total if bias is None else total + bias.numpy())

    def _step(self, state: Array) -> Array:
        if self.nodes.size == 1:  # Starting a kernel would take longer.
            return self.rows.values[None] @ self.nodes.with_neighbors(state)[self.rows.indices]
        return csr_product(self.rows, self.nodes.with_neighbors(state))


class WithNeighbors(Matrix):
    """The features of every node in a pass's graph. Of wide ones, only products are kept."""

    dtype, device = torch.float32, HOST

    def __init__(self, nodes: Pass, x: Features) -> None:
        self.nodes, self.x, self.shape = nodes, x, (nodes.num_nodes, x.shape[1])

    def to_dense(self) -> Tensor:
        return torch.from_numpy(self.nodes.with_neighbors(self.x.to_dense().numpy()))

    def entries(self) -> EdgeMatrix:
        return checked_entries(self.to_dense().to_sparse())

    def _matmul(self, x: Tensor, bias: Tensor | None, hops: int | None) -> Tensor:
        return torch.from_numpy(self.nodes.with_neighbors(self.x.matmul(x).numpy()))
