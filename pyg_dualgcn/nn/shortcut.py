"""When the fused kernels may stand in for the layers: only if nobody could tell."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch.nn.functional as F
from torch import Tensor

from pyg_dualgcn.nn.base import is_plain_sum
from pyg_dualgcn.nn.calling import is_plain_conv, is_unobserved
from pyg_dualgcn.nn.linear import is_bare
from pyg_dualgcn.nn.stacks import Branch, Noise, plain_stack
from pyg_dualgcn.ops import dense
from pyg_dualgcn.ops.block import BlockPlan, Weights, fused_block
from pyg_dualgcn.ops.dropout import dropout
from pyg_dualgcn.ops.fused import Plan, fused_branches, suits_features
from pyg_dualgcn.ops.matrix import Features, KernelMatrix, Matrix
from pyg_dualgcn.ops.prepared import Graph


def shortcut(x: Features, branches: Sequence[Branch], noise: Noise) -> list[Tensor] | None:
    """``plain_stack(x, branches, noise)``, or None."""
    firsts = [branch.graphs[0] for branch in branches]
    # On a trimmed graph, dense features are cheaper by `convolve`, which aggregates first.
    is_cheaper = isinstance(x, Tensor) and firsts[0].is_trimmed
    if not suits_features(x) or is_cheaper or firsts[0].later:
        return None
    parameters, operators, stacks = [], [], [branch.modules for branch in branches]
    for convs, graph in zip(stacks, firsts, strict=True):
        if not all(is_unobserved(conv) and is_plain_sum(conv) for conv in convs):
            return None
        rules = {conv._rule for conv in convs}  # noqa: SLF001
        if len(rules) > 1:
            return None
        operators.append(graph.operator(rules.pop(), x.shape[0], x.device, x.dtype))
    for conv, *others in zip(*stacks, strict=True):
        lin, bias = conv.lin, conv.bias
        is_shared = all(getattr(other, "source", None) is conv for other in others)
        if not (is_shared and is_bare(lin) and lin.bias is None):
            return None
        parameters += [lin.weight, bias]

    def formula(*tensors: Any) -> list[Tensor]:
        pairs = list(zip(tensors[::2], tensors[1::2], strict=True))
        rebuilt = [
            branch._replace(layers=[partial(_layer, operator, *pair) for pair in pairs])
            for branch, operator in zip(branches, operators, strict=True)
        ]
        return plain_stack(x, rebuilt, noise)

    graphs = [(each, graph.hops) for each, graph in zip(operators, firsts, strict=True)]
    propagates = branches[0].graphs[-1].hops is None
    return fused_branches(Plan(x, graphs, propagates, *noise, formula), parameters)


def block_shortcut(block: Any, conv: Any, h: Tensor, graph: Graph, rate: float) -> Tensor | None:
    """What a ``ResidualBlock`` around ``conv`` would give, or None."""
    if graph.is_trimmed or not is_plain_conv(conv):
        return None
    lins, norm = (block.own, conv.lin, block.out), block.norm
    is_square = all(lin.weight.shape == (h.size(1), h.size(1)) for lin in lins)
    if not (is_square and dense.suits(h, conv.lin.weight) and graph.hops is None):
        return None
    operator = graph.operator(conv._rule, len(h), h.device, h.dtype)  # noqa: SLF001
    if not isinstance(operator, KernelMatrix) or any(lin.bias is not None for lin in lins[:2]):
        return None

    def formula(h: Tensor, *parameters: Any) -> Tensor:
        w = Weights(*parameters)
        z = F.layer_norm(h, w.norm.shape, w.norm, w.norm_bias, norm.eps)
        units = F.linear(z, w.own) + operator.matmul(F.linear(z, w.neighbor), w.bias)
        return h + F.linear(dropout(units, rate, relu=True), w.out, w.out_bias)

    own, neighbor, out = (lin.weight for lin in lins)
    weights = Weights(own, neighbor, out, norm.weight, norm.bias, conv.bias, lins[2].bias)
    return fused_block(h, weights, BlockPlan(operator, rate, norm.eps, formula))


def _layer(
    operator: Matrix, weight: Tensor, bias: Tensor | None, x: Features, graph: Graph
) -> Tensor:
    return operator.matmul(x.matmul(weight.t()), bias, graph.hops)
