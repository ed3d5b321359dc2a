"""``model(x, edge_index)`` and ``consistency_loss``: the model as PyG calls its own."""

import copy
import pickle
import warnings

import pytest
import torch
import torch.nn.functional as F
import torch_geometric.nn as pyg
from torch_geometric.data import Batch, Data
from torch_geometric.loader import NeighborLoader
from torch_geometric.typing import WITH_PYG_LIB
from torch_geometric.utils import dropout_edge, get_embeddings, get_num_hops, k_hop_subgraph

from pyg_dualgcn import DualGCN, PPMITransform, dual_loss, load, predict, save
from pyg_dualgcn.transforms.ppmi import attributes
from tests.graphs import close, planted, random_edges, with_biases

OPTIONS = [{}, {"hops": (3, 1), "undirected": True}, {"residual": True}, {"conv": pyg.SAGEConv}]


@pytest.fixture
def data():
    data = planted()
    data.edge_index, data.edge_weight = random_edges(90, 400)
    return data


def with_gradients(loss, model):
    return [loss, *torch.autograd.grad(loss, list(model.parameters()))]


def step(model, data, call=None):
    out = (call or model)(data.x, data.edge_index, data.edge_weight)
    supervised = F.cross_entropy(out[data.train_mask], data.y[data.train_mask])
    return with_gradients(supervised + 3 * model.consistency_loss(), model)


@pytest.mark.parametrize("options", OPTIONS)
def test_one_added_line_gives_the_dual_loss(options, data, path):
    transform = PPMITransform(3, top_k=5)
    model = with_biases(DualGCN(12, 8, 3, ppmi=transform, **options)).eval()
    loss = dual_loss(model(transform(data)), data.y, data.train_mask, 3.0)
    close(step(model, data), with_gradients(loss, model))


def test_the_term_is_equation_12_of_the_last_call(data):
    model = DualGCN(12, 8, 3).eval()
    for _ in range(3):
        graph = Data(data.x, dropout_edge(data.edge_index)[0])
        local, ppmi = model(graph)
        expected = (local.softmax(1) - ppmi.softmax(1)).square().sum(1).mean()
        with pytest.raises(RuntimeError, match="dual_loss"):
            model.consistency_loss()
        model(graph.x, graph.edge_index).zero_()
        close(model.consistency_loss(), expected)
        close(model.consistency_loss("regression"), F.mse_loss(local, ppmi))


def test_a_single_output_is_one_labels_logit(data):
    model = DualGCN(12, 8, 1).eval()
    local, ppmi = model(data)
    model(data.x, data.edge_index, data.edge_weight)
    close(model.consistency_loss(), F.mse_loss(local.sigmoid(), ppmi.sigmoid()), 1e-7)


def test_ppmi_is_built_once_and_only_when_asked_for(data, monkeypatch):
    builds, build, model = [], attributes.ppmi_edges, DualGCN(12, 8, 3)
    monkeypatch.setattr(attributes, "ppmi_edges", lambda *a, x: builds.append(1) or build(*a))
    with model.ppmi_convs[0].register_forward_hook(lambda *_: builds.append(1)):
        model(data.x, data.edge_index, data.edge_weight)
    assert not builds
    for _ in range(3):
        step(model, data)
        model(data)
    assert len(builds) == 1


def test_weights_and_batch_come_by_position_or_by_name():
    batch = Batch.from_data_list([planted(30), planted(45, seed=1)])
    x, edges, weight = batch.x, batch.edge_index, torch.rand(batch.num_edges)
    model = DualGCN(12, 8, 3).eval()
    local, ppmi = model(batch.update({"edge_weight": weight}))
    expected = [local, (local.softmax(1) - ppmi.softmax(1)).square().sum(1).mean()]
    close([model(x, edges, weight, batch.batch), model.consistency_loss()], expected, 1e-6)
    named = {"edge_weight": weight, "batch": batch.batch}
    close([model(x, edges, **named), model.consistency_loss()], expected, 1e-6)
    close(model.embed(x, edges, **named), model.embed(batch))
    close(model(x, edges, None, batch.batch), model(x, edges))
    with pytest.raises(TypeError, match="twice"):
        model(x, edges, weight, edge_weight=weight)
    with pytest.raises(ValueError, match="'edge_weight' must have shape"):
        model(x, edges, weight.unsqueeze(1))


@pytest.mark.parametrize("how", ["never", "asks", "local branch", "evaluates"])
def test_a_loop_that_never_asks_is_told_once(how, data):
    model = DualGCN(12, 8, 3).train(how != "evaluates")
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for epoch in range(100):
            (model.local_branch() if how == "local branch" else model)(data.x, data.edge_index)
            if how == "asks" and epoch == 5:
                model.consistency_loss()
    assert ["plain GCN" in str(each.message) for each in caught] == [True] * (how == "never")


