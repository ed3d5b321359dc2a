"""Graphs that are valid, but of which ``fit`` would lose a part."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Data, HeteroData

from pyg_dualgcn._backend.ops.edges import adjacency_of, is_edge_list, read_edges
from pyg_dualgcn._backend.warn import warn
from pyg_dualgcn.transforms.paths.times import stated_time

# An attribute with one of these words in its name is read, or is no feature.
_NO_FEATURE = {"y", "label", "labels", "mask", "masks", "batch", "ptr", "time", "type", "entity"}
_NO_FEATURE |= {"id", "ids", "idx", "index", "indices", "adj", "ppmi", "dates", "period", "norm"}
_NO_FEATURE |= {"train", "val", "valid", "test"}
_SAMPLE = 1000  # Rows, or edges, that are looked at.


def node_time(store: Any, names: Iterable[str] = ("time", "node_time")) -> Tensor | None:
    """On a ``Data``, PyG's ``time`` may also be that of the edges, or of the whole graph."""
    times = (store.get(name) for name in names)
    if isinstance(store, Data):
        shapes = (store.num_nodes,), (store.num_nodes, 1)
        times = (t for t in times if getattr(t, "shape", ()) in shapes and (t != t[0]).any())
    found = next((stated_time({"time": t}) for t in times if t is not None), None)
    return None if found is None else torch.tensor(found).view(-1)


def check_nothing_is_lost(
    data: Data | HeteroData, use_edge_attr: bool | None, has_masks: bool
) -> None:
    """Lists every problem at once."""
    problems = [*_unread_of_nodes(data, has_masks), *_unread_of_edges(data, use_edge_attr)]
    if isinstance(data, Data):
        problems += _of_untyped(data)
    if problems:
        raise ValueError("\n".join(problems))


def _stores(data: Data | HeteroData, keys: str) -> list[tuple[str, Any]]:
    """Each with the way in which its owner writes it."""
    if isinstance(data, Data):
        return [("data", data)]
    return [(f"data[{key!r}]", data[key]) for key in getattr(data, keys)]


def _unread_of_nodes(data: Data | HeteroData, has_masks: bool) -> Iterator[str]:
    for owner, store in _stores(data, "node_types"):
        names = [name for name in _numbers(store, store.num_nodes) if "edge" not in name]
        if store.get("x") is None and names:
            yield (
                f"{owner} has no 'x', and {names} would not be read. If they are features, set "
                f"{owner}.x = torch.column_stack([torch.as_tensor({owner}[name]) for name in "
                f"{names}]).float(). If not, delete them"
            )
        for name in store.keys() if "y" in store and not has_masks else ():
            if not {"split", "splits"}.isdisjoint(name.lower().split("_")):
                yield (
                    f"{owner}.{name} would not be read, and another split would be drawn. Set "
                    f"train_mask, val_mask and test_mask from it, or delete it"
                )


def _unread_of_edges(data: Data | HeteroData, use_edge_attr: bool | None) -> Iterator[str]:
    is_typed = isinstance(data, HeteroData)
    for owner, store in _stores(data, "edge_types"):
        is_read = "edge_weight" in store or ("edge_attr" in store and (is_typed or use_edge_attr))
        if is_read or not is_edge_list(store.get("edge_index")):
            continue
        for name in filter(store.is_edge_attr, _numbers(store, store.num_edges)):
            if name != "edge_attr":
                yield (
                    f"{owner}.{name} would not be read. If it holds weights, rename it to "
                    f"edge_weight. If it holds columns, rename it to edge_attr"
                    + ("" if is_typed else " and pass use_edge_attr=True")
                    + ". Otherwise delete it"
                )
            elif use_edge_attr is None and store[name].shape[1:] in ((), (1,)):
                yield (
                    "data.edge_attr has one number for each edge. If these are weights, set "
                    "data.edge_weight = data.edge_attr.flatten(). To read them as a column, pass "
                    "use_edge_attr=True, and to leave them out use_edge_attr=False"
                )


def _numbers(store: Any, count: int | None) -> Iterator[str]:
    """The attributes with a row of numbers for each node or edge, which tell some apart."""
    y = store.get("y")
    for name in sorted(set(store.keys()) - {"x"}):
        value = store[name]
        if isinstance(value, np.ndarray) and value.dtype.kind in "iuf":
            value = torch.tensor(value)
        if not isinstance(value, Tensor) or value.dim() not in (1, 2) or len(value) != count:
            continue
        if value.dtype == torch.bool or not _NO_FEATURE.isdisjoint(name.lower().split("_")):
            continue
        if value.layout != torch.strided or (
            (value != value[:1]).any() and not (isinstance(y, Tensor) and value.equal(y))
        ):
            yield name


def _of_untyped(data: Data) -> Iterator[str]:
    x = data.x
    if node_time(data, ("time", "node_time", "timestamp", "t")) is not None and data.num_edges:
        yield (
            "The nodes have a time, and in a Data each would see later nodes and edges too. To "
            "hide those, name it 'time' and pass data.to_heterogeneous(). Otherwise delete it"
        )
    if not isinstance(x, Tensor) or x.layout != torch.strided or x.dim() != 2 or len(x) < 2:
        return
    if x.dtype != torch.float32 and not x.is_complex() and (lost := _lost_in_float32(x)):
        yield (
            f"The columns {lost} of 'x' vary too little for their size to survive in float32, in "
            f"which models compute. Subtract each one's mean"
        )
    if x[0].equal(x[-1]) and (x == x[0]).all():
        warn(
            "Every row of 'x' is the same, as when it is all ones, so it tells no node from "
            "another. For a graph without features, set data.num_nodes, data.x = len(data.x), None"
        )


def warn_of_one_way_edges(data: Data) -> None:
    index, _ = read_edges(*adjacency_of(data), data.num_nodes)
    source, target = index[:, index[0] != index[1]]
    step = len(source) // _SAMPLE + 1
    keys = source * data.num_nodes + target
    reversed_sample = target[::step] * data.num_nodes + source[::step]
    if len(keys) and not torch.isin(keys, reversed_sample).any():
        warn(
            "Each edge seems to be listed in one direction only, and this recipe passes messages "
            "only that way. If the graph is undirected, use Recipe.named(name, undirected=True), "
            "or apply PyG's ToUndirected"
        )


def _lost_in_float32(x: Tensor) -> list[int]:
    rows = x[:: len(x) // _SAMPLE + 1].double()
    span, rounding = rows.amax(0) - rows.amin(0), (rows - rows.float()).abs().amax(0)
    return ((span > 1e-9) & (rounding > span / 10)).nonzero()[:5, 0].tolist()
