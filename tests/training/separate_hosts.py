"""One of two hosts, each with its own network and folder: ``separate_hosts.py HOST ADDRESSES``."""

import os
import sys
from pathlib import Path
from unittest.mock import patch

import pytest
import torch
import torch.distributed as dist

from pyg_dualgcn import Recipe, fit
from pyg_dualgcn._backend import extras
from tests.graphs import close, planted
from tests.transforms.paths.shop import PAID, shop

RECIPE = Recipe(epochs=8, hops=(3, 2))
SAVING = {"batch_size": 15, "checkpoint": "run", "checkpoint_every": 4}


def start(rank, address, port):
    """As torchrun starts a worker."""
    if dist.is_initialized():
        dist.destroy_process_group()
    os.environ.update(RANK=str(rank), WORLD_SIZE="2", MASTER_ADDR=address, MASTER_PORT=str(port))


def differences(host):
    def refused(name, data, recipe=RECIPE):
        with pytest.raises(ValueError, match=f"differ in .{name}.\\. Give"):
            fit(data, recipe, batch_size=15, callback=pytest.fail)

    data = planted()
    data.x[77, 3] += host
    refused("data.x", data)
    refused("data.edge_index", planted().update({"edge_index": data.edge_index[:, host:]}))
    typed = shop(timed=False)
    typed[PAID].edge_attr += host
    refused(r"data\[\('user', 'paid', 'user'\)\].edge_attr", typed)
    with patch.dict(extras._EXTRAS, trees=["absent_library" if host else "json"]):
        refused("lightgbm", planted(), Recipe.named("best"))
        return fit(planted(), RECIPE, batch_size=15)  # It needs no trees.


def interrupt(record):
    if record["epoch"] == 5:
        raise KeyboardInterrupt


def main(host, addresses):
    start(host, addresses[0], 29500)
    calm = differences(host)
    with pytest.raises(KeyboardInterrupt):
        fit(planted(), RECIPE, callback=interrupt, **SAVING)

    start(1 - host, addresses[1], 29501)  # Rank 0 is now on the host that has no checkpoint.
    seen = []
    resumed = fit(planted(), RECIPE, callback=seen.append, **SAVING)
    assert [each["epoch"] for each in seen] == [4, 5, 6, 7]
    assert Path("run/run-0.safetensors").exists() == (host == 0)
    close(resumed.model.state_dict(), calm.model.state_dict(), 0)
    torch.save(resumed.probabilities, "probabilities.pt")


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2:])
