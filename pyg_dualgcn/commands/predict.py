"""``pyg-dualgcn predict``."""

import contextlib
from pathlib import Path
from typing import Any

import click
from torch_geometric.data import Data

from pyg_dualgcn.commands.sources import Source, read, reserved
from pyg_dualgcn.files import atomic
from pyg_dualgcn.inference.outputs import embeddings_of
from pyg_dualgcn.inference.predict import Answers, answers_of
from pyg_dualgcn.io.model import load
from pyg_dualgcn.io.predictions import Columns, embedding_columns, prediction_columns, write_table
from pyg_dualgcn.tasks.registry import task_of


def predict(
    source: Source, model_path: Path, out: Path, embeddings: Path | None, overwrite: bool
) -> None:
    with reserved([out, *filter(None, [embeddings])], overwrite), contextlib.ExitStack() as files:
        model = load(model_path)
        data = read(source, model)
        write_table(
            files.enter_context(atomic(out)), table_of(model, data, answers_of(model, data))
        )
        if embeddings is not None:
            write_embeddings(files.enter_context(atomic(embeddings)), model, data)
    click.echo(f"Wrote {data.num_nodes:,} predictions to {out}")


def table_of(model: Any, data: Data, answers: Answers, splits: list[str] | None = None) -> Columns:
    given = task_of(model.metadata).targets(data.y, data.num_nodes)
    return prediction_columns(data.node_ids, data.class_names, *answers, given, splits)


def write_embeddings(path: Path, model: Any, data: Data) -> None:
    write_table(path, embedding_columns(data.node_ids, embeddings_of(model, data)))
