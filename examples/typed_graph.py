"""Which customers leave? A made-up graph of customers, shops and their timed payments."""

import torch
import torch.nn.functional as F
from torch_geometric.data import HeteroData
from torch_geometric.utils import scatter

from pyg_dualgcn import DualGCN, PPMITransform, SummarizePaths, fit, predict


def customers(size: int, seed: int) -> HeteroData:
    """Customers have no features. They leave after large payments to shops with poor service."""
    torch.manual_seed(seed)
    data, count = HeteroData(), 10 * size
    data["customer"].num_nodes = size
    data["shop"].x, data["shop"].feature_names = torch.randn(200, 1), ["service"]
    payers, shops = torch.randint(size, (count,)), torch.randint(200, (count,))
    payments = data["customer", "pays", "shop"]
    payments.edge_index = torch.stack([payers, shops])
    payments.edge_attr, payments.edge_attr_names = torch.randn(count, 1), ["amount"]

    # Each customer is asked about on one day, and sees only the payments before it.
    data["customer"].time, payments.time = 200 + 165 * torch.rand(size), 365 * torch.rand(count)
    annoyance = (payments.edge_attr - data["shop"].x[shops])[:, 0]
    annoyance *= payments.time < data["customer"].time[payers]
    data["customer"].y = (scatter(annoyance, payers, 0, size) > 0).long()
    return data


def with_fit() -> float:
    result = fit(customers(1000, seed=0))  # The earliest customers train, and the latest test.
    other = customers(500, seed=1)
    predictions = predict(result.model, other).argmax(1)
    return float((predictions == other["customer"].y).float().mean())


def in_your_own_loop() -> float:
    data = SummarizePaths("customer", scale=True)(customers(1000, seed=0))
    data = PPMITransform()(data)
    print("Some columns:", *data.feature_names[:4], sep="\n  ")
    train = data.time < data.time.quantile(0.6)
    model = DualGCN(in_channels=data.num_features, hidden_channels=32, out_channels=2)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.02)
    for _ in range(100):
        optimizer.zero_grad()
        out = model(data).local
        F.cross_entropy(out[train], data.y[train]).backward()
        optimizer.step()
    predictions = model.eval()(data).local.argmax(1)
    return float((predictions == data.y)[~train].float().mean())


def main() -> dict[str, float]:
    scores = {"fit, on another graph": with_fit(), "your own loop": in_your_own_loop()}
    for name, accuracy in scores.items():
        print(f"{name}: {accuracy:.1%}")
    return scores


if __name__ == "__main__":
    main()
