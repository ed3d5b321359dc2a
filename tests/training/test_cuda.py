"""The GPU path. What needs no card runs on the CPU, under ``portable()``."""

import contextlib
import copy
from unittest.mock import MagicMock

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from pyg_dualgcn import DualGCN, PPMITransform, Recipe, Scorer, dual_loss, fit, portable, predict
from pyg_dualgcn.training.network import loop
from pyg_dualgcn.training.network.step import CapturedStep, OptimizerStep
from tests.graphs import close, planted
from tests.training.test_edges import payments
from tests.training.test_typed import shop

needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")


@pytest.fixture(params=[False, True], ids=["dense", "sparse"])
def data(request):
    return PPMITransform()(planted(300, features=200, sparse=request.param))


@pytest.mark.parametrize("name", ["gcn", "dualgcn", "tuned"])
def test_no_operation_in_a_step_would_wait_for_a_device(name, data, monkeypatch):
    operations, steps = set(), []

    class Recorder(TorchDispatchMode):
        def __torch_dispatch__(self, function, types, args=(), kwargs=None):
            operations.add(function.overloadpacket.__name__)
            return function(*args, **kwargs or {})

    def recorded(step, batch, weight, call=OptimizerStep.__call__):
        steps.append(step)
        if steps.count(step) < 3:  # Each candidate model warms up, as before a capture.
            return call(step, batch, weight)
        with Recorder():
            return call(step, batch, torch.tensor(weight))

    monkeypatch.setattr(OptimizerStep, "__call__", recorded)
    with portable():
        fit(data, Recipe.named(name, epochs=3))
    assert "mm" in operations
    waiting = {
        "_local_scalar_dense",
        "nonzero",
        "masked_select",
        "equal",
        "sort",
        "_coalesce",
        "_to_sparse_csr",
        "_unique2",
    }
    assert not operations & waiting


@needs_cuda
def test_cuda_equals_cpu_without_synchronising(data):
    model = DualGCN(200, 16, 3).eval()

    def step():
        loss = dual_loss(model(data), data.y, data.train_mask, 1.0)
        return [loss, *torch.autograd.grad(loss, list(model.parameters()))]

    expected = step()
    model, data = model.cuda(), data.cuda()
    close([tensor.cpu() for tensor in step()], expected)
    model.train()
    step()
    torch.cuda.set_sync_debug_mode("error")
    try:
        step()
    finally:
        torch.cuda.set_sync_debug_mode("default")


@needs_cuda
@pytest.mark.parametrize("name", ["gcn", "dualgcn", "tuned"])
@pytest.mark.parametrize("options", [{}, {"cuda_graph": False}, {"batch_size": 64}])
def test_fit_on_cuda(name, options, data):
    result = fit(data, Recipe.named(name, epochs=100), device="cuda", **options)
    assert result.test_accuracy > 0.7
    close(predict(result.model, data).cpu(), result.probabilities)


@needs_cuda
def test_captured_steps_equal_plain_ones(data):
    recipe = Recipe.named("dualgcn", dropout=0.0, epochs=20, ramp_length=10)
    captured, plain = (fit(data.cuda(), recipe, cuda_graph=flag).history for flag in (True, False))
    close([epoch["loss"] for epoch in captured], [epoch["loss"] for epoch in plain], 1e-3)


def test_training_goes_on_when_a_capture_fails(monkeypatch):
    """On the CPU, with mocks of torch.cuda's streams and graphs."""
    recipe = Recipe.named("dualgcn", epochs=8)
    expected = fit(planted(), recipe)
    for name in ("Stream", "CUDAGraph", "current_stream", "current_device", "default_generators"):
        monkeypatch.setattr(torch.cuda, name, MagicMock())
    for name in ("device", "stream"):
        monkeypatch.setattr(torch.cuda, name, contextlib.nullcontext)
    capture = MagicMock(side_effect=RuntimeError("operation not permitted"))
    monkeypatch.setattr(torch.cuda, "graph", capture)
    monkeypatch.setattr(loop, "OptimizerStep", CapturedStep)
    with pytest.warns(UserWarning, match="cannot be captured: operation not permitted"):
        found = fit(planted(), recipe)
    assert capture.call_count == 1
    close(found.model.state_dict(), expected.model.state_dict())


@pytest.mark.parametrize(
    "options", [{}, {"patience": 3}, {"batch_size": 64}], ids=["whole", "patience", "batches"]
)
def test_reading_epochs_back_in_groups_changes_nothing(options, monkeypatch, tmp_path):
    data, recipe = planted(), Recipe(epochs=33)
    expected = fit(data, recipe, **options)
    monkeypatch.setattr(loop, "epochs_between_reads", lambda *_: 10)
    found = fit(data, recipe, checkpoint=tmp_path, checkpoint_every=12, **options)
    assert (found.history, found.best_epoch) == (expected.history, expected.best_epoch)
    close(found.model.state_dict(), expected.model.state_dict(), 0)


def on_card(data, device):
    return data.clone().to(device)


DEVICES = ["cpu", pytest.param("cuda", marks=needs_cuda)]


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("options", [{}, {"batch_size": 200}])
def test_every_kind_of_candidate_and_the_scorer(device, options):
    data = payments(nodes=400)
    recipe = Recipe.named("best", epochs=3, num_layers=1)
    result = fit(on_card(data, device), recipe, use_edge_attr=True, **options)
    assert {"linear", "label propagation"} <= {each["name"] for each in result.candidates}
    close(predict(result, on_card(data, device)).cpu(), result.probabilities, 1e-3)
    new = data.x[:1], torch.tensor([[0], [400]]), None, data.edge_attr[1:2]
    found = Scorer(result, on_card(data, device)).score(
        *(t if t is None else t.to(device) for t in new)
    )
    close(found.cpu(), Scorer(copy.deepcopy(result.model).cpu(), data).score(*new), 1e-3)


@pytest.mark.parametrize("device", DEVICES)
def test_path_summaries(device):
    data = shop(timed=True)
    result = fit(on_card(data, device))
    assert result.test_scores["roc_auc"] > 0.9
    close(predict(result, on_card(data, device)).cpu(), result.probabilities, 1e-3)
