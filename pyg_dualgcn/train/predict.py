"""Exact prediction, one layer at a time."""

import copy
from typing import Any

import torch
from torch import Tensor
from torch_geometric.data import Data

from pyg_dualgcn.nn.dualgcn import DualGCN
from pyg_dualgcn.nn.linear import check_width
from pyg_dualgcn.nn.reading import input_width, local_graph, one_hot_features
from pyg_dualgcn.ops.cache import Look
from pyg_dualgcn.ops.edges import adjacency_of, check_data, read_edges
from pyg_dualgcn.train.features import FeatureRows, features_of


def predict(model: DualGCN, data: Data) -> Tensor:
    """Class probabilities ``[N, C]`` from the local branch, in float32. No PPMI is needed.

    The result is exact. Beside the graph, memory holds one layer's input and output, and
    features are read a block of rows at a time.
    """
    return local_outputs(getattr(model, "model", model), data).softmax(1)


def local_outputs(model: DualGCN, data: Data, hidden: bool = False) -> Tensor:
    """The local branch's outputs, or its last hidden layer."""
    check_data(data)
    _check_columns(model, data)
    if model.training or next(model.parameters()).dtype != torch.float32:
        model = copy.deepcopy(model).float().eval()
    x = features_of(data) if data.x is not None else one_hot_features(model, data.num_nodes)
    check_width(x, input_width(model))
    device = next(model.parameters()).device
    edges, weight = (
        None if part is None else part.to(device)
        for part in read_edges(*adjacency_of(data), data.num_nodes)
    )
    with torch.no_grad():
        graph = local_graph(model, edges, weight, Look())
        return model.branches(FeatureRows(x, model.scaling, device), [graph], hidden)[0]


def _check_columns(model: DualGCN, data: Data) -> None:
    """Tables that were read on their own can have the same width and another meaning."""
    if "columns" not in model.metadata or "columns" not in data:
        return

    def meaning(columns: dict[str, Any]) -> list[Any]:
        return [columns["sparse"], *((c["name"], c.get("categories")) for c in columns["features"])]

    same_nodes = data.x is not None or data.node_ids == model.metadata.get("node_ids")
    if meaning(data.columns) != meaning(model.metadata["columns"]) or not same_nodes:
        raise ValueError(
            "'data' has other feature columns or nodes than the model was trained on. Read the "
            "tables with read_graph(..., like=model)"
        )
