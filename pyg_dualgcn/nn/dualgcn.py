"""The DualGCN model."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module, ModuleList
from torch_geometric.data import Data
from torch_geometric.nn.inits import reset

from pyg_dualgcn._backend.arguments import check_float, check_hops, check_int, check_rate
from pyg_dualgcn._backend.ops.cache import TensorCache
from pyg_dualgcn._backend.ops.edges import Adjacency
from pyg_dualgcn._backend.ops.features import as_tensor
from pyg_dualgcn._backend.ops.matrix import Features
from pyg_dualgcn._backend.ops.memory import check_model
from pyg_dualgcn._backend.ops.prepared import Graph
from pyg_dualgcn.nn.base import NormalizedConv
from pyg_dualgcn.nn.calling import convolve
from pyg_dualgcn.nn.conv import GCNConv, TiedPPMIConv
from pyg_dualgcn.nn.fused import fused_stack
from pyg_dualgcn.nn.output import DualOutput
from pyg_dualgcn.nn.reading import first_width, read_arguments, read_local
from pyg_dualgcn.nn.residual import ResidualTrunk
from pyg_dualgcn.nn.stacks import Branch, DropoutRates, plain_stack
from pyg_dualgcn.transforms.features.scaling import FeatureScaling, allow_new_buffers


class DualGCN(torch.nn.Module):
    r"""The model of `"Dual Graph Convolutional Networks for Graph-Based Semi-Supervised
    Classification" <https://doi.org/10.1145/3178876.3186116>`_.

    Two branches run the same weights: a stack of :class:`GCNConv` over the graph, and a stack of
    :class:`PPMIConv` over its PPMI graph.

    Args:
        in_channels: The number of features, or ``-1`` to infer it from the first input.
        hidden_channels: The width of each hidden layer.
        out_channels: The number of classes, labels or targets.
        num_layers: The number of graph layers.
        dropout: The dropout rate before every layer.
        input_dropout: The rate before the first layer, if it differs.
        node_dropout: The rate at which a node's whole feature row is dropped.
        hops: A pair ``(local, ppmi)``. The first layer then averages that many hops of each
            graph, hop 0 included, and later layers do not propagate.
        row_norm: Scale each feature row to ``"l1"`` or ``"l2"`` norm 1.
        undirected: Run the local branch over :math:`(A + A^\top) / 2`.
        bias: Give the layers a bias.
        conv: Makes each layer from ``(in_channels, out_channels)``, as PyG's ``SAGEConv`` does.
            Both branches then call what it returns. A layer with an ``edge_weight`` argument, or
            with ``edge_dim=1``, gets each graph's raw weights.
        residual: Put each graph layer in a normalised residual block that weighs a node and its
            neighbours apart, between a linear encoder and a linear head.
        loop_weight: The weight of the loop that the local branch adds to each node.

    Attributes:
        convs: The local branch's layers, which hold the weights.
        ppmi_convs: The global branch's layers. Empty if ``conv`` is given.
        metadata: JSON values that :func:`save` keeps. :func:`fit` puts the ``recipe`` there, and
            the ``class_names`` and ``columns`` of data from :func:`read_graph`.
    """

    trunk: ResidualTrunk | None
    # A regression model from `fit` computes standardised outputs. The centre has two rows that
    # add up to it, as one float32 would round away all of a target like 1e9 ± 1.
    target_centre: Tensor | None
    target_spread: Tensor | None
    fitted_loop_weight: Tensor | None  # So that a state_dict carries what `fit` chose.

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
        conv: Callable[[int, int], Module] | None = None,
        residual: bool = False,
        loop_weight: float = 1.0,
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
        self.fitted: Any = None  # The rest of the pipeline that `fit` made, which it alone reads.
        self.scaling = FeatureScaling(row_norm)
        self.loop_weight = check_float("loop_weight", loop_weight, positive=True)
        self.residual, self.trunk = residual, None
        first = max(check_int("in_channels", in_channels, -1), 0)
        last = check_int("out_channels", out_channels)
        check_model((first, self.hidden_channels, last), self.num_layers, residual)
        if residual:
            self.trunk = ResidualTrunk(
                (in_channels, hidden_channels, out_channels), num_layers, bias
            )
            widths = [hidden_channels] * (num_layers + 1)
        else:
            widths = [in_channels, *[hidden_channels] * (num_layers - 1), out_channels]
        self.convs = _make_layers(widths, bias, conv)
        self.ppmi_convs = ModuleList(map(TiedPPMIConv, self.convs) if conv is None else [])
        self._add_fitted_buffers()
        is_gcn = all(isinstance(each, NormalizedConv) for each in self.convs)
        if hops is not None and (residual or not is_gcn):
            raise ValueError("'hops' is for a plain stack of GCNConv layers. Use hops=None")

    def reset_parameters(self) -> None:
        """Draw new weights."""
        reset(self.convs)
        reset(self.trunk)

    def forward(
        self,
        x: Tensor | Data,
        edge_index: Adjacency | None = None,
        ppmi_edge_index: Adjacency | None = None,
        ppmi_edge_weight: Tensor | None = None,
        edge_weight: Tensor | None = None,
        edge_attr: Tensor | None = None,
    ) -> DualOutput:
        """The logits of both branches, from ``Data`` or from its tensors.

        Only the ``Data`` form can check that the PPMI edges still belong to the graph.
        ``edge_attr`` is for a model that :func:`fit` trained to read it.
        """
        features, graphs = read_arguments(
            self, x, edge_index, ppmi_edge_index, ppmi_edge_weight, edge_weight, edge_attr
        )
        return DualOutput(*map(self.in_target_units, self.branches(features, graphs)))

    def branches(
        self,
        x: Features,
        graphs: Sequence[Graph],
        extras: Sequence[Tensor] | None = None,
        hidden: bool = False,
    ) -> list[Tensor]:
        """The local branch over the first graph, and the global one over the second if there is
        one. Training and prediction come in here, with scaled features and prepared graphs.

        :meta private:
        """
        rates, stacks = self._dropout_rates(), self._stacks()[: len(graphs)]
        if hidden and self.trunk is None:
            stacks = [convs[:-1] for convs in stacks]
        branches = [
            Branch(convs, self._layer_graphs(graph, len(convs)))
            for convs, graph in zip(stacks, graphs, strict=True)
        ]
        if self.trunk is None:
            outputs = fused_stack(x, branches, rates)
            if outputs is None:
                layers = [
                    [partial(convolve, conv, graph) for conv, graph in zip(*branch, strict=True)]
                    for branch in branches
                ]
                outputs = plain_stack(x, layers, rates)
            return [h.relu() for h in outputs] if hidden else outputs
        if extras is None:
            extras = self.extra_inputs(graphs[0], x)
        outputs = [self.trunk(x, extras, branch, rates) for branch in branches]
        return outputs if hidden else [self.trunk.head(h) for h in outputs]

    def embed(
        self,
        x: Tensor | Data,
        edge_index: Adjacency | None = None,
        ppmi_edge_index: Adjacency | None = None,
        ppmi_edge_weight: Tensor | None = None,
        edge_weight: Tensor | None = None,
        edge_attr: Tensor | None = None,
    ) -> DualOutput:
        """The last hidden layer of both branches, from the arguments of :meth:`forward`."""
        features, graphs = read_arguments(
            self, x, edge_index, ppmi_edge_index, ppmi_edge_weight, edge_weight, edge_attr
        )
        if self.num_layers > 1 or self.residual:
            return DualOutput(*self.branches(features, graphs, hidden=True))
        if self.scaling.table is None:
            raise ValueError("A model with num_layers=1 has no hidden layer. Use num_layers=2")
        vectors = as_tensor(features)  # A linear model from `fit`, on the PPMI embedding.
        return DualOutput(vectors, vectors)

    def local_branch(self) -> "LocalBranch":
        """A module with the same parameters that maps ``(x, edge_index, edge_weight=None)`` to
        the local logits. It needs no PPMI graph: use it to predict, export and explain."""
        return LocalBranch(self)

    def input_steps(self) -> list[Any]:
        """What a residual model from ``fit`` reads beside the features.

        :meta private:
        """
        return [] if self.trunk is None else list(self.trunk.inputs)

    def extra_inputs(self, graph: Graph, x: Features) -> list[Tensor]:
        """Each of those steps' columns, given the scaled features.

        :meta private:
        """
        return [step.columns(graph, x) for step in self.input_steps()]

    def in_target_units(self, outputs: Tensor) -> Tensor:
        """From what ``branches`` returns to what the user reads.

        :meta private:
        """
        if self.target_centre is None or self.target_spread is None:
            return outputs
        centre = self.target_centre.to(outputs.device)
        return outputs * self.target_spread.to(outputs.device) + centre[1] + centre[0]

    def arguments(self) -> dict[str, Any]:
        """What builds this model again, apart from ``conv``, as JSON values.

        :meta private:
        """
        names = ["hidden_channels", "out_channels", "num_layers", "hops", "undirected"]
        names += ["dropout", "input_dropout", "node_dropout", "residual", "loop_weight"]
        return {name: getattr(self, name) for name in names} | {
            "in_channels": first_width(self),
            "row_norm": self.scaling.row_norm,
            "bias": not self.ppmi_convs or self.convs[0].bias is not None,
        }

    def parameter_groups(self, weight_decay: float, all_layers: bool) -> list[dict[str, Any]]:
        """For an optimiser. The GCN paper penalises only the first weight matrix.

        :meta private:
        """
        if all_layers:
            return [{"params": list(self.parameters()), "weight_decay": weight_decay}]
        first = next(parameter for parameter in self.parameters() if parameter.dim() == 2)
        rest = [parameter for parameter in self.parameters() if parameter is not first]
        return [{"params": [first], "weight_decay": weight_decay}, {"params": rest}]

    def _stacks(self) -> list[list[Module]]:
        """Each branch's layers. The global one follows if a local layer has been replaced."""
        local, ppmi = list(self.convs), list(self.convs)
        for depth, (conv, twin) in enumerate(zip(local, self.ppmi_convs, strict=False)):
            if isinstance(conv, NormalizedConv):
                if isinstance(twin, TiedPPMIConv) and twin.source is not conv:
                    twin.tie(conv)
                ppmi[depth] = twin
        return [local, ppmi]

    def _layer_graphs(self, graph: Graph, num_layers: int) -> list[Graph]:
        """Each layer's graph. After a first layer that averages hops, no other propagates."""
        later = graph if self.hops is None else replace(graph, hops=0)
        return [graph, *(graph.later or [later] * (num_layers - 1))]

    def _dropout_rates(self) -> DropoutRates:
        if not self.training:
            return DropoutRates()
        input_dropout = self.dropout if self.input_dropout is None else self.input_dropout
        return DropoutRates(input_dropout, self.node_dropout, self.dropout)

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)  # type: ignore[no-untyped-call]
        if not hasattr(self, "ppmi_convs"):  # Pickled by version 0.1.
            self.ppmi_convs = ModuleList(map(TiedPPMIConv, self.convs)).train(self.training)
            self.residual, self.trunk, self.loop_weight = False, None, 1.0
            self._add_fitted_buffers()

    def _add_fitted_buffers(self) -> None:
        for name in ("target_centre", "target_spread", "fitted_loop_weight"):
            self.register_buffer(name, None)
        allow_new_buffers(self)
        self.register_load_state_dict_post_hook(_adopt_loop_weight)  # type: ignore[no-untyped-call]


