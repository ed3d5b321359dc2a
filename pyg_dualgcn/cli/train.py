"""``pyg-dualgcn train``."""

import os
from functools import partial
from pathlib import Path
from typing import Any

import click

from pyg_dualgcn._backend.extras import require
from pyg_dualgcn._backend.files import check_distinct
from pyg_dualgcn.cli.predict import write_embeddings
from pyg_dualgcn.cli.sources import (
    Source,
    check_labelled,
    input_files,
    read,
    reserved,
    write_wanted,
)
from pyg_dualgcn.tools.evaluation.label_nodes import label_nodes
from pyg_dualgcn.tools.evaluation.run import RUN_FILES


def train(
    source: Source,
    out: Path | None,
    embeddings: Path | None,
    overwrite: bool,
    options: dict[str, Any],
    shown: list[str],
) -> None:
    """``options`` are those of ``label_nodes``, and ``shown`` gathers the warnings."""
    paths = [] if out is None else [out / name for name in RUN_FILES]
    paths += filter(None, [embeddings])
    if out is not None:  # Fail before the training, not after it.
        require("plot")
    if "checkpoint" in options:  # Its fits have folders of their own, so it may be `out`.
        check_distinct([*paths, options["checkpoint"] / "seed"], [])
    if not paths and "precision" not in options:  # No model is wanted.
        options["keep_scored"] = True

    is_first_rank = os.environ.get("RANK", "0") == "0"  # Under torchrun, it reports for all.
    with reserved(paths if is_first_rank else [], overwrite, source, folder=out):
        nodes = read(source)
        check_labelled(nodes)
        if isinstance(source, str) and "folds" in options:  # They take all of a data set's labels.
            del nodes.data.train_mask, nodes.data.val_mask, nodes.data.test_mask
            options["keep_scored"] = True
        run = label_nodes(nodes.data, **options)
        if not is_first_rank:
            return
        run.warnings = shown
        writers = {} if out is None else run.writers(out, [*input_files(source), *paths])
        write_wanted(*writers.items(), (embeddings, partial(write_embeddings, run.model, nodes)))
    click.echo(run)
    if embeddings is not None:
        click.echo(f"Wrote the embeddings to {embeddings}")
    if out is not None:
        click.echo(f"Wrote {', '.join(RUN_FILES)} to {out}")
