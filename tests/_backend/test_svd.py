from unittest.mock import patch

import numpy as np
import pytest
import torch

from pyg_dualgcn import portable
from pyg_dualgcn._backend.kernels.csr import CSR
from pyg_dualgcn._backend.ops.matrix import KernelMatrix
from pyg_dualgcn._backend.ops.svd import low_rank


def as_csr(dense):
    sparse = dense.to_sparse_csr()
    indices = sparse.col_indices().numpy().astype(np.int32)
    return CSR(sparse.crow_indices().numpy(), indices, sparse.values().numpy(), dense.size(1))


@pytest.mark.filterwarnings("ignore:Sparse CSR")
@pytest.mark.parametrize("shape", [(60, 60), (80, 40), (40, 80)])
def test_the_kernels_give_torchs_factors(shape):
    generator = torch.Generator().manual_seed(0)
    dense = torch.rand(shape, generator=generator)
    matrix = as_csr(dense * (dense > 0.7))
    with patch.object(
        KernelMatrix, "product", autospec=True, side_effect=KernelMatrix.product
    ) as f:
        left, strengths = low_rank(matrix, 8, 2, seed=1)
        with portable():
            plain_left, plain_strengths = low_rank(matrix, 8, 2, seed=1)
    assert f.call_count == 6  # All of the first call's products, and none of the second's.
    torch.testing.assert_close(strengths, plain_strengths, rtol=1e-4, atol=0)
    torch.testing.assert_close(left @ left.T, plain_left @ plain_left.T, rtol=0, atol=1e-4)
