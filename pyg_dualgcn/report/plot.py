"""One picture of a training run. Needs the extra ``plot``."""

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

from pyg_dualgcn.aliases import Array
from pyg_dualgcn.inference.outputs import embeddings_of
from pyg_dualgcn.tasks.choice import task_named
from pyg_dualgcn.tasks.metrics import average_precision
from pyg_dualgcn.train.result import FitResult

_MAPPED_NODES = 1500
_NAMED_CLASSES = 60


def write_report(path: Path, data: Data, result: FitResult) -> None:
    names = [name if len(name) <= 22 else f"{name[:21]}…" for name in data.class_names]
    with matplotlib.rc_context({"text.parse_math": False, "text.usetex": False, "font.size": 10}):
        figure = Figure(figsize=(18, 6.2), layout="constrained")
        grid = figure.add_gridspec(1, 3, width_ratios=[0.65, 1, 1])
        left, middle, right = (figure.add_subfigure(grid[column]) for column in range(3))
        loss, score = left.subplots(2)
        _curves(loss, score, result)
        _test_panel(middle.subplots(), data, result, names)
        axes, nodes, points = right.subplots(), *_map(data, result)
        axes.set(title=f"Embeddings of {len(nodes):,} nodes (t-SNE)", xticks=[], yticks=[])
        _COLOURINGS[result.task](axes, points, nodes, result, names)
        figure.savefig(path, format="png", dpi=100)


def _curves(loss: Axes, score: Axes, result: FitResult) -> None:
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


def _test_panel(axes: Axes, data: Data, result: FitResult, names: list[str]) -> None:
    if result.test_mask is None:
        axes.text(0.5, 0.5, "Too few labels to hold any out", ha="center")
        axes.set_axis_off()
        return
    task = task_named(result.task)
    y = task.targets(data.y, data.num_nodes)
    nodes = result.test_mask & task.known(y)
    axes.set_title(f"{int(nodes.sum()):,} test nodes")
    _PANELS[result.task](axes, y[nodes], nodes, result, names)


def _precision_by_label(
    axes: Axes, y: Tensor, nodes: Tensor, result: FitResult, names: list[str]
) -> None:
    shown = y.nansum(0).argsort(descending=True)[:_NAMED_CLASSES].tolist()
    probabilities = result.probabilities[nodes]
    precisions = []
    for label in shown:
        known = ~y[:, label].isnan()
        truth, scores = y[known, label] == 1, probabilities[known, label]
        precisions.append(average_precision(truth.numpy(), scores.numpy()))
    places = range(len(shown))
    axes.barh(places, precisions, label="average precision")
    axes.plot(y.nanmean(0)[shown].numpy(), places, "k|", label="by chance")
    axes.set_yticks(places, [names[label] for label in shown], fontsize=min(10, 270 / len(shown)))
    axes.set(xlim=(0, 1), ylim=(len(shown) - 0.5, -0.5))
    axes.legend(loc="lower right")


def _predicted_against_true(
    axes: Axes, y: Tensor, nodes: Tensor, result: FitResult, names: list[str]
) -> None:
    """Several targets share the axes by being standardised."""
    pairs = torch.stack([y, result.predictions[nodes].reshape(y.shape)])[:, :_MAPPED_NODES].numpy()
    unit = names[0]
    if len(names) > 1:
        spread = np.nanstd(pairs[0], axis=0)
        pairs = (pairs - np.nanmean(pairs[0], axis=0)) / np.where(spread > 0, spread, 1)
        unit = "standard deviations"
    dots = [axes.scatter(x, y, s=10, linewidths=0) for x, y in pairs.transpose(2, 0, 1)]
    middle = float(np.nanmean(pairs[0]))
    axes.axline((middle, middle), slope=1, color="0.4", linestyle=":")
    axes.set(xlabel=f"true, {unit}", ylabel=f"predicted, {unit}")
    if 1 < len(names) <= 10:
        axes.legend(dots, names)


def _confusion(axes: Axes, y: Tensor, nodes: Tensor, result: FitResult, names: list[str]) -> None:
    pairs = y * len(names) + result.predictions[nodes]
    counts = pairs.bincount(minlength=len(names) ** 2).view(len(names), len(names))
    shares = (counts / counts.sum(1, keepdim=True)).numpy()  # NaN, drawn grey, without test nodes.
    colors = matplotlib.colormaps["Blues"].with_extremes(bad="0.85")
    image = axes.imshow(shares, cmap=colors, vmin=0, vmax=1, aspect="auto")
    axes.figure.colorbar(image, ax=axes, shrink=0.6, label="share of the true class")
    axes.set(xlabel="predicted", ylabel="true")
    if len(names) <= _NAMED_CLASSES:
        size = min(10, 270 / len(names))
        upright = len(names) > 20 or sum(map(len, names)) > 40
        axes.set_xticks(range(len(names)), names, fontsize=size, rotation=90 * upright)
        axes.set_yticks(range(len(names)), names, fontsize=size)
    if len(names) <= 12:
        for (row, col), count in np.ndenumerate(counts.numpy()):
            color = "white" if shares[row, col] > 0.6 else "black"
            axes.text(col, row, str(count), ha="center", va="center", color=color)


def _map(data: Data, result: FitResult) -> tuple[Tensor, Array]:
    nodes = torch.randperm(data.num_nodes, generator=torch.Generator().manual_seed(0))[
        :_MAPPED_NODES
    ]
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
    if len(names) <= _NAMED_CLASSES:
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


_PANELS = {
    "classification": _confusion,
    "multilabel": _precision_by_label,
    "regression": _predicted_against_true,
}
_COLOURINGS = {"classification": _by_class, "multilabel": _by_class, "regression": _by_value}
