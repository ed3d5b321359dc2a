import math

import pytest
import torch
import torch.nn.functional as F
from torch_geometric.data import Data

from pyg_dualgcn import DualGCN, DualOutput, PPMITransform, dual_loss, portable, ramp_up
from tests.graphs import PATH, close, dense_outputs, planted, random_edges, with_biases


def squared_gradients(outputs, model, **options):
    loss = sum((out * (1 + branch)).square().mean() for branch, out in enumerate(outputs))
    return torch.autograd.grad(loss, list(model.parameters()), **options)


@pytest.mark.parametrize(("layers", "hidden"), [(1, 4), (2, 7), (2, 32), (3, 40), (3, 100)])
@pytest.mark.parametrize("hops", [None, (3, 0)])
@pytest.mark.parametrize("sparse", [False, True])
def test_equals_the_dense_formula(layers, hidden, hops, sparse, path):
    data = planted(600, features=130, sparse=sparse)
    data.edge_index, data.edge_weight = random_edges(600, 2000)
    data = PPMITransform()(data)
    model = with_biases(DualGCN(130, hidden, 3, layers, hops=hops)).eval()
    out, expected = model(data), dense_outputs(model, data)
    close(out, expected)
    close(squared_gradients(out, model), squared_gradients(expected, model))
    close(model.local_branch()(data.x, data.edge_index, data.edge_weight), out.local)


@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize(
    "options", [{}, {"hops": (2, 1), "node_dropout": 0.3, "input_dropout": 0.0}]
)
def test_fused_backward_equals_autograd_under_dropout(sparse, options):
    data = PPMITransform()(planted(300, features=130, sparse=sparse))
    model = with_biases(DualGCN(130, 20, 3, 3, **options))
    out = model(data)
    fused = squared_gradients(out, model, retain_graph=True)
    close(fused, squared_gradients(out, model, create_graph=True), 1e-5)


@pytest.mark.parametrize("sparse", [False, True])
def test_dropout_is_unbiased_and_differs_between_branches(sparse, path):
    data = planted(200, features=200, sparse=sparse)
    model = DualGCN(200, 1, 3, 1, hops=(0, 0), node_dropout=0.2).requires_grad_(False)
    data = PPMITransform()(data)
    draws = [model(data) for _ in range(300)]
    assert not torch.equal(*draws[0])
    expected = model.eval()(data).local
    mean = torch.stack([torch.stack(draw) for draw in draws]).mean((0, 1))
    assert (mean - expected).norm() < 0.1 * expected.norm()


def test_second_derivatives_agree_on_both_paths():
    data, model = PPMITransform()(planted()), with_biases(DualGCN(12, 8, 3)).eval()

    def second():
        loss = dual_loss(model(data), data.y, data.train_mask, 2.0)
        first = torch.autograd.grad(loss, list(model.parameters()), create_graph=True)
        return squared_gradients(first, model)

    fast = second()
    with portable():
        close(fast, second(), 1e-5)


def test_undirected_equals_the_symmetric_mean(path):
    index, weight = random_edges(30, 80)
    index, weight = index[:, index[0] != index[1]], weight[index[0] != index[1]]
    model, x = DualGCN(4, 5, 3, undirected=True).eval(), torch.randn(30, 4)
    out = model.local_branch()(x, index, weight)
    model.undirected = False
    close(out, model.local_branch()(x, torch.cat([index, index.flip(0)], 1), weight.repeat(2) / 2))


@pytest.mark.parametrize("norm", ["l1", "l2"])
def test_row_norm(norm, path):
    data = PPMITransform()(planted(300, features=130, sparse=True))
    model = DualGCN(130, 5, 3, row_norm=norm).eval()
    out = model(data)
    data.x = F.normalize(data.x, int(norm[1]))
    close(out, dense_outputs(model, data))


