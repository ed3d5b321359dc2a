"""The search behind ``knn=``."""

import numpy as np
import pytest
import torch

from pyg_dualgcn.io.graph import knn as neighbors
from pyg_dualgcn.io.graph.knn import NeighborIndex


def rows(kind):
    random = np.random.default_rng(0)
    if kind == "dense":
        return torch.tensor(random.normal(size=(900, 6)) @ random.normal(size=(6, 16))).float()
    if kind == "copies":
        return torch.tensor(random.random((900, 8)) < 0.1).float()
    topics = (random.random((30, 300)) < 0.1)[np.arange(900) % 30]
    return torch.tensor(topics * random.random(topics.shape)).float().to_sparse()


@pytest.mark.parametrize("kind", ["dense", "sparse", "copies"])
def test_the_index_finds_nearly_all_true_neighbours(kind, monkeypatch):
    monkeypatch.setattr(neighbors, "_EXACT_ROWS", 500)
    x = rows(kind)
    index, exact = NeighborIndex(x, 5), NeighborIndex(x, 5, exact=True)
    assert exact.effort is None and (index.effort or kind == "copies")
    pairs = index.pairs()
    assert (pairs[:, 0] != pairs[:, 1]).all()
    assert np.array_equal(pairs, NeighborIndex(x, 5).pairs())
    found, true = (
        exact._distances(exact.points, each[:, 0].reshape(-1, 5)) for each in (pairs, exact.pairs())
    )
    assert (found <= true.max(1, keepdims=True) + 1e-6).mean() >= 0.95
    for search in (index, exact) if kind != "copies" else ():
        assert search.query(x.index_select(0, torch.tensor([7])))[0, 0] == 7
