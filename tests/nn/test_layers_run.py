"""The model is made of its layers: whatever is done to them takes effect."""

import copy
from functools import partial

import pytest
import torch
import torch_geometric.nn as pyg
from torch_geometric.loader import NeighborLoader
from torch_geometric.utils import to_undirected

from pyg_dualgcn import (
    DualGCN,
    DualNeighborLoader,
    GCNConv,
    PPMIConv,
    PPMITransform,
    dual_loss,
    load,
    predict,
    save,
)
from pyg_dualgcn._backend.ops import stack as stack_kernel
from tests.graphs import close, dense, normalized, planted, random_edges, with_biases

TUNED = {"hops": (3, 1), "undirected": True, "row_norm": "l2", "node_dropout": 0.3}


@pytest.fixture(params=[False, True], ids=["dense", "sparse"])
def data(request):
    data = planted(260, features=130, sparse=request.param)
    data.edge_index, data.edge_weight = random_edges(260, 1500)
    return PPMITransform()(data)


@pytest.fixture(params=[{}, TUNED], ids=["paper", "tuned"])
def model(request):
    return with_biases(DualGCN(130, 8, 3, **request.param)).eval()


def seeded_step(model, data):
    torch.manual_seed(1)
    out = model(data)
    loss = dual_loss(out, data.y, data.train_mask, 1.0)
    return [*out, *torch.autograd.grad(loss, list(model.parameters()))]


def test_the_branches_are_a_gcnconv_and_a_ppmiconv_with_one_set_of_weights(data):
    model = with_biases(DualGCN(130, 8, 3)).eval()
    keys = [f"convs.{layer}.{name}" for layer in "01" for name in ("bias", "lin.weight")]
    assert list(model.state_dict()) == keys
    loaded = DualGCN(130, 8, 3).eval()
    loaded.load_state_dict(model.state_dict(), assign=True)
    for each in (model, copy.deepcopy(model), loaded):
        for local, ppmi in zip(each.convs, each.ppmi_convs, strict=True):
            assert type(local) is GCNConv and isinstance(ppmi, PPMIConv)
            assert ppmi.lin is local.lin and ppmi.bias is local.bias
        first, second = each.ppmi_convs
        graph = data.ppmi_edge_index, data.ppmi_edge_weight
        close(second(first(data.x, *graph).relu(), *graph), model(data).ppmi)


HOOKS = {
    "forward": lambda conv, hook: conv.register_forward_hook(hook),
    "before forward": lambda conv, hook: conv.register_forward_pre_hook(hook),
    "backward": lambda conv, hook: conv.register_full_backward_hook(hook),
    "linear map": lambda conv, hook: conv.lin.register_forward_hook(hook),
    "propagate": lambda conv, hook: conv.register_propagate_forward_hook(hook),
    "message": lambda conv, hook: conv.register_message_forward_hook(hook),
    "aggregate": lambda conv, hook: conv.register_aggregate_forward_hook(hook),
    "every module": lambda conv, hook: torch.nn.modules.module.register_module_forward_hook(
        lambda module, *_: hook() if module is conv else None
    ),
}


@pytest.mark.filterwarnings("ignore:Full backward hook")
@pytest.mark.parametrize("hook", HOOKS)
@pytest.mark.parametrize("stack", ["convs", "ppmi_convs"])
def test_a_hook_fires_and_changes_nothing_even_under_dropout(hook, stack, model, data):
    expected, calls = seeded_step(model.train(), data), []
    with HOOKS[hook](getattr(model, stack)[0], lambda *_: calls.append(hook)):
        close(seeded_step(model, data), expected)
    assert calls


def test_hooks_get_tensors_and_may_change_them(model, data):
    def silence(conv, arguments):
        x, edge_index, edge_weight = arguments
        assert x.shape == data.x.shape and edge_index is data.edge_index
        return 0 * x, edge_index, edge_weight

    before = model(data)
    blank = model(data.clone().update({"x": 0 * data.x}))
    model.convs[0].register_forward_pre_hook(silence)
    close(model(data), [blank.local, before.ppmi])
    close(predict(model, data), blank.local.softmax(1))


class DoubledForward(GCNConv):
    def forward(self, x, edge_index, edge_weight=None):
        return super().forward(2 * x, edge_index, edge_weight)


class DoubledPropagate(GCNConv):
    def propagate(self, edge_index, **kwargs):
        return 2 * super().propagate(edge_index, **kwargs)


class InheritedPropagate(DoubledPropagate):
    pass


class DoubledMessage(GCNConv):
    def message(self, x_j, edge_weight):
        return 2 * super().message(x_j, edge_weight)


@pytest.mark.parametrize(
    "layer", [DoubledForward, DoubledPropagate, InheritedPropagate, DoubledMessage]
)
def test_overrides_take_effect(layer, data):
    plain = DualGCN(130, 8, 3).eval()
    expected, built = plain(data), DualGCN(130, 8, 3, conv=layer).eval()
    built.load_state_dict(plain.state_dict())
    close(built(data).local, 4 * expected.local)
    plain.convs[1] = built.convs[1]
    close(plain(data), [2 * expected.local, expected.ppmi])
    close(predict(plain, data), (2 * expected.local).softmax(1))
    torch.nn.init.zeros_(built.convs[1].lin.weight)
    assert not plain(data).ppmi.any()


