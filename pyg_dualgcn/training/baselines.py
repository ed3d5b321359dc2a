"""The simpler models that a report puts beside the user's."""

import warnings
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor

from pyg_dualgcn._backend.distributed import Ranks
from pyg_dualgcn.training.candidates.base import Candidate
from pyg_dualgcn.training.candidates.constant import Constant
from pyg_dualgcn.training.candidates.linear import Linear
from pyg_dualgcn.training.candidates.network import NetworkCandidate
from pyg_dualgcn.training.candidates.registry import SIMPLE
from pyg_dualgcn.training.candidates.trees import Trees
from pyg_dualgcn.training.data.dataset import FitOptions, SplitDataset
from pyg_dualgcn.training.data.problem import Problem
from pyg_dualgcn.training.fitting import device_of, own_generators
from pyg_dualgcn.training.network.loop import Controls
from pyg_dualgcn.training.recipe import Recipe
from pyg_dualgcn.training.result import FitResult, assemble
from pyg_dualgcn.training.search import settings
from pyg_dualgcn.training.search.blending import Share
from pyg_dualgcn.training.search.search import Row, Search, Trainer, best
from pyg_dualgcn.training.search.selection import select
from pyg_dualgcn.transforms.features.scaling import FeatureScaling


def fit_baselines(data: SplitDataset, recipe: Recipe, options: FitOptions) -> dict[str, FitResult]:
    """By title. ``options`` are those of ``fit``, so the split and the metric are the same."""
    shared = ("hidden_channels", "feature_scaling", "undirected", "ranking")
    gcn = Recipe.named("gcn", **{name: getattr(recipe, name) for name in shared})
    device, results = device_of(options.device, data.dataset), {}
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # `fit` has said it all.
        whole = data.problem(gcn, options, device, Ranks())
        for title, problem, candidates in _baselines(data, whole, gcn):
            if all(candidate.obstacle(problem) for candidate in candidates):
                continue
            trainer, choose = Trainer(Controls(options.patience)), partial(_best_of, candidates)
            with own_generators(device), torch.enable_grad():
                selection = select(Recipe(), problem, trainer, options.refit, choose)
            results[title] = assemble(data, problem, selection, is_blend=True)
    return results


def _baselines(
    data: SplitDataset, problem: Problem, gcn: Recipe
) -> Iterator[tuple[str, Problem, list[Candidate]]]:
    edgeless: list[Candidate] = [Linear(hops=0), Trees(hops=0)]
    if problem.has_edges:
        yield "Plain GCN", problem, [NetworkCandidate(settings.plain_recipes(gcn, problem)[0])]
    # Path summaries hold the neighbours' columns already.
    kinds = {kind.name: kind for kind in [*SIMPLE, *(edgeless if problem.is_typed else [])]}
    for name, kind in kinds.items():
        yield name.capitalize(), problem, [kind]
    if data.summarizer is None:
        if problem.has_features and problem.has_edges:
            yield "No edges", problem, edgeless
    elif problem.has_features:
        own, paths = FeatureScaling(None), data.summarizer.column_paths
        is_own = torch.tensor([path == data.summarizer.target for path in paths])
        # It picks those columns, after one of zeros, since the table may have none.
        own.table = F.pad(torch.eye(len(paths))[:, is_own], (1, 0))
        yield "Its table alone", replace(problem, scaling=own, shared={}), edgeless
    amount = "Median" if problem.goal.metric.name == "mae" else "Mean"
    yield "Majority class" if problem.goal.task.has_probabilities else amount, problem, [Constant()]


def _best_of(candidates: list[Candidate], search: Search) -> tuple[list[Share], Tensor | None]:
    search.try_rows([Row(bool, lambda _: candidates)])
    return [Share(run := best(search.runs), 1.0)], run.val_outputs
