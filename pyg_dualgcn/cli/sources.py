"""Where a command reads from and writes to."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeAlias
from urllib.parse import unquote

import click

from pyg_dualgcn._backend import files
from pyg_dualgcn.io.datasets import load_planetoid
from pyg_dualgcn.io.graph.read import read_graph
from pyg_dualgcn.io.linked.read import read_tables
from pyg_dualgcn.io.tables.options import ROLES, as_list
from pyg_dualgcn.tasks.registry import CLASSIFICATION, task_of
from pyg_dualgcn.tools.evaluation.nodes import Nodes
from pyg_dualgcn.training.saving import FILE_NAME

# A data set's name, or the arguments of `read_graph` or, with a "source", of `read_tables`.
Source: TypeAlias = str | dict[str, Any]


def read(source: Source, like: Any = None) -> Nodes:
    if isinstance(source, str):
        data = load_planetoid(source)
        data.sources = [source]
        return Nodes(data, CLASSIFICATION)
    is_linked = "source" in source
    if like is not None and not is_linked and "tables" in like.metadata.get("columns", {}):
        raise ValueError("The model was trained on linked tables. Pass them as --tables")
    data = (read_tables if is_linked else read_graph)(**source, like=like)
    click.echo(f"Read {data.summary}")
    return Nodes(data, task_of(data.columns))


def check_labelled(nodes: Nodes) -> None:
    if nodes.columns and (nodes.columns["label"] is None or not nodes.names):
        raise ValueError(
            "This needs labelled nodes of at least two classes. Pass --nodes FILE or --labels "
            "FILE, and --label-column NAME if the label is not the last column"
        )


@contextlib.contextmanager
def reserved(
    outputs: Sequence[Path | None],
    overwrite: bool,
    source: Source,
    model: Path | None = None,
    folder: Path | None = None,
) -> Iterator[None]:
    """As ``files.reserved``, for outputs that are none of the command's inputs."""
    paths = list(filter(None, outputs))
    inputs = [] if model is None else [model, model / FILE_NAME]
    files.check_distinct(paths, [*inputs, *input_files(source)])
    with files.reserved(paths, overwrite, folder):
        yield


def write_wanted(*writers: tuple[Path | None, Callable[[Path], object]]) -> None:
    """All or none. An output that was not asked for has no path."""
    files.write_together({path: write for path, write in writers if path is not None})


def input_files(source: Source) -> Iterator[Path]:
    if isinstance(source, str):
        return
    for role in ("source", *ROLES):
        for given in as_list(source.get(role)):
            scheme, is_url, rest = str(given).partition("://")
            if is_url and not scheme.startswith("sqlite"):
                continue
            path = Path(unquote(rest[1:].partition("?")[0]) if is_url else given)
            yield from path.iterdir() if path.is_dir() else [path]
