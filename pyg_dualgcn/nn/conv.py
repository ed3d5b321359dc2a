"""The two graph convolutions."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import Parameter
from torch_geometric.nn import MessagePassing
from torch_geometric.nn.dense.linear import Linear

from pyg_dualgcn.arguments import check_int
from pyg_dualgcn.ops.edges import Adjacency
from pyg_dualgcn.ops.features import Features, check_features, prepare_features
from pyg_dualgcn.ops.graph import Normalization, graph_operator, message_edges
from pyg_dualgcn.ops.matrix import EdgeMatrix, average_hops


class NormalizedConv(MessagePassing):
    """``D^-½ A D^-½ X W + b``: what both convolutions share."""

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

    def _convolve(
        self, x: Tensor, adjacency: Adjacency, weight: Tensor | None, rule: Normalization
    ) -> Tensor:
        x = check_features(x, dims=None)
        self._check_input_matches(x)
        if x.dim() == 2 and self._is_plain_sum():
            graph = graph_operator(adjacency, weight, x.size(0), rule, x.device, x.dtype)
            return graph.matmul(self._project(prepare_features(x)), self.bias)
        edges = message_edges(adjacency, weight, x.shape[self.node_dim], rule, x.dtype)
        return self._pass_messages(edges, self._project(prepare_features(x)))

    def _check_width(self, x: Tensor) -> None:
        expected = getattr(self.lin, "in_channels", -1)
        if expected > 0 and x.size(-1) != expected:
            raise ValueError(
                f"'x' has {x.size(-1)} features but in_channels is {expected}. Build the model "
                f"with in_channels={x.size(-1)}, or -1 to infer it"
            )

    def _check_input_matches(self, x: Tensor) -> None:
        self._check_width(x)
        weight = getattr(self.lin, "weight", None)
        if isinstance(weight, Tensor) and (weight.dtype != x.dtype or weight.device != x.device):
            if weight.device == x.device and torch.is_autocast_enabled(x.device.type):
                return
            raise TypeError(
                f"'x' is {x.dtype} on {x.device} but the weights are {weight.dtype} on "
                f"{weight.device}. Convert one of them with .to()"
            )

    def _project(self, x: Features) -> Tensor:
        """``X W``, for dense or sparse ``X``."""
        lin = self.lin
        if isinstance(x, Tensor):
            dense: Tensor = lin(x)
            return dense
        if isinstance(getattr(lin, "weight", None), torch.nn.UninitializedParameter):
            lin(torch.empty(0, x.shape[1], dtype=lin.weight.dtype, device=lin.weight.device))
        if not self._is_bare():
            # Whoever wrapped or hooked the linear map expects it to be called.
            weight = next(lin.parameters())
            return self._project(x.to_dense().to(weight.dtype))
        out = x.matmul(lin.weight.t())
        device = out.device.type
        if out.dtype == torch.float32 and torch.is_autocast_enabled(device):
            return out.to(torch.get_autocast_dtype(device))
        return out

    def _is_bare(self) -> bool:
        """Whether calling ``lin`` does nothing but multiply by its weight."""
        lin = self.lin
        return type(lin) is Linear and not (lin._forward_hooks or lin._forward_pre_hooks)

    def _is_plain_sum(self) -> bool:
        """Whether one sparse product does all that ``propagate`` would."""
        kind = type(self)
        return (
            self.aggr in ("add", "sum")
            and self.node_dim in (0, -2)
            and not self.explain
            and kind.message is NormalizedConv.message
            and kind.aggregate is MessagePassing.aggregate
            and kind.update is MessagePassing.update
            and not (self._propagate_forward_pre_hooks or self._propagate_forward_hooks)
            and not (self._message_forward_pre_hooks or self._message_forward_hooks)
            and not (self._aggregate_forward_pre_hooks or self._aggregate_forward_hooks)
        )

    def _pass_messages(self, parts: list[EdgeMatrix], x: Tensor, hops: int | None = None) -> Tensor:
        """Propagate by PyG's own machinery, over the sum of ``parts``."""

        def step(h: Tensor) -> Tensor:
            outputs = []
            for edges in parts:
                ends = [edges.cols, edges.rows]
                edge_index = torch.stack(ends if self.flow == "source_to_target" else ends[::-1])
                # propagate_type: (x: Tensor, edge_weight: Tensor)
                outputs.append(
                    self.propagate(edge_index, x=h, edge_weight=edges.values.to(h.dtype))
                )
            out: Tensor = sum(outputs[1:], outputs[0])
            return out

        out = average_hops(step, x, hops)
        return out if self.bias is None else out + self.bias.to(out.dtype)


class GCNConv(NormalizedConv):
    r"""The graph convolution of `"Semi-Supervised Classification with Graph Convolutional
    Networks" <https://arxiv.org/abs/1609.02907>`_,

    .. math::
        X' = \tilde{D}^{-1/2} \tilde{A} \tilde{D}^{-1/2} X W + b,

    where :math:`\tilde{A} = A + I` and :math:`\tilde{D}` holds its degrees. A node that has a
    loop keeps that loop's weight. Arguments and state keys are those of PyG's ``GCNConv``.

    Args:
        in_channels: The size of each input row, or ``-1`` to infer it from the first input.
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
        ``[N, out_channels]``.
    """

    def __init__(
        self,
        in_channels: int,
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

    def forward(
        self, x: Tensor, edge_index: Adjacency, edge_weight: Tensor | None = None
    ) -> Tensor:
        loop_weight = 2.0 if self.improved else 1.0
        rule = Normalization(
            loop_weight if self.add_self_loops and self.normalize else 0.0,
            self.normalize,
            self.flow == "target_to_source",
        )
        return self._convolve(x, edge_index, edge_weight, rule)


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

    def forward(
        self, x: Tensor, ppmi_edge_index: Adjacency, ppmi_edge_weight: Tensor | None = None
    ) -> Tensor:
        rule = Normalization(reverse=self.flow == "target_to_source", prefix="ppmi_")
        return self._convolve(x, ppmi_edge_index, ppmi_edge_weight, rule)
