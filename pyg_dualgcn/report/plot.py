"""One picture of a training run. Needs the extra ``plot``."""

from pathlib import Path

import numpy as np
import torch
from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure
from matplotlib.lines import Line2D
from sklearn.manifold import TSNE
from torch import Tensor
from torch_geometric.data import Data

from pyg_dualgcn.aliases import Array
from pyg_dualgcn.inference.outputs import embeddings_of
from pyg_dualgcn.report.panels import NAMED_CLASSES, draw_panel, plain_text, short_names
from pyg_dualgcn.tasks.base import Task
from pyg_dualgcn.tasks.metrics import Outcome
from pyg_dualgcn.tasks.registry import task_named
from pyg_dualgcn.train.result import FitResult

_MAPPED_NODES = 1000


def write_picture(
    path: Path, data: Data, result: FitResult, outcome: Outcome, names: list[str]
) -> None:
    task, names = task_named(result.task), short_names(names)
    with plain_text():
        figure = Figure(figsize=(18, 6.2), layout="constrained")
        grid = figure.add_gridspec(1, 3, width_ratios=[0.65, 1, 1])
        left, middle, right = (figure.add_subfigure(grid[column]) for column in range(3))
        if "loss" in result.history[0]:
            _curves(left, result)
        else:
            left.text(
                0.5, 0.5, "No network was kept,\nso there are no training curves", ha="center"
            )
        _test_panel(middle.subplots(), task, outcome, names)
        axes, nodes, points = right.subplots(), *_map(data, result)
        axes.set(title=f"Embeddings of {len(nodes):,} nodes (t-SNE)", xticks=[], yticks=[])
        (_by_class if task.has_probabilities else _by_value)(axes, points, nodes, result, names)
        figure.savefig(path, format="png", dpi=100)


def _curves(figure: SubFigure, result: FitResult) -> None:
    loss, score = figure.subplots(2)

    def curve(axes: Axes, key: str, label: str, color: str, style: str = "-") -> None:
        points = [(row["epoch"], row[key]) for row in result.history if row[key] is not None]
        if points:
            axes.plot(*zip(*points, strict=True), style, label=label, color=color)

    curve(loss, "loss", "training loss", "C0")
    curve(loss, "val_loss", "validation loss", "C1")
    curve(loss, "weight", "consistency weight", "C2", "--")
    curve(score, "val_score", f"validation {result.metric.replace('_', ' ')}", "C1")
    score.axvline(result.best_epoch, color="0.4", linestyle=":", label="epoch kept")
    loss.set(title="Training", ylim=(0, 1.35 * loss.get_ylim()[1]))  # Room for the legend.
    score.set(xlabel="epoch", xlim=loss.get_xlim())
    loss.legend(loc="upper right", edgecolor="white", framealpha=1)
    score.legend(loc="lower right", edgecolor="white", framealpha=1)
    for axes in (loss, score):
        axes.spines[["top", "right"]].set_visible(False)


def _test_panel(axes: Axes, task: Task, outcome: Outcome, names: list[str]) -> None:
    if len(outcome.truth):
        axes.set_title(f"{len(outcome.truth):,} test nodes")
        draw_panel(axes, task, outcome, names)
    else:
        axes.text(0.5, 0.5, "Too few labels to hold any out", ha="center")
        axes.set_axis_off()


def _map(data: Data, result: FitResult) -> tuple[Tensor, Array]:
    generator = torch.Generator().manual_seed(0)
    nodes = torch.randperm(len(result.predictions), generator=generator)[:_MAPPED_NODES]
    hidden = embeddings_of(result.model, data)[nodes].numpy()
    points = np.pad(hidden, ((0, 0), (0, 1)))[:, :2]
    if len(nodes) > 3 and np.ptp(hidden, axis=0).any():  # t-SNE fails on identical points.
        perplexity = min(30, (len(nodes) - 1) / 3)
        points = TSNE(perplexity=perplexity, init="random", random_state=0).fit_transform(hidden)
    return nodes, points


def _by_value(
    axes: Axes, points: Array, nodes: Tensor, result: FitResult, names: list[str]
) -> None:
    values = result.predictions[nodes].reshape(len(nodes), -1)[:, 0].numpy()
    dots = axes.scatter(points[:, 0], points[:, 1], s=12, c=values, linewidths=0)
    axes.figure.colorbar(dots, ax=axes, shrink=0.6, label=f"predicted {names[0]}")


def _by_class(
    axes: Axes, points: Array, nodes: Tensor, result: FitResult, names: list[str]
) -> None:
    # Ten colours that can be told apart, times as many shapes as it takes.
    predicted, handles = result.probabilities.argmax(1)[nodes].numpy(), []
    for label in range(len(names)):
        color, marker = f"C{label % 10}", "o^sPvD*X"[label // 10 % 8]
        x, y = points[predicted == label].T
        axes.scatter(x, y, s=12, c=color, marker=marker, linewidths=0)
        handles.append(Line2D([], [], color=color, marker=marker, linestyle=""))
    if len(names) <= NAMED_CLASSES:
        axes.legend(
            handles,
            names,
            title="likeliest",
            loc="center left",
            bbox_to_anchor=(1, 0.5),
            ncols=1 + len(names) // 26,
            frameon=False,
            fontsize=9,
            columnspacing=0.5,
        )
