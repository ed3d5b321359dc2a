"""From the arguments of ``DualGCN.forward`` to checked features and the two graphs."""

from collections.abc import Iterator
from typing import Any, NamedTuple, Protocol

import torch
from torch import Tensor
from torch_geometric.data import Data

from pyg_dualgcn._backend.ops.cache import TensorCache
from pyg_dualgcn._backend.ops.edges import (
    Adjacency,
    adjacency_of,
    check_data,
    check_no_stray_weights,
    is_edge_list,
)
from pyg_dualgcn._backend.ops.features import check_features, one_hot
from pyg_dualgcn._backend.ops.matrix import Features
from pyg_dualgcn._backend.ops.prepared import Graph
from pyg_dualgcn.nn.linear import check_placement, check_width
from pyg_dualgcn.nn.residual import ResidualTrunk
from pyg_dualgcn.transforms.features.scaling import FeatureScaling
from pyg_dualgcn.transforms.ppmi.attributes import attached_ppmi, batch_of, built_ppmi
from pyg_dualgcn.transforms.ppmi.transform import PPMITransform


class Model(Protocol):
    """What is read of a ``DualGCN`` here."""

    training: bool
    in_channels: int
    num_layers: int
    hops: tuple[int, int] | None
    undirected: bool
    loop_weight: float
    ppmi: PPMITransform
    fitted: Any  # A model from `fit` takes whatever data `fit` takes.
    takes_edge_attr: bool
    scaling: FeatureScaling
    convs: torch.nn.ModuleList
    trunk: ResidualTrunk | None

    def parameters(self) -> Iterator[torch.nn.Parameter]: ...


class Inputs(NamedTuple):
    x: Features
    graphs: list[Graph]  # The local one, then that of PPMI if the call asks for both branches.


def read_arguments(
    model: Model,
    x: Tensor | Data,
    edge_index: Adjacency | None = None,
    ppmi_edge_index: Adjacency | None = None,
    ppmi_edge_weight: Tensor | None = None,
    edge_weight: Tensor | None = None,
    edge_attr: Tensor | None = None,
    batch: Tensor | None = None,
) -> Inputs:
    others = (ppmi_edge_index, ppmi_edge_weight, edge_weight, edge_attr, batch)
    if edge_index is None and not isinstance(x, Tensor):
        check_data(x)
        if any(each is not None for each in others):
            raise TypeError("Pass either 'data' alone or its tensors, not both")
        return _read_both_graphs(model, x)
    cache = TensorCache(model.training)
    features = _read_features(model, x, cache)
    if edge_index is None:
        raise TypeError("Pass model(x, edge_index), or model(data)")
    if ppmi_edge_index is None or _is_edge_weight(ppmi_edge_index):
        # Then the third and fourth arguments are those of PyG's models.
        edge_weight = _once("edge_weight", ppmi_edge_index, edge_weight)
        batch = _once("batch", ppmi_edge_weight, batch)
        ppmi_edge_index = None
    if edge_attr is not None and not model.takes_edge_attr:
        raise ValueError(
            "This model does not read 'edge_attr'. Leave it out, pass weights as 'edge_weight', or "
            "train a model that reads it with fit(data, use_edge_attr=True)"
        )
    local = local_graph(model, edge_index, edge_weight, cache, edge_attr, batch)
    local.x = x
    if ppmi_edge_index is None:
        return Inputs(features, [local])
    return Inputs(features, [local, _beside(local, model, ppmi_edge_index, ppmi_edge_weight)])


def ppmi_graph(model: Model, local: Graph, num_nodes: int) -> Graph:
    """The one that a model builds when it is given none."""
    edges = local.edges, local.weight, num_nodes, local.batch
    built = built_ppmi(*edges, model.ppmi.options, local.cache, local.unit, local.x)
    return _beside(local, model, *built)


def _beside(local: Graph, model: Model, edges: Adjacency, weight: Tensor | None) -> Graph:
    hops = None if model.hops is None else model.hops[1]
    return Graph(edges, weight, local.cache, hops, batch=local.batch)


def _is_edge_weight(third: Any) -> bool:
    return is_edge_list(third) and (third.dim() == 1 or third.is_floating_point())


