"""The outputs of each kind of model for the nodes of a pass."""

from functools import partial, singledispatch
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module

from pyg_dualgcn._backend.ops.edges import read_edges
from pyg_dualgcn._backend.ops.graph import local_rule
from pyg_dualgcn._backend.ops.matrix import Features
from pyg_dualgcn._backend.ops.prepared import Graph
from pyg_dualgcn.nn.calling import convolve
from pyg_dualgcn.nn.conv import GCNConv
from pyg_dualgcn.nn.dualgcn import DualGCN
from pyg_dualgcn.nn.hooks import is_plain_sum
from pyg_dualgcn.nn.linear import project
from pyg_dualgcn.serving.passes import Pass, Propagator, WithNeighbors
from pyg_dualgcn.training.candidates.columns import UNDIRECTED, ColumnModel, neighbor_mean
from pyg_dualgcn.training.candidates.constant import ConstantModel
from pyg_dualgcn.training.candidates.network import NetworkPredictor
from pyg_dualgcn.training.candidates.propagation import PropagationModel
from pyg_dualgcn.training.network.input_steps import KnownLabels, NodeTable


@singledispatch
def outputs(predictor: object, nodes: Pass) -> Tensor:
    raise TypeError(f"Scorer cannot serve a {type(predictor).__name__}. Use predict")


@outputs.register
def _constant(model: ConstantModel, nodes: Pass) -> Tensor:
    return torch.tensor(model.row).repeat(nodes.size, 1)


@outputs.register
def _label_propagation(model: PropagationModel, nodes: Pass) -> Tensor:
    graph = Propagator(nodes, nodes.operator(local_rule(True, model.loop_weight)))
    labels = partial(model.labels, nodes.graph.nodes)
    prior = nodes.kept(lambda: model.prior(labels()))
    return model.spread(graph, nodes.own_rows(labels, torch.nan), prior)


@outputs.register
def _on_columns(model: ColumnModel, nodes: Pass) -> Tensor:
    columns = model.columns
    x, graph, others = nodes.features(columns.scaling), None, []
    if columns.hops:
        mean, degree = neighbor_mean(nodes.operator(UNDIRECTED))
        graph, others = Propagator(nodes, mean), [degree]
    if columns.edges is not None:
        others.append(columns.edges(nodes.graph, WithNeighbors(nodes, x))[: nodes.size])
    return model.rows_to_outputs(columns.table(x, graph, *others), torch.arange(nodes.size))


@outputs.register
def _network(predictor: NetworkPredictor, nodes: Pass) -> Tensor:
    model, trunk = predictor.model, predictor.model.trunk
    x = nodes.features(model.scaling)
    first, later = (None, None) if model.hops is None else (model.hops[0], 0)
    layers = [
        partial(_layer, model, nodes, conv, later if depth else first)
        for depth, conv in enumerate(model.convs)
    ]
    if trunk is None:
        return model.run_layers(x, {0: list(layers)})[0]
    h = project(trunk.encoder, x)
    for step in model.input_steps():
        h = h + step(_step_columns(step, nodes, x), 0.0)
    for block, layer in zip(trunk.blocks, layers, strict=True):
        h = block(h, layer, 0.0)
    return project(trunk.head, trunk.norm(h))


def _step_columns(step: Any, nodes: Pass, x: Features) -> Tensor:
    if not isinstance(step, NodeTable):
        columns: Tensor = step.columns(nodes.graph, WithNeighbors(nodes, x))
        return columns[: nodes.size]
    table = partial(step.columns, nodes.graph, x)
    if isinstance(step, KnownLabels):
        return nodes.own_rows(table, 0.0)
    return nodes.inherited(nodes.kept(table))


def _layer(model: DualGCN, nodes: Pass, conv: Module, hops: int | None, x: Features) -> Tensor:
    if type(conv) is not GCNConv or not is_plain_sum(conv):
        graph = Graph(*nodes.graph.tensors(), hops=hops, undirected=model.undirected)
        state = WithNeighbors(nodes, x).to_dense()
        out = convolve(conv, graph, state)
        nodes.kept(lambda: _check_local(conv, graph, state, out))
        return out[: nodes.size]
    if hops == 0:
        return project(conv.lin, x) + (0 if conv.bias is None else conv.bias)
    rule = conv._normalization  # noqa: SLF001
    loop_weight = rule.loop_weight * model.loop_weight
    operator = nodes.operator(rule._replace(loop_weight=loop_weight, undirected=model.undirected))
    return Propagator(nodes, operator).matmul(project(conv.lin, x), conv.bias, hops)


def _check_local(conv: Module, graph: Graph, x: Tensor, out: Tensor) -> None:
    """A layer from elsewhere is shown a new node's edges alone, which must be all that it reads."""
    index, weight = read_edges(*graph.tensors(), len(x))
    node = index[1].bincount(minlength=1).argmax()
    kept = (index == node).any(0)
    weight = None if weight is None else weight[kept]
    near = Graph(index[:, kept], weight, hops=graph.hops, undirected=graph.undirected)
    if not torch.allclose(convolve(conv, near, x)[node], out[node], 1e-3, 1e-4):
        raise ValueError(
            f"Scorer cannot serve {type(conv).__name__}, which reads beyond a node's own edges. "
            f"Use predict on the whole graph"
        )
