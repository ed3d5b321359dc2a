"""A checkpoint from the search of an earlier release: its runs are completed, and no others."""

from functools import partial

from pyg_dualgcn.training.candidates.network import NetworkCandidate
from pyg_dualgcn.training.network.checkpoint import Checkpoints
from pyg_dualgcn.training.network.loop import History
from pyg_dualgcn.training.search.search import OUTRUN, Search, recipe_of

_FIRST_ROUND, _MARGIN = 60, 0.02


def complete_stored_runs(search: Search, checkpoints: Checkpoints) -> None:
    if checkpoints.is_version_1:  # It stored the plain models in order, and dropped none.
        for recipe in search.plain_recipes[: len(checkpoints.unnamed)]:
            search.runs.append(search.train(search.problem, NetworkCandidate(recipe)))
        return
    for design in checkpoints.designs(search.problem):
        candidate = NetworkCandidate(design.recipe, design.reads_labels, design.draw)
        rule = partial(_was_dropped, search, candidate)
        search.runs.append(search.train(search.problem, candidate, race=rule))


def _was_dropped(search: Search, candidate: NetworkCandidate, history: History) -> str | None:
    """A file does not say if its run was dropped or interrupted, so that release's rule does."""
    if len(history) < _FIRST_ROUND or not search.runs:
        return None
    own = max(search.problem.goal.metric.merit(record["val_score"]) for record in history)
    others = [run.merit_after(len(history)) for run in search.runs]
    is_far_behind = any(
        own < other - _MARGIN * abs(other) - 2 * search.problem.noise(other) * (other >= 0)
        for other in others
    )
    had_to_lead = candidate.recipe.hops is None and not recipe_of(search.runs[0]).residual
    return OUTRUN if is_far_behind or (had_to_lead and own <= others[0]) else None
