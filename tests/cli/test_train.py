import csv
import statistics
from functools import partial

import pytest
import torch
from click.testing import CliRunner
from scipy.stats import binomtest
from sklearn.metrics import accuracy_score, f1_score, r2_score

from pyg_dualgcn import Recipe, fit, load, predict, read_graph
from pyg_dualgcn.cli import main, train
from pyg_dualgcn.training.prediction.table import write_table
from pyg_dualgcn.training.recipe import describe_settings
from tests.cli.running import rows, run
from tests.graphs import close, planted, python

TOPICS = ["=SUM(A1)", "café, $\\oops$", "007"]
TRAIN = "train --edges edges.csv --nodes nodes.csv --label-column topic --epochs 40 --out run"


def printed(done, model):
    (line,) = (line for line in done.output.splitlines() if line.startswith(model))
    return [float(word) for word in line.removeprefix(model).split() if word != "±"]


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
    trained = run(TRAIN + " --runs 2 --hops 3,1 --temperature none --keep-scored")
    assert trained.exit_code == 0, trained.output
    assert "150 nodes" in trained.output
    data = read_graph("edges.csv", "nodes.csv", label_column="topic")
    results = [fit(data, Recipe(epochs=40, hops=(3, 1), temperature=None), seed=s) for s in (0, 1)]
    pairs = [(data.y[r.test_mask], r.predictions[r.test_mask]) for r in results]
    expected = []
    for score in (accuracy_score, partial(f1_score, average="macro")):
        values = [100 * score(*pair) for pair in pairs]
        expected += [statistics.mean(values), statistics.stdev(values)]
    assert printed(trained, "DualGCN") == pytest.approx(expected, abs=0.051)
    assert printed(trained, "Majority class") == [33.3, 0, 16.7, 0]
    assert printed(trained, "Plain GCN")[0] > 60
    assert (folder / "run" / "report.png").read_bytes().startswith(b"\x89PNG")
    table = rows(folder / "run" / "predictions.csv")
    assert {row["split"] for row in table[:100]} == {"train", "val", "test"}
    assert {row["split"] for row in table[100:]} == {"unlabelled"}
    calibrated = predict(results[0], data, output="calibrated").amax(1).tolist()
    assert [float(row["confidence"]) for row in table] == pytest.approx(calibrated, abs=2e-4)
    names = ["'=SUM(A1)", *TOPICS[1:]]
    assert sum(row["prediction"] == names[i % 3] for i, row in enumerate(table)) > 135

    assert (
        run("predict --model run --edges edges.csv --nodes nodes.csv --out new.csv").exit_code == 0
    )
    for old, new in zip(table, rows(folder / "new.csv"), strict=True):
        assert (old["id"], old["prediction"]) == (new["id"], new["prediction"])
        assert float(old["confidence"]) == pytest.approx(float(new["confidence"]), abs=2e-4)


def test_held_out_rows_are_scored_and_the_model_gets_every_label(folder):
    done = run(TRAIN + " --embeddings vectors.csv")
    table = rows(folder / "run" / "predictions.csv")
    names = ["'=SUM(A1)", *TOPICS[1:]]
    assert list(table[0])[4:] == ["label", *(f"probability of {name}" for name in sorted(TOPICS))]
    assert [row["label"] for row in table] == [names[i % 3] * (i < 100) for i in range(150)]
    hits = [row["prediction"] == row["label"] for row in table if row["split"] == "test"]
    assert printed(done, "DualGCN")[0] == pytest.approx(100 * statistics.mean(hits), abs=0.051)
    assert printed(done, "No edges")[0] > 50
    assert "95% interval" in done.output and "--folds 5" in done.output

    data = read_graph("edges.csv", "nodes.csv", label_column="topic")
    scored = fit(data, Recipe(epochs=40))
    data.val_mask, data.train_mask = scored.val_mask, (data.y >= 0) & ~scored.val_mask
    final = fit(data, Recipe(epochs=40), refit=True)
    close(predict(load("run"), data), final.probabilities)
    models = {"val": scored, "test": scored, "train": final, "unlabelled": final}
    expected = {split: predict(model, data, output="calibrated") for split, model in models.items()}
    written = [[float(cell) for cell in list(row.values())[5:]] for row in table]
    close(
        torch.tensor(written), torch.stack([expected[r["split"]][i] for i, r in enumerate(table)])
    )
    assert len({row["confidence"] for row in table}) == 150
    vectors = [
        [float(cell) for cell in list(row.values())[1:]] for row in rows(folder / "vectors.csv")
    ]
    close(torch.tensor(vectors), final.model.embed(data).local)


