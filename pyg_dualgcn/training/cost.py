"""Refusing a recipe that this graph and machine cannot run, before any work is done."""

from decimal import Decimal

import torch
from torch import Tensor
from torch_geometric.data import Data

from pyg_dualgcn._backend.ops.edges import adjacency_of, read_edges
from pyg_dualgcn._backend.ops.memory import check_memory, check_model, count_weights
from pyg_dualgcn.tasks.goal import Goal
from pyg_dualgcn.training.recipe import Recipe, needs_residual

_USUAL_HOPS = 100  # Up to here, a long run is the graph's doing, and is let be.
_MAX_WORK = 1e14  # Multiplications.
_VISIT_BYTES = 24  # A walk's step: its node and weight, and the node's place in the batch.


def check_cost(
    recipe: Recipe, data: Data, x: Tensor, goal: Goal, batch_size: int | None, device: torch.device
) -> None:
    """``batch_size`` is one rank's."""
    nodes, edges = len(x), read_edges(*adjacency_of(data), data.num_nodes)[0].size(1)
    may_embed = data.x is None and recipe.embedding is not None  # In place of one-hot columns.
    hidden, depth, residual = recipe.hidden_channels, recipe.num_layers, needs_residual(recipe)
    seeds = nodes if batch_size is None else min(batch_size, nodes)
    hidden_layers = depth if residual else depth - 1
    # A step keeps every layer's output for its seeds, and prediction one layer's for all nodes.
    rows = max(seeds * hidden_layers, nodes if hidden_layers else 0)
    # Each weight has a gradient, and two moments in Adam.
    widths = (1 if may_embed else x.size(1), hidden, goal.num_outputs)
    weights = count_weights(widths, depth, residual)
    check_memory(
        f"Training hidden_channels={hidden} and num_layers={depth} on {nodes:,} nodes",
        16 * weights + 4 * rows * hidden,
        device,
    )
    check_model(widths, depth, residual)
    if not isinstance(recipe.hops, tuple):
        return

    hops = recipe.hops[:1] if recipe.second_graph is None else recipe.hops
    if batch_size is None:
        width = hidden if depth > 1 else goal.num_outputs
        work = 2 * recipe.epochs * sum(hops) * (edges + nodes) * width
        if max(hops) > _USUAL_HOPS and work > _MAX_WORK:
            raise ValueError(
                f"hops={recipe.hops} would take about {Decimal(work):.1e} multiplications over "
                f"{recipe.epochs:,} epochs, above the limit of {_MAX_WORK:.0e}. Use fewer hops"
            )
    else:
        check_memory(
            f"A batch of {seeds:,} seeds with hops={recipe.hops} and fanout={recipe.fanout}",
            _VISIT_BYTES * seeds * recipe.fanout * max(hops),
        )