def test_copies_between_steps(data):
    model = DualGCN(12, 8, 3).eval()
    size, expected = len(pickle.dumps(model)), step(model, data)
    assert len(pickle.dumps(model)) == size
    for clone in (copy.deepcopy(model), pickle.loads(pickle.dumps(model))):
        close(step(clone, data), expected)


def test_compiled(data):
    torch.compiler.reset()
    model = DualGCN(12, 8, 3).eval()
    compiled = torch.compile(model, backend="aot_eager", fullgraph=True, dynamic=True)
    for seed in range(3):
        data.edge_index, data.edge_weight = random_edges(90, 300, seed)
        close(step(compiled, data), step(model, data))


def test_pygs_tools_see_the_local_layers(data):
    model = with_biases(DualGCN(12, 8, 3)).eval()
    theirs = pyg.GCN(12, 8, 2, 3).eval()
    theirs.load_state_dict(model.state_dict())
    close(*(get_embeddings(each, data.x, data.edge_index) for each in (model, theirs)))
    stack = pyg.Sequential("x, edge_index", [(model, "x, edge_index -> x"), torch.nn.Tanh()])
    close(stack(data.x, data.edge_index), theirs(data.x, data.edge_index).tanh())
    assert get_num_hops(model) == get_num_hops(pyg.GAE(model)) == 2


def test_summary(data):
    pytest.importorskip("tabulate")
    assert "[90, 3]" in pyg.summary(DualGCN(12, 8, 3), data.x, data.edge_index)


BETWEEN = [
    {"act": "elu", "act_kwargs": {"alpha": 0.5}},
    {"act": None},
    {"act": "prelu", "norm": "batch_norm", "act_first": True},
    {"norm": "layer_norm", "norm_kwargs": {"mode": "node"}},
    {"norm": "graph_norm"},
]


@pytest.mark.parametrize("options", BETWEEN)
def test_act_and_norm_are_those_of_basic_gnn(options, tmp_path):
    batch = Batch.from_data_list([planted(30), planted(45, seed=1)])
    model = with_biases(DualGCN(12, 8, 3, 3, dropout=0.0, **options))
    theirs = pyg.GCN(12, 8, 3, 3, **options)
    theirs.load_state_dict(model.state_dict())
    for training in (True, False):  # The global branch must not move the running statistics.
        expected = theirs.train(training)(batch.x, batch.edge_index, batch=batch.batch)
        close(model.train(training)(batch.x, batch.edge_index, batch=batch.batch), expected)
        model.consistency_loss().backward()
    save(model, tmp_path)
    close(load(tmp_path)(batch), model(batch))
    close(predict(model, batch[0]), model(batch[0]).local.softmax(1))


def test_what_a_file_cannot_hold_is_refused(tmp_path):
    with pytest.raises(ValueError, match="by name"):
        save(DualGCN(12, 8, 3, act=torch.tanh), tmp_path)
    save(DualGCN(12, 8, 3, ppmi=PPMITransform(5)), tmp_path)
    assert repr(load(tmp_path).ppmi) == repr(PPMITransform(5))


class OneHop(list):
    """What ``NeighborLoader(data, [-1], shuffle=True)`` gives, without PyG's extensions."""

    def __init__(self, data, num_neighbors, batch_size, shuffle):
        self.data = data
        for seeds in torch.randperm(data.num_nodes).split(batch_size):
            others = k_hop_subgraph(seeds, 1, data.edge_index, num_nodes=data.num_nodes)[0]
            n_id = torch.cat([seeds, others[~torch.isin(others, seeds)]])
            self.append(data.subgraph(n_id).update({"n_id": n_id, "batch_size": len(seeds)}))


@pytest.mark.parametrize(
    "options",
    [
        *OPTIONS,
        {"conv": pyg.GraphConv, "norm": "batch_norm"},
        {"conv": pyg.GATConv, "residual": True},
    ],
)
def test_inference_equals_the_whole_graphs_outputs(options, data):
    model = with_biases(DualGCN(12, 8, 3, **options))
    loader = (NeighborLoader if WITH_PYG_LIB else OneHop)(data, [-1], batch_size=16, shuffle=True)
    close(model.inference(loader), model.eval()(data).local)


def test_labels_that_do_not_fit_name_the_order_of_the_arguments(data):
    with pytest.raises(ValueError, match="out_channels before num_layers"):
        dual_loss(DualGCN(12, 8, 2, 3)(data), data.y, data.train_mask, 1.0)


@pytest.mark.parametrize("options", [{}, {"class_weight": "balanced"}, {"supervise_both": True}])
def test_a_batch_with_no_label_has_the_consistency_term_alone(options, data, path):
    model = DualGCN(12, 8, 3).eval()
    loss = dual_loss(model(data), data.y, torch.zeros(90, dtype=torch.bool), 1.0, **options)
    found = with_gradients(loss, model)
    model(data.x, data.edge_index, data.edge_weight)
    close(found, with_gradients(model.consistency_loss(), model))
