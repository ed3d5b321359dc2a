"""Finding given labels that look wrong."""

import warnings
from typing import NamedTuple

import torch
from torch import Tensor
from torch_geometric.data import Data, HeteroData

from pyg_dualgcn._backend.arguments import check_int
from pyg_dualgcn._backend.messages import argument
from pyg_dualgcn._backend.ops.edges import check_data
from pyg_dualgcn.tools.labelling.given import count_splits, may_train
from pyg_dualgcn.training.data.dataset import (
    FitOptions,
    PreparedDataset,
    SplitDataset,
    as_labelled_data,
)
from pyg_dualgcn.training.data.split import Split, with_split
from pyg_dualgcn.training.fitting import fit_split
from pyg_dualgcn.training.recipe import Recipe, suggested

_FOLDS, _ROUNDS = 5, 4
_FEWEST, _FEWEST_A_CLASS = 10, 3
_SUSPECT = 0.25  # A label that is this much less likely than another sits out the next round.


class Audit(NamedTuple):
    """What :func:`audit_labels` returns, with the most doubtful label first.

    Attributes:
        nodes: The audited nodes.
        given: Their labels.
        suggested: What models that did not see those labels predict. It may be the given label.
        scores: The doubt: the probability that the label is wrong or, of several labels, the
            highest. For regression, it is the largest error in standard deviations of the target.
    """

    nodes: Tensor
    given: Tensor
    suggested: Tensor
    scores: Tensor


def audit_labels(
    data: Data | HeteroData,
    *,
    seed: int = 0,
    recipe: str | Recipe = "tuned",
    task: str | None = None,
    target: str | None = None,
    split: int | None = None,
) -> Audit:
    """Rank the given labels by how much models that did not see them doubt them.

    It averages four rounds of five folds. None trains on what the earlier ones found unlikely.

    Args:
        data: A graph with ``y``. If it has masks, its training and validation labels are audited.
        seed: Decides the folds and the training.
        recipe: As in :func:`fit`. Its choices are made once, for all folds.
        task: As in :func:`fit`.
        target: As in :func:`fit`.
        split: The column to use of masks that have several, which must then be named.
    """
    recipe = recipe if isinstance(recipe, Recipe) else Recipe.named(recipe)
    if isinstance(data, HeteroData):  # Its summaries come scaled, and have heeded the time.
        recipe = suggested(recipe, feature_scaling=None)
    data = as_labelled_data(data, target)
    check_data(data)
    if split is None and (count := count_splits(data)) > 1:
        raise ValueError(
            f"The masks hold {count} splits, and one's training labels may be another's test "
            f"labels. Name the one that you fit with, as in {argument('split', 0)}"
        )
    seed, is_given = check_int("seed", seed, 0) % 2**62, may_train(data, split)
    if (count := int(is_given.sum())) < _FEWEST:
        raise ValueError(f"An audit needs at least {_FEWEST} labels, and there are {count}")
    whole, options = Split(is_given, None, None), FitOptions(task=task, seed=seed)
    dataset = PreparedDataset(with_split(data, whole), options)
    kind, y = dataset.task, dataset.task.under(dataset.y, is_given)
    if kind.is_single_label and count < _FEWEST_A_CLASS * len(y[is_given].unique()):
        raise ValueError(
            f"An audit needs {_FEWEST_A_CLASS} labels a class on average, so that each can be "
            f"checked against others. There are {count} of {len(y[is_given].unique())} classes"
        )
    chosen = fit_split(SplitDataset(dataset, whole), recipe, options).recipe

    nodes = is_given.nonzero()[:, 0]
    is_trusted, rounds = is_given.clone(), []
    for number in range(_ROUNDS):
        found = _out_of_fold(dataset, y, is_trusted, chosen, seed + _FOLDS * number)
        rounds.append(found[nodes])
        estimates = torch.stack(rounds).mean(0)
        if kind.is_single_label:
            is_trusted[nodes] = 1 - kind.doubt(estimates, y[nodes]) > _SUSPECT * estimates.amax(1)

    scores, order = kind.doubt(estimates, y[nodes]).sort(descending=True, stable=True)
    given = data.y.detach().cpu()[nodes[order]]
    return Audit(nodes[order], given, kind.decide(estimates[order]).reshape(given.shape), scores)


def _out_of_fold(
    dataset: PreparedDataset, y: Tensor, is_trusted: Tensor, recipe: Recipe, seed: int
) -> Tensor:
    task = dataset.task
    folds = dataset.splitter.folds(task.strata(y), _FOLDS, seed)
    width = task.count_outputs(y, None)
    classes = width if task.is_single_label else None
    estimates = torch.zeros(len(y), width, dtype=torch.float64)
    for fold in range(_FOLDS):
        others = (folds >= 0) & (folds != fold)
        train = others & is_trusted
        if task.is_single_label:  # A class that would lose most of its labels keeps them.
            counts, kept = (y[mask].bincount(minlength=width) for mask in (others, train))
            train |= others & (2 * kept < counts)[y]
            if len(y[train].unique()) == 1:
                estimates[folds == fold] = task.shares(y[train], width).double()
                continue
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            options = FitOptions(seed=seed + fold, num_classes=classes)
            result = fit_split(SplitDataset(dataset, Split(train, None, None)), recipe, options)
        found = result.probabilities if task.has_probabilities else result.predictions
        estimates[folds == fold] = found.reshape(len(y), -1)[folds == fold].double()
    return estimates
