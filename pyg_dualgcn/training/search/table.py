"""What the recipes try, in order, and when. ``settings`` has the numbers."""

from dataclasses import replace
from itertools import product
from typing import Any

from pyg_dualgcn.training.candidates.base import Candidate, TrainingRun
from pyg_dualgcn.training.candidates.network import NetworkCandidate
from pyg_dualgcn.training.candidates.registry import SIMPLE
from pyg_dualgcn.training.recipe import Recipe, fixed, needs_residual
from pyg_dualgcn.training.search import settings
from pyg_dualgcn.training.search.folds import cross_validated
from pyg_dualgcn.training.search.search import FIRST_ROUND, Row, Search, best, recipe_of

_DRAWS = 2  # Further runs of the best network, for a blend to average.


def residual_runs(search: Search) -> list[TrainingRun]:
    return search.networks(lambda each: each.recipe.residual and not each.reads_labels)


def leading_residual(search: Search) -> TrainingRun:
    """A dearer model replaces a cheaper one only if it is clearly better."""
    leader, *others = residual_runs(search)
    for run in others:
        is_dearer = settings.cost(recipe_of(run)) > settings.cost(recipe_of(leader))
        leader = (search.clearly_best if is_dearer else best)([leader, run])
    return leader


def changed(search: Search, **changes: Any) -> list[Candidate]:
    """The leading residual model with those of these settings that the user has left open."""
    changes = {name: changes[name] for name in changes.keys() - fixed(search.recipe)}
    return [NetworkCandidate(replace(recipe_of(leading_residual(search)), **changes))]


def tries_residual(search: Search) -> bool:
    recipe, problem = search.recipe, search.problem
    if needs_residual(recipe):
        return True
    if not (recipe.residual and recipe.hops == "auto" and search.is_validated):
        return False
    has_use = search.has_plenty or (not problem.has_features and recipe.embedding)
    return bool(has_use or (recipe.edge_summaries and problem.has_edge_information))


def can_vary(search: Search) -> bool:
    is_wanted = search.has_plenty or needs_residual(search.recipe)
    return (
        bool(is_wanted and residual_runs(search))
        and search.is_validated
        and search.problem.has_features
    )


def can_grow(search: Search) -> bool:
    """A mini-batch grows with the power of the depth, and doubles with a second branch."""
    return can_vary(search) and search.problem.batch_size is None


def overfits(search: Search) -> bool:
    """By the validation loss, because a flat score peaks anywhere."""
    if not can_vary(search) or "dropout" in fixed(search.recipe):
        return False
    validated = [each for each in leading_residual(search).history if each["val_loss"] is not None]
    return bool(min(validated, key=lambda each: each["val_loss"])["epoch"] < 2 * FIRST_ROUND)


def learns_slowly(search: Search) -> bool:
    """A model that has learnt all it can in its first round has no use for a larger one."""
    first = shallow(search)
    run = best(search.networks(lambda each: each in first))
    return run.merit > run.merit_after(FIRST_ROUND) + search.problem.noise(run.merit) / 2


def needs_depth(search: Search) -> bool:
    """Little is found further away in a dense graph, or with many columns and like neighbours."""
    problem = search.problem
    if not can_grow(search) or settings.spans_graph(recipe_of(leading_residual(search)), problem):
        return False
    is_easy = problem.is_wide and settings.has_clustered_targets(problem)
    return not is_easy and learns_slowly(search)


def shallow(search: Search) -> list[Candidate]:
    recipe, problem = search.recipe, search.problem
    edges = [recipe.edge_summaries is True]
    if recipe.edge_summaries == "auto" and problem.has_edge_information:
        edges = [True, False] if search.has_plenty or not problem.has_features else [True]
    pairs = product(settings.embeddings(recipe, problem), edges)
    recipes = [settings.residual_recipe(recipe, problem, *pair) for pair in pairs]
    return [NetworkCandidate(each) for each in recipes[: None if search.is_validated else 1]]


def regularised(search: Search) -> list[Candidate]:
    return changed(search, **settings.regularised(search.problem))


def with_second_branch(search: Search) -> list[Candidate]:
    return changed(search, second_graph=search.recipe.second_graph)


def deep(search: Search) -> list[Candidate]:
    return changed(search, num_layers=4 if search.problem.is_wide else 12)


