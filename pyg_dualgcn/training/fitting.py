"""Training a model in one call."""

import math
import os
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.utils.data import Dataset
from torch_geometric.data import Data, HeteroData

from pyg_dualgcn._backend.distributed import check_agreement, join
from pyg_dualgcn.tasks.goal import MetricArgument
from pyg_dualgcn.training.data.dataset import FitOptions, PreparedDataset, SplitDataset
from pyg_dualgcn.training.network.checkpoint import SEARCH, Checkpoints, open_checkpoints
from pyg_dualgcn.training.network.loop import Controls
from pyg_dualgcn.training.recipe import PLAIN, Recipe, needs_residual
from pyg_dualgcn.training.result import FitResult, assemble
from pyg_dualgcn.training.search.embeddings import with_best_embedding
from pyg_dualgcn.training.search.search import Trainer
from pyg_dualgcn.training.search.selection import select


def fit(
    data: Data | HeteroData | Sequence[Data] | Dataset[Data],
    recipe: str | Recipe = "tuned",
    *,
    target: str | None = None,
    use_edge_attr: bool | None = None,
    task: str | None = None,
    metric: MetricArgument | None = None,
    class_weight: str | Tensor | Sequence[float] | dict[int, float] | None = None,
    refit: bool = False,
    patience: int | None = None,
    callback: Callable[[dict[str, Any]], object] | None = None,
    time_budget: float | None = None,
    val_graphs: Sequence[int] | None = None,
    test_graphs: Sequence[int] | None = None,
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

    Test labels are read once, for the final score. On the CPU, a seed repeats exactly, unless
    another thread draws from torch's generator meanwhile, as a second ``fit`` does. Run parallel
    fits in processes.

    Args:
        data: A graph with targets ``y``, or a list or dataset of such graphs. Without masks, the
            labelled nodes are split 60 / 20 / 20 by ``seed``; of five or more graphs, the graphs
            are. Without a PPMI graph, the recipe's is computed. Of a ``HeteroData``, the
            types, ``edge_attr`` and ``time`` are read. If its targets have a time and no masks,
            the earliest train and the latest test.
        recipe: A :class:`Recipe`, or the name of one.
        target: The node type of a ``HeteroData`` to label. By default, the one that has ``y``.
        use_edge_attr: Read the ``edge_attr`` of a ``Data``: numbers of any sign, with NaN for
            missing ones. Those from ``read_graph(edge_columns=...)`` are read unasked.
            A single column may be weights, so there ``fit`` asks for :obj:`True` or :obj:`False`.
        task: ``"classification"`` (``y`` is ``[N]``), ``"multilabel"`` (``[N, L]`` of 0 and 1) or
            ``"regression"`` (``[N]`` or ``[N, T]``). By default it is inferred. NaN in a float
            ``y`` means unknown, as -1 does in an integer one.
        metric: What chooses the epoch and the candidate: ``"accuracy"``, ``"balanced_accuracy"``,
            ``"macro_f1"``, ``"micro_f1"``, ``"roc_auc"``, ``"average_precision"``, ``"r2"``,
            ``"rmse"`` or ``"mae"``. Or a function of the targets and the probabilities or values,
            as CPU tensors, that returns a number of which more is better.
        class_weight: A weight in the loss for each class, or for each label's positive examples,
            or ``"balanced"``.
        refit: Train the chosen settings again, on the training and validation labels.
        patience: Stop a run after this many epochs, or rounds of trees, with no gain on validation.
        callback: Called with each epoch's record of a network, as in ``FitResult.history``, and
            the number of its ``candidate``. Returning :obj:`True` ends that run and the search. It
            does not see the epochs of ``refit``.
        time_budget: Seconds after which training stops, and the best model so far is returned.
            The first candidate always gets 25 epochs.
        val_graphs: The positions of graphs that only validate.
        test_graphs: The positions of graphs that only test. Training never sees them.
        seed: Decides the weights, dropout, sampling and any split that is drawn.
        progress: Show a progress bar. By default, only on a terminal.
        split: The column to use of masks that have several.
        num_classes: By default, the largest training or validation label plus one.
        device: Where to train. By default, where ``data.x`` is.
        batch_size: Train on mini-batches with this many seed nodes, over all ranks together.
        checkpoint: A folder to save the run in, and to resume from if it holds one. One fit at a
            time can use it.
        checkpoint_every: Epochs between checkpoints.
        distributed: Train together with the other processes under ``torchrun``, which needs
            ``batch_size``. By default, whenever there are others.
        cuda_graph: On a GPU, replay full-batch steps from a captured CUDA graph.
    """
    arguments, start = locals(), time.perf_counter()
    options = FitOptions(**{each.name: arguments[each.name] for each in fields(FitOptions)})
    recipe = recipe if isinstance(recipe, Recipe) else Recipe.named(recipe)
    dataset = PreparedDataset(data, options)
    return fit_split(SplitDataset(dataset, dataset.split(options.seed)), recipe, options, start)


def fit_split(
    data: SplitDataset, recipe: Recipe, options: FitOptions, start: float | None = None
) -> FitResult:
    """The time budget counts from ``start``."""
    budget = math.inf if options.time_budget is None else options.time_budget
    deadline = (start or time.perf_counter()) + budget
    ranks, device = join(device_of(options.device, data.dataset), options.distributed)
    if ranks.size > 1:
        if options.batch_size is None:
            raise ValueError(
                f"Training on {ranks.size} ranks needs a 'batch_size'. To let each train a model "
                f"of its own, pass distributed=False"
            )
        shared = {"time_budget": options.time_budget, "refit": options.refit}
        check_agreement(ranks, {"checkpoint": options.checkpoint is None} | shared)
        options = replace(options, progress=False) if ranks.rank else options
    folder: AbstractContextManager[Checkpoints | None] = nullcontext()
    if options.checkpoint is not None:
        folder = open_checkpoints(Path(options.checkpoint), options.checkpoint_every, ranks)
    with folder as saved, own_generators(device), torch.enable_grad():
        if saved and saved.is_version_1 and not (needs_residual(recipe) or recipe.blend):
            recipe = replace(recipe, **PLAIN)  # That release did not have these choices.
        if saved and saved.search < SEARCH and data.summarizer is not None:
            data = SplitDataset(data.dataset, data.split, literal=True)
        data = with_best_embedding(data, recipe, options)
        problem = data.problem(recipe, options, device, ranks, saved)
        controls = Controls(
            options.patience,
            checkpoints=saved,
            progress=options.progress,
            cuda_graph=options.cuda_graph,
        )
        trainer = Trainer(controls, options.callback, deadline)
        selection = select(recipe, problem, trainer, options.refit)
    return assemble(data, problem, selection, recipe.blend)


def own_generators(device: torch.device) -> AbstractContextManager[None]:
    if device.type == "cpu":
        return torch.random.fork_rng([], device_type="cuda")
    devices = range(torch.get_device_module(device).device_count())
    return torch.random.fork_rng(devices, device_type=device.type)


def device_of(device: str | torch.device | None, dataset: PreparedDataset) -> torch.device:
    if device is None:
        return dataset.device
    try:
        chosen = torch.device(device)
        available = torch.get_device_module(chosen).is_available()
    except RuntimeError:
        available = False
    if not available:
        raise ValueError(f"'device' is {device!r}, but torch finds no such device. Use 'cpu'")
    return chosen
