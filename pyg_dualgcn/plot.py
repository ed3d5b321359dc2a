"""One picture of a training run. Needs the extra ``plot``."""

from collections.abc import Sequence
from pathlib import Path

import matplotlib
import numpy as np
import torch
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from sklearn.manifold import TSNE
from torch import Tensor
from torch_geometric.data import Data

from pyg_dualgcn.train.fit import FitResult
from pyg_dualgcn.train.predict import local_outputs

_MAPPED_NODES = 1500
_NAMED_CLASSES = 60


def write_report(
    path: Path, data: Data, result: FitResult, counts: Tensor | None, class_names: Sequence[str]
) -> None:
    """``counts`` is the test nodes' confusion matrix, if there are any."""
    names = [name if len(name) <= 22 else f"{name[:21]}…" for name in class_names]
    with matplotlib.rc_context({"text.parse_math": False, "text.usetex": False, "font.size": 10}):
        figure = Figure(figsize=(18, 6.2), layout="constrained")
        grid = figure.add_gridspec(1, 3, width_ratios=[0.65, 1, 1])
        left, middle, right = (figure.add_subfigure(grid[column]) for column in range(3))
        loss, accuracy = left.subplots(2)
        _curves(loss, accuracy, result)
        _confusion(middle.subplots(), counts, names)
        _map(right.subplots(), data, result, names)
        figure.savefig(path, format="png", dpi=100)


def _curves(loss: Axes, accuracy: Axes, result: FitResult) -> None:
    def curve(axes: Axes, key: str, label: str, color: str, style: str = "-") -> None:
        points = [(row["epoch"], row[key]) for row in result.history if row[key] is not None]
        if points:
            axes.plot(*zip(*points, strict=True), style, label=label, color=color)

    curve(loss, "loss", "training loss", "C0")
    curve(loss, "val_loss", "validation loss", "C1")
    curve(loss, "weight", "consistency weight", "C2", "--")
    curve(accuracy, "val_accuracy", "validation accuracy", "C1")
    accuracy.axvline(result.best_epoch, color="0.4", linestyle=":", label="epoch kept")
    loss.set(title="Training", ylim=(0, 1.35 * loss.get_ylim()[1]))  # Room for the legend.
    accuracy.set(xlabel="epoch", xlim=loss.get_xlim())
    loss.legend(loc="upper right", edgecolor="white", framealpha=1)
    accuracy.legend(loc="lower right", edgecolor="white", framealpha=1)
    for axes in (loss, accuracy):
        axes.spines[["top", "right"]].set_visible(False)


def _confusion(axes: Axes, counts: Tensor | None, names: list[str]) -> None:
    if counts is None:
        axes.text(0.5, 0.5, "Too few labels to hold any out", ha="center")
        axes.set_axis_off()
        return
    shares = (counts / counts.sum(1, keepdim=True)).numpy()  # NaN, drawn grey, without test nodes.
    colors = matplotlib.colormaps["Blues"].with_extremes(bad="0.85")
    image = axes.imshow(shares, cmap=colors, vmin=0, vmax=1, aspect="auto")
    axes.figure.colorbar(image, ax=axes, shrink=0.6, label="share of the true class")
    axes.set(title=f"{int(counts.sum()):,} test nodes", xlabel="predicted", ylabel="true")
    if len(names) <= _NAMED_CLASSES:
        size = min(10, 270 / len(names))
        upright = len(names) > 20 or sum(map(len, names)) > 40
        axes.set_xticks(range(len(names)), names, fontsize=size, rotation=90 * upright)
        axes.set_yticks(range(len(names)), names, fontsize=size)
    if len(names) <= 12:
        for (row, col), count in np.ndenumerate(counts.numpy()):
            color = "white" if shares[row, col] > 0.6 else "black"
            axes.text(col, row, str(count), ha="center", va="center", color=color)


def _map(axes: Axes, data: Data, result: FitResult, names: list[str]) -> None:
    nodes = torch.randperm(data.num_nodes, generator=torch.Generator().manual_seed(0))[
        :_MAPPED_NODES
    ]
    model = result.model
    hidden = local_outputs(model, data, hidden=model.num_layers > 1).cpu()[nodes].numpy()
    points = np.pad(hidden, ((0, 0), (0, 1)))[:, :2]
    if len(nodes) > 3 and np.ptp(hidden, axis=0).any():  # t-SNE fails on identical points.
        perplexity = min(30, (len(nodes) - 1) / 3)
        points = TSNE(perplexity=perplexity, init="random", random_state=0).fit_transform(hidden)

    # Ten colours that can be told apart, times as many shapes as it takes.
    predicted, handles = result.probabilities.argmax(1)[nodes].numpy(), []
    for label in range(len(names)):
        color, marker = f"C{label % 10}", "o^sPvD*X"[label // 10 % 8]
        x, y = points[predicted == label].T
        axes.scatter(x, y, s=12, c=color, marker=marker, linewidths=0)
        handles.append(Line2D([], [], color=color, marker=marker, linestyle=""))
    axes.set(title=f"Embeddings of {len(nodes):,} nodes (t-SNE)", xticks=[], yticks=[])
    if len(names) <= _NAMED_CLASSES:
        axes.legend(
            handles,
            names,
            title="predicted",
            loc="center left",
            bbox_to_anchor=(1, 0.5),
            ncols=1 + len(names) // 26,
            frameon=False,
            fontsize=9,
            columnspacing=0.5,
        )
