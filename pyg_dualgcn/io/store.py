"""A graph as a folder of ``.npy`` files, which processes map into memory and so share."""

import contextlib
import json
import mmap
import os
import shutil
import sys
import tokenize
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Data

from pyg_dualgcn._backend.aliases import Array
from pyg_dualgcn._backend.archive import FAULTS
from pyg_dualgcn._backend.files import LOCK_NAME, claimed, flush
from pyg_dualgcn._backend.kernels.csr import CSR
from pyg_dualgcn._backend.ops.backend import as_array
from pyg_dualgcn._backend.ops.cache import TensorCache
from pyg_dualgcn._backend.ops.edges import adjacency_of, read_edges, sparse_entries
from pyg_dualgcn._backend.ops.graph import PPMI, NormalizedGraph, local_rule, normalized_graph
from pyg_dualgcn.transforms.ppmi.attributes import refreshed

FORMAT_VERSION = 2

_INDEX = "graph.json"
_PARTS = {"indptr": "int64", "indices": "int32", "values": "float32", "degree": "float64"}
_WRITING, _MOVING = ".partial-writing", ".partial-moving"
_LARGE = 2**26  # Bytes. Of a larger file, only the ends are checked unasked.
_BLOCK = 2**20  # The size of an end, and so part of the format.
_MAP_NORESERVE = 0x4000  # Without it, Linux refuses a private map that is larger than memory.


def store_graph(data: Data, folder: str | os.PathLike[str]) -> None:
    """Write ``data`` and its normalised graphs to a new or empty folder, for :func:`open_graph`.

    The graph appears whole or not at all. Apply :class:`PPMITransform` first, so that the PPMI
    graph is shared too. ``data.x`` may itself be mapped from disk. Attributes must be tensors
    or JSON values.
    """
    with _new_folder(Path(folder)) as partial:
        edge_index, weight = read_edges(*adjacency_of(data), data.num_nodes)
        data = refreshed(data)
        fields = data.to_dict() | {"edge_index": edge_index, "edge_weight": weight, "adj_t": None}
        tensors = {name: value for name, value in fields.items() if isinstance(value, Tensor)}
        others = {name: v for name, v in fields.items() if name not in tensors and v is not None}
        index = {
            "version": FORMAT_VERSION,
            "tensors": {name: list(tensor.shape) for name, tensor in tensors.items()},
            # As they will be read. What is not JSON fails here, before the long part.
            "values": json.loads(json.dumps(others | {"num_nodes": data.num_nodes})),
        }
        index["files"] = {
            name: _write_array(partial / name, array) for name, array in _arrays(data, tensors)
        }
        (partial / _INDEX).write_text(json.dumps(index | {"crc32": _checksum(index)}))
        flush(partial / _INDEX)


def open_graph(folder: str | os.PathLike[str], *, verify: bool = False) -> Data:
    """The ``Data`` that :func:`store_graph` wrote, mapped into memory instead of read.

    Edits stay in this process and never reach the files.

    Args:
        folder: What was given to :func:`store_graph`.
        verify: Compare every byte with its checksum. Otherwise, of a file above 64 MiB, only the
            size and both ends are checked.
    """
    folder = Path(folder)
    if not (folder / _INDEX).is_file():
        raise FileNotFoundError(f"There is no stored graph at {folder}: it has no {_INDEX}")
    with _refusing_damage(folder):
        index = json.loads((folder / _INDEX).read_bytes())
        version = index["version"]
    if version not in (1, FORMAT_VERSION):
        raise ValueError(f"{folder} has format version {version}. Upgrade pyg_dualgcn")
    has_checksums = version != 1 or "crc32" in index
    if verify and not has_checksums:
        raise ValueError(f"{folder} has format version 1, with no checksums. Store the graph again")
    with _refusing_damage(folder):
        if has_checksums:
            if index.pop("crc32") != _checksum(index):
                raise ValueError(f"{_INDEX} does not match its checksum")
            for name, expected in index["files"].items():
                _check_array(folder / name, expected, verify)
        return _map_graph(folder, index)


@contextlib.contextmanager
def _refusing_damage(folder: Path) -> Iterator[None]:
    try:
        yield
    except (*FAULTS, FileNotFoundError) as error:
        raise ValueError(
            f"The stored graph {folder} is damaged ({error}). Store the graph again"
        ) from None


def _checksum(index: dict[str, Any]) -> int:
    return zlib.crc32(json.dumps(index).encode())


def _arrays(data: Data, tensors: dict[str, Tensor]) -> Iterator[tuple[str, Array]]:
    """Each file's name and contents."""
    for number, (name, tensor) in enumerate(tensors.items()):
        if tensor.layout != torch.strided:
            rows, cols, tensor = sparse_entries(tensor, name)
            yield f"{number}.positions.npy", as_array(torch.stack([rows, cols]))
        yield f"{number}.npy", as_array(tensor)
    for name, arguments in _graphs(data).items():
        graph = normalized_graph(*arguments)
        for part, array in zip(_PARTS, (*graph.csr[:3], graph.degree), strict=True):
            yield f"{name}.{part}.npy", array


