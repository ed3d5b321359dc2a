"""Short vectors for kernels. LLVM maps them to whatever registers the CPU has.

``load`` and ``store`` touch only the first ``count`` lanes, so a row of any width is safe.
Offsets count elements from the start of a contiguous array.
"""

from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.extending import models, register_model

from pyg_dualgcn._backend.kernels.internals import cgutils
from pyg_dualgcn._backend.kernels.jit import interpreted_as, intrinsic

_INT32 = ir.IntType(32)


class Vector(types.Type):  # type: ignore[misc]
    def __init__(self, lanes: int) -> None:
        self.lanes = lanes
        super().__init__(name=f"pyg_dualgcn.Vector({lanes})")


class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, ir.VectorType(ir.FloatType(), vector.lanes))


register_model(Vector)(_VectorModel)


def has_wide_registers() -> bool:
    """AVX-512 has four times the room of AVX2."""
    try:
        return bool(binding.get_host_cpu_features().get("avx512f"))
    except RuntimeError:  # LLVM cannot ask every processor.
        return False


def splat(builder: Any, scalar: Any, lanes: int) -> Any:
    empty = ir.Constant(ir.VectorType(scalar.type, lanes), None)
    first = builder.insert_element(empty, scalar, _INT32(0))
    return builder.shuffle_vector(first, empty, ir.Constant(ir.VectorType(_INT32, lanes), None))


def _locate(context: Any, builder: Any, signature: Any, values: Any) -> tuple[Any, Any]:
    """The address and lane mask for arguments ``(vector, array, offset, count)``."""
    vector, array, offset, count = values
    start = context.make_array(signature.args[1])(context, builder, array).data
    return masked(builder, vector.type, builder.gep(start, [offset]), count)


def masked(builder: Any, vector_type: Any, start: Any, count: Any) -> tuple[Any, Any]:
    lanes, address = vector_type.count, builder.bitcast(start, vector_type.as_pointer())
    order = ir.Constant(ir.VectorType(_INT32, lanes), list(range(lanes)))
    limit = splat(builder, builder.trunc(count, _INT32), lanes)
    return address, builder.icmp_signed("<", order, limit)


def call_llvm(builder: Any, name: str, result: Any, arguments: list[Any]) -> Any:
    function_type = ir.FunctionType(result, [argument.type for argument in arguments])
    function = cgutils.get_or_insert_function(builder.module, function_type, name)
    return builder.call(function, arguments)


