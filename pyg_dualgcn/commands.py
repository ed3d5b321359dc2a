"""What the command line does. ``cli`` parses it, and imports this only to run a command."""

import contextlib
import os
import statistics
from pathlib import Path
from typing import Any

import click
import torch
from torch import Tensor
from torch_geometric.data import Data

from pyg_dualgcn.extras import require
from pyg_dualgcn.files import atomic
from pyg_dualgcn.io.datasets import load_planetoid
from pyg_dualgcn.io.model import FILE_NAME, load, save
from pyg_dualgcn.io.predictions import write_predictions
from pyg_dualgcn.recipe import Recipe
from pyg_dualgcn.tables.read import read_graph
from pyg_dualgcn.train.fit import FitResult, fit
from pyg_dualgcn.train.predict import predict
from pyg_dualgcn.train.scores import accuracy_and_macro_f1, calibrate, confusion, fit_temperature

_RUN_FILES = ("predictions.csv", FILE_NAME, "report.png")


def train(
    source: str | dict[str, Any],
    recipe: Recipe,
    seeds: range,
    out: Path | None,
    overwrite: bool,
    fit_options: dict[str, Any],
) -> None:
    if out is not None:  # Fail before the training, not after it.
        require("plot")
        _check_writable([out / name for name in _RUN_FILES], overwrite)
    data = _read(source)
    if len(data.y[data.y >= 0].unique()) < 2:
        raise ValueError(
            "Training needs labelled nodes of at least two classes. Pass nodes=FILE, and "
            "label_column=NAME if the label is not its last column"
        )
    baseline = Recipe.named(
        "gcn",
        hidden_channels=recipe.hidden_channels,
        feature_scaling=recipe.feature_scaling,
        undirected=recipe.undirected,
    )
    own = "DualGCN" if recipe.second_graph else "This recipe"
    rows: dict[str, list[Tensor]] = {own: [], "Plain GCN": [], "Majority class": []}
    for seed in seeds:
        result = fit(data, recipe, seed=seed, **fit_options)
        if seed == seeds[0]:
            kept = result
        if result.test_mask is None:
            click.echo("No class has 3 labels, so none was held out and there is no score.")
            break
        plain = fit(data, baseline, seed=seed, **fit_options)
        majority = data.y[result.train_mask].mode().values.expand(data.num_nodes)
        guesses = (result.probabilities.argmax(1), plain.probabilities.argmax(1), majority)
        for counts, predicted in zip(rows.values(), guesses, strict=True):
            test = result.test_mask
            counts.append(confusion(predicted[test], data.y[test], len(data.class_names)))
    if os.environ.get("RANK", "0") != "0":  # Under torchrun, one rank reports for all.
        return
    if rows[own]:
        _print_scores(rows)
    if out is not None:
        _write_run(out, data, kept, rows[own][0] if rows[own] else None)
        click.echo(f"Wrote {', '.join(_RUN_FILES)} to {out}")


def predict_file(
    model_path: Path, source: str | dict[str, Any], out: Path, overwrite: bool
) -> None:
    _check_writable([out], overwrite)
    model = load(model_path)
    data = _read(source if isinstance(source, str) else source | {"like": model})
    probabilities = calibrate(predict(model, data), model.metadata.get("temperature", 1.0))
    with atomic(out) as partial:
        write_predictions(partial, data.node_ids, data.class_names, probabilities)
    click.echo(f"Wrote {data.num_nodes:,} predictions to {out}")


def _read(source: str | dict[str, Any]) -> Data:
    if isinstance(source, dict):
        data = read_graph(**source)
        click.echo(f"Read {data.summary}")
        return data
    data = load_planetoid(source)
    data.node_ids = [str(node) for node in range(data.num_nodes)]
    data.class_names = [str(label) for label in range(int(data.y.max()) + 1)]
    return data


def _check_writable(paths: list[Path], overwrite: bool) -> None:
    for path in paths:
        if path.exists() and not overwrite:
            raise FileExistsError(f"{path} exists. Choose another --out, or add --overwrite")
        folder = next(parent for parent in path.absolute().parents if parent.exists())
        if not folder.is_dir():
            raise NotADirectoryError(f"{folder} is a file, not a folder. Choose another --out")


def _print_scores(rows: dict[str, list[Tensor]]) -> None:
    def spread(values: tuple[float, ...]) -> str:
        mean = f"{100 * statistics.mean(values):.1f}"
        return f"{mean} ± {100 * statistics.stdev(values):.1f}" if len(values) > 1 else mean

    runs = next(iter(rows.values()))
    over = f", mean ± standard deviation of {len(runs)} runs" if len(runs) > 1 else ""
    click.echo(f"Percent, on {int(runs[0].sum()):,} held-out nodes{over}:")
    click.echo(f"{'':16}{'accuracy':>13}{'macro-F1':>13}")
    for name, counts in rows.items():
        accuracy, f1 = zip(*map(accuracy_and_macro_f1, counts), strict=True)
        click.echo(f"{name:16}{spread(accuracy):>13}{spread(f1):>13}")


def _write_run(out: Path, data: Data, result: FitResult, counts: Tensor | None) -> None:
    from pyg_dualgcn.plot import write_report

    temperature = 1.0
    if result.val_mask is not None:
        temperature = fit_temperature(
            result.probabilities[result.val_mask], data.y[result.val_mask]
        )
    result.model.metadata["temperature"] = temperature

    codes = torch.zeros(data.num_nodes, dtype=torch.long).masked_fill(data.y >= 0, 1)
    for code, mask in enumerate((result.train_mask, result.val_mask, result.test_mask), 2):
        codes = codes if mask is None else codes.masked_fill(mask, code)
    splits = [("unlabelled", "unused", "train", "val", "test")[code] for code in codes.tolist()]

    with contextlib.ExitStack() as files:  # No file is replaced until all three are written.
        table, model, report = (files.enter_context(atomic(out / name)) for name in _RUN_FILES)
        probabilities = calibrate(result.probabilities, temperature)
        write_predictions(table, data.node_ids, data.class_names, probabilities, splits)
        save(result, model)
        write_report(report, data, result, counts, data.class_names)
