"""Keys for the kernels' random numbers. They come from torch's generator, so that
``torch.manual_seed`` governs the kernels."""

from collections.abc import Iterator
from contextvars import ContextVar

import torch

# Set where a pass runs again, so that it gets the dropout masks of the first time.
replayed: ContextVar[Iterator[int] | None] = ContextVar("replayed", default=None)


def draw_keys(count: int) -> list[int]:
    """The same as ``count`` calls of ``draw_key``."""
    return torch.randint(2**62, (count,), device="cpu").tolist()


def draw_key() -> int:
    earlier = replayed.get()
    return draw_keys(1)[0] if earlier is None else next(earlier)
