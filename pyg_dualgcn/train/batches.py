"""The steps of an epoch. Full-batch training is the case with one."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from pyg_dualgcn.aliases import Array
from pyg_dualgcn.loader.sampler import neighbor_sample, walk_sample
from pyg_dualgcn.nn.dualgcn import DualGCN
from pyg_dualgcn.ops.matrix import Features, from_csr
from pyg_dualgcn.ops.prepared import Graph
from pyg_dualgcn.recipe import Recipe
from pyg_dualgcn.train.features import FeatureRows
from pyg_dualgcn.train.problem import Problem

_MAX_STEPS = 5  # An epoch; a recipe's schedule would otherwise stretch with the label count.


class Batch(NamedTuple):
    x: Features
    graphs: list[Graph]
    labels: Tensor  # Of the seeds, which come first; -1 where there is none.
    mask: Tensor
    labelled: Tensor  # The same as positions, which a GPU step must not stop to find.
    # This rank's part of the step's labelled seeds and of all its seeds, times the number of ranks.
    shares: tuple[float, float] = (1.0, 1.0)


class FullBatch:
    validate_every = 1

    def __init__(self, problem: Problem, model: DualGCN) -> None:
        device, self.model = problem.device, model
        branches = [
            Graph(from_csr(graph.csr, device, torch.float32), hops=hops)
            for graph, hops in zip(problem.graphs, model.hops or (None, None), strict=False)
        ]
        labels = problem.labels.train.to(device)
        x = model.scaling(problem.x.to(device, torch.float32))
        self.batch = Batch(x, branches, labels, labels >= 0, (labels >= 0).nonzero()[:, 0])

    def epoch(self, epoch: int) -> Iterator[Batch]:
        yield self.batch

    def logits(self) -> Tensor:
        return self.model.branches(self.batch.x, self.batch.graphs[:1])[0]


class MiniBatches:
    """Each step has labelled seeds, and seeds from the whole graph for the consistency term."""

    def __init__(self, problem: Problem, model: DualGCN, recipe: Recipe) -> None:
        assert problem.batch_size is not None
        self.problem, self.model, self.fanout = problem, model, recipe.fanout
        self.features = FeatureRows(problem.x, model.scaling, problem.device)
        self.labelled = np.flatnonzero(problem.labels.train.numpy() >= 0)
        size, dual = min(problem.batch_size, problem.num_nodes), len(problem.graphs) > 1
        self.num_labelled = min(len(self.labelled), max(size // 2 if dual else size, 1))
        # Labels repeat if need be, so that every rank has one and none waits for another.
        self.num_labelled = max(self.num_labelled, problem.ranks.size)
        self.num_others = min(max(size - self.num_labelled, 1), size) if dual else 0
        self.steps = min(math.ceil(len(self.labelled) / self.num_labelled), _MAX_STEPS)
        # An exact pass reads the whole graph, so it waits until training has read about as much.
        sampled = 10 * self.steps * (self.num_labelled + self.num_others)
        self.validate_every = max(min(problem.num_nodes // sampled, recipe.epochs // 10), 1)

    def epoch(self, epoch: int) -> Iterator[Batch]:
        problem, (rank, ranks) = self.problem, self.problem.ranks
        random = np.random.default_rng([problem.seed, epoch])  # The same on every rank.
        order = random.permutation(self.labelled)
        for step in range(self.steps):
            turn = np.arange(step * self.num_labelled, (step + 1) * self.num_labelled)
            labelled = order.take(turn, mode="wrap")
            others = random.choice(problem.num_nodes, self.num_others, replace=False)
            own, own_others = labelled[rank::ranks], others[rank::ranks]
            seeds = (len(own) + len(own_others)) / (len(labelled) + len(others))
            yield self._sample(own, own_others, (len(own) / len(labelled) * ranks, seeds * ranks))

    def _sample(self, labelled: Array, others: Array, shares: tuple[float, float]) -> Batch:
        problem, model = self.problem, self.model
        seeds = np.concatenate([labelled, others])
        if model.hops is None:
            sample = neighbor_sample(problem.graphs, seeds, [self.fanout] * model.num_layers)
        else:
            sample = walk_sample(problem.graphs, seeds, model.hops, self.fanout)
        branches = [Graph(from_csr(g, problem.device, torch.float32)) for g in sample.graphs]
        labels = torch.full((len(seeds),), -1)
        labels[: len(labelled)] = problem.labels.train[labelled]
        labels, first = (
            labels.to(problem.device),
            torch.arange(len(labelled), device=problem.device),
        )
        return Batch(self.features[sample.nodes], branches, labels, labels >= 0, first, shares)

    def logits(self) -> Tensor:
        operator = from_csr(self.problem.graphs[0].csr, self.problem.device, torch.float32)
        graph = Graph(operator, hops=None if self.model.hops is None else self.model.hops[0])
        return self.model.branches(self.features, [graph])[0]
