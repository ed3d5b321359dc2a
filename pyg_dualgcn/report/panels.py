"""Plots of the results on the held-out nodes, by the task. Needs the extra ``plot``."""

import base64
import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from pyg_dualgcn.tasks.base import Task
from pyg_dualgcn.tasks.metrics import Outcome, average_precision, sweep

NAMED_CLASSES = 60
_POINTS = 1500


@contextmanager
def plain_text() -> Iterator[None]:
    """Names are no formulas. A picture shows a box for a letter that its font lacks."""
    settings = {"text.parse_math": False, "text.usetex": False, "svg.fonttype": "none"}
    with matplotlib.rc_context(settings | {"font.size": 10}), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")
        yield


def short_names(names: list[str]) -> list[str]:
    printable = ("".join(filter(str.isprintable, name)) for name in names)
    return [name if len(name) <= 22 else f"{name[:21]}…" for name in printable]


def panel_as_address(task: Task, outcome: Outcome, names: list[str]) -> str:
    """As an image, so that nothing in it can run."""
    height = 4.4 + min(len(names), NAMED_CLASSES) / 20
    with plain_text():
        figure, picture = Figure(figsize=(height + 1, height), layout="constrained"), io.BytesIO()
        draw_panel(figure.subplots(), task, outcome, short_names(names))
        figure.savefig(picture, format="svg")
    return f"data:image/svg+xml;base64,{base64.b64encode(picture.getvalue()).decode()}"


def draw_panel(axes: Axes, task: Task, outcome: Outcome, names: list[str]) -> None:
    panel = _precision_by_label if task.has_probabilities else _residuals
    if task.is_single_label:
        panel = _precision_and_recall if len(names) == 2 else _confusion
    panel(axes, outcome, names)


def _precision_and_recall(axes: Axes, outcome: Outcome, names: list[str]) -> None:
    positive = outcome.positive
    truth, is_flagged = outcome.truth == positive, outcome.predictions == positive
    _, hits, flagged = sweep(truth, outcome.estimates[:, positive])
    total, found = max(truth.sum(), 1), (truth & is_flagged).sum()
    axes.step(
        np.append(0, hits / total),
        np.append(hits[0] / flagged[0], hits / flagged),
        label="by threshold",
    )
    axes.plot(
        found / total, found / max(is_flagged.sum(), 1), "o", label="as predicted", clip_on=False
    )
    axes.axhline(truth.mean(), color="0.4", linestyle=":", label="by chance")
    axes.set(xlabel=f"recall of {names[positive]}", ylabel="precision", xlim=(0, 1), ylim=(0, 1.02))
    axes.legend(loc="lower left")


def _precision_by_label(axes: Axes, outcome: Outcome, names: list[str]) -> None:
    y = outcome.truth
    shown = np.argsort(-np.nansum(y, 0), kind="stable")[:NAMED_CLASSES]
    known = [~np.isnan(y[:, label]) for label in shown]
    pairs = [
        (y[rows, at] == 1, outcome.estimates[rows, at])
        for at, rows in zip(shown, known, strict=True)
    ]
    places = range(len(shown))
    axes.barh(places, [average_precision(*pair) for pair in pairs], label="average precision")
    axes.plot(
        [truth.sum() / max(len(truth), 1) for truth, _ in pairs], places, "k|", label="by chance"
    )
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
    dots = [
        axes.scatter(guess, y - guess, s=10, linewidths=0) for y, guess in pairs.transpose(2, 0, 1)
    ]
    axes.axhline(0, color="0.4", linestyle=":")
    axes.set(xlabel=f"predicted, {unit}", ylabel="true minus predicted")
    if 1 < len(names) <= 10:
        axes.legend(dots, names)


def _confusion(axes: Axes, outcome: Outcome, names: list[str]) -> None:
    size = len(names)
    counts = np.bincount(outcome.truth * size + outcome.predictions, minlength=size**2).reshape(
        size, size
    )
    totals = counts.sum(1, keepdims=True)
    shares = counts / np.where(totals > 0, totals, np.nan)  # Drawn grey without test nodes.
    colors = matplotlib.colormaps["Blues"].with_extremes(bad="0.85")
    image = axes.imshow(shares, cmap=colors, vmin=0, vmax=1, aspect="auto", interpolation="nearest")
    axes.figure.colorbar(image, ax=axes, shrink=0.6, label="share of the true class")
    axes.set(xlabel="predicted", ylabel="true")
    if size <= NAMED_CLASSES:
        upright = size > 20 or sum(map(len, names)) > 40
        axes.set_xticks(range(size), names, fontsize=min(10, 300 / size), rotation=90 * upright)
        axes.set_yticks(range(size), names, fontsize=min(10, 300 / size))
    if size <= 12:
        for (row, col), count in np.ndenumerate(counts):
            color = "white" if shares[row, col] > 0.6 else "black"
            axes.text(col, row, str(count), ha="center", va="center", color=color)
