"""Every task, through ``fit``."""

import math

import pytest
import torch
from sklearn import metrics

from pyg_dualgcn import Recipe, fit, load, predict, save
from pyg_dualgcn.training.network.step import OptimizerStep
from tests.graphs import close, planted, with_targets, without

FLOORS = {
    "classification": ("accuracy", 0.9),
    "multilabel": ("average_precision", 0.95),
    "regression": ("r2", 0.75),
}
MODELS = {
    "plain": Recipe(epochs=80, hops=None, node_dropout=0.0, dropout=0.1),
    "residual": Recipe(epochs=60, residual=True, num_layers=2, second_graph="ppmi"),
}
QUICK = Recipe(epochs=40, hops=None)


@pytest.mark.parametrize("task", FLOORS)
@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("batch_size", [None, 64])
def test_learns_saves_and_predicts(task, model, batch_size, tmp_path):
    data, (metric, floor) = with_targets(task), FLOORS[task]
    result = fit(data, MODELS[model], batch_size=batch_size)
    assert (result.task, result.metric) == (task, metric)
    assert result.test_scores[metric] > floor
    assert result.val_scores[metric] == max(epoch["val_score"] for epoch in result.history)
    assert result.predictions.shape == data.y.shape
    assert (result.probabilities is None) == (task == "regression")
    assert (result.test_accuracy is None) == (task != "classification")

    save(result, tmp_path)
    loaded = load(tmp_path)
    close(predict(loaded, data, output="predictions"), result.predictions)
    activate = {"classification": lambda z: z.softmax(1), "multilabel": torch.sigmoid}
    expected = result.predictions if task == "regression" else result.probabilities
    close(predict(loaded, data), expected)
    for outputs in (loaded(data).local, loaded.local_branch()(data.x, data.edge_index)):
        close(activate.get(task, torch.clone)(outputs), expected)


def test_a_full_batch_run_reports_scores_for_every_epoch():
    seen, recipe = [], Recipe(residual=True, num_layers=2, second_graph=None, epochs=60)
    result = fit(with_targets("classification"), recipe, callback=seen.append, patience=60)
    assert len(result.history) == len(seen) == 60
    for record in result.history + seen:
        assert 0 <= record["val_accuracy"] <= 1 and record["val_loss"] > 0


@pytest.mark.parametrize("task", ["multilabel", "regression"])
@pytest.mark.parametrize("recipe", ["tuned", "best"])
def test_resumes_and_reads_no_test_target(task, recipe, tmp_path, monkeypatch):
    data, recipe = with_targets(task), Recipe.named(recipe, epochs=8)
    expected = fit(data, recipe, refit=True)

    def interrupt(record):
        if (record["candidate"], record["epoch"]) == (1, 5):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fit(data, recipe, refit=True, checkpoint=tmp_path, checkpoint_every=4, callback=interrupt)
    data.y[data.test_mask] = data.y[data.test_mask].roll(1, 0)
    seen = []
    resumed = fit(data, recipe, refit=True, checkpoint=tmp_path, callback=seen.append)
    assert (seen[0]["candidate"], seen[0]["epoch"]) == (1, 4)
    close(resumed.model.state_dict(), expected.model.state_dict(), 0)
    assert resumed.model.metadata == expected.model.metadata
    assert resumed.test_scores != expected.test_scores
    monkeypatch.setattr(OptimizerStep, "__call__", None)  # A finished fit takes no step.
    fit(data, recipe, refit=True, checkpoint=tmp_path)


def test_regression_keeps_the_units_and_their_precision():
    data = with_targets("regression")
    data.y = data.y[:, 1].double() * 1000
    small = fit(data, QUICK, metric="rmse")
    data.y = data.y / 2 + 1e10
    large = fit(data, QUICK, metric="rmse")
    assert large.predictions.dtype == torch.float64
    close(large.predictions - 1e10, small.predictions / 2, 0.01)
    assert large.val_scores["rmse"] == min(epoch["val_score"] for epoch in large.history)
    known = data.test_mask & ~data.y.isnan()
    rmse = metrics.root_mean_squared_error(data.y[known], large.predictions[known])
    assert large.test_scores["rmse"] == pytest.approx(rmse, rel=1e-4)