@intrinsic
def zeros(typing: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return ir.Constant(context.get_value_type(signature.return_type), None)

    return Vector(lanes.literal_value)(lanes), generate


@intrinsic
def lanes_of(typing: Any, vector: Any) -> Any:
    """A constant. As a ``count``, it lets the compiler leave out the mask."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return ir.IntType(64)(vector.lanes)

    return types.int64(vector), generate


@intrinsic
def load(typing: Any, rest: Any, array: Any, offset: Any, count: Any) -> Any:
    """Read ``count`` values; the other lanes come from the vector ``rest``."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address, mask = _locate(context, builder, signature, values)
        name = f"llvm.masked.load.v{rest.lanes}f32.p0"
        return call_llvm(builder, name, values[0].type, [address, _INT32(4), mask, values[0]])

    return rest(rest, array, types.int64, types.int64), generate


@intrinsic
def store(typing: Any, vector: Any, array: Any, offset: Any, count: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address, mask = _locate(context, builder, signature, values)
        name = f"llvm.masked.store.v{vector.lanes}f32.p0"
        # A masked store takes many times as long as a plain one on some AMD processors.
        is_whole = builder.icmp_signed(">=", values[3], values[3].type(vector.lanes))
        with builder.if_else(is_whole) as (whole, part):
            with whole:
                builder.store(values[0], address, align=4)
            with part:
                call_llvm(builder, name, ir.VoidType(), [values[0], address, _INT32(4), mask])

    return types.void(vector, array, types.int64, types.int64), generate


@intrinsic
def multiply_add(typing: Any, scalar: Any, vector: Any, addend: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        factor = splat(builder, values[0], vector.lanes)
        name = f"llvm.fmuladd.v{vector.lanes}f32"
        return call_llvm(builder, name, factor.type, [factor, values[1], values[2]])

    return vector(types.float32, vector, vector), generate


@intrinsic
def multiply_add_lanes(typing: Any, factors: Any, vector: Any, addend: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return call_llvm(builder, f"llvm.fmuladd.v{vector.lanes}f32", values[0].type, list(values))

    return vector(vector, vector, vector), generate


@intrinsic
def ones_like(typing: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return ir.Constant(values[0].type, [1.0] * vector.lanes)

    return vector(vector), generate


@intrinsic
def total(typing: Any, vector: Any) -> Any:
    """The sum of the lanes, half to half."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        rest = values[0]
        while (half := rest.type.count // 2) > 0:
            low, high = (
                ir.Constant(ir.VectorType(_INT32, half), list(range(first, first + half)))
                for first in (0, half)
            )
            rest = builder.fadd(*(builder.shuffle_vector(rest, rest, side) for side in (low, high)))
        return builder.extract_element(rest, _INT32(0))

    return types.float32(vector), generate


@intrinsic
def item(typing: Any, array: Any, offset: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        start = context.make_array(array)(context, builder, values[0]).data
        return builder.load(builder.gep(start, [values[1]]))

    return array.dtype(array, types.int64), generate


@intrinsic
def where_positive(typing: Any, gate: Any, vector: Any) -> Any:
    """``vector``, with zero in the lanes where ``gate`` is not positive."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        zero = ir.Constant(values[0].type, None)
        return builder.select(builder.fcmp_ordered(">", values[0], zero), values[1], zero)

    return vector(vector, vector), generate


@intrinsic
def transpose_block(typing: Any, source: Any, row: Any, column: Any, target: Any) -> Any:
    """Copy the 8 × 8 block of ``source`` at ``(row, column)``, transposed, into ``target``."""
    vector = ir.VectorType(ir.FloatType(), 8)
    # Interleaving single lanes, then pairs, then halves: the shuffles that processors have.
    rounds = {
        1: ([0, 8, 2, 10, 4, 12, 6, 14], [1, 9, 3, 11, 5, 13, 7, 15]),
        2: ([0, 1, 8, 9, 4, 5, 12, 13], [2, 3, 10, 11, 6, 7, 14, 15]),
        4: ([0, 1, 2, 3, 8, 9, 10, 11], [4, 5, 6, 7, 12, 13, 14, 15]),
    }

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        def addresses(kind: Any, value: Any, first: Any, offset: Any) -> list[Any]:
            array = context.make_array(kind)(context, builder, value)
            width = builder.extract_value(array.shape, 1)
            starts = (builder.mul(builder.add(first, first.type(i)), width) for i in range(8))
            places = (builder.gep(array.data, [builder.add(start, offset)]) for start in starts)
            return [builder.bitcast(place, vector.as_pointer()) for place in places]

        rows = [builder.load(each, align=4) for each in addresses(source, *values[:3])]
        for gap, orders in rounds.items():
            masks = [ir.Constant(ir.VectorType(_INT32, 8), order) for order in orders]
            rows = [
                builder.shuffle_vector(rows[i & ~gap], rows[i | gap], masks[bool(i & gap)])
                for i in range(8)
            ]
        places = addresses(target, values[3], values[2], values[1])
        for lanes, place in zip(rows, places, strict=True):
            builder.store(lanes, place, align=4)

    return types.void(source, types.int64, types.int64, target), generate


@interpreted_as(lambda array, offset: None)
@intrinsic
def prefetch(typing: Any, array: Any, offset: Any) -> Any:
    """Start to bring an element into the cache. An offset outside the array does no harm."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        start = context.make_array(array)(context, builder, values[0]).data
        address = builder.bitcast(builder.gep(start, [values[1]]), cgutils.voidptr_t)
        call_llvm(builder, "llvm.prefetch.p0", ir.VoidType(), [address, *map(_INT32, (0, 3, 1))])

    return types.void(array, types.int64), generate
