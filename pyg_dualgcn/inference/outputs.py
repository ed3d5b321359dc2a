"""A model's outputs for a whole graph, in little memory."""

import copy
from functools import partial

import torch
from torch import Tensor
from torch_geometric.data import Data

from pyg_dualgcn.distributed import Ranks
from pyg_dualgcn.inference.blend import Blend, first_model
from pyg_dualgcn.inference.shared import SharedPass, on_host
from pyg_dualgcn.inputs.rows import FeatureRows, features_of
from pyg_dualgcn.inputs.steps import KnownLabels, hiding_labels
from pyg_dualgcn.loader import sampler
from pyg_dualgcn.nn.dualgcn import DualGCN
from pyg_dualgcn.nn.linear import check_width
from pyg_dualgcn.nn.reading import input_width, local_graph, one_hot_features
from pyg_dualgcn.ops.backend import widest_float
from pyg_dualgcn.ops.cache import TensorCache
from pyg_dualgcn.ops.edges import adjacency_of, tensors_of
from pyg_dualgcn.ops.prepared import Graph

_FOLDS = 5


def model_outputs(model: DualGCN | Blend, data: Data, ranks: Ranks | None = None) -> Tensor:
    """Logits, or standardised values. With ``ranks``, by the pass of ``inference.shared``."""
    outputs_of = partial(local_outputs, ranks=ranks)
    return model.combine(data, outputs_of) if isinstance(model, Blend) else outputs_of(model, data)


def embeddings_of(model: DualGCN | Blend, data: Data) -> Tensor:
    """The last hidden layer or, of a linear model, the PPMI embedding that it reads."""
    first = first_model(model)
    has_hidden = first.residual or first.num_layers > 1
    if has_hidden or first.scaling.table is None:
        return local_outputs(first, data, has_hidden).cpu()
    table = first.scaling.table.cpu()
    return table if data.x is None else data.x.cpu() @ table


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
    graph = local_graph(model, edges, edge_weight, TensorCache())
    return FeatureRows(x, model.scaling, device), graph, model.extra_inputs(graph, len(x))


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

    outputs = run(extras)

    for step in steps:  # A labelled node's output comes from a pass that hides its label.
        labelled = step.table[:, -1].nonzero()[:, 0]
        for fold in range(_FOLDS):
            mask = torch.zeros(len(outputs), dtype=torch.bool, device=weight.device)
            mask[labelled[fold::_FOLDS]] = True
            outputs[mask] = run(hiding_labels(model, extras, mask))[mask]
    return outputs
