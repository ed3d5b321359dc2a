"""The training loop."""

import math
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from tqdm import tqdm

from pyg_dualgcn.nn.dualgcn import DualGCN
from pyg_dualgcn.nn.losses import ramp_up
from pyg_dualgcn.nn.scaling import FeatureScaling
from pyg_dualgcn.recipe import Recipe
from pyg_dualgcn.train.batches import FullBatch, MiniBatches
from pyg_dualgcn.train.checkpoint import Checkpoint, Progress
from pyg_dualgcn.train.problem import Problem
from pyg_dualgcn.train.step import CapturedStep, Step


class Run(NamedTuple):
    recipe: Recipe
    model: DualGCN
    logits: Tensor
    history: list[dict[str, Any]]
    best_epoch: int

    @property
    def val_accuracy(self) -> float:
        return _score(self.history[self.best_epoch])[0]


def build_model(
    recipe: Recipe, in_channels: int, num_classes: int, scaling: FeatureScaling
) -> DualGCN:
    assert recipe.hops != "auto" and recipe.input_dropout != "auto"
    model = DualGCN(
        in_channels,
        recipe.hidden_channels,
        num_classes,
        recipe.num_layers,
        dropout=recipe.dropout,
        input_dropout=recipe.input_dropout,
        node_dropout=recipe.node_dropout,
        hops=recipe.hops,
        undirected=recipe.undirected,
    )
    model.scaling = scaling
    return model


def train(
    problem: Problem,
    recipe: Recipe,
    scaling: FeatureScaling,
    checkpoint: Checkpoint | None,
    show: bool | None,
    cuda_graph: bool,
) -> Run:
    device, full = problem.device, problem.batch_size is None
    _reseed(device, problem.seed)
    model = build_model(recipe, problem.x.size(1), problem.labels.num_classes, scaling)
    model.to(device, torch.float32)
    batches = FullBatch(problem, model) if full else MiniBatches(problem, model, recipe)
    captured = cuda_graph and full and device.type == "cuda"
    step = (CapturedStep if captured else Step)(model, recipe, problem)
    state = Progress() if checkpoint is None else checkpoint.restore(model, step.optimizer)
    validation = None
    if problem.labels.val is not None:
        nodes = (problem.labels.val >= 0).nonzero()[:, 0]
        validation = nodes.to(device), problem.labels.val[nodes].to(device)

    done, hidden = len(state.history), None if show is None else not show
    epochs = range(done, recipe.epochs)
    with tqdm(epochs, "Training", recipe.epochs, False, initial=done, disable=hidden) as bar:
        for epoch in bar:
            _reseed(device, problem.seed, 1 + epoch, problem.ranks.rank)
            weight = ramp_up(epoch, recipe.ramp_length, recipe.consistency) * (
                len(problem.graphs) - 1
            )
            model.train()
            losses = [step(batch, weight) for batch in batches.epoch(epoch)]
            record = {"epoch": epoch, "loss": _mean(losses, epoch), "weight": weight}
            record |= dict.fromkeys(("val_accuracy", "val_loss"))
            state.history.append(record)

            last = epoch + 1 == recipe.epochs
            if validation is not None and (last or (epoch + 1) % batches.validate_every == 0):
                record |= _validate(_logits(model, batches), *validation)
                if state.best_epoch is None or _score(record) > _score(
                    state.history[state.best_epoch]
                ):
                    state.best_epoch = epoch
                    state.best_weights = {k: v.clone() for k, v in model.state_dict().items()}
                    bar.set_postfix_str(f"validation {record['val_accuracy']:.1%}", refresh=False)
            if checkpoint is not None and (last or (epoch + 1) % checkpoint.every == 0):
                checkpoint.write(model, step.optimizer, state)

    if state.best_weights:
        model.load_state_dict(state.best_weights)
    model.zero_grad()
    best_epoch = recipe.epochs - 1 if state.best_epoch is None else state.best_epoch
    return Run(recipe, model, _logits(model, batches), state.history, best_epoch)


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


@torch.no_grad()
def _logits(model: DualGCN, batches: FullBatch | MiniBatches) -> Tensor:
    model.eval()
    return batches.logits()


def _validate(logits: Tensor, nodes: Tensor, labels: Tensor) -> dict[str, float]:
    logits = logits.index_select(0, nodes)
    return {
        "val_accuracy": int((logits.argmax(1) == labels).sum()) / len(labels),
        "val_loss": float(F.cross_entropy(logits, labels)),
    }


def _score(record: dict[str, Any]) -> tuple[float, float]:
    return record["val_accuracy"] or 0.0, -(record["val_loss"] or 0.0)
