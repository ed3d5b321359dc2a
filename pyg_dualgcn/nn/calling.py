"""Calling any layer on a prepared graph, with the arguments that it expects."""

import functools
import inspect
from typing import Any

from torch import Tensor
from torch.nn import Module

from pyg_dualgcn.nn.base import NormalizedConv, called_with, is_plain_sum
from pyg_dualgcn.nn.conv import GCNConv, PPMIConv, TiedPPMIConv
from pyg_dualgcn.nn.hooks import is_hooked, is_overridden
from pyg_dualgcn.nn.linear import is_bare, project
from pyg_dualgcn.ops.backend import uncompiled
from pyg_dualgcn.ops.features import as_tensor
from pyg_dualgcn.ops.matrix import Features
from pyg_dualgcn.ops.prepared import Graph

_FORWARDS = (GCNConv.forward, PPMIConv.forward)


def convolve(conv: Module, x: Features, graph: Graph) -> Tensor:
    """Our own code takes the prepared forms. A hook, a subclass or another layer gets tensors."""
    if graph.is_trimmed and graph.hops is None and isinstance(x, Tensor) and is_plain_conv(conv):
        return _aggregate_first(conv, x, graph)
    if is_unobserved(conv):
        out: Tensor = conv(x, graph)
        return out
    if isinstance(conv, NormalizedConv):
        return _call_observed(conv, as_tensor(x), graph)
    return _call_foreign(conv, as_tensor(x), graph)


def is_unobserved(conv: Module) -> bool:
    """Whether none but this package's code sees the call."""
    return type(conv) in (GCNConv, PPMIConv, TiedPPMIConv) and not (
        is_hooked(conv) or is_overridden(conv, ("forward",), _FORWARDS)
    )


def is_plain_conv(conv: Any) -> bool:
    """Whether calling it computes ``Â x W + b``, and does nothing else."""
    return is_unobserved(conv) and is_plain_sum(conv) and is_bare(conv.lin)


def _aggregate_first(conv: Any, x: Tensor, graph: Graph) -> Tensor:
    """``(Â x) W + b``. A trimmed graph leaves few rows to multiply by the weights."""
    out = project(conv.lin, graph.edges.matmul(x))
    return out if conv.bias is None else out + conv.bias


@uncompiled
def _call_observed(conv: Module, x: Tensor, graph: Graph) -> Tensor:
    token = called_with.set((conv, graph))
    try:
        out: Tensor = conv(x, *graph.tensors())
    finally:
        called_with.reset(token)
    return out


def _call_foreign(conv: Module, x: Tensor, graph: Graph) -> Tensor:
    name = type(conv).__name__
    if graph.hops is not None:
        raise ValueError(f"'hops' averages GCN's operator, which {name} lacks. Use hops=None")
    if graph.is_final:
        raise ValueError(
            f"DualNeighborLoader's edges are normalised for GCNConv, not for {name}. Use PyG's "
            f"NeighborLoader with transform=PPMITransform()"
        )
    edge_index, weight = graph.edge_list(x.size(0))
    kind: type = type(conv)
    arguments, options = _argument_names(kind), {}
    if weight is not None and "edge_weight" in arguments:
        options["edge_weight"] = weight.to(x.dtype)
    elif "edge_attr" in arguments and getattr(conv, "edge_dim", None) == 1:
        column = x.new_ones(edge_index.size(1)) if weight is None else weight.to(x.dtype)
        options["edge_attr"] = column.unsqueeze(1)
    out: Tensor = conv(x, edge_index, **options)
    return out


@uncompiled
@functools.lru_cache(maxsize=64)
def _argument_names(kind: type) -> frozenset[str]:
    """Of ``forward``. One that hands on ``**kwargs`` takes what its parent does."""
    names: set[str] = set()
    for ancestor in kind.__mro__:
        if "forward" in vars(ancestor):
            parameters = inspect.signature(vars(ancestor)["forward"]).parameters
            names.update(parameters)
            if all(each.kind != each.VAR_KEYWORD for each in parameters.values()):
                break
    return frozenset(names)
