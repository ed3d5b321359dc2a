"""Joining what the ranks of a job have each computed."""

import torch
import torch.distributed as dist
from torch import Tensor


def gather(own: Tensor) -> Tensor:
    """Every rank's rows, in rank order, on the host."""
    device = _collective_device()
    sizes = torch.zeros(dist.get_world_size(), dtype=torch.long, device=device)
    sizes[dist.get_rank()] = len(own)
    dist.all_reduce(sizes)
    whole = own.new_empty((int(sizes.sum()), *own.shape[1:]), device=device)
    for rank, piece in enumerate(whole.split(sizes.tolist())):
        if rank == dist.get_rank():
            piece.copy_(own)
        if len(piece):
            dist.broadcast(piece, rank)
    return whole.cpu()


def _collective_device() -> str:
    """The CPU, if the group can send its tensors. A group's backend may have no name to go by."""
    devices = [pair.split(":")[0] for pair in dist.get_backend_config().split(",")]
    return "cpu" if "cpu" in devices else devices[0]
