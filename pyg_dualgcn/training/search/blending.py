"""Weights for a blend, by greedy selection with replacement (Caruana et al., ICML 2004)."""

from collections import Counter
from typing import NamedTuple

import torch
from torch import Tensor

from pyg_dualgcn.tasks.calibration import fit_temperature
from pyg_dualgcn.training.candidates.base import TrainingRun
from pyg_dualgcn.training.data.problem import Problem

_ROUNDS = 20


class Share(NamedTuple):
    run: TrainingRun
    weight: float
    temperature: float = 1.0


def blend(
    runs: list[TrainingRun], single: TrainingRun, problem: Problem
) -> tuple[list[Share], Tensor | None]:
    """The shares, with ``single`` first even if it gets none, and their validation outputs."""
    runs = [single, *(run for run in runs if run is not single)]
    if problem.labels.val is None:
        return [Share(run, 1 / len(runs)) for run in runs], None
    goal, task, (_, y) = problem.goal, problem.goal.task, problem.validation()
    outputs = [run.val_outputs for run in runs if run.val_outputs is not None]
    temperatures = [fit_temperature(task, each, y, goal.class_weight) for each in outputs]
    estimates = [task.activate(each / t) for each, t in zip(outputs, temperatures, strict=True)]
    targets = goal.standardized(y)

    def select() -> Counter[int]:
        chosen, total = Counter[int](), torch.zeros_like(estimates[0])
        for size in range(1, _ROUNDS + 1):
            mixes = {n: task.link((total + each) / size) for n, each in enumerate(estimates)}
            best = min(mixes, key=lambda n: float(task.loss(mixes[n], targets, goal.class_weight)))
            chosen[best] += 1
            total += estimates[best]
        return chosen

    def mixed(chosen: Counter[int]) -> Tensor:
        parts = [estimates[number] * count / chosen.total() for number, count in chosen.items()]
        return task.link(torch.stack(parts).sum(0))

    def merit(chosen: Counter[int]) -> float:
        return goal.merit(mixed(chosen), y)

    chosen = select()
    # Plain models are so alike that their weights mostly fit the validation set's noise.
    is_plain = not any(run.candidate.recipe and run.candidate.recipe.residual for run in runs)
    is_plain = is_plain and not problem.is_typed
    if is_plain and merit(chosen) <= single.merit + problem.noise(single.merit):
        chosen[0] += _ROUNDS
    # The loss is steadier than most metrics, but it is not the metric. So the best member takes
    # over until the blend scores as well. Networks that classify had their epochs chosen by this
    # very score, which flatters it by about a standard error.
    leader = max(range(len(runs)), key=lambda number: runs[number].merit)
    floor = runs[leader].merit
    if task.has_probabilities and not problem.is_typed:
        floor -= problem.noise(floor)
    options = (chosen + Counter({leader: extra}) for extra in range(0, 4 * _ROUNDS, 5))
    chosen = next((each for each in options if merit(each) >= floor), Counter([leader]))
    shares = [
        Share(run, chosen[number] / chosen.total(), temperatures[number])
        for number, run in enumerate(runs)
        if chosen[number] or run is single
    ]
    return shares, mixed(chosen)
