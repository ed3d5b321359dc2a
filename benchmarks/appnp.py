"""APPNP (Gasteiger et al., 2019) from PyG, the strongest simple peer where labels are few."""

import functools
import itertools

import torch
import torch.nn.functional as F
from torch_geometric.data import Data
from torch_geometric.nn import APPNP
from torch_geometric.nn.conv.gcn_conv import gcn_norm
from torch_geometric.utils import to_torch_csr_tensor, to_undirected

from benchmarks import graphs

EPOCHS, HIDDEN, DROPOUT = 200, 64, 0.5
# The teleport probability, the norm of a feature row, and the L2 penalty.
GRID = list(itertools.product((0.05, 0.1, 0.2), (1, 2), (5e-4, 5e-3)))
ONE_HOT_GRID = list(itertools.product((0.05, 0.2), (1,), (0.0, 5e-6, 5e-5)))


def run(data: Data, seed: int, alpha: float, norm: int, decay: float) -> tuple[float | None, float]:
    """The validation and test accuracy, at the best validation epoch or else the last."""
    torch.manual_seed(seed)
    size, val = data.num_nodes, data.get("val_mask")
    x = torch.eye(size) if data.x is None else F.normalize(data.x, norm)
    x = x.to_sparse_csr()
    index, weight = gcn_norm(to_undirected(data.edge_index), None, size)
    graph, propagate = to_torch_csr_tensor(index, weight, size), APPNP(10, alpha, normalize=False)
    first = torch.nn.Embedding(x.size(1), HIDDEN)
    last = torch.nn.Linear(HIDDEN, int(data.y.max()) + 1)
    torch.nn.init.xavier_uniform_(first.weight)
    groups = [{"params": first.parameters(), "weight_decay": decay}, {"params": last.parameters()}]
    optimizer = torch.optim.Adam(groups, 0.01, fused=True)

    def outputs(training: bool) -> torch.Tensor:
        values, starts = F.dropout(x.values(), DROPOUT, training), x.crow_indices()[:-1]
        h = F.embedding_bag(
            x.col_indices(), first.weight, starts, mode="sum", per_sample_weights=values
        )
        return propagate(last(F.dropout(h.relu(), DROPOUT, training)), graph)

    best = (-1.0, 0.0)
    for epoch in range(1, EPOCHS + 1):
        optimizer.zero_grad()
        F.cross_entropy(outputs(True)[data.train_mask], data.y[data.train_mask]).backward()
        optimizer.step()
        if epoch % 5 == 0:
            with torch.no_grad():
                hits = (outputs(False).argmax(1) == data.y).float()
            scores = (
                0.0 if val is None else float(hits[val].mean()),
                float(hits[data.test_mask].mean()),
            )
            best = scores if scores[0] >= best[0] else best
    return None if val is None else best[0], best[1]


@functools.cache
def tuned_settings(graph: str) -> tuple[float, int, float]:
    """By validation accuracy on the graph's first standard split."""
    data = graphs.standard_split(graph, 0)
    grid = ONE_HOT_GRID if data.x is None else GRID
    return max(grid, key=lambda settings: run(data, 1000, *settings)[0])


def train(graph: str, data: Data, seed: int) -> tuple[float | None, float]:
    return run(data, seed, *tuned_settings(graph))
