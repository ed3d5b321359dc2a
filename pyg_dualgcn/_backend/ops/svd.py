"""torch's randomised SVD of a sparse matrix, with the products done by the kernels."""

import warnings
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from pyg_dualgcn._backend.kernels.csr import CSR
from pyg_dualgcn._backend.ops.backend import has_kernels
from pyg_dualgcn._backend.ops.matrix import KernelMatrix


def low_rank(matrix: CSR, rank: int, iterations: int, seed: int) -> tuple[Tensor, Tensor]:
    """The first left singular vectors, and their singular values."""
    indptr, indices, values = map(torch.from_numpy, matrix[:3])
    shape = (matrix.num_rows, matrix.num_cols)
    products = _Products(matrix) if has_kernels(values.device, values.dtype) else nullcontext()
    with warnings.catch_warnings(), torch.random.fork_rng([]):
        warnings.filterwarnings("ignore", "Sparse CSR")
        torch.default_generator.manual_seed(seed)
        sparse = torch.sparse_csr_tensor(
            indptr.int(), indices, values, shape, check_invariants=False
        )
        with products:
            return torch.svd_lowrank(sparse, rank, iterations)[:2]


class _Products(TorchFunctionMode):
    """torch sorts the matrix again for each product with its transpose, which shows as CSC."""

    def __init__(self, matrix: CSR) -> None:
        super().__init__()
        self.matrix = KernelMatrix(matrix)

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if func is torch.matmul:
            left, right = args
            if left.layout != torch.strided:
                return self.matrix.multiply(right, None, None, left.layout == torch.sparse_csc)
            if right.layout != torch.strided:
                return self.matrix.multiply(left.T, None, None, right.layout == torch.sparse_csr).T
        return func(*args, **(kwargs or {}))
