"""Counter-based random numbers: a draw depends on its key alone, never on the thread."""

from typing import Any

import numpy as np
import torch
from llvmlite import ir
from numba.core import types

from pyg_dualgcn.ops.jit import helper, intrinsic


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


@intrinsic
def mix32(typing: Any, key: Any, counter: Any) -> Any:
    """32 random bits. Written in IR because numba would widen the arithmetic to 64 bits, which
    fills half as many vector lanes."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        word = ir.IntType(32)
        low, count = (builder.trunc(value, word) for value in values)
        high = builder.trunc(builder.lshr(values[0], values[0].type(32)), word)
        bits = builder.add(builder.mul(count, word(0x9E3779B1)), low)
        bits = builder.mul(builder.xor(bits, builder.lshr(bits, word(16))), word(0x85EBCA6B))
        bits = builder.xor(bits, high)
        return builder.mul(builder.xor(bits, builder.lshr(bits, word(13))), word(0xC2B2AE35))

    return types.uint32(types.int64, types.int64), generate
