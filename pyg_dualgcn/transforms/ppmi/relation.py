"""PPMI on ``HeteroData``: a relation among the nodes of one type, from walks over all types."""

import torch
from torch import Tensor
from torch_geometric.data import Batch, HeteroData

from pyg_dualgcn._backend.ops.cache import TensorCache
from pyg_dualgcn._backend.ops.edges import Adjacency, read_edges, tensors_of
from pyg_dualgcn.transforms.ppmi.build import ppmi_edges, warn_if_shifted_away
from pyg_dualgcn.transforms.ppmi.checksum import as_tuple, checksums, settings_in
from pyg_dualgcn.transforms.ppmi.options import PPMIOptions

RELATION = "ppmi"


def relation_of(data: HeteroData, name: str | None) -> tuple[Tensor, Tensor | None]:
    if name is None or name not in data.node_types:
        raise ValueError(f"Give ppmi_of a node type from {data.node_types} (got {name!r})")
    key = (name, RELATION, name)
    stored = data[key].get("ppmi_checksum") if key in data.edge_types else ()
    if stored is None:  # Attached by hand.
        return _edges_of(data, key)
    stored = as_tuple(stored)
    options = settings_in(stored) if stored else PPMIOptions()

    def replacement() -> tuple[Tensor, Tensor] | None:
        is_fresh = len(stored) == 1 and stored[0] == _checksum(data, key, options)
        return None if is_fresh and "edge_index" in data[key] else _build(data, name, options, None)

    tensors = [tensor for each in data.edge_types for tensor in tensors_of(*_edges_of(data, each))]
    tensors += [store.get("batch") for store in data.node_stores]
    tag = ("ppmi relation", key, stored, *data.edge_types, *_ranges(data).items())
    return TensorCache().get(tag, tensors, replacement) or _edges_of(data, key)


def attach_relation(
    data: HeteroData, name: str, options: PPMIOptions, progress: bool | None
) -> None:
    key = (name, RELATION, name)
    index, weight = _build(data, name, options, progress)
    warn_if_shifted_away(len(weight), options)
    store = data[key]
    store.clear()
    store.edge_index, store.edge_weight = index, weight
    store.ppmi_checksum = _checksum(data, key, options)
    if isinstance(data, Batch):  # By which to_data_list takes a batch apart.
        store.ppmi_checksum = [store.ppmi_checksum] * data.num_graphs
        ptr = data[name].ptr.cpu()
        entries = torch.searchsorted(index[0].cpu(), ptr)
        slices = dict.fromkeys(store, entries) | {"ppmi_checksum": torch.arange(len(ptr))}
        shifts = dict.fromkeys(store) | {"edge_index": ptr[:-1]}
        for attribute, parts in (("_slice_dict", slices), ("_inc_dict", shifts)):
            setattr(data, attribute, getattr(data, attribute) | {key: parts})


def _build(
    data: HeteroData, name: str, options: PPMIOptions, progress: bool | None
) -> tuple[Tensor, Tensor]:
    ranges = _ranges(data)
    size = sum(map(len, ranges.values()))
    batch = torch.cat([data[each].batch for each in ranges]) if isinstance(data, Batch) else None
    index, weight = ppmi_edges(*_merged(data), size, batch, options, progress, ranges[name])
    return index - ranges[name].start, weight


def _checksum(data: HeteroData, key: tuple[str, str, str], options: PPMIOptions) -> str:
    """It covers the relation itself, which PyG's transforms change as they do any other."""
    size = sum(map(len, _ranges(data).values()))
    return checksums(*_merged(data, key), [0, size], options)[0]


def _ranges(data: HeteroData) -> dict[str, range]:
    """Walks see one graph, whose nodes are numbered type by type."""
    ranges, size = {}, 0
    for name, store in data.node_items():
        if store.num_nodes is None:
            raise ValueError(f"The size of node type {name!r} is unknown. Set its num_nodes")
        ranges[name], size = range(size, size + store.num_nodes), size + store.num_nodes
    return ranges


def _edges_of(data: HeteroData, key: tuple[str, str, str]) -> tuple[Adjacency, Tensor | None]:
    store = data[key]
    return store.get("edge_index", store.get("adj_t")), store.get("edge_weight")


def _merged(data: HeteroData, also: object = None) -> tuple[Tensor, Tensor]:
    """The edges of all relations but those of PPMI, in that numbering."""
    ranges, indices, weights = _ranges(data), [], []
    for key in data.edge_types:
        source, relation, target = key
        if relation == RELATION and source == target and key != also:
            continue
        try:
            if missing := {source, target} - set(ranges):
                raise ValueError(f"There is no node type {missing.pop()!r}. Set its num_nodes")
            sizes = len(ranges[source]), len(ranges[target])
            index, weight = read_edges(*_edges_of(data, key), sizes)
        except (TypeError, ValueError) as error:
            raise type(error)(f"In relation {key}: {error}") from None
        indices.append(index + index.new_tensor([[ranges[source].start], [ranges[target].start]]))
        weights.append((torch.ones_like(index[0]) if weight is None else weight).float())
    if not indices:
        return torch.empty(2, 0, dtype=torch.long), torch.empty(0)
    return torch.cat(indices, 1), torch.cat(weights)