def fraud(rare=1):
    """One node in 25, which is likelier but never likely."""
    data = planted(3000)
    generator = torch.Generator().manual_seed(0)
    is_rare = (data.y == 0) & (torch.rand(3000, generator=generator) < 0.12)
    data.y = is_rare.long() if rare else (~is_rare).long()
    return data


@pytest.mark.parametrize("rare", [0, 1])
def test_a_rare_class_is_ranked_and_flagged(rare, tmp_path):
    data = fraud(rare)
    result, test = fit(data, QUICK), data.test_mask
    assert result.metric == "average_precision"
    truth, flagged = data.y[test] == rare, result.predictions[test] == rare
    precision = metrics.average_precision_score(truth, result.probabilities[test, rare])
    assert result.test_scores["average_precision"] == pytest.approx(precision, rel=1e-3)
    assert truth[flagged].float().mean() > 2 * truth.float().mean()
    assert result.test_accuracy == result.test_scores["accuracy"] < 1 - truth.float().mean()
    save(result, tmp_path)
    assert torch.equal(predict(load(tmp_path), data, output="predictions"), result.predictions)


def test_the_papers_recipes_keep_accuracy_and_say_what_is_never_predicted():
    with pytest.warns(UserWarning, match="classes 1 are never predicted.*class_weight"):
        result = fit(fraud(), Recipe.named("gcn", epochs=40))
    assert result.metric == "accuracy"
    assert torch.equal(result.predictions, result.probabilities.argmax(1))
    assert fit(planted(classes=2), QUICK).metric == "roc_auc"


def test_class_weights_raise_recall_and_leave_calibration_true():
    data = fraud()
    result = fit(data, QUICK, class_weight="balanced", metric="roc_auc")
    assert result.probabilities.argmax(1)[data.y == 1].float().mean() > 0.6
    assert predict(result, data, output="calibrated")[:, 1].mean() == pytest.approx(0.04, abs=0.015)


@pytest.mark.parametrize("metric", ["balanced_accuracy", "macro_f1", "roc_auc"])
def test_the_metric_chooses_the_epoch_and_the_candidate(metric):
    data = fraud()
    result = fit(data, Recipe(epochs=15), metric=metric)
    best = max(epoch["val_score"] for epoch in result.history)
    assert result.val_scores[metric] == best == result.history[result.best_epoch]["val_score"]
    assert best > max(each["val_score"] for each in result.candidates) - 0.02
    if metric == "macro_f1":
        truth, predicted = data.y[data.val_mask], result.predictions[data.val_mask]
        assert best == pytest.approx(metrics.f1_score(truth, predicted, average="macro"), abs=0.01)


def test_a_function_as_the_metric():
    def doubt(y, probabilities):
        return -probabilities[range(len(y)), y].mean()

    result = fit(planted(), QUICK, metric=doubt)
    assert result.metric == "doubt" and result.best_epoch < 5
    assert result.test_scores["doubt"] == pytest.approx(-1 / 3, abs=0.05)


def test_validation_without_a_positive_example_is_set_aside():
    data = fraud()
    data.y[data.val_mask] = 0
    with pytest.warns(UserWarning, match="no positive example"):
        result = fit(data, QUICK)
    assert result.best_epoch == 39
    assert "average_precision" not in result.val_scores
    assert not any(map(math.isnan, result.val_scores.values()))
    share = float(data.y[data.train_mask].float().mean())
    assert float(result.predictions.float().mean()) == pytest.approx(share, abs=0.002)


def test_refit_learns_from_the_validation_labels_and_is_not_scored_on_them():
    data = planted(300)
    data.train_mask &= data.y < 2
    before, after = (fit(data, Recipe(hops=None), refit=refit) for refit in (False, True))
    assert before.test_accuracy < 0.7 < 0.9 < after.test_accuracy
    assert (after.val_scores, after.history) == (before.val_scores, before.history)


def test_patience():
    result = fit(planted(), Recipe(hops=None, epochs=5000), patience=7)
    assert len(result.history) == result.best_epoch + 8 < 5000


def test_a_callback_sees_each_epoch_and_can_end_the_search():
    seen = []
    result = fit(planted(), callback=lambda record: seen.append(record) or record["epoch"] == 4)
    assert seen == [record | {"candidate": 0} for record in result.history]
    assert (len(seen), len(result.candidates)) == (5, 1)
    assert len(fit(planted(), QUICK, callback=lambda record: 1).history) == 40


