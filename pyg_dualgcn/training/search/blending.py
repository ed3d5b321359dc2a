"""Weights for a blend, by greedy selection with replacement (Caruana et al., ICML 2004)."""

from collections import Counter
from typing import NamedTuple

import torch
from torch import Tensor

from pyg_dualgcn.tasks.calibration import fit_temperature
from pyg_dualgcn.training.candidates.base import Run
from pyg_dualgcn.training.data.problem import Problem

_ROUNDS = 20


class Share(NamedTuple):
    run: Run
    weight: float
    temperature: float = 1.0


def blend(runs: list[Run], single: Run, problem: Problem) -> tuple[list[Share], Tensor | None]:
    """The shares, with ``single`` first even if it gets none, and their validation outputs."""
    runs = [single, *(run for run in runs if run is not single)]
    if problem.labels.val is None:
        return [Share(run, 1 / len(runs)) for run in runs], None
    goal, task, (_, y) = problem.goal, problem.goal.task, problem.validation()
    outputs = [run.val_outputs for run in runs if run.val_outputs is not None]
    temperatures = [
        fit_temperature(task, each, y, goal.class_weight) if task.has_probabilities else 1.0
        for each in outputs
    ]
    estimates = [task.activate(each / t) for each, t in zip(outputs, temperatures, strict=True)]
    targets = goal.standardized(y)

    def select(allowed: list[int]) -> Counter[int]:
        chosen, total = Counter[int](), torch.zeros_like(estimates[0])
        for size in range(1, _ROUNDS + 1):
            mixes = {number: task.link((total + estimates[number]) / size) for number in allowed}
            best = min(mixes, key=lambda n: float(task.loss(mixes[n], targets, goal.class_weight)))
            chosen[best] += 1
            total += estimates[best]
        return chosen

    def mixed(chosen: Counter[int]) -> Tensor:
        parts = [estimates[number] * count / chosen.total() for number, count in chosen.items()]
        return task.link(torch.stack(parts).sum(0))

    def merit(chosen: Counter[int]) -> float:
        return goal.merit(mixed(chosen), y)

    # The loss is steadier than most metrics, but it is not the metric. So the blend must not be
    # clearly worse than its best member.
    leader = max(range(len(runs)), key=lambda number: runs[number].merit)
    floor = runs[leader].merit - problem.noise(runs[leader].merit)
    chosen = select(list(range(len(runs))))
    if merit(chosen) < floor:
        chosen = select([number for number, run in enumerate(runs) if run.merit >= floor])
    # Plain models are so alike that their weights mostly fit the validation set's noise.
    is_plain = not any(run.candidate.recipe and run.candidate.recipe.residual for run in runs)
    is_plain = is_plain and not problem.is_typed
    if is_plain and merit(chosen) <= single.merit + problem.noise(single.merit):
        chosen[0] += _ROUNDS
    shares = [
        Share(run, chosen[number] / chosen.total(), temperatures[number])
        for number, run in enumerate(runs)
        if chosen[number] or run is single
    ]
    return shares, mixed(chosen)
