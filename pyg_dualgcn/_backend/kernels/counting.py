"""Counting int32 keys on the vector units, for kernels that search, select and sort."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from pyg_dualgcn._backend.aliases import Array
from pyg_dualgcn._backend.kernels.internals import cgutils
from pyg_dualgcn._backend.kernels.jit import interpreted_as, intrinsic
from pyg_dualgcn._backend.kernels.simd import call_llvm, masked, splat

_INT32 = ir.IntType(32)


def _plain_split(keys: Array, begin: int, end: int, pivot: int) -> tuple[int, int, int]:
    run = keys[int(begin) : int(end)]
    below, rest = run[run < pivot], run[run >= pivot]
    return len(below), int(below.max(initial=-(2**31))), int(rest.min(initial=2**31 - 1))


def _plain_count_smaller(keys: Array, size: int, first: int, out: Array) -> None:
    out[first : first + 32] = np.searchsorted(np.sort(keys[:size]), keys[first : first + 32])


@interpreted_as(_plain_split)
@intrinsic
def split(typing: Any, keys: Any, begin: Any, end: Any, pivot: Any) -> Any:
    """How many of the int32 ``keys[begin:end]`` are below ``pivot``, the largest that is, and
    the smallest that is not. What the caller leaves unused is not computed."""
    lanes = 16
    vector = ir.VectorType(_INT32, lanes)
    zero, lowest, highest = (ir.Constant(vector, [n] * lanes) for n in (0, -(2**31), 2**31 - 1))

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        start, stop = context.make_array(keys)(context, builder, values[0]).data, values[2]
        limit = splat(builder, builder.trunc(values[3], _INT32), lanes)
        totals = [cgutils.alloca_once_value(builder, each) for each in (zero, lowest, highest)]
        with cgutils.for_range_slice(builder, values[1], stop, stop.type(lanes)) as (offset, _):
            place = builder.gep(start, [offset]), builder.sub(stop, offset)
            address, mask = masked(builder, vector, *place)
            name = f"llvm.masked.load.v{lanes}i32.p0"
            block = call_llvm(builder, name, vector, [address, _INT32(4), mask, highest])
            below = builder.icmp_signed("<", block, limit)
            count, down, up = map(builder.load, totals)
            sides = builder.select(below, block, lowest), builder.select(below, highest, block)
            builder.store(builder.add(count, builder.zext(below, vector)), totals[0])
            builder.store(
                call_llvm(builder, f"llvm.smax.v{lanes}i32", vector, [down, sides[0]]), totals[1]
            )
            builder.store(
                call_llvm(builder, f"llvm.smin.v{lanes}i32", vector, [up, sides[1]]), totals[2]
            )
        results = [
            call_llvm(
                builder, f"llvm.vector.reduce.{name}.v{lanes}i32", _INT32, [builder.load(total)]
            )
            for name, total in zip(("add", "smax", "smin"), totals, strict=True)
        ]
        return cgutils.pack_array(builder, [builder.sext(each, stop.type) for each in results])

    result = types.UniTuple(types.int64, 3)
    return result(keys, types.int64, types.int64, types.int64), generate


@interpreted_as(_plain_count_smaller)
@intrinsic
def count_smaller(typing: Any, keys: Any, size: Any, first: Any, out: Any) -> Any:
    """Set ``out[i]`` to the number of ``keys[:size]`` below ``keys[i]``, for 32 ``i`` from
    ``first`` on. Both arrays are int32, and must reach that far."""
    vector = ir.VectorType(_INT32, 32)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        source, target = (
            context.make_array(keys)(context, builder, values[i]).data for i in (0, 3)
        )
        own, counts = (
            builder.bitcast(builder.gep(start, [values[2]]), vector.as_pointer())
            for start in (source, target)
        )
        block = builder.load(own, align=4)
        total = cgutils.alloca_once_value(builder, ir.Constant(vector, None))
        with cgutils.for_range(builder, values[1]) as loop:
            other = splat(builder, builder.load(builder.gep(source, [loop.index])), vector.count)
            is_smaller = builder.zext(builder.icmp_signed("<", other, block), vector)
            builder.store(builder.add(builder.load(total), is_smaller), total)
        builder.store(builder.load(total), counts, align=4)

    return types.void(keys, types.int64, types.int64, out), generate
