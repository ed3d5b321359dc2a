"""Keys for the kernels' random numbers. They come from torch's generator, so that
``torch.manual_seed`` governs the kernels."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar

import torch

_replayed: ContextVar[Iterator[int] | None] = ContextVar("replayed", default=None)


@contextmanager
def replaying(keys: Sequence[int]) -> Iterator[None]:
    """For a pass that runs again, so that it gets the dropout masks of the first time."""
    token = _replayed.set(iter(keys))
    try:
        yield
    finally:
        _replayed.reset(token)


def draw_keys(count: int) -> list[int]:
    """The same as ``count`` calls of ``draw_key``."""
    return torch.randint(2**62, (count,), device="cpu").tolist()


def draw_key() -> int:
    earlier = _replayed.get()
    return draw_keys(1)[0] if earlier is None else next(earlier)
