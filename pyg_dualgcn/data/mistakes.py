"""Warnings about ``Data`` that is valid, but probably not what its owner meant."""

import torch
from torch import Tensor
from torch_geometric.data import Data

from pyg_dualgcn.inputs.warn import warn
from pyg_dualgcn.ops.edges import adjacency_of, is_edge_list, read_edges

_NO_FEATURES = ("y", "batch", "ptr", "n_id", "input_id", "weight", "time", "node_type")
_SAMPLE = 1000  # Rows, or edges, that are looked at.


def warn_of_mistakes(data: Data, undirected: bool, reads_edge_attr: bool) -> None:
    messages = [None if reads_edge_attr else _unused_weights(data), _missing_features(data)]
    messages += [_unused_time(data), _lost_digits(data.x)]
    if not undirected and not (
        isinstance(data.get("columns"), dict) and data.columns.get("directed")
    ):
        messages.append(_one_way_edges(data))
    for message in filter(None, messages):
        warn(message)


def _unused_weights(data: Data) -> str | None:
    edges, weight = adjacency_of(data)
    if weight is not None or not is_edge_list(edges) or edges.dim() != 2:
        return None
    for name in ("edge_attr", "weight"):
        values = data.get(name)
        is_column = isinstance(values, Tensor) and values.shape in [
            (edges.size(1),),
            (edges.size(1), 1),
        ]
        if is_column and len(values.unique()) > 1:
            return (
                f"data.{name} has one number for each edge, but only data.edge_weight is read. To "
                f"read data.edge_attr as a column, pass use_edge_attr=True. To use them as "
                f"weights, set data.edge_weight = data.{name}.flatten()"
            )
    return None


def _unused_time(data: Data) -> str | None:
    if not isinstance(data.get("time"), Tensor) or "feature_names" in data:  # Or summaries did.
        return None
    return (
        "data.time is not read, so a node sees later nodes and edges too. To hide them, pass "
        "data.to_heterogeneous()"
    )


def _lost_digits(x: Tensor | None) -> str | None:
    if x is None or x.layout != torch.strided or x.dtype == torch.float32:
        return None
    rows = x[:: len(x) // _SAMPLE + 1].double()
    span, rounding = rows.amax(0) - rows.amin(0), (rows - rows.float()).abs().amax(0)
    lost = ((span > 1e-9) & (rounding > span / 10)).nonzero()[:5, 0].tolist()
    message = f"The columns {lost} of 'x' vary too little for their size to survive in float32"
    return f"{message}, in which models compute. Subtract each one's mean" if lost else None


def _missing_features(data: Data) -> str | None:
    if data.x is not None:
        x = data.x
        if x.layout == torch.strided and len(x) > 1 and x[0].equal(x[-1]) and (x == x[0]).all():
            return (
                "Every row of 'x' is the same, as when it is all ones, so it tells no node from "
                "another. For a graph without features, "
                "set data.num_nodes, data.x = len(data.x), None"
            )
        return None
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
    if not names:
        return None
    return (
        f"'x' is None, so the node attributes {', '.join(map(repr, names))} are not used. To use "
        f"them as features, set data.x = torch.column_stack([data[name] for name in {names}])"
        f".float(), or pass group_node_attrs to from_networkx"
    )


def _one_way_edges(data: Data) -> str | None:
    index, _ = read_edges(*adjacency_of(data), data.num_nodes)
    source, target = index[:, index[0] != index[1]]
    step = len(source) // _SAMPLE + 1
    reversed_sample = target[::step] * data.num_nodes + source[::step]
    if not len(source) or torch.isin(source * data.num_nodes + target, reversed_sample).any():
        return None
    return (
        "Each edge seems to be listed in one direction only, and this recipe passes messages only "
        "that way. If the graph is undirected, use Recipe.named(name, undirected=True), or apply "
        "PyG's ToUndirected"
    )
