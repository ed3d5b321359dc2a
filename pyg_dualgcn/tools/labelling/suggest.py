"""Choosing the nodes to label next."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor
from torch_geometric.data import Data, HeteroData

from pyg_dualgcn._backend.arguments import check_int
from pyg_dualgcn._backend.ops.edges import adjacency_of, check_data, weight_unit
from pyg_dualgcn._backend.ops.matrix import from_csr
from pyg_dualgcn.loader.sampler import local_graph
from pyg_dualgcn.tools.labelling.given import has_label, may_train
from pyg_dualgcn.training.data.dataset import as_labelled_data
from pyg_dualgcn.transforms.features.rows import (
    HOST,
    FeatureRows,
    features_of,
    main_directions,
    row_chunks,
)
from pyg_dualgcn.transforms.features.scaling import WIDE, FeatureScaling
from pyg_dualgcn.transforms.ppmi.embedding import ppmi_embedding

_HOPS, _WIDTH = 8, 128
_SAMPLE, _A_CENTRE = 20_000, 4  # Points that are clustered: so many, or more for many centres.
_TRIALS, _ROUNDS = 3, 20
_SEEDING_STEPS = 500  # Beyond so many centres, a step draws several.


def suggest_labels(
    data: Data | HeteroData, budget: int, *, seed: int = 0, target: str | None = None
) -> Tensor:
    """The unlabelled nodes that are most worth labelling, with the most useful first.

    They are typical of the parts of the graph that no labelled node stands for. No model is
    trained, and the labels' values are not read, so this serves every task.

    Args:
        data: A graph, with or without ``x`` and ``y``. If ``y`` has no unknown entry, the nodes in
            its masks count as labelled.
        budget: The number of nodes.
        seed: Decides the clusters.
        target: As in :func:`fit`.

    Returns:
        ``budget`` different node indices, on the CPU.
    """
    data = as_labelled_data(data, target)
    check_data(data)
    budget, seed = check_int("budget", budget), check_int("seed", seed, 0) % 2**63
    is_free = ~has_label(data)
    if budget > (count := int(is_free.sum())):
        raise ValueError(
            f"The budget is {budget:,}, but only {count:,} of the {data.num_nodes:,} nodes have no "
            f"label. Ask for fewer"
        )
    with torch.no_grad(), torch.random.fork_rng([]):
        torch.default_generator.manual_seed(seed)
        return _cover(_node_vectors(data, seed), may_train(data), is_free, budget)


def _node_vectors(data: Data, seed: int) -> Tensor:
    """A vector for each node. Nodes that a model would treat alike are near each other."""
    if data.x is None:
        vectors = ppmi_embedding(*adjacency_of(data), data.num_nodes, dim=64, seed=seed, top_k=32)
        return vectors.cpu()
    graph = from_csr(local_graph(data, True, weight_unit(data)).csr, HOST, torch.float32)
    # The features' main directions, averaged over the graph.
    x = features_of(data)
    rows = FeatureRows(x, FeatureScaling.fitted(x, None if "target_type" in data else "auto"), HOST)
    is_wide = x.size(1) >= WIDE
    reduced = rows.matmul(main_directions(rows, _WIDTH, seed)) if is_wide else rows.to_dense()
    vectors = graph.matmul(reduced - reduced.mean(0), hops=_HOPS)
    return F.normalize(vectors) if is_wide else vectors


def _cover(points: Tensor, is_fixed: Tensor, is_free: Tensor, count: int) -> Tensor:
    """The free points nearest to ``count`` new centres, those of the largest clusters first.

    It is k-means in which some centres are fixed (Lloyd, 1982), from greedy k-means++ seeds.
    """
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
