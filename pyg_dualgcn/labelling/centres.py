"""k-means in which some centres are fixed (Lloyd, 1982), from greedy k-means++ seeds."""

import math

import torch
from torch import Tensor

from pyg_dualgcn.inputs.rows import row_chunks

_SAMPLE, _A_CENTRE = 20_000, 4  # Points that are clustered: so many, or more for many centres.
_TRIALS, _ROUNDS = 3, 20
_SEEDING_STEPS = 500  # Beyond so many centres, a step draws several.


def cover(points: Tensor, is_fixed: Tensor, is_free: Tensor, count: int) -> Tensor:
    """The free points nearest to ``count`` new centres, those of the largest clusters first."""
    sample = points[torch.randperm(len(points))[: max(_SAMPLE, _A_CENTRE * count)]]
    to_fixed = torch.full((len(sample),), math.inf)
    if is_fixed.any():
        to_fixed = _nearest(sample, points[is_fixed])[0]
    centres = _seeds(sample, to_fixed, count)
    for _ in range(_ROUNDS):
        distances, owners = _nearest(sample, centres)
        is_won = distances < to_fixed
        sizes = owners[is_won].bincount(minlength=count)
        sums = torch.zeros_like(centres).index_add(0, owners[is_won], sample[is_won])
        centres = torch.where(sizes[:, None] > 0, sums / sizes[:, None], centres)
    return _distinct_nearest(centres[sizes.argsort(descending=True, stable=True)], points, is_free)


def _squared_distances(points: Tensor, others: Tensor) -> Tensor:
    lengths = points.square().sum(1, keepdim=True) + others.square().sum(1)
    return lengths.addmm_(points, others.t(), alpha=-2).clamp_(min=0)


def _nearest(points: Tensor, others: Tensor) -> tuple[Tensor, Tensor]:
    """For each point, the squared distance and the position of the nearest of the others."""
    chunks = row_chunks(len(points), len(others))
    found = [_squared_distances(points[rows], others).min(1) for rows in chunks]
    return torch.cat([each.values for each in found]), torch.cat([each.indices for each in found])


def _seeds(points: Tensor, distances: Tensor, count: int) -> Tensor:
    seeds, size = [], math.ceil(count / _SEEDING_STEPS)
    for _ in range(math.ceil(count / size)):
        chances = distances.nan_to_num(posinf=1) + 1e-12
        trials = points[torch.multinomial(chances, _TRIALS * size, True)].split(size)
        outcomes = [distances.minimum(_nearest(points, trial)[0]) for trial in trials]
        best = min(range(_TRIALS), key=lambda trial: float(outcomes[trial].sum()))
        seeds.append(trials[best])
        distances = outcomes[best]
    return torch.cat(seeds)[:count]


def _distinct_nearest(centres: Tensor, points: Tensor, is_free: Tensor) -> Tensor:
    """Of centres that want the same point, the earlier gets it."""
    # In a random order, so that points which tie are not taken by their numbers.
    free = is_free.nonzero()[:, 0][torch.randperm(int(is_free.sum()))]
    candidates, is_taken, chosen = points[free], torch.zeros(len(free), dtype=torch.bool), []
    for rows in row_chunks(len(centres), len(free) // 8 + 1):
        for distances in _squared_distances(centres[rows], candidates):
            chosen.append(int(distances.masked_fill_(is_taken, math.inf).argmin()))
            is_taken[chosen[-1]] = True
    return free[chosen]