def _once(name: str, by_position: Tensor | None, by_name: Tensor | None) -> Tensor | None:
    if by_position is not None and by_name is not None:
        raise TypeError(f"'{name}' was given twice: by position, and by name")
    return by_name if by_position is None else by_position


def _read_features(model: Model, x: object, cache: TensorCache) -> Features:
    weight = _first_weight(model)
    if isinstance(x, Tensor) and x.dtype != weight.dtype and model.fitted is not None:
        x = x.to(weight.dtype)
    checked = check_features(x)
    check_width(checked, input_width(model))
    check_placement(checked, weight)
    features: Features = model.scaling(checked, cache)
    return features


def local_graph(
    model: Model,
    edges: Adjacency,
    weight: Tensor | None,
    cache: TensorCache,
    edge_attr: Tensor | None = None,
    batch: Tensor | None = None,
) -> Graph:
    hops, unit = None if model.hops is None else model.hops[0], model.loop_weight
    return Graph(
        edges, weight, cache, hops, model.undirected, unit=unit, edge_attr=edge_attr, batch=batch
    )


def input_width(model: Model) -> int:
    """The columns of ``x``, or -1 until they have been inferred."""
    table = model.scaling.table
    return first_width(model) if table is None else len(table)


def first_width(model: Model) -> int:
    """``in_channels``, or what it has been inferred to be."""
    if model.in_channels != -1:
        return model.in_channels
    return getattr(_first_map(model), "in_channels", -1)


def one_hot_features(model: Model, num_nodes: int) -> Tensor:
    if input_width(model) not in (-1, num_nodes):
        raise ValueError(
            f"'x' is None, which means one-hot features for {num_nodes} nodes, but "
            f"in_channels is {input_width(model)}. Such a model fits one graph only"
        )
    weight = _first_weight(model)
    return one_hot(num_nodes, weight.device, weight.dtype)


def read_data(model: Model, data: Data) -> Inputs:
    """With the local graph alone."""
    cache, edge_attr = TensorCache(model.training), data.get("edge_attr")
    given = one_hot_features(model, data.num_nodes) if data.x is None else data.x
    if edge_attr is not None and model.fitted is None:
        check_no_stray_weights(data)
    local = local_graph(model, *adjacency_of(data), cache, edge_attr, batch_of(data))
    local.x = data.x
    return Inputs(_read_features(model, given, cache), [local])


def _read_both_graphs(model: Model, data: Data) -> Inputs:
    x, (local,) = read_data(model, data)
    if data.x is None and model.fitted is not None and not model.training:
        model.fitted[0].check_same_graph(data)
    if "sampled_hops" in data:
        return Inputs(x, _sampled_graphs(model, data, local.cache))
    if (attached := attached_ppmi(data, x.shape[0], local.cache)) is None:
        return Inputs(x, [local, ppmi_graph(model, local, x.shape[0])])
    return Inputs(x, [local, _beside(local, model, *attached)])


def _first_map(model: Model) -> object:
    if model.trunk is not None:
        return model.trunk.encoder
    return getattr(next(iter(model.convs)), "lin", None)


def _first_weight(model: Model) -> Tensor:
    weight = getattr(_first_map(model), "weight", None)
    return weight if isinstance(weight, Tensor) else next(model.parameters())


def _sampled_graphs(model: Model, batch: Data, cache: TensorCache) -> list[Graph]:
    """Those of a ``DualNeighborLoader`` batch, whose weights are already normalised."""
    if (batch.undirected, batch.loop_weight) != (model.undirected, model.loop_weight):
        raise ValueError(
            f"The batch's edges were normalised for another model. Give DualNeighborLoader "
            f"undirected={model.undirected} and loop_weight={model.loop_weight}"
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
    graphs = (adjacency_of(batch), (batch.ppmi_edge_index, batch.ppmi_edge_weight))
    nodes, degree = batch.get("sampled_ids"), batch.get("full_degree")
    return [
        Graph(*edges, cache, count, normalized=True, nodes=nodes, full_degree=degree)
        for edges, count in zip(graphs, hops, strict=True)
    ]
