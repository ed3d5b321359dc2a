"""Which paths of a typed graph a model relies on."""

import copy
from typing import Any

import torch
from torch_geometric.data import HeteroData

from pyg_dualgcn.training.prediction.pipeline import Pipeline

_SAMPLE = 2000


def path_importance(model: Any, data: HeteroData) -> dict[str, float]:
    """Each path's share of how far the estimates move when its summaries are shuffled among the
    nodes, the largest first. No label is read."""
    pipeline = Pipeline.of(model)
    (graph, members), task = pipeline.prepare(data), pipeline.readout.task
    if graph.x is None:
        return {}
    generator = torch.Generator().manual_seed(0)
    if not graph.edge_index.numel():  # Each node stands alone, so some can stand for all.
        graph.x = graph.x[torch.randperm(graph.num_nodes, generator=generator)[:_SAMPLE]]
        graph.num_nodes = len(graph.x)
    usual = task.activate(pipeline.outputs(graph, members))
    order, moves = torch.randperm(graph.num_nodes, generator=generator), {}
    for path in dict.fromkeys(graph.column_paths):
        shuffled = copy.copy(graph)
        is_own = torch.tensor([each == path for each in graph.column_paths], device=graph.x.device)
        shuffled.x = graph.x[order].where(is_own, graph.x)
        moves[path] = float(
            (task.activate(pipeline.outputs(shuffled, members)) - usual).abs().mean()
        )
    total = sum(moves.values()) or 1.0
    return {path: moves[path] / total for path in sorted(moves, key=lambda path: -moves[path])}
