"""Training a model in one call."""

import itertools
import json
import os
from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch_geometric.data import Data

from pyg_dualgcn.arguments import check_int
from pyg_dualgcn.nn.dualgcn import DualGCN
from pyg_dualgcn.nn.labels import check_labels
from pyg_dualgcn.ops.edges import check_data
from pyg_dualgcn.recipe import Recipe
from pyg_dualgcn.train.adapt import candidates, clearly_best, with_held_out_labels
from pyg_dualgcn.train.checkpoint import Checkpoint, digest, identify
from pyg_dualgcn.train.features import features_of, make_scaling
from pyg_dualgcn.train.loop import Run, train
from pyg_dualgcn.train.problem import Problem, graphs_for
from pyg_dualgcn.train.ranks import check_agreement, join
from pyg_dualgcn.train.split import accuracy, choose_split, visible_labels


@dataclass(frozen=True)
class FitResult:
    """What :func:`fit` returns.

    Attributes:
        model: In evaluation mode, with the best validation epoch's weights, or the last epoch's
            if there is no validation mask. It scales features itself.
        probabilities: The local branch's softmax, ``[N, C]``, on the CPU.
        val_accuracy: A fraction, or :obj:`None` without validation labels.
        test_accuracy: A fraction, or :obj:`None` without test labels.
        history: For each epoch, a dict of ``epoch``, ``loss``, ``weight`` (of the consistency
            term), ``val_accuracy`` and ``val_loss``. The last two are :obj:`None` for an epoch
            that was not validated.
        best_epoch: The epoch that ``model`` is from.
        recipe: The settings used, with what was chosen for ``hops``, ``prior_strength``,
            ``weight_decay`` and ``input_dropout``.
        train_mask: The nodes used for training: given, or drawn by :func:`fit`.
        val_mask: The same for validation, or :obj:`None`.
        test_mask: The same for testing, or :obj:`None`.
    """

    model: DualGCN = field(repr=False)
    probabilities: Tensor = field(repr=False)
    val_accuracy: float | None
    test_accuracy: float | None
    history: list[dict[str, Any]] = field(repr=False)
    best_epoch: int
    recipe: Recipe = field(repr=False)
    train_mask: Tensor = field(repr=False)
    val_mask: Tensor | None = field(repr=False)
    test_mask: Tensor | None = field(repr=False)


