"""DualGCN with other PyG layers as its shared backbone, on four made-up communities."""

from functools import partial

import torch
from torch_geometric.data import Data
from torch_geometric.nn import GATConv, GraphConv, SAGEConv
from torch_geometric.utils import stochastic_blockmodel_graph

from pyg_dualgcn import DualGCN, dual_loss, predict, ramp_up

LAYERS = {
    # GraphConv gets the PPMI weights. A sum over them would dwarf the local branch's.
    "GraphConv": partial(GraphConv, aggr="mean"),
    "SAGE": SAGEConv,
    "GAT": partial(GATConv, heads=2, concat=False),
}


def communities(size: int = 100) -> Data:
    """The features only hint at a node's community, and a tenth of the nodes are labelled."""
    edge_index = stochastic_blockmodel_graph([size] * 4, 0.003 + 0.08 * torch.eye(4))
    y = torch.arange(4).repeat_interleave(size)
    x = torch.eye(4)[y] + torch.randn(len(y), 4)
    return Data(x, edge_index, y=y, train_mask=torch.arange(len(y)) % 10 == 0)


def main(epochs: int = 150) -> dict[str, float]:
    torch.manual_seed(0)
    data, scores = communities(), {}
    for name, layer in LAYERS.items():
        model = DualGCN(in_channels=4, hidden_channels=16, out_channels=4, conv=layer)
        optimizer = torch.optim.Adam(model.parameters(), lr=0.01, weight_decay=5e-4)
        for epoch in range(epochs):
            optimizer.zero_grad()
            dual_loss(model(data), data.y, data.train_mask, ramp_up(epoch)).backward()
            optimizer.step()
        correct = predict(model, data).argmax(1) == data.y
        scores[name] = float(correct[~data.train_mask].float().mean())
        print(f"{name:10}{scores[name]:.1%} from ten labels a class")
    return scores


if __name__ == "__main__":
    main()
