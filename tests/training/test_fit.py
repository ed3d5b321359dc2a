import io
import sys

import pytest
import torch

from pyg_dualgcn import PPMITransform, Recipe, fit, predict
from pyg_dualgcn.training.recipe import RECIPES
from tests.graphs import close, planted, without


def quick(name="tuned", **changes):
    return Recipe.named(name, **{"epochs": 60} | changes)


@pytest.mark.parametrize("name", [name for name in RECIPES if name != "best"])
@pytest.mark.parametrize("batch_size", [None, 64])
def test_learns_and_returns_the_best_epoch(name, batch_size, path):
    data = planted(300, features=200, sparse=True)
    result = fit(data, quick(name), batch_size=batch_size)
    assert result.test_accuracy > 0.85
    assert result.val_accuracy == max(epoch["val_accuracy"] for epoch in result.history)
    assert result.val_accuracy == result.history[result.best_epoch]["val_accuracy"]
    close(predict(result.model, data), result.probabilities)
    close(result.model(PPMITransform()(data)).local.softmax(1), result.probabilities)


@pytest.mark.parametrize("batch_size", [None, 32])
def test_repeats_and_leaves_everything_unchanged(batch_size, capsys):
    data = planted()
    before, state = data.clone(), torch.get_rng_state()
    first, again, other = (
        fit(data, quick(), seed=seed, batch_size=batch_size) for seed in (1, 1, 2)
    )
    assert torch.equal(first.probabilities, again.probabilities)
    assert not torch.equal(first.probabilities, other.probabilities)
    close(data.to_dict(), before.to_dict(), 0)
    assert torch.equal(state, torch.get_rng_state())
    assert capsys.readouterr() == ("", "")


@pytest.mark.parametrize("name", ["gcn", "dualgcn", "tuned"])
@pytest.mark.parametrize("batch_size", [None, 32])
@pytest.mark.parametrize("missing", [(), ("val_mask",)])
def test_test_labels_influence_nothing(name, batch_size, missing):
    data = without(planted(), *missing)
    scrambled = data.clone()
    scrambled.y[data.test_mask] = torch.randint(-1, 9, (30,))
    first, second = (
        fit(each, quick(name, epochs=20), batch_size=batch_size) for each in (data, scrambled)
    )
    assert torch.equal(first.probabilities, second.probabilities)
    assert (first.history, first.recipe) == (second.history, second.recipe)
    assert first.test_accuracy != second.test_accuracy


def test_without_validation_the_last_epoch_is_kept():
    result = fit(without(planted(), "val_mask", "test_mask"), quick())
    assert (result.best_epoch, result.val_accuracy, result.test_accuracy) == (59, None, None)


def test_without_masks_a_split_is_drawn_from_the_labelled_nodes():
    data = without(planted(), "train_mask", "val_mask", "test_mask")
    data.y[:30] = -1
    first, other = (fit(data, quick(epochs=1), seed=seed) for seed in (0, 1))
    masks = torch.stack([first.train_mask, first.val_mask, first.test_mask])
    assert masks.sum(1).tolist() == [36, 12, 12]
    assert torch.equal(masks.any(0), data.y >= 0)
    assert not torch.equal(first.train_mask, other.train_mask)


def test_masks_with_several_splits():
    data = planted()
    for name in ("train_mask", "val_mask", "test_mask"):
        data[name] = torch.stack([data[name], data[name].roll(7)], 1)
    assert torch.equal(fit(data, quick(epochs=1), split=1).train_mask, data.train_mask[:, 1])
    with pytest.raises(ValueError, match="'split' must be below 2"):
        fit(data, split=2)


@pytest.mark.parametrize("batch_size", [None, 64])
@pytest.mark.parametrize("classes", [2, 4])
def test_no_features(classes, batch_size):
    assert (
        fit(without(planted(300, classes), "x"), quick(), batch_size=batch_size).test_accuracy > 0.9
    )


def test_a_rare_class_is_neither_swallowed_nor_inflated():
    data = planted(1200, classes=12, features=48)
    data.y = (data.y == 0).long()
    predicted = fit(data).probabilities.argmax(1)
    assert 0.5 < predicted.sum() / data.y.sum() < 1.5
    assert data.y[predicted == 1].float().mean() > 0.7


def test_misleading_edges_are_set_aside():
    data = planted(600, features=60)
    data.edge_index = torch.randint(600, (2, 6000))
    result = fit(data, quick(residual=False))
    assert result.recipe.hops in [(0, 0), (1, 1)]
    assert result.test_accuracy > 0.9


@pytest.mark.parametrize("missing", [(), ("val_mask",)])
def test_weak_features_are_drowned_out_by_the_neighbours(missing):
    data = without(planted(1500, features=3), *missing)
    result = fit(data, quick())
    assert result.recipe.hops is None
    assert result.test_accuracy > 0.93


def test_zero_can_be_a_value():
    data = planted(300, classes=4)
    data.x = data.y[:, None].float()
    assert fit(data, Recipe(hops=(0, 0), node_dropout=0.0)).test_accuracy == 1


def test_a_column_of_large_numbers_drowns_nothing():
    data = planted(300, features=60)
    data.x = torch.cat([data.x, 2000 + 1e3 * torch.rand(300, 1)], 1)
    data.x[-10:] = 0
    result = fit(data, quick(hops=(0, 0)))
    assert result.test_accuracy > 0.85
    close(predict(result.model, data), result.probabilities)


def test_progress_bar_on_a_terminal(monkeypatch):
    terminal = io.StringIO()
    terminal.isatty = lambda: True
    monkeypatch.setattr(sys, "stderr", terminal)
    fit(planted(), quick(epochs=2))
    assert "Training" in terminal.getvalue()
