"""One interface to a sparse matrix, and its three implementations.

``EdgeMatrix`` is the plain formula. ``TorchMatrix`` and ``KernelMatrix`` give the same results
for constant values, without ever holding one message for each edge.
"""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from pyg_dualgcn._backend.aliases import Array
from pyg_dualgcn._backend.kernels.csr import CSR
from pyg_dualgcn._backend.kernels.dropout import keep_entries
from pyg_dualgcn._backend.kernels.product import column_sums, csr_product
from pyg_dualgcn._backend.ops.backend import (
    as_array,
    compute_dtype,
    has_kernels,
    has_sparse_products,
    is_batched,
    uncompiled,
)
from pyg_dualgcn._backend.ops.derivatives import needs_formula
from pyg_dualgcn._backend.ops.keys import draw_key


class Matrix(ABC):
    shape: tuple[int, int]
    dtype: torch.dtype
    device: torch.device

    @abstractmethod
    def entries(self) -> "EdgeMatrix": ...

    def to_dense(self) -> Tensor:
        entries = self.entries()
        zeros = entries.values.new_zeros(self.shape)
        return zeros.index_put((entries.rows, entries.cols), entries.values, accumulate=True)

    def empty_rows(self) -> Tensor | None:
        """A column that marks the rows of zeros. It may be None if there are none."""
        entries = self.entries()
        sums = entries.values.new_zeros(self.shape[0])
        return sums.index_add(0, entries.rows, entries.values.detach().abs()).unsqueeze(1) == 0

    def matmul(self, x: Tensor, bias: Tensor | None = None, hops: int | None = None) -> Tensor:
        """``M x + bias``, or with ``hops=K`` ``(x + M x + … + Mᴷ x) / (K + 1) + bias``."""
        if hops == 0:
            return x if bias is None else x + bias.to(x.dtype)
        if x.dtype == self.dtype and (bias is None or bias.dtype == self.dtype):
            return self._matmul(x, bias, hops)
        bias = None if bias is None else bias.to(self.dtype)
        return self._matmul(x.to(self.dtype), bias, hops).to(x.dtype)

    @abstractmethod
    def _matmul(self, x: Tensor, bias: Tensor | None, hops: int | None) -> Tensor: ...

    def dropout(self, rate: float) -> "Matrix":
        """The matrix with dropout applied to its stored values."""
        entries = self.entries()
        return entries.with_values(F.dropout(entries.values, rate))


Features: TypeAlias = Tensor | Matrix


def average_hops(step: Callable[[Tensor], Tensor], x: Tensor, hops: int | None) -> Tensor:
    """The mean of ``x, step(x), …`` up to ``hops`` steps, or one step if ``hops`` is None."""
    if hops is None:
        return step(x)
    total = x
    for _ in range(hops):
        total = x + step(total)
    return total / (hops + 1)


class EdgeMatrix(Matrix):
    """Entries in any order. Differentiable in its values, and traceable."""

    def __init__(self, rows: Tensor, cols: Tensor, values: Tensor, shape: tuple[int, int]) -> None:
        self.rows, self.cols, self.values = rows, cols, values
        self.shape, self.dtype, self.device = shape, values.dtype, values.device

    def entries(self) -> "EdgeMatrix":
        return self

    def with_values(self, values: Tensor) -> "EdgeMatrix":
        return EdgeMatrix(self.rows, self.cols, values, self.shape)

    def columns(self, chosen: Tensor) -> Tensor:
        """These columns, which must ascend, as a dense matrix."""
        kept = torch.isin(self.cols, chosen)
        positions = torch.searchsorted(chosen, self.cols[kept])
        shape = (self.shape[0], len(chosen))
        return EdgeMatrix(self.rows[kept], positions, self.values[kept], shape).to_dense()

    def with_columns(self, chosen: Tensor, block: Tensor) -> "EdgeMatrix":
        kept = ~torch.isin(self.cols, chosen)
        rows = torch.arange(len(block), device=self.device).repeat_interleave(len(chosen))
        return EdgeMatrix(
            torch.cat([self.rows[kept], rows]),
            torch.cat([self.cols[kept], chosen.repeat(len(block))]),
            torch.cat([self.values[kept], block.flatten()]),
            self.shape,
        )

    def transpose(self) -> "EdgeMatrix":
        return EdgeMatrix(self.cols, self.rows, self.values, (self.shape[1], self.shape[0]))

    def _step(self, x: Tensor) -> Tensor:
        messages = self.values.unsqueeze(1) * x.index_select(0, self.cols)
        return x.new_zeros(self.shape[0], x.size(1)).index_add(0, self.rows, messages)

    def _matmul(self, x: Tensor, bias: Tensor | None, hops: int | None) -> Tensor:
        out = average_hops(self._step, x, hops)
        return out if bias is None else out + bias


