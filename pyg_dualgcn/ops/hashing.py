"""Counter-based random numbers: a draw depends on its key alone, never on the thread."""

import numpy as np
import torch

from pyg_dualgcn.ops.jit import helper


def draw_key() -> int:
    """A key from torch's generator, so that ``torch.manual_seed`` governs the kernels."""
    return int(torch.randint(2**62, (), device="cpu"))


@helper
def mix(key: int, counter: int) -> int:
    """63 random bits, by the SplitMix64 finaliser."""
    bits = np.uint64(key) + np.uint64(counter + 1) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.int64((bits ^ (bits >> np.uint64(31))) >> np.uint64(1))  # type: ignore[return-value]


@helper
def uniform(key: int, counter: int) -> float:
    return (mix(key, counter) >> 10) * 2.0**-53


@helper
def mix32(key: int, counter: int) -> np.uint32:
    """32 random bits from 32-bit arithmetic, which fills twice the vector lanes of ``mix``."""
    bits = np.uint32(np.uint32(counter) * np.uint32(0x9E3779B1) + np.uint32(key))
    bits = np.uint32(np.uint32(bits ^ (bits >> np.uint32(16))) * np.uint32(0x85EBCA6B))
    bits = np.uint32(bits ^ np.uint32(key >> 32))
    return np.uint32(np.uint32(bits ^ (bits >> np.uint32(13))) * np.uint32(0xC2B2AE35))
