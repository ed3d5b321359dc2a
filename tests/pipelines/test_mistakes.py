"""What PyG's users do by habit."""

import re
import warnings

import networkx as nx
import pytest
import torch
from torch_geometric.utils import from_networkx

import pyg_dualgcn
from pyg_dualgcn import DualGCN, PPMITransform, Recipe, fit, predict
from tests.graphs import ROOT, close, planted, without

QUICK = Recipe(epochs=2)


def warnings_of(data, recipe=QUICK):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        fit(data, recipe)
    messages = (str(each.message) for each in caught if each.category is UserWarning)
    return [text for text in messages if "never predicted" not in text]


def refusal_of(data):
    with pytest.raises(ValueError) as caught:
        fit(data, QUICK)
    return str(caught.value)


def follow_remedy(data, message):
    exec(re.search(r"set (data\..*?)(\. [A-Z].*)?$", message)[1], {"data": data, "torch": torch})
    assert not warnings_of(data)


def test_one_number_for_each_edge():
    data = planted()
    data.edge_attr = torch.rand(data.num_edges, 1)
    for choice in (True, False):
        fit(data, QUICK, use_edge_attr=choice)
    follow_remedy(data, refusal_of(data))


def test_attributes_as_from_networkx_leaves_them():
    graph = nx.cycle_graph(30)
    for node in graph:
        graph.nodes[node].update(age=node, height=node / 7, y=node % 2, name=f"n{node}")
    data = from_networkx(graph)
    assert "['age', 'height'] would not be read" in refusal_of(data)
    follow_remedy(data, refusal_of(data))


def test_features_that_are_all_ones():
    data = planted().update({"x": torch.ones(90, 1)})
    (message,) = warnings_of(data)
    follow_remedy(data, message)
    assert data.x is None


def test_edges_listed_once():
    data = planted()
    data.edge_index = data.edge_index[:, data.edge_index[0] < data.edge_index[1]]
    (message,) = warnings_of(data, Recipe.named("gcn", epochs=2))
    assert "undirected=True" in message
    assert not warnings_of(data, Recipe.named("gcn", epochs=2, undirected=True))


@pytest.mark.parametrize("name", ["gcn", "tuned"])
def test_ordinary_data_gets_no_warning(name):
    wide = planted().update({"edge_attr": torch.rand(planted().num_edges, 3)})
    for data in (wide, PPMITransform()(without(planted(), "x"))):
        assert not warnings_of(data, Recipe.named(name, epochs=2))


FORMS = {
    "plain": lambda x: x,
    "integers": lambda x: (9 * x).long(),
    "booleans": lambda x: x > 0.5,
    "float16": torch.Tensor.half,
    "float64": torch.Tensor.double,
    "sparse": torch.Tensor.to_sparse_csr,
    "none": lambda x: None,
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("changes", [{"hops": None}, {"residual": True}])
def test_a_fitted_model_takes_the_data_that_fit_took(form, changes):
    data = without(planted())
    data.x = FORMS[form](data.x)
    result = fit(data, Recipe(epochs=3, **changes))
    close(predict(result, data), result.probabilities)
    close(result.model(data).local.softmax(1).float(), result.probabilities)
    close(result.model.embed(data), result.model.embed(PPMITransform()(data)))


def test_the_mini_batch_loop_in_the_manual_with_few_labels():
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs/scaling.md").read_text("utf-8"), re.S)
    (loop,) = (block for block in blocks if "DualNeighborLoader" in block)
    data, model = planted(3000), DualGCN(12, 16, 3)
    data.train_mask = torch.arange(3000) < 15
    names = {name: getattr(pyg_dualgcn, name) for name in pyg_dualgcn.__all__}
    optimizer = torch.optim.Adam(model.parameters(), 0.01)
    # In batches this small, most have no label.
    exec(
        loop.replace("1024", "100"), names | {"data": data, "model": model, "optimizer": optimizer}
    )
    assert (predict(model, data).argmax(1) == data.y).float().mean() > 0.6
