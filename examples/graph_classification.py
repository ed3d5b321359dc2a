"""Classify whole graphs by pooling their nodes' outputs, on made-up graphs.

Each graph has two colours of node. Its class is whether like or unlike colours tend to be joined,
so the features alone say nothing.
"""

import torch
import torch.nn.functional as F
from torch_geometric.data import Batch, Data
from torch_geometric.loader import DataLoader
from torch_geometric.nn import global_mean_pool
from torch_geometric.utils import stochastic_blockmodel_graph

from pyg_dualgcn import DualGCN, ramp_up


def coloured_graph(label: int, size: int = 10) -> Data:
    favoured = torch.eye(2) if label else 1 - torch.eye(2)
    edge_index = stochastic_blockmodel_graph([size, size], 0.1 + 0.3 * favoured)
    return Data(torch.eye(2).repeat_interleave(size, 0), edge_index, y=torch.tensor([label]))


def main(epochs: int = 30) -> float:
    torch.manual_seed(0)
    graphs = [coloured_graph(number % 2) for number in range(200)]
    model = DualGCN(in_channels=2, hidden_channels=32, out_channels=2, dropout=0.0)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.03)

    def classify(batch: Batch) -> torch.Tensor:
        # With `batch`, each graph has its own PPMI.
        return global_mean_pool(model(batch.x, batch.edge_index, batch=batch.batch), batch.batch)

    for epoch in range(epochs):
        for batch in DataLoader(graphs[:120], batch_size=30, shuffle=True):
            optimizer.zero_grad()
            loss = F.cross_entropy(classify(batch), batch.y)
            (loss + ramp_up(epoch) * model.consistency_loss()).backward()
            optimizer.step()

    model.eval()
    test = Batch.from_data_list(graphs[120:])
    accuracy = float((classify(test).argmax(1) == test.y).float().mean())
    print(f"Accuracy on unseen graphs: {accuracy:.1%}")
    return accuracy


if __name__ == "__main__":
    main()
