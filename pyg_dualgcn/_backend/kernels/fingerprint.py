"""Hashing memory at the speed that all threads can read it. A training step waits for this, and
a library's hash, on one thread, is slower."""

import numpy as np

from pyg_dualgcn._backend.aliases import Array
from pyg_dualgcn._backend.kernels.jit import parallel

_BLOCK = 512  # Words, each with a key of its own.
_KEYS = np.random.default_rng(0).integers(2**64, size=_BLOCK, dtype=np.uint64)
_GRAIN = 16  # Blocks. Fewer are not worth waking a thread for.
_HALF, _LOW = np.uint64(32), np.uint64(2**32 - 1)


def fingerprint(words: Array) -> bytes:
    """A hash for each block of the uint64 ``words``."""
    hashes = np.empty(-(-len(words) // _BLOCK), np.uint64)
    _hash_blocks(len(hashes), _GRAIN, words, _KEYS, hashes)
    return hashes.tobytes()


@parallel
def _hash_blocks(begin: int, end: int, words: Array, keys: Array, hashes: Array) -> None:
    for block in range(begin, end):
        first, total = np.uint64(block * _BLOCK), np.uint64(0)
        for i in range(np.uint64(min(_BLOCK, len(words) - block * _BLOCK))):
            word = words[first + i]
            keyed = word ^ keys[i]  # The product of its halves is the NH hash (Black et al., 1999).
            total += (keyed & _LOW) * (keyed >> _HALF) + word
        hashes[block] = total
