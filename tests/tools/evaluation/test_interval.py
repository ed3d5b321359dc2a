"""Test sets are drawn from a large population, whose score is the truth.

Set INTERVAL_DRAWS for a longer simulation.
"""

import math
import os

import numpy as np
import pytest

from pyg_dualgcn.tasks.metrics import Outcome
from pyg_dualgcn.tasks.registry import TASKS
from pyg_dualgcn.tools.evaluation.interval import interval

DRAWS = int(os.environ.get("INTERVAL_DRAWS", 40))


def classes(random, shares, signal, size=20_000):
    """Rarer classes are harder. A column's scale does not matter to any metric."""
    shares = np.array(shares) / np.sum(shares)
    truth = random.choice(len(shares), size, p=shares)
    estimates = random.standard_normal((size, len(shares)), np.float32)
    estimates[np.arange(size), truth] += signal
    estimates += np.log(shares).astype(np.float32) / signal
    if len(shares) == 2:
        estimates -= estimates.mean(1, keepdims=True)
    return "classification", Outcome(truth, estimates, estimates.argmax(1), 1)


def many_classes(random, shares, accuracy, size=500_000):
    """The estimates have their width and no values."""
    truth, guesses = random.choice(len(shares), (2, size), p=np.array(shares) / np.sum(shares))
    predictions = np.where(random.random(size) < accuracy, truth, guesses)
    return "classification", Outcome(truth, np.empty((size, len(shares), 0)), predictions, 1)


def labels(random, shares, signal, size=20_000):
    truth = (random.random((size, len(shares))) < shares).astype(float)
    noise = random.standard_normal(truth.shape) + random.standard_normal((size, 1))
    estimates = signal * truth + noise / math.sqrt(2)
    return "multilabel", Outcome(truth, estimates, estimates > signal / 2 + 0.5, 1)


def amounts(random, draw, noise, width=1, size=50_000):
    values = draw(random, (size, width))
    truth = values + noise * (draw(random, (size, width)) - values.mean())
    return "regression", Outcome(truth, values, values, 1)


def normal(random, shape):
    return random.standard_normal(shape)


def skewed(random, shape):
    return random.lognormal(0, 0.75, shape)


CASES = {
    "two classes, few nodes": (20, classes, [1, 1], 1.5),
    "nearly perfect": (40, classes, [1, 1], 3.0),
    "a rare class": (200, classes, [97, 3], 2.0),
    "a rare class, nearly perfect": (100, classes, [95, 5], 3.5),
    "a rare class, nearly chance": (200, classes, [95, 5], 0.5),
    "many nodes": (1000, classes, [3, 1], 1.5),
    "uneven classes": (60, classes, [20, 10, 5, 2, 1], 2.0),
    "1,000 classes": (50_000, many_classes, [1] * 1000, 0.7),
    "1,000 uneven classes": (5000, many_classes, 1 / np.arange(1, 1001), 0.7),
    "1,000 classes, few nodes": (500, many_classes, [1] * 1000, 0.7),
    "several labels": (150, labels, [0.4, 0.2, 0.05, 0.02], 2.0),
    "several labels, few nodes": (25, labels, [0.5, 0.3, 0.1], 3.0),
    "amounts, few nodes": (15, amounts, normal, 0.5),
    "amounts, nearly exact": (200, amounts, normal, 0.01),
    "skewed amounts": (100, amounts, skewed, 1.0),
    "several amounts": (40, amounts, skewed, 0.5, 3),
}
TIGHT = ("many nodes", "1,000 classes", "amounts, nearly exact")  # No wider than they need be.


@pytest.mark.parametrize("case", CASES)
def test_the_interval_holds_its_score_and_covers_the_truth(case):
    random, (size, population, *arguments) = np.random.default_rng(0), CASES[case]
    name, whole = population(random, *arguments)
    task, names = TASKS[name], list(TASKS[name].metrics)
    if population is many_classes:  # They have no probabilities to rank by.
        names = task.reported_metrics(1000)
    draws = [random.integers(len(whole.truth), size=size) for _ in range(DRAWS)]
    samples = [Outcome(*(each[rows] for each in whole[:3]), 1) for rows in draws]
    for metric in map(task.metrics.get, names):
        found = np.array([(metric(each), *interval(task, metric, each)) for each in samples])
        scores, low, high = found[~np.isnan(found[:, 0])].T
        truth = metric(whole)
        assert ((low <= scores) & (scores <= high)).all()
        assert ((low <= truth) & (truth <= high)).mean() >= 0.9, metric.name
        if case in TIGHT:
            assert np.median(high - low) < 3 * 3.92 * scores.std(), metric.name


@pytest.mark.parametrize("name", ["accuracy", "roc_auc"])
def test_rows_of_one_entity_count_as_one(name):
    task, random, hits = TASKS["classification"], np.random.default_rng(0), 0
    for _ in range(60):
        entities = np.arange(50).repeat(8)
        truth, guess = random.integers(2, size=50)[entities], random.random(50)[entities]
        outcome = Outcome(truth, np.stack([1 - guess, guess], 1), (guess > 0.5) * 1, 1, entities)
        low, high = interval(task, task.metrics[name], outcome)
        hits += low <= 0.5 <= high and high - low < 0.45
    assert hits >= 54
