"""The safetensors file of a model or a checkpoint: tensors, a JSON description and a checksum.

safetensors limits its header to 100 MB, so that holds only the version and the checksum, and the
description is a tensor of bytes. In version 1 it was the header, and there was no checksum.
"""

import json
import zlib
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from pyg_dualgcn._backend.files import atomic

# What reading a damaged file, or building anything from its description, can raise.
FAULTS = (
    SafetensorError,
    ArithmeticError,
    AttributeError,
    LookupError,
    RuntimeError,
    TypeError,
    ValueError,
)


def write_archive(
    path: Path, key: str, version: int, description: dict[str, Any], tensors: dict[str, Tensor]
) -> None:
    text = bytearray(json.dumps(description), "ascii")
    # Copies, because safetensors refuses tensors that share memory, as a blend's embeddings do.
    stored = {name: each.to("cpu", copy=True).contiguous() for name, each in tensors.items()}
    stored[key] = torch.frombuffer(text, dtype=torch.uint8)
    header = {"version": version, "crc32": _checksum(stored)}
    with atomic(path) as partial:
        partial.write_bytes(save(stored, {key: json.dumps(header)}))


def read_archive(path: Path, key: str, newest: int) -> tuple[dict[str, Any], dict[str, Tensor]]:
    """The description, with its ``version``, and the tensors."""
    with safe_open(path, "pt") as file:
        header = json.loads((file.metadata() or {})[key])
        if header["version"] not in range(1, newest + 1):
            raise ValueError(f"format version {header['version']} needs a newer pyg_dualgcn")
        tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
    if header["version"] == 1:
        return header, tensors
    if header["crc32"] != _checksum(tensors):
        raise ValueError("it is damaged, since its contents do not match their checksum")
    return json.loads(tensors.pop(key).numpy().tobytes()) | header, tensors


def _checksum(tensors: dict[str, Tensor]) -> int:
    code = 0
    for name, tensor in sorted(tensors.items()):
        code = zlib.crc32(f"{name} {tensor.dtype} {list(tensor.shape)}".encode(), code)
        if tensor.numel():
            code = zlib.crc32(tensor.reshape(-1).view(torch.uint8).numpy().data, code)
    return code
