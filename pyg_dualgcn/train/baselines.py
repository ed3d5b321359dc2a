"""The simpler models that a report puts beside the user's."""

import warnings
from dataclasses import fields
from functools import partial
from typing import Any

import torch
from torch import Tensor

from pyg_dualgcn.candidates.base import Candidate
from pyg_dualgcn.candidates.constant import Constant
from pyg_dualgcn.candidates.linear import Linear
from pyg_dualgcn.candidates.network import Network
from pyg_dualgcn.candidates.registry import SIMPLE
from pyg_dualgcn.candidates.trees import Trees
from pyg_dualgcn.data.union import as_graphs
from pyg_dualgcn.distributed import Ranks
from pyg_dualgcn.network.loop import Controls
from pyg_dualgcn.recipe import Recipe
from pyg_dualgcn.select import settings
from pyg_dualgcn.select.blending import Share
from pyg_dualgcn.select.search import Row, Search, best
from pyg_dualgcn.select.selection import select
from pyg_dualgcn.select.trainer import Trainer
from pyg_dualgcn.train.fit import device_of, own_generators
from pyg_dualgcn.train.prepare import Options, make_problem, read_given
from pyg_dualgcn.train.result import FitResult, assemble


def fit_baselines(data: Any, recipe: Recipe, **options: Any) -> dict[str, FitResult]:
    """By title. ``options`` are those of ``fit``, so the split and the metric are the same."""
    names: tuple[str, ...] = ("hidden_channels", "feature_scaling", "undirected", "ranking")
    gcn = Recipe.named("gcn", **{name: getattr(recipe, name) for name in names})
    results = {}
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # `fit` has said it all.
        names = tuple(field.name for field in fields(Options) if field.name in options)
        chosen, graphs = Options(**{name: options[name] for name in names}), as_graphs(data)
        given, device = (
            read_given(graphs, gcn, chosen),
            device_of(options.get("device"), graphs[0].x),
        )
        problem = make_problem(given, gcn, chosen, device, Ranks())
        rows: dict[str, list[Candidate]] = {}
        if problem.has_edges:
            rows["Plain GCN"] = [Network(settings.plain_recipes(gcn, problem)[0])]
        rows |= {kind.name.capitalize(): [kind] for kind in SIMPLE}
        if problem.has_features and problem.has_edges:
            rows["No edges"] = [Linear(hops=0), Trees(hops=0)]
        rows["Majority class" if given.goal.task.has_probabilities else "Mean"] = [Constant()]
        for title, candidates in rows.items():
            if all(candidate.obstacle(problem) for candidate in candidates):
                continue
            trainer = Trainer(Controls(chosen.patience))
            with own_generators(device), torch.enable_grad():
                choose = partial(_best_of, candidates)
                selection = select(Recipe(), problem, trainer, options.get("refit", False), choose)
            results[title] = assemble(given, problem, selection, is_blend=True)
    return results


def _best_of(candidates: list[Candidate], search: Search) -> tuple[list[Share], Tensor | None]:
    search.try_rows([Row(bool, lambda _: candidates)])
    return [Share(run := best(search.runs), 1.0)], run.val_outputs
