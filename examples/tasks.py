"""A rare class, several labels, an amount and many graphs, on made-up networks of shops."""

import torch
from torch_geometric.data import Data
from torch_geometric.utils import scatter, to_undirected

from pyg_dualgcn import Recipe, fit, predict

# Leave it out, and `fit` also searches among deeper and other models.
QUICK = Recipe(residual=True, num_layers=3, second_graph=None, epochs=200)


def shops(size: int) -> tuple[Data, torch.Tensor]:
    """Shops with four measurements, and the mean measurements of each one's partners."""
    edge_index = to_undirected(torch.randint(size, (2, 3 * size)), num_nodes=size)
    x = torch.randn(size, 4)
    return Data(x, edge_index), scatter(x[edge_index[0]], edge_index[1], 0, size, "mean")


def rare_class() -> float:
    data, partners = shops(6000)
    data.y = (data.x[:, 0] - 2 * partners[:, 0] > 2.5).long()
    result = fit(data, QUICK)  # With so few positives, the metric is average precision.
    print(f"Fraud: {int(result.predictions.sum())} flagged, {int(data.y.sum())} true")
    return result.test_scores[result.metric]


def several_labels() -> float:
    data, partners = shops(800)
    data.y = (data.x + 2 * partners > 1).float()
    data.y[::3, 0] = torch.nan  # One label is unknown for a third of the shops.
    result = fit(data, QUICK, metric="micro_f1")
    print(f"Labels of the first shop: {result.predictions[0].tolist()}")
    return result.test_scores["micro_f1"]


def amount() -> float:
    data, partners = shops(800)
    data.y = 50_000 + 4_000 * data.x[:, 1] + 9_000 * partners[:, 2]
    result = fit(data, QUICK, task="regression", refit=True)
    print(f"Revenue: off by about {result.test_scores['rmse']:,.0f}")
    return result.test_scores["r2"]


def many_graphs() -> float:
    towns = []
    for _ in range(11):
        data, partners = shops(100)
        data.y = partners[:, :3].argmax(1)
        towns.append(data)
    *known, new = towns
    result = fit(known, QUICK, val_graphs=[8], test_graphs=[9])
    return float((predict(result, new, output="predictions") == new.y).float().mean())


def main() -> dict[str, float]:
    torch.manual_seed(0)
    scores = {job.__name__: job() for job in (rare_class, several_labels, amount, many_graphs)}
    for name, score in scores.items():
        print(f"{name:16}{score:.2f}")
    return scores


if __name__ == "__main__":
    main()
