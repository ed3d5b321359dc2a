"""DualGCN on Cora, CiteSeer or PubMed in a hand-written loop: ``planetoid_loop.py [NAME]``."""

import sys

import torch
import torch.nn.functional as F
from torch_geometric.transforms import NormalizeFeatures

from pyg_dualgcn import DualGCN, load_planetoid, ramp_up


def main(name: str = "Cora", epochs: int = 300) -> float:
    torch.manual_seed(0)
    data = NormalizeFeatures()(load_planetoid(name))
    classes = int(data.y.max()) + 1
    model = DualGCN(in_channels=data.num_features, hidden_channels=32, out_channels=classes)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01, weight_decay=5e-4)

    best = 0.0
    for epoch in range(epochs):
        model.train()
        optimizer.zero_grad()
        out = model(data.x, data.edge_index)
        loss = F.cross_entropy(out[data.train_mask], data.y[data.train_mask])
        (loss + ramp_up(epoch) * model.consistency_loss()).backward()
        optimizer.step()

        model.eval()
        with torch.no_grad():
            predicted = model(data.x, data.edge_index).argmax(1)
        validation = (predicted == data.y)[data.val_mask].float().mean()
        if validation >= best:
            best, kept = validation, predicted

    accuracy = float((kept == data.y)[data.test_mask].float().mean())
    print(f"{name}: validation {best:.1%}, test {accuracy:.1%}")
    return accuracy


if __name__ == "__main__":
    main(*sys.argv[1:2])
