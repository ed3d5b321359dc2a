"""How the time of ``knn=10`` grows with the rows: ``python -m benchmarks.neighbors [KIND ...]``.

The recall is that of 1,000 rows, against an exact search. Times are of one thread.
"""

import sys
import time

import numpy as np
import torch

from benchmarks import results
from pyg_dualgcn.io.graph.knn import NeighborIndex

SIZES, COUNT, CHECKED = (20_000, 200_000), 10, 1000


def table(size: int, random: np.random.Generator) -> torch.Tensor:
    """32 noisy measurements of 8 factors, in 50 clusters."""
    factors = 2 * random.normal(size=(50, 8))[random.integers(50, size=size)]
    factors += random.normal(size=factors.shape)
    columns = factors @ random.normal(size=(8, 32)) + 0.3 * random.normal(size=(size, 32))
    return torch.tensor(columns).float()


def noise(size: int, random: np.random.Generator) -> torch.Tensor:
    """16 independent columns. An index has no structure to use."""
    return torch.tensor(random.normal(size=(size, 16))).float()


def measure(kind: str, size: int) -> dict:
    x = {"table": table, "noise": noise}[kind](size, np.random.default_rng(0))
    start = time.process_time()
    index = NeighborIndex(x, COUNT)
    found = index.pairs()[:, 0].reshape(size, COUNT)
    seconds = time.process_time() - start
    true = NeighborIndex(x, COUNT + 1, exact=True).query(x[:CHECKED])[:, 1:]
    recall = (found[:CHECKED, :, None] == true[:, None]).sum() / true.size
    return {"kind": kind, "rows": size, "seconds": round(seconds, 1), "recall": round(recall, 3)}


if __name__ == "__main__":
    torch.set_num_threads(1)
    measure("noise", 1100)  # Imports.
    rows = [measure(kind, size) for kind in sys.argv[1:] or ("table", "noise") for size in SIZES]
    print(*rows, sep="\n")
    results.write("neighbors", rows)
