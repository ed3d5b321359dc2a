"""A program that uses what the user docs of release c434e83 added: ``second_program.py FOLDER``.

It passes on that release too. A change that it fails is a break, and needs an upgrade step.
"""

import csv
import dataclasses
import os
import sys
from pathlib import Path

import pandas as pd
import torch
from click.testing import CliRunner
from torch_geometric.data import Data
from torch_geometric.nn import SAGEConv

from pyg_dualgcn import (
    AddPPMIEmbedding,
    DualGCN,
    DualNeighborLoader,
    PPMITransform,
    Recipe,
    audit_labels,
    dual_loss,
    explain,
    fit,
    load,
    open_graph,
    ppmi_embedding,
    predict,
    read_graph,
    save,
    store_graph,
    suggest_labels,
)
from pyg_dualgcn.cli import main as command_line

NODES = 60
QUICK = {"epochs": 20, "hidden_channels": 8}
WORDS = ["paint canvas brush", "bread butter soup", "goal match team"]


def graph():
    nodes = torch.arange(NODES)
    ring = torch.stack([nodes, (nodes + 3) % NODES])
    data = Data(torch.eye(3)[nodes % 3] + 0.1, torch.cat([ring, ring.flip(0)], 1), y=nodes % 3)
    for part, name in enumerate(["train_mask", "val_mask", "test_mask"]):
        data[name] = nodes * 3 // NODES == part
    return data


def with_targets(y):
    data = graph()
    data.y = y
    return data


def models(data):
    options = {"dim": 4, "seed": 1, "walk_length": 2, "top_k": 8}
    vectors = ppmi_embedding(
        edge_index=data.edge_index, edge_weight=None, num_nodes=NODES, **options
    )
    added = AddPPMIEmbedding(attr_name="place", **options)(graph())
    assert torch.equal(added.place, vectors) and vectors.shape == (NODES, 4)
    assert AddPPMIEmbedding(4, None)(graph()).x.shape == (NODES, 7)

    model = DualGCN(3, 8, 3, residual=True, loop_weight=2.0)
    assert len(model.ppmi_convs) == 2
    calls = []
    model.ppmi_convs[0].register_forward_hook(lambda *_: calls.append(1))
    batch = next(iter(DualNeighborLoader(data, [2, 2], loop_weight=2.0, batch_size=5)))
    assert model(batch).head(5).local.shape == (5, 3) and calls
    flags = torch.eye(3)[data.y]
    dual_loss(model(data), flags, data.train_mask, 1.0, task="multilabel").backward()
    dual_loss(model(data), data.y, data.train_mask, 1.0, class_weight="balanced").backward()

    other = DualGCN(3, 8, 3, conv=SAGEConv).eval()
    save(other, "sage")
    torch.testing.assert_close(load("sage", conv=SAGEConv)(data).local, other(data).local)
    store_graph(data, "graph")
    assert open_graph("graph", verify=True).num_nodes == NODES


def fitting(data):
    seen = []
    recipe = Recipe(**QUICK, residual="auto", embedding="auto", ranking=True, blend=False)
    result = fit(
        data,
        recipe,
        task="classification",
        metric="macro_f1",
        class_weight=[1.0, 2.0, 1.0],
        refit=True,
        patience=50,
        callback=seen.append,
        time_budget=1e6,
    )
    assert isinstance(result.model, DualGCN)
    assert (result.task, result.metric) == ("classification", "macro_f1")
    assert result.val_scores["macro_f1"] == result.test_scores["accuracy"] == 1
    assert {"candidate", "epoch", "loss", "val_score"} <= set(seen[0])
    keys = {"name", "recipe", "val_score", "epochs", "seconds", "weight", "outcome"}
    assert all(keys <= set(each) for each in result.candidates)
    assert torch.equal(predict(result, data, output="predictions"), result.predictions)
    assert predict(result, data, output="calibrated").shape == (NODES, 3)
    torch.testing.assert_close(result.model(data).local.softmax(1), result.probabilities)
    assert len(fit(data, Recipe(**QUICK), callback=lambda _: True).history) == 1

    best = fit(data, Recipe.named("best", **QUICK), metric=lambda y, p: p[:, 0][y == 0].mean())
    save(best, "best")
    torch.testing.assert_close(predict(load("best"), data), best.probabilities)
    assert "recipe" in best.model.metadata
    assert abs(sum(each["weight"] for each in best.candidates) - 1) < 1e-6
    assert fit(data, dataclasses.replace(best.recipe, blend=False)).best_epoch >= 0

    flags = fit(with_targets(torch.stack([data.y == 0, data.y < 2], 1).float()), Recipe(**QUICK))
    assert flags.task == "multilabel" and flags.predictions.dtype == torch.bool
    amounts = fit(with_targets(data.y + 0.5), Recipe(**QUICK, residual=True), metric="rmse")
    assert amounts.probabilities is None and {"r2", "rmse"} <= set(amounts.test_scores)
    for metric in ("balanced_accuracy", "micro_f1", "roc_auc", "average_precision"):
        assert metric in fit(with_targets(data.y % 2), Recipe(epochs=2), metric=metric).val_scores

    graphs = [Data(data.x, data.edge_index, y=data.y) for _ in range(3)]
    several = fit(graphs, Recipe(**QUICK), val_graphs=[1], test_graphs=[2])
    assert predict(several, graphs).shape == (3 * NODES, 3)
    bare = Data(edge_index=data.edge_index, y=data.y, num_nodes=NODES)
    assert fit(bare, Recipe(**QUICK, embedding=3)).recipe.embedding == 3
    return result


