"""Recognising the nodes that a model was trained on, for models that keep something of them."""

import zlib
from typing import Any

import torch
from torch import Tensor
from torch_geometric.data import Data

from pyg_dualgcn._backend.ops.backend import as_array
from pyg_dualgcn._backend.ops.edges import adjacency_of, read_edges
from pyg_dualgcn._backend.ops.features import checked_entries
from pyg_dualgcn.transforms.features.rows import features_of, row_chunks

_SKETCH = 8


def describe_nodes(data: Data) -> dict[str, Any]:
    """The JSON values of ``metadata["training_graph"]``, which the functions below read."""
    sketch = None if data.x is None else _sketch(data).tolist()
    return {"edges": graph_code(data), "features": sketch, "ids": ids_of(data) or None}


def ids_of(data: Data) -> list[str]:
    """Empty if there are none, or if they only count the rows of a table."""
    columns, ids = data.get("columns"), data.get("node_ids")
    is_numbered = isinstance(columns, dict) and columns.get("numbered")
    return list(map(str, ids)) if isinstance(ids, list) and not is_numbered else []


def has_same_features(trained: dict[str, Any], data: Data) -> bool:
    """Format version 2 described only the edges."""
    if trained.get("features") is None or data.x is None:
        return True
    expected = torch.tensor(trained["features"], dtype=torch.float64)
    return bool((_sketch(data) - expected).norm() <= 1e-4 * expected.norm())


def in_training_order(metadata: dict[str, Any], data: Data) -> tuple[Data, Tensor | slice]:
    """If the ids are those of training, the graph in that order, and each node's place in it."""
    ids, given = metadata.get("training_graph", {}).get("ids"), ids_of(data)
    if not ids or given == ids or len(given) != len(ids) or set(given) != set(ids):
        return data, slice(None)
    place_of = {name: place for place, name in enumerate(ids)}
    places = torch.tensor([place_of[name] for name in given])
    index, weight = read_edges(*adjacency_of(data), data.num_nodes)
    ordered = Data(edge_index=places.to(index.device)[index], num_nodes=len(ids))
    ordered.edge_weight, ordered.edge_attr = weight, data.get("edge_attr")
    if "columns" in data:
        ordered.columns = data.columns
    if data.x is not None:
        x = data.x if data.x.layout == torch.strided else data.x.to_sparse_coo()
        ordered.x = x.index_select(0, places.argsort().to(x.device))
    return ordered, places


def graph_code(data: Data) -> str:
    """The same for the same numbered nodes and edges, in whatever form and order the edges come."""
    index, _ = read_edges(*adjacency_of(data), data.num_nodes)
    codes = (index[0] * data.num_nodes + index[1]).sort().values
    return f"{data.num_nodes} nodes, crc32 {zlib.crc32(as_array(codes).data):08x}"


def _sketch(data: Data) -> Tensor:
    """A few sums that tell other features apart, but not another layout or rounding."""
    x = features_of(data).cpu()
    rows, columns = (_signs(size) for size in x.shape)
    if x.layout != torch.strided:
        entries = checked_entries(x)
        return (rows * entries.with_values(entries.values.double().asinh()).matmul(columns)).sum(0)
    parts = (
        (rows[each] * (x[each].double().asinh() @ columns)).sum(0) for each in row_chunks(*x.shape)
    )
    return torch.stack(list(parts)).sum(0)


def _signs(size: int) -> Tensor:
    """Weights that look random, from no generator."""
    return torch.arange(size * _SKETCH, dtype=torch.float64).square().sin().view(size, _SKETCH)
