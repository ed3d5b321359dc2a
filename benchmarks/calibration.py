"""Whether confidence means what it says: ``python -m benchmarks.calibration``.

Half of a graph's labels are held back at random, and ``label_nodes`` runs as ``train`` does, so the
model is trained again on all the others. The held-back rows are scored.
"""

import copy
import warnings

import numpy as np
import torch

from benchmarks import graphs, results
from benchmarks.tables import spread
from pyg_dualgcn import label_nodes

SEEDS, BINS = 5, 10
GRAPHS = ("Cora", "CiteSeer", "PolBlogs", "Twitch", "Reddit")


def half_labelled(name: str, seed: int):
    """The graph, the mask of the hidden labels, and every node's true class by name."""
    data = copy.copy(graphs.load(name))
    del data.train_mask, data.val_mask, data.test_mask
    is_hidden = torch.rand(data.num_nodes, generator=torch.Generator().manual_seed(seed)) < 0.5
    names = data.get("class_names") or list(map(str, range(int(data.y.max()) + 1)))
    truth, data.y = np.array(names)[data.y], data.y.masked_fill(is_hidden, -1)
    return data, is_hidden.numpy(), truth


def measure(name: str, seed: int) -> dict[str, float]:
    data, is_hidden, truth = half_labelled(name, seed)
    rows = label_nodes(data, baselines=False, seed=seed).predictions.assign(truth=truth)[is_hidden]
    gaps = rows["confidence"] - (rows["prediction"] == rows["truth"])
    bins = (rows["confidence"] * BINS).astype(int).clip(upper=BINS - 1)
    found = {"Calibration error": gaps.groupby(bins).sum().abs().sum() / len(rows)}
    shares = rows["truth"].value_counts(normalize=True)
    if len(shares) == 2 and shares.min() < 0.1:
        rare = shares.idxmin()
        flagged = rows[rows["prediction"] == rare]
        found |= {
            "Rare class: frequency": shares.min(),
            "Its mean probability": rows[f"probability of {rare}"].mean(),
            "Flagged: confidence": flagged["confidence"].mean(),
            "Flagged: precision": (flagged["truth"] == rare).mean(),
        }
    print(name, seed, found, flush=True)
    return found


def summary(name: str, columns: list[str]) -> dict:
    runs = [measure(name, seed) for seed in range(SEEDS)]
    cells = {key: spread([100 * float(run[key]) for run in runs]) for key in runs[0]}
    return {"Graph": name} | dict.fromkeys(columns, "") | cells


if __name__ == "__main__":
    torch.set_num_threads(1)
    warnings.simplefilter("ignore", UserWarning)
    table = []
    for graph in reversed(GRAPHS):  # A graph with a rare class comes first, and has every column.
        table.insert(0, summary(graph, list(table[-1])[1:] if table else []))
    results.write("calibration", table)
