"""Joining the other processes of a ``torchrun`` job."""

import atexit
import os
from collections.abc import Mapping
from datetime import timedelta
from typing import NamedTuple

import torch
import torch.distributed as dist


class Ranks(NamedTuple):
    rank: int = 0
    size: int = 1


def join(device: torch.device, distributed: bool | None) -> tuple[Ranks, torch.device]:
    """This process's place in the job, and its device. Starts the process group if need be."""
    running = dist.is_available() and dist.is_initialized()
    launched = int(os.environ.get("WORLD_SIZE", "1")) > 1
    if distributed is False or not (running or launched):
        return Ranks(), device
    if device.type == "cuda":
        if device.index is None:
            device = torch.device("cuda", int(os.environ.get("LOCAL_RANK", "0")))
        torch.cuda.set_device(device)
    if not running:  # Builds of torch without distributed support lack these names.
        from torch._C._distributed_c10d import PrefixStore
        from torch.distributed.rendezvous import rendezvous

        store, rank, count = next(rendezvous("env://", timeout=timedelta(minutes=30)))
        # torchrun keeps its store across restarts, and with it the addresses of dead ranks.
        store = PrefixStore(f"attempt-{os.environ.get('TORCHELASTIC_RESTART_COUNT', 0)}", store)
        backend = "nccl" if device.type == "cuda" else "gloo"
        dist.init_process_group(backend, store=store, rank=rank, world_size=count)
        atexit.register(_leave)
    return Ranks(dist.get_rank(), dist.get_world_size()), device


def check_agreement(ranks: Ranks, settings: Mapping[str, object]) -> None:
    """Ranks that differ would train on each other's test labels, or wait for each other."""
    everyone: list[dict[str, object]] = [{}] * ranks.size
    dist.all_gather_object(everyone, settings)
    for name, value in settings.items():
        if any(other[name] != value for other in everyone):
            raise ValueError(
                f"The ranks differ in '{name}'. Give fit the same arguments on every rank: it "
                f"draws different random numbers on each by itself"
            )


def _leave() -> None:
    if dist.is_initialized():
        dist.destroy_process_group()


def on_any_rank(ranks: Ranks, flag: bool, device: torch.device) -> bool:
    """So that what one rank's clock or callback decides, all do."""
    if ranks.size == 1:
        return flag
    votes = torch.tensor(int(flag), device=device)
    dist.all_reduce(votes)
    return bool(votes)
