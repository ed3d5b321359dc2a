"""Memory for the kernels' results."""

import weakref
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import numpy as np

from pyg_dualgcn._backend.aliases import Array
from pyg_dualgcn._backend.kernels.jit import kernel

_spare: ContextVar[defaultdict[int, list[Array]] | None] = ContextVar("spare", default=None)


@contextmanager
def reused_buffers() -> Iterator[None]:
    """For steps that all have the same shapes. The allocator would hand a deep model's activations
    back to the system after each, and fault their pages in again."""
    token = _spare.set(defaultdict(list))
    try:
        yield
    finally:
        _spare.reset(token)


def aligned_empty(rows: int, width: int) -> Array:
    """Aligned to cache lines, so that a row never straddles one more than it must."""
    if width % 8:  # Such rows straddle anyhow.
        return _empty(rows * width).reshape(rows, width)
    buffer = _empty(rows * width + 16)
    return np.ndarray((rows, width), np.float32, buffer, _gap_to_cache_line(buffer))


def _empty(size: int) -> Array:
    spare = _spare.get()
    if spare is None:
        return np.empty(size, np.float32)
    memory = spare[size].pop() if spare[size] else np.empty(size, np.float32)
    # Behind a memoryview, every later view holds on to `borrowed`, and not to `memory` itself.
    borrowed = np.frombuffer(memory.data, np.float32)
    weakref.finalize(borrowed, spare[size].append, memory)
    return borrowed


@kernel
def _gap_to_cache_line(array: Array) -> int:
    """In bytes. The address is several times quicker to get here than from Python."""
    return -np.int64(array.ctypes.data) % 64  # type: ignore[return-value]