def _adopt_loop_weight(model: DualGCN, _: object) -> None:
    if model.fitted_loop_weight is not None:
        model.loop_weight = float(model.fitted_loop_weight)


def _make_layers(
    widths: list[int], bias: bool, conv: Callable[[int, int], Module] | None
) -> ModuleList:
    if conv is None:
        return ModuleList(GCNConv(*pair, bias=bias) for pair in pairwise(widths))
    if isinstance(conv, Module) or not callable(conv):
        raise TypeError(
            f"'conv' must make a layer from (in_channels, out_channels), as the class SAGEConv "
            f"does (got {conv!r})"
        )
    if not bias:
        raise ValueError("'bias' does not reach 'conv'. Use conv=partial(Layer, bias=False)")
    return ModuleList(conv(*pair) for pair in pairwise(widths))


class LocalBranch(torch.nn.Module):
    """What :meth:`DualGCN.local_branch` returns."""

    def __init__(self, model: DualGCN) -> None:
        super().__init__()
        self.model = model
        self.training = model.training

    def forward(
        self,
        x: Tensor,
        edge_index: Adjacency,
        edge_weight: Tensor | None = None,
        edge_attr: Tensor | None = None,
    ) -> Tensor:
        model, cache = self.model, TensorCache(self.model.training)
        features, graph = read_local(model, x, edge_index, edge_weight, edge_attr, cache)
        return model.in_target_units(model.branches(features, [graph])[0])

    def named_modules(self, *args: Any, **kwargs: Any) -> Iterator[tuple[str, Module]]:
        """Without the global branch's layers: PyG's explainers expect each listed layer to run."""
        for name, module in super().named_modules(*args, **kwargs):
            if "ppmi_convs" not in name.split("."):
                yield name, module
