"""What a release stored, every later release opens."""

import csv
import json
import shutil

import pytest
import torch
from safetensors import safe_open
from torch_geometric.data import Batch, Data, HeteroData, InMemoryDataset
from torch_geometric.nn import SAGEConv

from pyg_dualgcn import (
    DualGCN,
    PPMIConv,
    PPMITransform,
    Recipe,
    fit,
    load,
    open_graph,
    ppmi_of,
    predict,
    read_graph,
    read_tables,
    save,
)
from pyg_dualgcn._backend.archive import read_archive, write_archive
from pyg_dualgcn.training.network.step import OptimizerStep
from tests.graphs import ROOT, close, without

pytestmark = pytest.mark.filterwarnings("ignore:There were too few", "ignore:.* missing numbers")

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


def test_an_unfinished_search_of_the_default_recipe(tmp_path):
    data, seen = Data(**torch.load(V1_MORE / "graph.pt")), []
    shutil.copytree(V1_MORE / "checkpoint", tmp_path, dirs_exist_ok=True)
    recipe = Recipe(hidden_channels=4, epochs=10, dropout=0.0, node_dropout=0.0)
    with pytest.raises(ValueError, match="metric was 'accuracy'"):
        fit(data, recipe, checkpoint=tmp_path, metric="roc_auc")
    for _ in range(2):  # The second time, the folder has files of both versions.
        result = fit(data, recipe, checkpoint=tmp_path, callback=seen.append)
        close(result.probabilities, torch.load(V1_MORE / "probabilities.pt"), 1e-3)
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
    assert load(V2_MORE / "known-labels.safetensors").metadata["recipe"]["edge_summaries"] is False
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
    monkeypatch.setattr(OptimizerStep, "__call__", None)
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


V3_MORE = V1.with_name("v3-more")
KEY = "pyg_dualgcn.checkpoint"
THIRD = torch.load(V3_MORE / "expected.pt")


def graph_named(name, model=None):
    tables = V3_MORE / "tables"
    if name in ("tables", "nodes alone"):
        edges = tables / "edges.csv" if name == "tables" else None
        return read_graph(edges, tables / "nodes.csv", like=model)
    if name == "shop":
        return read_tables(V3_MORE / "shop", like=model)
    if name in THIRD["typed graphs"]:
        return HeteroData.from_dict(THIRD["typed graphs"][name])
    return Data(**THIRD["graphs"][name])


def gaps(found, expected):
    """Each node's largest difference. Values are measured against their spread."""
    assert found.shape == expected.shape
    found, expected = (each.double().reshape(len(each), -1) for each in (found, expected))
    unit = expected.std(0) if expected.abs().max() > 2 else 1
    return ((found - expected) / unit).abs().amax(1)


@pytest.mark.parametrize("name", THIRD["models"])
def test_every_model_of_version_3_predicts_as_it_did(name, tmp_path, monkeypatch):
    if "pretrained" in name:
        pytest.importorskip("sentence_transformers").SentenceTransformer(
            "sentence-transformers/all-MiniLM-L6-v2"  # A saved model does not download it.
        )
        monkeypatch.setenv("PYG_DUALGCN_CACHE", str(tmp_path))
    has_trees = name.startswith("blend") or name in ("typed", "typed-timed", "linked-timed")
    if has_trees:
        pytest.importorskip("lightgbm")
    expected, model = THIRD["models"][name], load(V3_MORE / "models" / f"{name}.safetensors")
    data = graph_named(expected["graph"], model)
    save(model, tmp_path)  # In today's format.
    for each, output in [
        (model, "probabilities"),
        (model, "calibrated"),
        (model, "predictions"),
        (load(tmp_path), "calibrated"),
    ]:
        is_same = gaps(predict(each, data, output=output), expected[output]) < 2e-3
        # A value that rounds across a threshold or a tree's cut changes that node alone.
        assert is_same.float().mean() >= (0.95 if has_trees or output == "predictions" else 1)


def restored(name):
    stored = THIRD["state dicts"][name]
    model = DualGCN(**stored["arguments"], conv=SAGEConv if name == "sage" else None)
    model.load_state_dict(stored["state"])
    return model.eval()


@pytest.mark.parametrize("name", THIRD["state dicts"])
def test_state_dicts(name):
    stored = THIRD["state dicts"][name]
    close(restored(name)(PPMITransform()(graph_named(stored["graph"]))), stored["outputs"], 1e-3)


def transformed(name):
    """PyG's own objects, after a ``PPMITransform`` whose settings were not the defaults."""
    return torch.load(V3_MORE / "transformed" / name, weights_only=False)


def transformed_dataset():
    dataset = InMemoryDataset()
    dataset.load(str(V3_MORE / "transformed" / "dataset.pt"))
    return dataset


@pytest.mark.parametrize(
    ("kind", "opened"),
    [
        ("data", lambda: transformed("data.pt")),
        ("data", lambda: open_graph(V3_MORE / "graph")),
        ("batch", lambda: transformed("batch.pt")),
        ("batch", lambda: Batch.from_data_list(transformed("graphs.pt"))),
        ("batch", lambda: Batch.from_data_list(transformed("batch.pt").to_data_list())),
        ("batch", lambda: Batch.from_data_list(list(transformed_dataset()))),
    ],
)
def test_transformed_data_keeps_its_ppmi_graph(kind, opened):
    close(restored("plain")(opened()), THIRD["transformed"][kind])


