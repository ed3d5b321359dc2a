"""A program that follows the user docs of release fbaeff8: ``program.py FOLDER``.

It passes on that release too. A change that it fails is a break, and needs an upgrade step.
"""

import contextlib
import csv
import dataclasses
import os
import sys
from pathlib import Path

import torch
from click.testing import CliRunner
from torch_geometric.data import Data

import pyg_dualgcn
from pyg_dualgcn import (
    DualGCN,
    DualNeighborLoader,
    DualOutput,
    FitResult,
    GCNConv,
    PPMIConv,
    PPMITransform,
    Recipe,
    clear_cache,
    compute_ppmi,
    dual_loss,
    fit,
    load,
    load_planetoid,
    open_graph,
    portable,
    predict,
    ramp_up,
    read_graph,
    save,
    store_graph,
)
from pyg_dualgcn.cli import main as command_line

NODES = 60
WALKS = {
    "walk_length": 2,
    "num_walks": 5,
    "pairs": "start",
    "self_loops": True,
    "top_k": 8,
    "shift": 1.0,
    "seed": 1,
    "row_budget": 64,
    "max_work": 1e9,
    "max_memory": 1e9,
    "progress": False,
}
SETTINGS = {
    "hidden_channels": 8,
    "num_layers": 2,
    "hops": (2, 1),
    "undirected": True,
    "feature_scaling": "l2",
    "dropout": 0.1,
    "input_dropout": 0.1,
    "node_dropout": 0.1,
    "second_graph": "ppmi",
    "walk_length": 2,
    "num_walks": 5,
    "top_k": 8,
    "consistency": 0.5,
    "ramp_length": 5,
    "supervise_both": True,
    "temperature": 0.5,
    "prior_strength": 0.5,
    "epochs": 30,
    "learning_rate": 0.05,
    "weight_decay": 1e-4,
    "decay_all_layers": False,
    "fanout": 5,
}
TABLES = {
    "id_column": "id",
    "label_column": "topic",
    "source_column": "a",
    "target_column": "b",
    "weight_column": "w",
    "edge_header": True,
    "node_header": True,
    "separator": ";",
    "decimal": ",",
    "comments": "!",
    "encoding": "cp1252",
}


def graph():
    nodes = torch.arange(NODES)
    ring = torch.stack([nodes, (nodes + 3) % NODES])
    data = Data(torch.eye(3)[nodes % 3] + 0.1, torch.cat([ring, ring.flip(0)], 1), y=nodes % 3)
    data.edge_weight = torch.ones(2 * NODES)
    for part, name in enumerate(["train_mask", "val_mask", "test_mask"]):
        data[name] = nodes * 3 // NODES == part
    return PPMITransform(**WALKS)(data)


def layers_and_loss(data):
    edges = {"edge_index": data.edge_index, "edge_weight": data.edge_weight}
    ppmi = {"ppmi_edge_index": data.ppmi_edge_index, "ppmi_edge_weight": data.ppmi_edge_weight}
    index, weight = compute_ppmi(**edges, num_nodes=NODES, distributed=False, **WALKS)
    assert torch.equal(index, data.ppmi_edge_index) and len(weight) == index.size(1)

    sizes = {"in_channels": 3, "out_channels": 2, "bias": True, "aggr": "add"}
    gcn = GCNConv(**sizes, improved=True, cached=True, add_self_loops=True, normalize=True)
    assert gcn(x=data.x, **edges).shape == PPMIConv(**sizes)(x=data.x, **ppmi).shape == (NODES, 2)
    assert GCNConv(3, 2, True, True, True, True, False).bias is None

    names = ["hidden_channels", "num_layers", "dropout", "input_dropout", "node_dropout", "hops"]
    options = {name: SETTINGS[name] for name in [*names, "undirected"]}
    model = DualGCN(in_channels=3, out_channels=3, row_norm="l2", bias=True, **options).eval()
    model.reset_parameters()
    out = model(x=data.x, **edges, **ppmi)
    with portable():
        local, other = model(data.x, data.edge_index, *ppmi.values(), data.edge_weight)
    clear_cache()
    torch.testing.assert_close([local, other], [out.local, out.ppmi])
    torch.testing.assert_close(model.local_branch()(x=data.x, **edges), local)
    assert model.embed(x=data.x, **edges, **ppmi).ppmi.shape == (NODES, 8)
    assert model.convs[0](data.x, data.edge_index).shape == (NODES, 8)
    assert len(model.convs) == 2 and model.metadata == {}
    dual_loss(
        output=DualOutput(local=out.local, ppmi=out.ppmi).head(num_nodes=NODES),
        y=data.y,
        mask=data.train_mask,
        weight=ramp_up(epoch=1, length=5, maximum=2.0),
        supervise_both=True,
        temperature=0.5,
        prior=torch.ones(3) / 3,
        prior_strength=0.5,
    ).backward()
    assert model.convs[0].lin.weight.grad.any()

    loader = DualNeighborLoader(
        data=data,
        num_neighbors=[3],
        input_nodes=data.train_mask,
        hops=(2, 1),
        undirected=True,
        transform=lambda batch: batch,
        batch_size=7,
    )
    batch = next(iter(loader))
    assert model(batch).head(batch.batch_size).local.shape == (7, 3)
    assert batch.n_id[:7].tolist() == batch.input_id.tolist()


