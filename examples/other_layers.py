"""DualGCN with other PyG layers as its shared backbone, on Zachary's karate club."""

from functools import partial

import torch
from torch_geometric.datasets import KarateClub
from torch_geometric.nn import GATConv, GraphConv, SAGEConv

from pyg_dualgcn import DualGCN, PPMITransform, dual_loss, predict, ramp_up

LAYERS = {
    # GraphConv gets the PPMI weights. A sum over them would dwarf the local branch's.
    "GraphConv": partial(GraphConv, aggr="mean"),
    "SAGE": SAGEConv,
    "GAT": partial(GATConv, heads=2, concat=False),
}


def main(epochs: int = 150) -> dict[str, float]:
    data, scores = PPMITransform()(KarateClub()[0]), {}
    for name, layer in LAYERS.items():
        torch.manual_seed(0)
        model = DualGCN(data.num_features, 16, 4, conv=layer)
        optimizer = torch.optim.Adam(model.parameters(), lr=0.01, weight_decay=5e-4)
        for epoch in range(epochs):
            optimizer.zero_grad()
            dual_loss(model(data), data.y, data.train_mask, ramp_up(epoch)).backward()
            optimizer.step()
        correct = predict(model, data).argmax(1) == data.y
        scores[name] = float(correct[~data.train_mask].float().mean())
        print(f"{name:10}{scores[name]:.1%} from one label a class")
    return scores


if __name__ == "__main__":
    main()
