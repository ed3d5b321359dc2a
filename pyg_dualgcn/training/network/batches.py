"""The steps of an epoch. Full-batch training is the case with one."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from pyg_dualgcn._backend.aliases import Array
from pyg_dualgcn._backend.ops.graph import NormalizedGraph
from pyg_dualgcn._backend.ops.matrix import Features, Matrix, from_csr
from pyg_dualgcn._backend.ops.prepared import Graph
from pyg_dualgcn.loader.sampler import layer_sample, walk_sample
from pyg_dualgcn.nn.dualgcn import DualGCN
from pyg_dualgcn.training.data.problem import Problem
from pyg_dualgcn.training.network.build import Design
from pyg_dualgcn.training.network.input_steps import hiding_labels
from pyg_dualgcn.training.network.shared import SharedPass, has_room, on_host, scaled_together
from pyg_dualgcn.transforms.features.rows import HOST, FeatureRows

_MAX_STEPS = 5  # An epoch; a recipe's schedule would otherwise stretch with the label count.
_SCORED = 0.3  # Of the labels, in a step of a model that reads them. It is shown the others.


class BranchInputs(NamedTuple):
    """The arguments of ``DualGCN.branches``."""

    x: Features
    graphs: list[Graph]
    extras: list[Tensor]


class Batch(NamedTuple):
    inputs: list[
        BranchInputs
    ]  # For all branches or, where each has its own sample of nodes, for each.
    targets: Tensor  # Of the seeds, which come first.
    mask: Tensor  # The seeds whose targets are scored,
    labelled: Tensor  # and the same as positions, which a GPU step must not stop to find.
    # This rank's part of the step's labelled seeds and of all its seeds, times the number of ranks.
    shares: tuple[float, float] = (1.0, 1.0)


class Batches:
    def __init__(self, problem: Problem, model: DualGCN, design: Design) -> None:
        self.problem, self.model, self.reads_labels = problem, model, design.reads_labels
        self.graphs = problem.graphs_of(design.recipe)
        self.targets = problem.goal.standardized(problem.labels.train)

    def epoch(self, epoch: int) -> Iterator[Batch]:
        raise NotImplementedError

    def validate_every(self, epoch: int) -> int:
        """A pass is a third of a step, and a score soon moves slowly. The papers check it in
        every epoch, so their models do."""
        return min(1 + epoch // 25, 5 if self.model.residual else 3 if self.model.hops else 1)

    def outputs(self, nodes: Tensor) -> Tensor:
        """Exact, and in evaluation mode."""
        raise NotImplementedError


class FullBatch(Batches):
    def __init__(self, problem: Problem, model: DualGCN, design: Design) -> None:
        super().__init__(problem, model, design)
        device, mask = problem.device, problem.labelled.to(problem.device)
        x = model.scaling(problem.x.to(device, torch.float32))
        extras = model.extra_inputs(problem.edges, x)
        pairs = zip(self.graphs, model.hops or (None, None), strict=False)
        graphs = [Graph(self._operator(graph), hops=hops) for graph, hops in pairs]
        self.inputs = BranchInputs(x, graphs, extras)
        self.batch = Batch([self.inputs], self.targets.to(device), mask, mask.nonzero()[:, 0])

    def _operator(self, graph: NormalizedGraph) -> Matrix:
        build = partial(from_csr, graph.csr, self.problem.device, torch.float32)
        return self.problem.cached(("operator", id(graph)), build)

    def epoch(self, epoch: int) -> Iterator[Batch]:
        batch = self.batch
        if self.reads_labels:
            order = torch.randperm(len(batch.labelled), device=batch.labelled.device)
            scored = batch.labelled[order[: math.ceil(_SCORED * len(order))]]
            mask = torch.zeros_like(batch.mask).index_fill(0, scored, True)
            blind = self.inputs._replace(extras=hiding_labels(self.model, self.inputs.extras, mask))
            batch = batch._replace(inputs=[blind], mask=mask, labelled=scored)
        yield batch

    @torch.no_grad()
    def outputs(self, nodes: Tensor) -> Tensor:
        (x, graphs, extras), self.model.training = self.inputs, False
        outputs = self.model.branches(x, graphs[:1], extras)[0]
        return outputs.index_select(0, nodes)


class Subgraphs(Batches):
    """Batches that hold only the nodes that their seeds need. The whole graph stays on the host."""

    def __init__(self, problem: Problem, model: DualGCN, design: Design, fanout: int) -> None:
        super().__init__(problem, model, design)
        self.host_model, self.fanout = on_host(model), fanout
        self.rows = rows = FeatureRows(problem.x, self.host_model.scaling, HOST)
        key = ("scaled rows", design.recipe.feature_scaling)
        rows.keep(lambda plain: problem.cached(key, partial(scaled_together, problem.ranks, plain)))
        self.features = rows.served_to(model.scaling, problem.device)
        self.extras = self.host_model.extra_inputs(problem.edges, rows)
        self.labelled = np.flatnonzero(problem.labelled.numpy())

    def _sample(self, labelled: Array, others: Array, shares: tuple[float, float]) -> Batch:
        seeds, device = np.concatenate([labelled, others]), self.problem.device
        pairs = zip(self.graphs, self.model.hops or (None, None), strict=False)
        positions = torch.arange(len(seeds), device=device)
        return Batch(
            [self._inputs(graph, hops, seeds, labelled) for graph, hops in pairs],
            self.targets[seeds].to(device),
            positions < len(labelled),
            positions[: len(labelled)],
            shares,
        )

    def _inputs(
        self, graph: NormalizedGraph, hops: int | None, seeds: Array, scored: Array
    ) -> BranchInputs:
        """The branches share their weights, so each is the model on a sample of its graph."""
        model, device = self.model, self.problem.device
        if hops is None:
            nodes, layers = layer_sample(graph, seeds, [self.fanout] * model.num_layers)
        else:
            nodes, layers = walk_sample([graph], seeds, [hops], self.fanout)
        extras = [columns[torch.from_numpy(nodes)].to(device) for columns in self.extras]
        if self.reads_labels:  # By id, since a seed may stand in the sample twice.
            is_scored = torch.from_numpy(np.isin(nodes, scored))
            extras = hiding_labels(model, extras, is_scored.to(device))
        first, *later = (Graph(from_csr(each, device, torch.float32)) for each in layers)
        return BranchInputs(self.features[nodes], [replace(first, later=later)], extras)


class TrimmedBatch(Subgraphs):
    """The full batch of a model that reaches at most one hop: all that the labelled nodes read."""

    def __init__(self, problem: Problem, model: DualGCN, design: Design) -> None:
        # Every neighbour or, for no hops, the one walk that stays where it is.
        super().__init__(problem, model, design, -1 if model.hops is None else 1)
        self.batch = self._sample(self.labelled, self.labelled[:0], (1.0, 1.0))
        self.validation: BranchInputs | None = None

    def epoch(self, epoch: int) -> Iterator[Batch]:
        yield self.batch

    @torch.no_grad()
    def outputs(self, nodes: Tensor) -> Tensor:
        if self.validation is None:
            seeds, hops = nodes.cpu().numpy(), self.model.hops and self.model.hops[0]
            self.validation = self._inputs(self.graphs[0], hops, seeds, seeds)
        self.model.training = False
        return self.model.branches(*self.validation)[0][: len(nodes)]


class MiniBatches(Subgraphs):
    """Each step has labelled seeds, and seeds from the whole graph for the consistency term."""

    def __init__(self, problem: Problem, model: DualGCN, design: Design) -> None:
        super().__init__(problem, model, design, design.recipe.fanout)
        assert problem.batch_size is not None
        self.validator, features = self.host_model, self.rows
        if problem.ranks.size == 1 and has_room(problem.device, model, self.graphs[0].csr):
            self.validator, features = model, self.features
        self.whole = SharedPass(self.validator, features, self.graphs[0].csr, problem.ranks)
        self.whole_extras = [each.to(features.device) for each in self.extras]
        size, dual = min(problem.batch_size, problem.num_nodes), len(self.graphs) > 1
        most = math.ceil(len(self.labelled) * (_SCORED if self.reads_labels else 1))
        self.num_labelled = min(most, max(size // 2 if dual else size, 1))
        # Labels repeat if need be, so that every rank has one and none waits for another.
        self.num_labelled = max(self.num_labelled, problem.ranks.size)
        self.num_others = min(max(size - self.num_labelled, 1), size) if dual else 0
        self.steps = min(math.ceil(len(self.labelled) / self.num_labelled), _MAX_STEPS)
        # An exact pass reads the whole graph, so it waits until training has read about as much.
        sampled = 10 * self.steps * (self.num_labelled + self.num_others)
        self.pause = max(min(problem.num_nodes // sampled, design.recipe.epochs // 10), 1)

    def validate_every(self, epoch: int) -> int:
        return self.pause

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

    @torch.no_grad()
    def outputs(self, nodes: Tensor) -> Tensor:
        self.validator.training = False
        if self.validator is not self.model:
            for copied, own in zip(
                self.validator.parameters(), self.model.parameters(), strict=True
            ):
                copied.detach().copy_(own)
        return self.whole(self.whole_extras, nodes=nodes.to(self.whole.features.device))


def batches_for(problem: Problem, model: DualGCN, design: Design) -> Batches:
    if problem.batch_size is not None:
        return MiniBatches(problem, model, design)
    recipe = design.recipe
    is_near = recipe.hops == (0, 0) or (recipe.hops is None and recipe.num_layers == 1)
    can_trim = is_near and recipe.second_graph is None and not design.reads_labels
    return (TrimmedBatch if can_trim else FullBatch)(problem, model, design)
