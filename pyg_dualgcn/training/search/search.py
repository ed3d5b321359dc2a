"""Going through a table of candidates, each racing the best one before it."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import NamedTuple

from pyg_dualgcn.training.candidates.base import Candidate, Run
from pyg_dualgcn.training.candidates.network import Network
from pyg_dualgcn.training.data.problem import Problem
from pyg_dualgcn.training.recipe import Recipe
from pyg_dualgcn.training.search import settings
from pyg_dualgcn.training.search.race import FIRST_ROUND, race
from pyg_dualgcn.training.search.trainer import Trainer


class Row(NamedTuple):
    """Both functions see the search so far."""

    when: Callable[["Search"], object]
    candidates: Callable[["Search"], Iterable[Candidate]]
    races: bool = True  # A blend can use a model that is behind.


class Search:
    def __init__(self, recipe: Recipe, problem: Problem, train: Trainer) -> None:
        self.recipe, self.problem, self.train = recipe, problem, train
        self.runs: list[Run] = []
        self.skipped: dict[str, str] = {}  # By name, with the reason.
        self.is_validated = problem.labels.val is not None
        self.has_plenty = settings.has_plenty_of_labels(problem)

    def try_rows(self, table: Sequence[Row]) -> None:
        for row in table:
            for candidate in row.candidates(self) if row.when(self) else ():
                if self.runs and (self.train.is_stopped or self.train.is_late(self.problem)):
                    return
                if obstacle := candidate.obstacle(self.problem):
                    self.skipped[candidate.name] = obstacle
                elif all(candidate != run.candidate for run in self.runs):
                    self.runs.append(self._train(candidate, row.races))

    def _train(self, candidate: Candidate, races: bool) -> Run:
        recipe = candidate.recipe
        # With few labels, the first plain model gains late, as the consistency term grows.
        is_favourite = not self.has_plenty and recipe in self.plain_recipes[:1]
        if recipe is None or is_favourite or not (races and self.runs):
            return self.train(self.problem, candidate)
        leader = best(self.runs)
        is_dearer = settings.cost(recipe) > settings.cost(leader.candidate.recipe or recipe)
        margin = self.problem.noise(leader.merit) / 2 if is_dearer and recipe.residual else 0.0
        marks = self._first_mark(recipe), leader.merit + margin
        rule = partial(race, self.problem.goal.metric, recipe.epochs, *marks)
        return self.train(self.problem, candidate, race=rule)

    def _first_mark(self, recipe: Recipe) -> float:
        """A second branch must keep up with the same model without it. Consistency weighs little
        in the first round, so a branch that hurts there has a graph that misleads."""
        single = replace(recipe, second_graph=None)
        if single == recipe or not (twins := self.networks(lambda each: each.recipe == single)):
            return -math.inf
        merit = twins[0].merit_after(FIRST_ROUND)
        return merit - 2 * self.problem.noise(merit)

    @cached_property
    def plain_recipes(self) -> list[Recipe]:
        return settings.plain_recipes(self.recipe, self.problem)

    def networks(self, wanted: Callable[[Network], object]) -> list[Run]:
        runs = self.runs
        return [run for run in runs if isinstance(run.candidate, Network) and wanted(run.candidate)]

    def winner(self) -> Run:
        """The best network that reads no more than the user asked for. The first plain model
        must be clearly beaten: by other hops or, with few labels, by anything."""
        plain = self.networks(lambda each: each.recipe in self.plain_recipes and not each.draw)
        may_embed = not self.problem.has_features or self.recipe.embedding != "auto"
        others = self.networks(
            lambda each: (
                not (each.recipe in self.plain_recipes or each.draw or each.reads_labels)
                and (may_embed or not each.recipe.embedding)
            )
        )
        others.sort(key=lambda run: bool(recipe_of(run).residual or recipe_of(run).embedding))
        finalists = [self.clearly_best(plain), *others] if plain else others
        return best(finalists) if self.has_plenty or not plain else self.clearly_best(finalists)

    def clearly_best(self, runs: Sequence[Run]) -> Run:
        """The first, unless another beats it by a standard error."""
        first, leader = runs[0], best(runs)
        return leader if leader.merit > first.merit + self.problem.noise(first.merit) else first


def best(runs: Sequence[Run]) -> Run:
    return max(runs, key=lambda run: run.merit)


def recipe_of(run: Run) -> Recipe:
    assert run.candidate.recipe is not None
    return run.candidate.recipe
