"""DualGCN on the batches of PyG's ``NeighborLoader``, which needs pyg-lib or torch_sparse."""

import torch
import torch.nn.functional as F
from torch_geometric.data import Data
from torch_geometric.loader import NeighborLoader
from torch_geometric.utils import stochastic_blockmodel_graph

from pyg_dualgcn import DualGCN, ramp_up


def communities(size: int = 500) -> Data:
    """The features only hint at a node's community, and a tenth of the nodes are labelled."""
    edge_index = stochastic_blockmodel_graph([size] * 4, (0.3 + 8 * torch.eye(4)) / size)
    y = torch.arange(4).repeat_interleave(size)
    x = torch.eye(4)[y] + torch.randn(len(y), 4)
    return Data(x, edge_index, y=y, train_mask=torch.arange(len(y)) % 10 == 0)


def main(epochs: int = 20) -> float:
    torch.manual_seed(0)
    data = communities()
    loader = NeighborLoader(data, [8, 8], input_nodes=data.train_mask, batch_size=50, shuffle=True)
    model = DualGCN(in_channels=4, hidden_channels=32, out_channels=4, dropout=0.1)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)

    for epoch in range(epochs):
        for batch in loader:
            optimizer.zero_grad()
            out, seeds = model(batch.x, batch.edge_index), batch.batch_size
            loss = F.cross_entropy(out[:seeds], batch.y[:seeds])
            (loss + ramp_up(epoch, length=epochs) * model.consistency_loss()).backward()
            optimizer.step()

    predicted = model.inference(NeighborLoader(data, [-1], batch_size=1000)).argmax(1)
    accuracy = float((predicted == data.y)[~data.train_mask].float().mean())
    print(f"Accuracy on the unlabelled nodes: {accuracy:.1%}")
    return accuracy


if __name__ == "__main__":
    main()
