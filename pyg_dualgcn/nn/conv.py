"""The two graph convolutions. Equation numbers are those of the DualGCN paper."""

from collections.abc import Iterator
from typing import Any, NoReturn

import torch
from torch import Tensor
from torch.nn import Module, Parameter
from torch_geometric.nn import MessagePassing
from torch_geometric.nn.dense.linear import Linear
from torch_geometric.utils import add_remaining_self_loops, scatter

from pyg_dualgcn._backend.arguments import check_int
from pyg_dualgcn._backend.ops.backend import compute_dtype
from pyg_dualgcn._backend.ops.cache import TensorCache
from pyg_dualgcn._backend.ops.edges import Adjacency
from pyg_dualgcn._backend.ops.features import prepare_features
from pyg_dualgcn._backend.ops.graph import Normalization, directed_edges, inverse_root
from pyg_dualgcn._backend.ops.matrix import average_hops
from pyg_dualgcn._backend.ops.prepared import Graph, Propagation
from pyg_dualgcn.nn.fused import fused_layer
from pyg_dualgcn.nn.hooks import fusible, is_plain_sum
from pyg_dualgcn.nn.linear import layer_input, project


def gcn_norm(
    edge_index: Tensor, weight: Tensor, num_nodes: int, rule: Normalization
) -> tuple[Tensor, Tensor]:
    """The entries of ``D^-½ (A + I) D^-½``, in the order that PyG's explainers expect."""
    if rule.loop_weight:
        edge_index, weight = add_remaining_self_loops(
            edge_index, weight, rule.loop_weight, num_nodes
        )
    if not rule.by_degree:
        return edge_index, weight
    source, target = edge_index
    degree = source_degree = scatter(weight, target, dim_size=num_nodes)
    if rule.undirected:
        degree = source_degree = (degree + scatter(weight, source, dim_size=num_nodes)) / 2
    elif rule.num_sources is not None:
        source_degree = scatter(weight, source, dim_size=rule.num_sources)
    return edge_index, inverse_root(degree)[target] * weight * inverse_root(source_degree)[source]


class NormalizedConv(MessagePassing):
    """``Â X W + b``, which both layers compute. They differ in how the edges become ``Â``."""

    _propagation = Propagation()  # For a call that gives none.

    def __init__(
        self, in_channels: int | tuple[int, int], out_channels: int, bias: bool, **kwargs: Any
    ) -> None:
        kwargs.setdefault("aggr", "add")
        super().__init__(**kwargs)
        widths = in_channels if isinstance(in_channels, tuple | list) else (in_channels,) * 2
        source, _ = [check_int("in_channels", each, -1) for each in widths][:: self._order]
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

    def _convolve(
        self, given: Any, edges: Adjacency, weight: Tensor | None, propagation: Propagation | None
    ) -> Tensor:
        x, num_nodes, rule = layer_input(self, given, self._normalization, self._order)
        graph = Graph(edges, weight, TensorCache(self.training), *propagation or self._propagation)
        features = prepare_features(x, graph.cache)
        if x.dim() == 2 and is_plain_sum(self):  # Then one sparse product gives the same.
            return fused_layer(self, graph, features, rule, num_nodes)

        rule, dtype = graph.adapt(rule), compute_dtype(x.dtype)
        source, target, weight = directed_edges(edges, weight, num_nodes, rule)
        weight = torch.ones_like(source, dtype=dtype) if weight is None else weight.to(dtype)
        edge_index, norm = gcn_norm(torch.stack([source, target]), weight, num_nodes, rule)
        edge_index = edge_index.flip(0) if rule.reverse else edge_index

        def hop(h: Tensor) -> Tensor:
            arguments: dict[str, Any] = {"x": h, "edge_weight": norm.to(h.dtype)}
            if rule.num_sources is not None:
                size = (rule.num_sources, num_nodes)[:: self._order]
                arguments |= {"x": (h, None)[:: self._order], "size": size}
            out: Tensor = self.propagate(edge_index, **arguments)
            if rule.undirected:
                out = (out + self.propagate(edge_index.flip(0), **arguments)) / 2
            return out

        out = average_hops(hop, project(self.lin, features), graph.hops)
        return out if self.bias is None else out + self.bias.to(out.dtype)

    def message(self, x_j: Tensor, edge_weight: Tensor) -> Tensor:
        return edge_weight.view(-1, 1) * x_j

    @property
    def _normalization(self) -> Normalization:
        raise NotImplementedError

    @property
    def _order(self) -> int:
        """The step through a pair that gives the side which sends the messages first."""
        return 1 if self.flow == "source_to_target" else -1

    def _set_jittable_templates(self, raise_on_error: bool = False) -> None:
        """PyG would replace ``propagate`` for TorchScript's sake, and so hide an override."""

    def __prepare_scriptable__(self) -> NoReturn:
        raise TypeError(
            f"torch.jit.script does not support pyg_dualgcn's {type(self).__name__}. Use "
            f"torch.export or torch.compile. To script a GCNConv, load its state_dict into "
            f"torch_geometric.nn.GCNConv"
        )


