"""Choosing the hops where the labels are too few to set any aside."""

from dataclasses import replace
from statistics import mean

from pyg_dualgcn.training.candidates.network import NetworkCandidate
from pyg_dualgcn.training.network.loop import Controls
from pyg_dualgcn.training.recipe import Recipe
from pyg_dualgcn.training.search import settings
from pyg_dualgcn.training.search.search import FIRST_ROUND, Search, Trainer


def cross_validated(search: Search, recipe: Recipe) -> Recipe:
    """With fewer hops, if the edges seem to mislead and short runs on each half of the labels
    clearly prefer that."""
    problem = search.problem
    is_open = search.recipe.hops == "auto" and problem.has_features and problem.batch_size is None
    halves = problem.halves() if is_open and problem.is_one_graph else []
    if not halves or any(map(settings.neighbors_agree, halves)):
        return recipe
    train = Trainer(Controls(), deadline=search.train.deadline)

    def merit(recipe: Recipe) -> float:
        short = NetworkCandidate(replace(recipe, epochs=min(recipe.epochs, FIRST_ROUND)))
        return mean(train(half, short).merit for half in halves)

    choices = dict.fromkeys(replace(recipe, hops=hops) for hops in (recipe.hops, (2, 2), (0, 0)))
    merits = {each: merit(each) for each in choices}
    leader = max(merits, key=merits.__getitem__)
    noise = problem.goal.metric.noise(merits[recipe], int(problem.labelled.sum()))
    return leader if merits[leader] > merits[recipe] + noise else recipe
