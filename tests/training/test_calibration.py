"""The confidence of the model that is shipped."""

import pytest
import torch
from torch_geometric.data import Data

from pyg_dualgcn import Recipe, fit, predict
from pyg_dualgcn.tasks.calibration import fit_calibration, matching_calibration
from pyg_dualgcn.tasks.registry import CLASSIFICATION, MULTILABEL
from tests.graphs import close, planted, without


@pytest.mark.parametrize("task", [CLASSIFICATION, MULTILABEL])
def test_a_known_temperature_and_base_rate_are_undone(task):
    logits = 2 * torch.randn(6000, 3) + torch.tensor([0.0, -4.0, 1.0])
    truth = task.activate(logits)
    y = truth.multinomial(1)[:, 0] if task is CLASSIFICATION else truth.bernoulli()
    distorted = 3 * logits + torch.tensor([0.0, 9.0, 0.0])
    found = task.activate(fit_calibration(task, distorted, y).apply(distorted))
    assert (found - truth).abs().mean() < 0.01


@pytest.mark.parametrize("missing", [(), ("val_mask",)])
@pytest.mark.parametrize("signal", [0.0, 2.0])
def test_a_rare_class_keeps_its_frequency_after_training_again(signal, missing):
    y, part = (torch.arange(6000) % 20 == 0).long(), torch.arange(6000) // 2000
    x = torch.randn(6000, 8) + signal * y[:, None] * torch.eye(8)[0]
    masks = {f"{name}_mask": part == at for at, name in enumerate(["train", "val", "test"])}
    data = without(Data(x, torch.randint(6000, (2, 6000)), y=y, **masks), *missing)
    result = fit(data, Recipe.named("tuned", residual=False, epochs=60), refit=True)
    risk = predict(result, data, output="calibrated")[data.test_mask, 1]
    assert 1 / 1.3 < risk.mean() / 0.05 < 1.3
    top = risk.topk(100)
    close(top.values.mean(), y[data.test_mask][top.indices].float().mean(), 0.1)


def test_too_few_labels_to_calibrate_are_named():
    data = without(planted(), "val_mask")
    data.train_mask = torch.arange(90) < 6
    result = fit(data, Recipe(epochs=5))
    with pytest.warns(UserWarning, match="too few labels to calibrate"):
        predict(result, data, output="calibrated")


def test_a_class_that_only_tests_is_named():
    data = planted()
    data.y[-2:], data.class_names = 3, ["art", "food", "sport", "law"]
    with pytest.warns(UserWarning, match="classes 'law' occur among the validation or test nodes"):
        fit(data, Recipe(epochs=1))


@pytest.mark.parametrize("scale", [0.05, 1.0, 30.0])
def test_classes_that_are_nearly_separable_keep_their_base_rate(scale):
    y = (torch.arange(2000) % 25 > 0).long()
    margins = [scale * (12 * y - 6 + torch.randn(2000)) for _ in range(2)]
    old, new = (torch.stack([torch.zeros(2000), margin], 1) for margin in margins)
    calibrated = fit_calibration(CLASSIFICATION, old, y).apply(old).softmax(1)
    found = matching_calibration(CLASSIFICATION, new, calibrated, True).apply(new).softmax(1)
    assert found.gather(1, y[:, None]).min() > 0.5
    close(found.mean(0), torch.tensor([0.04, 0.96]), 0.002)
