"""Explanations of linked tables, against what pandas finds in the tables."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

from examples.shop import make_shop
from pyg_dualgcn import explain, fit, label_nodes, load, predict, read_tables, save
from pyg_dualgcn.tools.evaluation.nodes import shown_amount
from pyg_dualgcn.tools.labelling.facts import Facts
from tests.cli.running import succeeds

RELEASED = Path(__file__).parents[2] / "fixtures" / "v3-more"
OPTIONS = {"label_column": "churn.churned", "time_columns": {"churn": "date", "orders": "date"}}


@pytest.fixture(scope="module")
def shop():
    tables = make_shop(500)
    data = read_tables(tables, **OPTIONS)
    return tables, data, label_nodes(data)


def test_values_are_those_of_the_tables_in_their_own_units(shop):
    tables, data, run = shop
    rows = tables["orders"].merge(tables["churn"], on="customer_id", suffixes=("", "_asked"))
    rows = rows.query("date < date_asked").sort_values("date")
    rows = rows.merge(tables["products"], left_on="product_id", right_on="id")
    rows["age"] = (rows["date_asked"] - rows["date"]).dt.days
    groups, ids = rows.groupby("customer_id"), tables["customers"]["id"]
    days = "{:.0f} days ago".format
    expected = {
        "number of orders": (groups.size().reindex(ids, fill_value=0), shown_amount),
        "latest row of orders": (groups["age"].min(), days),
        "oldest of orders": (groups["age"].max(), days),
        "mean days_to_deliver of orders": (groups["days_to_deliver"].mean(), shown_amount),
        "total days_to_deliver of orders": (groups["days_to_deliver"].sum(), shown_amount),
        "largest days_to_deliver, among orders": (groups["days_to_deliver"].max(), shown_amount),
        "fault_rate of products, averaged over orders": (groups["fault_rate"].mean(), shown_amount),
    }
    facts = Facts(run.model.summarizer, data)
    words = [each.words for each in facts.meanings]
    own, usual = facts._values((6,))[0], facts.usual(facts.peers(6))
    for name, (values, shown) in expected.items():
        stated = facts._stated(words.index(name), own, usual)
        if values[7] != values.median():
            assert stated == f"{shown(values[7])}, where {shown(values.median())} is usual"
        else:
            assert stated == f"{shown(values[7])}, as usual"


def test_each_column_is_one_reason_and_its_value_tells_yes_from_no(shop):
    tables, data, run = shop
    order = predict(run.model, data)[:, 1].argsort()
    no, yes = explain(run.model, data, order[[0, -1]], top=50)
    assert (no.target, yes.target) == ("no", "yes")
    for why in (no, yes):
        names = [each.name for each in why.features]
        for column in ("days_to_deliver", "fault_rate"):
            assert sum(column in name for name in names) == 1
        assert sum(abs(each.share) for each in why.features) == pytest.approx(1, abs=1e-4)
        assert re.search("days_to_deliver|fault_rate", names[0]) and why.features[0].share > 0
        own, usual = map(float, re.fullmatch(r"(.+), where (.+) is usual", why.facts[0]).groups())
        assert (own > usual) == (why is yes)
        customer, date = why.name.split("@")
        assert why.verdict.startswith(f"churned of customers {customer} as of {date} is ")
        earlier = tables["orders"].query(f"customer_id == {customer} and date < '{date}'")
        listed = [int(name.split()[1]) for name, _ in why.rows["Latest orders"]]
        assert (
            earlier.set_index("id")["date"][listed].tolist() == earlier["date"].nlargest(5).tolist()
        )


def test_the_stated_threshold_is_the_one_that_decides(shop):
    _, data, run = shop
    chances = predict(run.model, data, output="calibrated")
    for output, name in enumerate(["no", "yes"]):
        (why,) = explain(run.model, data, 0, target=name)
        cut = float(re.search(f"says '{name}' above ([\\d.]+)%", why.verdict)[1]) / 100
        is_said = predict(run.model, data, output="predictions") == output
        assert chances[~is_said, output].max() - 1e-3 < cut < chances[is_said, output].min() + 1e-3


def test_python_and_the_terminal_say_the_same_and_name_the_model(shop, tmp_path):
    tables, data, run = shop
    (tmp_path / "shop").mkdir()
    for name, table in tables.items():
        table.to_csv(tmp_path / "shop" / f"{name}.csv", index=False)
    save(run.model, tmp_path / "model")
    printed = succeeds(
        f"explain --model {tmp_path / 'model'} --tables {tmp_path / 'shop'} --node 7"
    )
    (why,) = explain(run.model, read_tables(tmp_path / "shop", like=run.model), "7")
    assert str(why) in printed and "trained again on all labels" in why.verdict
    assert run.explain("7")["about"].tolist()[: len(why.facts)] == why.facts
    assert "trained again" not in explain(run.result, data, "7")[0].verdict


def test_a_forecast_of_an_amount_with_a_category(shop):
    tables = {name: shop[0][name].copy() for name in ("customers", "orders")}
    plans = tables["customers"]["plan"] = np.where(np.arange(500) % 5, "basic", "plus")
    tables["orders"]["price"] = 10 + 90 * (plans[tables["orders"]["customer_id"] - 1] == "plus")
    tables["orders"] = tables["orders"][["customer_id", "date", "price"]]
    what = {"entity": "customers", "forecast": "mean(orders.price)", "horizon": "90d"}
    model = fit(read_tables(tables, time_columns={"orders": "date"}, **what)).model
    (why,) = explain(model, read_tables(tables, like=model), "6", top=50)
    date = (tables["orders"]["date"].max() + pd.Timedelta("1D")).date()
    subject = f"mean(orders.price) of customers 6 in the 90 days from {date}"
    assert why.verdict.startswith(f"{subject} is {shown_amount(why.value)}, where ")
    facts = dict(zip((each.name for each in why.features), why.facts, strict=True))
    assert facts["plan"] == "plus, where basic is usual"


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", ["linked", "linked-timed"])
def test_a_model_of_the_release(name):
    model = load(RELEASED / "models" / f"{name}.safetensors")
    data = read_tables(RELEASED / "shop", like=model)
    (why,) = explain(model, data, torch.tensor([3]))
    assert any("is usual" in fact for fact in why.facts) and why.rows
    assert not any(re.search("log |weighted by", each.name) for each in why.features)
