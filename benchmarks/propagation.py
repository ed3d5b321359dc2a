"""The propagation models of the GCN paper's Table 3, trained with its settings."""

import torch
import torch.nn.functional as F
from torch_geometric.data import Data
from torch_geometric.nn import ChebConv

from pyg_dualgcn._backend.ops.graph import Normalization, graph_operator
from pyg_dualgcn.transforms.features.scaling import FeatureScaling

# Each model's number of weight matrices in a layer, and how it combines their products `h`.
# `a` multiplies by D^-½ A D^-½, and `renormalised` by the same with loops.
MODELS = {
    "Chebyshev, order 3": (4, None),
    "Chebyshev, order 2": (3, None),
    "First order": (2, lambda h, a, renormalised: h[0] + a(h[1])),
    "Single parameter": (1, lambda h, a, renormalised: h[0] + a(h[0])),
    "Renormalised": (1, lambda h, a, renormalised: renormalised(h[0])),
    "First-order term only": (1, lambda h, a, renormalised: a(h[0])),
    "MLP": (1, lambda h, a, renormalised: h[0]),
}


class Layer(torch.nn.Module):
    def __init__(self, name: str, in_channels: int, out_channels: int) -> None:
        super().__init__()
        self.terms, self.combine = MODELS[name]
        blocks = [torch.empty(in_channels, out_channels) for _ in range(self.terms)]
        self.weight = torch.nn.Parameter(
            torch.cat(list(map(torch.nn.init.xavier_uniform_, blocks)), 1)
        )
        if self.combine is None:
            # T_k(L) X W_k = T_k(L) (X W_k). Projecting first keeps X sparse, and ChebConv's own
            # weights then only pick out block k.
            self.cheb = ChebConv(self.terms * out_channels, out_channels, self.terms, bias=False)
            selectors = torch.eye(self.terms * out_channels).chunk(self.terms)
            for lin, selector in zip(self.cheb.lins, selectors, strict=True):
                lin.weight.requires_grad_(False).copy_(selector)

    def forward(self, x, edge_index):
        h = x.matmul(self.weight)
        if self.combine is None:
            return self.cheb(h, edge_index)
        rules = Normalization(), Normalization(loop_weight=1.0)
        operators = (
            graph_operator(edge_index, None, len(h), rule, h.device, h.dtype).matmul
            for rule in rules
        )
        return self.combine(h.chunk(self.terms, 1), *operators)


def train(name: str, data: Data, seed: int) -> tuple[float, float]:
    torch.manual_seed(seed)
    x, edge_index, y = FeatureScaling("l1")(data.x), data.edge_index, data.y
    first, second = (
        Layer(name, data.num_features, 16),
        Layer(name, 16, int(y[data.train_mask].max()) + 1),
    )
    groups = [{"params": [first.weight], "weight_decay": 5e-4}, {"params": [second.weight]}]
    optimizer, best = torch.optim.Adam(groups, 0.01), -1.0
    for _ in range(200):
        optimizer.zero_grad()
        logits = second(F.dropout(first(x.dropout(0.5), edge_index).relu()), edge_index)
        F.cross_entropy(logits[data.train_mask], y[data.train_mask]).backward()
        optimizer.step()
        with torch.no_grad():
            predicted = second(first(x, edge_index).relu(), edge_index).argmax(1)
        if (validation := float((predicted == y)[data.val_mask].float().mean())) > best:
            best, kept = validation, predicted
    return best, float((kept == y)[data.test_mask].float().mean())
