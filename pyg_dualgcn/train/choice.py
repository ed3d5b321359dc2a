"""From a problem to the trained models that are kept."""

from dataclasses import replace
from typing import Any, NamedTuple

from torch import Tensor

from pyg_dualgcn.candidates.problem import Problem
from pyg_dualgcn.data.labels import merged
from pyg_dualgcn.recipe import Recipe, needs_residual
from pyg_dualgcn.select import candidates
from pyg_dualgcn.select.blending import Share, blend
from pyg_dualgcn.select.runs import FAR_BEHIND, NOT_AHEAD, Candidate, Run
from pyg_dualgcn.select.search import Search
from pyg_dualgcn.train.trainer import Trainer


class Choice(NamedTuple):
    runs: list[Run]  # All that were compared.
    shares: list[Share]  # Those that are kept. The first reads only features and edges.
    finals: list[
        Run
    ]  # For each of those, the run whose model is used: itself, or one on all labels.
    val_outputs: Tensor | None  # On the problem's validation nodes, which no model here had seen.

    def report(self) -> list[dict[str, Any]]:
        weights = {share.run: share.weight for share in self.shares}
        leader = max(self.runs, key=lambda run: run.merit)
        return [
            {
                "name": run.candidate.name,
                "val_score": run.history[run.best_epoch]["val_score"],
                "epochs": len(run.history),
                "seconds": run.seconds,
                "weight": weights.get(run, 0.0),
                "outcome": _outcome(run, weights.get(run, 0.0), leader, len(self.runs)),
                "recipe": run.candidate.recipe,
            }
            for run in self.runs
        ]


def choose(recipe: Recipe, problem: Problem, train: Trainer, refit: bool) -> Choice:
    if problem.labels.val is None and _has_choices(recipe):
        trial = problem.with_held_out_labels()
        if trial is not None:
            choice = _search(recipe, trial, train)
            finals = [train(problem, _on_all_labels(s.run, recipe, problem)) for s in choice.shares]
            return choice._replace(finals=finals, val_outputs=None)
    choice = _search(recipe, problem, train)
    if refit and problem.labels.val is not None:
        whole = replace(problem, labels=merged(problem.labels, problem.goal.task))
        train = replace(train, callback=None)  # It watches validation, and here is none.
        return choice._replace(finals=[train(whole, _again(s.run)) for s in choice.shares])
    return choice


def _has_choices(recipe: Recipe) -> bool:
    """A residual model always needs its number of epochs chosen."""
    return recipe.hops == "auto" or needs_residual(recipe)


def _search(recipe: Recipe, problem: Problem, train: Trainer) -> Choice:
    search = Search(recipe, problem, train)
    single = search.single()
    if not recipe.blend:
        return Choice(search.runs, [Share(single, 1.0)], [single], single.val_outputs)
    search.widen(single)
    shares, val_outputs = blend(search.runs, single, problem)
    return Choice(search.runs, shares, [share.run for share in shares], val_outputs)


def _again(run: Run) -> Candidate:
    """For training with no validation. A plain model settles, but a residual one overfits."""
    recipe = run.candidate.recipe
    if recipe.residual or run.stopped:
        recipe = replace(recipe, epochs=run.best_epoch + 1)
    return run.candidate._replace(recipe=recipe)


def _on_all_labels(run: Run, recipe: Recipe, problem: Problem) -> Candidate:
    """The rules that count labels apply anew to a plain model."""
    candidate = _again(run)
    if candidate.recipe.residual or candidate.recipe.embedding or candidate.draw:
        return candidate
    chosen = replace(recipe, hops=candidate.recipe.hops, epochs=candidate.recipe.epochs)
    return Candidate(candidates.plain_recipes(chosen, problem)[0])


def _outcome(run: Run, weight: float, leader: Run, count: int) -> str:
    if weight == 1 and count == 1:
        return "kept: the only candidate"
    if weight == 1:
        is_leader = run.merit == leader.merit
        return "kept: best on validation" if is_leader else "kept: no other was clearly better"
    if weight:
        return f"kept: {weight:.0%} of the blend"
    if run.stopped in (FAR_BEHIND, NOT_AHEAD):
        return f"dropped early: {run.stopped}"
    return "not clearly better" if run is leader else "behind on validation"
