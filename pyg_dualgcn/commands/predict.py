"""``pyg-dualgcn predict``."""

import warnings
from functools import partial
from pathlib import Path
from typing import Any

import click

from pyg_dualgcn.commands.sources import Source, nodes_of, read, reserved
from pyg_dualgcn.evaluation.nodes import Nodes
from pyg_dualgcn.files import Writers, write_together
from pyg_dualgcn.inference.outputs import embeddings_of
from pyg_dualgcn.inference.predict import answers_of
from pyg_dualgcn.io.model import load
from pyg_dualgcn.io.predictions import (
    UNCALIBRATED,
    embedding_columns,
    prediction_columns,
    write_table,
)


def predict(
    source: Source, model_path: Path, out: Path, embeddings: Path | None, overwrite: bool
) -> None:
    with reserved([out, embeddings], overwrite, source, model_path):
        model = load(model_path)
        nodes = nodes_of(read(source, model))
        keys, answers = nodes.keys(range(len(nodes.ids))), answers_of(model, nodes.data)
        columns = prediction_columns(model.metadata, keys, nodes.names, answers, nodes.y)
        table: Writers = {out: partial(write_table, columns=columns)}
        write_together({**table, **embedding_writer(embeddings, model, nodes)})
    if model.metadata.get("is_calibrated") is False:
        warnings.warn(UNCALIBRATED, stacklevel=1)
    click.echo(f"Wrote {len(nodes.ids):,} predictions to {out}")
    if "accepted" in columns:
        precision = 100 * model.metadata["acceptance"]["precision"]
        click.echo(f"{sum(columns['accepted']):,} are accepted at a precision of {precision:g}%")


def embedding_writer(path: Path | None, model: Any, nodes: Nodes) -> Writers:
    if path is None:
        return {}
    columns = nodes.keys(range(len(nodes.ids))) | embedding_columns(
        embeddings_of(model, nodes.data)
    )
    return {path: partial(write_table, columns=columns)}
