"""Dropout masks as hashes of positions."""

import numpy as np

from pyg_dualgcn._backend.aliases import Array
from pyg_dualgcn._backend.kernels.hashing import draw_bits, mix32
from pyg_dualgcn._backend.kernels.jit import helper, parallel
from pyg_dualgcn._backend.kernels.product import Kept

_GRAIN = 32768
_IN_ORDER = np.empty(0, np.int32)


def keep_entries(size: int, rate: float, key: int, positions: Array = _IN_ORDER) -> Kept:
    """Dropout on a sparse matrix. ``positions``, padded to a multiple of 64, gives a transpose
    the same mask."""
    bits = np.empty(-(-size // 64), np.uint64)
    _keep_range(2 * len(bits), _GRAIN // 16, positions, rate, key, bits.view(np.uint32))
    return Kept(bits, 1 / (1 - rate))


def drop_array(x: Array, gate: Array | None, rate: float, key: int, out: Array) -> Array:
    """Dropout into ``out``. Also zeroes where ``gate`` is not positive."""
    values = x.ravel()
    gates = values if gate is None else gate.ravel()
    _drop(x.size, _GRAIN, values, gates, gate is not None, rate, key, out.ravel())
    return out


@helper
def drop_range(
    begin: int, end: int, x: Array, gate: Array, gated: bool, rate: float, key: int, out: Array
) -> None:
    threshold, scale, zero = np.uint32(rate * 2.0**32), np.float32(1 / (1 - rate)), np.float32(0)
    for i in range(np.uint64(begin), np.uint64(end)):
        dropped = (mix32(key, i) < threshold) | (gated & (gate[i] <= zero))
        out[i] = x[i] * (zero if dropped else scale)


_drop = parallel(drop_range)


@parallel
def _keep_range(
    begin: int, end: int, positions: Array, rate: float, key: int, words: Array
) -> None:
    threshold = np.uint32(rate * 2.0**32)
    for word in range(np.uint64(begin), np.uint64(end)):
        words[word] = draw_bits(key, threshold, positions, 32 * np.int64(word))
