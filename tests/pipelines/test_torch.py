"""The layers and the model under torch's and PyG's model tools."""

import copy
import pickle
import warnings

import pytest
import torch
import torch_geometric
import torch_geometric.nn as pyg
from torch.autograd.functional import hessian, jacobian
from torch_geometric.explain import Explainer, GNNExplainer, GraphMaskExplainer
from torch_geometric.utils import get_num_hops

from pyg_dualgcn import DualGCN, GCNConv, PPMIConv, PPMITransform, Recipe, dual_loss, fit
from tests.graphs import close, operators, planted, random_edges, with_biases

IS_PYG_2_6 = torch_geometric.__version__.startswith("2.6.")


@pytest.fixture(params=["paper", "tuned", "residual"])
def model(request, data):
    if request.param == "residual":  # From fit, so that it also reads degrees and ranks a column.
        data.x[:, 0] = torch.randn(260)
        return fit(data, Recipe(residual=True, hidden_channels=8, num_layers=2, epochs=1)).model
    options = {"hops": (3, 1), "undirected": True, "row_norm": "l2"}
    return with_biases(DualGCN(130, 8, 3, **options if request.param == "tuned" else {})).eval()


@pytest.fixture
def data():
    return PPMITransform()(planted(260, features=130, sparse=True))


def loss_and_gradients(model, data, forward=None):
    loss = dual_loss((model if forward is None else forward)(data), data.y, data.train_mask, 1.0)
    return [loss, *torch.autograd.grad(loss, list(model.parameters()))]


@pytest.mark.parametrize("layer", [GCNConv, PPMIConv])
def test_compiled_layers(layer):
    conv, x = layer(5, 3), torch.randn(20, 5)
    compiled = torch.compile(conv, backend="aot_eager", fullgraph=True)
    for seed in range(2):
        graph = random_edges(20, 60, seed)
        close(compiled(x, *graph), conv(x, *graph))
    with pytest.raises(ValueError, match="node id"):
        compiled(x, graph[0] + 5, graph[1])


def test_compiled_model(model, data):
    torch.compiler.reset()
    compiled = torch.compile(model, backend="aot_eager" if model.undirected else "inductor")
    close(loss_and_gradients(model, data, compiled), loss_and_gradients(model, data))
    data = data.subgraph(torch.randperm(260))
    close(compiled(data), model(data))


def test_the_model_compiles_as_one_graph_from_tensors(model, data):
    torch.compiler.reset()
    tensors = data.x, data.edge_index, data.ppmi_edge_index, data.ppmi_edge_weight
    close(torch.compile(model, backend="aot_eager", fullgraph=True)(*tensors), model(*tensors))


@pytest.mark.parametrize("local", [False, True])
def test_export(model, data, local):
    branch, nodes = model.local_branch() if local else model, torch.export.Dim.AUTO
    program = torch.export.export(
        branch, (data.x, data.edge_index), dynamic_shapes=({0: nodes}, {1: nodes})
    )
    other = planted(50, features=130, seed=1)
    close(program.module()(other.x, other.edge_index), branch(other.x, other.edge_index))


def test_explainer(model, data):
    data.edge_index = random_edges(260, 1500)[0]
    branch = model
    before = branch(data.x, data.edge_index)
    task = {"mode": "multiclass_classification", "task_level": "node", "return_type": "raw"}
    explainer = Explainer(branch, GNNExplainer(epochs=5), "model", task, "attributes", "object")
    explanation = explainer(data.x, data.edge_index, index=4)
    assert explanation.edge_mask.shape == (data.num_edges,)
    assert explanation.edge_mask[data.edge_index[1] == 4].sum() > 0
    everything = torch.ones(data.num_edges)
    close(explainer.get_masked_prediction(data.x, data.edge_index, None, everything), before)
    assert not torch.allclose(
        explainer.get_masked_prediction(data.x, data.edge_index, None, 0 * everything), before
    )
    close(branch(data.x, data.edge_index), before)


@pytest.mark.parametrize("options", [{}, {"undirected": True}, {"residual": True}])
def test_graph_mask_explainer(options, data):
    branch = DualGCN(130, 8, 3, **options).eval()
    assert get_num_hops(branch) == get_num_hops(torch.nn.Sequential(branch)) == 2
    task = {"mode": "multiclass_classification", "task_level": "node", "return_type": "raw"}
    algorithm = GraphMaskExplainer(2, epochs=2, log=False)
    explainer = Explainer(branch, algorithm, "model", task, "attributes", "object")
    mask = explainer(data.x, data.edge_index, index=4).edge_mask
    assert mask.shape == (data.num_edges,) and mask.isfinite().all()


def test_the_legacy_onnx_exporter_is_refused(data, tmp_path):
    branch, path = DualGCN(130, 8, 3).local_branch(), tmp_path / "model.onnx"
    with pytest.raises(RuntimeError, match="dynamo=True"), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(branch, (data.x, data.edge_index), path, dynamo=False)


