import copy

import numpy as np
import pytest
import torch
from scipy.stats import binom
from torch_geometric.data import HeteroData

from pyg_dualgcn import Recipe, label_nodes, predict
from pyg_dualgcn.tools.evaluation.precision import Evidence, _passes
from tests.graphs import planted

QUICK = Recipe(epochs=30, hops=(1, 1), residual=False, second_graph=None)


@pytest.mark.parametrize(("errors", "size"), [(0, 59), (3, 40), (900, 20_000), (7, 7)])
def test_the_test_is_the_binomial(errors, size):
    for precision in np.linspace(0.5, 0.99, 50):
        expected = binom.cdf(errors, size, 1 - precision) <= 0.05
        assert _passes(errors / size, size, precision) == expected


def lowest_confidence(confidence, is_right, precision, entity=None, age=None):
    """With ``age``, the later half are the test rows."""
    entity = np.arange(len(confidence)) if entity is None else entity
    is_test = np.ones_like(is_right) if age is None else age <= np.median(age)
    return Evidence(confidence, ~is_right, is_test, entity, age).lowest_confidence(precision)


def test_copies_of_a_row_add_no_evidence():
    random = np.random.default_rng(0)
    confidence = random.uniform(0.7, 1, 300)
    once = confidence, random.random(300) < confidence
    copies, entity = [each.repeat(6) for each in once], np.arange(300).repeat(6)
    expected = lowest_confidence(*once, 0.85)
    assert lowest_confidence(*copies, 0.85, entity) == pytest.approx(expected, abs=0.01)
    assert lowest_confidence(*copies, 0.85) < expected - 0.02


@pytest.mark.parametrize(("fall", "fewest_promises"), [(0, 95), (0.02, 60), (0.06, 0)])
def test_the_promise_allows_for_a_trend(fall, fewest_promises):
    """From one period to the next, the chance of being right falls by so much."""
    random, reached = np.random.default_rng(0), []
    for _ in range(100):
        confidence, age = random.uniform(0.8, 1, 6000), random.uniform(0.5, 2.5, 6000)
        is_right = random.random(6000) < confidence - fall * (2.5 - age)
        if (lowest := lowest_confidence(confidence, is_right, 0.85, age=age)) is not None:
            reached.append((lowest + 1) / 2 - fall * 2.5)
    assert len(reached) >= fewest_promises and sum(each < 0.85 for each in reached) <= 10


def visits(days=None):
    """Each of 300 patients has four visits, and a label that her column tells."""
    data, patient = HeteroData(), torch.arange(1200) % 300
    data["patient"].x = (torch.arange(300) % 2)[:, None] + torch.rand(300, 1) / 2
    data["visit"].y, data["visit"].num_nodes = patient % 2, 1200
    data["visit"].entity = patient
    data["visit", "of", "patient"].edge_index = torch.stack([torch.arange(1200), patient])
    if days is not None:
        data["visit"].time = days.double()
    return data


def certified(data, precision=0.9):
    run = label_nodes(data, Recipe(epochs=2), precision=precision, baselines=False)
    return run.predictions["accepted"].any(), str(run)


def test_repeated_entities_count_once_and_not_at_all_if_they_trained():
    assert certified(visits())[0]
    is_promised, text = certified(visits(), 0.97)
    assert not is_promised and "there are 240" in text and "they are worth 60" in text
    data = visits()
    data["visit"].test_mask = torch.arange(1200) >= 900
    assert not certified(data)[0]


def test_with_time_the_test_must_be_the_latest():
    data = visits(torch.arange(1200) // 10)
    data["visit"].entity = torch.arange(1200)
    is_promised, text = certified(data)
    assert is_promised and "for the next period" in text
    data["visit"].test_mask = torch.arange(1200) % 5 == 0
    is_promised, text = certified(data)
    assert not is_promised and "leave out your own split" in text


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
