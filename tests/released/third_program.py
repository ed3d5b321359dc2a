"""A program that uses what the user docs of release a608424 added: ``third_program.py FOLDER``.

It passes on that release too. A change that it fails is a break, and needs an upgrade step.
"""

import contextlib
import os
import sqlite3
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from click.testing import CliRunner
from torch_geometric.data import Data, HeteroData
from torch_geometric.nn import HeteroConv

from pyg_dualgcn import (
    GCNConv,
    PPMIConv,
    PPMITransform,
    Recipe,
    Run,
    Scorer,
    SummarizePaths,
    export_onnx,
    fit,
    label_nodes,
    load,
    predict,
    read_graph,
    read_tables,
    suggest_labels,
)
from pyg_dualgcn.cli import main as command_line

NODES = 90
QUICK = Recipe(epochs=20, hidden_channels=8, hops=(1, 1))
TIMES = {"orders": "date", "churn": "date"}


def run(command):
    done = CliRunner().invoke(command_line, command.split(), catch_exceptions=False)
    assert done.exit_code == 0, done.output


def typed_graph():
    authors, papers = torch.arange(NODES), torch.arange(NODES)
    data = HeteroData()
    data["author"].x, data["author"].y = torch.rand(NODES, 2), authors % 3
    data["paper"].x = torch.eye(3)[papers % 3] + torch.rand(NODES, 3) / 5
    data["paper"].feature_names = ["a", "b", "c"]
    wrote = torch.stack([papers.repeat(2), torch.cat([authors, (authors + 3) % NODES])])
    data["paper", "to", "author"].edge_index = wrote
    data["paper", "to", "author"].edge_attr = torch.rand(2 * NODES, 1)
    data["paper", "to", "author"].edge_attr_names = ["share"]
    return data


def typed(data):
    result = fit(data, Recipe(epochs=5), target="author")
    assert result.test_accuracy > 0.9 and result.model.summarizer.left_out == []
    torch.testing.assert_close(predict(result.model, data), result.probabilities)
    flat = SummarizePaths("author", scale=True, embedding=False)(data)
    assert flat.x.shape == (NODES, len(flat.feature_names)) and torch.equal(
        flat.y, data["author"].y
    )

    data = PPMITransform(node_types=["author"])(data)
    conv = HeteroConv(
        {
            ("paper", "to", "author"): GCNConv((-1, -1), 4, add_self_loops=False),
            ("author", "ppmi", "author"): PPMIConv(-1, 4),
        }
    )
    out = conv(data.x_dict, data.edge_index_dict, edge_weight_dict=data.edge_weight_dict)
    assert out["author"].shape == (NODES, 4)
    data = typed_graph()
    data["author"].y[30:] = -1
    assert suggest_labels(data, budget=2, target="author").min() >= 30


def serving():
    nodes = torch.arange(NODES)
    ring = torch.stack([nodes, (nodes + 3) % NODES])
    data = Data(torch.eye(3)[nodes % 3] + 0.1, torch.cat([ring, ring.flip(0)], 1), y=nodes % 3)
    result, new = fit(data, QUICK), torch.tensor([[1, NODES], [NODES, 1]])
    assert Scorer(result, data).score(data.x[1:2], new, output="predictions").tolist() == [1]
    if all(map(find_spec, ["onnx", "onnxscript", "onnxruntime"])):
        import onnxruntime

        export_onnx(result.model, "model.onnx", edge_weight=False)
        inputs = {"x": data.x.numpy(), "edge_index": data.edge_index.numpy()}
        (probabilities,) = onnxruntime.InferenceSession("model.onnx").run(["output"], inputs)
        np.testing.assert_allclose(probabilities, result.probabilities, atol=1e-4)
    data.edge_attr = torch.rand(2 * NODES, 2)
    recipe = Recipe(epochs=2, edge_summaries=True, num_layers=1, second_graph=None)
    assert fit(data, recipe, use_edge_attr=True).recipe.edge_summaries


