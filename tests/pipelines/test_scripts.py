"""Short scripts in the shape of PyG's examples, with DualGCN for their model.

Each trains, and must score well above chance. In ``communities``, the features alone give 0.55.
"""

import pytest
import torch
import torch.nn.functional as F
import torch_geometric.transforms as T
from torch_geometric.loader import (
    ClusterData,
    ClusterLoader,
    GraphSAINTRandomWalkSampler,
    NeighborLoader,
    RandomNodeLoader,
    ShaDowKHopSampler,
)
from torch_geometric.nn import DeepGraphInfomax
from torch_geometric.typing import WITH_TORCH_SPARSE
from torch_geometric.utils import dropout_edge, negative_sampling

from examples import graph_classification, link_prediction
from examples.other_layers import communities
from pyg_dualgcn import DualGCN, PPMITransform, ramp_up

pytestmark = pytest.mark.filterwarnings("error:.*(PPMI|plain GCN)")
needs_extensions = pytest.mark.skipif(not WITH_TORCH_SPARSE, reason="needs PyG's extensions")


@pytest.fixture
def data():
    return PPMITransform()(communities())


@pytest.fixture
def model():
    return DualGCN(in_channels=4, hidden_channels=16, out_channels=4, dropout=0.1)


def train(model, loss_of, batches, epochs):
    optimizer = torch.optim.Adam(model.parameters(), lr=0.02)
    for epoch in range(epochs):
        for batch in batches:
            optimizer.zero_grad()
            loss_of(batch, ramp_up(epoch, epochs)).backward()
            optimizer.step()
    model.eval()


def accuracy(out, data):
    return (out.argmax(1) == data.y)[~data.train_mask].float().mean()


LOADERS = {
    "whole graph": lambda data: [data] * 4,
    "RandomNodeLoader": lambda data: RandomNodeLoader(data, 2, shuffle=True),
    "ClusterLoader": lambda data: ClusterLoader(
        ClusterData(data, 16, log=False), batch_size=8, shuffle=True
    ),
    "GraphSAINT": lambda data: GraphSAINTRandomWalkSampler(data, 80, 2, num_steps=3, log=False),
    "NeighborLoader": lambda data: NeighborLoader(
        data, [5, 5], input_nodes=data.train_mask, batch_size=20, shuffle=True
    ),
}


@pytest.mark.parametrize(
    "name",
    [pytest.param(n, marks=needs_extensions if i > 1 else ()) for i, n in enumerate(LOADERS)],
)
def test_node_classification(name, model, data):
    def loss(batch, weight):
        out, mask = model(batch.x, batch.edge_index), batch.train_mask
        return F.cross_entropy(out[mask], batch.y[mask]) + weight * model.consistency_loss()

    train(model, loss, LOADERS[name](data), 25)
    assert accuracy(model(data.x, data.edge_index), data) > 0.8


def test_edges_that_change_in_every_step(model, data):
    def loss(mask, weight):
        out = model(data.x, dropout_edge(data.edge_index, 0.3, force_undirected=True)[0])
        return F.cross_entropy(out[mask], data.y[mask]) + weight * model.consistency_loss()

    train(model, loss, [data.train_mask], 60)
    assert accuracy(model(data.x, data.edge_index), data) > 0.8


@needs_extensions
def test_shadow(model, data):
    def roots(batch):
        return model(batch.x, batch.edge_index, batch=batch.batch)[batch.root_n_id]

    def loss(batch, weight):
        return F.cross_entropy(roots(batch), batch.y) + weight * model.consistency_loss()

    train(model, loss, ShaDowKHopSampler(data, 2, 5, data.train_mask, batch_size=20), 25)
    out = torch.cat([roots(batch) for batch in ShaDowKHopSampler(data, 2, 5, batch_size=100)])
    assert accuracy(out, data) > 0.75


@needs_extensions
def test_the_mini_batch_example():
    from examples import mini_batches

    assert mini_batches.main() > 0.8


def test_link_prediction_by_dot_products(data):
    split = T.RandomLinkSplit(0.0, 0.2, is_undirected=True, add_negative_train_samples=False)
    known, _, test = split(data)
    model = DualGCN(in_channels=4, hidden_channels=32, out_channels=16, dropout=0.0)

    def scores(graph, pairs):
        z = model(graph.x, graph.edge_index)
        return (z[pairs[0]] * z[pairs[1]]).sum(1)

    def loss(graph, weight):
        links = graph.edge_label_index
        pairs = torch.cat([links, negative_sampling(graph.edge_index, 400, links.size(1))], 1)
        labels = (torch.arange(pairs.size(1)) < links.size(1)).float()
        supervised = F.binary_cross_entropy_with_logits(scores(graph, pairs), labels)
        return supervised + weight * model.consistency_loss()

    train(model, loss, [known], 40)
    out = scores(test, test.edge_label_index)
    assert (out[test.edge_label == 1, None] > out[test.edge_label == 0]).float().mean() > 0.7


def test_an_autoencoder():
    assert link_prediction.main() > 0.8  # Guessing gives 0.5.


def test_infomax(data):
    encoder = DualGCN(in_channels=4, hidden_channels=32, out_channels=32, dropout=0.0, act="prelu")
    model = DeepGraphInfomax(
        32,
        encoder,
        summary=lambda z, *_: z.mean(0).sigmoid(),
        corruption=lambda x, edge_index: (x[torch.randperm(len(x))], edge_index),
    )

    def loss(graph, weight):
        return model.loss(*model(graph.x, graph.edge_index)) + weight * encoder.consistency_loss()

    train(model, loss, [data], 40)
    z = F.normalize(model(data.x, data.edge_index)[0])
    centres = torch.stack([z[data.train_mask & (data.y == label)].mean(0) for label in range(4)])
    assert accuracy(-torch.cdist(z, centres), data) > 0.75


def test_pooling():
    assert graph_classification.main() > 0.85  # Guessing gives 0.5.
