"""Predict missing links with PyG's graph autoencoder, on a made-up graph of nearby points."""

import torch
from torch_geometric.data import Data
from torch_geometric.nn import GAE
from torch_geometric.transforms import RandomLinkSplit

from pyg_dualgcn import DualGCN, PPMITransform


class Encoder(torch.nn.Module):
    def __init__(self, in_channels: int, width: int) -> None:
        super().__init__()
        self.model = DualGCN(in_channels, width, 1, dropout=0.0)
        # The hidden units are never negative, and the decoder needs products of either sign.
        self.out = torch.nn.Linear(2 * width, width)

    def forward(self, data: Data) -> torch.Tensor:
        return self.out(torch.cat(self.model.embed(data), dim=1))


def nearby_points(size: int = 400) -> Data:
    """The features are the points' positions, blurred."""
    points = torch.rand(size, 2)
    is_near = (torch.cdist(points, points) < 0.1).fill_diagonal_(False)
    return Data(4 * points - 2 + 0.5 * torch.randn(size, 2), is_near.nonzero().t())


def main(epochs: int = 100) -> float:
    torch.manual_seed(0)
    split = RandomLinkSplit(0.0, 0.2, is_undirected=True, split_labels=True)
    train, _, test = split(nearby_points())
    # After the split, so that no walk crosses a held-out link.
    train, test = map(PPMITransform(), (train, test))
    model = GAE(Encoder(train.num_features, 32))
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)

    for _ in range(epochs):
        optimizer.zero_grad()
        model.recon_loss(model.encode(train), train.pos_edge_label_index).backward()
        optimizer.step()

    z = model.eval().encode(test)
    auc, _ = model.test(z, test.pos_edge_label_index, test.neg_edge_label_index)
    print(f"AUC on the held-out links: {auc:.1%}")
    return float(auc)


if __name__ == "__main__":
    main()
