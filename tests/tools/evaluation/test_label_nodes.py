import copy
import json

import pandas as pd
import pytest
import torch

from pyg_dualgcn import Recipe, explain, fit, label_nodes, load, predict
from pyg_dualgcn.tools.labelling import audit
from tests.graphs import ROOT, close, planted

QUICK = Recipe(epochs=20, hops=(1, 1), residual=False)


@pytest.fixture(scope="module")
def named():
    data = planted()
    data.y[80:] = -1
    del data.train_mask, data.val_mask, data.test_mask
    data.node_ids, data.class_names = [f"n{i:03}" for i in range(90)], ["<b>", "two", "three"]
    return data, label_nodes(data, QUICK, runs=2)


def test_a_benchmark_keeps_its_split_and_gets_numbers_for_names(capsys):
    data = planted()
    data.test_mask[80:], data.y[80:] = False, 0  # Placeholders.
    before = copy.deepcopy(data)
    run, result = label_nodes(data, QUICK), fit(data, QUICK)
    close(data.to_dict(), before.to_dict())
    close(predict(run.model, data), result.probabilities)
    assert run.predictions["id"].tolist() == list(map(str, range(90)))
    assert run.predictions["prediction"].astype(int).tolist() == result.predictions.tolist()
    assert run.scores.loc["DualGCN", "accuracy"] == pytest.approx(result.test_accuracy)
    assert label_nodes(data, QUICK, folds=2, baselines=False).verdict.startswith("On 80 held-out")
    assert capsys.readouterr() == ("", "")


def test_the_tables_are_those_that_are_saved(named, tmp_path):
    data, run = named
    run.save(tmp_path)
    written = pd.read_csv(tmp_path / "predictions.csv")
    pd.testing.assert_frame_equal(run.predictions, written, check_dtype=False)
    assert written["label"].isna().sum() == 10 and written["id"][7] == "n007"
    close(predict(load(tmp_path), data), predict(run.model, data))
    with pytest.raises(FileExistsError, match="overwrite=True"):
        run.save(tmp_path)


def test_scores_have_intervals_and_a_summary(named):
    scores, html = named[1].scores, named[1]._repr_html_()
    assert scores.index[0] == "DualGCN" and {"Plain GCN", "Majority class"} < set(scores.index)
    for metric in ("accuracy", "macro_f1"):
        assert scores[metric].between(scores[f"{metric}_low"], scores[f"{metric}_high"]).all()
    mean, spread = scores.loc["Plain GCN", ["accuracy", "accuracy_std"]]
    assert f"<td>{mean:.1%} ± {spread:.1%}</td>" in html and "<script" not in html


def test_the_audit_and_explanations_have_ids_and_names(named, monkeypatch):
    monkeypatch.setattr(audit, "_ROUNDS", 1)
    data, run = named
    found, table = audit.audit_labels(data, recipe=QUICK), run.audit(recipe=QUICK)
    assert table["id"].tolist() == [data.node_ids[node] for node in found.nodes]
    assert table["label"].tolist() == [data.class_names[label] for label in found.given]
    assert table["suggested"].tolist() == [data.class_names[label] for label in found.suggested]
    (why,), table = explain(run.model, data, "n085", top=3), run.explain("n085", top=3)
    assert set(table["id"]) == {"n085"} and set(table["target"]) < set(data.class_names)
    assert table.query("kind == 'nodes'")["name"].tolist()[1:] == [n.name for n in why.neighbors]
    assert set(table.query("kind == 'nearest'")["label"]) <= set(data.class_names)


@pytest.mark.parametrize(("epochs", "words"), [(1, "loses to the baseline"), (60, "the baseline")])
def test_the_verdict_names_a_baseline_that_wins(epochs, words):
    data = planted(300)
    data.y = data.x[:, :1] * 100 + data.x[:, 1:3]  # Two targets, which a line fits.
    run = label_nodes(data, Recipe(epochs=epochs, hops=(2, 2), residual=False), metric="mae")
    best = run.scores["mae"].idxmin()
    assert f"{words} {best!r}: mean MAE" in run.verdict and "mean over the 2 targets" in str(run)


def test_noise_is_no_better_than_guessing_and_warnings_are_kept():
    data = planted(150)
    data.y = torch.randint(3, (150,), generator=torch.Generator().manual_seed(1))
    data.y[-1] = 3
    with pytest.warns(UserWarning, match="no training node has"):
        run = label_nodes(data, QUICK)
    assert "beats" not in run.verdict and any(
        "no training node has" in text for text in run.warnings
    )


def test_a_metric_of_ones_own_and_a_column_of_masks():
    def mean_belief(y, probabilities):
        return probabilities.gather(1, y[:, None]).mean()

    data = planted()
    masks = torch.stack([data.train_mask, data.test_mask], 1)
    data.train_mask, data.test_mask = masks, masks.flip(1)
    run = label_nodes(data, QUICK, metric=mean_belief, split=1, keep_scored=False)
    assert run.predictions["split"][0] == "test" and "mean_belief" in run.verdict
    assert run.scores.loc["Majority class", "mean_belief"] == pytest.approx(1 / 3, abs=0.01)


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda data: [data], {}, "one Data or HeteroData"),
        (lambda data: data.update({"y": None}), {}, "'y' must be a Tensor"),
        (lambda data: data.update({"y": data.y * 10**9}), {}, "Number the classes"),
        (lambda data: data.update({"node_ids": ["a"]}), {}, "1 ids for 90 nodes"),
        (lambda data: data, {"folds": 46}, "needs 92 labels"),
        (lambda data: data, {"epochs": 3}, "epochs"),
        (lambda data: data.update({"test_mask": data.val_mask}), {}, "share 30 labelled"),
    ],
)
def test_bad_input_is_named(change, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        label_nodes(change(planted()), QUICK, **options)


def test_the_example_notebook_runs(tmp_path, monkeypatch):
    nbclient, nbformat = map(pytest.importorskip, ("nbclient", "nbformat"))
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    notebook = nbformat.read(ROOT / "examples" / "notebook.ipynb", as_version=4)
    nbclient.execute(notebook, cwd=str(tmp_path))
    shown = json.dumps([cell.get("outputs") for cell in notebook.cells])
    assert "Accepted at a precision of 90%" in shown and "<table" in shown
    assert (tmp_path / "run" / "report.html").exists()


def test_the_constant_guess_is_the_majority_class_or_under_mae_the_median():
    data, recipe = planted(300), Recipe(epochs=2, hops=(1, 1))
    data.y = (torch.arange(300) % 20 == 0).long()
    scores = label_nodes(data, recipe).scores
    assert scores.loc["Majority class", "accuracy"] == pytest.approx(0.95)
    data.y = 1.5 + 100.0 * data.y
    scores = label_nodes(data, recipe, metric="mae").scores
    assert scores.loc["Median", "mae"] == pytest.approx(5, abs=1e-3)
