"""What a release stored, every later release opens."""

import csv
import json
import shutil

import pytest
import torch
from safetensors import safe_open
from torch_geometric.data import Data, HeteroData
from torch_geometric.nn import SAGEConv

from pyg_dualgcn import PPMITransform, Recipe, fit, load, open_graph, predict, read_graph, save
from pyg_dualgcn.training.network.step import Step
from pyg_dualgcn.training.recipe import PLAIN
from tests.graphs import ROOT, close, without

V1 = ROOT / "tests" / "fixtures" / "v1"
V1_MORE, V2_MORE = V1.with_name("v1-more"), V1.with_name("v2-more")


def test_model():
    model = load(V1)
    data = read_graph(V1 / "edges.csv", V1 / "nodes.csv", like=model)
    confidence, labels = predict(model, data, output="calibrated").max(1)
    rows = list(csv.DictReader((V1 / "predictions.csv").read_text().splitlines()))
    assert [data.class_names[label] for label in labels] == [row["prediction"] for row in rows]
    assert confidence.tolist() == pytest.approx(
        [float(row["confidence"]) for row in rows], abs=1e-3
    )
    recipe = Recipe(**model.metadata["recipe"])
    assert (recipe.hidden_channels, recipe.residual, recipe.ranking) == (4, False, False)


@pytest.mark.parametrize(
    "stored",
    [lambda: open_graph(V1 / "graph"), lambda: Data(**torch.load(V1 / "pre_transformed.pt"))],
)
def test_graphs(stored):
    model, fresh = load(V1), PPMITransform()(read_graph(V1 / "edges.csv", V1 / "nodes.csv"))
    close(model(stored()), model(fresh))
    close(predict(model, stored()), predict(model, fresh))
    assert stored().node_ids == list("abcdefgh")


def test_checkpoint(tmp_path):
    shutil.copytree(V1 / "checkpoint", tmp_path / "checkpoint")
    recipe, seen = Recipe.named("dualgcn", hidden_channels=4, epochs=6, dropout=0.0), []
    with safe_open(V1 / "checkpoint" / "run-0.safetensors", "pt") as file:
        done = len(json.loads(file.metadata()["pyg_dualgcn.checkpoint"])["history"])
    graph = open_graph(V1 / "graph")
    history = fit(graph, recipe, checkpoint=tmp_path / "checkpoint", callback=seen.append).history
    assert done > 0 and [epoch["epoch"] for epoch in seen] == list(range(done, 6))
    close([epoch["loss"] for epoch in history], json.loads((V1 / "losses.json").read_text()))


@pytest.fixture
def released():
    """A graph of two classes, and the result that version 0.1 pickled for it."""
    result, transform = torch.load(V1_MORE / "pickled.pt", weights_only=False)
    return Data(**torch.load(V1_MORE / "graph.pt")), result, transform


def test_pickles(released):
    data, result, transform = released
    close(predict(result, data), result.probabilities)
    close(result.model(transform(data)).local.softmax(1), result.probabilities)
    assert torch.equal(result.predictions, result.probabilities.argmax(1))
    stored = {name: value for name, value in vars(result.recipe).items() if name not in PLAIN}
    for recipe in (result.recipe, Recipe(**stored)):
        assert (recipe.hidden_channels, recipe.ranking) == (4, False)


def test_an_unfinished_search_of_the_default_recipe(released, tmp_path):
    (data, expected, _), seen = released, []
    shutil.copytree(V1_MORE / "checkpoint", tmp_path, dirs_exist_ok=True)
    recipe = Recipe(hidden_channels=4, epochs=10, dropout=0.0, node_dropout=0.0)
    with pytest.raises(ValueError, match="metric was 'accuracy'"):
        fit(data, recipe, checkpoint=tmp_path, metric="roc_auc")
    for _ in range(2):  # The second time, the folder has files of both versions.
        result = fit(data, recipe, checkpoint=tmp_path, callback=seen.append)
        close(result.probabilities, expected.probabilities, 1e-3)
    assert [(each["candidate"], each["epoch"]) for each in seen[:5]] == [
        (1, e) for e in range(5, 10)
    ]
    assert len(seen) == 5 and len(result.candidates) == 2


def test_version_2(tmp_path):
    folder = V1.with_name("v2")
    expected, seen = torch.load(folder / "expected.pt"), []
    data, unit = Data(**expected["graph"]), expected["model"].std(0)
    close(predict(load(folder), data) / unit, expected["model"] / unit, 1e-3)
    shutil.copytree(folder / "checkpoint", tmp_path, dirs_exist_ok=True)
    recipe = Recipe(residual=True, hidden_channels=4, num_layers=1, epochs=8, dropout=0.0)
    result = fit(data, recipe, checkpoint=tmp_path, callback=seen.append)
    assert [(each["candidate"], each["epoch"]) for each in seen] == [(1, e) for e in range(4, 8)]
    close(result.predictions / unit, expected["checkpoint"] / unit, 1e-3)


@pytest.fixture(scope="module")
def stored():
    return torch.load(V2_MORE / "expected.pt")


