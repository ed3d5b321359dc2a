"""Warnings about ``Data`` that is valid, but probably not what its owner meant."""

import torch
from torch import Tensor
from torch_geometric.data import Data

from pyg_dualgcn._backend.ops.edges import adjacency_of, is_edge_list, read_edges
from pyg_dualgcn._backend.warn import warn

_NO_FEATURES = ("y", "batch", "ptr", "n_id", "input_id", "weight", "time", "node_type")
_SAMPLE = 1000  # Rows, or edges, that are looked at.


def warn_of_mistakes(data: Data, reads_edge_attr: bool) -> None:
    if not reads_edge_attr:
        _warn_of_unused_weights(data)
    x = data.x
    is_dense = x is not None and x.layout == torch.strided
    if x is None:
        _warn_of_unused_attributes(data)
    elif is_dense and len(x) > 1 and x[0].equal(x[-1]) and (x == x[0]).all():
        warn(
            "Every row of 'x' is the same, as when it is all ones, so it tells no node from "
            "another. For a graph without features, set data.num_nodes, data.x = len(data.x), None"
        )
    if isinstance(data.get("time"), Tensor) and "feature_names" not in data:  # Summaries read it.
        warn(
            "data.time is not read, so a node sees later nodes and edges too. To hide them, pass "
            "data.to_heterogeneous()"
        )
    if is_dense and x.dtype != torch.float32 and (lost := _lost_in_float32(x)):
        warn(
            f"The columns {lost} of 'x' vary too little for their size to survive in float32, in "
            f"which models compute. Subtract each one's mean"
        )


def warn_of_one_way_edges(data: Data) -> None:
    if _has_one_way_edges(data):
        warn(
            "Each edge seems to be listed in one direction only, and this recipe passes messages "
            "only that way. If the graph is undirected, use Recipe.named(name, undirected=True), "
            "or apply PyG's ToUndirected"
        )


def _warn_of_unused_weights(data: Data) -> None:
    edges, weight = adjacency_of(data)
    if weight is not None or not is_edge_list(edges) or edges.dim() != 2:
        return
    one_column = (edges.size(1),), (edges.size(1), 1)
    for name in ("edge_attr", "weight"):
        values = data.get(name)
        if isinstance(values, Tensor) and values.shape in one_column and len(values.unique()) > 1:
            warn(
                f"data.{name} has one number for each edge, but only data.edge_weight is read. To "
                f"read data.edge_attr as a column, pass use_edge_attr=True. To use them as "
                f"weights, set data.edge_weight = data.{name}.flatten()"
            )
            return


def _warn_of_unused_attributes(data: Data) -> None:
    names = [
        name
        for name, value in data.to_dict().items()
        if isinstance(value, Tensor)
        and value.dim() in (1, 2)
        and len(value) == data.num_nodes
        and value.dtype != torch.bool
        and name not in _NO_FEATURES
        and not any(part in name for part in ("mask", "edge_", "adj", "checksum"))
        and not (
            isinstance(data.y, Tensor) and value.layout == data.y.layout and value.equal(data.y)
        )
    ]
    if names:
        warn(
            f"'x' is None, so the node attributes {', '.join(map(repr, names))} are not used. To "
            f"use them as features, set data.x = torch.column_stack([data[name] for name in "
            f"{names}]).float(), or pass group_node_attrs to from_networkx"
        )


def _lost_in_float32(x: Tensor) -> list[int]:
    rows = x[:: len(x) // _SAMPLE + 1].double()
    span, rounding = rows.amax(0) - rows.amin(0), (rows - rows.float()).abs().amax(0)
    return ((span > 1e-9) & (rounding > span / 10)).nonzero()[:5, 0].tolist()


def _has_one_way_edges(data: Data) -> bool:
    index, _ = read_edges(*adjacency_of(data), data.num_nodes)
    source, target = index[:, index[0] != index[1]]
    step = len(source) // _SAMPLE + 1
    keys = source * data.num_nodes + target
    reversed_sample = target[::step] * data.num_nodes + source[::step]
    return len(keys) > 0 and not torch.isin(keys, reversed_sample).any()