def one_layer(search: Search) -> list[Candidate]:
    walk_length = recipe_of(leading_residual(search)).embedding
    is_open = search.recipe.residual == "auto" and search.recipe.edge_summaries is not True
    if not isinstance(walk_length, int) or search.problem.has_features or not is_open:
        return []
    return [NetworkCandidate(settings.one_layer_recipe(search.recipe, search.problem, walk_length))]


def plain(search: Search) -> list[Candidate]:
    return [NetworkCandidate(recipe) for recipe in search.plain_recipes]


def likely_plain(search: Search) -> list[Candidate]:
    """The papers' layers make up for weak features. With plenty of labels, residual ones do too."""
    if not search.is_validated:
        return [NetworkCandidate(cross_validated(search, each)) for each in search.plain_recipes]
    is_covered = search.has_plenty and residual_runs(search)
    return [NetworkCandidate(each) for each in search.plain_recipes if each.hops or not is_covered]


def tries_plain(search: Search) -> bool:
    return not (search.runs and settings.is_one_hot_too_dear(search.problem))


def edgeless(search: Search) -> list[Recipe]:
    return settings.edgeless_recipes(search.recipe, search.problem)


def variants(search: Search) -> list[Recipe]:
    winner = recipe_of(search.winner())
    if winner.residual or search.has_plenty:
        return []
    return settings.plain_variants(search.recipe, search.problem, winner.hops)


def numbered(recipes: list[Recipe]) -> list[Candidate]:
    return [NetworkCandidate(recipe, draw=draw) for draw, recipe in enumerate(recipes, _DRAWS + 1)]


def may_keep_graph(search: Search) -> bool:
    is_tried = residual_runs(search) and (
        search.has_plenty or not search.problem.has_features or needs_residual(search.recipe)
    )
    return bool(is_tried) and search.problem.is_one_graph and search.is_validated


def with_known_labels(search: Search) -> list[NetworkCandidate]:
    """They reach far by themselves, so they go with a model of middling depth."""
    recipe = recipe_of(best(residual_runs(search)))
    depth = recipe.num_layers if "num_layers" in fixed(search.recipe) else min(recipe.num_layers, 6)
    return [NetworkCandidate(replace(recipe, num_layers=depth), reads_labels=True)]


def with_embedding(search: Search) -> list[Candidate]:
    if not search.problem.has_features or search.recipe.embedding != "auto":
        return []
    leader = best(search.networks(lambda each: each.recipe.residual)).candidate
    recipe = replace(with_known_labels(search)[0].recipe, embedding=3)
    return [NetworkCandidate(recipe, isinstance(leader, NetworkCandidate) and leader.reads_labels)]


def draws(search: Search) -> list[Candidate]:
    # A single layer ends in the same place from any start.
    runs = search.networks(lambda each: not each.is_one_layer) or search.networks(bool)
    leader = best(runs).candidate
    assert isinstance(leader, NetworkCandidate)
    return [replace(leader, draw=draw) for draw in range(1, _DRAWS + 1)]


def always(search: Search) -> bool:
    return True


SIMPLE_MODELS = Row(lambda search: search.is_validated, lambda search: SIMPLE)
# A change to the networks that these try makes a new search: raise `checkpoint.SEARCH`.
TUNED = [
    Row(tries_residual, shallow),
    Row(overfits, regularised, races=False),  # It starts slowly, and stops by itself.
    Row(can_grow, with_second_branch),
    Row(needs_depth, deep),
    Row(lambda search: search.is_validated and residual_runs(search), one_layer),
    Row(always, lambda search: map(NetworkCandidate, edgeless(search)[:1])),
    Row(tries_plain, likely_plain),
]
# "best" goes on with these.
BEST = [
    Row(tries_plain, plain),
    SIMPLE_MODELS,
    Row(may_keep_graph, with_known_labels, races=False),
    Row(may_keep_graph, with_embedding, races=False),
    Row(can_grow, deep),
    Row(can_grow, with_second_branch),
    Row(always, lambda search: numbered(variants(search)), races=False),
    Row(always, lambda search: numbered(edgeless(search)[1:]), races=False),
    Row(lambda search: not variants(search), draws, races=False),
]
