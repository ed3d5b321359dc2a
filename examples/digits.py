"""Label 1,797 handwritten digits from 3 labels a class, with no download.

The data is scikit-learn's copy of Alpaydin and Kaynak's optical digits. Each image is joined to
its ten nearest neighbours.
"""

import torch
from sklearn.datasets import load_digits
from sklearn.neighbors import kneighbors_graph
from torch_geometric.data import Data
from torch_geometric.utils import from_scipy_sparse_matrix, to_undirected

from pyg_dualgcn import fit


def digits_graph(seed: int = 0) -> Data:
    images, labels = load_digits(return_X_y=True)
    edge_index, _ = from_scipy_sparse_matrix(kneighbors_graph(images, 10))
    data = Data(torch.tensor(images).float(), to_undirected(edge_index), y=torch.tensor(labels))
    order = torch.randperm(data.num_nodes, generator=torch.Generator().manual_seed(seed))
    data.train_mask = torch.zeros(data.num_nodes, dtype=torch.bool)
    for digit in range(10):
        data.train_mask[order[data.y[order] == digit][:3]] = True
    data.test_mask = ~data.train_mask
    return data


def main(seeds: int = 3) -> dict[str, float]:
    graphs, means = [digits_graph(seed) for seed in range(seeds)], {}
    print(f"Test accuracy on the digits, 3 labels a class, {seeds} draws:")
    for recipe, title in {"gcn": "GCN", "dualgcn": "DualGCN", "tuned": "DualGCN, tuned"}.items():
        scores = torch.tensor([fit(data, recipe).test_accuracy for data in graphs])
        means[recipe] = float(scores.mean())
        print(f"  {title:16}{scores.mean():.1%} ± {scores.std():.1%}")
    return means


if __name__ == "__main__":
    main()