def labelling(data, result):
    partly = Data(data.x, data.edge_index, y=data.y.masked_fill(data.test_mask, -1))
    assert data.test_mask[suggest_labels(data=partly, budget=3, seed=1)].all()
    recipe = Recipe(**QUICK, hops=(1, 1))
    audit = audit_labels(data=data, seed=1, recipe=recipe, task="classification")
    assert torch.equal(audit.given, data.y[audit.nodes])
    assert len(audit.suggested) == len(audit.scores) == 40
    (why,) = explain(model=result, data=data, nodes=[4], top=2, target=1)
    assert (why.node, why.name, why.target) == (4, "4", "1")
    assert why.value > 0.5 and abs(why.own_share) <= 1
    for name, share, position in (why.features[0], why.neighbors[0]):
        assert name == str(position) and abs(share) <= 1
    name, label, similarity, position = why.nearest[0]
    assert (name, label) == (str(position), "1") and similarity > 0


def write_tables():
    ids = [f"n{i}" for i in range(NODES)]
    nodes = pd.DataFrame({"id": ids, "text": [f"{WORDS[i % 3]} no{i}" for i in range(NODES)]})
    nodes["day"] = [f"{1 + i % 28:02}/02/2024" for i in range(NODES)]
    nodes["part"] = [("train", "val", "test")[i // 20] for i in range(NODES)]
    nodes["topic"] = ["?" if i > 56 else f"t{i % 3}" for i in range(NODES)]
    edges = pd.DataFrame({"source": ids, "target": ids[3:] + ids[:3]})
    nodes.to_csv("nodes.csv", index=False)
    edges.to_csv("edges.csv", index=False)
    pd.DataFrame({"id": ["n57"], "topic": ["t0"]}).to_csv("labels.csv", index=False)
    with pd.ExcelWriter("book.xlsx") as book:
        edges.to_excel(book, sheet_name="Links", index=False)
        nodes.to_excel(book, sheet_name="People", index=False)
    return edges, nodes


def reading(edges, nodes):
    options = {"label_column": "topic", "unlabelled": "?", "split_column": "part"}
    data = read_graph(
        "book.xlsx",
        "book.xlsx",
        labels=["labels.csv"],
        task="classification",
        column_types={"text": "text", "day": "date"},
        day_first=True,
        bipartite=False,
        sheet={"edges": "Links", "nodes": "People"},
        max_bytes=10**8,
        max_cell_length=1000,
        max_columns=100,
        **options,
    )
    assert data.y[56:].tolist() == [2, 0, -1, -1] and int(data.train_mask.sum()) == 20
    assert data.node_texts[0].startswith("paint")
    near = read_graph(nodes=nodes, knn=3, column_types="auto", **options)
    assert near.edge_index.size(1) >= 3 * NODES
    grouped = read_graph(edges.assign(g="a"), nodes.assign(g="a"), graph_column="g", **options)
    assert grouped.node_ids[0] == "a:n0"


def run(command):
    done = CliRunner().invoke(command_line, command.split(), catch_exceptions=False)
    assert done.exit_code == 0, done.output


def header(file):
    return next(csv.reader(Path(file).read_text("utf-8-sig").splitlines()))


def commands():
    source = (
        "--edges edges.csv --nodes nodes.csv --labels labels.csv --label-column topic "
        "--unlabelled ? --split-column part --column-types text=text --day-first --bipartite false "
        "--max-bytes 100000000 --max-cell-length 1000 --max-columns 100"
    )
    run(
        f"train {source} --out run --embeddings vectors.csv --folds 2 --keep-scored "
        "--task classification --metric macro_f1 --class-weight balanced --refit --patience 5 "
        "--time-budget 1000 --recipe best --epochs 5 --residual false --embedding none "
        "--ranking true --blend false"
    )
    probabilities = [f"probability of t{number}" for number in range(3)]
    first = ["id", "prediction", "confidence"]
    assert header("run/predictions.csv") == [*first, "split", "label", *probabilities]
    assert Path("run/report.html").exists() and header("vectors.csv")[:2] == ["id", "e0"]
    run(f"predict --model run {source} --out new.csv --embeddings vectors.csv --overwrite")
    assert header("new.csv") == [*first, "label", *probabilities]

    outputs = "--out out.csv --page page.html --overwrite"
    run(f"suggest {source} --budget 2 --seed 1 --task classification {outputs}")
    assert header("out.csv") == ["id", "topic", "about"]
    run(f"audit {source} --seed 1 --task classification {outputs}")
    assert header("out.csv") == ["id", "topic", "suggested", "doubt", "about"]
    run(f"explain --model run --node n1 --node n2 --top 3 --target t1 {source} {outputs}")
    assert header("out.csv")[:6] == ["id", "target", "kind", "name", "value", "label"]
    run(
        "train --nodes book.xlsx --sheet People --knn 3 --label-column topic --unlabelled ? "
        "--epochs 2"
    )


def main(folder):
    os.chdir(folder)
    torch.manual_seed(0)
    data = PPMITransform()(graph())
    models(data)
    labelling(data, fitting(data))
    reading(*write_tables())
    commands()


if __name__ == "__main__":
    main(sys.argv[1])
