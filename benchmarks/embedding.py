"""What the PPMI embedding buys over the adjacency's: ``python -m benchmarks.embedding``.

Each embedding feeds a logistic regression on 10% of the labels, and the same half of the nodes
tests as in ``benchmarks.tasks``.
"""

import torch
import torch.nn.functional as F
from scipy.sparse.linalg import eigsh
from torch_geometric.data import Data
from torch_geometric.nn.conv.gcn_conv import gcn_norm
from torch_geometric.utils import to_scipy_sparse_matrix

from benchmarks import graphs, results
from benchmarks.tasks import told_micro_f1
from pyg_dualgcn import ppmi_embedding

GRAPHS = ("BlogCatalog groups", "Wikipedia")
CONTROL = "Eigenvectors of the normalised adjacency"
WIDTHS = (32, 128)
TOP_K, LONG, SPLITS = 512, 10, 10


def eigenvectors(data: Data) -> torch.Tensor:
    """Those of the largest eigenvalues in size, as an SVD would keep."""
    matrix = to_scipy_sparse_matrix(*gcn_norm(data.edge_index), data.num_nodes).tocsr()
    values, vectors = map(torch.from_numpy, eigsh(matrix, max(WIDTHS), v0=matrix.diagonal()))
    return (vectors * values.abs().sqrt())[:, values.abs().argsort(descending=True)]


def long_walks(data: Data) -> dict[str, torch.Tensor]:
    """The exact PPMI of long walks as a dense matrix, cut down by each of three rules."""
    size = data.num_nodes
    loops = torch.arange(size).repeat(2, 1)
    index = torch.cat([data.edge_index, loops], 1)
    weight = 1 / index[0].bincount()[index[0]]
    step = torch.sparse_coo_tensor(
        index, weight, (size, size), check_invariants=True
    ).to_sparse_csr()
    counts = step.to_dense()
    for _ in range(LONG - 1):
        counts.diagonal().add_(1)
        counts = step @ counts
    counts = counts + counts.t()
    sums = counts.sum(1)
    ppmi = (counts * (sums.sum() / sums) / sums[:, None]).log_().clamp_(min=0)

    def factorized(priority: torch.Tensor | None) -> torch.Tensor:
        matrix = ppmi
        if priority is not None:
            kept = torch.zeros_like(ppmi, dtype=torch.bool)
            kept.scatter_(1, priority.topk(TOP_K).indices, True)
            matrix = ppmi * (kept | kept.t())
        torch.manual_seed(0)
        left, strengths, _ = torch.svd_lowrank(matrix, max(WIDTHS) + 10, 4)
        return left * strengths.sqrt()

    return {
        f"{LONG} steps, {TOP_K} largest values": factorized(ppmi),
        f"{LONG} steps, {TOP_K} largest counts × values": factorized(counts * ppmi),
        f"{LONG} steps, every entry": factorized(None),
    }


def score(vectors: torch.Tensor, data: Data) -> float:
    x, y = F.pad(F.normalize(vectors.float()), (0, 1), value=3.0), data.y.float()
    weight = torch.zeros(x.size(1), y.size(1), requires_grad=True)
    optimizer = torch.optim.LBFGS([weight], max_iter=60, line_search_fn="strong_wolfe")
    inputs, targets = x[data.train_mask], y[data.train_mask]

    def loss() -> torch.Tensor:
        optimizer.zero_grad()
        total = F.binary_cross_entropy_with_logits(inputs @ weight, targets, reduction="sum")
        (total := total + weight.square().sum() / 6).backward()
        return total

    optimizer.step(loss)
    return 100 * told_micro_f1(y[data.test_mask], x[data.test_mask] @ weight.detach())


def main() -> None:
    rows = []
    for graph in GRAPHS:
        data = graphs.load(graph)
        embeddings = {
            CONTROL: eigenvectors(data),
            "`walk_length=1`": ppmi_embedding(data.edge_index, walk_length=1),
            "`walk_length=3`": ppmi_embedding(data.edge_index, walk_length=3),
        }
        for model, vectors in (embeddings | long_walks(data)).items():
            for width in WIDTHS:
                for seed in range(SPLITS):
                    test = score(vectors[:, :width], graphs.random_split(data, 0.1, 0, 0.5, seed))
                    row = {"graph": graph, "condition": width, "model": model, "seed": seed}
                    rows.append(row | {"test": round(test, 2)})
    results.write("embedding", rows)


if __name__ == "__main__":
    main()
