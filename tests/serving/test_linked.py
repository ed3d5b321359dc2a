"""``score_rows`` on new rows of linked tables."""

import functools
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import torch

from pyg_dualgcn import Recipe, Scorer, export_onnx, fit, predict, read_tables
from tests.graphs import close

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def shop(timed):
    """With time, the targets are dated questions about customers. Items inherit their time."""
    random, frame = np.random.default_rng(0), pd.DataFrame

    def ids(prefix, high, count=None):
        numbers = np.arange(high) if count is None else np.sort(random.integers(high, size=count))
        return [f"{prefix}{number}" for number in numbers]

    tables = {
        "customers": frame({"id": ids("c", 80), "age": random.normal(40, 9, 80)}),
        "products": frame({"id": ids("p", 12), "price": random.random(12)}),
        "orders": frame({"id": ids("o", 400), "customer_id": ids("c", 80, 400)}),
        "items": frame({"order_id": ids("o", 400, 900), "count": random.integers(1, 9, 900)}),
    }
    tables["orders"]["total"] = np.where(random.random(400) < 0.1, np.nan, random.random(400))
    tables["orders"]["shop"] = random.permutation(ids("s", 5, 400))
    tables["items"]["product_id"] = random.permutation(ids("p", 12, 900))
    target = tables["customers"]
    if timed:
        tables["orders"]["day"] = random.integers(50, size=400)
        target = tables["questions"] = frame({"customer_id": ids("c", 80, 200)})
        target["day"] = random.integers(50, size=200)
    target["leaves"] = random.choice(["yes", "no"], len(target))
    return tables


def new_rows(timed):
    """Of a new customer and a stored one, with a new product and a new shop."""
    frame = pd.DataFrame
    orders = {"id": ["x", "y", "z", "w"], "customer_id": ["ann", "ann", "c3", "ann"]}
    items = {"order_id": ["x", "x", "y", "z", "w", "o9"], "count": [1, 2, 3, 4, 5, 6]}
    tables = {
        "customers": frame({"id": ["ann", "bob"], "age": [25, None]}),
        "products": frame({"id": ["gift"], "price": [0.3]}),
        "orders": frame(
            orders | {"total": [0.1, 0.9, 0.5, None], "shop": ["s1", "web", "s1", None]}
        ),
        "items": frame(items | {"product_id": ["p1", "gift", "p2", "gift", "p1", None]}),
    }
    if timed:
        tables["orders"]["day"] = [20, 30, 25, 45]
        asked = {"customer_id": ["ann", "ann", "c3", "c4", "bob"], "day": [30, 50, 40, 30, 10]}
        tables["questions"] = frame(asked)
    return tables


@functools.cache
def trained(timed):
    options = {"time_columns": ["orders.day", "questions.day"]} if timed else {}
    label = "questions.leaves" if timed else "customers.leaves"
    data = read_tables(shop(timed), label_column=label, links={"orders.shop": "shop"}, **options)
    model = fit(data, Recipe(epochs=3, hidden_channels=4, second_graph=None)).model
    return model, data, Scorer(model, data)


@pytest.mark.parametrize("timed", [True, False])
def test_the_summaries_are_those_of_the_tables_with_the_new_rows(timed):
    (model, data, scorer), new = trained(timed), new_rows(timed)
    size = data[model.summarizer.target].num_nodes
    whole = {name: pd.concat([rows, new[name]]) for name, rows in shop(timed).items()}
    whole = read_tables(whole, like=model)
    close(scorer._reader.read(new, None, {}).x, model.summarizer(whole).x[size:])
    found = scorer.score_rows(new)
    if timed:  # Then no edge joins the targets, and the answer is exact too.
        assert found["id"][0] == "ann@30"
        assert found["day"].tolist() == ["30", "50", "40", "30", "10"]
        expected = predict(model, whole, output="calibrated")[size:, 1]
        close(torch.tensor(found["probability of yes"].tolist()), expected)
    else:
        assert found["id"].tolist() == ["ann", "bob"]
    with ThreadPoolExecutor(3) as pool:
        assert all(each.equals(found) for each in pool.map(scorer.score_rows, [new] * 3))


def test_a_new_row_counts_only_before_the_target_s_time():
    scorer, new = trained(True)[2], new_rows(True)
    found = scorer._reader.read(new, None, {}).x
    new["orders"].loc[1, "total"], new["items"].loc[2, "count"] = 0.2, 8  # On day 30.
    changed = (scorer._reader.read(new, None, {}).x != found).any(1)
    assert changed[[0, 1, 3, 4]].tolist() == [False, True, False, False]


def test_a_model_without_features_scores_a_new_row_from_its_neighbors():
    random, area = np.random.default_rng(0), np.arange(90) % 3
    authors = [f"a{3 * random.integers(6) + area[paper]}" for paper in range(90) for _ in range(2)]
    tables = {
        "papers": pd.DataFrame({"id": range(90), "area": np.array(["x", "y", "z"])[area]}),
        "wrote": pd.DataFrame({"paper_id": np.arange(90).repeat(2), "author": authors}),
    }
    data = read_tables(tables, label_column="papers.area", links={"wrote.author": "author"})
    model = fit(data, Recipe(epochs=20, second_graph=None)).model
    assert model.summarizer.is_transductive
    wrote = pd.DataFrame({"paper_id": [90, 91, 92, 92], "author": ["a2", "a0", "a1", "somebody"]})
    new = {"papers": pd.DataFrame({"id": [90, 91, 92, 93]}), "wrote": wrote}
    assert Scorer(model, data).score_rows(new)["prediction"][:3].tolist() == ["z", "x", "y"]


def test_mistakes_are_named(tmp_path):
    (model, _, scorer), new = trained(False), new_rows(False)
    for change, message in [
        ({"orders": new["orders"].replace("c3", "nobody")}, "'nobody' is no stored or new row"),
        ({"orders": new["orders"].drop(columns="total")}, "lacks the model's columns 'total'"),
        ({"customers": new["customers"].replace("bob", "c1")}, "'c1' is stored already"),
        ({"customers": new["customers"][:0]}, "no new rows of 'customers'"),
        ({"order": new["orders"]}, "no table 'order'"),
    ]:
        with pytest.raises(ValueError, match=message):
            scorer.score_rows(new | change)
    with pytest.raises(TypeError, match="use score_rows"):
        scorer.score(torch.zeros(1, 3))
    with pytest.raises(ValueError, match="typed graph"):
        export_onnx(model, tmp_path / "model.onnx")


def test_new_rows_may_spell_a_key_otherwise_or_refer_to_nothing():
    scorer, tables = trained(False)[2], new_rows(False)
    expected = scorer.score_rows(tables)
    tables["items"]["product_id"] = ["P1", "GIFT", "p2", "gift", "p1", "0"]
    assert scorer.score_rows(tables).equals(expected)
