"""Scoring a recipe on held-out labels, beside simpler models."""

import math
import warnings
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Data

from pyg_dualgcn.data.labels import read_task
from pyg_dualgcn.data.split import Split, draw_folds, draw_split, with_split
from pyg_dualgcn.inference.predict import Answers, answers_of
from pyg_dualgcn.recipe import Recipe
from pyg_dualgcn.tasks.base import Outcome, Task
from pyg_dualgcn.tasks.registry import task_named
from pyg_dualgcn.train.fit import fit
from pyg_dualgcn.train.result import FitResult

_RESAMPLES, _RESAMPLED_NODES = 200, 5000


@dataclass
class Evaluation:
    """All but ``scores`` are of the first seed."""

    result: FitResult  # Of the first fold.
    answers: Answers  # A tested node's are from the model that did not see its label.
    tested: Tensor
    outcome: Outcome  # On those nodes.
    folds: int | None
    scores: dict[str, list[dict[str, float]]] = field(default_factory=lambda: defaultdict(list))

    @cached_property
    def interval(self) -> tuple[float, float] | None:
        """Of the metric that chose the model, if it is defined on the tested nodes."""
        metric = self.result.metric
        if metric not in next(iter(self.scores.values()))[0]:
            return None
        return _interval(task_named(self.result.task), metric, self.outcome)

    @property
    def held_out(self) -> Tensor:
        val = self.result.val_mask
        return self.tested if val is None else self.tested | val


def evaluate(
    data: Data, recipe: Recipe, seeds: range, folds: int | None, options: dict[str, Any]
) -> Evaluation:
    """The first row of the scores is the recipe's."""
    own, first = "DualGCN" if recipe.second_graph else "This recipe", None
    for seed in seeds:
        graphs = list(_graphs(data, folds, seed, options["task"]))
        result, answers, tested = _run(graphs, recipe, seed, options, is_quiet=first is not None)
        task, width = task_named(result.task), len(data.class_names)
        y = task.targets(data.y, data.num_nodes)
        train = task.under(y, result.train_mask)
        outcome_of = partial(_outcome, y, tested, task.positive_class(train, width))
        first = first or Evaluation(result, answers, tested, outcome_of(answers), folds)
        if not tested.any():
            break
        rows = {own: answers}
        for name, baseline in _baselines(recipe, data).items():
            rows[name] = _run(graphs, baseline, seed, options, is_quiet=True)[1]
        rows["Majority class" if task.has_probabilities else "Mean"] = _constant(
            task, train, answers
        )
        for name, outcome in zip(rows, map(outcome_of, rows.values()), strict=True):
            scores = {
                m: task.metrics[m](outcome) for m in [*task.reported_metrics(width), result.metric]
            }
            first.scores[name].append({m: s for m, s in scores.items() if not math.isnan(s)})
    assert first is not None
    return first


def _interval(task: Task, metric: str, outcome: Outcome) -> tuple[float, float]:
    """Of 95%, for the luck of which nodes were tested: Wilson's for accuracy, or a bootstrap."""
    score, size = task.metrics[metric](outcome), len(outcome.truth)
    if metric == "accuracy":
        pull = 1.96**2 / size
        margin = math.sqrt(pull * score * (1 - score) + pull**2 / 4)
        return (score + pull / 2 - margin) / (1 + pull), (score + pull / 2 + margin) / (1 + pull)
    count = min(size, _RESAMPLED_NODES)  # The spread of a smaller sample is scaled down.
    scores = [
        task.metrics[metric](Outcome(*(each[rows] for each in outcome[:3]), outcome.positive))  # type: ignore[call-arg]
        for rows in np.random.default_rng(0).integers(size, size=(_RESAMPLES, count))
    ]
    low, high = score + (np.nanquantile(scores, [0.025, 0.975]) - score) * math.sqrt(count / size)
    return float(low), float(high)


def _graphs(data: Data, count: int | None, seed: int, task_name: str | None) -> Iterator[Data]:
    """The graph with each fold's masks."""
    if count is None:
        yield data
        return
    task = read_task(data, task_name, None)
    strata = task.strata(task.targets(data.y, data.num_nodes))
    if count > (labelled := int((strata >= 0).sum())) // 2:
        raise ValueError(f"--folds {count} needs {2 * count} labels, and there are {labelled}")
    folds = draw_folds(strata, count, seed)
    for fold in range(count):
        others = strata.masked_fill(folds == fold, -1)
        val = draw_split(others, seed).val
        train = (others >= 0) if val is None else (others >= 0) & ~val
        yield with_split(data, Split(train, val, folds == fold))


def _run(
    graphs: list[Data], recipe: Recipe, seed: int, options: dict[str, Any], is_quiet: bool
) -> tuple[FitResult, Answers, Tensor]:
    """The first fold's result, the answers with those of each fold's nodes, and those nodes."""
    tested = torch.zeros(graphs[0].num_nodes, dtype=torch.bool)
    for number, graph in enumerate(graphs):
        with warnings.catch_warnings():
            if is_quiet or number:
                warnings.simplefilter("ignore", UserWarning)  # The first run has said it all.
            result = fit(graph, recipe, seed=seed, **options)
            answers = answers_of(result.model, graph)
        if number == 0:
            first, pooled = result, answers
        if result.test_mask is not None:
            task = task_named(result.task)
            nodes = result.test_mask & task.known(task.targets(graph.y, graph.num_nodes))
            pooled, tested = pooled.where(~nodes, answers), tested | nodes
    return first, pooled, tested


def _baselines(recipe: Recipe, data: Data) -> dict[str, Recipe]:
    names = ("hidden_channels", "feature_scaling", "undirected", "ranking")
    shared = {name: getattr(recipe, name) for name in names}
    baselines = {"Plain GCN": Recipe.named("gcn", **shared)}
    if data.x is not None:  # Otherwise the edges are all there is.
        baselines["No edges"] = Recipe(**shared, hops=(0, 0), second_graph=None, node_dropout=0.0)
    return baselines


def _constant(task: Task, train: Tensor, like: Answers) -> Answers:
    """Every node gets the mean of the training targets."""
    estimates = like.predictions if like.probabilities is None else like.probabilities
    width = estimates.reshape(len(train), -1).size(1)
    mean = task.shares(train, width).expand(len(train), -1)
    return Answers(mean if task.has_probabilities else None, task.decide(mean))


def _outcome(y: Tensor, nodes: Tensor, positive: int, answers: Answers) -> Outcome:
    predictions = answers.predictions.reshape(y.shape)
    estimates = predictions if answers.probabilities is None else answers.probabilities
    return Outcome(y[nodes].numpy(), estimates[nodes].numpy(), predictions[nodes].numpy(), positive)
