"""``pyg-dualgcn predict``."""

import warnings
from functools import partial
from pathlib import Path
from typing import Any

import click

from pyg_dualgcn._backend.files import check_distinct
from pyg_dualgcn.cli.sources import Source, input_files, read, reserved, write_wanted
from pyg_dualgcn.serving.scorer import Scorer
from pyg_dualgcn.tools.evaluation.nodes import Nodes
from pyg_dualgcn.training.prediction.pipeline import Pipeline
from pyg_dualgcn.training.prediction.readout import UNCALIBRATED
from pyg_dualgcn.training.prediction.table import (
    embedding_columns,
    prediction_columns,
    write_table,
)
from pyg_dualgcn.training.saving import load


def predict(
    source: Source,
    new: dict[str, Any],
    formats: dict[str, Any],
    model: Path,
    out: Path,
    embeddings: Path | None,
    overwrite: bool,
) -> None:
    """``new`` has any files of new rows by role, and ``formats`` says how they are written."""
    if new:
        _check_new(source, new, embeddings)
        check_distinct([out], list(input_files(new | {"source": new.get("tables")})))
    with reserved([out, embeddings], overwrite, source, model):
        loaded = load(model)
        nodes, pipeline = read(source, loaded), Pipeline.of(loaded)
        readout = pipeline.readout
        if new:
            options = formats | new
            rows = options.pop("tables", None) or options.pop("nodes")
            edges = options.pop("edges", None)
            columns = Scorer(loaded, nodes.data).columns_for(rows, edges, **options)
        else:
            keys, answers = nodes.keys(), pipeline.answers(nodes.data)
            columns = prediction_columns(readout, keys, nodes.names, answers, nodes.y)
        table = partial(write_table, columns=columns)
        write_wanted((out, table), (embeddings, partial(write_embeddings, loaded, nodes)))
    if not readout.is_calibrated:
        warnings.warn(UNCALIBRATED, stacklevel=1)
    click.echo(f"Wrote {len(columns['id']):,} predictions to {out}")
    if readout.acceptance is not None:
        precision = 100 * readout.acceptance["precision"]
        click.echo(f"{sum(columns['accepted']):,} are accepted at a precision of {precision:g}%")


def _check_new(source: Source, new: dict[str, Any], embeddings: Path | None) -> None:
    is_linked = isinstance(source, dict) and "source" in source
    is_complete = set(new) == {"tables"} if is_linked else "nodes" in new and "tables" not in new
    if isinstance(source, str) or not is_complete:
        raise click.UsageError(
            "Give --new-nodes, with any --new-edges, beside the stored tables. With --tables, "
            "give --new-tables alone."
        )
    if embeddings is not None:
        raise click.UsageError("--embeddings is for the stored rows. Leave it or the new rows out.")


def write_embeddings(model: Any, nodes: Nodes, path: Path) -> None:
    write_table(path, nodes.keys() | embedding_columns(Pipeline.of(model).embeddings(nodes.data)))
