"""Noticing that a tensor has changed, by any route.

torch counts its own in-place edits, but not those through NumPy, ``.data`` or the parts of a
sparse tensor. So the contents are hashed.
"""

import zlib
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pyg_dualgcn._backend.aliases import Array
from pyg_dualgcn._backend.kernels.fingerprint import fingerprint
from pyg_dualgcn._backend.ops.backend import as_array, is_portable


class Snapshot:
    """What a tensor held when it was first read. It does not keep the tensor alive."""

    def __init__(self, tensor: Tensor) -> None:
        self._version, memory = _version(tensor), _memory(tensor)
        # Views are quicker to keep than to make. They are read only at an unchanged address.
        is_viewed = tensor.layout == torch.strided and tensor.is_cpu and tensor.is_contiguous()
        self._views = memory if is_viewed else None
        self._hash: Callable[[Any], object] = zlib.crc32 if is_portable() else fingerprint
        self._hashes = self._hash_all(memory)

    def matches(self, tensor: Tensor, may_stall: bool) -> bool:
        """Reading a tensor outside the CPU stalls its device."""
        if _version(tensor) != self._version:
            return False
        if not (may_stall or tensor.is_cpu):
            return True
        return self._hash_all(self._views or _memory(tensor)) == self._hashes

    def _hash_all(self, memory: list[tuple[Array, Array]]) -> list[object]:
        return [(self._hash(words), rest.tobytes()) for words, rest in memory]


def _parts(tensor: Tensor) -> tuple[Tensor, ...]:
    if tensor.layout == torch.strided:
        return (tensor,)
    if tensor.is_sparse:  # The public accessors refuse a matrix that is not coalesced.
        return tensor._indices(), tensor._values()  # noqa: SLF001
    if tensor.layout in (torch.sparse_csr, torch.sparse_bsr):
        return tensor.crow_indices(), tensor.col_indices(), tensor.values()
    return tensor.ccol_indices(), tensor.row_indices(), tensor.values()


def _version(tensor: Tensor) -> tuple[object, ...]:
    values = tensor if tensor.layout is torch.strided else _parts(tensor)[-1]
    return tensor._version, tensor.shape, tensor.dtype, values.data_ptr(), values.stride()  # noqa: SLF001


def _memory(tensor: Tensor) -> list[tuple[Array, Array]]:
    """Of each part, the 64-bit words and the bytes that are left over."""
    contents = [_as_array(part).reshape(-1).view(np.uint8) for part in _parts(tensor)]
    ends = [len(content) // 8 * 8 for content in contents]
    return [(c[:end].view(np.uint64), c[end:]) for c, end in zip(contents, ends, strict=True)]


def _as_array(tensor: Tensor) -> Array:
    tensor = tensor.detach()  # Or the array would keep the tensor alive.
    if tensor.dim() == 2 and tensor.stride(0) == 1:  # Then the transpose needs no copy.
        tensor = tensor.t()
    return as_array(tensor.view(torch.int16) if tensor.dtype == torch.bfloat16 else tensor)
