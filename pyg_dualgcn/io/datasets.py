"""The Planetoid graphs, from one data folder."""

import os
from pathlib import Path

from torch_geometric.data import Data
from torch_geometric.datasets import Planetoid

_NAMES = {"cora": "Cora", "citeseer": "CiteSeer", "pubmed": "PubMed"}
_PARTS = ("x", "tx", "allx", "y", "ty", "ally", "graph", "test.index")


def data_folder() -> Path:
    return Path(os.environ.get("PYG_DUALGCN_DATA") or "data").expanduser()


def load_planetoid(name: str) -> Data:
    """Cora, CiteSeer or PubMed with its public split, downloaded if need be.

    The data folder is the environment variable ``PYG_DUALGCN_DATA``, or else ``./data``.
    """
    if name.lower() not in _NAMES:
        raise ValueError(f"The data set must be Cora, CiteSeer or PubMed (got {name!r})")
    name, root = _NAMES[name.lower()], data_folder() / "Planetoid"
    try:
        return Planetoid(str(root), name)[0]
    except Exception as error:  # Each HTTP client has exceptions of its own.
        raw = root / name / "raw"
        files = [f"ind.{name.lower()}.{part}" for part in _PARTS]
        missing = [file for file in files if not (raw / file).exists()]
        if not missing:
            raise
        raise FileNotFoundError(
            f"{name} could not be downloaded ({type(error).__name__}). Fetch {', '.join(missing)} "
            f"from {Planetoid.url} and put them in {raw.absolute()}, or set PYG_DUALGCN_DATA to "
            f"a folder that holds Planetoid/{name}/raw"
        ) from error
