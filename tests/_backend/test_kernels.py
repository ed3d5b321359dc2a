from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader

from pyg_dualgcn import DualGCN, PPMITransform, dual_loss
from pyg_dualgcn._backend.kernels.fingerprint import fingerprint
from pyg_dualgcn._backend.kernels.product import column_sums, transposed
from pyg_dualgcn._backend.ops.cache import TensorCache
from pyg_dualgcn._backend.ops.dropout import dropout
from pyg_dualgcn._backend.ops.features import as_csr, prepare_features
from pyg_dualgcn._backend.ops.matrix import EdgeMatrix, KernelMatrix, TorchMatrix
from tests.graphs import close, hop_mean, planted, python, random_edges


def matrices(nodes=700, edges=9000):
    index, weight = random_edges(nodes, edges)
    entries = EdgeMatrix(index[0], index[1], weight / 10, (nodes, nodes))
    return entries, TorchMatrix(entries), KernelMatrix(as_csr(entries))


@pytest.mark.parametrize("width", [*range(1, 10), 15, 16, 17, 31, 32, 33, 63, 64, 65, 100, 256])
def test_product_and_its_gradient_at_every_width(width):
    forms = matrices()
    x, bias = torch.randn(700, width, requires_grad=True), torch.randn(width, requires_grad=True)
    grad = torch.randn(700, width)
    expected = forms[0].to_dense() @ x + bias
    expected_grads = torch.autograd.grad(expected, (x, bias), grad)
    for matrix in forms:
        out = matrix.matmul(x, bias)
        close(out, expected)
        close(torch.autograd.grad(out, (x, bias), grad), expected_grads)


@pytest.mark.parametrize("hops", [0, 1, 2, 5])
def test_hops_are_averaged(hops):
    forms, x, bias = matrices(50, 300), torch.randn(50, 7), torch.randn(7)
    for matrix in forms:
        close(matrix.matmul(x, bias, hops), hop_mean(forms[0].to_dense(), hops) @ x + bias)


def test_dropped_matrix_has_one_mask_forwards_and_backwards():
    for matrix in matrices(60, 2000):
        dropped = matrix.dropout(0.3)
        values, whole = dropped.to_dense(), matrix.to_dense()
        close(values, whole * (values != 0) / 0.7)
        assert (values != 0).sum() / (whole != 0).sum() == pytest.approx(0.7, abs=0.05)
        x, grad = torch.randn(60, 5, requires_grad=True), torch.randn(60, 5)
        close(torch.autograd.grad(dropped.matmul(x), x, grad)[0], values.t() @ grad)


@pytest.mark.parametrize("rate", [0.1, 0.5, 0.9])
def test_dropout_is_fair_independent_and_seeded(rate):
    x = torch.ones(2000, 64, requires_grad=True)
    torch.manual_seed(1)
    first, second = dropout(x, rate), dropout(x, rate)
    kept = (first != 0).float()
    assert kept.mean() == pytest.approx(1 - rate, abs=0.01)
    for other in (second != 0, kept.roll(1, 0), kept.roll(1, 1)):
        assert abs(np.corrcoef(kept.ravel(), other.ravel())[0, 1]) < 0.02
    close(torch.autograd.grad(first.sum(), x)[0], kept / (1 - rate))
    torch.manual_seed(1)
    assert torch.equal(dropout(x, rate), first)


@pytest.mark.parametrize("width", [128, 191, 300])
def test_mostly_zero_features_become_sparse(width):
    x = torch.randn(300, width) * (torch.rand(300, width) < 0.05)
    prepared = prepare_features(x, TensorCache())
    assert isinstance(prepared, KernelMatrix)
    assert torch.equal(prepared.to_dense(), x)


def gradients(data):
    torch.manual_seed(0)
    model = DualGCN(data.num_features, 32, 3)
    dual_loss(model(data), data.y, data.train_mask, 1.0).backward()
    return [parameter.grad for parameter in model.parameters()]


def test_thread_count_changes_nothing(set_threads):
    data = PPMITransform()(planted(3000, features=200, sparse=True))
    set_threads(1)
    expected = gradients(data)
    set_threads(3)
    close(gradients(data), expected, 1e-5)


def test_two_threads_at_once():
    matrix, inputs = matrices()[2], [torch.randn(700, 32) for _ in range(40)]
    with ThreadPoolExecutor(2) as pool:
        close(list(pool.map(matrix.matmul, inputs)), [matrix.matmul(x) for x in inputs], 0)


def test_forked_workers_after_the_parent_used_its_threads():
    data = planted(3000, features=200, sparse=True)
    model = DualGCN(200, 32, 3).eval().requires_grad_(False)

    def run(_):
        return model(PPMITransform()(data)).ppmi

    expected = run(None)
    loader = DataLoader(
        range(2), num_workers=2, collate_fn=run, timeout=120, multiprocessing_context="fork"
    )
    close(list(loader), [expected] * 2)


def test_plainest_cpu_and_no_writable_cache():
    script = """
import numba.core.caching, torch

def refuse(self):
    raise PermissionError

for locator in vars(numba.core.caching).values():
    if hasattr(locator, "ensure_cache_path"):
        locator.ensure_cache_path = refuse

from pyg_dualgcn._backend.kernels import product
from tests._backend.test_kernels import close, matrices
assert isinstance(product._add_rows._cache, numba.core.caching.NullCache)
plain, _, compiled = matrices()
for width in (3, 7, 100):
    x = torch.randn(700, width)
    close(compiled.matmul(x), plain.matmul(x))
"""
    python("-c", script, NUMBA_CPU_NAME="generic")


@pytest.mark.parametrize("shape", [(1, 1), (7, 300), (8, 8), (9, 15), (32, 3703), (1433, 17)])
def test_transposes_and_column_sums(shape, set_threads):
    set_threads(3)
    x = torch.randn(shape)
    assert np.array_equal(transposed(x.numpy()), x.t())
    close(torch.from_numpy(column_sums([x.numpy()] * 2)), 2 * x.sum(0), 1e-3)


def test_a_fingerprint_changes_with_any_bit_or_swap_and_not_with_threads(set_threads):
    random = np.random.default_rng(0)
    words = random.permutation(30_000).astype(np.uint64)
    set_threads(1)
    seen = {fingerprint(words)}
    set_threads(3)
    assert fingerprint(words) in seen
    for turn in range(300):
        one, other = random.choice(len(words), 2, replace=False)
        if turn % 2:
            words[[one, other]] = words[[other, one]]
        else:
            words[one] ^= np.uint64(1 << turn // 2 % 64)
        seen.add(fingerprint(words))
    assert len(seen) == 301
