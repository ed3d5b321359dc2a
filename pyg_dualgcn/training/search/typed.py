"""What is tried on the path summaries of a typed graph. Validation then blends them."""

from dataclasses import replace
from functools import partial

import torch

from pyg_dualgcn.training.candidates.linear import Linear
from pyg_dualgcn.training.candidates.network import NetworkCandidate
from pyg_dualgcn.training.candidates.propagation import LabelPropagation
from pyg_dualgcn.training.candidates.trees import TreeModel, Trees
from pyg_dualgcn.training.search import settings
from pyg_dualgcn.training.search.search import Row, Search

_PENALTIES = (300.0, 100.0, 30.0, 10.0, 3.0, 1.0, 0.3, 0.1, 0.03, 0.01, 0.001)
_USUAL_PENALTY = 1.0
_FEW_COLUMNS, _FEW_ROUNDS = 512, 100
_SKEWED = 0.8  # The median over the mean.


def linear(search: Search, hops: int = 0) -> list[Linear]:
    return [Linear(hops, _PENALTIES if search.is_validated else (_USUAL_PENALTY,), by_loss=True)]


def is_table(search: Search) -> bool:
    """Whether there are labels enough for more than a linear model. Many columns and few rows
    are the components of texts, on which trees are slow and gain nothing."""
    width, count = search.problem.x.size(1), int(search.problem.labelled.sum())
    return search.has_plenty and (width <= _FEW_COLUMNS or count >= 2 * width)


def is_skewed(search: Search) -> bool:
    """Of amounts: none is negative, and most lie well below the mean."""
    if search.problem.goal.units is None:
        return False
    y = torch.cat([each for each in search.problem.labels if each is not None])
    return bool(not (y < 0).any() and (y.nanmedian(0).values < _SKEWED * y.nanmean(0)).all())


def trees(search: Search) -> list[Trees]:
    link = "square" if search.problem.goal.metric.name == "mae" else "exp"
    return [Trees(hops=0), Trees(hops=0, link=link)] if is_skewed(search) else [Trees(hops=0)]


def suits_linear(search: Search) -> bool:
    """On tamed columns it cannot reach the large ones of skewed amounts, which trees can."""
    return not (is_table(search) and is_skewed(search)) or bool(Trees(0).obstacle(search.problem))


def overfits(search: Search) -> bool:
    """Trees that stop early have met noise, or a drift over time, which random cuts withstand."""
    run = search.runs[-1]
    if not (search.is_validated and run.candidate == Trees(hops=0)):
        return False
    assert isinstance(run.model, TreeModel)
    return bool(run.model.boosters[0].current_iteration() < _FEW_ROUNDS)


def residual(search: Search) -> list[NetworkCandidate]:
    embedding = settings.embeddings(search.recipe, search.problem)[0]
    return [NetworkCandidate(settings.residual_recipe(search.recipe, search.problem, embedding))]


def plain(search: Search) -> list[NetworkCandidate]:
    recipe = search.plain_recipes[0]
    # With a time, the consistency term would learn from later targets.
    return [
        NetworkCandidate(recipe if search.problem.has_edges else replace(recipe, second_graph=None))
    ]


TUNED = [
    Row(suits_linear, linear),
    Row(is_table, trees),
    Row(overfits, lambda search: [Trees(hops=0, is_random=True)]),
    # The edges among targets reach further than any path does.
    Row(lambda search: search.problem.has_edges and not search.has_plenty, plain, races=False),
    Row(lambda search: is_table(search) and (search.problem.has_edges or search.skipped), residual),
]
# "best" goes on with these.
BEST = [
    Row(lambda search: search.is_validated, linear),
    Row(lambda search: search.is_validated, lambda search: [LabelPropagation(), Trees(hops=0)]),
    Row(lambda search: search.is_validated and search.problem.has_edges, partial(linear, hops=2)),
    Row(lambda search: search.is_validated, residual, races=False),
    Row(lambda search: search.problem.has_edges, plain, races=False),
]