@pytest.mark.parametrize("edges", [PATH[:, :0], PATH[:, :2]])
@pytest.mark.parametrize("self_loops", [True, False])
def test_isolated_nodes_and_zero_rows_stay_finite(edges, self_loops, path):
    data = Data(
        x=torch.eye(3) * torch.tensor([1, 0, 1]), edge_index=edges, y=torch.tensor([0, 1, -1])
    )
    model = DualGCN(-1, 4, 2, row_norm="l2")
    out = model(PPMITransform(self_loops=self_loops)(data))
    dual_loss(out, data.y, torch.ones(3, dtype=torch.bool), 1.0).backward()
    assert all(tensor.isfinite().all() for tensor in (*out, *(p.grad for p in model.parameters())))


@pytest.mark.parametrize("seed", range(5))
def test_permuting_nodes_permutes_outputs(seed):
    (index, weight), x, order = (
        random_edges(30, 20 * seed, seed),
        torch.randn(30, 4),
        torch.randperm(30),
    )
    model, transform = DualGCN(4, 5, 3).eval(), PPMITransform(top_k=None)
    out = model(transform(Data(x[order], index, edge_weight=weight)))
    moved = model(transform(Data(x, order[index], edge_weight=weight)))
    close([logits[order] for logits in moved], out)


@pytest.mark.parametrize(("nodes", "classes"), [(1, 2), (10, 3), (1000, 7), (300, 50)])
@pytest.mark.parametrize("scale", [1, 100])
@pytest.mark.parametrize("tuned", [False, True])
def test_loss_equals_the_formula(nodes, classes, scale, tuned, path):
    logits = [(scale * torch.randn(nodes, classes)).requires_grad_() for _ in range(2)]
    y, mask = torch.randint(-1, classes, (nodes,)), torch.rand(nodes) < 0.5
    y[0], mask[0] = 1, True
    known, (p, q) = mask & (y >= 0), (z.softmax(1) for z in logits)
    entropies = [F.cross_entropy(z[known], y[known]) for z in logits]
    expected, options = entropies[0] + 0.7 * (p - q).square().sum(1).mean(), {}
    if tuned:
        goal = F.normalize(((p + q) / 2).detach() ** 2, 1)
        distances = [(z - goal).square().sum(1).mean() for z in (p, q)]
        expected = (sum(entropies) + 0.7 * sum(distances)) / 2
        options = {"supervise_both": True, "temperature": 0.5}
    loss = dual_loss(DualOutput(*logits), y, mask, 0.7, **options)
    close(loss, expected)
    close(torch.autograd.grad(3 * loss, logits), torch.autograd.grad(3 * expected, logits), 1e-5)


def test_prior_pushes_back_a_class_that_swallows_the_rest(path):
    logits = (torch.randn(500, 3) + torch.tensor([2.0, 0, 0])).requires_grad_()
    y, out = torch.zeros(500, dtype=torch.long), DualOutput(logits, logits)

    def push(**options):
        loss = dual_loss(out, y, torch.tensor([0]), 1.0, temperature=0.3, **options)
        return torch.autograd.grad(loss, logits)[0][1:, 0].sum()

    assert push() < 0 < push(prior=torch.full((3,), 1 / 3))


def test_ramp_up():
    assert ramp_up(0) == pytest.approx(math.exp(-5))
    assert ramp_up(60, maximum=2) == pytest.approx(2 * math.exp(-1.25))
    assert ramp_up(120) == ramp_up(500) == ramp_up(0, length=0) == 1


def test_a_second_backward_pass_is_not_spoilt_by_the_first(path):
    logits = [torch.randn(20, 3, requires_grad=True) for _ in range(2)]
    loss = dual_loss(DualOutput(*logits), torch.arange(20) % 3, torch.arange(9), 0.7)
    first = [grad.mul_(3) for grad in torch.autograd.grad(loss, logits, retain_graph=True)]
    close(torch.autograd.grad(3 * loss, logits), first)
