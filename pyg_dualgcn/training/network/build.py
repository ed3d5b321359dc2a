"""Building a network: for a problem, with input steps fitted to it, or from its description."""

import copy
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch.nn import Module

from pyg_dualgcn.nn.dualgcn import DualGCN
from pyg_dualgcn.training.data.problem import Problem
from pyg_dualgcn.training.network.edge_summaries import EdgeSummaries
from pyg_dualgcn.training.network.input_steps import (
    ROW_LENGTH,
    STEPS,
    Degree,
    EdgeInputs,
    Embedding,
    KnownLabels,
)
from pyg_dualgcn.training.recipe import Recipe, ppmi_settings
from pyg_dualgcn.transforms.features.rows import HOST, FeatureRows
from pyg_dualgcn.transforms.features.scaling import FeatureScaling

_SETTINGS = ("improved", "add_self_loops", "normalize", "aggr", "flow", "eps")


@dataclass(frozen=True)
class Design:
    recipe: Recipe  # With no "auto" left.
    reads_labels: bool = False
    draw: int = 0  # Tells apart runs that differ only in their random numbers.


def build_model(problem: Problem, design: Design) -> DualGCN:
    recipe, goal = design.recipe, problem.goal
    assert recipe.hops != "auto" and recipe.input_dropout != "auto" and recipe.embedding != "auto"
    scaling = _scaling(problem, design)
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
        ppmi=ppmi_settings(vars(recipe), problem.seed),
    )
    model.scaling = scaling
    if model.loop_weight != 1:
        model.fitted_loop_weight = torch.tensor(model.loop_weight)
    if goal.units is not None:
        centre, spread = goal.units
        model.target_centre = torch.stack([centre.float(), (centre - centre.float()).float()])
        model.target_spread = spread.float()
    if model.trunk is not None:
        _prepare_trunk(model, problem, design)
    if (recipe.residual or recipe.embedding) and goal.task.has_probabilities:
        # Learning that a class is rare would take the first epochs.
        shares = goal.task.shares(problem.labels.train, goal.num_outputs).clamp(1e-3, 1 - 1e-3)
        last: Any = model.convs[-1] if model.trunk is None else model.trunk.head
        last.bias.detach().copy_(goal.task.link(shares))
    return model.to(problem.device, torch.float32)


def _scaling(problem: Problem, design: Design) -> FeatureScaling:
    recipe, scaling = design.recipe, copy.deepcopy(problem.scaling)
    if recipe.feature_scaling not in ("auto", scaling.row_norm):  # A blend's variant.
        scaling = FeatureScaling.fitted(problem.x, recipe.feature_scaling)
    if isinstance(recipe.embedding, int) and not problem.has_features:
        scaling = FeatureScaling(None)
        scaling.table = problem.embedding(recipe.embedding)
    if (recipe.residual or recipe.embedding) and recipe.feature_scaling is not None:
        scaling.gain = torch.tensor(ROW_LENGTH)
    return scaling


def _prepare_trunk(model: DualGCN, problem: Problem, design: Design) -> None:
    assert model.trunk is not None
    recipe, goal, train = design.recipe, problem.goal, problem.labels.train
    steps, width = model.trunk.inputs, recipe.hidden_channels
    steps.append(Degree.fitted(problem.edges, problem.num_nodes, width))
    if isinstance(recipe.embedding, int) and problem.has_features:
        steps.append(Embedding.fitted(ROW_LENGTH * problem.embedding(recipe.embedding), width))
    if recipe.edge_summaries:
        rows = FeatureRows(problem.x, model.scaling, HOST)
        build = partial(EdgeSummaries.fitted, problem.edges, rows, problem.seed)
        summaries = problem.cached(("edges", recipe.feature_scaling, recipe.embedding), build)
        steps.append(EdgeInputs.fitted(summaries, rows.shape[1], width))
    if design.reads_labels:
        known = goal.task.encode(goal.standardized(train), goal.num_outputs)
        steps.append(KnownLabels.fitted(KnownLabels.encode(known), width))
    with torch.no_grad():  # Blocks that start as the identity let a deep model learn as soon.
        for name, parameter in model.trunk.blocks.named_parameters():
            if ".out." in name:
                parameter.zero_()


def describe(model: DualGCN) -> dict[str, Any]:
    """What ``rebuild`` needs. Refuses a model that it would build otherwise."""
    is_foreign = not len(model.ppmi_convs)
    description = {
        "arguments": model.arguments(),
        "conv": type(model.convs[0]).__name__ if is_foreign else None,
        "inputs": [[type(step).__name__, step.lin.in_channels] for step in model.input_steps()],
    }
    expected, actual = _layers(rebuild(description | {"conv": None}, None)), _layers(model)
    for name in sorted(actual.keys() | expected.keys()):
        is_callers = is_foreign and name.startswith(("convs.", "ppmi_convs."))
        if name.split(".")[0] not in expected:  # Attached, as a loss may be, and never called.
            is_callers = type(model) is DualGCN and not model.get_submodule(name).state_dict()
        if actual.get(name) != expected.get(name) and not is_callers:
            raise ValueError(
                f"The model's layer '{name}' was replaced or changed: it is {actual.get(name)}, "
                f"and load would make it {expected.get(name)}. A file holds no code. Build the "
                f"model with conv= and give load the same, or use torch.save(model.state_dict())"
            )
    return description


def _layers(model: DualGCN) -> dict[str, str]:
    """Each module's class, and those of its settings that change what it computes."""
    return {
        name: f"{type(module).__module__}.{type(module).__qualname__}"
        + "".join(f" with {key}={vars(module)[key]!r}" for key in _SETTINGS if key in vars(module))
        + (" with another forward" if "forward" in vars(module) else "")
        for name, module in model.named_modules()
        if name
    }


def rebuild(description: dict[str, Any], conv: Callable[[int, int], Module] | None) -> DualGCN:
    if description["conv"] is not None and conv is None:
        raise ValueError(f"its layers are {description['conv']}. Pass the conv= that made them")
    if conv is not None:  # Its layers may hold more than their state, so they are built for real.
        with torch.random.fork_rng([]):
            return DualGCN(**description["arguments"], conv=conv)
    with torch.device("meta"):  # Allocates nothing, and draws no random numbers.
        model = DualGCN(**description["arguments"])
        if model.trunk is not None:
            for name, width in description["inputs"]:
                model.trunk.inputs.append(STEPS[name](width, model.hidden_channels))
    return model
