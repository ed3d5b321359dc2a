"""A model that keeps something of its graph, on data that is not that graph."""

import copy

import pytest
import torch

from pyg_dualgcn import Recipe, fit, load, predict, read_graph, save
from tests.graphs import close, planted, without

pytestmark = pytest.mark.filterwarnings("error::UserWarning", "ignore:Sparse")


def shuffled(data):
    order = torch.randperm(data.num_nodes)
    other = copy.copy(data)
    other.x = None if data.x is None else data.x[order]
    other.edge_index = order.argsort()[data.edge_index]
    other.node_ids = [data.node_ids[node] for node in order]
    return other, order


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    data = planted(600)
    data.x, data.node_ids = torch.randn(600, 4), [f"n{node}" for node in range(600)]
    result = fit(data, Recipe.named("best", epochs=3, hops=None))
    assert result.model.keeps == "labels" and result.test_accuracy > 0.9
    save(result, folder := tmp_path_factory.mktemp("blend"))
    return data, load(folder), result.probabilities


def test_labels_are_not_replayed_on_other_features(trained):
    data, model, _ = trained
    with pytest.warns(UserWarning, match="not the features that the blend was trained on"):
        found = predict(model, copy.copy(data).update({"x": data.x.roll(1, 0)}))
    assert (found.argmax(1) == data.y).float().mean() < 0.7


def test_the_same_features_in_another_form_or_order_lose_nothing(trained):
    data, model, expected = trained
    for x in (data.x.double(), data.x.to_sparse()):
        close(predict(model, copy.copy(data).update({"x": x})), expected)
    other, order = shuffled(data)
    close(predict(model, other), expected[order])


def one_more_edge(data):
    data.edge_index = torch.cat([data.edge_index, torch.tensor([[0, 1], [1, 0]])], 1)


def fewer_edges(data):
    data.edge_index = data.edge_index[:, data.edge_index.sum(0) % 20 > 0]


def one_other_row(data):
    data.x[0] = data.x[1]


def one_more_node(data):
    data.x, data.node_ids = torch.cat([data.x, data.x[:1]]), [*data.node_ids, "new"]
    data.edge_index = torch.cat([data.edge_index, torch.tensor([[0, 600], [600, 0]])], 1)


@pytest.mark.parametrize("has_ids", [True, False])
@pytest.mark.parametrize("change", [one_more_edge, fewer_edges, one_other_row, one_more_node])
def test_a_small_change_keeps_the_whole_blend(change, has_ids, trained):
    data, model, expected = trained
    change(data := data.clone())
    found = predict(model, data if has_ids else without(data, "node_ids"))[:600]
    assert (found.argmax(1) == expected.argmax(1)).float().mean() > 0.97


def test_most_of_the_nodes_keep_the_whole_blend_and_another_graph_does_not(trained):
    data, model, expected = trained
    rest = data.subgraph(torch.arange(20, 600))
    rest.node_ids = data.node_ids[20:]
    assert (predict(model, rest).argmax(1) == expected[20:].argmax(1)).float().mean() > 0.95
    with pytest.warns(UserWarning, match="not the nodes and edges that the blend"):
        predict(model, data.clone().update({"edge_index": planted(600, seed=1).edge_index}))


def test_a_new_node_takes_its_neighbours_embedding():
    data = planted(300).update({"node_ids": list(range(300))})
    result = fit(data, Recipe(epochs=30, embedding=3, second_graph=None, num_layers=1))
    data.node_ids = [*range(280), *range(1000, 1020)]
    assert (predict(result, data).argmax(1) == result.predictions)[280:].float().mean() > 0.9


def test_weights_that_are_missing_are_refused():
    data = planted()
    result = fit(data.clone().update({"edge_weight": torch.rand(data.num_edges)}), Recipe(epochs=2))
    with pytest.raises(ValueError, match="these have none"):
        predict(result, data)


@pytest.mark.parametrize("recipe", [Recipe(epochs=20, hops=None), Recipe(epochs=20, embedding=3)])
def test_a_featureless_model_knows_its_graph(recipe):
    data = without(planted(), "x")
    data.node_ids = [f"n{node}" for node in range(90)]
    result = fit(data, recipe, class_weight="balanced")
    other, order = shuffled(data)
    close(predict(result, other), result.probabilities[order])
    with pytest.raises(ValueError, match="not the nodes and edges that the model was trained on"):
        predict(result, without(planted(seed=1), "x").update({"node_ids": data.node_ids}))
    close(result.model(data).local.softmax(1), result.probabilities)
    for graph in (other, without(planted(seed=1), "x")):
        with pytest.raises(ValueError, match="Use predict"):
            result.model(graph)
    with pytest.raises(ValueError, match="fits one graph only"):
        predict(result, without(data, "node_ids").subgraph(torch.arange(3)))
    one_more_edge(data)
    assert (predict(result, data).argmax(1) == result.predictions).float().mean() > 0.9


def test_new_rows_that_are_joined_only_to_each_other_are_refused():
    pd = pytest.importorskip("pandas")
    data = planted(300)
    table = pd.DataFrame(data.x.numpy()).add_prefix("f").assign(label=data.y.numpy())
    table.insert(0, "id", [f"n{node}" for node in range(300)])
    old = read_graph(nodes=table[:200], knn=5)
    model = fit(old, Recipe(epochs=20)).model
    predict(model, read_graph(nodes=table, like=model))
    with pytest.raises(ValueError, match=r"joined only to each other.*Scorer"):
        predict(model, read_graph(nodes=table[200:], like=model))