def test_folds_test_every_label_without_seeing_it(folder):
    noise = torch.randint(2, (150,)).tolist()
    relabel(folder, topic=lambda i: "ab"[noise[i]])
    done = run(TRAIN + " --folds 3 --metric accuracy --hops 0,0 --node-dropout 0 --dropout 0")
    assert "100 held-out nodes in 3 folds" in done.output and "--folds 5" not in done.output
    table = rows(folder / "run" / "predictions.csv")[:100]
    assert {row["split"] for row in table} == {"test"}
    hits = sum(row["prediction"] == row["label"] for row in table)
    assert printed(done, "DualGCN")[0] == hits < 66
    low, high = binomtest(hits, 100).proportion_ci(method="wilsoncc")
    assert f"{low:.1%} to {high:.1%}" in done.output


def test_many_classes_get_their_top_few(folder):
    relabel(folder, topic=lambda i: f"c{i % 25}")
    assert run(TRAIN + " --epochs 2").exit_code == 0
    first = rows(folder / "run" / "predictions.csv")[0]
    assert list(first)[5:] == [
        f"{word} {n}" for n in (1, 2, 3) for word in ("class", "probability")
    ]
    assert (first["class 1"], first["probability 1"]) == (first["prediction"], first["confidence"])


def test_types_are_inferred_and_messages_name_flags(folder):
    relabel(folder, bio=lambda i: f"likes w{i % 3} and v{i % 7} x{i}", topic=lambda i: i % 3, n=str)
    line = "train --edges edges.csv --nodes nodes.csv --label-column topic --epochs 2"
    assert "'bio' as text" in run(line).output
    assert "'n' as 100 categories" in run(line + " --column-types n=category").output
    assert "--column-types auto" in run(line + " --column-types none").output


def test_edge_columns_are_read_and_an_encoder_is_suggested_for_short_texts(folder):
    relabel(folder, ask=lambda i: f"where is card w{i % 3} no{i}", topic=lambda i: f"t{i % 10}")
    edges = (f"n{i},n{(i + 3) % 150},{i % 7 - 3}.5\n" for i in range(150))
    (folder / "edges.csv").write_text("source,target,change\n" + "".join(edges))
    done = run(TRAIN + " --epochs 2")
    assert "Try --text-model " in done.output and load("run").metadata["columns"]["edge_columns"]
    assert run(TRAIN + " --epochs 2 --edge-columns False --overwrite").exit_code == 0
    assert "edge_columns" not in load("run").metadata["columns"]


def relabel(folder, **columns):
    """Each of ``columns`` makes a cell from a node's number."""
    table = rows(folder / "nodes.csv")
    for number, row in enumerate(table):
        is_labelled = row.pop("topic")
        row |= {name: cell(number) if is_labelled else "" for name, cell in columns.items()}
    with (folder / "nodes.csv").open("w", newline="") as file:
        csv.writer(file).writerows([table[0], *(row.values() for row in table)])


def train_and_predict(folder, flags):
    tables = "--edges edges.csv --nodes nodes.csv"
    trained = run(f"train {tables} --epochs 60 --hops none --node-dropout 0 --out run {flags}")
    assert trained.exit_code == 0, trained.output
    table = rows(folder / "run" / "predictions.csv")
    assert list(table[0])[:4] == ["id", "prediction", "confidence", "split"]
    unlabelled = [
        {k: v for k, v in row.items() if k in "idabcdefghijkl"}
        for row in rows(folder / "nodes.csv")
    ]
    with (folder / "nodes.csv").open("w", newline="") as file:
        csv.writer(file).writerows([unlabelled[0], *(row.values() for row in unlabelled)])
    assert run(f"predict --model run {tables} --out new.csv").exit_code == 0
    for old, new in zip(table, rows(folder / "new.csv"), strict=True):
        assert old["split"] in ("val", "test") or old["prediction"] == new["prediction"]
    return trained, table