class ScaledRows(Matrix):
    """``factors * matrix``, for a column of factors. It scales products, which are narrower."""

    def __init__(self, matrix: Matrix, factors: Tensor) -> None:
        self.matrix, self.factors = matrix, factors
        self.shape, self.dtype, self.device = matrix.shape, matrix.dtype, matrix.device

    def entries(self) -> EdgeMatrix:
        entries = self.matrix.entries()
        return entries.with_values(entries.values * self.factors[entries.rows, 0])

    def _matmul(self, x: Tensor, bias: Tensor | None, hops: int | None) -> Tensor:
        assert bias is None and hops is None
        return self.matrix.matmul(x) * self.factors


class _ConstantMatrix(Matrix):
    @abstractmethod
    def multiply(self, x: Tensor, bias: Tensor | None, hops: int | None, transpose: bool) -> Tensor:
        """``matmul`` outside autograd, by the matrix or its transpose."""

    @uncompiled
    def empty_rows(self) -> Tensor | None:
        return self._empty_rows

    @cached_property
    def _empty_rows(self) -> Tensor | None:
        with torch.inference_mode(False):  # It must serve a later training step too.
            rows = super().empty_rows()
        return rows if rows is not None and rows.any() else None

    @uncompiled
    def _matmul(self, x: Tensor, bias: Tensor | None, hops: int | None) -> Tensor:
        return _product(x, bias, self, hops, False)


def _product(
    x: Tensor, bias: Tensor | None, matrix: _ConstantMatrix, hops: int | None, transpose: bool
) -> Tensor:
    if is_batched(x):
        entries = matrix.entries()
        return (entries.transpose() if transpose else entries).matmul(x, bias, hops)
    if not torch.is_grad_enabled():
        return matrix.multiply(x, bias, hops, transpose)
    out: Tensor = _Product.apply(x, bias, matrix, hops, transpose)  # type: ignore[no-untyped-call]
    return out


class _Product(torch.autograd.Function):
    """The derivative of a product is the transposed product, to any order."""

    @staticmethod
    def forward(
        ctx: Any,
        x: Tensor,
        bias: Tensor | None,
        matrix: _ConstantMatrix,
        hops: int | None,
        transpose: bool,
    ) -> Tensor:
        ctx.adjoint = (matrix, hops, not transpose)
        return matrix.multiply(x, bias, hops, transpose)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        grad_x = _product(grad, None, *ctx.adjoint) if ctx.needs_input_grad[0] else None
        if not ctx.needs_input_grad[1]:
            grad_bias = None
        elif isinstance(ctx.adjoint[0], KernelMatrix) and not needs_formula(grad):
            grad_bias = torch.from_numpy(column_sums([as_array(grad)]))
        else:
            grad_bias = grad.sum(0)
        return grad_x, grad_bias, None, None, None


class TorchMatrix(_ConstantMatrix):
    """torch's CSR product, for the CPU and CUDA. The transpose is kept, so no step sorts."""

    def __init__(self, entries: EdgeMatrix) -> None:
        self.shape, self.dtype, self.device = entries.shape, entries.dtype, entries.device
        indices = torch.stack([entries.rows, entries.cols])
        merged = torch.sparse_coo_tensor(
            indices, entries.values, self.shape, check_invariants=False
        ).coalesce()
        rows, cols = merged.indices()
        self._values = merged.values()
        self._order = cols.argsort(stable=True)
        self._structure = (
            (_compress(rows, self.shape[0]), cols.contiguous()),
            (_compress(cols[self._order], self.shape[1]), rows[self._order]),
        )
        with warnings.catch_warnings():  # torch announces, once, that its CSR layout is in beta.
            warnings.filterwarnings("ignore", "Sparse CSR")
            self._tensors = {False: self._assemble(False)}

    def entries(self) -> EdgeMatrix:
        indptr, cols = self._structure[0]
        return EdgeMatrix(torch.repeat_interleave(indptr.diff()), cols, self._values, self.shape)

    def _assemble(self, transpose: bool) -> Tensor:
        values = self._values[self._order] if transpose else self._values
        shape = self.shape[::-1] if transpose else self.shape
        return torch.sparse_csr_tensor(
            *self._structure[transpose], values, shape, check_invariants=False
        )

    def multiply(self, x: Tensor, bias: Tensor | None, hops: int | None, transpose: bool) -> Tensor:
        if transpose not in self._tensors:
            self._tensors[transpose] = self._assemble(transpose)
        with torch.autocast(x.device.type, enabled=False):
            out = average_hops(self._tensors[transpose].matmul, x.contiguous(), hops)
        return out if bias is None else out.add_(bias)

    @uncompiled
    def dropout(self, rate: float) -> "TorchMatrix":
        dropped = object.__new__(TorchMatrix)
        vars(dropped).update(vars(self), _values=F.dropout(self._values, rate), _tensors={})
        return dropped


