"""Noticing that a tensor has changed, by any route.

torch counts its own in-place edits, but not those through NumPy, ``.data`` or the parts of a
sparse tensor. So the contents are hashed.
"""

import zlib

import numpy as np
import torch
from torch import Tensor

from pyg_dualgcn._backend.aliases import Array
from pyg_dualgcn._backend.kernels.fingerprint import fingerprint
from pyg_dualgcn._backend.ops.backend import as_array, is_portable

SLICES = 100  # Of a large matrix. A training step hashes one, so this many steps see any edit.
_LARGE = 2**18  # Entries. A smaller matrix is hashed whole as quickly as it is sampled.
_MAX_SAMPLE = 1 / 32  # Of the entries. Reading more of them one by one is slower than a hash.


class Snapshot:
    """What a tensor held when it was first read. It does not keep the tensor alive."""

    def __init__(self, tensor: Tensor) -> None:
        is_strided = tensor.layout == torch.strided
        is_large = is_strided and tensor.dim() == 2 and tensor.numel() >= _LARGE
        self._is_sliced = is_large and tensor.is_floating_point()
        self._version, memory = _version(tensor), _memory(tensor)
        # Views are quicker to keep than to make. They are read only at an unchanged address.
        self._views = memory if is_strided and tensor.is_cpu and tensor.is_contiguous() else None
        self._hash = _checksum if is_portable() else fingerprint
        self._hashes = self._hash_all(memory)
        self._sample: tuple[Array, object] | None = None  # Positions, and the hash of those words.
        self._turn = 0

    def matches(self, tensor: Tensor, may_skip: bool, is_features: bool) -> bool:
        if _version(tensor) != self._version:
            return False
        if may_skip and not tensor.is_cpu:
            return True
        memory = self._views or _memory(tensor)
        if may_skip and is_features and self._is_sliced:
            ((words, rest),) = memory
            if self._sample is None:  # Not before now, since a loader's tensors are seen once.
                positions = _sample_positions(_as_array(tensor)) * tensor.element_size() // 8
                positions = np.unique(positions[positions < len(words)])
                self._sample = positions, self._hash(words, rest, positions)
            elif len(self._sample[0]):
                self._turn = (self._turn + 1) % SLICES
                return (
                    self._hash(words, rest, self._sample[0]) == self._sample[1]
                    and self._hash(_slice(words, self._turn), rest) == self._hashes[self._turn]
                )
        return self._hash_all(memory) == self._hashes

    def _hash_all(self, memory: list[tuple[Array, Array]]) -> list[object]:
        if self._is_sliced:
            ((words, rest),) = memory
            return [self._hash(_slice(words, turn), rest) for turn in range(SLICES)]
        return [self._hash(*part) for part in memory]


def _checksum(words: Array, rest: Array, positions: Array | None = None) -> object:
    return zlib.crc32((words if positions is None else words[positions]).data), rest.tobytes()


def _slice(matrix: Array, turn: int) -> Array:
    return matrix[len(matrix) * turn // SLICES : len(matrix) * (turn + 1) // SLICES]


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


def _sample_positions(matrix: Array) -> Array:
    """Flat positions that show a rewritten row or column, or none if it would take too many.

    Each column gives a nonzero. Each row gives a zero and its rarest nonzero, which another row
    is least likely to share. An empty row or column gives all its entries.
    """
    (height, width), slices = matrix.shape, [_slice(matrix, turn) for turn in range(SLICES)]
    counts, columns, first = np.zeros(width, np.int64), np.zeros(width, np.int64), 0
    for rows in filter(len, slices):
        present = rows != 0
        new = np.flatnonzero(present.any(0) & (counts == 0))
        columns[new] = (first + present[:, new].argmax(0)) * width + new
        counts, first = counts + present.sum(0), first + len(rows)
    rarity = (1 / np.maximum(counts, 1)).astype(np.float32)
    rarest = np.concatenate([((rows != 0) * rarity).argmax(1) for rows in slices])
    starts = np.arange(height) * width
    beside = (rarest + 1) % width  # In the same cache line, as a rule.
    first_zero = np.concatenate([(rows != 0).argmin(1) for rows in slices])
    zero = np.where(matrix.take(starts + beside) == 0, beside, first_zero)
    empty_rows, empty_columns = starts[matrix.take(starts + rarest) == 0], np.where(counts == 0)[0]
    if len(empty_rows) * width + len(empty_columns) * height > _MAX_SAMPLE * matrix.size:
        return np.empty(0, np.int64)
    empty = np.add.outer(empty_rows, np.arange(width)), np.add.outer(starts, empty_columns)
    return np.concatenate([starts + rarest, starts + zero, columns, *empty], axis=None)
