import pytest
import torch

from pyg_dualgcn import PPMITransform, Recipe, fit
from pyg_dualgcn._backend.distributed import Ranks
from pyg_dualgcn.loader.sampler import layer_sample, local_graph
from pyg_dualgcn.training.network import batches, shared
from pyg_dualgcn.training.network.outputs import model_inputs
from pyg_dualgcn.training.network.step import OptimizerStep
from tests.graphs import close, planted, random_edges

EXACT = {"dropout": 0.0, "input_dropout": 0.0, "node_dropout": 0.0, "fanout": 1000, "hops": None}


@pytest.mark.parametrize("hooked", [False, True])
@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize(
    "options",
    [{"num_layers": 1}, {"num_layers": 3}, {"residual": True, "second_graph": "ppmi"}],
    ids=["1 layer", "3 layers", "residual"],
)
def test_trimmed_layers_give_the_whole_graphs_outputs_and_gradients(
    options, sparse, hooked, path, monkeypatch, request
):
    data = planted(600, features=200 if sparse else 12, sparse=sparse)
    data.edge_index, data.edge_weight = random_edges(600, 900)
    data.train_mask = torch.arange(600) < 4
    data, checked = PPMITransform(top_k=2)(data), []
    if hooked:  # Then the layers get edge lists, and none is trimmed.
        handle = torch.nn.modules.module.register_module_forward_hook(lambda *_: None)
        request.addfinalizer(handle.remove)
    seeds = []

    def noted(graph, nodes, fanouts):
        seeds.append(nodes)
        return layer_sample(graph, nodes, fanouts)

    def compared(step, batch, weight, call=OptimizerStep.__call__):
        model = step.objective.model
        for inputs, whole in zip(batch.inputs, model(data), strict=True):
            assert inputs.graphs[0].is_trimmed
            pair = model.branches(*inputs)[0][:8], whole[seeds[-1]]
            close(*pair, 1e-4)
            parameters = list(model.parameters())
            grads = [torch.autograd.grad(p.square().sum(), parameters, None, True) for p in pair]
            close(*grads, 1e-3)
            checked.append(inputs)
        return call(step, batch, weight)

    monkeypatch.setattr("pyg_dualgcn.training.network.batches.layer_sample", noted)
    monkeypatch.setattr(OptimizerStep, "__call__", compared)
    fit(data, Recipe(epochs=3, **EXACT, **options), batch_size=8)
    assert len(checked) == 6


@pytest.mark.parametrize("size", [2, 7, 200])
@pytest.mark.parametrize("options", [{"hops": (3, 2)}, {"residual": True}])
def test_ranks_cover_every_node_once_even_if_some_have_none(size, options, monkeypatch):
    data = planted()
    model = fit(data, Recipe(epochs=1, **options)).model
    rows, _, extras = model_inputs(model, data)
    graph, covered = local_graph(data, True, 1.0).csr, []
    monkeypatch.setattr(shared, "gather", lambda own: own.new_zeros(90, *own.shape[1:]))
    for rank in range(size):
        part = shared.SharedPass(model, rows, graph, Ranks(rank, size))
        with torch.no_grad():
            assert part(extras).size(1) == 3
        covered += range(90)[part.own]
    assert covered == list(range(90))


@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize(
    "options", [{"num_layers": 1}, {"num_layers": 1, "residual": True}, {"hops": (0, 0)}]
)
def test_a_trimmed_full_batch_trains_as_the_whole_graph_does(options, sparse, monkeypatch):
    data = planted(300, features=200 if sparse else 12, sparse=sparse)
    data.edge_index, data.edge_weight = random_edges(300, 600)
    recipe = Recipe(epochs=5, second_graph=None, edge_summaries=False, **EXACT | options)
    trimmed = fit(data, recipe)
    monkeypatch.setattr(batches, "TrimmedBatch", batches.FullBatch)
    whole = fit(data, recipe)
    for key in ("loss", "val_loss"):
        close(*([epoch[key] for epoch in each.history] for each in (trimmed, whole)), 1e-3)