@pytest.mark.parametrize(
    "flags",
    [
        "--label-column price",
        "--label-column rooms --task regression --metric rmse",
        "--label-column price --label-column rooms",
    ],
)
def test_regression(flags, folder):
    truth = {"price": lambda i: 1000 * (i % 3) + i / 8, "rooms": lambda i: i % 3}
    names = [name for name in truth if name in flags]
    relabel(folder, **{name: truth[name] for name in names})
    trained, table = train_and_predict(folder, flags)
    tested = [i for i, row in enumerate(table) if row["split"] == "test"]
    scores = [
        r2_score(
            [truth[name](i) for i in tested],
            [float(table[i].get(f"prediction of {name}", table[i]["prediction"])) for i in tested],
        )
        for name in names
    ]
    assert printed(trained, "DualGCN")[0] == pytest.approx(statistics.mean(scores), abs=1e-3)
    assert printed(trained, "Mean")[0] <= 0 < 0.6 < min(scores)


@pytest.mark.parametrize("form", ["columns", "tags"])
def test_multilabel(form, folder):
    if form == "tags":
        relabel(folder, tags=lambda i: ["art|sport", "sport", "[]"][i % 3])
        flags = "--label-column tags --task multilabel"
    else:
        relabel(folder, art=lambda i: i % 3 == 0, sport=lambda i: int(i % 3 < 2))
        flags = "--label-column art --label-column sport --class-weight balanced --refit"
    trained, table = train_and_predict(folder, flags)
    assert (
        sum(r["prediction"] == ["art; sport", "sport", ""][i % 3] for i, r in enumerate(table))
        > 125
    )
    assert float(table[0]["probability of art"]) > float(table[2]["probability of art"])
    assert printed(trained, "DualGCN")[0] > 85


def test_labels_too_rare_to_score_still_give_a_model(folder):
    relabel(folder, art=lambda i: int(i < 2), sport=lambda i: int(i in (2, 3)))
    done = run(TRAIN.replace("topic", "art --label-column sport"))
    assert done.exit_code == 0, done.output
    assert len(rows(folder / "run" / "predictions.csv")) == 150


def test_an_earlier_run_survives(folder, monkeypatch):
    def contents():
        return {file.name: file.read_bytes() for file in (folder / "run").iterdir()}

    def full_disk(*_):
        raise OSError("No space left")

    run(TRAIN)
    before = contents()
    assert "--overwrite" in run(TRAIN).output
    with monkeypatch.context() as patch:
        patch.setattr("pyg_dualgcn.tools.evaluation.run.save", full_disk)
        failed = run(TRAIN + " --seed 1 --overwrite")
    assert "model.safetensors cannot be written (No space left)" in failed.output
    assert contents() == before
    assert run(TRAIN + " --seed 1 --overwrite").exit_code == 0
    assert contents() != before


def test_one_of_two_runs_wins_and_the_other_is_told_at_its_start(folder, monkeypatch):
    others, read = [], train.read

    def read_while_another_starts(source):
        monkeypatch.setattr(train, "read", read)
        others.append(run(TRAIN + " --seed 1 --overwrite"))
        return read(source)

    monkeypatch.setattr(train, "read", read_while_another_starts)
    assert run(TRAIN).exit_code == 0
    assert others[0].exit_code == 1 and others[0].output.startswith("Error: Another run")
    assert load("run").metadata["seed"] == 0
    assert len(list((folder / "run").iterdir())) == 4