def test_a_subclass_still_averages_hops(data):
    plain, built = (DualGCN(130, 8, 3, **TUNED, conv=c).eval() for c in (None, DoubledForward))
    built.load_state_dict(plain.state_dict())
    close(built(data).local, 4 * plain(data).local)


class FirstEdges(GCNConv):
    def forward(self, x, edge_index, edge_weight=None, **ignored):
        return super().forward(x, edge_index[:, :300], edge_weight[:300])


def test_hops_follow_the_edges_that_a_subclass_chooses(data):
    plain, built = (DualGCN(130, 8, 3, **TUNED, conv=c).eval() for c in (None, FirstEdges))
    built.load_state_dict(plain.state_dict())
    few = data.x, data.edge_index[:, :300], data.edge_weight[:300]
    close(built(data).local, plain.local_branch()(*few))
    close(built.convs[0](*few), normalized(dense(*few[1:], 260), 1.0) @ plain.convs[0].lin(data.x))


def test_a_replaced_linear_map_runs(model, data):
    expected, conv = model(data), model.convs[1]
    conv.lin = torch.nn.Sequential(conv.lin, torch.nn.Threshold(1e9, 0))
    assert not torch.allclose(expected.local, conv.bias)
    close(model(data), [conv.bias.expand(260, 3)] * 2)


def test_edge_attr_is_ignored_in_data_and_refused_as_an_argument(model, data):
    expected, data.edge_attr = model(data), torch.randn(data.num_edges, 2)
    close(model(data), expected)
    with pytest.raises(ValueError, match="does not read 'edge_attr'"):
        model.local_branch()(data.x, data.edge_index, edge_attr=data.edge_attr)
    model.takes_edge_attr = True
    tensors = data.x, data.edge_index, data.edge_weight, data.edge_attr
    close(model.local_branch()(*tensors), expected.local)


@pytest.mark.parametrize("owner", ["class", "object"])
def test_a_patched_forward_runs(owner, model, data, monkeypatch):
    target = PPMIConv if owner == "class" else model.ppmi_convs[1]
    monkeypatch.setattr(target, "forward", lambda *_: torch.ones(260, 3))
    assert (model(data).ppmi == 1).all()


def test_the_fused_kernel_runs_only_while_nobody_could_tell(model, data, monkeypatch):
    taken, apply = [], stack_kernel._Branches.apply
    monkeypatch.setattr(stack_kernel._Branches, "apply", lambda *a: taken.append(1) or apply(*a))
    with model.ppmi_convs[1].register_forward_hook(lambda *_: None):
        model(data)
    assert not taken
    model(data)
    assert taken


BACKBONES = {
    "GraphConv": (partial(pyg.GraphConv, aggr="mean"), lambda w: {"edge_weight": w}),
    "SAGE": (pyg.SAGEConv, lambda w: {}),
    "GAT": (pyg.GATConv, lambda w: {}),
    "GAT with weights": (partial(pyg.GATConv, edge_dim=1), lambda w: {"edge_attr": w[:, None]}),
    "PyG's GCN": (pyg.GCNConv, lambda w: {"edge_weight": w}),
}


@pytest.mark.parametrize("name", BACKBONES)
def test_any_layer_can_be_the_backbone(name, data, tmp_path):
    layer, options = BACKBONES[name]
    model = DualGCN(-1, 8, 3, conv=layer).eval()
    out, (first, second) = model(data), model.convs
    graphs = [(data.edge_index, data.edge_weight), (data.ppmi_edge_index, data.ppmi_edge_weight)]
    for logits, (index, weight) in zip(out, graphs, strict=True):
        hidden = first(data.x, index, **options(weight)).relu()
        close(logits, second(hidden, index, **options(weight)))
    close(predict(model, data), out.local.softmax(1))
    assert all(grad.any() for grad in seeded_step(model.train(), data)[2:4])

    save(model, tmp_path)
    close(load(tmp_path, conv=layer)(data), out)
    with pytest.raises(ValueError, match="conv="):
        load(tmp_path)


def test_another_layer_follows_edges_both_ways_on_request(data):
    model = DualGCN(130, 8, 3, conv=pyg.SAGEConv, undirected=True).eval()
    out = model.local_branch()(data.x, data.edge_index)
    model.undirected = False
    close(out, model.local_branch()(data.x, to_undirected(data.edge_index)))


def test_what_another_layer_cannot_do_is_refused(data):
    with pytest.raises(ValueError, match="hops=None"):
        DualGCN(130, 8, 3, conv=pyg.SAGEConv, hops=(2, 2))
    with pytest.raises(TypeError, match="must make a layer"):
        DualGCN(130, 8, 3, conv=pyg.SAGEConv(130, 8))
    with pytest.raises(ValueError, match=NeighborLoader.__name__ + " with transform"):
        DualGCN(130, 8, 3, conv=pyg.SAGEConv)(next(iter(DualNeighborLoader(data))))
