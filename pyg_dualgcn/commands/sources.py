"""Where a command reads from and writes to."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeAlias

import click
from torch_geometric.data import Data

from pyg_dualgcn.files import claimed
from pyg_dualgcn.io.datasets import load_planetoid
from pyg_dualgcn.tables.read import read_graph

Source: TypeAlias = str | dict[str, Any]  # A data set's name, or the arguments of `read_graph`.


def read(source: Source, like: Any = None) -> Data:
    if isinstance(source, dict):
        data = read_graph(**source, like=like)
        click.echo(f"Read {data.summary}")
        return data
    data = load_planetoid(source)
    data.node_ids = [str(node) for node in range(data.num_nodes)]
    data.class_names = [str(label) for label in range(int(data.y.max()) + 1)]
    return data


def check_labelled(data: Data) -> None:
    if "columns" in data and (data.columns["label"] is None or not data.class_names):
        raise ValueError(
            "This needs labelled nodes of at least two classes. Pass nodes=FILE or labels=FILE, "
            "and label_column=NAME if the label is not the last column"
        )


@contextlib.contextmanager
def reserved(paths: list[Path], overwrite: bool, folder: Path | None = None) -> Iterator[None]:
    """Fails before the work, not after it, and keeps other runs out. A ``folder`` is claimed
    whole."""
    with contextlib.ExitStack() as claims:
        for place in dict.fromkeys(folder if path.parent == folder else path for path in paths):
            claims.enter_context(claimed(place))
        for path in paths:
            if path.exists() and not overwrite:
                raise FileExistsError(f"{path} exists. Choose another --out, or add --overwrite")
        yield
