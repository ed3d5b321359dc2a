"""Counter-based random numbers: a draw depends on its key alone, never on the thread."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from pyg_dualgcn._backend.kernels.internals import cgutils
from pyg_dualgcn._backend.kernels.jit import helper, intrinsic
from pyg_dualgcn._backend.kernels.simd import splat

_INT32 = ir.IntType(32)


@helper
def mix(key: int, counter: int) -> int:
    """63 random bits, by the SplitMix64 finaliser."""
    bits = np.uint64(key) + np.uint64(np.int64(counter) + 1) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.int64((bits ^ (bits >> np.uint64(31))) >> np.uint64(1))  # type: ignore[return-value]


@helper
def uniform(key: int, counter: int) -> float:
    return (mix(key, counter) >> 10) * 2.0**-53


def _mix32(builder: Any, key: Any, counter: Any) -> Any:
    """The IR for one 32-bit counter or a vector of them. numba would widen the arithmetic to
    64 bits, which fills half as many vector lanes."""

    def spread(scalar: Any) -> Any:
        lanes = getattr(counter.type, "count", None)
        return scalar if lanes is None else splat(builder, scalar, lanes)

    def fold(bits: Any, shift: int, factor: int) -> Any:
        mixed = builder.xor(bits, builder.lshr(bits, spread(_INT32(shift))))
        return builder.mul(mixed, spread(_INT32(factor)))

    low, high = (
        spread(builder.trunc(half, _INT32)) for half in (key, builder.lshr(key, key.type(32)))
    )
    bits = builder.add(builder.mul(counter, spread(_INT32(0x9E3779B1))), low)
    return fold(builder.xor(fold(bits, 16, 0x85EBCA6B), high), 13, 0xC2B2AE35)


@intrinsic
def mix32(typing: Any, key: Any, counter: Any) -> Any:
    """32 random bits."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _mix32(builder, values[0], builder.trunc(values[1], _INT32))

    return types.uint32(types.int64, types.int64), generate


@intrinsic
def draw_bits(typing: Any, key: Any, threshold: Any, counters: Any, first: Any) -> Any:
    """Bit ``b`` is ``mix32(key, counters[first + b]) >= threshold``, for 32 bits. An empty int32
    array ``counters`` stands for 0, 1, 2, …"""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        array, vector = (
            context.make_array(counters)(context, builder, values[2]),
            ir.VectorType(_INT32, 32),
        )
        start = splat(builder, builder.trunc(values[3], _INT32), 32)
        chosen = cgutils.alloca_once_value(
            builder, builder.add(start, ir.Constant(vector, list(range(32))))
        )
        with builder.if_then(cgutils.is_not_null(builder, array.nitems)):
            address = builder.bitcast(builder.gep(array.data, [values[3]]), vector.as_pointer())
            builder.store(builder.load(address, align=4), chosen)
        draws = _mix32(builder, values[0], builder.load(chosen))
        return builder.bitcast(
            builder.icmp_unsigned(">=", draws, splat(builder, values[1], 32)), _INT32
        )

    return types.uint32(types.int64, types.uint32, counters, types.int64), generate
