import numpy as np
import pytest
import torch
from sklearn import metrics

from pyg_dualgcn.tasks.calibration import fit_temperature, without_class_weight
from pyg_dualgcn.tasks.metrics import Outcome, best_threshold
from pyg_dualgcn.tasks.registry import CLASSIFICATION, MULTILABEL, REGRESSION

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def scores(task, truth, estimates, positive=1):
    predictions = task.decide(torch.from_numpy(estimates)).numpy()
    outcome = Outcome(truth, estimates, predictions, positive)
    return {name: metric(outcome) for name, metric in task.metrics.items()}, predictions


@pytest.mark.parametrize("seed", range(12))
def test_classification_equals_scikit_learn(seed):
    random, classes, positive = np.random.default_rng(seed), 2 + seed % 3, seed % 2
    truth = np.arange(50) % classes
    estimates = random.integers(1, 6, (50, classes)) + 2.0 * np.eye(classes)[truth]  # With ties.
    found, predicted = scores(CLASSIFICATION, truth, estimates, positive)
    columns = [positive] if classes == 2 else slice(None)
    ranked = np.eye(classes)[truth][:, columns], estimates[:, columns]
    assert found == pytest.approx(
        {
            "accuracy": metrics.accuracy_score(truth, predicted),
            "balanced_accuracy": metrics.balanced_accuracy_score(truth, predicted),
            "macro_f1": metrics.f1_score(truth, predicted, average="macro"),
            "micro_f1": metrics.f1_score(truth, predicted, average="micro"),
            "roc_auc": metrics.roc_auc_score(*ranked),
            "average_precision": metrics.average_precision_score(*ranked),
        }
    )


def test_classes_that_are_absent_or_never_trained():
    truth, estimates = np.array([0, 0, 1, 7]), np.eye(4)[[0, 2, 1, 1]]
    found, predicted = scores(CLASSIFICATION, truth, estimates)
    assert found["macro_f1"] == pytest.approx(metrics.f1_score(truth, predicted, average="macro"))
    assert found["balanced_accuracy"] == pytest.approx(0.5)


@pytest.mark.parametrize("seed", range(5))
def test_multilabel_and_regression_equal_scikit_learn(seed):
    random = np.random.default_rng(seed)
    truth = (random.random((80, 4)) < 0.3) * 1.0
    estimates = (0.3 * truth + 0.7 * random.random((80, 4))).round(1)
    found, predicted = scores(MULTILABEL, truth, estimates)
    assert found == pytest.approx(
        {
            "accuracy": metrics.accuracy_score(truth, predicted),
            "macro_f1": metrics.f1_score(truth, predicted, average="macro"),
            "micro_f1": metrics.f1_score(truth, predicted, average="micro"),
            "roc_auc": metrics.roc_auc_score(truth, estimates),
            "average_precision": metrics.average_precision_score(truth, estimates),
        }
    )
    assert scores(REGRESSION, truth, estimates)[0] == pytest.approx(
        {
            "r2": metrics.r2_score(truth, estimates),
            "rmse": metrics.root_mean_squared_error(truth, estimates),
            "mae": metrics.mean_absolute_error(truth, estimates),
        }
    )


@pytest.mark.parametrize("task", [MULTILABEL, REGRESSION])
def test_unknown_entries_do_not_count(task):
    random = np.random.default_rng(0)
    truth, estimates = (random.random((60, 3)) < 0.4) * 1.0, random.random((60, 3))
    truth[random.random((60, 3)) < 0.3] = np.nan
    other = np.where(np.isnan(truth), 1 - estimates, estimates)
    assert scores(task, truth, estimates)[0] == pytest.approx(scores(task, truth, other)[0])


@pytest.mark.parametrize("seed", range(5))
def test_no_threshold_has_a_better_f1(seed):
    random = np.random.default_rng(seed)
    truth = random.random(100) < 0.15
    probabilities = (0.1 + 0.1 * truth + 0.3 * random.random(100)).round(2)
    best = max(metrics.f1_score(truth, probabilities >= cut) for cut in set(probabilities))
    chosen = probabilities > best_threshold(truth, probabilities)
    assert metrics.f1_score(truth, chosen) == pytest.approx(best)


def test_the_temperature_undoes_a_known_one():
    logits = 2 * torch.randn(4000, 4)
    classes, flags = logits.softmax(1).multinomial(1)[:, 0], logits.sigmoid().bernoulli()
    flags[::7, 1] = torch.nan
    for task, y in ((CLASSIFICATION, classes), (MULTILABEL, flags)):
        assert fit_temperature(task, logits / 3, y) == pytest.approx(1 / 3, rel=0.1)


def test_calibration_takes_out_the_class_weight():
    y, weight = (torch.arange(1000) < 100).long(), torch.tensor([1.0, 9.0])
    logits = torch.zeros(1, 2, requires_grad=True)
    CLASSIFICATION.loss(logits.expand(1000, 2), y, weight).backward()
    assert logits.grad.abs().max() < 1e-5  # So these are the logits that training would find.
    calibrated = without_class_weight(logits.detach(), weight.tolist()).softmax(1)
    assert calibrated[0].tolist() == pytest.approx([0.9, 0.1])
