"""Noticing that a tensor has changed, by any route.

torch counts its own in-place edits, but not those through NumPy, ``.data`` or the parts of a
sparse tensor. So the contents are hashed.
"""

import zlib
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from pyg_dualgcn._kernels.fingerprint import fingerprint
from pyg_dualgcn.aliases import Array
from pyg_dualgcn.ops.backend import is_portable

SLICES = 100  # A glance hashes one slice of a large matrix, so this many glances see any edit.
_LARGE = 2**18  # Entries. A smaller matrix is hashed whole as quickly as it is sampled.
_CHUNK = 2**20  # Entries that are searched for witnesses at once.
_MAX_WITNESSES = 1 / 32  # Of the entries. Reading more of them one by one is slower than a hash.


class Watch:
    """What a tensor held when it was first read. It does not keep the tensor alive."""

    def __init__(self, tensor: Tensor) -> None:
        self._stamp = _stamp(tensor)
        self._hash = _checksum if is_portable() else fingerprint
        # These views are read only while the stamp shows the same address.
        is_direct = tensor.is_cpu and tensor.layout == torch.strided and tensor.is_contiguous()
        self._views = _memory(tensor) if is_direct else None
        self._hashes = self._hash_all(tensor)
        self._witnesses: Array | None = None
        self._testimony, self._turn = 0, 0

    def is_untouched(self, tensor: Tensor) -> bool:
        """Whether torch has recorded no edit. This reads no value."""
        return _stamp(tensor) == self._stamp

    def is_unchanged(self, tensor: Tensor) -> bool:
        return _stamp(tensor) == self._stamp and self._hash_all(tensor) == self._hashes

    def looks_unchanged(self, tensor: Tensor) -> bool:
        """For a large dense matrix, a glance: at witnesses in each row and column, and at one
        slice, which moves on each time."""
        if not self.is_untouched(tensor):
            return False
        if not _is_large_matrix(tensor):
            return self.is_unchanged(tensor)
        (memory,) = self._views or _memory(tensor)
        if self._witnesses is None:  # Not before now, since a loader's tensors are seen only once.
            positions = _choose_witnesses(_as_array(tensor)) * tensor.element_size() // 8
            self._witnesses = np.unique(positions[positions < len(memory.words)])
            self._testimony = self._hash(memory.words, self._witnesses)
            return self.is_unchanged(tensor)
        if not len(self._witnesses):
            return self.is_unchanged(tensor)
        self._turn = (self._turn + 1) % SLICES
        return (
            self._hash(memory.words, self._witnesses) == self._testimony
            and (self._hash(memory.pieces[self._turn]), memory.rest.tobytes())
            == self._hashes[self._turn]
        )

    def _hash_all(self, tensor: Tensor) -> list[tuple[int, bytes]]:
        hashes = []
        for _, pieces, rest in self._views or _memory(tensor):
            for piece in pieces:
                hashes.append((self._hash(piece), rest.tobytes()))
        return hashes


class _Memory(NamedTuple):
    words: Array
    pieces: list[Array]  # The same words, in slices if they are a large matrix.
    rest: Array  # The bytes after the last whole word.


def _memory(tensor: Tensor) -> list[_Memory]:
    memories = []
    for part in _parts(tensor):
        content = _as_array(part).reshape(-1).view(np.uint8)
        whole = len(content) // 8 * 8
        words, count = content[:whole].view(np.uint64), SLICES if _is_large_matrix(tensor) else 1
        pieces = [
            words[len(words) * i // count : len(words) * (i + 1) // count] for i in range(count)
        ]
        memories.append(_Memory(words, pieces, content[whole:]))
    return memories


def _checksum(words: Array, positions: Array | None = None) -> int:
    return zlib.crc32((words if positions is None else words[positions]).data)


def _parts(tensor: Tensor) -> tuple[Tensor, ...]:
    if tensor.layout == torch.strided:
        return (tensor,)
    if tensor.is_sparse:  # The public accessors refuse a matrix that is not coalesced.
        return tensor._indices(), tensor._values()  # noqa: SLF001
    if tensor.layout in (torch.sparse_csr, torch.sparse_bsr):
        return tensor.crow_indices(), tensor.col_indices(), tensor.values()
    return tensor.ccol_indices(), tensor.row_indices(), tensor.values()


def _stamp(tensor: Tensor) -> tuple[object, ...]:
    values = tensor if tensor.layout is torch.strided else _parts(tensor)[-1]
    return tensor._version, tensor.shape, tensor.dtype, values.data_ptr(), values.stride()  # noqa: SLF001


def _is_large_matrix(tensor: Tensor) -> bool:
    is_dense_matrix = tensor.layout == torch.strided and tensor.dim() == 2
    return is_dense_matrix and tensor.is_floating_point() and tensor.numel() >= _LARGE


def _as_array(tensor: Tensor) -> Array:
    """Contiguous, and transposed if that spares a copy."""
    if tensor.dtype == torch.bfloat16:  # NumPy has no such type.
        tensor = tensor.view(torch.int16)
    array = tensor.numpy(force=True)
    return np.ascontiguousarray(array.T if array.flags.f_contiguous else array)


def _choose_witnesses(matrix: Array) -> Array:
    """Flat positions that show a rewritten row or column, or none if it would take too many.

    Each column gives a nonzero. Each row gives a zero and its rarest nonzero, which another row
    is least likely to share. An empty row or column gives all its entries.
    """
    height, width = matrix.shape
    step = max(_CHUNK // width, 1)
    counts, column_witnesses = np.zeros(width, np.int64), np.zeros(width, np.int64)
    for first in range(0, height, step):
        present = matrix[first : first + step] != 0
        found = present.sum(0)
        new = np.flatnonzero((counts == 0) & (found > 0))
        column_witnesses[new] = (first + present[:, new].argmax(0)) * width + new
        counts += found

    rarity = (1 / counts.clip(1)).astype(np.float32)
    positions, empty_rows = [column_witnesses], []
    for first in range(0, height, step):
        present = matrix[first : first + step] != 0
        rows = np.arange(len(present))
        rarest = (present * rarity).argmax(1)
        beside = (rarest + 1) % width  # In the same cache line, as a rule.
        zero = np.where(present[rows, beside], present.argmin(1), beside)
        positions += [(first + rows) * width + columns for columns in (rarest, zero)]
        empty_rows.append(first + rows[~present[rows, rarest]])

    rows, columns = np.concatenate(empty_rows), np.flatnonzero(counts == 0)
    if len(rows) * width + len(columns) * height > _MAX_WITNESSES * matrix.size:
        return np.empty(0, np.int64)
    positions.append(np.add.outer(rows * width, np.arange(width)).ravel())
    positions.append(np.add.outer(np.arange(height) * width, columns).ravel())
    return np.concatenate(positions)
