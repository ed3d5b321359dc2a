"""Many graphs as one, with no edge between them."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import torch
from torch import Tensor
from torch.utils.data import Dataset
from torch_geometric.data import Data, HeteroData

from pyg_dualgcn._backend.ops.edges import adjacency_of, check_data, read_edges
from pyg_dualgcn.tasks.base import as_columns
from pyg_dualgcn.training.data.align import aligned_graphs
from pyg_dualgcn.training.data.split import Split, draw_split, given_split
from pyg_dualgcn.transforms.features.rows import features_of
from pyg_dualgcn.transforms.ppmi.attributes import ppmi_of

_ENOUGH_GRAPHS = 5  # To hold out whole ones unasked.


def as_graphs(data: Any) -> list[Data]:
    """One graph, a list of them or a dataset, as a list."""
    is_collection = isinstance(data, list | tuple | Dataset)
    graphs = [data[number] for number in range(len(data))] if is_collection else [data]
    if not graphs:
        raise ValueError("'data' holds no graph")
    if is_collection and isinstance(graphs[0], HeteroData):
        raise TypeError("Join several HeteroData into one, with Batch.from_data_list(graphs)")
    for graph in graphs:
        check_data(graph)
    return aligned_graphs(graphs)


def union(graphs: Sequence[Data]) -> Data:
    """The features and edges of all the graphs, and their PPMI edges if all have them."""
    if len(graphs) == 1:
        return graphs[0]
    if any(graph.x is None for graph in graphs):
        raise ValueError(
            "Several graphs need features 'x' in common, since one-hot features fit one graph "
            "only. PyG's LocalDegreeProfile makes some from the edges"
        )
    features = [features_of(graph) for graph in graphs]
    _check_alike("x", features)
    if any(x.layout != torch.strided for x in features):
        features = [x.to_sparse_coo() for x in features]
    whole = Data(x=torch.cat(features))
    whole.edge_index, whole.edge_weight = join_edges(graphs, list(map(adjacency_of, graphs)))
    shapes = {None if graph.edge_attr is None else graph.edge_attr.shape[1:] for graph in graphs}
    if len(shapes) == 1 and None not in shapes:
        whole.edge_attr = torch.cat([graph.edge_attr for graph in graphs])
    if all("ppmi_edge_index" in graph for graph in graphs):
        parts = [ppmi_of(graph) for graph in graphs]
        whole.ppmi_edge_index, whole.ppmi_edge_weight = join_edges(graphs, parts)
    if all(isinstance(graph.get("entity"), Tensor) and "columns" not in graph for graph in graphs):
        whole.entity = torch.cat([graph.entity for graph in graphs])  # A reader's are its own.
    for name in ("columns", "class_names"):  # From read_graph.
        if name in graphs[0]:
            if any(graph.get(name) != graphs[0][name] for graph in graphs):
                raise ValueError(
                    f"The graphs differ in their '{name}'. Read the others with read_graph(..., "
                    f"like=first_graph)"
                )
            whole[name] = graphs[0][name]
    return whole


def join_edges(
    graphs: Sequence[Data], parts: Sequence[tuple[Any, Tensor | None]]
) -> tuple[Tensor, Tensor | None]:
    sizes = [graph.num_nodes for graph in graphs]
    edges = [read_edges(*part, size) for part, size in zip(parts, sizes, strict=True)]
    firsts = accumulate(sizes, initial=0)
    index = torch.cat([ids + first for (ids, _), first in zip(edges, firsts, strict=False)], 1)
    if all(weight is None for _, weight in edges):
        return index, None
    weights = [torch.ones_like(ids[0]) if weight is None else weight for ids, weight in edges]
    return index, torch.cat([weight.float() for weight in weights])


def labelled_union(
    graphs: list[Data],
    column: int,
    seed: int,
    val_graphs: Sequence[int] | None,
    test_graphs: Sequence[int] | None,
) -> tuple[Data, Split | None]:
    """The union with its ``y``, and the split that the masks or the held-out graphs make."""
    whole, is_chosen = union(graphs), val_graphs is not None or test_graphs is not None
    if len(graphs) == 1 and not is_chosen:
        return whole, given_split(whole, column)
    whole = whole.clone() if len(graphs) == 1 else whole
    whole.y = _join_targets(graphs)

    splits = [given_split(graph, column) for graph in graphs]
    chosen = _chosen_roles(len(graphs), val_graphs, test_graphs)
    if not is_chosen and not any(splits):
        is_labelled = torch.tensor([_has_targets(graph.y) for graph in graphs])
        if is_labelled.sum() < _ENOUGH_GRAPHS:
            return whole, None
        _, *drawn = draw_split(is_labelled.long() - 1, seed)
        held_out = [mask.nonzero().tolist() for mask in drawn if mask is not None]
        chosen = _chosen_roles(len(graphs), *held_out)

    masks = []
    for number, (graph, split) in enumerate(zip(graphs, splits, strict=True)):
        own = torch.zeros(3, graph.num_nodes, dtype=torch.bool)
        if number in chosen or split is None:
            own[chosen.get(number, 0)] = True
        else:
            for role, mask in enumerate(split):
                own[role] = False if mask is None else mask
        masks.append(own)
    train, val, test = torch.cat(masks, dim=1)
    return whole, Split(train, val if val.any() else None, test if test.any() else None)


def without_test_graphs(graphs: list[Data], split: Split) -> tuple[list[Data], Tensor | slice]:
    """The graphs that training sees, and their nodes in the union of all.

    A graph that only tests is left out, so that its score is that of a new graph.
    """
    if split.test is None or len(graphs) == 1 or not split.train.any():
        return graphs, slice(None)
    sizes = [graph.num_nodes for graph in graphs]
    pairs = zip(split.visible.split(sizes), split.test.split(sizes), strict=True)
    is_seen = [bool(visible.any() or not test.any()) for visible, test in pairs]
    nodes = torch.tensor(is_seen).repeat_interleave(torch.tensor(sizes))
    return [graph for graph, seen in zip(graphs, is_seen, strict=True) if seen], nodes


def _has_targets(y: Tensor | None) -> bool:
    if y is None:
        return False
    return not (y.isnan() if y.is_floating_point() else y.long() == -1).all()


def _chosen_roles(
    count: int, val_graphs: Sequence[int] | None, test_graphs: Sequence[int] | None
) -> dict[int, int]:
    """From a graph's position to that of its mask in a ``Split``."""
    roles: dict[int, int] = {}
    for role, (name, numbers) in enumerate([("val", val_graphs), ("test", test_graphs)], 1):
        for number in [] if numbers is None else torch.as_tensor(numbers).reshape(-1).tolist():
            is_position = type(number) is int and -count <= number < count
            if not is_position or roles.setdefault(number % count, role) != role:
                raise ValueError(
                    f"'{name}_graphs' must hold positions among the {count} graphs, and none may "
                    f"both validate and test (got {number})"
                )
    return roles


def _join_targets(graphs: Sequence[Data]) -> Tensor:
    """A graph without ``y`` is unlabelled."""
    given = {
        number: as_columns(graph.y, graph.num_nodes, f"the targets of graph {number}").cpu()
        for number, graph in enumerate(graphs)
        if graph.y is not None
    }
    if not given:
        raise TypeError("No graph has targets 'y'")
    _check_alike("y", list(given.values()))
    first, example = next(iter(given.items()))
    unknown = torch.tensor(torch.nan if example.is_floating_point() else -1)
    blanks = [unknown.expand(graph.num_nodes, example.size(1)) for graph in graphs]
    y = torch.cat([given.get(number, blank) for number, blank in enumerate(blanks)])
    return y.squeeze(1) if graphs[first].y.dim() == 1 else y


def _check_alike(name: str, tensors: list[Tensor]) -> None:
    widths = sorted({tensor.size(1) for tensor in tensors})
    if len(widths) > 1:
        raise ValueError(f"Every graph's '{name}' must have the same width (got {widths})")
