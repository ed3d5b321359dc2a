import signal
import sys
from dataclasses import replace

import pytest
import torch

from pyg_dualgcn import PPMITransform, fit, open_graph, store_graph
from pyg_dualgcn.training.network.step import OptimizerStep
from tests.graphs import ROOT, close, planted, python, with_targets
from tests.training import job

JOB = ROOT / "tests" / "training" / "job.py"
LOOPBACK = "lo0" if sys.platform == "darwin" else "lo"


@pytest.fixture
def steps(monkeypatch):
    """Counts optimiser steps, and fails at step ``limit``."""

    class Counter:
        count, limit = 0, None

    def counted(*arguments, call=OptimizerStep.__call__):
        Counter.count += 1
        if Counter.count == Counter.limit:
            raise KeyboardInterrupt
        return call(*arguments)

    monkeypatch.setattr(OptimizerStep, "__call__", counted)
    return Counter


def assert_same(first, second):
    close(first.model.state_dict(), second.model.state_dict(), 0)
    assert (first.history, first.best_epoch) == (second.history, second.best_epoch)


def test_killed_in_the_middle_of_a_write(tmp_path, steps):
    assert python(JOB, "killed", tmp_path, check=False).returncode == -signal.SIGKILL
    resumed = fit(planted(), job.RECIPE, checkpoint=tmp_path)
    assert steps.count == 14
    assert_same(resumed, fit(planted(), job.RECIPE))
    assert [file.name for file in tmp_path.iterdir()] == ["run-0.safetensors"]


@pytest.mark.parametrize("batch_size", [None, 20])
def test_resumes_among_several_candidates(batch_size, tmp_path, steps):
    data, recipe = planted(), replace(job.RECIPE, hops="auto")
    data.edge_index = torch.randint(90, (2, 900))
    expected = fit(data, recipe, batch_size=batch_size)
    total, steps.limit = steps.count, steps.count * 17 // 10
    with pytest.raises(KeyboardInterrupt):
        fit(data, recipe, batch_size=batch_size, checkpoint=tmp_path)
    assert_same(fit(data, recipe, batch_size=batch_size, checkpoint=tmp_path), expected)
    assert steps.count < 2.2 * total


def test_another_run_is_refused_by_name(tmp_path):
    fit(planted(), job.RECIPE, checkpoint=tmp_path)
    file, other = tmp_path / "run-0.safetensors", planted(seed=1)
    content = file.read_bytes()
    for name, data, recipe in [
        ("recipe.dropout was 0.5 and is 0.1", planted(), replace(job.RECIPE, dropout=0.1)),
        ("data.x", planted().update({"x": other.x}), job.RECIPE),
        ("data.edge_index", planted().update({"edge_index": other.edge_index}), job.RECIPE),
        ("data.y", planted().update({"y": other.y.roll(1)}), job.RECIPE),
    ]:
        with pytest.raises(ValueError, match=name):
            fit(data, recipe, checkpoint=tmp_path)
    assert file.read_bytes() == content
    file.write_bytes(content[:-9])
    with pytest.raises(ValueError, match="cannot be read"):
        fit(planted(), job.RECIPE, checkpoint=tmp_path)


def test_two_ranks_equal_one_and_survive_a_kill(tmp_path):
    store_graph(PPMITransform()(planted()), tmp_path / "graph")
    launch = ["--standalone", "--local-addr=127.0.0.1", "--nproc-per-node=2", "--max-restarts=1"]
    done = python(
        "-m", "torch.distributed.run", *launch, JOB, "ranks", tmp_path, GLOO_SOCKET_IFNAME=LOOPBACK
    )
    assert "exitcode: -9" in done.stderr
    alone = job.shared_work(open_graph(tmp_path / "graph"))
    for rank in range(2):
        shared = torch.load(tmp_path / f"shared-{rank}.pt")
        close(shared["ppmi"], alone["ppmi"], 0)
        close(shared["gradients"], alone["gradients"], 1e-5)
        close(torch.load(tmp_path / f"resumed-{rank}.pt"), torch.load(tmp_path / "calm-0.pt"), 0)


def test_two_ranks_share_validation_and_prediction_for_every_task(tmp_path):
    for task in job.TASKS:
        store_graph(PPMITransform()(with_targets(task, 900)), tmp_path / task)
    launch = ["--standalone", "--local-addr=127.0.0.1", "--nproc-per-node=2"]
    python(
        "-m", "torch.distributed.run", *launch, JOB, "tasks", tmp_path, GLOO_SOCKET_IFNAME=LOOPBACK
    )
    for task in [*job.TASKS, "typed"]:
        close(*(torch.load(tmp_path / f"{task}-{rank}.pt") for rank in range(2)), 0)
