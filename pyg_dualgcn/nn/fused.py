"""The kernels that stand in for a layer, a plain stack or residual blocks, where ``can_fuse``
allows. Each is tested against the modules' own ``forward``."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch.nn.functional as F
from torch import Tensor
from torch.nn import ReLU

from pyg_dualgcn._backend.ops import dense
from pyg_dualgcn._backend.ops.backend import has_kernels
from pyg_dualgcn._backend.ops.block import BlocksPlan, Weights, by_block, run_blocks
from pyg_dualgcn._backend.ops.dropout import drop_entries, drop_rows, dropout
from pyg_dualgcn._backend.ops.graph import Normalization
from pyg_dualgcn._backend.ops.matrix import Features, KernelMatrix, Matrix
from pyg_dualgcn._backend.ops.prepared import Graph
from pyg_dualgcn._backend.ops.stack import StackPlan, run_stack, suits_features
from pyg_dualgcn.nn.hooks import can_fuse
from pyg_dualgcn.nn.linear import project


class DropoutRates(NamedTuple):
    entries: float = 0.0  # Of the features,
    rows: float = 0.0  # their whole rows,
    hidden: float = 0.0  # and the hidden units.


class Branch(NamedTuple):
    convs: Sequence[Any]
    graphs: Sequence[Graph]  # One for each layer.


def fused_layer(
    conv: Any, graph: Graph, x: Features, rule: Normalization, num_targets: int
) -> Tensor:
    """``Â (X W) + b`` as one sparse product, on any device."""
    adjacency, lin, hops = (
        graph.operator(rule, num_targets, x.device, x.dtype),
        conv.lin,
        graph.hops,
    )
    has_fewer_targets = adjacency.shape[0] < adjacency.shape[1] and hops is None
    if has_fewer_targets and isinstance(x, Tensor) and can_fuse(lin) and lin.bias is None:
        x, hops = adjacency.matmul(x), 0  # So that fewer rows meet the weights.
    return adjacency.matmul(project(lin, x), conv.bias, hops)


def fused_stack(
    x: Features, branches: Sequence[Branch], rates: DropoutRates, act: Any, norms: Any
) -> list[Tensor] | None:
    """What ``DualGCN.run_layers`` would give, or None."""
    (convs, graphs), *others = branches
    if norms or type(act) is not ReLU or not can_fuse(act):
        return None
    if not suits_features(x) or graphs[0].later or (graphs[0].is_trimmed and isinstance(x, Tensor)):
        return None
    for layers, _ in branches:
        if not can_fuse(*layers) or len(set(map(_rule, layers))) > 1:
            return None
    parameters = []
    for depth, conv in enumerate(convs):
        is_shared = all(getattr(twins[depth], "source", None) is conv for twins, _ in others)
        if not is_shared or (lin := conv.lin).bias is not None:
            return None
        parameters += [lin.weight, conv.bias]
    products = [(_operator(layers[0], each[0], x), each[0].hops) for layers, each in branches]

    def formula(*tensors: Any) -> list[Tensor]:
        views, outputs = [drop_entries(x, rates.entries) for _ in branches], []
        for view, (operator, _), (_, each) in zip(views, products, branches, strict=True):
            h = _layer(operator, each[0].hops, tensors[0], tensors[1], drop_rows(view, rates.rows))
            for graph, weight, bias in zip(each[1:], tensors[2::2], tensors[3::2], strict=True):
                h = _layer(operator, graph.hops, weight, bias, dropout(h, rates.hidden, relu=True))
            outputs.append(h)
        return outputs

    return run_stack(StackPlan(x, products, graphs[-1].hops is None, *rates, formula), parameters)


def fused_blocks(blocks: Any, branch: Branch, h: Tensor, rate: float) -> Tensor | None:
    """What the ``ResidualBlock`` modules around the branch's layers would give, or None."""
    graph = branch.graphs[0]
    if graph.later or graph.is_trimmed or not has_kernels(h.device, h.dtype):
        return None
    weights, kinds = [], set()
    for block, conv in zip(blocks, branch.convs, strict=True):
        if not (can_fuse(block, conv) and can_fuse(block.norm, block.own, block.out)):
            return None
        norm, own, lin, out = block.norm, block.own, conv.lin, block.out
        if own.bias is not None or lin.bias is not None:
            return None
        matrices = own.weight, lin.weight, out.weight
        weights.append(Weights(*matrices, norm.weight, norm.bias, conv.bias, out.bias))
        kinds |= {(_rule(conv), norm.eps, each.shape, each.dtype) for each in matrices}
    is_alike = len(kinds) == 1 and lin.weight.size(0) == h.size(1)
    if not (is_alike and dense.suits(h, lin.weight)):
        return None
    operator = _operator(conv, graph, h)
    if not isinstance(operator, KernelMatrix):
        return None

    def formula(h: Tensor, *tensors: Any) -> Tensor:
        for w in by_block(tensors):
            z = F.layer_norm(h, w.norm.shape, w.norm, w.norm_bias, norm.eps)
            units = F.linear(z, w.own) + _layer(operator, None, w.neighbor, w.bias, z)
            h = h + F.linear(dropout(units, rate, relu=True), w.out, w.out_bias)
        return h

    return run_blocks(h, weights, BlocksPlan(operator, rate, norm.eps, formula))


def _rule(conv: Any) -> Any:
    return conv._normalization  # noqa: SLF001


def _operator(conv: Any, graph: Graph, x: Features) -> Matrix:
    return graph.operator(_rule(conv), x.shape[0], x.device, x.dtype)


def _layer(
    operator: Matrix, hops: int | None, weight: Tensor, bias: Tensor | None, x: Features
) -> Tensor:
    """For the derivatives that the kernels lack, which autograd takes from this."""
    return operator.matmul(x.matmul(weight.t()), bias, hops)