def _compress(sorted_ids: Tensor, size: int) -> Tensor:
    boundaries = torch.arange(size + 1, device=sorted_ids.device)
    return torch.searchsorted(sorted_ids.contiguous(), boundaries)


class KernelMatrix(_ConstantMatrix):
    """The compiled product, for float32 on the CPU."""

    dtype, device = torch.float32, torch.device("cpu")

    def __init__(self, csr: CSR) -> None:
        self.csr = csr
        self.shape = (csr.num_rows, csr.num_cols)

    def entries(self) -> EdgeMatrix:
        return as_entries(self.csr)

    @cached_property
    def transposed(self) -> CSR:
        transposed = self.csr.transpose()
        is_symmetric = self.shape[0] == self.shape[1] and all(
            np.array_equal(*pair) for pair in zip(transposed[:3], self.csr[:3], strict=True)
        )
        return self.csr if is_symmetric else transposed

    @cached_property
    def transposed_with_positions(self) -> tuple[CSR, Any]:
        """The transpose, and where each of its entries stands in the matrix."""
        # Transposing moves the values without reading them, so their bits can carry integers.
        numbers = np.arange(len(self.csr.values), dtype=np.int32).view(np.float32)
        moved = self.csr._replace(values=numbers).transpose()
        positions = moved.values.view(np.int32)
        return moved._replace(values=self.csr.values[positions]), np.pad(positions, (0, 63))

    def multiply(self, x: Tensor, bias: Tensor | None, hops: int | None, transpose: bool) -> Tensor:
        shift = None if bias is None else as_array(bias)
        return torch.from_numpy(self.product(as_array(x), transpose, bias=shift, hops=hops))

    def product(self, x: Array, transpose: bool, **options: Any) -> Array:
        return csr_product(self.transposed if transpose else self.csr, x, **options)

    @uncompiled
    def dropout(self, rate: float) -> "KernelMatrix":
        return DroppedMatrix(self, rate, draw_key())


class DroppedMatrix(KernelMatrix):
    """Shares the whole matrix's arrays. Each product draws the mask again, a bit an entry."""

    def __init__(self, whole: KernelMatrix, rate: float, key: int) -> None:
        super().__init__(whole.csr)
        self._whole, self._mask = whole, (len(whole.csr.values), rate, key)

    def entries(self) -> EdgeMatrix:
        bits, gain = keep_entries(*self._mask)
        kept = np.unpackbits(bits.view(np.uint8), count=len(self.csr.values), bitorder="little")
        return as_entries(self.csr._replace(values=self.csr.values * kept * np.float32(gain)))

    def product(self, x: Array, transpose: bool, **options: Any) -> Array:
        if not transpose:
            return csr_product(self.csr, x, kept=keep_entries(*self._mask), **options)
        matrix, positions = self._whole.transposed_with_positions
        return csr_product(matrix, x, kept=keep_entries(*self._mask, positions), **options)


def as_entries(
    csr: CSR, device: torch.device | None = None, dtype: torch.dtype | None = None
) -> EdgeMatrix:
    rows, cols = torch.from_numpy(csr.coordinates()).to(device)
    values = torch.from_numpy(csr.values).to(device, dtype)
    return EdgeMatrix(rows, cols, values, (csr.num_rows, csr.num_cols))


def from_csr(csr: CSR, device: torch.device, dtype: torch.dtype) -> Matrix:
    dtype = compute_dtype(dtype)
    if has_kernels(device, dtype):
        return KernelMatrix(csr)
    return from_constant_entries(as_entries(csr, device, dtype))


def from_constant_entries(entries: EdgeMatrix) -> Matrix:
    """The quickest form that torch's own operations offer on the entries' device."""
    return TorchMatrix(entries) if has_sparse_products(entries.device) else entries
