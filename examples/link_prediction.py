"""Predict missing links with PyG's graph autoencoder, on a made-up graph of nearby points."""

import torch
from torch_geometric.data import Data
from torch_geometric.nn import GAE
from torch_geometric.transforms import RandomLinkSplit

from pyg_dualgcn import DualGCN, ramp_up


def nearby_points(size: int = 400) -> Data:
    """The features are the points' positions, blurred."""
    points = torch.rand(size, 2)
    is_near = (torch.cdist(points, points) < 0.1).fill_diagonal_(False)
    return Data(4 * points - 2 + 0.5 * torch.randn(size, 2), is_near.nonzero().t())


def main(epochs: int = 100) -> float:
    torch.manual_seed(0)
    split = RandomLinkSplit(0.0, 0.2, is_undirected=True, split_labels=True)
    train, _, test = split(nearby_points())
    encoder = DualGCN(in_channels=2, hidden_channels=32, out_channels=32, dropout=0.0)
    model = GAE(encoder)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)

    for epoch in range(epochs):
        optimizer.zero_grad()
        z = model.encode(train.x, train.edge_index)
        # The PPMI graph comes from the edges of that call, so no walk crosses a held-out link.
        agreement = ramp_up(epoch) * encoder.consistency_loss()
        (model.recon_loss(z, train.pos_edge_label_index) + agreement).backward()
        optimizer.step()

    z = model.eval().encode(test.x, test.edge_index)
    auc, _ = model.test(z, test.pos_edge_label_index, test.neg_edge_label_index)
    print(f"AUC on the held-out links: {auc:.1%}")
    return float(auc)


if __name__ == "__main__":
    main()
