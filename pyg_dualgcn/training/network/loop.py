"""The training loop."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm

from pyg_dualgcn.nn.dualgcn import DualGCN
from pyg_dualgcn.nn.losses import ramp_up
from pyg_dualgcn.tasks.goal import Goal
from pyg_dualgcn.training.data.problem import Problem
from pyg_dualgcn.training.network.batches import batches_for
from pyg_dualgcn.training.network.build import Design, build_model
from pyg_dualgcn.training.network.checkpoint import Checkpoints, Progress
from pyg_dualgcn.training.network.step import CapturedStep, OptimizerStep

History: TypeAlias = list[dict[str, Any]]

LATE = "cut short by the time budget"
_SCORES = ("val_score", "val_accuracy", "val_loss")


class Controls(NamedTuple):
    """What may end a run early, and how it is watched."""

    patience: int | None = None
    race: Callable[[History], str | None] = lambda history: None  # Why to drop it, if at all.
    callback: Callable[[dict[str, Any]], bool] | None = None  # Whether to stop at this record.
    is_late: Callable[[], bool] = lambda: False
    fewest_epochs: int = 0  # However late it is.
    checkpoints: Checkpoints | None = None
    progress: bool | None = False
    cuda_graph: bool = True


class Trained(NamedTuple):
    model: DualGCN
    history: History
    val_outputs: Tensor | None
    best_epoch: int
    stopped: str | None


class _Epoch(NamedTuple):
    """What an epoch leaves on the device, until it is read back."""

    weight: float
    loss: Tensor
    val_outputs: Tensor | None
    parameters: dict[str, Tensor]


def epochs_between_reads(problem: Problem, controls: Controls) -> int:
    """Reading a number makes the host wait for the device. A callback must see each at once."""
    return 1 if problem.device.type == "cpu" or controls.callback is not None else 10


def train(problem: Problem, design: Design, controls: Controls) -> Trained:
    recipe, goal, device = design.recipe, problem.goal, problem.device
    seed = problem.seed + (design.draw << 64)
    _reseed(device, seed)
    model = build_model(problem, design)
    is_full = problem.batch_size is None
    batches = batches_for(problem, model, design)
    is_captured = controls.cuda_graph and is_full and device.type == "cuda"
    step = (CapturedStep if is_captured and not design.reads_labels else OptimizerStep)(
        model, recipe, problem
    )
    checkpoint = controls.checkpoints and controls.checkpoints.of(problem, design)
    state = checkpoint.restore(model, step.optimizer) if checkpoint else Progress()
    nodes, y = (None, None) if problem.labels.val is None else problem.validation()
    nodes, val_outputs = nodes.to(device) if is_full and nodes is not None else nodes, None
    group = epochs_between_reads(problem, controls)

    def is_due(epoch: int) -> bool:
        is_last = epoch + 1 == recipe.epochs
        return nodes is not None and (is_last or (epoch + 1) % batches.validate_every(epoch) == 0)

    def run(epoch: int) -> _Epoch:
        _reseed(device, seed, 1 + epoch, problem.ranks.rank)
        weight = ramp_up(epoch, recipe.ramp_length, recipe.consistency)
        weight = 0.0 if recipe.second_graph is None else weight
        model.training = True  # Only its own flag counts, and `train()` visits every module.
        loss = torch.stack([step(batch, weight) for batch in batches.epoch(epoch)]).mean()
        if nodes is None or not is_due(epoch):
            return _Epoch(weight, loss, None, {})
        # Buffers never change. A later step may come before anyone knows if this epoch is the best.
        parameters = {
            name: each.detach().clone() if group > 1 else each.detach()
            for name, each in model.named_parameters()
        }
        return _Epoch(weight, loss, batches.outputs(nodes), parameters)

    def record(epoch: _Epoch) -> str | None:
        """Add the epoch to the history, and say why the run ends with it, if it does."""
        nonlocal val_outputs
        number, stopped = len(state.history), None
        # Programs count on scores for every epoch of a full-batch run, so the latest stand.
        latest = state.history[-1] if is_full and state.history else {}
        entry: dict[str, Any] = {"epoch": number, "loss": _finite(epoch.loss, number)}
        entry |= {"weight": epoch.weight} | {key: latest.get(key) for key in _SCORES}
        state.history.append(entry)
        if epoch.val_outputs is not None and y is not None:
            outputs = epoch.val_outputs.cpu()
            entry |= goal.judge(outputs, y)
            if state.best is None or _standing(goal, entry) > _standing(goal, state.best):
                state.best_epoch, val_outputs = number, outputs
                state.best_weights = {name: each.clone() for name, each in epoch.parameters.items()}
                bar.set_postfix_str(f"{goal.metric.name} {entry['val_score']:.3f}", refresh=False)
            stopped = _reason_to_stop(state, problem, design, controls)
        if controls.callback is not None and controls.callback(dict(entry)):
            return "stopped by the callback"
        return stopped

    done, hidden = len(state.history), None if controls.progress is None else not controls.progress
    stopped = (
        _reason_to_stop(state, problem, design, controls) if done and is_due(done - 1) else None
    )
    with tqdm(None, "Training", recipe.epochs, False, initial=done, disable=hidden) as bar:
        while done < recipe.epochs and not stopped:
            intervals = [group, *([checkpoint.every] if checkpoint else [])]
            end = min(recipe.epochs, *(done + each - done % each for each in intervals))
            for epoch in [run(number) for number in range(done, end)]:
                if stopped := record(epoch):
                    break
            bar.update(end - done)
            done = len(state.history)
            if not stopped and done >= controls.fewest_epochs and controls.is_late():
                stopped = LATE
            if checkpoint and (stopped or done == recipe.epochs or done % checkpoint.every == 0):
                checkpoint.write(model, step.optimizer, state)

    model.load_state_dict(state.best_weights, strict=False)
    model.eval().zero_grad()
    if nodes is not None and y is not None and val_outputs is None:
        val_outputs = batches.outputs(nodes).cpu()
        if state.best is None:  # It was stopped before it was first validated.
            state.history[-1] |= goal.judge(val_outputs, y)
    best_epoch = done - 1 if state.best_epoch is None else state.best_epoch
    stopped = stopped if done < recipe.epochs else None
    return Trained(model, state.history, val_outputs, best_epoch, stopped)


def _reason_to_stop(
    state: Progress, problem: Problem, design: Design, controls: Controls
) -> str | None:
    """It follows from the history alone, so a resumed run stops where an undisturbed one does."""
    history, best_epoch, patience = state.history, state.best_epoch, controls.patience
    if best_epoch is None:
        return None
    if patience is not None and len(history) - 1 - best_epoch >= patience:
        return f"no gain in {patience} epochs"
    if patience is None and design.recipe.residual:
        # The longer it has been learning, the longer it may pause.
        patience = 30 if problem.is_wide else min(max(best_epoch // 2, 30), 60)
        merits = [problem.goal.metric.merit(record["val_score"]) for record in history]
        if merits[best_epoch] in merits[:-patience]:  # Here a lower loss alone is no gain.
            return f"no gain in {patience} epochs"
    return controls.race(history)


def _reseed(device: torch.device, *path: int) -> None:
    seed = int(np.random.SeedSequence(path).generate_state(1)[0])
    torch.default_generator.manual_seed(seed)
    if device.type != "cpu":
        torch.manual_seed(seed)


def _finite(loss: Tensor, epoch: int) -> float:
    value = float(loss)
    if not math.isfinite(value):
        raise FloatingPointError(
            f"The loss became {value} at epoch {epoch}. Lower learning_rate, or scale the features"
        )
    return value


def _standing(goal: Goal, record: dict[str, Any]) -> tuple[float, float]:
    return goal.metric.merit(record["val_score"]), -record["val_loss"]
