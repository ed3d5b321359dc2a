"""A worker of a job on two ``torchrun`` agents: ``two_hosts.py FOLDER``."""

import os
import signal
import sys
from pathlib import Path

import torch

from pyg_dualgcn import Recipe, fit
from tests.graphs import planted

RECIPE = Recipe(epochs=8, hops=(3, 2))


def main(folder):
    rank, epochs = int(os.environ["RANK"]), []
    is_first_attempt = not (folder / "run").exists()

    def watch(record):
        epochs.append(record["epoch"])
        if is_first_attempt and record["epoch"] == 5:
            if rank == 1:
                os.kill(os.getpid(), signal.SIGKILL)
            # As a rank waits in NCCL. Its agent then restarts it without counting a restart.
            signal.pause()

    if is_first_attempt:
        calm = fit(planted(), RECIPE, batch_size=15)
        if rank == 0:
            torch.save(calm.model.state_dict(), folder / "calm.pt")
    saving = {"checkpoint": folder / "run", "checkpoint_every": 4}
    weights = fit(planted(), RECIPE, batch_size=15, callback=watch, **saving).model.state_dict()
    restarts = os.environ["TORCHELASTIC_RESTART_COUNT"]
    outcome = {"weights": weights, "epochs": epochs, "restarts": restarts}
    torch.save(outcome, folder / f"resumed-{rank}.pt")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
