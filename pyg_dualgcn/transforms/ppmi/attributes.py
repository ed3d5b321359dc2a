"""PPMI on PyG's data objects. It is a function of the present edges and, with
``feature_neighbors``, features. The attributes that ``PPMITransform`` sets are a cache of it."""

import copy

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Batch, Data, HeteroData

from pyg_dualgcn._backend.kernels.csr import offsets
from pyg_dualgcn._backend.ops.backend import as_array, uncompiled
from pyg_dualgcn._backend.ops.cache import TensorCache
from pyg_dualgcn._backend.ops.edges import Adjacency, adjacency_of, read_edges, tensors_of
from pyg_dualgcn.transforms.ppmi.build import in_units, ppmi_edges, warn_if_shifted_away
from pyg_dualgcn.transforms.ppmi.checksum import (
    as_tuple,
    check_first_version,
    checksums,
    input_hashes,
    reads_features,
    settings_in,
)
from pyg_dualgcn.transforms.ppmi.options import PPMIOptions
from pyg_dualgcn.transforms.ppmi.relation import relation_of

ATTRIBUTES = ("ppmi_edge_count", "ppmi_edge_index", "ppmi_edge_weight", "ppmi_checksum")


def ppmi_of(data: Data | HeteroData, node_type: str | None = None) -> tuple[Tensor, Tensor | None]:
    """The PPMI graph of the edges that ``data`` has now, as ``(edge_index, edge_weight)``.

    That is the graph which :class:`PPMITransform` attached, while the edges are those that it saw.
    Otherwise it is built, with the transform's settings or the defaults, and kept for as long as
    the edges live unchanged. PPMI edges that were attached by hand are returned as they are.

    Args:
        data: A graph or a batch of graphs.
        node_type: For ``HeteroData``, the type whose nodes the graph joins.
    """
    if isinstance(data, HeteroData):
        return relation_of(data, node_type)
    if node_type is not None:
        raise ValueError("'node_type' is for HeteroData, and this graph has one node type")
    cache = TensorCache()
    return attached_ppmi(data, data.num_nodes, cache) or built_ppmi(
        *adjacency_of(data), data.num_nodes, batch_of(data), PPMIOptions(), cache
    )


def batch_of(data: Data) -> Tensor | None:
    return data.batch if isinstance(data, Batch) else None


@uncompiled
def built_ppmi(
    adjacency: Adjacency,
    weight: Tensor | None,
    num_nodes: int,
    batch: Tensor | None,
    options: PPMIOptions,
    cache: TensorCache,
    unit: float = 1.0,
    x: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    """PPMI of these edges, built once."""
    x = x if options.feature_neighbors else None
    return cache.get(
        ("ppmi", options, num_nodes, unit),
        [*tensors_of(adjacency, weight), batch, x],
        lambda: ppmi_edges(
            *in_units(adjacency, weight, num_nodes, unit), num_nodes, batch, options, x=x
        ),
    )


@uncompiled
def attached_ppmi(
    data: Data, num_nodes: int, cache: TensorCache
) -> tuple[Tensor, Tensor | None] | None:
    """What ``ppmi_of`` gives, or None if nothing was ever attached."""
    index, weight, stored = map(data.to_dict().get, ATTRIBUTES[1:])
    if stored is None or (index is None and isinstance(stored, Tensor)):
        return None if index is None else (index, weight)
    edges, batch = adjacency_of(data), batch_of(data)
    tensors = [*tensors_of(*edges), batch, index, weight]
    if isinstance(stored, Tensor):
        cache.get(
            ("checksum", num_nodes),
            [*tensors, stored],
            lambda: check_first_version(stored, *read_edges(*edges, num_nodes), index, num_nodes),
        )
        return index, weight
    stored = as_tuple(stored)
    x = data.x if any(map(reads_features, stored)) else None

    def replacement() -> tuple[Tensor, Tensor] | None:
        present = read_edges(*edges, num_nodes)
        if index is None or not _match(stored, *present, x, num_nodes, batch):
            return ppmi_edges(*present, num_nodes, batch, settings_in(stored), x=x)
        if weight is None or weight.requires_grad or weight.all():
            return None
        return index[:, weight != 0], weight[weight != 0]  # Without the padding.

    tag = ("attached ppmi", stored, num_nodes)
    return cache.get(tag, [*tensors, x], replacement) or (index, weight)


def attach(data: Data, options: PPMIOptions, progress: bool | None) -> Data:
    num_nodes, batch = data.num_nodes, batch_of(data)
    edge_index, weight = read_edges(*adjacency_of(data), num_nodes)
    x = data.x if options.feature_neighbors else None
    index, values = ppmi_edges(edge_index, weight, num_nodes, batch, options, progress, x=x)
    warn_if_shifted_away(len(values), options)

    graphs = np.zeros(num_nodes, np.int64) if batch is None else as_array(batch)
    nodes = np.bincount(graphs, minlength=1 if batch is None else data.num_graphs)
    edges, entries = (
        np.bincount(graphs[as_array(each[0])], minlength=len(nodes)) for each in (edge_index, index)
    )
    # PyG takes a tensor for an attribute of the nodes or edges if it has as many entries, and would
    # then cut it up or crash. Entries of weight 0 avoid those counts, and the one with added loops.
    padded = entries.copy()
    while (clash := (padded == [nodes, edges, nodes + edges]).any(0) & (nodes > 0)).any():
        padded += clash
    if (added := padded - entries).any():
        places, firsts = (np.repeat(each.cumsum() - each, added) for each in (entries, nodes))
        index = index.new_tensor(np.insert(as_array(index), places, firsts, axis=1))
        values = values.new_tensor(np.insert(as_array(values), places, 0))

    stored = checksums(edge_index, weight, offsets(nodes).tolist(), options, x)
    # Without an edge_index, PyG's num_edges is the length of the first tensor named after edges.
    data.ppmi_edge_count = values.new_zeros(edge_index.size(1), dtype=torch.uint8)
    data.ppmi_edge_index, data.ppmi_edge_weight = index, values
    data.ppmi_checksum = stored[0] if batch is None else stored
    if hasattr(data, "_slice_dict"):  # By which to_data_list takes a batch apart.
        lengths = zip(ATTRIBUTES, (edges, padded, padded, np.ones_like(nodes)), strict=True)
        slices = {name: torch.from_numpy(offsets(each)) for name, each in lengths}
        shifts = dict.fromkeys(slices) | {"ppmi_edge_index": torch.from_numpy(offsets(nodes)[:-1])}
        for attribute, parts in (("_slice_dict", slices), ("_inc_dict", shifts)):
            setattr(data, attribute, getattr(data, attribute) | parts)
    return data


def refreshed(data: Data) -> Data:
    """``data``, or a copy whose attributes describe the present edges."""
    stored, attached = data.get("ppmi_checksum"), attached_ppmi(data, data.num_nodes, TensorCache())
    if attached is None or attached[0] is data.get("ppmi_edge_index"):
        return data
    return attach(copy.copy(data), settings_in(as_tuple(stored)), None)


def _match(
    stored: tuple[str, ...],
    edge_index: Tensor,
    weight: Tensor | None,
    x: Tensor | None,
    num_nodes: int,
    batch: Tensor | None,
) -> bool:
    if batch is not None and (len(batch) != num_nodes or (batch.diff() < 0).any()):
        return False
    ptr = [0, num_nodes] if batch is None else [0, *batch.bincount().cumsum(0).tolist()]
    hashes = input_hashes(edge_index, weight, ptr, x)
    return hashes == [each.partition(" ")[0] for each in stored]
