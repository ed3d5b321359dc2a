"""What the command line does. ``cli`` parses it, and imports this only to run a command."""

import contextlib
import os
import warnings
from collections import defaultdict
from pathlib import Path
from typing import Any

import click
from torch_geometric.data import Data

from pyg_dualgcn.extras import require
from pyg_dualgcn.files import atomic
from pyg_dualgcn.inference.predict import checked_outputs
from pyg_dualgcn.inference.readout import Readout
from pyg_dualgcn.io.datasets import load_planetoid
from pyg_dualgcn.io.model import FILE_NAME, load, save
from pyg_dualgcn.io.predictions import write_predictions
from pyg_dualgcn.recipe import Recipe
from pyg_dualgcn.scoreboard import candidate_lines, constant_baseline, score_lines
from pyg_dualgcn.tables.read import read_graph
from pyg_dualgcn.tasks.choice import task_named
from pyg_dualgcn.train.fit import fit
from pyg_dualgcn.train.result import FitResult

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
    if "columns" in data and data.columns["label"] is None:
        raise ValueError(
            "Training needs labelled nodes of at least two classes. Pass nodes=FILE, and "
            "label_column=NAME if the label is not its last column"
        )
    baseline = Recipe.named(
        "gcn",
        hidden_channels=recipe.hidden_channels,
        feature_scaling=recipe.feature_scaling,
        undirected=recipe.undirected,
        ranking=recipe.ranking,
    )
    own = "DualGCN" if recipe.second_graph else "This recipe"
    rows: dict[str, list[dict[str, float]]] = defaultdict(list)
    for seed in seeds:
        with warnings.catch_warnings():
            if seed != seeds[0]:
                warnings.simplefilter("ignore", UserWarning)  # The first run has said it all.
            result = fit(data, recipe, seed=seed, **fit_options)
        if seed == seeds[0]:
            kept = result
        if result.test_mask is None:
            click.echo("Too few labels to hold any out, so there is no score.")
            break
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            plain = fit(data, baseline, seed=seed, **fit_options)
        scored = [(own, result.test_scores), ("Plain GCN", plain.test_scores)]
        for name, scores in [*scored, constant_baseline(data, result)]:
            rows[name].append(scores)
    if os.environ.get("RANK", "0") != "0":  # Under torchrun, one rank reports for all.
        return
    for line in [*candidate_lines(kept), *(score_lines(kept, rows) if rows else [])]:
        click.echo(line)
    if out is not None:
        _write_run(out, data, kept)
        click.echo(f"Wrote {', '.join(_RUN_FILES)} to {out}")


def predict_file(
    model_path: Path, source: str | dict[str, Any], out: Path, overwrite: bool
) -> None:
    _check_writable([out], overwrite)
    model = load(model_path)
    data = _read(source if isinstance(source, str) else source | {"like": model})
    with atomic(out) as partial:
        _write_predictions(partial, model, data)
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


def _write_predictions(path: Path, model: Any, data: Data, splits: list[str] | None = None) -> None:
    readout, outputs = Readout(model), checked_outputs(model, [data])
    probabilities = readout.calibrated(outputs) if readout.task.has_probabilities else None
    predictions = readout.predictions(outputs)
    write_predictions(path, data.node_ids, data.class_names, probabilities, splits, predictions)


def _write_run(out: Path, data: Data, result: FitResult) -> None:
    from pyg_dualgcn.plot import write_report

    task = task_named(result.task)
    codes = task.known(task.targets(data.y, data.num_nodes)).long()
    for code, mask in enumerate((result.train_mask, result.val_mask, result.test_mask), 2):
        codes = codes if mask is None else codes.masked_fill(mask, code)
    splits = [("unlabelled", "unused", "train", "val", "test")[code] for code in codes.tolist()]

    with contextlib.ExitStack() as files:  # No file is replaced until all three are written.
        table, model, report = (files.enter_context(atomic(out / name)) for name in _RUN_FILES)
        _write_predictions(table, result.model, data, splits)
        save(result, model)
        write_report(report, data, result)
