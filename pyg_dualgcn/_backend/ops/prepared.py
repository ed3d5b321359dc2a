"""A graph as a model hands it to its layers, so that they share the work of preparing it."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import torch
from torch import Tensor
from torch_geometric.utils import is_undirected, to_undirected

from pyg_dualgcn._backend.ops.backend import is_traced, uncompiled
from pyg_dualgcn._backend.ops.cache import TensorCache, Value
from pyg_dualgcn._backend.ops.edges import Adjacency, read_edges, tensors_of
from pyg_dualgcn._backend.ops.graph import AS_GIVEN, Normalization, graph_operator
from pyg_dualgcn._backend.ops.matrix import Matrix


class Propagation(NamedTuple):
    """What a model asks of a layer beyond one step over the edges. ``Graph`` has the meanings."""

    hops: int | None = None
    undirected: bool = False
    normalized: bool = False
    unit: float = 1.0


@dataclass
class Graph:
    """Edges, and how a layer is to propagate over them. It serves one pass.

    Args:
        edges: Any adjacency, or a ``Matrix`` that is the finished operator.
        weight: Of the edges.
        cache: The one that the pass uses.
        hops: The hops to average. None is one step.
        undirected: Use ``(A + Aᵀ) / 2``.
        normalized: The weights are final, as a sampled batch's are.
        unit: The weight of a usual edge, by which added loops are scaled.
        nodes: In a sampled batch, the nodes' ids in the whole graph,
        full_degree: and their ``degree`` there.
        later: Where the second and later layers have graphs of their own, those.
        edge_attr: The edges' columns, for the input steps that read them.
        batch: Each node's graph, for a norm that treats the graphs apart.
        x: The features as they were given, for a PPMI graph that reads them.
        operators: What ``operator`` has returned.
    """

    edges: Adjacency | Matrix
    weight: Tensor | None = None
    cache: TensorCache = field(default_factory=TensorCache)
    hops: int | None = None
    undirected: bool = False
    normalized: bool = False
    unit: float = 1.0
    nodes: Tensor | None = None
    full_degree: Tensor | None = None
    later: Sequence["Graph"] = ()
    edge_attr: Tensor | None = None
    batch: Tensor | None = None
    x: Tensor | None = None
    operators: dict[Normalization, Matrix] = field(default_factory=dict)

    @property
    def propagation(self) -> Propagation:
        return Propagation(self.hops, self.undirected, self.is_final, self.unit)

    @property
    def is_final(self) -> bool:
        return self.normalized or isinstance(self.edges, Matrix)

    @property
    def is_trimmed(self) -> bool:
        """Whether it has rows for only the first nodes: those whose outputs are needed."""
        return isinstance(self.edges, Matrix) and self.edges.shape[0] < self.edges.shape[1]

    def degree(self, num_nodes: int) -> Tensor:
        """A column of the mean of each node's edges in and out, without loops or weights."""
        if self.full_degree is not None:
            return self.full_degree

        def count() -> Tensor:
            index, _ = read_edges(self.edges, self.weight, num_nodes)
            halves = (index[0] != index[1]).float() / 2
            total = halves.new_zeros(num_nodes).index_add(0, index[0], halves)
            return total.index_add(0, index[1], halves).unsqueeze(1)

        if is_traced():
            return count()
        return self._cached(("degree", num_nodes), count)

    @uncompiled
    def _cached(self, tag: Hashable, build: Callable[[], Value]) -> Value:
        return self.cache.get(tag, tensors_of(self.edges, self.weight), build)

    def operator(
        self, rule: Normalization, num_nodes: int, device: torch.device, dtype: torch.dtype
    ) -> Matrix:
        """The graph as a layer with this ``rule`` multiplies by it."""
        if isinstance(self.edges, Matrix):
            return self.edges
        if rule not in self.operators:
            self.operators[rule] = graph_operator(
                self.edges, self.weight, num_nodes, self.adapt(rule), device, dtype, self.cache
            )
        return self.operators[rule]

    def tensors(self) -> tuple[Adjacency, Tensor | None]:
        if not isinstance(self.edges, Matrix):
            return self.edges, self.weight
        entries = self.edges.entries()
        return torch.stack([entries.cols, entries.rows]), entries.values

    @uncompiled
    def edge_list(self, num_nodes: int) -> tuple[Tensor, Tensor | None]:
        """A checked ``edge_index`` and its weights, for a layer from elsewhere."""
        index, values = read_edges(self.edges, self.weight, num_nodes)
        if not self.undirected:
            return index, values

        def mirror() -> tuple[Tensor, Tensor] | None:
            if is_undirected(index, values, num_nodes):
                return None
            halves = torch.ones_like(index[0]) / 2 if values is None else values / 2
            return to_undirected(index, halves, num_nodes)  # type: ignore[no-any-return]

        if is_traced() or (values is not None and values.requires_grad):
            return mirror() or (index, values)
        return self._cached(("mirrored", num_nodes), mirror) or (index, values)

    def adapt(self, rule: Normalization) -> Normalization:
        """A layer's rule, with what the model asks for."""
        if self.is_final:
            return AS_GIVEN
        if self.unit == 1 and not self.undirected:
            return rule
        return rule.but(loop_weight=rule.loop_weight * self.unit, undirected=self.undirected)
