import pytest
import torch
import torch.nn.functional as F

from pyg_dualgcn import DualOutput, dual_loss
from tests.graphs import close


@pytest.fixture
def out():
    return DualOutput(*(torch.randn(40, 3, requires_grad=True) for _ in range(2)))


def agree(loss, expected, out):
    close(loss, expected)
    close(torch.autograd.grad(loss, out), torch.autograd.grad(expected, out))


MASK, WEIGHT = torch.arange(40) < 25, torch.tensor([1.0, 5.0, 0.5])


@pytest.mark.parametrize("given", [WEIGHT, WEIGHT.tolist(), {1: 5, 2: 0.5}, "balanced"])
def test_class_weights(given, out, path):
    y = torch.arange(40) % 4 % 3
    weight = 25 / (3 * y[MASK].bincount()) if isinstance(given, str) else WEIGHT
    losses = -out.local.log_softmax(1)[range(25), y[MASK]] * weight[y[MASK]]
    distance = (out.local.softmax(1) - out.ppmi.softmax(1)).square().sum(1).mean()
    expected = losses.sum() / weight[y[MASK]].sum() + 0.7 * distance
    agree(dual_loss(out, y, MASK, 0.7, class_weight=given), expected, out)


@pytest.mark.parametrize("unknown", [torch.nan, -1])
@pytest.mark.parametrize("weight", [None, WEIGHT])
def test_multilabel(unknown, weight, out):
    y, known = (torch.rand(40, 3) < 0.3).long(), torch.rand(40, 3) < 0.8
    p, q = out.local.sigmoid(), out.ppmi.sigmoid()
    losses = -(1 if weight is None else weight) * y * p.log() - (1 - y) * (1 - p).log()
    expected = losses[known & MASK[:, None]].mean() + 0.7 * (p - q).square().mean()
    y = y.where(known, torch.tensor(unknown))
    agree(dual_loss(out, y, MASK, 0.7, task="multilabel", class_weight=weight), expected, out)


def test_regression(out):
    y, known = torch.randn(40, 3), torch.rand(40, 3) < 0.8
    y[0, 0], known[0, 0] = -1, True  # A number like any other.
    errors = [(each - y)[known & MASK[:, None]].square().mean() for each in out]
    expected = sum(errors) / 2 + 0.7 * (out.local - out.ppmi).square().mean()
    y = y.where(known, torch.nan)
    agree(dual_loss(out, y, MASK, 0.7, task="regression", supervise_both=True), expected, out)
    single = DualOutput(out.local[:, :1], out.ppmi[:, :1])
    loss = dual_loss(single, torch.ones(40), MASK, 0.0, task="regression")
    close(loss, F.mse_loss(out.local[:25, 0], torch.ones(25)))


@pytest.mark.parametrize("task", ["classification", "multilabel", "regression"])
@pytest.mark.parametrize("compiled", [False, True])
def test_a_batch_may_have_no_label(task, compiled, out):
    y, nobody = torch.ones((40,) if task == "classification" else (40, 3)).long(), MASK & False
    torch.compiler.reset()
    loss = torch.compile(dual_loss, backend="aot_eager") if compiled else dual_loss
    labelled = [dual_loss(out, y, MASK, weight, task=task) for weight in (1.0, 0.0)]
    agree(loss(out, y, nobody, 1.0, task=task), labelled[0] - labelled[1], out)


@pytest.mark.parametrize(
    ("y", "options", "message"),
    [
        (torch.ones(40, 3), {"task": "ranking"}, "'task' must be one of"),
        (torch.ones(40, 2), {"task": "multilabel"}, "2 labels, and the model 3"),
        (torch.ones(40), {"task": "regression"}, "1 targets, and the model 3"),
        (torch.full((40, 3), 2), {"task": "multilabel"}, r"y\[0, 0\] is 2"),
        (torch.ones(40, 3), {"task": "multilabel", "temperature": 0.5}, "softmax"),
        (torch.ones(40, 3), {"task": "regression", "class_weight": WEIGHT}, "does not apply"),
        (torch.ones(40).long(), {"class_weight": [1, 2]}, "each of 3 classes"),
    ],
)
def test_what_does_not_fit_is_refused(y, options, message, out):
    with pytest.raises(ValueError, match=message):
        dual_loss(out, y, MASK, 1.0, **options)