def test_more_models_of_version_2(stored):
    data, large = Data(**stored["graph"]), Data(**stored["large graph"])
    close(predict(load(V2_MORE / "blend.safetensors"), data), stored["finished-blend"], 1e-3)
    close(predict(load(V2_MORE / "known-labels.safetensors"), large), stored["known-labels"], 1e-3)
    close(predict(load(V2_MORE / "sage.safetensors", conv=SAGEConv), data), stored["sage"], 1e-3)
    featureless = load(V2_MORE / "featureless.safetensors")
    close(predict(featureless, without(data, "x")), stored["featureless"], 1e-3)


@pytest.mark.filterwarnings("ignore:With knn=")
@pytest.mark.parametrize(("name", "edges"), [("tables", V2_MORE / "edges.csv"), ("knn", None)])
def test_a_model_of_version_2_reads_tables_as_it_did(name, edges, stored):
    model = load(V2_MORE / f"{name}.safetensors")
    data = read_graph(edges, V2_MORE / "nodes.csv", like=model)
    # These models rank a word's weights that differ in the last bit, which scikit-learn decides.
    gaps = (predict(model, data, output="calibrated") - stored[name]).abs()
    assert gaps.median() < 1e-3 and gaps.max() < 0.02


def test_pickles_of_the_second_release(stored, tmp_path):
    found, data = torch.load(V2_MORE / "pickled.pt", weights_only=False), Data(**stored["graph"])
    for name, graph in [("blend", data), ("residual", data), ("featureless", without(data, "x"))]:
        close(predict(found[name], graph), found[name].probabilities, 1e-3)
        save(found[name], tmp_path)
        close(predict(load(tmp_path), graph), found[name].probabilities, 1e-3)
    close(predict(found["residual"], data, output="calibrated"), stored["calibrated"], 1e-3)
    close(
        found["branch"](data.x, data.edge_index).softmax(1), found["residual"].probabilities, 1e-3
    )
    large = Data(**stored["large graph"])
    close(predict(found["known-labels"], large), stored["known-labels"], 1e-3)
    assert found["recipe"] == Recipe(dropout=0.5, epochs=7) != Recipe(epochs=7)
    assert found["embedding"](found["transform"](data)).ppmi_embedding.shape == (120, 4)
    assert len(found["audit"].nodes) == 105 and found["explanations"][0].node == 1
    assert [each["recipe"] for each in fit(data, found["residual"].recipe).candidates] == [
        found["residual"].recipe
    ]


SMALL = {"hidden_channels": 4, "epochs": 8}
PLAIN_SEARCH = Recipe(**SMALL, dropout=0.0, node_dropout=0.0)


@pytest.mark.parametrize(
    ("name", "recipe", "refit"),
    [
        ("finished", PLAIN_SEARCH, False),
        ("finished-blend", Recipe.named("best", **SMALL, residual=True, num_layers=1), True),
    ],
)
def test_a_finished_search_returns_its_winner_untrained(
    name, recipe, refit, stored, tmp_path, monkeypatch
):
    shutil.copytree(V2_MORE / name, tmp_path, dirs_exist_ok=True)
    monkeypatch.setattr(Step, "__call__", None)
    result = fit(Data(**stored["graph"]), recipe, checkpoint=tmp_path, refit=refit)
    close(result.probabilities, stored[name], 1e-2)


@pytest.mark.parametrize(
    ("name", "graph", "recipe"),
    [
        ("unfinished", "graph", PLAIN_SEARCH),
        ("unfinished-residual", "large graph", Recipe(**SMALL)),
    ],
)
def test_an_unfinished_search_completes_its_stored_runs(name, graph, recipe, stored, tmp_path):
    shutil.copytree(V2_MORE / name, tmp_path, dirs_exist_ok=True)
    seen = []
    for _ in range(2):  # The second time, the folder has files of two versions.
        result = fit(Data(**stored[graph]), recipe, checkpoint=tmp_path, callback=seen.append)
        assert [each["epochs"] for each in result.candidates] == [8, 8]
    assert [(each["candidate"], each["epoch"]) for each in seen] == [(1, e) for e in range(4, 8)]


def test_version_3(tmp_path):
    folder = V1.with_name("v3")
    expected, seen = torch.load(folder / "expected.pt"), []
    data = Data(**expected["graph"])
    shutil.copytree(folder / "checkpoint", tmp_path, dirs_exist_ok=True)
    settings = {"num_layers": 1, "dropout": 0.0, "second_graph": None, "edge_summaries": True}
    recipe = Recipe(**SMALL, **settings)
    result = fit(data, recipe, use_edge_attr=True, checkpoint=tmp_path, callback=seen.append)
    assert [each["epoch"] for each in seen] == [4, 5, 6, 7]
    close(result.probabilities, expected["checkpoint"], 1e-3)
    typed = HeteroData.from_dict(expected["typed graph"])
    found = predict(load(folder / "typed.safetensors"), typed, output="calibrated")
    close(found, expected["typed"], 1e-3)
    pytest.importorskip("lightgbm")
    found = predict(load(folder / "blend.safetensors"), data, output="calibrated")
    # A value that rounds across one of a tree's cuts changes that node alone.
    assert ((found - expected["blend"]).abs().amax(1) < 1e-3).float().mean() > 0.9
