"""Plots of a run: its training, its results by the task, and its embeddings. Needs the extra
``plot``."""

import base64
import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import matplotlib
import numpy as np
import torch
from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure
from matplotlib.lines import Line2D
from sklearn.manifold import TSNE
from torch_geometric.data import Data

from pyg_dualgcn.tasks.base import Task
from pyg_dualgcn.tasks.metrics import Outcome, average_precision, sweep
from pyg_dualgcn.tasks.registry import task_named
from pyg_dualgcn.training.prediction.pipeline import Pipeline
from pyg_dualgcn.training.result import FitResult

_NAMED_CLASSES, _MAPPED_NODES, _POINTS = 60, 1000, 1500


def write_picture(
    path: Path, data: Data, result: FitResult, outcome: Outcome, names: list[str]
) -> None:
    task, names = task_named(result.task), _short_names(names)
    with _plain_text():
        figure = Figure(figsize=(18, 6.2), layout="constrained")
        grid = figure.add_gridspec(1, 3, width_ratios=[0.65, 1, 1])
        left, middle, right = (figure.add_subfigure(grid[column]) for column in range(3))
        _curves(left, result)
        axes = middle.subplots()
        if len(outcome.truth):
            axes.set_title(f"{len(outcome.truth):,} test nodes")
            _results(axes, task, outcome, names)
        else:
            axes.text(0.5, 0.5, "Too few labels to hold any out", ha="center")
            axes.set_axis_off()
        _embeddings(right.subplots(), task, data, result, names)
        figure.savefig(path, format="png", dpi=100)


def results_as_address(task: Task, outcome: Outcome, names: list[str]) -> str:
    """As an image, so that nothing in it can run."""
    height = 4.4 + min(len(names), _NAMED_CLASSES) / 20
    with _plain_text():
        figure, picture = Figure(figsize=(height + 1, height), layout="constrained"), io.BytesIO()
        _results(figure.subplots(), task, outcome, _short_names(names))
        figure.savefig(picture, format="svg")
    return f"data:image/svg+xml;base64,{base64.b64encode(picture.getvalue()).decode()}"


@contextmanager
def _plain_text() -> Iterator[None]:
    """Names are no formulas. A picture shows a box for a letter that its font lacks."""
    settings = {"text.parse_math": False, "text.usetex": False, "svg.fonttype": "none"}
    with matplotlib.rc_context(settings | {"font.size": 10}), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")
        yield


def _short_names(names: list[str]) -> list[str]:
    printable = ("".join(filter(str.isprintable, name)) for name in names)
    return [name if len(name) <= 22 else f"{name[:21]}…" for name in printable]


def _curves(figure: SubFigure, result: FitResult) -> None:
    if "loss" not in result.history[0]:
        figure.text(0.5, 0.5, "No network was kept,\nso there are no training curves", ha="center")
        return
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


def _embeddings(axes: Axes, task: Task, data: Data, result: FitResult, names: list[str]) -> None:
    generator = torch.Generator().manual_seed(0)
    nodes = torch.randperm(len(result.predictions), generator=generator)[:_MAPPED_NODES]
    hidden = Pipeline.of(result).embeddings(data)[nodes].numpy()
    points = np.pad(hidden, ((0, 0), (0, 1)))[:, :2]
    if len(nodes) > 3 and np.ptp(hidden, axis=0).any():  # t-SNE fails on identical points.
        perplexity = min(30, (len(nodes) - 1) / 3)
        points = TSNE(perplexity=perplexity, init="random", random_state=0).fit_transform(hidden)
    axes.set(title=f"Embeddings of {len(nodes):,} nodes (t-SNE)", xticks=[], yticks=[])
    if not task.has_probabilities:
        values = result.predictions[nodes].reshape(len(nodes), -1)[:, 0].numpy()
        dots = axes.scatter(points[:, 0], points[:, 1], s=12, c=values, linewidths=0)
        axes.figure.colorbar(dots, ax=axes, shrink=0.6, label=f"predicted {names[0]}")
        return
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


