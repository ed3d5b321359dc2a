"""From a problem to the trained models that are kept."""

import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

from torch import Tensor

from pyg_dualgcn._backend.warn import warn
from pyg_dualgcn.training.candidates.base import Candidate, TrainingRun
from pyg_dualgcn.training.candidates.network import NetworkCandidate
from pyg_dualgcn.training.candidates.registry import predictor_of
from pyg_dualgcn.training.data.labels import merged
from pyg_dualgcn.training.data.problem import Problem
from pyg_dualgcn.training.network.checkpoint import SEARCH
from pyg_dualgcn.training.network.loop import LATE
from pyg_dualgcn.training.recipe import Recipe, needs_residual
from pyg_dualgcn.training.search import settings, table, typed
from pyg_dualgcn.training.search.blending import Share, blend
from pyg_dualgcn.training.search.search import OUTRUN, Search, Trainer, best


class Selection(NamedTuple):
    search: Search
    shares: list[Share]  # The runs that are kept. The first serves any graph that another does.
    val_outputs: Tensor | None  # Theirs, on the validation nodes of the search's problem.
    finals: list[
        TrainingRun
    ]  # For each share, the run whose model is used: its own, or a later one.

    def report(self) -> list[dict[str, Any]]:
        weights, runs = {share.run: share.weight for share in self.shares}, self.search.runs
        tried = [
            {
                "name": run.candidate.name,
                "val_score": run.val_score,
                "epochs": len(run.history),
                "seconds": run.seconds,
                "weight": weights.get(run, 0.0),
                "outcome": _outcome(run, weights.get(run, 0.0), runs),
                "recipe": run.candidate.recipe,
            }
            for run in runs
        ]
        nothing = {"val_score": None, "epochs": 0, "seconds": 0.0, "weight": 0.0, "recipe": None}
        return tried + [
            {"name": name, "outcome": f"skipped: {reason}"} | nothing
            for name, reason in self.search.skipped.items()
        ]


Chooser = Callable[[Search], tuple[list[Share], Tensor | None]]


def by_table(search: Search) -> tuple[list[Share], Tensor | None]:
    checkpoints, wants_blend = search.train.controls.checkpoints, search.recipe.blend
    if checkpoints is not None and checkpoints.search < SEARCH:
        search.complete_stored_runs(checkpoints)
    if search.problem.is_typed and search.recipe.residual and not needs_residual(search.recipe):
        search.try_rows(typed.TUNED + (typed.BEST if wants_blend else []))
        inductive = [run for run in search.runs if predictor_of(run.model).keeps != "labels"]
        return blend(search.runs, best(inductive), search.problem)
    search.try_rows(table.TUNED if search.begins_networks else [])
    winner = search.winner()
    if search.begins_networks:
        search.try_rows(table.BEST if wants_blend else [])
    elif wants_blend and checkpoints is not None and checkpoints.search > 2:
        search.try_rows([table.SIMPLE_MODELS])  # Such a search had them, and they leave no file.
    if wants_blend:
        return blend(search.runs, winner, search.problem)
    return [Share(winner, 1.0)], winner.val_outputs


def select(
    recipe: Recipe, problem: Problem, train: Trainer, refit: bool, choose: Chooser = by_table
) -> Selection:
    """Without validation labels, some training labels choose, and then all of them train."""
    trial, whole = problem, None
    if problem.labels.val is None and _has_choices(recipe):
        if (held_out := problem.with_held_out_labels()) is not None:
            trial, whole = held_out, problem
    elif problem.labels.val is not None and refit:
        whole = replace(problem, labels=merged(problem.labels, problem.goal.task))

    deadline = train.deadline
    if whole is not None:  # To train the kept models again takes no longer than to find them.
        train.deadline = (time.perf_counter() + deadline) / 2
    search = Search(recipe, trial, train)
    shares, val_outputs = choose(search)
    finals = [share.run for share in shares]
    if whole is not None:
        # A callback watches validation, and with `refit` there is none to watch.
        train = replace(
            train, deadline=deadline, callback=train.callback if whole is problem else None
        )
        finals = [_train_again(run, recipe, whole, train, whole is problem) for run in finals]
    return Selection(search, shares, val_outputs, finals)


def _has_choices(recipe: Recipe) -> bool:
    """A residual model always needs its number of epochs chosen."""
    return recipe.hops == "auto" or needs_residual(recipe)


def _train_again(
    run: TrainingRun, recipe: Recipe, problem: Problem, train: Trainer, anew: bool
) -> TrainingRun:
    candidate: Candidate = run.candidate.without_validation(run)
    if anew and isinstance(candidate, NetworkCandidate):
        own = candidate.recipe
        if not (own.residual or own.embedding or candidate.draw):  # Rules that count the labels.
            chosen = replace(
                recipe, hops=own.hops, epochs=own.epochs, second_graph=own.second_graph
            )
            candidate = NetworkCandidate(settings.plain_recipes(chosen, problem)[0])
    if not train.is_late(problem) and (again := train(problem, candidate)).stopped != LATE:
        return again
    warn(
        "The time budget ran out before the model was trained again on all labels, so it has not "
        "learnt from those that validated. Raise time_budget"
    )
    return run


def _outcome(run: TrainingRun, weight: float, runs: list[TrainingRun]) -> str:
    is_leader = run.merit == best(runs).merit
    if weight == 1 and len(runs) == 1:
        return "kept: the only candidate"
    if weight == 1:
        return "kept: best on validation" if is_leader else "kept: no other was clearly better"
    if weight:
        return f"kept: {weight:.0%} of the blend"
    if run.stopped in (OUTRUN, LATE):
        return run.stopped
    return "not clearly better" if is_leader else "behind on validation"
