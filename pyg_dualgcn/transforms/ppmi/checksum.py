"""Noticing that a later step has invalidated the PPMI edges.

PyG relabels ``ppmi_edge_index`` only when it batches graphs. So each node carries sums of
``hash(source − target)`` over its incoming edges. Batching shifts both ends alike and keeps
the sums right; selecting or reordering nodes moves the sums and not the edges.

The sums are stored with pre-transformed data: a change to them is a change of format.
"""

import warnings

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Data

from pyg_dualgcn._backend.aliases import Array
from pyg_dualgcn._backend.kernels.ppmi.checksum import add_edge_codes
from pyg_dualgcn._backend.ops.backend import as_array, uncompiled
from pyg_dualgcn._backend.ops.cache import TensorCache
from pyg_dualgcn._backend.ops.edges import (
    Adjacency,
    adjacency_of,
    is_edge_list,
    read_edges,
    tensors_of,
)

_REMEDY = "Apply PPMITransform last: after every step that selects, reorders or samples"


def checksum(
    adjacency: Adjacency,
    weight: Tensor | None,
    ppmi_index: Tensor,
    ppmi_weight: Tensor | None,
    num_nodes: int,
) -> Tensor:
    """For each node: its PPMI edges, their weights, its ordinary edges, and their weights."""
    sums = np.zeros((num_nodes, 4), np.int64)
    _add_graph(*read_edges(ppmi_index, ppmi_weight, num_nodes, "ppmi_"), sums, 0, True)
    # Loops are left out, since AddSelfLoops changes nothing that a walk sees.
    _add_graph(*read_edges(adjacency, weight, num_nodes), sums, 2, False)
    return torch.from_numpy(sums)


def checked_ppmi(
    data: Data, num_nodes: int, cache: TensorCache | None = None
) -> tuple[Tensor, Tensor | None]:
    """The PPMI edges of ``data``, after checking that they still belong to it."""
    fields = data.to_dict()
    if "ppmi_edge_index" not in fields:
        raise ValueError(
            "'data' has no 'ppmi_edge_index'. Apply PPMITransform to every graph first, as in "
            "data = PPMITransform()(data), or predict with model.local_branch()"
        )
    index, weight = fields["ppmi_edge_index"], fields.get("ppmi_edge_weight")
    stored = fields.get("ppmi_checksum")
    if stored is None:  # Attached by hand.
        return index, weight
    graphs = (*adjacency_of(data), index, weight)
    if torch.compiler.is_compiling() and is_edge_list(graphs[0]):
        constants = [None if tensor is None else tensor.detach() for tensor in graphs]
        return index + _verify_compiled(*constants, stored, num_nodes), weight
    _verify(*graphs, stored, num_nodes, cache or TensorCache())
    return index, weight


@uncompiled
def _verify(
    adjacency: Adjacency,
    weight: Tensor | None,
    ppmi_index: Tensor,
    ppmi_weight: Tensor | None,
    stored: Tensor,
    num_nodes: int,
    cache: TensorCache,
) -> None:
    def compare() -> str | None:
        read_edges(adjacency, weight, num_nodes)  # Faults of its own get their own message.
        stale = "The PPMI edges no longer match the nodes of 'data'"
        try:
            actual = checksum(adjacency, weight, ppmi_index, ppmi_weight, num_nodes)
        except (ValueError, TypeError) as error:
            raise ValueError(f"{stale}. {_REMEDY}. (Found because {error})") from None
        if actual.shape != stored.shape or not torch.equal(actual[:, 0], stored[:, 0].cpu()):
            raise ValueError(f"{stale}, as after subgraph(), a permutation or a sampler. {_REMEDY}")
        changed = (actual != stored.cpu()).any(0).tolist()
        if changed[2] or (changed[3] and _is_comparable(weight)):
            return (
                "The edges of 'data' have changed since PPMITransform ran, so the PPMI graph "
                "describes the old ones and can leak held-out links. Apply PPMITransform last"
            )
        if changed[1] and _is_comparable(ppmi_weight):
            return (
                "'ppmi_edge_weight' has changed since PPMITransform ran. Apply PPMITransform "
                "last or, if the change is meant, delete data.ppmi_checksum"
            )
        return None

    tensors = [*tensors_of(adjacency, weight), *tensors_of(ppmi_index, ppmi_weight), stored]
    message = cache.get(("checksum", num_nodes), tensors, compare)
    if message is not None:
        warnings.warn(message, stacklevel=2)


def _is_comparable(weight: Tensor | None) -> bool:
    """Learnt weights are meant to change, and float16 rounds differently."""
    return weight is None or not (weight.requires_grad or weight.dtype == torch.float16)


def _add_graph(
    edge_index: Tensor, weight: Tensor | None, sums: Array, column: int, with_loops: bool
) -> None:
    if weight is None:
        weight = torch.ones(edge_index.size(1), device="cpu")
    # bfloat16 precision, so that a change of dtype is no change.
    bits = as_array(weight.detach().float().bfloat16().view(torch.int16))
    add_edge_codes(as_array(edge_index[0]), as_array(edge_index[1]), bits, with_loops, column, sums)


@torch.library.custom_op("pyg_dualgcn::verify_ppmi", mutates_args=())
def _verify_compiled(
    edge_index: Tensor,
    weight: Tensor | None,
    ppmi_index: Tensor,
    ppmi_weight: Tensor | None,
    stored: Tensor,
    num_nodes: int,
) -> Tensor:
    cache = TensorCache(training=not stored.is_cpu)
    _verify(edge_index, weight, ppmi_index, ppmi_weight, stored, num_nodes, cache)
    return ppmi_index.new_zeros(())


_verify_compiled.register_fake(lambda edge_index, weight, index, *_: index.new_zeros(()))
