"""Node features: checked once, and kept as a sparse matrix where most of them are zero."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any, TypeAlias

import numpy as np
import torch
from torch import Tensor
from torch_geometric.typing import SparseTensor

from pyg_dualgcn._backend.kernels.csr import CSR, from_entries
from pyg_dualgcn._backend.kernels.internals import COMPILES
from pyg_dualgcn._backend.kernels.sparsify import sparsify
from pyg_dualgcn._backend.ops.backend import (
    as_array,
    compute_dtype,
    has_kernels,
    has_sparse_products,
    is_compiled,
    is_traced,
    uncompiled,
)
from pyg_dualgcn._backend.ops.cache import TensorCache
from pyg_dualgcn._backend.ops.edges import sparse_entries
from pyg_dualgcn._backend.ops.faults import first_true
from pyg_dualgcn._backend.ops.matrix import (
    EdgeMatrix,
    Features,
    KernelMatrix,
    from_constant_entries,
)

Rescale: TypeAlias = Callable[[Tensor | EdgeMatrix], Tensor | EdgeMatrix]

_MAX_DENSITY = 0.2  # Above this, a dense product is as fast.
_MIN_SIZE = 2**15  # Below this, so is any product.
_MIN_WIDTH = 128
_MAX_DENSE_SIZE = 2**28


def check_features(x: Any, dims: int | None = 2) -> Tensor:
    """Check the type and shape, which costs nothing."""
    if isinstance(x, torch.fx.Proxy):
        raise TypeError(
            "to_hetero and torch.fx cannot trace DualGCN. Give HeteroData to fit, turn it into "
            "Data with SummarizePaths(target), or use to_hetero on your own model of GCNConv layers"
        )
    if isinstance(x, SparseTensor):
        x = x.to_torch_sparse_coo_tensor()
    if not isinstance(x, Tensor):
        raise TypeError(
            f"'x' must be one Tensor of node features (got {type(x).__name__}). For several node "
            f"types, use fit, SummarizePaths(target), or GCNConv in a HeteroConv"
        )
    if not x.is_floating_point():
        raise TypeError(f"'x' must hold floating-point numbers (got {x.dtype}). Use x.float()")
    if x.dim() < 2 or (dims is not None and x.dim() != dims):
        raise ValueError(f"'x' must have shape [num_nodes, num_features] (got {list(x.shape)})")
    return x


def one_hot(num_nodes: int, device: torch.device, dtype: torch.dtype) -> Tensor:
    nodes = torch.arange(num_nodes, device=device)
    ones = torch.ones(num_nodes, device=device, dtype=dtype)
    shape = (num_nodes, num_nodes)
    return torch.sparse_coo_tensor(
        nodes.repeat(2, 1), ones, shape, check_invariants=False
    ).coalesce()


def prepare_features(
    x: Tensor,
    cache: TensorCache,
    rescale: Rescale | None = None,
    tag: Hashable = None,
    state: Sequence[Tensor] = (),
) -> Features:
    """``rescale(x)`` in its fastest form. ``tag`` and ``state`` must determine ``rescale``."""
    if is_traced() and x.layout == torch.strided:
        if is_compiled():
            x = x if x.requires_grad else x + _check_compiled(x)
        return x if rescale is None else rescale(x)
    return _prepare_uncompiled(x, cache, rescale, tag, state)


@uncompiled
def _prepare_uncompiled(
    x: Tensor, cache: TensorCache, rescale: Rescale | None, tag: Hashable, state: Sequence[Tensor]
) -> Features:
    if x.requires_grad or is_traced():
        if x.layout == torch.strided and x.is_leaf:
            cache.get("finite", [x], lambda: check_finite(x))
        plain = x if x.layout == torch.strided else checked_entries(x)
        return plain if rescale is None else rescale(plain)

    compiled = has_kernels(x.device, compute_dtype(x.dtype))

    def build() -> Features | None:
        features = _compact(x, compiled)
        if rescale is not None:
            features = rescale(features if isinstance(features, Tensor) else features.entries())
        if isinstance(features, EdgeMatrix):
            if compiled:
                return KernelMatrix(as_csr(features))
            return from_constant_entries(_copied(features))
        return None if features is x else features

    prepared = cache.get(("features", tag, compiled), [x, *state], build)
    return x if prepared is None else prepared


def as_tensor(x: Features) -> Tensor:
    """For code other than ours. It is dense unless that would take gigabytes."""
    if isinstance(x, Tensor):
        return x
    if x.shape[0] * x.shape[1] <= _MAX_DENSE_SIZE:
        return x.to_dense()
    entries = x.entries()
    indices = torch.stack([entries.rows, entries.cols])
    return torch.sparse_coo_tensor(indices, entries.values, x.shape, check_invariants=False)


def as_csr(entries: EdgeMatrix) -> CSR:
    parts = (entries.rows, entries.cols, entries.values.float())
    rows, cols, values = map(as_array, parts)
    return from_entries(rows, cols, values, entries.shape)


def sparse_rows(x: Tensor) -> CSR | None:
    """``x`` on the host, if it is sparse in layout or in content."""
    compact = _compact(x, x.is_cpu and COMPILES)
    if isinstance(compact, KernelMatrix):
        return compact.csr
    return as_csr(compact) if isinstance(compact, EdgeMatrix) else None


def check_finite(x: Tensor) -> None:
    if x.detach().sum().isfinite():
        return
    position = first_true(~x.detach().isfinite())
    if position is not None:  # Otherwise the sum only overflowed.
        raise _not_finite(position, x[tuple(position)].item())


def _not_finite(position: list[int], value: float) -> ValueError:
    return ValueError(
        f"'x' must be finite, but x{position} is {value}. Fill in missing values, for example "
        f"with x.nan_to_num()"
    )


def checked_entries(x: Tensor) -> EdgeMatrix:
    rows, cols, values = sparse_entries(x, "x")
    if (position := first_true(~values.isfinite())) is not None:
        (entry,) = position
        raise _not_finite([int(rows[entry]), int(cols[entry])], values[entry].item())
    return EdgeMatrix(rows, cols, values.to(compute_dtype(x.dtype)), (x.size(0), x.size(1)))


def _copied(entries: EdgeMatrix) -> EdgeMatrix:
    """A view of a sparse tensor's values would keep that tensor alive in the cache."""
    return entries.with_values(entries.values.clone())


def _compact(x: Tensor, compiled: bool) -> Tensor | EdgeMatrix | KernelMatrix:
    if x.layout != torch.strided:
        return checked_entries(x)
    is_large = x.dim() == 2 and x.size(1) >= _MIN_WIDTH and x.numel() >= _MIN_SIZE
    if is_large and has_sparse_products(x.device):
        if compiled and x.dtype == torch.float32:
            csr = sparsify(as_array(x), _MAX_DENSITY)
            if csr is not None and np.isfinite(csr.values).all():
                return KernelMatrix(csr)
        elif x.count_nonzero() <= _MAX_DENSITY * x.numel():
            return checked_entries(x.to_sparse())
    check_finite(x)
    return x


@torch.library.custom_op("pyg_dualgcn::check_features", mutates_args=())
def _check_compiled(x: Tensor) -> Tensor:
    TensorCache(training=not x.is_cpu).get("finite", [x], lambda: check_finite(x))
    return x.new_zeros(())


_check_compiled.register_fake(lambda x: x.new_zeros(()))
