import sqlite3
from pathlib import Path

import pandas as pd
import pytest
import torch
from torch_geometric.data import HeteroData

from examples.shop import make_shop
from pyg_dualgcn import Recipe, label_nodes
from pyg_dualgcn.tools.labelling import audit
from tests.cli.running import rows, run, succeeds

TIMES = "--time-column churn.date --time-column orders.date"
SHOP = f"--tables shop --label-column churn.churned {TIMES}"


@pytest.fixture(autouse=True)
def shop(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("shop").mkdir()
    tables = make_shop(300)
    tables["churn"].loc[:19, "churned"] = None
    for name, table in tables.items():
        table.to_csv(f"shop/{name}.csv", index=False)
    return tables


def test_train_predict_and_explain(shop):
    printed = succeeds(f"train {SHOP} --epochs 5 --out run --embeddings vectors.csv")
    assert printed.startswith("Read") and "Its table alone" in printed and "--folds" not in printed
    table, keys = pd.read_csv("run/predictions.csv"), ["id", "customer_id", "date"]
    assert list(table)[:3] == keys == list(rows(Path("vectors.csv"))[0])[:3]
    assert table["customer_id"].tolist() == shop["churn"]["customer_id"].tolist()
    assert table.query("split == 'train'")["date"].max() < min(table.query("split == 'test'").date)
    page = Path("run/report.html").read_text("utf-8")
    assert page.count("<rect") == len(shop) and "<td>orders</td>" in page
    assert "churn → customers → orders" in page

    succeeds("predict --model run --tables shop --out new.csv")
    new = pd.read_csv("new.csv")
    pd.testing.assert_frame_equal(new[:20], table[:20].drop(columns="split"))
    succeeds("explain --model run --tables shop --node 3 --out why.csv --page why.html")
    assert {row["id"] for row in rows(Path("why.csv"))} == {f"3@{table['date'][2]}"}
    assert "--tables" in run("predict --model run --nodes shop/churn.csv --knn 2 --out a").output


def test_a_forecast_and_the_next_one_from_newer_tables(shop):
    orders = shop["orders"]
    orders[orders["date"] < "2024-06-01"].to_csv("shop/orders.csv", index=False)
    what = "--entity customers --forecast mean(orders.days_to_deliver) --horizon 90d"
    tables = "--tables shop --time-column orders.date --ignore-columns churn"
    printed = succeeds(f"train {tables} {what} --metric mae --epochs 2 --out run")
    table = pd.read_csv("run/predictions.csv")
    assert list(table)[:3] == ["id", "as_of", "prediction"]
    known = table.dropna(subset="label").set_index(["as_of", "id"])["label"]
    for (date, part), held in table.query("split in ('val', 'test')").groupby(["as_of", "split"]):
        before = known[str(pd.Timestamp(date) - pd.Timedelta("90D"))[:10]].reindex(held["id"])
        before = before.fillna(table.query("split == 'train'")["label"].median()).to_numpy()
        errors = [abs(held["label"] - guess).mean() for guess in (held["prediction"], before)]
        (cells,) = (line.split() for line in printed.splitlines() if line.startswith(date))
        assert cells[1] == part and [*map(float, cells[-2:])] == pytest.approx(errors, abs=0.05)
        assert f"<td>{date}</td>" in Path("run/report.html").read_text("utf-8")
    assert "\nSame as last period " in printed

    orders.to_csv("shop/orders.csv", index=False)
    succeeds("predict --model run --tables shop --out today.csv")
    succeeds("predict --model run --tables shop --as-of 2024-06-01 --out then.csv")
    today, then = pd.read_csv("today.csv"), pd.read_csv("then.csv")
    assert {*today["as_of"]} == {"2024-08-23"} and today["id"].tolist() == [*range(1, 301)]
    first = table.query("split == 'unlabelled'").merge(then, on=["id", "as_of"])
    assert len(first) > 295 and abs(first["prediction_x"] - first["prediction_y"]).max() < 1e-4
    succeeds("explain --model run --tables shop --node 17 --out why.csv --page why.html")
    assert {(row["id"], row["as_of"]) for row in rows(Path("why.csv"))} == {("17", "2024-08-23")}


def test_suggested_and_audited_rows_go_back_in(monkeypatch):
    monkeypatch.setattr(audit, "_ROUNDS", 1)
    monkeypatch.setattr(audit, "_FOLDS", 2)
    succeeds(f"suggest {SHOP} --budget 3 --out next.csv --page next.html")
    filled = pd.read_csv("next.csv").assign(churned="yes")
    filled.to_csv("next.csv", index=False)
    assert filled["customer_id"].max() <= 20 and "Latest orders" in Path("next.html").read_text(
        "utf-8"
    )
    succeeds(f"audit {SHOP} --labels next.csv --out checked.csv --page checked.html")
    checked = pd.read_csv("checked.csv").merge(filled, on=["id", "customer_id", "date"])
    assert checked["churned_x"].tolist() == ["yes"] * 3


def test_a_link_is_named_and_the_remedy_for_time_works(shop):
    with sqlite3.connect("shop.db") as database:
        for name, table in shop.items():
            table.rename(columns={"product_id": "p"} if name == "orders" else {}).to_sql(
                name, database, index=False
            )
    line = "suggest --tables sqlite:///shop.db --label-column churn.churned --budget 1"
    printed = run(f"{line} --link orders.p=products").output
    remedies = [each.partition(": ")[2] for each in printed.splitlines() if "came to exist" in each]
    assert remedies == ["--time-column churn.date", "--time-column orders.date"]
    assert "orders.p" in succeeds(f"{line} --link orders.p=products {' '.join(remedies)}")
    assert "time from" not in succeeds(f"{line} --time-column False")
    flags = "--time-column churn.date --time-column orders=False --horizon 2w --time-zone UTC"
    flags += " --known-in-advance orders.date --time-format churn.date=date"
    assert "Left out" not in succeeds(f"{line} {flags}")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (f"{SHOP} --folds 3", "--folds 3 would train on later rows"),
        (f"{SHOP} --link orders.product_id", "--link takes TABLE.COLUMN=TABLE"),
        ("--tables shop", "--label-column"),
        ("--tables nosuch://me:secret@/shop --label-column a.b", "nosuch"),
    ],
)
def test_errors_are_one_message(flags, message):
    done = run(f"train {flags} --out run")
    assert done.exit_code and message in done.output and "secret" not in done.output


def test_a_typed_graph_from_pyg_with_two_labelled_types(tmp_path):
    data, topics = HeteroData(), torch.arange(90) % 3
    data["paper"].x, data["paper"].y = torch.eye(3), torch.arange(3)
    data["author"].num_nodes, data["author"].y = 90, topics
    data["author", "wrote", "paper"].edge_index = torch.stack([torch.arange(90), topics])
    found = label_nodes(data, Recipe(epochs=5), target="author", folds=2, precision=0.8)
    assert found.predictions["prediction"].astype(int).tolist() == topics.tolist()
    assert found.predictions["accepted"].any() and "y" in data["paper"]
    found.save(tmp_path / "run")
    assert "<td>author → paper</td>" in (tmp_path / "run" / "report.html").read_text("utf-8")
