"""DualGCN on Cora, CiteSeer or PubMed in a hand-written loop: ``planetoid_loop.py [NAME]``."""

import sys

import torch
from torch_geometric.transforms import Compose, NormalizeFeatures

from pyg_dualgcn import DualGCN, PPMITransform, dual_loss, load_planetoid, ramp_up


def main(name: str = "Cora", epochs: int = 300) -> float:
    torch.manual_seed(0)
    data = Compose([NormalizeFeatures(), PPMITransform()])(load_planetoid(name))
    model = DualGCN(data.num_features, 32, int(data.y.max()) + 1)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01, weight_decay=5e-4)

    best = 0.0
    for epoch in range(epochs):
        model.train()
        optimizer.zero_grad()
        dual_loss(model(data), data.y, data.train_mask, ramp_up(epoch)).backward()
        optimizer.step()

        model.eval()
        with torch.no_grad():
            predicted = model.local_branch()(data.x, data.edge_index).argmax(1)
        validation = (predicted == data.y)[data.val_mask].float().mean()
        if validation >= best:
            best, kept = validation, predicted

    accuracy = float((kept == data.y)[data.test_mask].float().mean())
    print(f"{name}: validation {best:.1%}, test {accuracy:.1%}")
    return accuracy


if __name__ == "__main__":
    main(*sys.argv[1:2])
