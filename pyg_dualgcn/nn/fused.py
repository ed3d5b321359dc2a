"""The kernels that stand in for a layer, a plain stack or residual blocks, where ``can_fuse``
allows. Each is tested against the modules' own ``forward``."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch.nn.functional as F
from torch import Tensor

from pyg_dualgcn._backend.ops import dense
from pyg_dualgcn._backend.ops.backend import has_kernels
from pyg_dualgcn._backend.ops.block import BlocksPlan, Weights, by_block, run_blocks
from pyg_dualgcn._backend.ops.dropout import dropout
from pyg_dualgcn._backend.ops.matrix import Features, KernelMatrix, Matrix
from pyg_dualgcn._backend.ops.prepared import Graph
from pyg_dualgcn._backend.ops.stack import StackPlan, run_stack, suits_features
from pyg_dualgcn.nn.hooks import can_fuse
from pyg_dualgcn.nn.linear import in_cheaper_order, project
from pyg_dualgcn.nn.stacks import Branch, DropoutRates, plain_stack


def fused_layer(conv: Any, graph: Graph, x: Features) -> Tensor:
    """One layer on a graph and features that are already prepared, on any device."""
    x, adjacency, hops = in_cheaper_order(conv.lin, x, _operator(conv, graph, x), graph.hops)
    return adjacency.matmul(project(conv.lin, x), conv.bias, hops)


def fused_stack(
    x: Features, branches: Sequence[Branch], rates: DropoutRates
) -> list[Tensor] | None:
    """What ``plain_stack`` would give, or None."""
    (convs, graphs), *others = branches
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
        stacks = [
            [
                partial(_layer, operator, graph.hops, weight, bias)
                for graph, weight, bias in zip(each, tensors[::2], tensors[1::2], strict=True)
            ]
            for (operator, _), (_, each) in zip(products, branches, strict=True)
        ]
        return plain_stack(x, stacks, rates)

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
