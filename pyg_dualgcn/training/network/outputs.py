"""A network's outputs for a whole graph, in little memory."""

import copy

import torch
from torch import Tensor
from torch_geometric.data import Data

from pyg_dualgcn._backend.distributed import Ranks
from pyg_dualgcn._backend.ops.backend import widest_float
from pyg_dualgcn._backend.ops.cache import TensorCache
from pyg_dualgcn._backend.ops.edges import adjacency_of, tensors_of
from pyg_dualgcn._backend.ops.prepared import Graph
from pyg_dualgcn.loader import sampler
from pyg_dualgcn.nn.dualgcn import DualGCN
from pyg_dualgcn.nn.linear import check_width
from pyg_dualgcn.nn.reading import input_width, local_graph, one_hot_features
from pyg_dualgcn.training.network.input_steps import KnownLabels, hiding_labels, out_of_fold
from pyg_dualgcn.training.network.shared import SharedPass, on_host
from pyg_dualgcn.transforms.features.rows import FeatureRows, features_of


def model_inputs(model: DualGCN, data: Data) -> tuple[FeatureRows, Graph, list[Tensor]]:
    """What ``model.branches`` takes for the local branch."""
    device = next(model.parameters()).device
    x = one_hot_features(model, data.num_nodes) if data.x is None else features_of(data)
    check_width(x, input_width(model))
    given = adjacency_of(data)
    tensors_of(*given)
    edges, edge_weight = given[0].to(device), given[1]
    if edge_weight is not None:
        is_double = edge_weight.dtype == torch.float64
        edge_weight = edge_weight.to(device, widest_float(device) if is_double else None)
    graph = local_graph(model, edges, edge_weight, TensorCache(), data.get("edge_attr"))
    graph.nodes = data.get("training_rows")
    rows = FeatureRows(x, model.scaling, device)
    return rows, graph, model.extra_inputs(graph, rows)


@torch.no_grad()
def local_outputs(
    model: DualGCN, data: Data, hidden: bool = False, ranks: Ranks | None = None
) -> Tensor:
    """The local branch's outputs, or its last hidden layer."""
    model = model if ranks is None else on_host(model)
    weight = next(model.parameters())
    if any(module.training for module in model.modules()) or weight.dtype != torch.float32:
        model = copy.deepcopy(model).float().eval()
    steps = [step for step in model.input_steps() if isinstance(step, KnownLabels)]
    rows, graph, extras = model_inputs(model, data)
    if steps:
        rows.keep()
    shared = None
    if ranks is not None:
        operator = sampler.local_graph(data, model.undirected, model.loop_weight, graph.cache)
        shared = SharedPass(model, rows, operator.csr, ranks)

    def run(extras: list[Tensor]) -> Tensor:
        if shared is None:
            return model.branches(rows, [graph], extras, hidden)[0]
        return shared(extras, hidden)

    if not steps:
        return run(extras)
    is_labelled = steps[0].columns(graph, rows)[:, -1] > 0
    return out_of_fold(
        lambda mask: run(hiding_labels(model, extras, mask)), is_labelled, graph.nodes
    )


def hidden_outputs(model: DualGCN, data: Data) -> Tensor:
    """The last hidden layer or, of a single layer, the PPMI embedding that it reads."""
    has_hidden = model.residual or model.num_layers > 1
    if has_hidden or model.scaling.table is None:
        return local_outputs(model, data, has_hidden).cpu()
    table = model.scaling.table.cpu()
    return table if data.x is None else data.x.cpu() @ table
