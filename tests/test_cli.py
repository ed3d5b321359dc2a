import csv

import pytest
import torch
from click.testing import CliRunner

from pyg_dualgcn import commands
from pyg_dualgcn.cli import main
from pyg_dualgcn.io.predictions import write_predictions
from pyg_dualgcn.recipe import describe_settings
from tests.graphs import planted, python

TOPICS = ["=SUM(A1)", "café, $\\oops$", "007"]
TRAIN = "train --edges edges.csv --nodes nodes.csv --label-column topic --epochs 40 --out run"


def run(line):
    return CliRunner().invoke(main, line.split(), catch_exceptions=False)


def rows(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


@pytest.fixture
def folder(tmp_path, monkeypatch):
    data = planted(150)
    nodes = [
        [f"n{i}", TOPICS[data.y[i]] if i < 100 else "", *data.x[i].tolist()] for i in range(150)
    ]
    tables = {
        "nodes": [["id", "topic", *"abcdefghijkl"], *nodes],
        "edges": [
            ["source", "target"],
            *([f"n{a}", f"n{b}"] for a, b in data.edge_index.t().tolist()),
        ],
    }
    for name, table in tables.items():
        with (tmp_path / f"{name}.csv").open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows(table)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def test_train_then_predict(folder):
    trained = run(TRAIN + " --runs 2 --hops 3,1 --temperature none")
    assert trained.exit_code == 0, trained.output
    assert all(
        word in trained.output for word in ("150 nodes", "macro-F1", "Plain GCN", "Majority", "±")
    )
    assert (folder / "run" / "report.png").read_bytes().startswith(b"\x89PNG")
    table = rows(folder / "run" / "predictions.csv")
    assert {row["split"] for row in table[:100]} == {"train", "val", "test"}
    assert {row["split"] for row in table[100:]} == {"unlabelled"}
    names = ["'=SUM(A1)", *TOPICS[1:]]
    assert sum(row["prediction"] == names[i % 3] for i, row in enumerate(table)) > 135

    assert (
        run("predict --model run --edges edges.csv --nodes nodes.csv --out new.csv").exit_code == 0
    )
    for old, new in zip(table, rows(folder / "new.csv"), strict=True):
        assert (old["id"], old["prediction"]) == (new["id"], new["prediction"])
        assert float(old["confidence"]) == pytest.approx(float(new["confidence"]), abs=2e-4)


def test_an_earlier_run_survives(folder, monkeypatch):
    def contents():
        return {file.name: file.read_bytes() for file in (folder / "run").iterdir()}

    def full_disk(*_):
        raise OSError("No space left")

    run(TRAIN)
    before = contents()
    assert "--overwrite" in run(TRAIN).output
    with monkeypatch.context() as patch:
        patch.setattr(commands, "save", full_disk)
        assert run(TRAIN + " --seed 1 --overwrite").exit_code == 1
    assert contents() == before
    assert run(TRAIN + " --seed 1 --overwrite").exit_code == 0
    assert contents() != before


def test_one_label_a_class(folder):
    (folder / "nodes.csv").write_text("id,topic\nn0,a\nn1,b\n")
    done = run(TRAIN)
    assert "no score" in done.output
    assert len(rows(folder / "run" / "predictions.csv")) == 150


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("train", "--dataset alone"),
        ("train --dataset Kora", "Cora, CiteSeer or PubMed"),
        ("train --edges none.csv", "does not exist"),
        ("train --edges edges.csv", "two classes"),
        ("train --edges edges.csv --nodes nodes.csv", "--label-column NAME"),
        (
            "train --edges edges.csv --nodes nodes.csv --label-column x",
            "--label-column 'x' is not in",
        ),
        (TRAIN + " --dropout lots", "'dropout' must be a number"),
        (TRAIN + " --device nowhere", "nowhere"),
        (TRAIN + " --out edges.csv/run", "not a folder"),
        ("predict --model . --edges edges.csv --out new.csv", "no saved model"),
    ],
)
def test_errors_are_one_message(line, message, folder):
    done = run(line)
    assert done.exit_code != 0
    assert message in done.output
    assert not (folder / "run").exists()


def test_dataset(needs_data):
    needs_data("Planetoid", "Cora")
    assert "1,000 held-out nodes" in run("train --dataset Cora --epochs 3").output


def test_help_has_every_setting_and_imports_no_torch():
    done = python("-X", "importtime", "-m", "pyg_dualgcn", "train", "--help")
    assert all(f"--{name.replace('_', '-')}" in done.stdout for name in describe_settings())
    assert "torch" not in done.stderr


def test_formulas_are_made_inert(tmp_path):
    ids = ["=1+1", "+x", "-x", "@x", "\tx", " =x", "-5", 'a"b,\nc']
    write_predictions(tmp_path / "p.csv", ids, ["only"], torch.ones(8, 1))
    assert [row["id"] for row in rows(tmp_path / "p.csv")] == [
        f"'{text}" for text in ids[:6]
    ] + ids[6:]
