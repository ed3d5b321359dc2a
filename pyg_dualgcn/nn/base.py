"""What the two convolutions share."""

from typing import Any, NoReturn

import torch
from torch import Tensor
from torch.nn import Parameter
from torch_geometric.nn import MessagePassing
from torch_geometric.nn.dense.linear import Linear

from pyg_dualgcn._backend.arguments import check_int
from pyg_dualgcn._backend.ops.cache import TensorCache
from pyg_dualgcn._backend.ops.edges import Adjacency
from pyg_dualgcn._backend.ops.features import check_features, prepare_features
from pyg_dualgcn._backend.ops.graph import Normalization
from pyg_dualgcn._backend.ops.matrix import EdgeMatrix, Features, Matrix, average_hops
from pyg_dualgcn._backend.ops.prepared import Graph, Propagation
from pyg_dualgcn.nn.hooks import is_plain_sum
from pyg_dualgcn.nn.linear import check_placement, check_width, in_cheaper_order


class NormalizedConv(MessagePassing):
    """The weights of ``Â X W + b``, and the reading of ``X`` and ``Â`` from a call's arguments."""

    _propagation = Propagation()  # For a call that gives none.

    def __init__(
        self, in_channels: int | tuple[int, int], out_channels: int, bias: bool, **kwargs: Any
    ) -> None:
        kwargs.setdefault("aggr", "add")
        super().__init__(**kwargs)
        widths = in_channels if isinstance(in_channels, tuple | list) else (in_channels,) * 2
        source, _ = self._by_flow([check_int("in_channels", each, minimum=-1) for each in widths])
        self.in_channels = in_channels
        self.out_channels = check_int("out_channels", out_channels)
        self.lin = Linear(source, out_channels, bias=False, weight_initializer="glorot")
        self.register_parameter("bias", Parameter(torch.empty(out_channels)) if bias else None)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        super().reset_parameters()
        self.lin.reset_parameters()
        if self.bias is not None:
            torch.nn.init.zeros_(self.bias)

    def message(self, x_j: Tensor, edge_weight: Tensor) -> Tensor:
        return edge_weight.view(-1, 1) * x_j

    @property
    def _normalization(self) -> Normalization:
        """How the edges become ``Â``."""
        raise NotImplementedError

    def _operands(
        self,
        x: Tensor | tuple[Tensor, Tensor],
        edges: Adjacency,
        weight: Tensor | None,
        propagation: Propagation | None,
    ) -> tuple[Features, "Matrix | _Messages", int | None]:
        """``X`` and ``Â``, checked and in their fastest forms, and the hops to average."""
        rule, targets = self._normalization, None
        if isinstance(x, (tuple, list)):  # torch 2.7 cannot compile a union.
            x, targets = self._by_flow(x)
            _check_bipartite(rule, targets)
        x = check_features(x, dims=None)
        check_width(x, getattr(self.lin, "in_channels", -1))
        check_placement(x, getattr(self.lin, "weight", None))
        num_nodes: int = x.shape[self.node_dim]
        if targets is not None:
            rule, num_nodes = rule.but(num_sources=num_nodes), targets.shape[self.node_dim]
        propagation = propagation or self._propagation
        graph = Graph(edges, weight, TensorCache(self.training), *propagation)
        features = prepare_features(x, graph.cache)
        if x.dim() == 2 and is_plain_sum(self):
            adjacency = graph.operator(rule, num_nodes, x.device, x.dtype)
            return in_cheaper_order(self.lin, features, adjacency, graph.hops)
        return features, _Messages(self, graph.messages(rule, num_nodes, x.dtype)), graph.hops

    def _by_flow(self, pair: Any) -> tuple[Any, Any]:
        """The side that sends the messages, then the side that gets them."""
        first, second = pair
        return (first, second) if self.flow == "source_to_target" else (second, first)

    def _set_jittable_templates(self, raise_on_error: bool = False) -> None:
        """PyG would replace ``propagate`` for TorchScript's sake, and so hide an override."""

    def __prepare_scriptable__(self) -> NoReturn:
        raise TypeError(
            f"torch.jit.script does not support pyg_dualgcn's {type(self).__name__}. Use "
            f"torch.export or torch.compile. To script a GCNConv, load its state_dict into "
            f"torch_geometric.nn.GCNConv"
        )


class _Messages:
    """``Â`` by the layer's own ``propagate``, for explainers, hooks and other aggregations."""

    def __init__(self, conv: MessagePassing, parts: list[EdgeMatrix]) -> None:
        self.conv, self.parts = conv, parts

    def matmul(self, x: Tensor, bias: Tensor | None = None, hops: int | None = None) -> Tensor:
        out = average_hops(self._step, x, hops)
        return out if bias is None else out + bias.to(out.dtype)

    def _step(self, x: Tensor) -> Tensor:
        outputs, order = [], -1 if self.conv.flow == "source_to_target" else 1
        for part in self.parts:
            index, size = torch.stack([part.rows, part.cols][::order]), part.shape[::order]
            # From a single tensor, PyG takes the sizes of both sides.
            nodes, sizes = (x, {}) if size[0] == size[1] else ((None, x)[::order], {"size": size})
            weight = part.values.to(x.dtype)
            outputs.append(self.conv.propagate(index, x=nodes, edge_weight=weight, **sizes))
        total: Tensor = sum(outputs[1:], outputs[0])
        return total


def _check_bipartite(rule: Normalization, targets: object) -> None:
    if rule.loop_weight:
        raise ValueError(
            "A pair of features means two kinds of node, and no loop can join those. Build the "
            "layer with add_self_loops=False"
        )
    if not isinstance(targets, Tensor):
        raise TypeError(
            f"The targets' features must be a Tensor (got {type(targets).__name__}). Only its "
            f"rows are counted, so torch.empty(num_targets, 0) will do"
        )