def _map_graph(folder: Path, index: dict[str, Any]) -> Data:
    data = Data.from_dict(index["values"])
    for number, (name, shape) in enumerate(index["tensors"].items()):
        tensor = torch.from_numpy(_map_array(folder / f"{number}.npy"))
        if (positions := folder / f"{number}.positions.npy").exists():
            indices = torch.from_numpy(_map_array(positions))
            tensor = torch.sparse_coo_tensor(indices, tensor, shape, check_invariants=True)
        if list(tensor.shape) != shape:
            raise ValueError(f"'{name}' has shape {list(tensor.shape)}, not {shape}")
        data[name] = tensor
    cache = TensorCache()
    for name, (edge_index, weight, size, rule) in _graphs(data).items():
        stored = _open_normalized(folder, name, size)
        normalized_graph(edge_index, weight, size, rule, cache, stored)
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
    parts = [_map_array(folder / f"{name}.{part}.npy") for part in _PARTS]
    indptr, indices, values, degree = parts
    if not (  # The kernels trust these arrays.
        [(array.dtype, array.ndim) for array in parts]
        == [(np.dtype(kind), 1) for kind in _PARTS.values()]
        and len(indptr) - 1 == len(degree) == size
        and indptr[-1] == len(indices) == len(values)
        and np.diff(indptr).min(initial=0) == indptr[0] == 0
        and (not len(indices) or 0 <= indices.min() <= indices.max() < size)
    ):
        raise ValueError(f"{name}.*.npy do not describe a graph of {size} nodes")
    return NormalizedGraph(CSR(indptr, indices, values, size), degree)


def _write_array(path: Path, array: Array) -> dict[str, int]:
    """Returns what ``_check_array`` needs."""
    np.save(path, array)
    flush(path)
    return {"size": path.stat().st_size, "ends": _ends_code(path), "crc32": _whole_code(path)}


def _check_array(path: Path, expected: dict[str, int], whole: bool) -> None:
    size = path.stat().st_size
    if size != expected["size"]:
        raise ValueError(f"{path.name} has {size:,} bytes, not {expected['size']:,}")
    if whole or size <= _LARGE:
        matches = _whole_code(path) == expected["crc32"]
    else:
        matches = _ends_code(path) == expected["ends"]
    if not matches:
        raise ValueError(f"{path.name} does not match its checksum")


def _map_array(path: Path) -> Array:
    """Edits to the array never reach the file."""
    try:
        layout = np.lib.format.open_memmap(path, "r" if sys.platform == "linux" else "c")
    except (ValueError, EOFError, SyntaxError, tokenize.TokenError) as error:
        raise ValueError(f"{path.name}: {error}") from None
    if layout.offset + layout.nbytes != path.stat().st_size or not layout.flags.c_contiguous:
        raise ValueError(f"the header of {path.name} does not describe its contents")
    if sys.platform != "linux":
        return np.asarray(layout)
    with path.open("rb") as file:
        memory = mmap.mmap(file.fileno(), 0, flags=mmap.MAP_PRIVATE | _MAP_NORESERVE)
    return np.ndarray(layout.shape, layout.dtype, memory, layout.offset)


def _whole_code(path: Path) -> int:
    code = 0
    with path.open("rb") as file:
        while block := file.read(_BLOCK):
            code = zlib.crc32(block, code)
    return code


def _ends_code(path: Path) -> int:
    with path.open("rb") as file:
        code = zlib.crc32(file.read(_BLOCK))
        file.seek(max(path.stat().st_size - _BLOCK, 0))
        return zlib.crc32(file.read(), code)


@contextlib.contextmanager
def _new_folder(folder: Path) -> Iterator[Path]:
    """Yield a folder to write in, whose files then appear in ``folder``, with the index last."""
    with claimed(folder):
        place = folder.resolve()
        beside = place.parent / f".partial-{place.name}"
        _discard_unfinished(place, beside)
        exists = place.exists()
        if exists and any(entry.name != LOCK_NAME for entry in place.iterdir()):
            raise FileExistsError(f"{folder} is not empty. Store the graph in a new folder")
        # Nothing can be renamed onto a working folder, a mount point or, on Windows, any folder.
        partial = place / _WRITING if exists else beside
        try:
            partial.mkdir()
            yield partial
            if exists:
                names = [file.name for file in partial.iterdir() if file.name != _INDEX]
                (place / _MOVING).write_text("\n".join(names))
                for name in [*names, _INDEX]:
                    (partial / name).rename(place / name)
            else:
                partial.rename(place)
        finally:
            _discard_unfinished(place, beside)


def _discard_unfinished(place: Path, beside: Path) -> None:
    """Only the holder of the claim may call this: any other writer is then dead."""
    if (place / _MOVING).exists():
        if not (place / _INDEX).exists():
            moved = (place / _MOVING).read_text().splitlines()
            for file in [file for file in place.iterdir() if file.name in moved]:
                file.unlink()
        (place / _MOVING).unlink()
    for partial in (beside, place / _WRITING):
        shutil.rmtree(partial, ignore_errors=True)