@fusible
class GCNConv(NormalizedConv):
    r"""The graph convolution of `"Semi-Supervised Classification with Graph Convolutional
    Networks" <https://arxiv.org/abs/1609.02907>`_,

    .. math::
        X' = \tilde{D}^{-1/2} \tilde{A} \tilde{D}^{-1/2} X W + b,

    where :math:`\tilde{A} = A + I` and :math:`\tilde{D}` holds its degrees. A node that has a
    loop keeps that loop's weight. Arguments and state keys are those of PyG's ``GCNConv``.

    Between two kinds of node, give it ``add_self_loops=False`` and a pair of features. It then
    computes :math:`D_t^{-1/2} A D_s^{-1/2} X_s W + b`, with each side's own degrees.

    Args:
        in_channels: The size of each input row, or ``-1`` to infer it from the first input. A
            pair gives the sizes of the sources and the targets.
        out_channels: The size of each output row.
        improved: Use :math:`\tilde{A} = A + 2I`.
        cached: Has no effect: a graph is always normalised once, and again if it changes.
        add_self_loops: Add :math:`I`. By default, whenever ``normalize`` is set.
        normalize: Scale by the degrees. Without it, weights may be negative.
        bias: Learn :math:`b`.
        **kwargs: Arguments of :class:`torch_geometric.nn.conv.MessagePassing`.

    Shapes:
        Features ``[N, in_channels]``, dense or sparse; edges ``[2, E]`` with optional weights
        ``[E]``, or a sparse ``[N, N]`` matrix whose rows are the targets. The output is
        ``[N, out_channels]``. From features ``([N_s, *], [N_t, *])``, it has ``N_t`` rows.
    """

    def __init__(
        self,
        in_channels: int | tuple[int, int],
        out_channels: int,
        improved: bool = False,
        cached: bool = False,
        add_self_loops: bool | None = None,
        normalize: bool = True,
        bias: bool = True,
        **kwargs: Any,
    ) -> None:
        if add_self_loops and not normalize:
            raise ValueError(
                "add_self_loops=True needs normalize=True. Add the loops to 'edge_index' yourself"
            )
        super().__init__(in_channels, out_channels, bias, **kwargs)
        self.improved = improved
        self.cached = cached
        self.add_self_loops = normalize if add_self_loops is None else add_self_loops
        self.normalize = normalize

    @property
    def _normalization(self) -> Normalization:
        loop_weight = 2.0 if self.improved else 1.0
        return Normalization(
            loop_weight if self.add_self_loops and self.normalize else 0.0,
            self.normalize,
            self.flow == "target_to_source",
        )

    def forward(
        self,
        x: Tensor | tuple[Tensor, Tensor],
        edge_index: Adjacency,
        edge_weight: Tensor | None = None,
        *,
        propagation: Propagation | None = None,
    ) -> Tensor:
        """Equation 7. In ``propagation``, a :class:`DualGCN` passes its hops and direction."""
        return self._convolve(x, edge_index, edge_weight, propagation)


@fusible
class PPMIConv(NormalizedConv):
    r"""The global convolution of `"Dual Graph Convolutional Networks for Graph-Based
    Semi-Supervised Classification" <https://doi.org/10.1145/3178876.3186116>`_,

    .. math::
        X' = D^{-1/2} P D^{-1/2} X W + b,

    where :math:`P` holds raw PPMI values and :math:`D` its degrees. No loops are added.

    Args:
        in_channels: The size of each input row, or ``-1`` to infer it from the first input.
        out_channels: The size of each output row.
        bias: Learn :math:`b`.
        **kwargs: Arguments of :class:`torch_geometric.nn.conv.MessagePassing`.

    Shapes:
        As for :class:`GCNConv`.
    """

    def __init__(
        self, in_channels: int, out_channels: int, *, bias: bool = True, **kwargs: Any
    ) -> None:
        super().__init__(in_channels, out_channels, bias, **kwargs)

    @property
    def _normalization(self) -> Normalization:
        return Normalization(reverse=self.flow == "target_to_source", prefix="ppmi_")

    def forward(
        self,
        x: Tensor,
        ppmi_edge_index: Adjacency,
        ppmi_edge_weight: Tensor | None = None,
        *,
        edge_weight: Tensor | None = None,
        propagation: Propagation | None = None,
    ) -> Tensor:
        """Equation 10. ``edge_weight`` is the name under which a ``HeteroConv`` passes weights."""
        if edge_weight is not None and ppmi_edge_weight is not None:
            raise TypeError("Pass either 'ppmi_edge_weight' or 'edge_weight', not both")
        weight = ppmi_edge_weight if edge_weight is None else edge_weight
        return self._convolve(x, ppmi_edge_index, weight, propagation)


@fusible
class TiedPPMIConv(PPMIConv):
    """A ``PPMIConv`` that runs the weights of another layer.

    It has no parameters of its own, so it adds no state key, and no way of loading, moving or
    replacing those weights can untie them.
    """

    def __init__(self, source: Module) -> None:
        MessagePassing.__init__(self, aggr="add")
        self.tie(source)

    def tie(self, source: Any) -> None:
        self.__dict__["source"] = source  # Plain assignment would make it a submodule.
        self.in_channels, self.out_channels = source.in_channels, source.out_channels

    def named_modules(self, *args: Any, **kwargs: Any) -> Iterator[tuple[str, Module]]:
        """None: PyG takes each layer that a model lists for one hop over the ordinary edges."""
        return iter(())

    @property
    def lin(self) -> Any:
        return self.source.lin

    @property
    def bias(self) -> Any:
        return self.source.bias
