"""Exact prediction, one layer at a time."""

import copy
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Data

from pyg_dualgcn.loader.sampler import local_graph
from pyg_dualgcn.nn.dualgcn import DualGCN
from pyg_dualgcn.ops.edges import check_data
from pyg_dualgcn.ops.graph import NormalizedGraph
from pyg_dualgcn.ops.matrix import from_csr
from pyg_dualgcn.train.features import FeatureRows, features_of, row_chunks

_COLUMNS = 16  # Propagated at once: a cache line of each node.


def predict(model: DualGCN, data: Data) -> Tensor:
    """Class probabilities ``[N, C]`` from the local branch, in float32. No PPMI is needed.

    The result is exact. Beside the graph, memory holds one layer's input and output, and
    features are read a block of rows at a time.
    """
    return local_outputs(model, data, model.num_layers).softmax(1)


def local_outputs(model: DualGCN, data: Data, depth: int) -> Tensor:
    """What the local branch's first ``depth`` layers give, before any activation."""
    check_data(data)
    _check_columns(model, data)
    model = copy.deepcopy(model).float().eval()
    x = features_of(data) if data.x is not None else model._one_hot(data.num_nodes)
    model._layers[0]._check_width(x)
    features = FeatureRows(x, model.scaling, next(model.parameters()).device)
    with torch.no_grad():
        return local_logits(model, features, local_graph(data, model.undirected), depth)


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


def local_logits(
    model: DualGCN, features: FeatureRows, graph: NormalizedGraph, depth: int | None = None
) -> Tensor:
    operator = from_csr(graph.csr, features.device, torch.float32)
    size = graph.csr.num_rows
    h = torch.empty(
        size, model._layers[0].out_channels, dtype=torch.float32, device=features.device
    )
    for layer, conv in enumerate(model._layers[:depth]):
        if layer:
            h = conv._project(h.relu_())
        else:
            for rows in row_chunks(size, features.width):
                h[rows] = conv._project(features[np.arange(rows.start, rows.stop)])
        hops = None if model.hops is None else 0 if layer else model.hops[0]
        if hops != 0:
            for columns in h.split(_COLUMNS, dim=1):
                columns.copy_(operator.matmul(columns, None, hops))
        if conv.bias is not None:
            h += conv.bias
    return h
