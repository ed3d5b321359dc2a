"""What the two convolutions share."""

from contextvars import ContextVar
from typing import Any, NoReturn

import torch
from torch import Tensor
from torch.nn import Module, Parameter
from torch_geometric.nn import MessagePassing
from torch_geometric.nn.dense.linear import Linear

from pyg_dualgcn.arguments import check_int
from pyg_dualgcn.nn.hooks import has_message_hooks, is_overridden
from pyg_dualgcn.nn.linear import check_placement, check_width
from pyg_dualgcn.ops.cache import TensorCache
from pyg_dualgcn.ops.edges import Adjacency
from pyg_dualgcn.ops.features import check_features, prepare_features
from pyg_dualgcn.ops.graph import Normalization
from pyg_dualgcn.ops.matrix import Features, average_hops
from pyg_dualgcn.ops.prepared import Graph

# A layer that a model is calling with plain tensors, and the graph that they stand for. This
# carries the hops and the direction past a `forward` that has no argument for them.
called_with: ContextVar[tuple[Module, Graph] | None] = ContextVar("called_with", default=None)


class NormalizedConv(MessagePassing):
    """``Â X W + b``, where a subclass's ``_rule`` says how the edges become ``Â``."""

    def __init__(self, in_channels: int, out_channels: int, bias: bool, **kwargs: Any) -> None:
        kwargs.setdefault("aggr", "add")
        super().__init__(**kwargs)
        self.in_channels = check_int("in_channels", in_channels, minimum=-1)
        self.out_channels = check_int("out_channels", out_channels)
        self.lin = Linear(in_channels, out_channels, bias=False, weight_initializer="glorot")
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
    def _rule(self) -> Normalization:
        raise NotImplementedError

    def _read(
        self, x: Tensor, edges: Adjacency | Graph, weight: Tensor | None
    ) -> tuple[Features, Graph]:
        if isinstance(edges, Graph):  # From a model, which has prepared `x` too.
            return x, edges
        x = check_features(x, dims=None)
        check_width(x, getattr(self.lin, "in_channels", -1))
        check_placement(x, getattr(self.lin, "weight", None))
        call = None if torch.compiler.is_dynamo_compiling() else called_with.get()
        if call is not None and call[0] is self:
            graph = call[1].with_edges(edges, weight)
        else:
            graph = Graph(edges, weight, TensorCache(self.training))
        return prepare_features(x, graph.cache), graph

    def _spread(self, h: Tensor, graph: Graph) -> Tensor:
        """``Â h + b``."""
        num_nodes = h.shape[self.node_dim]
        if h.dim() == 2 and is_plain_sum(self):
            operator = graph.operator(self._rule, num_nodes, h.device, h.dtype)
            return operator.matmul(h, self.bias, graph.hops)

        parts = graph.messages(self._rule, num_nodes, h.dtype)

        def step(x: Tensor) -> Tensor:
            outputs = []
            for edges in parts:
                ends = [edges.cols, edges.rows]
                index = torch.stack(ends if self.flow == "source_to_target" else ends[::-1])
                outputs.append(self.propagate(index, x=x, edge_weight=edges.values.to(x.dtype)))
            total: Tensor = sum(outputs[1:], outputs[0])
            return total

        out = average_hops(step, h, graph.hops)
        return out if self.bias is None else out + self.bias.to(out.dtype)

    def _set_jittable_templates(self, raise_on_error: bool = False) -> None:
        """PyG would replace ``propagate`` for TorchScript's sake, and so hide an override."""

    def __prepare_scriptable__(self) -> NoReturn:
        raise TypeError(
            f"torch.jit.script does not support pyg_dualgcn's {type(self).__name__}. Use "
            f"torch.export or torch.compile. To script a GCNConv, load its state_dict into "
            f"torch_geometric.nn.GCNConv"
        )


_STEP_NAMES = ("propagate", "message", "aggregate", "update")
_STEPS = [getattr(NormalizedConv, name) for name in _STEP_NAMES]


def is_plain_sum(conv: NormalizedConv) -> bool:
    """Whether one sparse product does all that ``propagate`` would."""
    return (
        conv.aggr in ("add", "sum")
        and conv.node_dim in (0, -2)
        and not conv.explain
        and not has_message_hooks(conv)
        and not is_overridden(conv, _STEP_NAMES, _STEPS)
    )
