"""Classify whole graphs by pooling both branches' hidden layers, on made-up graphs.

Each graph has two colours of node. Its class is whether like or unlike colours tend to be joined,
so the features alone say nothing.
"""

import torch
import torch.nn.functional as F
from torch_geometric.data import Batch, Data
from torch_geometric.loader import DataLoader
from torch_geometric.nn import global_mean_pool
from torch_geometric.utils import stochastic_blockmodel_graph

from pyg_dualgcn import DualGCN, PPMITransform


class Classifier(torch.nn.Module):
    def __init__(self, in_channels: int, width: int, num_classes: int) -> None:
        super().__init__()
        self.model = DualGCN(in_channels, width, 1, dropout=0.0)
        self.head = torch.nn.Linear(2 * width, num_classes)

    def forward(self, batch: Batch) -> torch.Tensor:
        nodes = torch.cat(self.model.embed(batch), dim=1)
        return self.head(global_mean_pool(nodes, batch.batch))


def coloured_graph(label: int, size: int = 10) -> Data:
    favoured = torch.eye(2) if label else 1 - torch.eye(2)
    edge_index = stochastic_blockmodel_graph([size, size], 0.1 + 0.3 * favoured)
    return Data(torch.eye(2).repeat_interleave(size, 0), edge_index, y=torch.tensor([label]))


def main(epochs: int = 30) -> float:
    torch.manual_seed(0)
    graphs = [PPMITransform()(coloured_graph(number % 2)) for number in range(200)]
    model = Classifier(2, 32, 2)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.03)

    for _ in range(epochs):
        for batch in DataLoader(graphs[:120], batch_size=30, shuffle=True):
            optimizer.zero_grad()
            F.cross_entropy(model(batch), batch.y).backward()
            optimizer.step()

    test = Batch.from_data_list(graphs[120:])
    accuracy = float((model.eval()(test).argmax(1) == test.y).float().mean())
    print(f"Accuracy on unseen graphs: {accuracy:.1%}")
    return accuracy


if __name__ == "__main__":
    main()