NODES = torch.arange(90)


@pytest.mark.parametrize(
    ("y", "task", "expected"),
    [
        (NODES % 2 == 0, None, "classification"),
        ((NODES % 3)[:, None], None, "classification"),
        ((NODES % 3).float().where(NODES > 5, torch.nan), "classification", "classification"),
        (torch.stack([NODES % 2 == 0, NODES % 3 == 0], 1), None, "multilabel"),
        (torch.eye(3)[NODES % 3], "multilabel", "multilabel"),
        (NODES / 7, None, "regression"),
        (NODES, "regression", "regression"),
    ],
)
@pytest.mark.parametrize("masks", [(), ("train_mask", "val_mask", "test_mask")])
def test_the_task_is_inferred_where_it_is_plain(y, task, expected, masks):
    result = fit(without(planted().update({"y": y}), *masks), Recipe(epochs=1), task=task)
    assert result.task == expected and result.test_scores


@pytest.mark.parametrize(
    ("y", "options", "message"),
    [
        (NODES * 0, {}, "at least two classes"),
        (NODES % 2 * 2 - 1, {}, r"-1 and \+1"),
        (torch.stack([NODES % 2, NODES % 3 % 2], 1) * 2 - 1, {"task": "multilabel"}, r"-1 and \+1"),
        (NODES, {}, "nearly one for each node"),
        ((NODES % 3).float(), {}, "task='regression'.*task='classification'"),
        (torch.eye(3)[NODES % 3], {}, r"argmax.*task='multilabel'"),
        (torch.stack([NODES, NODES], 1), {}, "task='regression'"),
        (NODES / 7, {"task": "classification"}, "Fractions need task='regression'"),
        (1 / (NODES - 3), {}, "infinite at node 3"),
        (1 / (NODES - 89), {}, "infinite at node 89"),
        (NODES % 3, {"recipe": Recipe(embedding=3, residual=False)}, "AddPPMIEmbedding"),
        (NODES * 0 + 0.5, {}, "constant"),
        (NODES * torch.nan, {}, "no labelled node"),
        (torch.tensor([1]), {}, "Graph-level"),
        (None, {}, "'y' must be a Tensor"),
        (NODES % 3, {"metric": "r2"}, "does not fit task='classification'.*'macro_f1'"),
        (NODES / 7, {"metric": "accuracy"}, "does not fit task='regression'"),
        (NODES / 7, {"class_weight": "balanced"}, "does not apply"),
        (NODES % 3, {"class_weight": [1, -1, 1]}, "above 0"),
        (NODES % 3, {"patience": 0}, "patience"),
    ],
)
def test_bad_targets_are_refused_before_training(y, options, message, monkeypatch):
    monkeypatch.setattr(OptimizerStep, "__call__", None)
    data = planted()
    data.y = y
    with pytest.raises((ValueError, TypeError), match=message):
        fit(data, **options)


@pytest.mark.parametrize("missing", [(), ("val_mask",)])
def test_a_deadline_does_not_cut_short_the_model_that_is_kept(missing):
    data, seen = without(planted(300), *missing), []
    result = fit(data, refit=True, callback=lambda record: seen.append(record) or len(seen) >= 60)
    assert result.test_accuracy > 0.9
    # Without a validation mask, the callback also watches the run on all labels.
    unvalidated = [record for record in seen if record["val_score"] is None]
    assert (len(seen) - len(unvalidated), bool(unvalidated)) == (60, bool(missing))


def test_a_refitted_model_flags_as_many_nodes():
    before, after = (fit(fraud(), QUICK, refit=refit).predictions.sum() for refit in (False, True))
    assert abs(before - after) <= 1


def test_odd_test_labels_do_not_crash_the_scores():
    data = planted()
    expected = fit(data, QUICK).predictions[60:87] == data.y[60:87]
    data.y[-3:] = -100
    assert fit(data, QUICK).test_accuracy == pytest.approx(float(expected.float().mean()))
    data.y[-3:] = 3
    result = fit(data, QUICK, metric=lambda y, p: (p.argmax(1) == y).double().mean())
    assert result.test_scores["<lambda>"] == result.test_accuracy <= 0.9
