"""Hashing memory at the speed that all threads can read it. A training step waits for this, and
a library's hash, on one thread, would cost it a tenth."""

import numpy as np

from pyg_dualgcn._kernels.hashing import mix
from pyg_dualgcn._kernels.jit import helper, kernel, parallel_for, thread_pool
from pyg_dualgcn.aliases import Array

_BLOCK = 512  # Words, each with a key of its own.
_KEYS = np.random.default_rng(0).integers(2**64, size=_BLOCK, dtype=np.uint64)
_PARTS = 16  # Fixed, so that the thread count cannot change a hash.
_GRAIN = 8192  # Words. Fewer are not worth waking a thread for.
_IN_ORDER = np.empty(0, np.int64)
_HALF, _LOW = np.uint64(32), np.uint64(2**32 - 1)


def fingerprint(words: Array, positions: Array = _IN_ORDER) -> int:
    """Of uint64 ``words``, or of those at ``positions``."""
    return _fingerprint(thread_pool(), words, positions, _KEYS, np.empty(_PARTS, np.int64))


@kernel
def _fingerprint(pool: int, words: Array, positions: Array, keys: Array, sums: Array) -> int:
    work = 8 * len(positions) if len(positions) else len(words)
    grain = 1 if work > _GRAIN else _PARTS
    parallel_for(pool, _PARTS, grain, _hash_parts, (words, positions, keys, sums))
    total = 0
    for part in sums:
        total += part
    return total


@helper
def _hash_parts(
    begin: int, end: int, words: Array, positions: Array, keys: Array, sums: Array
) -> None:
    size = len(positions) if len(positions) else len(words)
    for part in range(begin, end):
        stop, total = size * (part + 1) // _PARTS, 0
        for first in range(size * part // _PARTS, stop, _BLOCK):
            start, block = np.uint64(first), np.uint64(0)
            count = np.uint64(_BLOCK if first + _BLOCK < stop else stop - first)
            if len(positions):
                for i in range(count):
                    block += _scramble(words[np.uint64(positions[start + i])], keys[i])
            else:
                for i in range(count):
                    block += _scramble(words[start + i], keys[i])
            total += mix(np.int64(block), first)  # type: ignore[arg-type]
        sums[part] = total


@helper
def _scramble(word: np.uint64, key: np.uint64) -> np.uint64:
    """The product of the keyed halves, as in the NH hash (Black et al., 1999), plus the word."""
    keyed = word ^ key
    return (keyed & _LOW) * (keyed >> _HALF) + word
