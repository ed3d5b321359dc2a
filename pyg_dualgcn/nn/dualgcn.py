"""The DualGCN model."""

from itertools import pairwise
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch_geometric.data import Data

from pyg_dualgcn.arguments import check_hops, check_int, check_rate
from pyg_dualgcn.nn.conv import GCNConv
from pyg_dualgcn.nn.scaling import FeatureScaling
from pyg_dualgcn.ops.dropout import drop_rows, dropout
from pyg_dualgcn.ops.edges import Adjacency, adjacency_of, check_data
from pyg_dualgcn.ops.features import Features, check_features, one_hot
from pyg_dualgcn.ops.fused import Plan, fused_branches
from pyg_dualgcn.ops.graph import AS_GIVEN, PPMI, graph_operator, local_rule, message_edges
from pyg_dualgcn.ops.matrix import EdgeMatrix, Matrix
from pyg_dualgcn.ppmi.checksum import checked_ppmi


class DualOutput(NamedTuple):
    """One row for each node from each branch. ``local`` gives the prediction."""

    local: Tensor
    ppmi: Tensor

    def head(self, num_nodes: int) -> "DualOutput":
        """The first rows of both branches: a mini-batch's seeds, given ``batch.batch_size``."""
        return DualOutput(self.local[:num_nodes], self.ppmi[:num_nodes])


class Branch(NamedTuple):
    graph: Matrix | list[EdgeMatrix]  # A list goes through `propagate`, for explainers and hooks.
    hops: int | None  # What the first layer averages. None is one step.


