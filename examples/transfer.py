"""Train on a labelled graph and label another, whose features have drifted.

One model runs over both graphs. A penalty brings their mean embeddings together in each branch.
"""

import torch
import torch.nn.functional as F
from torch_geometric.data import Data
from torch_geometric.utils import stochastic_blockmodel_graph

from pyg_dualgcn import DualGCN, PPMITransform, dual_loss, ramp_up


def community_graph(size: int, drift: float) -> Data:
    y = torch.arange(3).repeat_interleave(size)
    edge_index = stochastic_blockmodel_graph([size] * 3, (0.3 + 6 * torch.eye(3)) / size)
    x = F.one_hot(y, 16) + torch.randn(len(y), 16)
    x[:, 0] += drift
    return PPMITransform()(Data(x, edge_index, y=y))


def main(epochs: int = 150) -> float:
    torch.manual_seed(0)
    source, target = community_graph(100, drift=0), community_graph(150, drift=1.5)
    labelled = torch.ones(source.num_nodes, dtype=torch.bool)
    model = DualGCN(in_channels=16, hidden_channels=32, out_channels=3)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)

    for epoch in range(epochs):
        optimizer.zero_grad()
        loss = dual_loss(model(source), source.y, labelled, ramp_up(epoch))
        for ours, theirs in zip(model.embed(source), model.embed(target), strict=True):
            loss = loss + (ours.mean(0) - theirs.mean(0)).square().sum()
        loss.backward()
        optimizer.step()

    accuracy = float((model.eval()(target).local.argmax(1) == target.y).float().mean())
    print(f"Accuracy on the unlabelled graph: {accuracy:.1%}")
    return accuracy


if __name__ == "__main__":
    main()
