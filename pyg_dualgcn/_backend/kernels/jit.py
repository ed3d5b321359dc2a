"""Compiling kernels with numba, and running them on torch's own thread pool."""

import contextlib
import ctypes
import functools
import sys
from collections.abc import Callable
from typing import Any, cast

import numba
import numpy as np
import torch
from llvmlite import ir
from numba import types
from numba.extending import intrinsic as numba_intrinsic

from pyg_dualgcn._backend.aliases import Function
from pyg_dualgcn._backend.kernels.internals import COMPILES, cgutils

_INT64 = ir.IntType(64)

# Kernels never allocate. Without reference counts and division checks they compile several
# times sooner, and their loops vectorise.
_OPTIONS = {
    "_nrt": False,
    "error_model": "numpy",
    "fastmath": {"contract", "reassoc"},
    "no_cfunc_wrapper": True,
}


def kernel(function: Function, cached_as: Callable[..., Any] | None = None) -> Function:
    """Compile on first call, release the GIL, and keep the machine code on disk."""
    if not COMPILES:
        return cast(Function, _interpreted(function))
    compiled = numba.njit(nogil=True, **_OPTIONS)(function)
    # If no folder is writable, or numba has rearranged its cache, compile in every process.
    with contextlib.suppress(RuntimeError, ImportError, AttributeError, TypeError):
        from pyg_dualgcn._backend.kernels.machine_code import KernelCache

        compiled._cache = KernelCache(cached_as or function)  # noqa: SLF001
    return cast(Function, compiled)


def parallel(body: Callable[..., None]) -> Callable[..., None]:
    """From ``body(begin, end, *arguments)``, a kernel ``(size, grain, *arguments)``. Its threads
    share ``range(size)`` if it is longer than ``grain``."""
    plain = getattr(body, "py_func", body)
    compiled = helper(plain)

    def launch(pool: int, size: int, grain: int, *arguments: Any) -> None:
        parallel_for(pool, size, grain, compiled, arguments)

    # numba names the machine code after the function, and two kernels must not share a name.
    launch.__module__, launch.__qualname__ = plain.__module__, f"{plain.__name__}_in_parallel"
    return functools.partial(kernel(launch, cached_as=plain), thread_pool())


def helper(function: Function) -> Function:
    """Compile a function that only kernels call."""
    if not COMPILES:
        return function
    return cast(Function, numba.njit(no_cpython_wrapper=True, **_OPTIONS)(function))


def inlined(function: Function) -> Function:
    """A helper for inner loops, where passing its arrays would cost more than its work."""
    if not COMPILES:
        return function
    options = {"no_cpython_wrapper": True, "forceinline": True, **_OPTIONS}
    return cast(Function, numba.njit(**options)(function))


def intrinsic(definition: Callable[..., Any]) -> Callable[..., Any]:
    """Define an operation in LLVM IR, for kernels to call."""
    return cast(Callable[..., Any], numba_intrinsic(prefer_literal=True)(definition))


def interpreted_as(plain: Callable[..., Any]) -> Callable[[Any], Callable[..., Any]]:
    """Say what stands in for an intrinsic where nothing is compiled."""
    return lambda compiled: compiled if COMPILES else plain