def test_accepted_rows_are_saved_with_the_model_and_training_resumes(folder, monkeypatch):
    line = TRAIN + " --precision 0.7 --checkpoint saved --overwrite"
    assert "Accepted at a precision of 70%" in run(line).output
    table = rows(folder / "run" / "predictions.csv")
    done = run("predict --model run --edges edges.csv --nodes nodes.csv --out new.csv")
    accepted = [row["accepted"] for row in table]
    assert [row["accepted"] for row in rows(folder / "new.csv")] == accepted
    assert f"{accepted.count('True')} are accepted" in done.output and "True" in accepted

    stamps = {file: file.stat().st_mtime_ns for file in (folder / "saved").rglob("*.safetensors")}
    assert run(line).exit_code == 0 and rows(folder / "run" / "predictions.csv") == table
    assert stamps and all(file.stat().st_mtime_ns == stamp for file, stamp in stamps.items())
    model = "run/model.safetensors"
    refused = run(f"predict --model run --edges edges.csv --out {model} --overwrite")
    assert "is the input" in refused.output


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
        ("train --edges edges.csv --nodes nodes.csv", "with --label-column"),
        (
            "train --edges edges.csv --nodes nodes.csv --label-column x",
            "--label-column x is not in",
        ),
        ("train --edges edges.csv --nodes nodes.csv", "--task regression"),
        (TRAIN + " --task regression", "holds text"),
        (TRAIN + " --metric r2", "--metric r2 does not fit --task classification"),
        (TRAIN + " --dropout lots", "'dropout' must be a number"),
        (TRAIN + " --device nowhere", "nowhere"),
        (TRAIN + " --out edges.csv/run", "not a folder"),
        (TRAIN + " --embeddings run/predictions.csv", "share a place"),
        (TRAIN + " --embeddings run", "share a place"),
        (TRAIN + " --checkpoint run/report.html", "share a place"),
        (TRAIN + " --embeddings ./edges.csv --overwrite", "is the input"),
        ("predict --model . --edges edges.csv --out edges.csv --overwrite", "is the input"),
        ("audit --edges edges.csv --labels nodes.csv --out nodes.csv --overwrite", "is the input"),
        ("suggest --edges edges.csv --out a --page a", "share a place"),
        ("train --edges edges.csv --nodes nodes.csv --label-column a --precision .9", "amounts"),
        (TRAIN + " --time-column a.b", "--time-column needs --tables"),
        ("train --tables . --knn 3", "--knn does not apply to --tables"),
        ("train --tables . --embeddings nodes.csv --overwrite", "is the input"),
        ("train --tables sqlite:///nodes.csv --embeddings nodes.csv --overwrite", "is the input"),
        ("predict --model . --edges edges.csv --out new.csv", "no saved model"),
    ],
)
def test_errors_are_one_message(line, message, folder):
    done = run(line)
    assert done.exit_code != 0
    assert message in done.output
    assert not (folder / "run").exists()


@pytest.mark.parametrize(
    "line", ["audit", "predict --model . --edges edges.csv --new-edges edges.csv --out new.csv"]
)
def test_a_wrong_use_points_to_the_help(line, folder):
    assert f"{line.split()[0]} --help' for help" in run(line).output


def test_dataset(needs_data):
    needs_data("Planetoid", "Cora")
    done = run("train --dataset Cora --epochs 40")
    assert "1,000 held-out nodes" in done.output
    assert min(printed(done, "DualGCN")[0], printed(done, "Plain GCN")[0]) > 75


def test_help_has_every_setting_and_imports_no_torch():
    done = python("-X", "importtime", "-m", "pyg_dualgcn", "train", "--help")
    assert all(f"--{name.replace('_', '-')}" in done.stdout for name in describe_settings())
    assert "torch" not in done.stderr
    assert done.stdout.index("--out") < done.stdout.index("--metric") < done.stdout.index("--hops")


def test_formulas_are_made_inert(tmp_path):
    ids = ["=1+1", "+x", "-x", "@x", "\tx", " =x", "-5", 'a"b,\nc']
    write_table(tmp_path / "p.csv", {"id": ids})
    assert [row["id"] for row in rows(tmp_path / "p.csv")] == [
        f"'{text}" for text in ids[:6]
    ] + ids[6:]


def test_output_that_is_redirected_on_windows_takes_any_name(folder):
    nodes = folder / "nodes.csv"
    nodes.write_text(nodes.read_text("utf-8").replace(",a,", ",東京,"), "utf-8")
    line = [*TRAIN.split(), "--recipe", "gcn", "--epochs", "2"]
    done = CliRunner("cp1252").invoke(main, line, catch_exceptions=False)
    assert "\\u6771\\u4eac" in done.stdout and (folder / "run" / "predictions.csv").exists()
