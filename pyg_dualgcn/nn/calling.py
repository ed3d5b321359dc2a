"""The two routes from a model to a layer: a kernel stands in for it, or its ``forward`` runs."""

import functools
import inspect
import threading
from typing import Any

from torch import Tensor
from torch.nn import Module

from pyg_dualgcn._backend.ops.backend import uncompiled
from pyg_dualgcn._backend.ops.features import as_tensor
from pyg_dualgcn._backend.ops.matrix import Features
from pyg_dualgcn._backend.ops.prepared import Graph, Propagation
from pyg_dualgcn.nn.base import NormalizedConv
from pyg_dualgcn.nn.fused import fused_layer
from pyg_dualgcn.nn.hooks import can_fuse

_setting_propagation = threading.RLock()


def convolve(conv: Module, graph: Graph, x: Features) -> Tensor:
    if isinstance(conv, NormalizedConv) and can_fuse(conv):
        return fused_layer(conv, graph, x)
    call = _call_normalized if isinstance(conv, NormalizedConv) else _call_other
    out: Tensor = call(conv, graph, as_tensor(x))
    return out


@uncompiled
def _call_normalized(conv: Any, graph: Graph, x: Tensor) -> Any:
    if graph.propagation == Propagation():
        return conv(x, *graph.tensors())
    if "propagation" in inspect.signature(conv.forward).parameters:
        return conv(x, *graph.tensors(), propagation=graph.propagation)
    # This forward cannot hand the argument on, so it becomes the layer's default for the call.
    with _setting_propagation:
        conv._propagation = graph.propagation  # noqa: SLF001
        try:
            return conv(x, *graph.tensors())
        finally:
            del conv._propagation  # noqa: SLF001


def _call_other(conv: Any, graph: Graph, x: Tensor) -> Any:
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
    return conv(x, edge_index, **options)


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