def _interpreted(function: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(function)
    def run(*arguments: Any) -> Any:
        with np.errstate(all="ignore"):  # As in machine code: hashes are meant to overflow.
            return function(*arguments)

    return run


@functools.cache
def thread_pool() -> int:
    """The address of ``torch_parallel_for`` in torch's stable C interface, or 0 if absent.

    A second pool would compete with torch's spinning workers. Sharing torch's also makes
    ``torch.set_num_threads`` and ``DataLoader`` workers behave as they do for torch itself.
    """
    # Windows alone does not look for a name in the libraries that a library links to. torch has
    # loaded this one, so it needs no path.
    library = "torch_cpu.dll" if sys.platform == "win32" else torch._C.__file__  # noqa: SLF001
    launcher = getattr(ctypes.CDLL(library), "torch_parallel_for", None)
    return 0 if launcher is None else ctypes.cast(launcher, ctypes.c_void_p).value or 0


def _whole_range(pool: int, size: int, grain: int, body: Any, arguments: Any) -> None:
    if size:
        body(0, size, *arguments)


def _task_by_task(pool: int, threads: int, size: int, body: Any, arguments: Any) -> None:
    for task in range(size):
        body(0, task, *arguments)


@interpreted_as(_whole_range)
@intrinsic
def parallel_for(typing: Any, pool: Any, size: Any, grain: Any, body: Any, arguments: Any) -> Any:
    """Call ``body(begin, end, *arguments)`` on disjoint ranges that cover ``range(size)``."""
    call = _caller(typing, body, arguments)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address, stop, smallest, _, packed = values

        def task(inner: Any, begin: Any, end: Any, shared: Any) -> None:
            call(context, inner, begin, end, shared)

        _launch(builder, address, stop, smallest, task, packed)

    return types.void(types.int64, types.int64, types.int64, body, arguments), generate


@interpreted_as(_task_by_task)
@intrinsic
def share_out(typing: Any, pool: Any, threads: Any, size: Any, body: Any, arguments: Any) -> Any:
    """Call ``body(thread, task, *arguments)`` for each task in ``range(size)``.

    A thread takes the next task whenever it is free, so the tasks may be uneven. Calls that
    overlap in time have different numbers in ``range(threads)``.
    """
    call = _caller(typing, body, arguments)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address, count, stop, _, packed = values

        def task(inner: Any, thread: Any, _: Any, shared: Any) -> None:
            counter, limit, rest = cgutils.unpack_tuple(inner, shared, 3)
            take = inner.append_basic_block()
            inner.branch(take)
            inner.position_at_end(take)
            taken = inner.atomic_rmw("add", counter, _INT64(1), "monotonic")
            with inner.if_then(inner.icmp_signed("<", taken, limit)):
                call(context, inner, thread, taken, rest)
                inner.branch(take)

        state = [cgutils.alloca_once_value(builder, _INT64(0)), stop, packed]
        _launch(builder, address, count, _INT64(1), task, cgutils.pack_struct(builder, state))

    return types.void(types.int64, types.int64, types.int64, body, arguments), generate


def _caller(typing: Any, body: Any, arguments: Any) -> Callable[..., None]:
    """Compile ``body`` for two integers and ``arguments``. The result emits a call of it."""
    compiled = body.dispatcher.get_compile_result(
        body.get_call_type(typing, (types.int64, types.int64, *arguments), {})
    )

    def call(context: Any, builder: Any, first: Any, second: Any, packed: Any) -> None:
        context.add_linking_libs([compiled.library])
        unpacked = [first, second, *cgutils.unpack_tuple(builder, packed)]
        context.call_internal_no_propagate(builder, compiled.fndesc, compiled.signature, unpacked)

    return call


def _launch(
    builder: Any, address: Any, stop: Any, grain: Any, emit: Callable[..., None], packed: Any
) -> None:
    """Run the code from ``emit(builder, begin, end, packed)`` on the pool at ``address``."""
    pointer = cgutils.voidptr_t
    task_type = ir.FunctionType(ir.VoidType(), [_INT64, _INT64, pointer])
    task = ir.Function(builder.module, task_type, builder.module.get_unique_name("task"))
    task.linkage = "internal"
    inner = ir.IRBuilder(task.append_basic_block())
    emit(inner, *task.args[:2], inner.load(inner.bitcast(task.args[2], packed.type.as_pointer())))
    inner.ret_void()

    state = builder.bitcast(cgutils.alloca_once_value(builder, packed), pointer)
    launcher_type = ir.FunctionType(ir.IntType(32), [_INT64, _INT64, _INT64, task.type, pointer])
    with builder.if_else(cgutils.is_null(builder, address)) as (serial, threaded):
        with serial:
            builder.call(task, [_INT64(0), stop, state])
        with threaded:
            launcher = builder.inttoptr(address, launcher_type.as_pointer())
            builder.call(launcher, [_INT64(0), stop, grain, task, state])
