"""Finding a word's lowest and highest set bit, each in one instruction."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir

from pyg_dualgcn._backend.kernels.jit import interpreted_as, intrinsic


@interpreted_as(lambda word: (int(word) & -int(word)).bit_length() - 1)
@intrinsic
def trailing_zeros(typing: Any, word: Any) -> Any:
    """Of an unsigned word that is not zero."""
    return word(word), _counting("cttz")


@interpreted_as(lambda word: 8 * word.itemsize - int(word).bit_length())
@intrinsic
def leading_zeros(typing: Any, word: Any) -> Any:
    """Of an unsigned word that is not zero."""
    return word(word), _counting("ctlz")


def _counting(instruction: str) -> Callable[..., Any]:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        zero_is_undefined = ir.IntType(1)(0)
        return getattr(builder, instruction)(values[0], zero_is_undefined)

    return generate
