"""Whether ``label_nodes(precision=)`` keeps its promise: ``python -m benchmarks.precision``.

Half of a graph's labels are held back at random. The promise is kept if that share of the accepted
held-back rows is right. A run that accepts nothing has made no promise, and is counted apart.
"""

import copy
import statistics
import warnings

import torch

from benchmarks import graphs, results
from pyg_dualgcn import Recipe, label_nodes

SEEDS = 20
PRECISIONS = {"Cora": 0.95, "CiteSeer": 0.85, "Cora_ML": 0.95, "PolBlogs": 0.95, "Twitch": 0.6}
QUICK = Recipe(hops=(2, 2), residual=False, second_graph=None, epochs=60, hidden_channels=32)


def measure(name: str, precision: float, seed: int) -> dict:
    data = copy.copy(graphs.load(name))
    del data.train_mask, data.val_mask, data.test_mask
    is_hidden = torch.rand(data.num_nodes, generator=torch.Generator().manual_seed(seed)) < 0.5
    truth, data.y = data.y, data.y.masked_fill(is_hidden, -1)
    run = label_nodes(data, QUICK, precision=precision, baselines=False, seed=seed)

    names = data.get("class_names") or list(map(str, range(int(truth.max()) + 1)))
    rows = run.predictions.assign(truth=[names[label] for label in truth])[is_hidden.numpy()]
    if (rare := run.model.metadata["acceptance"]["class"]) is not None:
        rows = rows[rows["prediction"] == names[rare]]
    is_right, taken = rows["prediction"] == rows["truth"], rows["accepted"]
    return {
        "graph": name,
        "target": precision,
        "seed": seed,
        "all": round(is_right.mean(), 4),
        "accepted": round(taken.mean(), 4),
        "precision": round(is_right[taken].mean(), 4) if taken.any() else "",
    }


def summary(rows: list[dict]) -> str:
    promised = [row for row in rows if row["precision"] != ""]
    kept = sum(float(row["precision"]) >= float(row["target"]) for row in promised)
    means = (
        f"{key} {statistics.fmean(float(row[key]) for row in promised):.1%}"
        for key in ("all", "accepted", "precision")
        if promised
    )
    return f"{len(rows)} runs, {len(promised)} promises, {kept} kept; {', '.join(means)}"


if __name__ == "__main__":
    torch.set_num_threads(1)
    warnings.simplefilter("ignore", UserWarning)
    measured = []
    for graph, target in PRECISIONS.items():
        measured += [measure(graph, target, seed) for seed in range(SEEDS)]
        print(graph, target, summary(measured[-SEEDS:]), flush=True)
    results.write("precision", measured)
