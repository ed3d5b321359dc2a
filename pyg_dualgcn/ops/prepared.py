"""A graph as a model hands it to its layers, so that they share the work of preparing it."""

import torch
from torch import Tensor
from torch_geometric.utils import is_undirected, to_undirected

from pyg_dualgcn.ops.backend import eager, is_traced
from pyg_dualgcn.ops.cache import Look
from pyg_dualgcn.ops.edges import Adjacency, read_edges, tensors_of
from pyg_dualgcn.ops.graph import AS_GIVEN, Normalization, graph_operator, message_edges
from pyg_dualgcn.ops.matrix import EdgeMatrix, Matrix


class Graph:
    """Edges, and how a layer is to propagate over them. It serves one pass.

    Args:
        edges: Any adjacency, or a ``Matrix`` that is the finished operator.
        weight: Of the edges.
        look: The pass's look at the data.
        hops: The hops to average. None is one step.
        undirected: Use ``(A + Aᵀ) / 2``.
        normalized: The weights are final, as a sampled batch's are.
    """

    def __init__(
        self,
        edges: Adjacency | Matrix,
        weight: Tensor | None = None,
        look: Look | None = None,
        hops: int | None = None,
        undirected: bool = False,
        normalized: bool = False,
    ) -> None:
        self.edges, self.weight, self.look = edges, weight, look or Look()
        self.hops, self.undirected = hops, undirected
        self.normalized = normalized or isinstance(edges, Matrix)
        self.operators: dict[Normalization, Matrix] = {}

    def with_edges(self, edges: Adjacency | Matrix, weight: Tensor | None) -> "Graph":
        return Graph(edges, weight, self.look, self.hops, self.undirected, self.normalized)

    def with_hops(self, hops: int | None) -> "Graph":
        graph = self.with_edges(self.edges, self.weight)
        graph.hops, graph.operators = hops, self.operators
        return graph

    def operator(
        self, rule: Normalization, num_nodes: int, device: torch.device, dtype: torch.dtype
    ) -> Matrix:
        """The graph as a layer with this ``rule`` multiplies by it."""
        if isinstance(self.edges, Matrix):
            return self.edges
        if rule not in self.operators:
            self.operators[rule] = graph_operator(
                self.edges, self.weight, num_nodes, self._adapt(rule), device, dtype, self.look
            )
        return self.operators[rule]

    def messages(self, rule: Normalization, num_nodes: int, dtype: torch.dtype) -> list[EdgeMatrix]:
        """The same, as lists of edges that add up to it."""
        return message_edges(*self.tensors(), num_nodes, self._adapt(rule), dtype)

    def tensors(self) -> tuple[Adjacency, Tensor | None]:
        if not isinstance(self.edges, Matrix):
            return self.edges, self.weight
        entries = self.edges.entries()
        return torch.stack([entries.cols, entries.rows]), entries.values

    @eager
    def edge_list(self, num_nodes: int) -> tuple[Tensor, Tensor | None]:
        """A checked ``edge_index`` and its weights, for a layer from elsewhere."""
        edges, weight = self.tensors()
        index, values = read_edges(edges, weight, num_nodes)
        if not self.undirected:
            return index, values

        def mirror() -> tuple[Tensor, Tensor] | None:
            if is_undirected(index, values, num_nodes):
                return None
            halves = torch.ones_like(index[0]) / 2 if values is None else values / 2
            return to_undirected(index, halves, num_nodes)  # type: ignore[no-any-return]

        if is_traced() or (values is not None and values.requires_grad):
            return mirror() or (index, values)
        mirrored = self.look.cached(("mirrored", num_nodes), tensors_of(edges, weight), mirror)
        return mirrored or (index, values)

    def _adapt(self, rule: Normalization) -> Normalization:
        if self.normalized:
            return AS_GIVEN
        return Normalization(
            rule.loop_weight, rule.by_degree, rule.reverse, self.undirected, rule.prefix
        )
