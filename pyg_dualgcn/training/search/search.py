"""Going through a table of candidates, each racing the best one before it, within the limits that
the user set."""

import math
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor

from pyg_dualgcn._backend.distributed import on_any_rank
from pyg_dualgcn.training.candidates.base import Candidate, TrainingRun
from pyg_dualgcn.training.candidates.network import NetworkCandidate
from pyg_dualgcn.training.data.problem import Problem
from pyg_dualgcn.training.network.checkpoint import Checkpoints
from pyg_dualgcn.training.network.loop import LATE, Controls, History
from pyg_dualgcn.training.recipe import Recipe
from pyg_dualgcn.training.search import settings

FIRST_ROUND = 25  # Epochs that every candidate gets.
OUTRUN = "dropped early: it would not have caught up"


def race(
    leader: TrainingRun, epochs: int, first_mark: float, to_beat: float, history: History
) -> str | None:
    """Why a candidate is dropped, if it is behind and will not catch up.

    A score grows roughly with the logarithm of the epochs, and then more slowly. So every
    doubling that is left is taken to gain as much as the last one did. A run that pauses may still
    gain what the leader did from this epoch on. The first round must also reach ``first_mark``."""
    done = len(history)
    if done < FIRST_ROUND:
        return None
    merits = [leader.problem.goal.metric.merit(record["val_score"]) for record in history]
    best = max(merits)
    own_gain = (best - max(merits[: done // 2])) * math.log2(epochs / done)
    hoped = best + max(own_gain, leader.merit - leader.merit_after(done))
    return OUTRUN if hoped <= to_beat or max(merits[:FIRST_ROUND]) < first_mark else None


@dataclass
class Trainer:
    controls: Controls
    callback: Callable[[dict[str, Any]], object] | None = None
    deadline: float = math.inf  # By `time.perf_counter`.
    is_stopped: bool = False  # By the callback.
    count: int = 0

    def __call__(self, problem: Problem, candidate: Candidate, **controls: Any) -> TrainingRun:
        controls["is_late"] = partial(self.is_late, problem)
        controls["fewest_epochs"] = 0 if self.count else FIRST_ROUND  # There must be a model.
        if self.callback is not None:
            controls["callback"] = partial(self._should_stop, problem, self.callback)
        run = candidate.fit(problem, self.controls._replace(**controls))
        self.count += 1
        if candidate.recipe is None and self.is_late(problem):  # It has no epochs to tell by.
            run.stopped = LATE
        return run

    def is_late(self, problem: Problem) -> bool:
        if self.deadline == math.inf:
            return False
        return on_any_rank(problem.ranks, time.perf_counter() >= self.deadline, problem.device)

    def _should_stop(
        self, problem: Problem, callback: Callable[[dict[str, Any]], object], record: dict[str, Any]
    ) -> bool:
        answer = callback(record | {"candidate": self.count})
        # Not every true value: a callback that only logs may pass on what its logger returns.
        is_yes = isinstance(answer, bool | np.bool_ | Tensor) and bool(answer)
        # It ends the search once. A run that comes after that is the one to be kept.
        if self.is_stopped or not on_any_rank(problem.ranks, is_yes, problem.device):
            return False
        self.is_stopped = True
        return True


class Row(NamedTuple):
    """Both functions see the search so far."""

    when: Callable[["Search"], object]
    candidates: Callable[["Search"], Iterable[Candidate]]
    races: bool = True  # A blend can use a model that is behind.


class Search:
    def __init__(self, recipe: Recipe, problem: Problem, train: Trainer) -> None:
        self.recipe, self.problem, self.train = recipe, problem, train
        self.runs: list[TrainingRun] = []
        self.skipped: dict[str, str] = {}  # By name, with the reason.
        self.begins_networks = True
        self.is_validated = problem.labels.val is not None
        self.has_plenty = settings.has_plenty_of_labels(problem)

    def complete_stored_runs(self, checkpoints: Checkpoints) -> None:
        """Runs follow one another, so only the last can have been interrupted."""
        # The search of version 1 left the consistency as it was given.
        unnamed = [replace(r, consistency=self.recipe.consistency) for r in self.plain_recipes]
        designs = checkpoints.designs(self.problem, unnamed)
        stored = [NetworkCandidate(each.recipe, each.reads_labels, each.draw) for each in designs]
        self.runs += [self.train(self.problem, each, race=lambda _: OUTRUN) for each in stored[:-1]]
        self.runs += [self._train(each, races=True) for each in stored[-1:]]
        self.begins_networks = not stored

    def try_rows(self, table: Sequence[Row]) -> None:
        for row in table:
            for candidate in row.candidates(self) if row.when(self) else ():
                if self.runs and (self.train.is_stopped or self.train.is_late(self.problem)):
                    return
                if candidate.recipe is not None and not self.begins_networks:
                    continue
                if obstacle := candidate.obstacle(self.problem):
                    self.skipped[candidate.name] = obstacle
                elif all(candidate != run.candidate for run in self.runs):
                    self.runs.append(self._train(candidate, row.races))

    def _train(self, candidate: Candidate, races: bool) -> TrainingRun:
        recipe = candidate.recipe
        # With few labels, the first plain model gains late, as the consistency term grows.
        is_favourite = not self.has_plenty and recipe in self.plain_recipes[:1]
        if recipe is None or is_favourite or not (races and self.runs):
            return self.train(self.problem, candidate)
        leader = best(self.runs)
        is_dearer = settings.cost(recipe) > settings.cost(leader.candidate.recipe or recipe)
        margin = self.problem.noise(leader.merit) / 2 if is_dearer and recipe.residual else 0.0
        to_beat = leader.merit + margin
        if not self.has_plenty and leader.candidate.recipe in self.plain_recipes[:1]:
            to_beat = leader.merit + self.problem.noise(leader.merit)  # As `winner` asks.
        rule = partial(race, leader, recipe.epochs, self._first_mark(recipe), to_beat)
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

    def networks(self, wanted: Callable[[NetworkCandidate], object]) -> list[TrainingRun]:
        runs = self.runs
        return [
            run
            for run in runs
            if isinstance(run.candidate, NetworkCandidate) and wanted(run.candidate)
        ]

    def winner(self) -> TrainingRun:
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

    def clearly_best(self, runs: Sequence[TrainingRun]) -> TrainingRun:
        """The first, unless another beats it by a standard error."""
        first, leader = runs[0], best(runs)
        return leader if leader.merit > first.merit + self.problem.noise(first.merit) else first


def best(runs: Sequence[TrainingRun]) -> TrainingRun:
    return max(runs, key=lambda run: run.merit)


def recipe_of(run: TrainingRun) -> Recipe:
    assert run.candidate.recipe is not None
    return run.candidate.recipe