def test_sequential(data):
    first, second = GCNConv(130, 4), PPMIConv(4, 3)
    stack = pyg.Sequential(
        "x, a, p, w", [(first, "x, a -> x"), torch.nn.ReLU(), (second, "x, p, w -> x")]
    )
    local, ppmi = operators(data)
    out = stack(data.x, data.edge_index, data.ppmi_edge_index, data.ppmi_edge_weight)
    close(out, ppmi @ second.lin((local @ first.lin(data.x)).relu()))


class Wrapper(torch.nn.Module):
    def __init__(self, layer):
        super().__init__()
        self.conv = layer(4, 3)

    def forward(self, x, edge_index):
        return self.conv(x, edge_index).relu()


@pytest.mark.skipif(IS_PYG_2_6, reason="PyG 2.6 cannot trace any layer on torch 2.7")
def test_to_hetero():
    edges = {("v", name, "v"): random_edges(10, 30, seed)[0] for seed, name in enumerate("ab")}
    ours, theirs = (
        pyg.to_hetero(Wrapper(layer), (["v"], list(edges))) for layer in (GCNConv, pyg.GCNConv)
    )
    ours.load_state_dict(theirs.state_dict())
    x = {"v": torch.randn(10, 4)}
    close(ours(x, edges), theirs(x, edges))


def test_copies_after_use(model, data):
    size = len(pickle.dumps(model))
    expected = loss_and_gradients(model, data)
    assert len(pickle.dumps(model)) == size
    for clone in (copy.deepcopy(model), pickle.loads(pickle.dumps(model))):
        close(loss_and_gradients(clone, data), expected)


def test_float64(model, data):
    expected = loss_and_gradients(model, data)
    data.x = data.x.double()
    close(loss_and_gradients(model.double(), data), [tensor.double() for tensor in expected])


@pytest.mark.parametrize("offset", [0, 0.5], ids=["sparse", "dense"])
def test_autocast(model, data, offset, path):
    data.x += offset
    expected = loss_and_gradients(model, data)
    with torch.autocast("cpu", torch.bfloat16):
        assert model(data).local.dtype == torch.bfloat16
        loss = dual_loss(model(data), data.y, data.train_mask, 1.0)
    close([loss, *torch.autograd.grad(loss, list(model.parameters()))], expected, 0.03)


def test_training_after_inference_mode(model, data, path):
    expected = loss_and_gradients(model, data.clone())
    with torch.inference_mode():
        dual_loss(model(data), data.y, data.train_mask, 1.0)
    close(loss_and_gradients(model, data), expected)


def test_embeddings_of_both_branches(data):
    model = with_biases(DualGCN(130, 8, 3)).eval()
    first = model.convs[0]
    close(
        model.embed(data),
        [(matrix @ first.lin(data.x) + first.bias).relu() for matrix in operators(data)],
    )


@pytest.mark.parametrize("training", [False, True])
@pytest.mark.parametrize("by", ["features", "weights"])
def test_vectorised_jacobians(model, data, training, by, path):
    def logits(tensor):
        torch.manual_seed(0)
        if by == "features":
            return model.local_branch()(tensor, data.edge_index)[5]
        return torch.func.functional_call(model, {"convs.0.lin.weight": tensor}, data).ppmi[5]

    model.train(training)
    point = data.x if by == "features" else model.convs[0].lin.weight.detach()
    expected = jacobian(logits, point)
    assert expected.any()
    close(jacobian(logits, point, vectorize=True), expected)


def test_vectorised_hessian_of_the_loss():
    data, model = PPMITransform()(planted()), DualGCN(12, 4, 3).eval()

    def loss(bias):
        out = torch.func.functional_call(model, {"convs.0.bias": bias}, data)
        return dual_loss(out, data.y, data.train_mask, 1.0)

    close(hessian(loss, torch.ones(4), vectorize=True), hessian(loss, torch.ones(4)))


@pytest.mark.skipif(IS_PYG_2_6, reason="PyG 2.6 lacks it")
def test_total_influence(data):
    model = with_biases(DualGCN(130, 8, 3)).eval()
    theirs = pyg.GCN(130, 8, 2, 3).eval()
    theirs.load_state_dict(model.state_dict())
    influences = []
    for each in (model, theirs):
        torch.manual_seed(0)
        influences.append(
            torch_geometric.utils.total_influence(each, data, max_hops=2, num_samples=3)[0]
        )
    close(*influences)


@pytest.mark.parametrize("module", [GCNConv(4, 3), Wrapper(GCNConv)])
def test_torchscript_is_refused_with_what_works(module):
    with pytest.raises(TypeError, match=r"does not support.*torch\.export"):
        torch.jit.script(module)
