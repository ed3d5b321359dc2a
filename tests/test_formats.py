"""What a release stored, every later release opens."""

import csv
import json
import shutil

import pytest
import torch
from torch_geometric.data import Data

from pyg_dualgcn import PPMITransform, Recipe, fit, load, open_graph, predict, read_graph
from tests.graphs import ROOT, close

V1 = ROOT / "tests" / "fixtures" / "v1"


def test_model():
    model = load(V1)
    data = read_graph(V1 / "edges.csv", V1 / "nodes.csv", like=model)
    confidence, labels = predict(model, data, output="calibrated").max(1)
    rows = list(csv.DictReader((V1 / "predictions.csv").read_text().splitlines()))
    assert [data.class_names[label] for label in labels] == [row["prediction"] for row in rows]
    assert confidence.tolist() == pytest.approx(
        [float(row["confidence"]) for row in rows], abs=1e-3
    )
    assert Recipe(**model.metadata["recipe"]).hidden_channels == 4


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
    recipe = Recipe.named("dualgcn", hidden_channels=4, epochs=6, dropout=0.0)
    history = fit(open_graph(V1 / "graph"), recipe, checkpoint=tmp_path / "checkpoint").history
    close([epoch["loss"] for epoch in history], json.loads((V1 / "losses.json").read_text()))
