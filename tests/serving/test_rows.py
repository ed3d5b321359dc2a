"""``score_rows`` on a node table and an edge table."""

import numpy as np
import pandas as pd
import pytest
import torch

from pyg_dualgcn import Recipe, Scorer, fit, load, read_graph
from pyg_dualgcn.training.prediction.pipeline import Pipeline
from pyg_dualgcn.training.prediction.table import as_frame, prediction_columns
from tests.graphs import ROOT, close
from tests.serving.models import PLAIN, SMALL, both_ways

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
ONE_STEP = Recipe(**SMALL, residual=False, hops=None, num_layers=1)


def tables(size=60):
    random, kind = np.random.default_rng(0), np.arange(size) % 2
    nodes = pd.DataFrame({"user": [f"u{n}" for n in range(size)]})
    nodes["age"], nodes["plan"] = random.normal(40 + 20 * kind), random.choice(["a", "b"], size)
    nodes["label"] = np.array(["stays", "leaves"])[kind]
    ends = random.integers(size // 2, size=(2, 200)) * 2 + np.arange(200) % 2
    edges = pd.DataFrame(
        {"source": nodes.user[ends[0]].values, "target": nodes.user[ends[1]].values}
    )
    return nodes, edges.assign(weight=random.random(200) + 2, amount=random.random(200))


NEW = pd.DataFrame({"user": ["ann", "bob"], "age": [41, 59.5], "plan": ["b", "a"]})
LINKS = pd.DataFrame(
    {"source": ["ann", "u2", "bob"], "target": ["u0", "ann", "u1"], "weight": 3, "amount": 0.5}
)


def table_of(model, data):
    answers, keys = Pipeline.of(model).answers(data), {"id": data.node_ids}
    return as_frame(
        prediction_columns(Pipeline.of(model).readout, keys, data.class_names, answers, data.y)
    )


@pytest.fixture(scope="module")
def stored():
    nodes, edges = tables()
    data = read_graph(edges, nodes)
    return Scorer(fit(data, PLAIN), data)


@pytest.mark.parametrize("options", [{}, {"directed": True, "edge_columns": "amount"}])
def test_the_table_is_that_of_predict(options, tmp_path):
    nodes, edges = tables()
    data = read_graph(edges, nodes, **options)
    model = fit(data, ONE_STEP).model
    Pipeline.of(model).readout.acceptance = {"precision": 0.9, "confidence": 0.5, "class": None}
    new = NEW.assign(label=["stays", None])
    whole = read_graph(pd.concat([edges, LINKS]), pd.concat([nodes, new]), like=model)
    expected, scorer = table_of(model, whole)[60:].reset_index(drop=True), Scorer(model, data)
    assert "accepted" in expected
    pd.testing.assert_frame_equal(scorer.score_rows(new, LINKS), expected, atol=1e-4)

    new.to_csv(tmp_path / "nodes.csv", sep=";", decimal=",", index=False)
    LINKS.to_csv(tmp_path / "edges.csv", sep=";", decimal=",", index=False)
    found = scorer.score_rows(tmp_path / "nodes.csv", tmp_path / "edges.csv", decimal=",")
    pd.testing.assert_frame_equal(found, expected, atol=1e-4)


def test_rows_need_no_label_and_no_edges(stored):
    found = stored.score_rows(NEW)
    assert found["id"].tolist() == ["ann", "bob"] and found["label"].isna().all()
    pd.testing.assert_frame_equal(stored.score_rows(NEW, LINKS[:0]), found)


@pytest.mark.parametrize(
    ("nodes", "edges", "message"),
    [
        (NEW.drop(columns="age"), LINKS, "lacks the model's feature columns 'age'"),
        (NEW.drop(columns="user"), None, "lacks the id column 'user'"),
        (NEW, LINKS.drop(columns="weight"), "'weight' is not in"),
        (NEW, LINKS.replace("u1", "nobody"), "neither stored nor .* 'nobody'"),
        (NEW, LINKS.replace("bob", "u7"), "'u7'.* joins two stored nodes"),
        (NEW.replace("bob", "u7"), None, "'u7' .* stored already"),
    ],
)
def test_mistakes_are_named(stored, nodes, edges, message):
    with pytest.raises(ValueError, match=message):
        stored.score_rows(nodes, edges)


@pytest.mark.parametrize("has_ids", [True, False])
def test_new_rows_join_their_nearest_stored_rows(has_ids):
    nodes, new = tables()[0].drop(columns="plan"), NEW.drop(columns="plan")
    nodes, new = (each if has_ids else each.drop(columns="user") for each in (nodes, new))
    data = read_graph(nodes=nodes, knn=3)
    scorer, x = Scorer(fit(data, PLAIN), data), torch.tensor([[41], [59.5]])
    found = scorer.score_rows(new)
    assert found["id"].tolist() == (["ann", "bob"] if has_ids else ["60", "61"])
    assert found["prediction"].tolist() == ["stays", "leaves"]
    nearest = (data.x.t() - x).abs().topk(3, largest=False).indices.tolist()
    index = both_ways([(60 + row, node) for row in range(2) for node in nearest[row]])
    close(scorer.score(x), scorer.score(x, index), 0.02)
    assert (scorer.score(x) - scorer.score(x, both_ways([(60, 61)]))).abs().max() > 0.02
    with pytest.raises(ValueError, match="Leave the edges out"):
        scorer.score_rows(new, LINKS)


@pytest.mark.parametrize("embedding", [None, 3])
def test_without_features_the_stored_tables_may_come_in_another_order(embedding):
    nodes, edges = tables()
    data = read_graph(edges, nodes := nodes[["user", "label"]])
    model = fit(data, Recipe(**SMALL | {"epochs": 30}, embedding=embedding)).model
    found = Scorer(model, data).score_rows(NEW[["user"]], LINKS)
    assert found["prediction"].tolist() == ["stays", "leaves"]
    turned = Scorer(model, read_graph(edges[::-1], nodes[::-1], like=model))
    pd.testing.assert_frame_equal(turned.score_rows(NEW[["user"]], LINKS), found, atol=1e-4)


def test_two_kinds_of_node_with_ids_in_common():
    nodes = tables()[0].assign(user=range(60))
    edges = pd.DataFrame({"item": np.arange(180) % 8, "user": np.arange(180) % 60})
    data = read_graph(edges, nodes, bipartite=True)
    model, new = fit(data, ONE_STEP).model, NEW.assign(user=[60, 61])[:1]
    links = pd.DataFrame({"item": [1, 2], "user": 60})
    whole = read_graph(pd.concat([edges, links]), pd.concat([nodes, new]), like=model)
    found = Scorer(model, data).score_rows(new, links)
    assert found["confidence"][0] == pytest.approx(table_of(model, whole)["confidence"][60], 1e-4)


@pytest.mark.parametrize("name", ["v1/model", "v2-more/tables", "v2-more/knn"])
def test_released_models(name):
    path = ROOT / "tests" / "fixtures" / f"{name}.safetensors"
    model, nodes = load(path), pd.read_csv(path.with_name("nodes.csv"))
    edges = None if "knn" in name else path.with_name("edges.csv")
    scorer = Scorer(model, read_graph(edges, nodes, like=model))
    new = nodes[:2].assign(**{model.metadata["columns"]["id"]: ["new", "newer"]})
    found = scorer.score_rows(new)
    assert found["id"].tolist() == ["new", "newer"] and found["confidence"].between(0, 1).all()
