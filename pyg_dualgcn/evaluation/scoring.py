"""Scoring a recipe on held-out labels, beside simpler models."""

import math
import statistics
import warnings
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch_geometric.data import HeteroData

from pyg_dualgcn.data.split import Split, draw_folds, draw_split, with_split
from pyg_dualgcn.evaluation.interval import interval
from pyg_dualgcn.evaluation.nodes import Nodes
from pyg_dualgcn.inference.predict import Answers, answers_of
from pyg_dualgcn.inference.typed import as_data
from pyg_dualgcn.recipe import Recipe
from pyg_dualgcn.tasks.goal import read_metric
from pyg_dualgcn.tasks.metrics import Metric, Outcome
from pyg_dualgcn.train.baselines import fit_baselines
from pyg_dualgcn.train.fit import fit
from pyg_dualgcn.train.result import FitResult


@dataclass
class Evaluation:
    """All but ``outcomes`` are of the first seed."""

    nodes: Nodes
    result: FitResult  # Of the first fold.
    metric: Metric  # The one that chose the model.
    answers: Answers  # A tested node's are from the model that did not see its label.
    tested: Tensor
    folds: int | None
    outcomes: dict[str, list[Outcome]]  # By model and seed. The recipe is first, a constant last.

    @property
    def title(self) -> str:
        return next(iter(self.outcomes))

    @property
    def outcome(self) -> Outcome:
        return self.outcomes[self.title][0]

    @cached_property
    def scores(self) -> dict[Metric, dict[str, list[float]]]:
        """By model and seed, for the metrics that are defined on the tested nodes."""
        task, scores = self.nodes.task, {}
        shown = map(task.metrics.__getitem__, task.shown_metrics(len(self.nodes.names)))
        for metric in dict.fromkeys([*shown, self.metric]) if self.tested.any() else ():
            rows = {title: list(map(metric, runs)) for title, runs in self.outcomes.items()}
            if not any(math.isnan(score) for row in rows.values() for score in row):
                scores[metric] = rows
        return scores

    def mean(self, metric: Metric, title: str) -> float:
        return statistics.fmean(self.scores[metric][title])

    def interval(self, metric: Metric, title: str) -> tuple[float, float]:
        """That of one run, averaged over the seeds."""
        ends = [interval(self.nodes.task, metric, each) for each in self.outcomes[title]]
        low, high = map(statistics.fmean, zip(*ends, strict=True))
        return low, high


def evaluate(
    nodes: Nodes,
    recipe: Recipe,
    seeds: range,
    folds: int | None,
    has_baselines: bool,
    options: dict[str, Any],
) -> Evaluation:
    own = "DualGCN" if recipe.second_graph else "This recipe"
    own = "This model" if isinstance(nodes.data, HeteroData) else own
    outcomes, first = defaultdict[str, list[Outcome]](list), None
    for seed in seeds:
        pooled, tested = dict[str, Answers](), torch.zeros_like(nodes.is_labelled)
        for fold, graph in enumerate(_graphs(nodes, folds, seed)):
            with warnings.catch_warnings():
                if first is not None or fold:
                    warnings.simplefilter("ignore", UserWarning)  # The first fit has said it all.
                name = f"seed-{seed}" + ("" if folds is None else f"-fold-{fold}")
                result = fit(graph, recipe, seed=seed, **with_checkpoint(options, name))
                warnings.simplefilter("ignore", UserWarning)
                results = {own: result}
                if has_baselines and result.test_mask is not None:
                    results |= fit_baselines(graph, recipe, seed=seed, **options)
                found = dict(_answers(results, graph))
            if fold == 0:
                scored, pooled = result, found
            if result.test_mask is not None:
                rows = result.test_mask & nodes.is_labelled
                titles = [title for title in pooled if title in found]
                pooled = {title: found[title].where(rows, pooled[title]) for title in titles}
                tested |= rows
        train = nodes.task.under(nodes.y, scored.train_mask)
        positive = nodes.task.positive_class(train, len(nodes.names))
        for title, answers in pooled.items():
            outcomes[title].append(_outcome(nodes.y, tested, positive, answers))
        metric = read_metric(nodes.task, options.get("metric") or scored.metric)
        first = first or Evaluation(nodes, scored, metric, pooled[own], tested, folds, outcomes)
        if not tested.any():
            break
    assert first is not None
    return first


def with_checkpoint(options: dict[str, Any], name: str) -> dict[str, Any]:
    """Each fit needs a folder of its own."""
    folder = options.get("checkpoint")
    return options if folder is None else options | {"checkpoint": Path(folder, name)}


def _graphs(nodes: Nodes, count: int | None, seed: int) -> Iterator[Any]:
    """The graph with each fold's masks."""
    if count is None:
        yield nodes.data
        return
    if (labelled := int(nodes.is_labelled.sum())) < 2 * count:
        raise ValueError(f"folds={count} needs {2 * count} labels, and there are {labelled}")
    strata = nodes.task.strata(nodes.task.under(nodes.y, nodes.is_labelled))
    folds = draw_folds(strata, count, seed)
    for fold in range(count):
        others = strata.masked_fill(folds == fold, -1)
        val = draw_split(others, seed).val
        train = (others >= 0) if val is None else (others >= 0) & ~val
        yield with_split(nodes.data, Split(train, val, folds == fold))


def _answers(results: dict[str, FitResult], graph: Any) -> Iterator[tuple[str, Answers]]:
    """Models that share a typed graph's summaries have them made once."""
    read: dict[Any, Any] = {}
    for title, result in results.items():
        summarizer = getattr(result.model, "summarizer", None)
        if summarizer not in read:
            read[summarizer] = as_data(result.model, graph)
        yield title, answers_of(result.model, read[summarizer])


def _outcome(y: Tensor, rows: Tensor, positive: int, answers: Answers) -> Outcome:
    predictions = answers.predictions.reshape(y.shape)
    estimates = predictions if answers.probabilities is None else answers.probabilities
    return Outcome(y[rows].numpy(), estimates[rows].numpy(), predictions[rows].numpy(), positive)
