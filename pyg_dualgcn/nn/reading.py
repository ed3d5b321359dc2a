"""From the arguments of ``DualGCN.forward`` to checked features and the two graphs."""

import warnings
from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any, Protocol

import torch
from torch import Tensor
from torch_geometric.data import Data

from pyg_dualgcn._backend.ops.backend import uncompiled
from pyg_dualgcn._backend.ops.cache import TensorCache
from pyg_dualgcn._backend.ops.edges import Adjacency, adjacency_of, check_data, tensors_of
from pyg_dualgcn._backend.ops.features import check_features, one_hot
from pyg_dualgcn._backend.ops.matrix import Features
from pyg_dualgcn._backend.ops.prepared import Graph
from pyg_dualgcn.nn.linear import check_placement, check_width
from pyg_dualgcn.nn.residual import ResidualTrunk
from pyg_dualgcn.transforms.features.scaling import FeatureScaling
from pyg_dualgcn.transforms.ppmi.build import as_edges, recipe_ppmi
from pyg_dualgcn.transforms.ppmi.checksum import checked_ppmi


class Model(Protocol):
    """What is read of a ``DualGCN`` here."""

    training: bool
    in_channels: int
    num_layers: int
    hops: tuple[int, int] | None
    undirected: bool
    loop_weight: float
    metadata: dict[str, Any]
    fitted: Any
    scaling: FeatureScaling
    convs: torch.nn.ModuleList
    trunk: ResidualTrunk | None

    def parameters(self) -> Iterator[torch.nn.Parameter]: ...

    def input_steps(self) -> list[Any]: ...


def read_arguments(
    model: Model,
    x: Tensor | Data,
    edge_index: Adjacency | None,
    ppmi_index: Adjacency | None,
    ppmi_weight: Tensor | None,
    weight: Tensor | None,
    edge_attr: Tensor | None,
) -> tuple[Features, list[Graph]]:
    cache = TensorCache(model.training)
    if edge_index is None and not isinstance(x, Tensor):
        check_data(x)
        if not (
            ppmi_index is None and ppmi_weight is None and weight is None and edge_attr is None
        ):
            raise TypeError("Pass either 'data' alone or its tensors, not both")
        return _read_data(model, x, cache)
    if edge_index is None or ppmi_index is None:
        check_features(x)
        raise ValueError(
            "Pass model(data), or model(x, edge_index, ppmi_edge_index, ppmi_edge_weight) "
            "with the edges from PPMITransform. model.local_branch() needs no PPMI edges"
        )
    features, local = read_local(model, x, edge_index, weight, edge_attr, cache)
    return features, [local, _ppmi_graph(model, ppmi_index, ppmi_weight, cache)]


def read_local(
    model: Model,
    x: Tensor,
    edges: Adjacency,
    weight: Tensor | None,
    edge_attr: Tensor | None,
    cache: TensorCache,
) -> tuple[Features, Graph]:
    features = _read_features(model, x, cache)
    # Validation may keep a model that does without the columns that it was offered.
    is_taken = (model.fitted and model.fitted[0].has_edge_attr) or any(
        step.reads_edge_attr for step in model.input_steps()
    )
    if edge_attr is not None and not is_taken:
        raise ValueError(
            "This model does not read 'edge_attr'. Leave it out, or train one that does with "
            "fit(data, use_edge_attr=True)"
        )
    return features, local_graph(model, edges, weight, cache, edge_attr)


def _read_features(model: Model, x: object, cache: TensorCache) -> Features:
    weight = _first_weight(model)
    if isinstance(x, Tensor) and x.dtype != weight.dtype and _was_fitted(model):
        x = x.to(weight.dtype)  # As fit did.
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
) -> Graph:
    hops, unit = None if model.hops is None else model.hops[0], model.loop_weight
    return Graph(edges, weight, cache, hops, model.undirected, unit=unit, edge_attr=edge_attr)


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


def _read_data(model: Model, data: Data, cache: TensorCache) -> tuple[Features, list[Graph]]:
    given = one_hot_features(model, data.num_nodes) if data.x is None else data.x
    x, fields = _read_features(model, given, cache), data.to_dict()
    if "sampled_hops" in fields:
        return x, _sampled_graphs(model, data, x.shape[0], cache)
    if "ppmi_edge_index" not in fields and _was_fitted(model):
        ppmi = _recipe_ppmi(model, data, x.device, cache)
    else:
        ppmi = checked_ppmi(data, x.shape[0], cache)
    local = local_graph(model, *adjacency_of(data), cache, fields.get("edge_attr"))
    return x, [local, _ppmi_graph(model, *ppmi, cache)]


def _first_map(model: Model) -> object:
    if model.trunk is not None:
        return model.trunk.encoder
    return getattr(next(iter(model.convs)), "lin", None)


def _first_weight(model: Model) -> Tensor:
    weight = getattr(_first_map(model), "weight", None)
    return weight if isinstance(weight, Tensor) else next(model.parameters())


def _was_fitted(model: Model) -> bool:
    """A model from ``fit`` takes whatever data ``fit`` takes."""
    return "recipe" in model.metadata


def _ppmi_graph(model: Model, edges: Adjacency, weight: Tensor | None, cache: TensorCache) -> Graph:
    return Graph(edges, weight, cache, None if model.hops is None else model.hops[1])


@uncompiled
def _recipe_ppmi(
    model: Model, data: Data, device: torch.device, cache: TensorCache
) -> tuple[Tensor, Tensor | None]:
    recipe, seed = SimpleNamespace(**model.metadata["recipe"]), model.metadata.get("seed", 0)
    return cache.get(
        ("ppmi", repr(recipe), seed, model.loop_weight, data.num_nodes, device),
        tensors_of(*adjacency_of(data)),
        lambda: as_edges(recipe_ppmi(data, recipe, seed, model.loop_weight), device),
    )


def _sampled_graphs(model: Model, batch: Data, num_nodes: int, cache: TensorCache) -> list[Graph]:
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
