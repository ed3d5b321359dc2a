"""Choosing between compiled kernels and plain torch operations."""

import contextlib
import contextvars
from collections.abc import Iterator
from typing import cast

import torch
from torch import Tensor
from torch.utils import dlpack

from pyg_dualgcn._backend.aliases import Array, Function
from pyg_dualgcn._backend.kernels.internals import COMPILES

_portable = contextvars.ContextVar("portable", default=not COMPILES)
_SPARSE_DEVICES = ("cpu", "cuda")


@contextlib.contextmanager
def portable() -> Iterator[None]:
    """Within this context, layers and losses use torch operations alone, as they do on a GPU."""
    token = _portable.set(True)
    try:
        yield
    finally:
        _portable.reset(token)


def is_portable() -> bool:
    return _portable.get()


def is_traced() -> bool:
    """Whether a compiler or a function transform must see every operation."""
    return bool(
        torch.compiler.is_compiling()
        or torch._C._are_functorch_transforms_active()
        or torch._C._get_tracing_state()
        or torch.autograd.forward_ad._current_level >= 0
    )


def is_batched(tensor: Tensor) -> bool:
    """Whether ``tensor`` stands for many, as in ``jacobian(vectorize=True)``. It then has no
    memory that a kernel could read."""
    return bool(
        torch._C._functorch.is_legacy_batchedtensor(tensor)
        or torch._C._are_functorch_transforms_active()
    )


def is_transformed() -> bool:
    """Whether values are out of reach, so that no check can read them."""
    return bool(torch.compiler.is_compiling() or torch._C._are_functorch_transforms_active())


def is_compiled() -> bool:
    """Under ``torch.compile`` but not ``torch.export``, whose programs hold standard operators."""
    # Inside torch 2.7's compiler, is_exporting() is always true. The flag behind it is right.
    return torch.compiler.is_compiling() and not getattr(
        torch.compiler, "_is_exporting_flag", False
    )


def has_kernels(device: torch.device, dtype: torch.dtype) -> bool:
    return (
        not is_traced() and dtype == torch.float32 and device.type == "cpu" and not _portable.get()
    )


def has_sparse_products(device: torch.device) -> bool:
    """Whether torch's CSR tensors can be relied on. MPS, for one, has none."""
    return device.type in _SPARSE_DEVICES


def widest_float(device: torch.device) -> torch.dtype:
    """MPS has no float64, and neither have some other devices."""
    return torch.float64 if device.type in ("cpu", "cuda") else torch.float32


def compute_dtype(dtype: torch.dtype) -> torch.dtype:
    """Sparse sums run in float32 at least: half precision would lose a hub's small terms."""
    return torch.float64 if dtype == torch.float64 else torch.float32


def uncompiled(function: Function) -> Function:
    """Keep ``torch.compile`` out of a function that handles raw memory."""
    return cast(Function, torch.compiler.disable(function))


def as_array(tensor: Tensor) -> Array:
    """A contiguous view, or a copy if there is none. Keep a view no longer than the call."""
    if not (tensor.is_cpu and tensor.is_contiguous()):  # Asking is cheaper than the calls.
        return tensor.contiguous().numpy(force=True)
    if tensor.requires_grad:
        return tensor.detach().numpy()
    if tensor.untyped_storage().resizable():
        # numpy() forbids resize_() for good, so it gets an alias that has a storage of its own.
        return dlpack.from_dlpack(dlpack.to_dlpack(tensor)).numpy()  # type: ignore[attr-defined]
    return tensor.numpy()
