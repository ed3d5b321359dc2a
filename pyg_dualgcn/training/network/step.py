"""One optimiser step: run as it is, across ranks, or replayed from a captured CUDA graph."""

from typing import Any

import torch
from torch import Tensor
from torch.nn.parallel import DistributedDataParallel

from pyg_dualgcn._backend.warn import warn
from pyg_dualgcn.nn.dualgcn import DualGCN
from pyg_dualgcn.nn.losses import dual_loss
from pyg_dualgcn.nn.output import DualOutput
from pyg_dualgcn.training.data.problem import Problem
from pyg_dualgcn.training.network.batches import Batch
from pyg_dualgcn.training.recipe import Recipe

_WARM_UP_STEPS = 3  # They fill every cache and the optimiser's state before a capture.


class Objective(torch.nn.Module):
    def __init__(self, model: DualGCN, recipe: Recipe, problem: Problem) -> None:
        super().__init__()
        assert recipe.prior_strength != "auto"
        self.model, self.recipe, self.prior_strength = model, recipe, recipe.prior_strength
        goal, device = problem.goal, problem.device
        self.task = goal.task
        self.class_weight = None if goal.class_weight is None else goal.class_weight.to(device)
        self.prior = None
        if recipe.temperature is not None and self.prior_strength > 0:
            counts = problem.class_counts().to(device, torch.float32)
            counts = counts if self.class_weight is None else counts * self.class_weight
            self.prior = counts / counts.sum()

    def forward(self, batch: Batch, weight: float | Tensor) -> Tensor:
        outputs = [logits for inputs in batch.inputs for logits in self.model.branches(*inputs)]
        seeds = len(batch.mask)
        outputs = [logits[:seeds] if len(logits) > seeds else logits for logits in outputs]
        share, seed_share = batch.shares
        if len(outputs) == 1:
            scored = outputs[0].index_select(0, batch.labelled)
            loss = self.task.loss(scored, batch.targets[batch.labelled], self.class_weight)
        else:
            loss = dual_loss(
                DualOutput(*outputs),
                batch.targets,
                batch.mask,
                weight * (seed_share / share),
                supervise_both=self.recipe.supervise_both,
                temperature=self.recipe.temperature,
                prior=self.prior,
                prior_strength=self.prior_strength,
                task=self.task,
                class_weight=self.class_weight,
            )
        return loss if share == 1 else loss * share


class OptimizerStep:
    def __init__(self, model: DualGCN, recipe: Recipe, problem: Problem) -> None:
        self.objective: torch.nn.Module = Objective(model, recipe, problem)
        if problem.ranks.size > 1:
            self.objective = DistributedDataParallel(self.objective)
            self.objective.broadcast_buffers = False  # They never change, and may hold a table.
        assert recipe.weight_decay != "auto"
        groups = _parameter_groups(model, recipe.weight_decay, recipe.decay_all_layers)
        kind = problem.device.type
        self.optimizer = torch.optim.Adam(
            groups, recipe.learning_rate, fused=kind in ("cpu", "cuda"), capturable=kind == "cuda"
        )

    def __call__(self, batch: Batch, weight: float | Tensor) -> Tensor:
        self.optimizer.zero_grad()
        loss: Tensor = self.objective(batch, weight)
        loss.backward()
        self.optimizer.step()
        return loss.detach()


class CapturedStep(OptimizerStep):
    """For the same batch every time. On a small graph, launching kernels is most of a step."""

    def __init__(self, model: DualGCN, recipe: Recipe, problem: Problem) -> None:
        super().__init__(model, recipe, problem)
        self.weight = torch.zeros((), device=problem.device)
        self.stream = torch.cuda.Stream(problem.device)
        self.graph: torch.cuda.CUDAGraph | None = None
        self.calls = 0

    def __call__(self, batch: Batch, weight: float | Tensor) -> Tensor:
        self.weight.fill_(weight)
        self.calls += 1
        with torch.cuda.device(self.weight.device):
            if self.calls <= _WARM_UP_STEPS:
                self.stream.wait_stream(torch.cuda.current_stream())
                with torch.cuda.stream(self.stream):
                    self.loss = super().__call__(batch, self.weight)
                torch.cuda.current_stream().wait_stream(self.stream)
                return self.loss
            if self.calls == _WARM_UP_STEPS + 1:
                self._capture(batch)
            if self.graph is None:
                return super().__call__(batch, self.weight)
            self.graph.replay()
        return self.loss

    def _capture(self, batch: Batch) -> None:
        """A capture runs nothing, so training can go on without one that failed."""
        self.optimizer.zero_grad()
        graph = torch.cuda.CUDAGraph()
        try:
            # A failed capture does not leave its stream, so a context of our own does.
            with torch.cuda.stream(self.stream), torch.cuda.graph(graph, stream=self.stream):
                self.loss = super().__call__(batch, self.weight)
            self.graph = graph
        except RuntimeError as error:
            warn(f"Training goes on more slowly, as its step cannot be captured: {error}")
            # Some versions of torch leave the generator's state marked as being captured.
            generator = torch.cuda.default_generators[torch.cuda.current_device()]
            generator.graphsafe_set_state(generator.clone_state())


def _parameter_groups(model: DualGCN, decay: float, all_layers: bool) -> list[dict[str, Any]]:
    """The GCN paper penalises only the first weight matrix."""
    if all_layers:
        return [{"params": list(model.parameters()), "weight_decay": decay}]
    first = next(parameter for parameter in model.parameters() if parameter.dim() == 2)
    rest = [parameter for parameter in model.parameters() if parameter is not first]
    return [{"params": [first], "weight_decay": decay}, {"params": rest}]
