"""The routes from a model to a layer: a kernel stands in for it, or its ``forward`` runs."""

import functools
import inspect
import threading
from collections.abc import Callable
from typing import Any, TypeAlias, cast

import torch
from torch import Tensor
from torch.nn import Module
from tqdm import tqdm

from pyg_dualgcn._backend.ops.backend import uncompiled
from pyg_dualgcn._backend.ops.edges import adjacency_of
from pyg_dualgcn._backend.ops.features import as_tensor
from pyg_dualgcn._backend.ops.matrix import Features
from pyg_dualgcn._backend.ops.prepared import Graph, Propagation
from pyg_dualgcn.nn.conv import NormalizedConv
from pyg_dualgcn.nn.fused import Branch, fused_layer
from pyg_dualgcn.nn.hooks import can_fuse

Layer: TypeAlias = Callable[[Features], Tensor]

_setting_propagation = threading.RLock()


def layers_of(branch: Branch) -> list[Layer]:
    return [functools.partial(convolve, *pair) for pair in zip(*branch, strict=True)]


def convolve(conv: Module, graph: Graph, x: Features) -> Tensor:
    if isinstance(conv, NormalizedConv) and can_fuse(conv):
        return fused_layer(conv, graph, x, conv._normalization, x.shape[0])  # noqa: SLF001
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


def normalize(norm: Any, h: Tensor, batch: Tensor | None, updates: bool) -> Tensor:
    """``norm(h)``, for each graph if it can tell them apart. ``updates`` moves its statistics."""
    kind: type = type(norm)
    options = {"batch": batch} if batch is not None and "batch" in _argument_names(kind) else {}
    if not updates:
        copies = {name: buffer.clone() for name, buffer in norm.named_buffers()}
        return cast(Tensor, torch.func.functional_call(norm, copies, (h,), options))
    return cast(Tensor, norm(h, **options))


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


class OverBatches(Module):
    """A layer from elsewhere, run on each batch of a ``NeighborLoader`` in place of the graph."""

    def __init__(self, conv: Module, loader: Any, progress_bar: bool) -> None:
        super().__init__()
        self.conv, self.loader, self.progress_bar = conv, loader, progress_bar

    def forward(self, x: Tensor, edge_index: Tensor) -> Tensor:
        device, outputs, nodes = next(self.conv.parameters()).device, [], []
        for batch in tqdm(self.loader, "Inference", leave=False, disable=not self.progress_bar):
            rows, seeds = x.index_select(0, batch.n_id.to(x.device)), batch.batch_size
            nodes.append(batch.n_id[:seeds])
            graph = Graph(*adjacency_of(batch.to(device)))
            outputs.append(convolve(self.conv, graph, rows.to(device))[:seeds].to(x.device))
        ids, order = torch.cat(nodes).sort()
        if not ids.equal(torch.arange(len(x), device=ids.device)):
            raise ValueError("inference needs a loader over all nodes. Leave out 'input_nodes'")
        return torch.cat(outputs)[order]
