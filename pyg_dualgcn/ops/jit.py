"""Compiling kernels with numba, and running them on torch's own thread pool."""

import contextlib
import ctypes
import functools
from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar, cast

import numba
import numpy as np
import torch
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic as numba_intrinsic

Array: TypeAlias = np.ndarray[Any, np.dtype[Any]]
Function = TypeVar("Function", bound=Callable[..., Any])

# Kernels never allocate. Without reference counts and division checks they compile several
# times sooner, and their loops vectorise.
_OPTIONS = {
    "_nrt": False,
    "error_model": "numpy",
    "fastmath": {"contract", "reassoc"},
    "no_cfunc_wrapper": True,
}


def kernel(function: Function) -> Function:
    """Compile on first call, release the GIL, and keep the machine code on disk."""
    compiled = numba.njit(nogil=True, **_OPTIONS)(function)
    with contextlib.suppress(RuntimeError):  # No folder is writable: compile in every process.
        compiled.enable_caching()
    return cast(Function, compiled)


def helper(function: Function) -> Function:
    """Compile a function that only kernels call."""
    return cast(Function, numba.njit(no_cpython_wrapper=True, **_OPTIONS)(function))


def intrinsic(definition: Callable[..., Any]) -> Callable[..., Any]:
    """Define an operation in LLVM IR, for kernels to call."""
    return cast(Callable[..., Any], numba_intrinsic(prefer_literal=True)(definition))


@functools.cache
def thread_pool() -> int:
    """The address of ``torch_parallel_for`` in torch's stable C interface, or 0 if absent.

    A second pool would compete with torch's spinning workers. Sharing torch's also makes
    ``torch.set_num_threads`` and ``DataLoader`` workers behave as they do for torch itself.
    """
    launcher = getattr(ctypes.CDLL(torch._C.__file__), "torch_parallel_for", None)
    return 0 if launcher is None else ctypes.cast(launcher, ctypes.c_void_p).value or 0


@intrinsic
def parallel_for(typing: Any, pool: Any, size: Any, grain: Any, body: Any, arguments: Any) -> Any:
    """Call ``body(begin, end, *arguments)`` on disjoint ranges that cover ``range(size)``."""
    compiled = body.dispatcher.get_compile_result(
        body.get_call_type(typing, (types.int64, types.int64, *arguments), {})
    )

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address, stop, smallest, _, packed = values
        context.add_linking_libs([compiled.library])
        int64, pointer = ir.IntType(64), cgutils.voidptr_t

        task_type = ir.FunctionType(ir.VoidType(), [int64, int64, pointer])
        task = ir.Function(builder.module, task_type, builder.module.get_unique_name("task"))
        task.linkage = "internal"
        inner = ir.IRBuilder(task.append_basic_block())
        shared = inner.load(inner.bitcast(task.args[2], packed.type.as_pointer()))
        unpacked = [*task.args[:2], *cgutils.unpack_tuple(inner, shared)]
        context.call_internal_no_propagate(inner, compiled.fndesc, compiled.signature, unpacked)
        inner.ret_void()

        state = builder.bitcast(cgutils.alloca_once_value(builder, packed), pointer)
        launcher_type = ir.FunctionType(ir.IntType(32), [int64, int64, int64, task.type, pointer])
        with builder.if_else(cgutils.is_null(builder, address)) as (serial, threaded):
            with serial:
                builder.call(task, [int64(0), stop, state])
            with threaded:
                launcher = builder.inttoptr(address, launcher_type.as_pointer())
                builder.call(launcher, [int64(0), stop, smallest, task, state])

    return types.void(types.int64, types.int64, types.int64, body, arguments), generate