def training_and_files(data):
    store_graph(data=data, folder="graph")
    result = fit(
        data=open_graph(folder="graph"),
        recipe=Recipe(**SETTINGS),
        seed=1,
        progress=False,
        split=0,
        num_classes=3,
        device="cpu",
        batch_size=20,
        checkpoint="checkpoint",
        checkpoint_every=5,
        distributed=False,
        cuda_graph=False,
    )
    assert isinstance(result, FitResult) and result.val_accuracy == result.test_accuracy == 1
    assert {"epoch", "loss", "weight", "val_accuracy", "val_loss"} <= set(result.history[0])
    assert dataclasses.replace(result.recipe, epochs=2).hops == (2, 1)
    assert result.history[result.best_epoch]["val_accuracy"] == 1
    assert int(result.train_mask.sum() + result.val_mask.sum() + result.test_mask.sum()) == NODES
    save(model=result, path="saved")
    torch.testing.assert_close(predict(model=load(path="saved"), data=data), result.probabilities)

    for name in ["gcn", "dualgcn", "tuned", "tuned-cora", "tuned-citeseer", "tuned-pubmed"]:
        assert len(fit(data, Recipe.named(name=name, epochs=2)).history) == 2
    assert fit(data, "gcn").test_accuracy == 1
    assert (Recipe().hidden_channels, Recipe().epochs) == (32, 200)
    with contextlib.suppress(ValueError):
        load_planetoid(name="none of the three")
        raise AssertionError


def tables_and_flags():
    rows = {
        "edges": ["! note", "a;b;w", *(f"é{i};é{(i + 3) % NODES};1,5" for i in range(NODES))],
        "nodes": ["id;topic;junk;size", *(f"é{i};t{i % 3};{i};{i % 3},5" for i in range(NODES))],
        "features": ["node;word;value", *(f"é{i};w{i % 3};9" for i in range(NODES))],
    }
    for name, lines in rows.items():
        Path(f"{name}.csv").write_text("\n".join(lines), "cp1252")
    files = {name: f"{name}.csv" for name in rows}
    files["known_in_advance"] = "size"  # It restates the label, so this is the upgrade step.
    data = read_graph(**files, **TABLES, ignore_columns=["junk"], directed=True, like=None)
    assert (data.class_names, data.node_ids[0], data.x.size(1)) == (["t0", "t1", "t2"], "é0", 4)
    assert data.columns and "60" in data.summary

    def run(*arguments, **options):
        flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
        return CliRunner().invoke(command_line, [*arguments, *flags], catch_exceptions=False)

    source = files | TABLES | {"ignore_columns": "junk"}
    settings = SETTINGS | {"hops": "2,1", "recipe": "dualgcn", "batch_size": 20, "device": "cpu"}
    done = run(
        "train", "--directed", "--overwrite", out="run", runs=2, seed=1, **source, **settings
    )
    assert done.exit_code == 0, done.output
    done = run("predict", "--directed", "--overwrite", model="run", out="new.csv", **source)
    assert done.exit_code == 0, done.output
    columns = ["id", "prediction", "confidence", "split"]
    for file, count in (("run/predictions.csv", 4), ("new.csv", 3)):
        header, *table = csv.reader(Path(file).read_text("utf-8-sig").splitlines())
        assert header[:count] == columns[:count]
        assert [row[1] for row in table] == [f"t{i % 3}" for i in range(NODES)]
    assert Path("run/report.png").exists()
    new = read_graph(**files, **TABLES, like=load("run"))
    assert torch.equal(predict(load("run"), new).argmax(1), data.y)
    for command in (["train"], ["predict", "--model=run", "--out=other.csv"]):
        assert "Cora" in run(*command, dataset="Kora").output
    assert pyg_dualgcn.__version__ in run("--version").output and run("-h").exit_code == 0


def main(folder):
    os.chdir(folder)
    torch.manual_seed(0)
    layers_and_loss(graph())
    training_and_files(graph())
    tables_and_flags()


if __name__ == "__main__":
    main(sys.argv[1])