def _results(axes: Axes, task: Task, outcome: Outcome, names: list[str]) -> None:
    panel = _precision_by_label if task.has_probabilities else _residuals
    if task.is_single_label:
        panel = _precision_and_recall if len(names) == 2 else _confusion
    panel(axes, outcome, names)


def _precision_and_recall(axes: Axes, outcome: Outcome, names: list[str]) -> None:
    positive = outcome.positive
    truth, is_flagged = outcome.truth == positive, outcome.predictions == positive
    _, hits, flagged = sweep(truth, outcome.estimates[:, positive])
    total, found = max(truth.sum(), 1), (truth & is_flagged).sum()
    precisions = np.append(hits[0] / flagged[0], hits / flagged)
    axes.step(np.append(0, hits / total), precisions, label="by threshold")
    precision = found / max(is_flagged.sum(), 1)
    axes.plot(found / total, precision, "o", label="as predicted", clip_on=False)
    axes.axhline(truth.mean(), color="0.4", linestyle=":", label="by chance")
    axes.set(xlabel=f"recall of {names[positive]}", ylabel="precision", xlim=(0, 1), ylim=(0, 1.02))
    axes.legend(loc="lower left")


def _precision_by_label(axes: Axes, outcome: Outcome, names: list[str]) -> None:
    y = outcome.truth
    shown = np.argsort(-np.nansum(y, 0), kind="stable")[:_NAMED_CLASSES]
    precisions, chances, places = [], [], range(len(shown))
    for label in shown:
        is_known = ~np.isnan(y[:, label])
        truth = y[is_known, label] == 1
        precisions.append(average_precision(truth, outcome.estimates[is_known, label]))
        chances.append(truth.sum() / max(len(truth), 1))
    axes.barh(places, precisions, label="average precision")
    axes.plot(chances, places, "k|", label="by chance")
    axes.set_yticks(places, [names[label] for label in shown], fontsize=min(10, 300 / len(shown)))
    axes.set(xlim=(0, 1), ylim=(len(shown) - 0.5, -0.5))
    axes.legend(loc="lower right")


def _residuals(axes: Axes, outcome: Outcome, names: list[str]) -> None:
    """Several targets share the axes by being standardised."""
    pairs = np.stack([outcome.truth, outcome.estimates])[:, :: len(outcome.truth) // _POINTS + 1]
    unit = names[0]
    if len(names) > 1:
        spread = pairs[1].std(0)
        pairs, unit = (pairs - pairs[1].mean(0)) / np.where(spread > 0, spread, 1), "standardised"
    by_target = pairs.transpose(2, 0, 1)
    dots = [axes.scatter(guess, y - guess, s=10, linewidths=0) for y, guess in by_target]
    axes.axhline(0, color="0.4", linestyle=":")
    axes.set(xlabel=f"predicted, {unit}", ylabel="true minus predicted")
    if 1 < len(names) <= 10:
        axes.legend(dots, names)


def _confusion(axes: Axes, outcome: Outcome, names: list[str]) -> None:
    size = len(names)
    cells = outcome.truth * size + outcome.predictions
    counts = np.bincount(cells, minlength=size**2).reshape(size, size)
    totals = counts.sum(1, keepdims=True)
    shares = counts / np.where(totals > 0, totals, np.nan)  # Drawn grey without test nodes.
    colors = matplotlib.colormaps["Blues"].with_extremes(bad="0.85")
    image = axes.imshow(shares, cmap=colors, vmin=0, vmax=1, aspect="auto", interpolation="nearest")
    axes.figure.colorbar(image, ax=axes, shrink=0.6, label="share of the true class")
    axes.set(xlabel="predicted", ylabel="true")
    if size <= _NAMED_CLASSES:
        upright = size > 20 or sum(map(len, names)) > 40
        axes.set_xticks(range(size), names, fontsize=min(10, 300 / size), rotation=90 * upright)
        axes.set_yticks(range(size), names, fontsize=min(10, 300 / size))
    if size <= 12:
        for (row, col), count in np.ndenumerate(counts):
            color = "white" if shares[row, col] > 0.6 else "black"
            axes.text(col, row, str(count), ha="center", va="center", color=color)
