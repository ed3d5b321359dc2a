"""The DualGCN model."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module, ModuleList
from torch_geometric.data import Data
from torch_geometric.nn.inits import reset
from torch_geometric.nn.resolver import activation_resolver, normalization_resolver

from pyg_dualgcn._backend.arguments import check_float, check_hops, check_int, check_rate
from pyg_dualgcn._backend.ops.dropout import drop_entries, drop_rows, dropout
from pyg_dualgcn._backend.ops.edges import Adjacency
from pyg_dualgcn._backend.ops.features import as_tensor
from pyg_dualgcn._backend.ops.graph import PPMI
from pyg_dualgcn._backend.ops.matrix import Features
from pyg_dualgcn._backend.ops.memory import check_model
from pyg_dualgcn._backend.ops.prepared import Graph
from pyg_dualgcn.nn.calling import Layer, OverBatches, layers_of, normalize
from pyg_dualgcn.nn.conv import GCNConv, NormalizedConv, TiedPPMIConv
from pyg_dualgcn.nn.fused import Branch, DropoutRates, fused_stack
from pyg_dualgcn.nn.last_call import LastCall
from pyg_dualgcn.nn.losses import consistency
from pyg_dualgcn.nn.output import DualOutput
from pyg_dualgcn.nn.reading import first_width, ppmi_graph, read_arguments, read_data
from pyg_dualgcn.nn.residual import ResidualTrunk
from pyg_dualgcn.transforms.features.scaling import FeatureScaling
from pyg_dualgcn.transforms.fitted import allow_new_buffers
from pyg_dualgcn.transforms.ppmi.transform import PPMITransform


class DualGCN(torch.nn.Module):
    r"""The model of `"Dual Graph Convolutional Networks for Graph-Based Semi-Supervised
    Classification" <https://doi.org/10.1145/3178876.3186116>`_.

    Two branches run the same weights: a stack of :class:`GCNConv` over the graph, and a stack of
    :class:`PPMIConv` over its PPMI graph. Call it as any PyG model, and add their disagreement to
    the loss::

        out = model(x, edge_index)
        loss = F.cross_entropy(out[mask], y[mask]) + ramp_up(epoch) * model.consistency_loss()

    Args:
        in_channels: The number of features, or ``-1`` to infer it from the first input.
        hidden_channels: The width of each hidden layer.
        out_channels: The number of classes, labels or targets. It comes before ``num_layers``,
            where PyG's ``GCN`` has the reverse.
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
        ppmi: The settings of the PPMI graph that the model builds when it is given none: a
            :class:`PPMITransform`, or its arguments.
        act: The activation, or its name. This and the next four are those of PyG's ``BasicGNN``.
        act_first: Apply it before the norm.
        act_kwargs: Its arguments.
        norm: The norm between layers, or its name. Running statistics follow the local branch.
        norm_kwargs: Its arguments.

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
        ppmi: PPMITransform | dict[str, Any] | None = None,
        act: str | Callable[[Tensor], Tensor] | None = "relu",
        act_first: bool = False,
        act_kwargs: dict[str, Any] | None = None,
        norm: str | Module | None = None,
        norm_kwargs: dict[str, Any] | None = None,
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
        self.fitted: Any = None  # The rest of the pipeline that `fit` made.
        self.takes_edge_attr = False  # Validation may keep a model that ignores it.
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
        is_gcn = all(isinstance(each, NormalizedConv) for each in self.convs)
        if hops is not None and (residual or not is_gcn):
            raise ValueError("'hops' is for a plain stack of GCNConv layers. Use hops=None")

        self.ppmi = PPMITransform(**(ppmi or {})) if isinstance(ppmi, dict | None) else ppmi
        if not isinstance(self.ppmi, PPMITransform):
            raise TypeError(f"'ppmi' must be a PPMITransform (got {ppmi!r})")
        self.act, self.act_first = activation_resolver(act, **(act_kwargs or {})), act_first
        self.norms = _make_norms(norm, norm_kwargs or {}, widths[1:-1])
        self._between = {"act": act, "act_first": act_first, "act_kwargs": act_kwargs}
        self._between |= {"norm": norm, "norm_kwargs": norm_kwargs}
        if residual and (act != "relu" or norm is not None):
            raise ValueError(
                "A residual block has its own ReLU and norm. Leave out 'act' and 'norm'"
            )

        allow_new_buffers(self, "target_centre", "target_spread", "fitted_loop_weight")
        self.register_load_state_dict_post_hook(_adopt_loop_weight)  # type: ignore[no-untyped-call]
        self._last_call = LastCall()

    def reset_parameters(self) -> None:
        """Draw new weights."""
        for module in (self.convs, self.trunk, self.act, self.norms):
            reset(module)

    def forward(
        self,
        x: Tensor | Data,
        edge_index: Adjacency | None = None,
        ppmi_edge_index: Adjacency | None = None,
        ppmi_edge_weight: Tensor | None = None,
        edge_weight: Tensor | None = None,
        edge_attr: Tensor | None = None,
        batch: Tensor | None = None,
    ) -> Any:
        """The logits. There are three ways to ask:

        - ``model(x, edge_index, edge_weight=None, batch=None)`` gives the local branch's, as a
          tensor. With ``batch``, each graph has its own PPMI in :meth:`consistency_loss`.
        - ``model(data)`` gives both branches', as a :class:`DualOutput`.
        - ``model(x, edge_index, ppmi_edge_index, ppmi_edge_weight)`` does so from tensors.

        ``edge_attr`` is for a model that :func:`fit` trained to read it.
        """
        inputs = read_arguments(
            self, x, edge_index, ppmi_edge_index, ppmi_edge_weight, edge_weight, edge_attr, batch
        )
        local, *ppmi = self.branches(*inputs)
        self._last_call.keep(inputs, local, self.training)
        if ppmi:
            return DualOutput(self.in_target_units(local), self.in_target_units(ppmi[0]))
        return self.in_target_units(local)

    def run_layers(
        self, x: Features, stacks: dict[int, list[Layer]], batch: Tensor | None = None
    ) -> list[Tensor]:
        """The papers' network, for each branch in ``stacks``. Branch 0 is equation 7 over the
        graph, and branch 1 equation 10 over PPMI. Each draws its own dropout masks.

        :meta private:
        """
        rates, outputs = self._dropout_rates(), []
        views = {branch: drop_entries(x, rates.entries) for branch in stacks}
        for branch, (first, *later) in stacks.items():
            h = first(drop_rows(views[branch], rates.rows))
            for depth, layer in enumerate(later):
                h = self._activate(h, depth, branch, batch)
                h = layer(dropout(h, rates.hidden))
            outputs.append(h)
        return outputs

    def consistency_loss(self, task: str | None = None) -> Tensor:
        r"""How far the branches disagree on the last call, by equation 12 of the paper:

        .. math::
            \frac{1}{N} \sum_i \lVert \hat{Z}^\text{local}_i - \hat{Z}^\text{ppmi}_i \rVert^2,

        where :math:`\hat{Z}` is a branch's softmax. Only now does the global branch run. Its PPMI
        graph is built once, and again if the edges change.

        Args:
            task: As for :func:`dual_loss`. By default the outputs are classes, and a single
                output is one label's logit.
        """
        x, graph, local = self._last_call.recall(self.training)
        output = self.branches(x, [graph, ppmi_graph(self, graph, len(local))], local=local)
        default = "multilabel" if self.out_channels == 1 else "classification"
        return consistency(DualOutput(*output), task or self.metadata.get("task", default))

    def branches(
        self,
        x: Features,
        graphs: Sequence[Graph],
        extras: Sequence[Tensor] | None = None,
        hidden: bool = False,
        local: Tensor | None = None,
    ) -> list[Tensor]:
        """The local branch over the first graph, unless its output is given, and the global one
        over the second if there is one. The features are scaled, and the graphs prepared.

        :meta private:
        """
        outputs, batch = [] if local is None else [local], graphs[0].batch
        rates, depth = self._dropout_rates(), len(self.convs) - int(hidden and self.trunk is None)
        stacks, branches = self._stacks(), {}
        for number in range(len(outputs), len(graphs)):
            layer_graphs = self._layer_graphs(graphs[number], depth)
            branches[number] = Branch(stacks[number][:depth], layer_graphs)
        if self.trunk is not None:
            extras = self.extra_inputs(graphs[0], x) if extras is None else extras
            states = [self.trunk(x, extras, branch, rates) for branch in branches.values()]
            outputs += states if hidden else [self.trunk.head(h) for h in states]
        elif fused := fused_stack(x, list(branches.values()), rates, self.act, self.norms):
            outputs += fused
        else:
            outputs += self.run_layers(x, {n: layers_of(b) for n, b in branches.items()}, batch)
        if hidden and self.trunk is None:
            return [self._activate(h, depth - 1, n, batch) for n, h in enumerate(outputs)]
        if len(outputs) == 2 and not (hidden or graphs[1].normalized):
            # A node with no PPMI entry has no second view, and must not be pulled towards none.
            operator = graphs[1].operator(PPMI, x.shape[0], x.device, x.dtype)
            if (alone := operator.empty_rows()) is not None:
                outputs[1] = torch.where(alone, outputs[0], outputs[1])
        return outputs

    def embed(self, *args: Any, **kwargs: Any) -> DualOutput:
        """The last hidden layer of both branches, from the arguments of :meth:`forward`."""
        features, graphs = read_arguments(self, *args, **kwargs)
        if self.num_layers > 1 or self.residual:
            if len(graphs) == 1:
                graphs.append(ppmi_graph(self, graphs[0], features.shape[0]))
            return DualOutput(*self.branches(features, graphs, hidden=True))
        if self.scaling.table is None:
            raise ValueError("A model with num_layers=1 has no hidden layer. Use num_layers=2")
        vectors = as_tensor(features)  # A linear model from `fit`, on the PPMI embedding.
        return DualOutput(vectors, vectors)

    @torch.no_grad()
    def inference(
        self,
        loader: Any,
        device: str | torch.device | None = None,
        embedding_device: str | torch.device = "cpu",
        progress_bar: bool = False,
    ) -> Tensor:
        """The local logits of all nodes of ``loader.data``, layer by layer, in evaluation mode.

        :class:`GCNConv` holds no message for each edge, and needs the whole graph's degrees, so
        it takes all nodes at once on ``embedding_device``. Other layers take the loader's batches.

        Args:
            loader: A ``NeighborLoader`` over all nodes, with ``num_neighbors=[-1]``.
            device: Where the batches go. By default, to the weights.
            embedding_device: Where each layer's output is kept.
            progress_bar: Show one over the batches.
        """
        data, twin = copy.copy(loader.data).to(embedding_device), copy.deepcopy(self)
        twin.to(embedding_device)
        for depth, conv in enumerate(twin.convs):
            if not isinstance(conv, NormalizedConv):
                if self.undirected:
                    raise ValueError(
                        "A loader's batches hold only the edges into a node. Apply ToUndirected to "
                        "its data, and set model.undirected = False"
                    )
                conv.to(device or next(self.parameters()).device)
                twin.convs[depth] = OverBatches(conv, loader, progress_bar)
        return twin.in_target_units(twin.branches(*read_data(twin.eval(), data))[0])

    def local_branch(self) -> "LocalBranch":
        """A module with the same parameters that maps ``(x, edge_index, edge_weight=None)`` to
        the local logits, and so a plain GCN. It keeps nothing for :meth:`consistency_loss`."""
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
        if not all(isinstance(self._between[name], str | None) for name in ("act", "norm")):
            raise ValueError(
                "A file holds no code. Give 'act' and 'norm' by name, as in act='elu', or use "
                "torch.save(model.state_dict())"
            )
        return (
            {name: getattr(self, name) for name in names}
            | self._between
            | {
                "in_channels": first_width(self),
                "row_norm": self.scaling.row_norm,
                "ppmi": self.ppmi.options.changes(),
                "bias": not self.ppmi_convs or self.convs[0].bias is not None,
            }
        )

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

    def _activate(self, h: Tensor, depth: int, branch: int, batch: Tensor | None) -> Tensor:
        """What follows layer ``depth``."""
        if self.act is not None and self.act_first:
            h = self.act(h)
        if self.norms:  # The local branch predicts, so it alone updates running statistics.
            h = normalize(self.norms[depth], h, batch, updates=branch == 0)
        return h if self.act is None or self.act_first else self.act(h)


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


def _make_norms(
    norm: str | Module | None, arguments: dict[str, Any], widths: list[int]
) -> ModuleList:
    if norm is None:
        return ModuleList()
    return ModuleList(copy.deepcopy(normalization_resolver(norm, w, **arguments)) for w in widths)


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
        inputs = read_arguments(self.model, x, edge_index, None, None, edge_weight, edge_attr)
        return self.model.in_target_units(self.model.branches(*inputs)[0])
