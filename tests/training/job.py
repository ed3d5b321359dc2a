"""Training jobs that the tests start as processes of their own: ``job.py MODE FOLDER``."""

import os
import signal
import sys
from pathlib import Path

import pytest
import torch
import torch.distributed as dist

from pyg_dualgcn import Recipe, compute_ppmi, fit, open_graph, predict
from pyg_dualgcn._backend.distributed import join
from pyg_dualgcn.training.network.checkpoint import Checkpoint
from pyg_dualgcn.training.network.step import OptimizerStep
from tests.graphs import close, planted
from tests.training.test_typed import shop

TASKS = ("classification", "multilabel", "regression")
RECIPE = Recipe(epochs=24, hops=(3, 2))
# With no noise and every neighbour, the ranks' gradients must add up to one process's.
EXACT = Recipe.named("dualgcn", epochs=2, dropout=0.0, fanout=1000, ramp_length=0)


def die():
    os.kill(os.getpid(), signal.SIGKILL)


def killed_while_writing(folder):
    writes, write_bytes = [], Path.write_bytes

    def interrupted(path, content):
        writes.append(path)
        write_bytes(path, content if len(writes) < 3 else content[: len(content) // 2])
        if len(writes) == 3:
            die()

    Path.write_bytes = interrupted
    fit(planted(), RECIPE, checkpoint=folder, checkpoint_every=5)


def gradients(data, batch_size):
    seen, call = [], OptimizerStep.__call__

    def recording(step, *arguments):
        loss = call(step, *arguments)
        seen.append([parameter.grad.clone() for parameter in step.objective.parameters()])
        return loss

    OptimizerStep.__call__ = recording
    try:
        fit(data, EXACT, batch_size=batch_size)
    finally:
        OptimizerStep.__call__ = call
    return seen


def shared_work(data):
    three = data.clone()
    three.train_mask = torch.arange(data.num_nodes) < 3
    large = planted(5000).edge_index
    ranks = dist.is_initialized()
    return {
        "ppmi": [
            compute_ppmi(index, num_walks=walks, distributed=ranks)
            for index in (large, data.edge_index)
            for walks in (None, 10)
        ],
        "gradients": [gradients(data, 20), gradients(data, 23), gradients(three, 8)],
    }


def every_task(folder):
    """With "best", which trains plain, residual and label-reading models."""
    (rank, _), _ = join(torch.device("cpu"), None)
    for task in TASKS:
        data, run = open_graph(folder / task), folder / f"run-{task}"
        result = fit(data, Recipe.named("best", epochs=4), batch_size=200, checkpoint=run)
        assert any("known labels" in each["name"] for each in result.candidates)
        shared = result.predictions if task == "regression" else result.probabilities
        close(shared, predict(result, data), 1e-4)  # Which each rank does alone.
        torch.save([result.predictions, result.val_scores], folder / f"{task}-{rank}.pt")

    data = shop()
    result = fit(data, Recipe.named("best", epochs=4), batch_size=200, checkpoint=folder / "run")
    assert any(each["recipe"] for each in result.candidates)
    assert result.test_scores["roc_auc"] > 0.9
    close(result.probabilities, predict(result, data), 1e-4)
    torch.save([result.predictions, result.val_scores], folder / f"typed-{rank}.pt")


def ranks(folder):
    (rank, _), _ = join(torch.device("cpu"), None)
    data = open_graph(folder / "graph")
    if os.environ["TORCHELASTIC_RESTART_COUNT"] == "0":
        torch.save(shared_work(data), folder / f"shared-{rank}.pt")
        torch.save(fit(data, RECIPE, batch_size=15).model.state_dict(), folder / f"calm-{rank}.pt")
        lonely = data.clone().update({"train_mask": torch.arange(90) == 0})
        fit(lonely, RECIPE, batch_size=1)  # Fewer labels and seeds than ranks must not hang.
        with pytest.raises(ValueError, match="differ in 'seed'"):
            fit(data, RECIPE, batch_size=15, seed=rank)
        write = Checkpoint.write

        def fatal(checkpoint, model, optimizer, progress):
            if rank == 1 and len(progress.history) == 15:
                die()
            write(checkpoint, model, optimizer, progress)

        Checkpoint.write = fatal
    else:
        assert (folder / "run" / "run-0.safetensors").exists()
    result = fit(data, RECIPE, batch_size=15, checkpoint=folder / "run", checkpoint_every=5)
    torch.save(result.model.state_dict(), folder / f"resumed-{rank}.pt")


if __name__ == "__main__":
    modes = {"killed": killed_while_writing, "ranks": ranks, "tasks": every_task}
    modes[sys.argv[1]](Path(sys.argv[2]))
