"""``pyg-dualgcn predict``."""

import warnings
from functools import partial
from pathlib import Path
from typing import Any

import click

from pyg_dualgcn.commands.sources import Source, input_files, nodes_of, read, reserved
from pyg_dualgcn.evaluation.nodes import Nodes
from pyg_dualgcn.files import Writers, check_distinct, write_together
from pyg_dualgcn.inference.outputs import embeddings_of
from pyg_dualgcn.inference.predict import answers_of
from pyg_dualgcn.io.model import load
from pyg_dualgcn.io.predictions import (
    UNCALIBRATED,
    embedding_columns,
    prediction_columns,
    write_table,
)
from pyg_dualgcn.serving.scorer import Scorer


def predict(
    source: Source,
    new: dict[str, Any],
    formats: dict[str, Any],
    model_path: Path,
    out: Path,
    embeddings: Path | None,
    overwrite: bool,
) -> None:
    """``new`` has any files of new rows by role, and ``formats`` says how they are written."""
    if new:
        _check_new(source, new, embeddings)
        check_distinct([out], list(input_files(new | {"source": new.get("tables")})))
    with reserved([out, embeddings], overwrite, source, model_path):
        model = load(model_path)
        nodes = nodes_of(read(source, model))
        if new:
            options = formats | new
            rows, edges = (
                options.pop("tables", None) or options.pop("nodes"),
                options.pop("edges", None),
            )
            columns = Scorer(model, nodes.data).columns_for(rows, edges, **options)
        else:
            keys, answers = nodes.keys(range(len(nodes.ids))), answers_of(model, nodes.data)
            columns = prediction_columns(model.metadata, keys, nodes.names, answers, nodes.y)
        table: Writers = {out: partial(write_table, columns=columns)}
        write_together({**table, **embedding_writer(embeddings, model, nodes)})
    if model.metadata.get("is_calibrated") is False:
        warnings.warn(UNCALIBRATED, stacklevel=1)
    click.echo(f"Wrote {len(columns['id']):,} predictions to {out}")
    if "accepted" in columns:
        precision = 100 * model.metadata["acceptance"]["precision"]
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


def embedding_writer(path: Path | None, model: Any, nodes: Nodes) -> Writers:
    if path is None:
        return {}
    columns = nodes.keys(range(len(nodes.ids))) | embedding_columns(
        embeddings_of(model, nodes.data)
    )
    return {path: partial(write_table, columns=columns)}
