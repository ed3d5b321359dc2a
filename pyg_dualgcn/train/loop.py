"""The training loop."""

import math
import time
from collections.abc import Callable
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm

from pyg_dualgcn.candidates.problem import Problem
from pyg_dualgcn.nn.losses import ramp_up
from pyg_dualgcn.select.runs import FAR_BEHIND, NOT_AHEAD, Candidate, Rival, Run
from pyg_dualgcn.tasks.goal import Goal
from pyg_dualgcn.train.batches import FullBatch, MiniBatches
from pyg_dualgcn.train.build import build_model
from pyg_dualgcn.train.checkpoint import Checkpoint, Progress
from pyg_dualgcn.train.step import CapturedStep, Step

_TRIAL_EPOCHS = 60  # Before a candidate can be called hopeless,
_HOPELESS = 0.02  # for being this far, and two standard errors, behind its rival at the same epoch.


class Controls(NamedTuple):
    patience: int | None
    rival: Rival | None
    should_stop: Callable[[dict[str, Any]], bool]  # Asked with each epoch's record.
    checkpoint: Checkpoint | None
    progress: bool | None
    cuda_graph: bool


def train(problem: Problem, candidate: Candidate, controls: Controls) -> Run:
    start = time.perf_counter()
    recipe, goal, device = candidate.recipe, problem.goal, problem.device
    seed = problem.seed + (candidate.draw << 64)
    _reseed(device, seed)
    model = build_model(problem, candidate)
    is_full = problem.batch_size is None
    batches = (FullBatch if is_full else MiniBatches)(problem, model, candidate)
    is_captured = controls.cuda_graph and is_full and device.type == "cuda"
    step = (CapturedStep if is_captured and not candidate.reads_labels else Step)(
        model, recipe, problem
    )
    checkpoint = controls.checkpoint
    state = Progress() if checkpoint is None else checkpoint.restore(model, step.optimizer)
    validation = None if problem.labels.val is None else problem.validation()

    def is_due(epoch: int) -> bool:
        return epoch + 1 == recipe.epochs or (epoch + 1) % batches.validate_every(epoch) == 0

    done, hidden = len(state.history), None if controls.progress is None else not controls.progress
    stopped = None
    if done and is_due(done - 1):
        stopped = _reason_to_stop(state, goal, controls, validation)
    epochs = range(done, done if stopped else recipe.epochs)
    with tqdm(epochs, "Training", recipe.epochs, False, initial=done, disable=hidden) as bar:
        for epoch in bar:
            _reseed(device, seed, 1 + epoch, problem.ranks.rank)
            weight = ramp_up(epoch, recipe.ramp_length, recipe.consistency)
            weight = 0.0 if recipe.second_graph is None else weight
            model.training = True  # Only its own flag counts, and `train()` visits every module.
            losses = [step(batch, weight) for batch in batches.epoch(epoch)]
            # Programs count on scores for every epoch of a full-batch run, so the latest stand.
            latest = state.history[-1] if is_full and state.history else {}
            record = {"epoch": epoch, "loss": _mean(losses, epoch), "weight": weight}
            record |= {key: latest.get(key) for key in ("val_score", "val_accuracy", "val_loss")}
            state.history.append(record)

            if validation is not None and is_due(epoch):
                record |= goal.judge(batches.outputs(validation[0]), validation[1])
                if state.best is None or _standing(goal, record) > _standing(goal, state.best):
                    state.keep(epoch, model)
                    bar.set_postfix_str(f"{goal.metric} {record['val_score']:.3f}", refresh=False)
                stopped = _reason_to_stop(state, goal, controls, validation)
            if controls.should_stop(dict(record)):
                stopped = "stopped by the callback"
            is_last = stopped or epoch + 1 == recipe.epochs
            if checkpoint is not None and (is_last or (epoch + 1) % checkpoint.every == 0):
                checkpoint.write(model, step.optimizer, state)
            if stopped:
                break

    if state.best_weights:
        model.load_state_dict(state.best_weights, strict=False)
    model.eval().zero_grad()
    return Run(
        candidate,
        model,
        state.history,
        len(state.history) - 1 if state.best_epoch is None else state.best_epoch,
        list(accumulate((goal.merit(each["val_score"]) for each in state.history), max)),
        None if validation is None else batches.outputs(validation[0]),
        stopped if len(state.history) < recipe.epochs else None,
        time.perf_counter() - start,
    )


def _reason_to_stop(
    state: Progress, goal: Goal, controls: Controls, validation: tuple[Tensor, Tensor] | None
) -> str | None:
    """It follows from the history alone, so a resumed run stops where an undisturbed one does."""
    if validation is None or state.best is None:
        return None
    epoch, rival = len(state.history) - 1, controls.rival
    if controls.patience is not None and epoch - state.best["epoch"] >= controls.patience:
        return f"no gain in {controls.patience} epochs"
    if rival is not None and epoch + 1 >= _TRIAL_EPOCHS:
        own, merits = goal.merit(state.best["val_score"]), rival.run.merits
        other = merits[min(epoch, len(merits) - 1)]
        if own < other - _HOPELESS * abs(other) - 2 * goal.noise(other, len(validation[0])):
            return FAR_BEHIND
        if rival.must_be_led and own <= other:
            return NOT_AHEAD
    return None


def _reseed(device: torch.device, *path: int) -> None:
    seed = int(np.random.SeedSequence(path).generate_state(1)[0])
    torch.default_generator.manual_seed(seed)
    if device.type != "cpu":
        torch.manual_seed(seed)


def _mean(losses: list[Tensor], epoch: int) -> float:
    loss = sum(map(float, losses)) / len(losses)
    if not math.isfinite(loss):
        raise FloatingPointError(
            f"The loss became {loss} at epoch {epoch}. Lower learning_rate, or scale the features"
        )
    return loss


def _standing(goal: Goal, record: dict[str, Any]) -> tuple[float, float]:
    return goal.merit(record["val_score"]), -record["val_loss"]