def test_transformed_typed_data_keeps_its_ppmi_relation():
    expected, conv = THIRD["transformed"]["typed"], PPMIConv(3, 2)
    conv.load_state_dict(expected["state"])
    relation = transformed("typed.pt")["author", "ppmi", "author"]
    close(conv(expected["x"], relation.edge_index, relation.edge_weight), expected["output"])


def test_a_stored_graph_of_tables():
    graph = open_graph(V3_MORE / "table-graph")
    found = predict(load(V3_MORE / "models" / "table-basic.safetensors"), graph)
    close(found, THIRD["models"]["table-basic"]["probabilities"], 1e-3)
    close(graph_named("tables", graph).x.to_dense(), graph.x.to_dense())


def forget_summaries(file):
    """Their checksums depend on last bits, which are the processor's."""
    header, tensors = read_archive(file, KEY, 3)
    del header["identity"]["data.x"], header["identity"]["data.edge_index"]
    write_archive(file, KEY, 3, header, tensors)


def test_a_checkpoint_of_a_typed_graph_with_time(tmp_path):
    pytest.importorskip("lightgbm")
    shutil.copytree(V3_MORE / "checkpoints" / "finished-timed", tmp_path, dirs_exist_ok=True)
    forget_summaries(tmp_path / "run-0.safetensors")
    recipe = Recipe.named("best", epochs=4, hidden_channels=4)
    result = fit(graph_named("timed"), recipe, checkpoint=tmp_path, callback=pytest.fail)
    assert [each["epochs"] for each in result.candidates if each["recipe"]] == [4]
    assert gaps(result.probabilities, torch.load(V3_MORE / "finished-timed.pt")).median() < 0.05


@pytest.mark.parametrize("name", THIRD["checkpoints"])
def test_checkpoints_of_version_3(name, tmp_path):
    stored, seen = THIRD["checkpoints"][name], []
    shutil.copytree(V3_MORE / "checkpoints" / name, tmp_path, dirs_exist_ok=True)
    if "typed" in name:
        forget_summaries(tmp_path / "run-0.safetensors")
    data, recipe = graph_named(stored["graph"]), Recipe.named("tuned", **stored["settings"])
    result = fit(data, recipe, checkpoint=tmp_path, callback=seen.append, **stored["options"])
    assert [each["epoch"] for each in seen] == stored["epochs left"]
    assert gaps(predict(result, data), stored["probabilities"]).max() < 1e-2


def test_an_earlier_search_begins_no_network_and_resumes_only_its_last(tmp_path):
    stored, seen = THIRD["checkpoints"]["finished-blend"], []
    # Two runs that were ended at the same epoch: the first was dropped, the second interrupted.
    header, tensors = read_archive(V3_MORE / "checkpoints/unfinished/run-1.safetensors", KEY, 3)
    header["identity"]["recipe.blend"] = True
    for draw in range(2):
        header["candidate"]["draw"] = draw
        write_archive(tmp_path / f"run-{draw}.safetensors", KEY, 3, header, tensors)
    recipe = Recipe.named("tuned", **stored["settings"])
    for _ in range(2):  # The second time, the folder has files of two releases.
        result = fit(graph_named("classes"), recipe, checkpoint=tmp_path, callback=seen.append)
        assert [each["epochs"] for each in result.candidates if each["recipe"]] == [4, 8]
        assert "linear" in [each["name"] for each in result.candidates]
    assert [(each["candidate"], each["epoch"]) for each in seen] == [(1, e) for e in range(4, 8)]


def test_a_checkpoint_of_tables_whose_split_was_drawn(tmp_path):
    shutil.copytree(V3_MORE / "checkpoints" / "drawn-split", tmp_path, dirs_exist_ok=True)
    others = ["size", "joined", "tags", "place", "title", "body", "spend", "topics"]
    files = V3_MORE / "tables" / "edges.csv", V3_MORE / "tables" / "nodes.csv"
    data = read_graph(*files, label_column="label", ignore_columns=others)
    result = fit(data, Recipe(**SMALL), checkpoint=tmp_path, callback=pytest.fail)
    close(result.probabilities, torch.load(V3_MORE / "drawn-split.pt"), 1e-3)


V4 = V1.with_name("v4")


@pytest.mark.filterwarnings("ignore:With knn=")
@pytest.mark.parametrize("name", ["plain", "blend", "texts", "merged", "forecast"])
def test_models_of_version_4(name):
    if name in ("blend", "forecast"):
        pytest.importorskip("lightgbm")
    expected, model = torch.load(V4 / "expected.pt")[name], load(V4 / f"{name}.safetensors")
    found = predict(model, graph_named(expected["graph"], model), output="calibrated")
    # A value that rounds across a tree's cut changes that node alone.
    assert (gaps(found, expected["calibrated"]) < 2e-3).float().mean() >= 0.95


@pytest.mark.parametrize("name", ["walks", "likeness"])
def test_data_with_a_checksum_of_version_2_keeps_its_ppmi_graph(name):
    data = Data(**torch.load(V4 / "transformed.pt")[name])
    assert ppmi_of(data)[0] is data.ppmi_edge_index
    data.edge_index = data.edge_index[:, 2:]
    settings = {"top_k": 3, "feature_neighbors": 2 if name == "likeness" else None}
    close(ppmi_of(data), ppmi_of(PPMITransform(**settings)(Data(data.x, data.edge_index))))
