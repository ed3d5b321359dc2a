"""What only larger graphs reach: hashed slots, long rows, and the mirror's parts."""

import numpy as np
import pytest
import scipy.sparse as sparse
import torch
from torch_geometric.utils import to_scipy_sparse_matrix

from pyg_dualgcn import compute_ppmi
from pyg_dualgcn._backend.kernels.ppmi.mirror import Rows, mirror
from pyg_dualgcn.transforms.ppmi import build
from tests.graphs import close, python, random_edges

NODES = 5000


def hub_graph(seed=0):
    """Most rows meet so few nodes that they hash them. Those near the hub meet hundreds."""
    index, weight = random_edges(NODES, 2 * NODES, seed)
    spokes = torch.stack([torch.zeros(400, dtype=torch.long), torch.arange(400) * 12 + 1])
    return torch.cat([index, spokes], 1), torch.cat([weight, torch.linspace(0.5, 1.5, 400)])


def by_matrix_powers(index, weight, shift=1.0):
    graph = sparse.csr_array(to_scipy_sparse_matrix(index, weight.double(), NODES))
    graph = graph.maximum(graph.T)
    graph += sparse.diags_array((graph.diagonal() == 0) * 1.0)
    step = sparse.diags_array(1 / graph.sum(1)) @ graph
    counts = sparse.diags_array(1 + step.sum(0)) @ step + step @ step
    counts = (counts + counts.T).tocoo()
    sums = counts.sum(1)
    ratios = counts.data * sums.sum() / (sums[counts.row] * sums[counts.col] * shift)
    counts.data = np.log(ratios).clip(0)
    return counts.tocsr()


def built(index, weight, **options):
    index, weight = compute_ppmi(index, weight, NODES, **options)
    assert ((index[0] * NODES + index[1]).diff() > 0).all()
    return sparse.csr_array(to_scipy_sparse_matrix(index, weight, NODES))


@pytest.mark.parametrize("threads", [1, 3])
def test_rows_of_any_length_equal_matrix_powers(threads, set_threads):
    set_threads(threads)
    expected = by_matrix_powers(*hub_graph(), shift=0.1)
    assert (expected > 0).sum(1).max() > 400
    assert abs(built(*hub_graph(), top_k=None, shift=0.1) - expected).max() < 1e-5


@pytest.mark.parametrize("top_k", [1, 16, 17, 33, 256, 257, 300])
def test_each_row_keeps_its_largest_values(top_k):
    full = by_matrix_powers(*hub_graph(), shift=0.1)
    kept = built(*hub_graph(), top_k=top_k, shift=0.1, row_budget=None)
    assert kept.nnz <= 2 * np.minimum((full > 0).sum(1), top_k).sum()
    for row in range(0, NODES, 7):
        largest = [np.sort(m.data[m.indptr[row] : m.indptr[row + 1]])[::-1] for m in (kept, full)]
        close(largest[0][:top_k].astype(float), largest[1][largest[1] > 0][:top_k], 1e-5)


@pytest.mark.parametrize("scale", [1e-30, 1e30])
def test_the_scale_of_weights_does_not_matter(scale):
    index, weight = hub_graph()
    scaled, plain = (built(index, weight * s, top_k=None, self_loops=False) for s in (scale, 1))
    assert abs(scaled - plain).max() < 1e-5


@pytest.mark.parametrize("num_walks", [None, 5])
def test_cells_are_cleared_before_their_numbers_overflow(num_walks, monkeypatch):
    expected = compute_ppmi(*hub_graph(), num_walks=num_walks)

    def nearly_spent(*arguments, new_job=build.new_job):
        job = new_job(*arguments)
        job.bases[:] = 2**31 - 20_000
        return job

    monkeypatch.setattr(build, "new_job", nearly_spent)
    close(compute_ppmi(*hub_graph(), num_walks=num_walks), expected, 0)


@pytest.mark.parametrize("threads", [1, 3, 11])
@pytest.mark.parametrize("size", [1, 5, 1500])
def test_mirror_is_the_maximum_with_the_transpose(size, threads, set_threads):
    set_threads(threads)
    random = np.random.default_rng(size)
    matrix = (random.random((size, size), np.float32) - np.float32(1 - 0.9 / size**0.5)).clip(0)
    own = sparse.csr_array(matrix)
    indptr, entries = own.indptr.astype(int), own.indices.astype(int) << 32 | own.data.view("i4")
    both = mirror(Rows(indptr[:-1], indptr[1:], entries))
    expected = sparse.csr_array(np.maximum(matrix, matrix.T))
    assert all(map(np.array_equal, both[:3], (expected.indptr, expected.indices, expected.data)))


def test_plainest_cpu_builds_the_same_graph(tmp_path):
    script = """
import sys, torch
from tests.transforms.ppmi.test_rows import compute_ppmi, hub_graph
torch.save(compute_ppmi(*hub_graph(), top_k=8, row_budget=128), sys.argv[1])
"""
    python("-c", script, tmp_path / "ppmi.pt", NUMBA_CPU_NAME="generic")
    expected = compute_ppmi(*hub_graph(), top_k=8, row_budget=128)
    close(torch.load(tmp_path / "ppmi.pt"), expected, 1e-5)
