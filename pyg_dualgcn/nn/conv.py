"""The two graph convolutions. Equation numbers are those of the DualGCN paper."""

from typing import Any

from torch import Tensor
from torch.nn import Module
from torch_geometric.nn import MessagePassing

from pyg_dualgcn._backend.ops.edges import Adjacency
from pyg_dualgcn._backend.ops.graph import Normalization
from pyg_dualgcn._backend.ops.prepared import Propagation
from pyg_dualgcn.nn.base import NormalizedConv
from pyg_dualgcn.nn.hooks import fusible
from pyg_dualgcn.nn.linear import project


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
        features, adjacency, hops = self._operands(x, edge_index, edge_weight, propagation)
        return adjacency.matmul(project(self.lin, features), self.bias, hops)  # Â (X W) + b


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
        features, ppmi, hops = self._operands(x, ppmi_edge_index, weight, propagation)
        return ppmi.matmul(project(self.lin, features), self.bias, hops)  # P̂ (X W) + b


@fusible
class TiedPPMIConv(PPMIConv):
    """A ``PPMIConv`` that runs the weights of another layer.

    It has no parameters of its own, so it adds no state key, and no way of loading, moving or
    replacing those weights can untie them.
    """

    def __init__(self, source: Module) -> None:
        MessagePassing.__init__(self, aggr="add")
        self.explain = False  # An explainer's mask is for the ordinary edges.
        self.tie(source)

    def tie(self, source: Any) -> None:
        self.__dict__["source"] = source  # Plain assignment would make it a submodule.
        self.in_channels, self.out_channels = source.in_channels, source.out_channels

    @property
    def lin(self) -> Any:
        return self.source.lin

    @property
    def bias(self) -> Any:
        return self.source.bias
