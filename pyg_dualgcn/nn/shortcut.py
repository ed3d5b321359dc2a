"""When the fused kernels may stand in for ``plain_stack``: only if nobody could tell."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from torch import Tensor

from pyg_dualgcn.nn.base import is_plain_sum
from pyg_dualgcn.nn.calling import is_unobserved
from pyg_dualgcn.nn.linear import is_bare
from pyg_dualgcn.nn.stacks import Branch, Noise, plain_stack
from pyg_dualgcn.ops.fused import Plan, fused_branches, suits_features
from pyg_dualgcn.ops.matrix import Features, Matrix
from pyg_dualgcn.ops.prepared import Graph


def shortcut(
    x: Features, stacks: Sequence[Sequence[Any]], branches: Sequence[Branch], noise: Noise
) -> list[Tensor] | None:
    """``plain_stack(x, branches, noise)``, or None. ``stacks`` has each branch's modules."""
    if not suits_features(x):
        return None
    parameters, operators = [], []
    for convs, branch in zip(stacks, branches, strict=True):
        if not all(is_unobserved(conv) and is_plain_sum(conv) for conv in convs):
            return None
        rules = {conv._rule for conv in convs}  # noqa: SLF001
        if len(rules) > 1:
            return None
        operators.append(branch.graph.operator(rules.pop(), x.shape[0], x.device, x.dtype))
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

    graphs = [(each, branch.graph.hops) for each, branch in zip(operators, branches, strict=True)]
    propagates = branches[0].later_graph.hops is None
    return fused_branches(Plan(x, graphs, propagates, *noise, formula), parameters)


def _layer(
    operator: Matrix, weight: Tensor, bias: Tensor | None, x: Features, graph: Graph
) -> Tensor:
    return operator.matmul(x.matmul(weight.t()), bias, graph.hops)
