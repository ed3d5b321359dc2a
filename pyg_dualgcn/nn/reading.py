"""From the arguments of ``DualGCN.forward`` to checked features and the two graphs."""

import warnings
from typing import TYPE_CHECKING

import torch
from torch import Tensor
from torch_geometric.data import Data

from pyg_dualgcn.nn.linear import check_placement, check_width
from pyg_dualgcn.ops.backend import uncompiled
from pyg_dualgcn.ops.cache import TensorCache
from pyg_dualgcn.ops.edges import Adjacency, adjacency_of, check_data, tensors_of
from pyg_dualgcn.ops.features import check_features, one_hot
from pyg_dualgcn.ops.matrix import Features
from pyg_dualgcn.ops.prepared import Graph
from pyg_dualgcn.ppmi.build import as_edges, recipe_ppmi
from pyg_dualgcn.ppmi.checksum import checked_ppmi
from pyg_dualgcn.recipe import Recipe

if TYPE_CHECKING:
    from pyg_dualgcn.nn.dualgcn import DualGCN


def read_arguments(
    model: "DualGCN",
    x: Tensor | Data,
    edge_index: Adjacency | None,
    ppmi_index: Adjacency | None,
    ppmi_weight: Tensor | None,
    weight: Tensor | None,
) -> tuple[Features, list[Graph]]:
    cache = TensorCache(model.training)
    if edge_index is None and not isinstance(x, Tensor):
        check_data(x)
        if not (ppmi_index is None and ppmi_weight is None and weight is None):
            raise TypeError("Pass either 'data' alone or its tensors, not both")
        return _read_data(model, x, cache)
    if edge_index is None or ppmi_index is None:
        raise ValueError(
            "Pass model(data), or model(x, edge_index, ppmi_edge_index, ppmi_edge_weight) "
            "with the edges from PPMITransform. model.local_branch() needs no PPMI edges"
        )
    local = local_graph(model, edge_index, weight, cache)
    return read_features(model, x, cache), [
        local,
        _ppmi_graph(model, ppmi_index, ppmi_weight, cache),
    ]


def read_features(model: "DualGCN", x: object, cache: TensorCache) -> Features:
    weight = _first_weight(model)
    if isinstance(x, Tensor) and x.dtype != weight.dtype and _was_fitted(model):
        x = x.to(weight.dtype)  # As fit did.
    checked = check_features(x)
    check_width(checked, input_width(model))
    check_placement(checked, weight)
    features: Features = model.scaling(checked, cache)
    return features


def local_graph(
    model: "DualGCN", edges: Adjacency, weight: Tensor | None, cache: TensorCache
) -> Graph:
    hops = None if model.hops is None else model.hops[0]
    return Graph(edges, weight, cache, hops, model.undirected, unit=model.loop_weight)


def input_width(model: "DualGCN") -> int:
    """The columns of ``x``, or -1 until they have been inferred."""
    table = model.scaling.table
    return first_width(model) if table is None else len(table)


def first_width(model: "DualGCN") -> int:
    """``in_channels``, or what it has been inferred to be."""
    if model.in_channels != -1:
        return model.in_channels
    return getattr(_first_map(model), "in_channels", -1)


def one_hot_features(model: "DualGCN", num_nodes: int) -> Tensor:
    if input_width(model) not in (-1, num_nodes):
        raise ValueError(
            f"'x' is None, which means one-hot features for {num_nodes} nodes, but "
            f"in_channels is {input_width(model)}. Such a model fits one graph only"
        )
    weight = _first_weight(model)
    return one_hot(num_nodes, weight.device, weight.dtype)


def _read_data(model: "DualGCN", data: Data, cache: TensorCache) -> tuple[Features, list[Graph]]:
    given = one_hot_features(model, data.num_nodes) if data.x is None else data.x
    x, fields = read_features(model, given, cache), data.to_dict()
    if "sampled_hops" in fields:
        return x, _sampled_graphs(model, data, x.shape[0], cache)
    if "ppmi_edge_index" not in fields and _was_fitted(model):
        ppmi = _recipe_ppmi(model, data, x.device, cache)
    else:
        ppmi = checked_ppmi(data, x.shape[0], cache)
    return x, [local_graph(model, *adjacency_of(data), cache), _ppmi_graph(model, *ppmi, cache)]


def _first_map(model: "DualGCN") -> object:
    if model.trunk is not None:
        return model.trunk.encoder
    return getattr(next(iter(model.convs)), "lin", None)


def _first_weight(model: "DualGCN") -> Tensor:
    weight = getattr(_first_map(model), "weight", None)
    return weight if isinstance(weight, Tensor) else next(model.parameters())


def _was_fitted(model: "DualGCN") -> bool:
    """A model from ``fit`` takes whatever data ``fit`` takes."""
    return "recipe" in model.metadata


def _ppmi_graph(
    model: "DualGCN", edges: Adjacency, weight: Tensor | None, cache: TensorCache
) -> Graph:
    return Graph(edges, weight, cache, None if model.hops is None else model.hops[1])


@uncompiled
def _recipe_ppmi(
    model: "DualGCN", data: Data, device: torch.device, cache: TensorCache
) -> tuple[Tensor, Tensor | None]:
    recipe, seed = Recipe(**model.metadata["recipe"]), model.metadata.get("seed", 0)
    return cache.get(
        ("ppmi", recipe, seed, model.loop_weight, data.num_nodes, device),
        tensors_of(*adjacency_of(data)),
        lambda: as_edges(recipe_ppmi(data, recipe, seed, model.loop_weight), device),
    )


def _sampled_graphs(
    model: "DualGCN", batch: Data, num_nodes: int, cache: TensorCache
) -> list[Graph]:
    """Those of a ``DualNeighborLoader`` batch, whose weights are already normalised."""
    if batch.undirected != model.undirected:
        raise ValueError(f"Give DualNeighborLoader undirected={model.undirected}, as the model has")
    if batch.get("loop_weight", 1.0) != model.loop_weight:
        warnings.warn(
            f"The batch's loops are not as heavy as the model's. Give DualNeighborLoader "
            f"loop_weight={model.loop_weight}",
            stacklevel=2,
        )
    reach = model.num_layers if model.hops is None else max(model.hops)
    hops: tuple[int | None, int | None] = (None, None)
    if "averaged_hops" in batch:  # Then one step over the batch's edges is the average.
        suits_model = tuple(batch.averaged_hops) == model.hops
    else:
        suits_model, hops = batch.sampled_hops >= reach, model.hops or hops
    if not suits_model:
        remedy = f"{reach} entries in num_neighbors" if model.hops is None else f"hops={model.hops}"
        raise ValueError(
            f"The batch was not sampled for this model, which reads {reach} hops. Give "
            f"DualNeighborLoader {remedy}"
        )
    graphs = (adjacency_of(batch), checked_ppmi(batch, num_nodes, cache))
    nodes, degree = batch.get("sampled_ids"), batch.get("full_degree")
    return [
        Graph(*edges, cache, count, normalized=True, nodes=nodes, full_degree=degree)
        for edges, count in zip(graphs, hops, strict=True)
    ]
