import copy

import numpy as np
import pytest
import torch
from scipy.stats import binom

from pyg_dualgcn import Recipe, label_nodes, predict
from pyg_dualgcn.tools.evaluation.precision import _binomial_tail, lowest_confidence
from tests.graphs import planted

QUICK = Recipe(epochs=30, hops=(1, 1), residual=False, second_graph=None)


@pytest.mark.parametrize(("errors", "size"), [(0, 59), (3, 40), (900, 20_000), (7, 7)])
def test_the_test_is_the_binomial(errors, size):
    assert _binomial_tail(errors, size, 0.05) == pytest.approx(binom.cdf(errors, size, 0.05))


@pytest.mark.parametrize(
    ("chance", "least_accepted"),
    [
        (lambda confidence: confidence, 0.55),
        (lambda confidence: confidence**2, 0.2),  # Too sure.
        (lambda confidence: confidence * 0 + 0.895, 0),  # Every threshold just fails.
    ],
)
def test_the_promise_holds_whatever_the_confidence_is_worth(chance, least_accepted):
    random = np.random.default_rng(0)
    population, broken, accepted = 0.4 + 0.6 * random.beta(2, 0.6, 20_000).round(2), [], []
    for _ in range(400):
        confidence = random.choice(population, 400)
        lowest = lowest_confidence(confidence, random.random(400) < chance(confidence), 0.9)
        taken = population[population >= (lowest or np.inf)]
        broken.append(len(taken) > 0 and chance(taken).mean() < 0.9)
        accepted.append(len(taken) / len(population))
    assert np.mean(broken) <= 0.07 and np.mean(accepted) >= least_accepted


def partly_labelled(size=900):
    data = planted(size)
    truth, data.y = data.y, data.y.masked_fill(data.test_mask, -1)
    del data.train_mask, data.val_mask, data.test_mask
    return data, truth


@pytest.mark.parametrize("folds", [None, 2])
def test_the_certifying_labels_never_reach_the_model(folds):
    data, truth = partly_labelled()
    run = label_nodes(data, QUICK, precision=0.9, folds=folds, baselines=False)
    rows = run.predictions[600:].query("accepted")
    assert len(rows) > 100 and f"{len(rows) / 300:.1%} of the 300 unlabelled rows" in str(run)
    assert (rows["prediction"].astype(int) == truth.numpy()[rows.index]).mean() > 0.9

    other, result = copy.copy(data), run.result
    other.train_mask, other.val_mask = result.train_mask, result.val_mask
    other.test_mask, other.y = result.test_mask, data.y.where(~result.test_mask, (data.y + 1) % 3)
    misled = label_nodes(other, QUICK, precision=0.9, baselines=False)
    assert torch.equal(predict(misled.model, data), predict(run.model, data))
    assert not misled.predictions["accepted"].any() and "cannot be promised" in str(misled)


def test_a_precision_out_of_reach_names_one_that_works():
    data, _ = partly_labelled(300)
    text = str(label_nodes(data, QUICK, precision=0.99, baselines=False))
    assert "at least 299 held-out rows, and there are 39" in text
    reachable = float(text.split("precision=")[1].split()[0])
    run = label_nodes(data, QUICK, precision=reachable, baselines=False)
    assert 0.7 < reachable < 0.93 and run.predictions["accepted"].any()


def test_of_a_rare_class_only_flagged_rows_are_accepted():
    data = planted(1500)
    data.y = (torch.arange(1500) % 15 > 0).long()
    data.x[:, 0] += 3 * (data.y == 0)
    del data.test_mask  # Some are then held out for the purpose.
    data.train_mask = ~data.val_mask
    recipe = Recipe(epochs=60, hops=(0, 0), residual=False, second_graph=None, node_dropout=0.0)
    run = label_nodes(data, recipe, precision=0.5, baselines=False)
    assert set(run.predictions.query("accepted")["prediction"]) == {"0"}, run
    assert "rows that are flagged as '0'" in str(run)


def test_several_labels_are_accepted_as_a_whole():
    data = planted(600)
    data.y = torch.stack([data.y == 0, data.y < 2], 1).float()
    rows = label_nodes(data, QUICK, precision=0.8, baselines=False).predictions
    rows = rows.query("accepted and split == 'test'").fillna("")
    assert len(rows) > 20 and (rows["prediction"] == rows["label"]).mean() > 0.8


@pytest.mark.parametrize("precision", [95, 1, 0, "high"])
def test_a_precision_is_a_share(precision):
    with pytest.raises((ValueError, TypeError), match="'precision' must be"):
        label_nodes(planted(), precision=precision)
