"""PPMI as it is defined, on dense matrices. ``build`` gives the same values in linear memory,
and is tested against this. Equation numbers are those of the DualGCN paper."""

from itertools import combinations

import torch
from torch import Tensor


def plain_ppmi(
    adjacency: Tensor,
    walk_length: int = 2,
    pairs: str = "all",
    self_loops: bool = True,
    shift: float = 1.0,
    top_k: int | None = None,
) -> Tensor:
    """The PPMI matrix of a dense weighted ``adjacency``, in the limit of infinitely many walks."""
    graph = torch.maximum(adjacency, adjacency.t()).double()
    if self_loops:
        graph = graph + torch.diag(graph.diag() == 0)
    step = (graph / graph.sum(1, keepdim=True)).nan_to_num()  # Equation 8.

    # How often a walk from each node is expected to be at i after s steps, and at j after t.
    counts = torch.zeros_like(graph)
    for s, t in combinations(range(walk_length + 1), 2):
        if pairs == "all" or s == 0:
            counts += step.matrix_power(s).sum(0).unsqueeze(1) * step.matrix_power(t - s)
    counts = counts + counts.t()

    sums = counts.sum(1)
    pmi = (counts * counts.sum() / sums.outer(sums) / shift).log()
    ppmi = pmi.nan_to_num().clamp(min=0)  # Equation 9.

    if top_k is not None:
        largest = ppmi.topk(min(top_k, len(ppmi))).indices
        kept = torch.zeros_like(ppmi, dtype=torch.bool).scatter(1, largest, True)
        ppmi = ppmi * (kept | kept.t())
    return ppmi