class DualGCN(torch.nn.Module):
    r"""The model of `"Dual Graph Convolutional Networks for Graph-Based Semi-Supervised
    Classification" <https://doi.org/10.1145/3178876.3186116>`_.

    Two branches run the same weights, one over the graph and one over its PPMI graph:

    .. math::
        H'_\text{local} = \sigma(\tilde{D}^{-1/2} \tilde{A} \tilde{D}^{-1/2} H W + b), \qquad
        H'_\text{ppmi} = \sigma(D^{-1/2} P D^{-1/2} H W + b).

    Args:
        in_channels: The number of features, or ``-1`` to infer it from the first input.
        hidden_channels: The width of each hidden layer.
        out_channels: The number of classes.
        num_layers: The number of layers.
        dropout: The dropout rate before every layer.
        input_dropout: The rate before the first layer, if it differs.
        node_dropout: The rate at which a node's whole feature row is dropped.
        hops: A pair ``(local, ppmi)``. The first layer then averages that many hops of each
            graph, hop 0 included, and later layers do not propagate.
        row_norm: Scale each feature row to ``"l1"`` or ``"l2"`` norm 1.
        undirected: Run the local branch over :math:`(A + A^\top) / 2`.
        bias: Learn :math:`b`.

    Attributes:
        metadata: JSON values that :func:`save` keeps. :func:`fit` puts the ``recipe`` there, and
            the ``class_names`` and ``columns`` of data from :func:`read_graph`.
    """

    def __init__(
        self,
        in_channels: int,
        hidden_channels: int,
        out_channels: int,
        num_layers: int = 2,
        *,
        dropout: float = 0.5,
        input_dropout: float | None = None,
        node_dropout: float = 0.0,
        hops: tuple[int, int] | None = None,
        row_norm: str | None = None,
        undirected: bool = False,
        bias: bool = True,
    ) -> None:
        super().__init__()
        self.in_channels = in_channels
        self.hidden_channels = check_int("hidden_channels", hidden_channels)
        self.out_channels = out_channels
        self.num_layers = check_int("num_layers", num_layers)
        self.dropout = check_rate("dropout", dropout)
        self.input_dropout = (
            None if input_dropout is None else check_rate("input_dropout", input_dropout)
        )
        self.node_dropout = check_rate("node_dropout", node_dropout)
        self.hops = check_hops(hops)
        self.undirected = undirected
        self.metadata: dict[str, Any] = {}
        self.scaling = FeatureScaling(row_norm)
        widths = [in_channels, *[hidden_channels] * (num_layers - 1), out_channels]
        self.convs = torch.nn.ModuleList(GCNConv(*pair, bias=bias) for pair in pairwise(widths))

    @property
    def _layers(self) -> list[GCNConv]:
        return list(self.convs)  # type: ignore[arg-type]

    def reset_parameters(self) -> None:
        """Draw new weights."""
        for conv in self._layers:
            conv.reset_parameters()

    def forward(
        self,
        x: Tensor | Data,
        edge_index: Adjacency | None = None,
        ppmi_edge_index: Adjacency | None = None,
        ppmi_edge_weight: Tensor | None = None,
        edge_weight: Tensor | None = None,
    ) -> DualOutput:
        """The logits of both branches, from ``Data`` or from its tensors.

        Only the ``Data`` form can check that the PPMI edges still belong to the graph.
        """
        inputs = self._read(x, edge_index, ppmi_edge_index, ppmi_edge_weight, edge_weight)
        return DualOutput(*self._run(*inputs))

    def embed(
        self,
        x: Tensor | Data,
        edge_index: Adjacency | None = None,
        ppmi_edge_index: Adjacency | None = None,
        ppmi_edge_weight: Tensor | None = None,
        edge_weight: Tensor | None = None,
    ) -> DualOutput:
        """The last hidden layer of both branches, from the arguments of :meth:`forward`."""
        if self.num_layers == 1:
            raise ValueError("A model with num_layers=1 has no hidden layer. Use num_layers=2")
        inputs = self._read(x, edge_index, ppmi_edge_index, ppmi_edge_weight, edge_weight)
        return DualOutput(*(hidden.relu() for hidden in self._run(*inputs, self.num_layers - 1)))

    def local_branch(self) -> "LocalBranch":
        """A module with the same parameters that maps ``(x, edge_index, edge_weight=None)`` to
        the local logits. It needs no PPMI graph: use it to predict, export and explain."""
        return LocalBranch(self)

    def _run(self, x: Features, branches: list[Branch], depth: int | None = None) -> list[Tensor]:
        first, *later = self._layers[:depth]
        rate, node_rate = (self.dropout, self.node_dropout) if self.training else (0.0, 0.0)
        input_rate = (
            self.input_dropout if self.training and self.input_dropout is not None else rate
        )

        layers = [first, *later]
        if all(conv._is_bare() for conv in layers):
            plan = Plan(x, branches, self.hops is None, input_rate, node_rate, rate)
            fused = fused_branches(plan, [(conv.lin.weight, conv.bias) for conv in layers])
            if fused is not None:
                return fused

        outputs = []
        for projected, branch in zip(
            _project_views(first, x, input_rate, len(branches)), branches, strict=True
        ):
            h = _propagate(first, branch, drop_rows(projected, node_rate), branch.hops)
            for conv in later:
                h = conv._project(dropout(h, rate, relu=True))
                h = _propagate(conv, branch, h, None if self.hops is None else 0)
            outputs.append(h)
        return outputs

    def _read(
        self,
        x: Tensor | Data,
        edge_index: Adjacency | None,
        ppmi_index: Adjacency | None,
        ppmi_weight: Tensor | None,
        weight: Tensor | None,
    ) -> tuple[Features, list[Branch]]:
        if edge_index is None and not isinstance(x, Tensor):
            check_data(x)
            if not (ppmi_index is None and ppmi_weight is None and weight is None):
                raise TypeError("Pass either 'data' alone or its tensors, not both")
            return self._read_data(x)
        if edge_index is None or ppmi_index is None:
            raise ValueError(
                "Pass model(data), or model(x, edge_index, ppmi_edge_index, ppmi_edge_weight) "
                "with the edges from PPMITransform. model.local_branch() needs no PPMI edges"
            )
        x = self._checked(x)
        local = self._local(x, edge_index, weight)
        return self.scaling(x), [local, self._global(x, ppmi_index, ppmi_weight)]

    def _read_data(self, data: Data) -> tuple[Features, list[Branch]]:
        x = self._checked(self._one_hot(data.num_nodes) if data.x is None else data.x)
        if "sampled_hops" in data.to_dict():
            return self.scaling(x), self._sampled(x, data)
        ppmi = checked_ppmi(data, x.size(0))
        return self.scaling(x), [self._local(x, *adjacency_of(data)), self._global(x, *ppmi)]

    def _checked(self, x: object) -> Tensor:
        checked = check_features(x)
        self._layers[0]._check_input_matches(checked)
        return checked

    def _one_hot(self, num_nodes: int) -> Tensor:
        lin = self._layers[0].lin
        if lin.in_channels not in (-1, num_nodes):
            raise ValueError(
                f"'x' is None, which means one-hot features for {num_nodes} nodes, but "
                f"in_channels is {lin.in_channels}. Such a model fits one graph only"
            )
        return one_hot(num_nodes, lin.weight.device, lin.weight.dtype)

    def _local(self, x: Tensor, edge_index: Adjacency, weight: Tensor | None) -> Branch:
        hops = None if self.hops is None else self.hops[0]
        graph = (edge_index, weight, x.size(0), local_rule(self.undirected))
        if all(conv._is_plain_sum() for conv in self._layers):
            return Branch(graph_operator(*graph, x.device, x.dtype), hops)
        return Branch(message_edges(*graph, x.dtype), hops)

    def _global(self, x: Tensor, edge_index: Adjacency, weight: Tensor | None) -> Branch:
        hops = None if self.hops is None else self.hops[1]
        return Branch(graph_operator(edge_index, weight, x.size(0), PPMI, x.device, x.dtype), hops)

    def _sampled(self, x: Tensor, batch: Data) -> list[Branch]:
        """The branches of a ``DualNeighborLoader`` batch, whose weights are already normalised."""
        averaged = batch.averaged_hops if "averaged_hops" in batch else None
        reach = self.num_layers if self.hops is None else max(self.hops)
        if batch.undirected != self.undirected:
            raise ValueError(
                f"Give DualNeighborLoader undirected={self.undirected}, as the model has"
            )
        if batch.sampled_hops < reach if averaged is None else tuple(averaged) != self.hops:
            remedy = (
                f"{reach} entries in num_neighbors" if self.hops is None else f"hops={self.hops}"
            )
            raise ValueError(
                f"The batch was not sampled for this model, which reads {reach} hops. Give "
                f"DualNeighborLoader {remedy}"
            )
        graphs = (adjacency_of(batch), checked_ppmi(batch, x.size(0)))
        hops = (None, None) if self.hops is None or averaged is not None else self.hops
        return [
            Branch(graph_operator(*graph, x.size(0), AS_GIVEN, x.device, x.dtype), count)
            for graph, count in zip(graphs, hops, strict=True)
        ]


def _project_views(conv: GCNConv, x: Features, rate: float, count: int) -> list[Tensor]:
    """``dropout(X) W`` for each branch, each with its own mask."""
    if rate == 0:
        return [conv._project(x)] * count
    return [
        conv._project(dropout(x, rate) if isinstance(x, Tensor) else x.dropout(rate))
        for _ in range(count)
    ]


def _propagate(conv: GCNConv, branch: Branch, h: Tensor, hops: int | None) -> Tensor:
    if isinstance(branch.graph, list):
        return conv._pass_messages(branch.graph, h, hops)
    return branch.graph.matmul(h, conv.bias, hops)


class LocalBranch(torch.nn.Module):
    """What :meth:`DualGCN.local_branch` returns."""

    def __init__(self, model: DualGCN) -> None:
        super().__init__()
        self.model = model
        self.training = model.training

    def forward(
        self, x: Tensor, edge_index: Adjacency, edge_weight: Tensor | None = None
    ) -> Tensor:
        model = self.model
        x = model._checked(x)
        return model._run(model.scaling(x), [model._local(x, edge_index, edge_weight)])[0]
