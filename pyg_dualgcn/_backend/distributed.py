"""Joining the other processes of a ``torchrun`` job."""

import atexit
import os
import time
from collections.abc import Mapping
from datetime import timedelta
from typing import Any, NamedTuple, TypeVar

import torch
import torch.distributed as dist

_TIMEOUT = timedelta(minutes=30)

Value = TypeVar("Value")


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
            device = torch.device("cuda", _own_gpu(running))
        torch.cuda.set_device(device)
    if not running:
        _start_group("nccl" if device.type == "cuda" else "gloo")
    return Ranks(dist.get_rank(), dist.get_world_size()), device


def _own_gpu(running: bool) -> int:
    if running and torch.cuda.is_initialized():  # Whoever started the group has chosen.
        return torch.cuda.current_device()
    return int(os.environ.get("LOCAL_RANK", torch.cuda.current_device()))


def _start_group(backend: str) -> None:
    # Builds of torch without distributed support lack these names.
    from torch._C._distributed_c10d import PrefixStore
    from torch.distributed.rendezvous import rendezvous

    store, rank, size = next(rendezvous("env://", timeout=_TIMEOUT))
    # torchrun keeps its store across restarts, and with it the addresses of dead ranks.
    attempt = _agree_on_attempt(PrefixStore("pyg_dualgcn", store), Ranks(rank, size))
    store = PrefixStore(f"attempt-{attempt}", store)
    dist.init_process_group(backend, store=store, rank=rank, world_size=size, timeout=_TIMEOUT)
    atexit.register(_leave)


def _agree_on_attempt(store: Any, ranks: Ranks) -> int:
    """A number that the live ranks share and no earlier ones had.

    torchrun's own count of restarts will not do: each host keeps its own. So rank 0 draws the
    number, and the others ask for it under keys that have never been used.
    """
    if ranks.rank:
        attempt = int(store.get(f"answer-{store.add('questions', 1)}"))
        store.add(f"informed-{attempt}", 1)
        return attempt
    attempt, answered = int(store.add("attempts", 1)), 0
    deadline = time.monotonic() + _TIMEOUT.total_seconds()
    while store.add(f"informed-{attempt}", 0) < ranks.size - 1:  # The dead ask, but never confirm.
        if time.monotonic() > deadline:
            raise TimeoutError(f"Not all {ranks.size} ranks have joined after {_TIMEOUT}")
        asked = store.add("questions", 0)
        for question in range(answered + 1, asked + 1):
            store.set(f"answer-{question}", str(attempt))
        answered = asked
        time.sleep(0.01)
    return attempt


def from_every_rank(ranks: Ranks, own: Value) -> list[Value]:
    everyone = [own] * ranks.size
    if ranks.size > 1:
        dist.all_gather_object(everyone, own)
    return everyone


def check_agreement(ranks: Ranks, settings: Mapping[str, object]) -> None:
    """Ranks that differ would train on each other's test labels, or wait for each other."""
    everyone = from_every_rank(ranks, settings)
    names = dict.fromkeys(name for each in everyone for name in each)
    differing = [n for n in names if any(each.get(n) != everyone[0].get(n) for each in everyone)]
    if differing:
        raise ValueError(
            f"The ranks differ in {', '.join(map(repr, differing))}. Give every rank the same "
            f"libraries, data and arguments, the seed too. To prepare the data only once, copy "
            f"the folder of store_graph to each host"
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
