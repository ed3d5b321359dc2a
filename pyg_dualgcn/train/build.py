"""A candidate's model, with the input steps that are fitted to the problem."""

import copy
from typing import Any

import torch

from pyg_dualgcn.candidates.problem import Problem
from pyg_dualgcn.inputs.scaling import fit_scaling
from pyg_dualgcn.inputs.steps import Degree, Embedding, KnownLabels
from pyg_dualgcn.nn.dualgcn import DualGCN
from pyg_dualgcn.nn.scaling import FeatureScaling
from pyg_dualgcn.select.runs import Candidate

# Blocks add normalised updates to what the encoder makes, and would drown rows of length 1.
_ROW_LENGTH = 4.0


def build_model(problem: Problem, candidate: Candidate) -> DualGCN:
    recipe, goal = candidate.recipe, problem.goal
    assert recipe.hops != "auto" and recipe.input_dropout != "auto" and recipe.embedding != "auto"
    scaling = _scaling(problem, candidate)
    model = DualGCN(
        problem.x.size(1) if scaling.table is None else scaling.table.size(1),
        recipe.hidden_channels,
        goal.num_outputs,
        recipe.num_layers,
        dropout=recipe.dropout,
        input_dropout=recipe.input_dropout,
        node_dropout=recipe.node_dropout,
        hops=recipe.hops,
        undirected=recipe.undirected,
        residual=bool(recipe.residual),
        loop_weight=problem.edges.unit,
    )
    model.scaling = scaling
    if model.loop_weight != 1:
        model.fitted_loop_weight = torch.tensor(model.loop_weight)
    if goal.units is not None:
        centre, spread = goal.units
        model.target_centre = torch.stack([centre.float(), (centre - centre.float()).float()])
        model.target_spread = spread.float()
    if model.trunk is not None:
        _prepare_trunk(model, problem, candidate)
    if (recipe.residual or recipe.embedding) and goal.task.has_probabilities:
        # Learning that a class is rare would take the first epochs.
        shares = goal.task.shares(problem.labels.train, goal.num_outputs).clamp(1e-3, 1 - 1e-3)
        last: Any = model.convs[-1] if model.trunk is None else model.trunk.head
        last.bias.detach().copy_(goal.task.link(shares))
    return model.to(problem.device, torch.float32)


def _scaling(problem: Problem, candidate: Candidate) -> FeatureScaling:
    recipe, scaling = candidate.recipe, copy.deepcopy(problem.scaling)
    if recipe.feature_scaling not in ("auto", scaling.row_norm):  # A blend's variant.
        scaling = fit_scaling(problem.x, recipe.feature_scaling)
    if isinstance(recipe.embedding, int) and not problem.has_features:
        scaling = FeatureScaling(None)
        scaling.table = problem.embedding(recipe.embedding)
    if (recipe.residual or recipe.embedding) and recipe.feature_scaling is not None:
        scaling.gain = torch.tensor(_ROW_LENGTH)
    return scaling


def _prepare_trunk(model: DualGCN, problem: Problem, candidate: Candidate) -> None:
    assert model.trunk is not None
    recipe, goal, train = candidate.recipe, problem.goal, problem.labels.train
    steps, width = model.trunk.inputs, recipe.hidden_channels
    steps.append(Degree.fitted(problem.edges, problem.num_nodes, width))
    if isinstance(recipe.embedding, int) and problem.has_features:
        steps.append(Embedding.holding(_ROW_LENGTH * problem.embedding(recipe.embedding), width))
    if candidate.reads_labels:
        known = goal.task.encode(goal.standardized(train), goal.num_outputs)
        steps.append(KnownLabels.holding(KnownLabels.encode(known), width))
    with torch.no_grad():  # Blocks that start as the identity let a deep model learn as soon.
        for name, parameter in model.trunk.blocks.named_parameters():
            if ".out." in name:
                parameter.zero_()