def fit(
    data: Data,
    recipe: str | Recipe = "tuned",
    *,
    seed: int = 0,
    progress: bool | None = None,
    split: int = 0,
    num_classes: int | None = None,
    device: str | torch.device | None = None,
    batch_size: int | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    checkpoint_every: int = 10,
    distributed: bool | None = None,
    cuda_graph: bool = True,
) -> FitResult:
    """Train a model to label the nodes of ``data``, which is left unchanged.

    Test labels are read once, for the final score. On the CPU, a seed repeats exactly.

    Args:
        data: A graph with labels ``y``, where ``-1`` means unlabelled. Without ``x``, nodes get
            one-hot features. Without masks, each class is split 60 / 20 / 20 by ``seed``.
            Without a PPMI graph, the recipe's is computed.
        recipe: A :class:`Recipe`, or the name of one.
        seed: Decides the weights, dropout, sampling and any split that is drawn.
        progress: Show a progress bar. By default, only on a terminal.
        split: The column to use of masks that have several.
        num_classes: By default, the largest training or validation label plus one.
        device: Where to train. By default, where ``data.x`` is.
        batch_size: Train on mini-batches with this many seed nodes, over all ranks together.
        checkpoint: A folder to save the run in, and to resume from if it holds one.
        checkpoint_every: Epochs between checkpoints.
        distributed: Train together with the other processes under ``torchrun``, which needs
            ``batch_size``. By default, whenever there are others.
        cuda_graph: On a GPU, replay full-batch steps from a captured CUDA graph.
    """
    check_data(data)
    if not isinstance(recipe, Recipe):
        recipe = Recipe.named(recipe)
    seed = check_int("seed", seed, minimum=0) % 2**63
    checkpoint_every = check_int("checkpoint_every", checkpoint_every)
    batch_size = None if batch_size is None else check_int("batch_size", batch_size)
    x = features_of(data)
    masks = choose_split(data, split, seed)
    labels = visible_labels(data, masks, num_classes)
    ranks, device = join(_device(device, x), distributed)
    if ranks.size > 1 and batch_size is None:
        raise ValueError(
            f"Training on {ranks.size} ranks needs a 'batch_size'. To let each train a model of "
            f"its own, pass distributed=False"
        )
    if ranks.size > 1:
        seen = [each for each in (labels.train, labels.val) if each is not None]
        settings = {
            "seed": seed,
            "recipe": recipe,
            "batch_size": batch_size,
            "checkpoint": checkpoint is None,
        }
        check_agreement(ranks, settings | {"data.y": digest(each.numpy() for each in seen)})
    progress = False if ranks.rank else progress

    scaling = make_scaling(x, recipe.feature_scaling)
    graphs = graphs_for(data, recipe, seed, progress, ranks)
    problem = Problem(x, data.x is not None, graphs, labels, seed, batch_size, device, ranks)
    identity = None if checkpoint is None else identify(data, problem, recipe)
    numbers = itertools.count()

    def run(problem: Problem, recipe: Recipe) -> Run:
        saver = None
        if checkpoint is not None and identity is not None:
            path = Path(checkpoint) / f"run-{next(numbers)}.safetensors"
            saver = Checkpoint(path, identity, problem, checkpoint_every)
        return train(problem, recipe, scaling, saver, progress, cuda_graph)

    forked = [] if device.type == "cpu" else range(torch.get_device_module(device).device_count())
    kind = "cuda" if device.type == "cpu" else device.type
    with torch.random.fork_rng(forked, device_type=kind), torch.enable_grad():
        best = _best_run(problem, recipe, run)

    probabilities = best.logits.softmax(1).cpu()
    y = check_labels(data.y, data.num_nodes).cpu()
    val_accuracy, test_accuracy = (
        None if mask is None else accuracy(probabilities, y.where(mask, -1))
        for mask in (masks.val, masks.test)
    )
    model = best.model.double() if x.dtype == torch.float64 else best.model
    model.metadata = _metadata(data, best.recipe)
    return FitResult(
        model,
        probabilities,
        val_accuracy,
        test_accuracy,
        best.history,
        best.best_epoch,
        best.recipe,
        *masks,
    )


def _best_run(problem: Problem, recipe: Recipe, run: Callable[[Problem, Recipe], Run]) -> Run:
    undecided = recipe.hops == "auto" and problem.labels.val is None
    if undecided and (trial := with_held_out_labels(problem)) is not None:
        recipe = replace(recipe, hops=_best_run(trial, recipe, run).recipe.hops)
    runs = [run(problem, candidate) for candidate in candidates(recipe, problem)]
    return runs[clearly_best([each.val_accuracy for each in runs], problem.labels)]


def _metadata(data: Data, recipe: Recipe) -> dict[str, Any]:
    names = ["class_names", "columns", *(["node_ids"] if data.x is None else [])]
    from_tables = (
        {name: data[name] for name in names} if all(name in data for name in names) else {}
    )
    # A copy, in the form that it will have after saving and loading.
    return dict(json.loads(json.dumps({"recipe": asdict(recipe), **from_tables}, default=str)))


def _device(device: str | torch.device | None, x: Tensor) -> torch.device:
    if device is None:
        return x.device
    try:
        chosen = torch.device(device)
        available = torch.get_device_module(chosen).is_available()
    except RuntimeError:
        available = False
    if not available:
        raise ValueError(f"'device' is {device!r}, but torch finds no such device. Use 'cpu'")
    return chosen