def one_table(random):
    ids, kinds = [f"n{i}" for i in range(NODES)], np.arange(NODES) % 3
    nodes = pd.DataFrame({"id": ids, "topic": [f"t{kind}" for kind in kinds]})
    nodes[["a", "b", "c"]] = (np.eye(3)[kinds] + random.normal(0, 0.3, (NODES, 3))).round(2)
    nodes.loc[80:, "topic"] = ""
    edges = pd.DataFrame({"source": ids, "target": ids[3:] + ids[:3]})
    nodes.to_csv("nodes.csv", index=False)
    edges.to_csv("edges.csv", index=False)
    amounts = edges.assign(amount=random.random(NODES))
    data = read_graph(amounts, nodes, label_column="topic", edge_columns=["amount"], quoted=True)
    assert data.edge_attr.size(1) == 1

    data = read_graph("edges.csv", "nodes.csv", label_column="topic", column_types="auto")
    done = label_nodes(data, QUICK, precision=0.6, runs=1, baselines=False, seed=1, patience=50)
    assert isinstance(done, Run) and done.result.test_accuracy > 0.8
    assert len(done.scores) == 1 and len(done.predictions.query("accepted")) > 0
    assert all(isinstance(each, str) for each in [done.verdict, *done.remarks, *done.warnings])
    assert set(done.explain("n1")["id"]) == {"n1"}
    assert "doubt" in done.audit(recipe=Recipe(epochs=2, hops=(1, 1)))
    done.save("run", overwrite=True)
    assert Path("run/report.html").exists() and data.sources == ["edges.csv", "nodes.csv"]

    model = load("run")
    scorer = Scorer(model, read_graph("edges.csv", "nodes.csv", like=model))
    new_nodes = pd.DataFrame({"id": ["new"], "a": [0.1], "b": [1.1], "c": [0.1]})
    new_edges = pd.DataFrame({"source": ["new"], "target": ["n1"]})
    assert scorer.score_rows(new_nodes, new_edges)["prediction"].tolist() == ["t1"]
    new_nodes.to_csv("new_nodes.csv", index=False)
    new_edges.to_csv("new_edges.csv", index=False)
    run(
        "predict --model run --edges edges.csv --nodes nodes.csv --edge-columns False "
        "--new-nodes new_nodes.csv --new-edges new_edges.csv --out new.csv"
    )
    assert {"id", "prediction", "accepted"} <= set(pd.read_csv("new.csv", encoding="utf-8-sig"))


def shop(random):
    """Customers who spend little leave. Each is asked about once, after the orders."""
    ids, spends = np.arange(NODES) + 1, random.random(NODES) < 0.5
    buyers, start = np.repeat(ids, 3), pd.Timestamp("2024-01-01")

    def dates(days):
        return (start + pd.to_timedelta(days, "D")).strftime("%Y-%m-%d")

    orders = pd.DataFrame({"id": np.arange(3 * NODES) + 1, "buyer": buyers})
    orders["date"] = dates(random.integers(0, 100, 3 * NODES))
    orders["total"] = (random.normal(50, 9, 3 * NODES) + 40 * spends[buyers - 1]).round(2)
    churn = pd.DataFrame({"customer_id": ids, "date": dates(100 + ids)})
    churn["churned"] = np.where(spends, "no", "yes")
    customers = pd.DataFrame({"id": ids, "age": random.integers(18, 80, NODES)})
    return {"customers": customers, "orders": orders, "churn": churn}


def linked_tables(tables):
    Path("shop").mkdir()
    for name, table in tables.items():
        table.to_csv(f"shop/{name}.csv", index=False)
    options = {"label_column": "churn.churned", "links": {"orders.buyer": "customers"}}
    data = read_tables("shop", time_columns=TIMES, ignore_columns="customers.age", **options)
    assert ("orders", "buyer", "customers") in data.edge_types and "orders" in data.summary
    assert data["churn"].class_names == ["no", "yes"] and data["orders"].time.min() > 1.7e9
    result = fit(data)
    assert result.test_scores["roc_auc"] > 0.9
    again = read_tables(tables, like=result)
    torch.testing.assert_close(predict(result.model, again), result.probabilities)
    new = pd.DataFrame({"customer_id": [1], "date": ["2024-07-01"]})
    assert len(Scorer(result, again).score_rows({"churn": new})) == 1

    source = "shop"
    if find_spec("sqlalchemy"):
        with contextlib.closing(sqlite3.connect(source := "shop.db")) as database:
            for name, table in tables.items():
                table.to_sql(name, database, index=False)
    run(
        f"train --tables {source} --label-column churn.churned --link orders.buyer=customers "
        "--time-column orders.date --time-column churn.date --precision 0.5 --epochs 5 --out linked"
    )
    run(f"predict --model linked --tables {source} --out linked.csv")
    assert len(pd.read_csv("linked.csv")) == NODES


def main(folder):
    os.chdir(folder)
    torch.manual_seed(0)
    random = np.random.default_rng(0)
    typed(typed_graph())
    serving()
    one_table(random)
    linked_tables(shop(random))


if __name__ == "__main__":
    main(sys.argv[1])
