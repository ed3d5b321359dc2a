import pytest
import torch
import torch.nn.functional as F
import torch_geometric.nn as pyg

from pyg_dualgcn import DualGCN, DualNeighborLoader, PPMITransform, Recipe, fit, load, predict, save
from tests.graphs import close, operators, planted, with_biases


@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize(("nodes", "width"), [(200, 10), (1100, 32)])
def test_equals_the_dense_formula(sparse, nodes, width, path):
    data = PPMITransform()(planted(nodes, features=130, sparse=sparse))
    model = with_biases(DualGCN(130, width, 3, 3, residual=True)).eval()
    trunk, expected = model.trunk, []
    for matrix in operators(data):
        h = trunk.encoder(data.x)
        for block, conv in zip(trunk.blocks, model.convs, strict=True):
            z = F.layer_norm(h, [width], block.norm.weight, block.norm.bias)
            h = h + block.out((block.own(z) + matrix @ conv.lin(z) + conv.bias).relu())
        expected.append(trunk.head(F.layer_norm(h, [width], trunk.norm.weight, trunk.norm.bias)))
    grads = [
        torch.autograd.grad((local * ppmi).mean(), list(model.parameters()))
        for local, ppmi in (model(data), expected)
    ]
    close(model(data), expected)
    close(*grads)


def test_its_layers_are_called_and_may_be_any(tmp_path):
    data, calls = PPMITransform()(planted()), []
    model = DualGCN(-1, 8, 3, residual=True)
    for conv in [*model.convs, *model.ppmi_convs]:
        conv.register_forward_hook(lambda conv, *_: calls.append(type(conv).__name__))
    model(data)
    assert calls == ["GCNConv"] * 2 + ["TiedPPMIConv"] * 2
    model = DualGCN(-1, 8, 3, residual=True, conv=pyg.SAGEConv).eval()
    expected = model(data)
    save(model, tmp_path)
    close(load(tmp_path, conv=pyg.SAGEConv)(data), expected)


@pytest.mark.parametrize("features", [True, False])
def test_a_fitted_one_gives_the_same_in_sampled_batches(features):
    data = PPMITransform()(planted(200))
    data.num_nodes, data.x = 200, data.x if features else None
    model = fit(data, Recipe(residual=True, num_layers=2, epochs=3)).model
    batch = next(iter(DualNeighborLoader(data, [-1, -1], undirected=True, batch_size=9)))
    close(model(batch).head(9).local.softmax(1), predict(model, data)[:9])


def test_hops_are_refused():
    with pytest.raises(ValueError, match="hops=None"):
        DualGCN(4, 4, 2, residual=True, hops=(2, 2))
    with pytest.raises(ValueError, match="hops=None"):
        Recipe(residual=True, hops=(2, 2))
