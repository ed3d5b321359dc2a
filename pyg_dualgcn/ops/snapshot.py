"""Noticing that a tensor has changed, by any route.

torch counts its own in-place edits, but not those through NumPy, ``.data`` or the parts of a
sparse tensor. So the contents are hashed.
"""

import numpy as np
import torch
from torch import Tensor
from xxhash import xxh3_64_intdigest as digest

from pyg_dualgcn.aliases import Array
from pyg_dualgcn.ops.backend import as_array

SLICES = 100  # Of a large matrix. A training step hashes one, so this many steps see any edit.
_LARGE = 2**18  # Entries. A smaller matrix is hashed whole as quickly as it is sampled.
_MAX_SAMPLE = 1 / 32  # Of the entries. Reading more of them one by one is slower than a hash.


class Snapshot:
    """What a tensor held when it was first read. It does not keep the tensor alive."""

    def __init__(self, tensor: Tensor) -> None:
        self._version, arrays = _version(tensor), _arrays(tensor)
        is_strided = tensor.layout == torch.strided
        # Views are quicker to keep than to make. They are read only at an unchanged address.
        self._views = arrays if is_strided and tensor.is_cpu and tensor.is_contiguous() else None
        is_large = is_strided and tensor.dim() == 2 and tensor.numel() >= _LARGE
        self._is_sliced = is_large and tensor.is_floating_point()
        self._hashes = self._hash_all(arrays)
        self._sample: tuple[Array, int] | None = None  # Positions, and the hash of their values.
        self._turn = 0

    def matches(self, tensor: Tensor, may_skip: bool, is_features: bool) -> bool:
        if _version(tensor) != self._version:
            return False
        if may_skip and not tensor.is_cpu:
            return True
        arrays = self._views or _arrays(tensor)
        if may_skip and is_features and self._is_sliced:
            (matrix,) = arrays
            if self._sample is None:  # Not before now, since a loader's tensors are seen once.
                positions = _sample_positions(matrix)
                self._sample = positions, digest(matrix.take(positions).data)
            elif len(self._sample[0]):
                self._turn = (self._turn + 1) % SLICES
                return (
                    digest(matrix.take(self._sample[0]).data) == self._sample[1]
                    and digest(_slice(matrix, self._turn).data) == self._hashes[self._turn]
                )
        return self._hash_all(arrays) == self._hashes

    def _hash_all(self, arrays: list[Array]) -> list[int]:
        if self._is_sliced:
            arrays = [_slice(arrays[0], turn) for turn in range(SLICES)]
        return [digest(array.data) for array in arrays]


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
    values = _parts(tensor)[-1]
    return tensor._version, tensor.shape, tensor.dtype, values.data_ptr(), values.stride()  # noqa: SLF001


def _arrays(tensor: Tensor) -> list[Array]:
    arrays = []
    for part in _parts(tensor):
        if part.dim() == 2 and not part.is_contiguous():  # The transpose may need no copy.
            part = part.t() if part.stride(0) == 1 else part
        # NumPy has no bfloat16.
        arrays.append(as_array(part.view(torch.int16) if part.dtype == torch.bfloat16 else part))
    return arrays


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
    return np.unique(np.concatenate([starts + rarest, starts + zero, columns, *empty], axis=None))
