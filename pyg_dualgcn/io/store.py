"""A graph as a folder of ``.npy`` files, which processes map into memory and so share."""

import json
import mmap
import os
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Data

from pyg_dualgcn._kernels.csr import CSR
from pyg_dualgcn.aliases import Array
from pyg_dualgcn.ops.backend import as_array
from pyg_dualgcn.ops.cache import Look
from pyg_dualgcn.ops.edges import adjacency_of, read_edges, sparse_entries
from pyg_dualgcn.ops.graph import PPMI, NormalizedGraph, local_rule, normalized_graph
from pyg_dualgcn.ppmi.checksum import checked_ppmi

FORMAT_VERSION = 1

_PARTS = {"indptr": "int64", "indices": "int32", "values": "float32", "degree": "float64"}
_MAP_NORESERVE = 0x4000  # Without it, Linux refuses a private map that is larger than memory.


def store_graph(data: Data, folder: str | os.PathLike[str]) -> None:
    """Write ``data`` and its normalised graphs to a new folder, for :func:`open_graph`.

    The folder appears whole or not at all. Apply :class:`PPMITransform` first, so that the PPMI
    graph is shared too. ``data.x`` may itself be mapped from disk. Attributes must be tensors
    or JSON values.
    """
    folder = Path(folder)
    if folder.exists() and any(folder.iterdir()):
        raise FileExistsError(f"{folder} is not empty. Store the graph in a new folder")
    edge_index, weight = read_edges(*adjacency_of(data), data.num_nodes)
    fields = data.to_dict() | {"edge_index": edge_index, "edge_weight": weight, "adj_t": None}
    tensors = {name: value for name, value in fields.items() if isinstance(value, Tensor)}
    others = {name: v for name, v in fields.items() if name not in tensors and v is not None}
    index = json.dumps(
        {
            "version": FORMAT_VERSION,
            "tensors": {name: list(tensor.shape) for name, tensor in tensors.items()},
            "values": others | {"num_nodes": data.num_nodes},
        }
    )
    if "ppmi_edge_index" in data:
        checked_ppmi(data, data.num_nodes)

    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=folder.parent) as scratch:
        partial = Path(scratch, "graph")
        partial.mkdir()
        for number, (name, tensor) in enumerate(tensors.items()):
            if tensor.layout != torch.strided:
                rows, cols, tensor = sparse_entries(tensor, name)
                np.save(partial / f"{number}.positions.npy", as_array(torch.stack([rows, cols])))
            np.save(partial / f"{number}.npy", as_array(tensor))
        for name, arguments in _graphs(data).items():
            graph = normalized_graph(*arguments)
            for part, array in zip(_PARTS, (*graph.csr[:3], graph.degree), strict=True):
                np.save(partial / f"{name}.{part}.npy", array)
        (partial / "graph.json").write_text(index)
        partial.replace(folder)


def open_graph(folder: str | os.PathLike[str]) -> Data:
    """The ``Data`` that :func:`store_graph` wrote, mapped into memory instead of read.

    Edits stay in this process and never reach the files.
    """
    folder = Path(folder)
    index = json.loads((folder / "graph.json").read_text())
    if index["version"] != FORMAT_VERSION:
        raise ValueError(f"{folder} has format version {index['version']}. Upgrade pyg_dualgcn")
    data = Data.from_dict(index["values"])
    for number, (name, shape) in enumerate(index["tensors"].items()):
        tensor = torch.from_numpy(_map(folder / f"{number}.npy"))
        if (positions := folder / f"{number}.positions.npy").exists():
            indices = torch.from_numpy(_map(positions))
            tensor = torch.sparse_coo_tensor(indices, tensor, shape, check_invariants=True)
        data[name] = tensor
    look = Look()
    for name, (edge_index, weight, size, rule) in _graphs(data).items():
        normalized_graph(edge_index, weight, size, rule, look, _open_normalized(folder, name, size))
    return data


def _graphs(data: Data) -> dict[str, tuple[Any, ...]]:
    size = data.num_nodes
    graphs = {
        "directed": (*adjacency_of(data), size, local_rule(False)),
        "undirected": (*adjacency_of(data), size, local_rule(True)),
    }
    if "ppmi_edge_index" in data:
        graphs["ppmi"] = (data.ppmi_edge_index, getattr(data, "ppmi_edge_weight", None), size, PPMI)
    return graphs


def _open_normalized(folder: Path, name: str, size: int) -> NormalizedGraph:
    parts = indptr, indices, values, degree = [_map(folder / f"{name}.{p}.npy") for p in _PARTS]
    if not (  # The kernels trust these arrays.
        [(array.dtype, array.ndim) for array in parts]
        == [(np.dtype(kind), 1) for kind in _PARTS.values()]
        and len(indptr) - 1 == len(degree) == size
        and indptr[-1] == len(indices) == len(values)
        and np.diff(indptr).min(initial=0) == indptr[0] == 0
        and (not len(indices) or 0 <= indices.min() <= indices.max() < size)
    ):
        raise ValueError(f"The files {folder / name}.*.npy are damaged. Store the graph again")
    return NormalizedGraph(CSR(indptr, indices, values, size), degree)


def _map(path: Path) -> Array:
    try:
        layout: np.memmap[Any, Any] = np.load(
            path, mmap_mode="r" if sys.platform == "linux" else "c"
        )
    except (ValueError, EOFError) as error:
        raise ValueError(f"{path} is damaged ({error}). Store the graph again") from None
    if sys.platform != "linux":
        return np.asarray(layout)
    with path.open("rb") as file:
        memory = mmap.mmap(file.fileno(), 0, flags=mmap.MAP_PRIVATE | _MAP_NORESERVE)
    return np.ndarray(layout.shape, layout.dtype, memory, layout.offset)
