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


@pytest.mark.parametrize("recipe", [Recipe(epochs=20, hops=None), Recipe(epochs=20, embedding=3)])
def test_a_featureless_model_knows_its_graph(recipe):
    data = without(planted(), "x")
    data.node_ids = [f"n{node}" for node in range(90)]
    result = fit(data, recipe, class_weight="balanced")
    other, order = shuffled(data)
    close(predict(result, other), result.probabilities[order])
    with pytest.raises(ValueError, match="not the nodes and edges that the model was trained on"):
        predict(result, without(planted(seed=1), "x"))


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
