"""Whether ``label_nodes(precision=)`` keeps its promise: ``python -m benchmarks.precision``.

Half of a graph's labels are held back at random. The promise is kept if that share of the accepted
held-back rows is right. A run that accepts nothing has made no promise, and is counted apart.
"""

import copy
import warnings

import torch

from benchmarks import graphs, results
from benchmarks.tables import spread
from pyg_dualgcn import Recipe, label_nodes
from pyg_dualgcn.training.prediction.pipeline import Pipeline

SEEDS = 20
PRECISIONS = {"Cora": 0.95, "CiteSeer": 0.85, "Cora_ML": 0.95, "PolBlogs": 0.9, "Twitch": 0.6}
QUICK = Recipe(hops=(2, 2), residual=False, second_graph=None, epochs=60, hidden_channels=32)


def measure(name: str, precision: float, seed: int) -> tuple[float, float, float]:
    """Of the held-back rows: the share right, the share accepted, and the share of those right."""
    data = copy.copy(graphs.load(name))
    del data.train_mask, data.val_mask, data.test_mask
    is_hidden = torch.rand(data.num_nodes, generator=torch.Generator().manual_seed(seed)) < 0.5
    truth, data.y = data.y, data.y.masked_fill(is_hidden, -1)
    run = label_nodes(data, QUICK, precision=precision, baselines=False, seed=seed)

    names = data.get("class_names") or list(map(str, range(int(truth.max()) + 1)))
    rows = run.predictions.assign(truth=[names[label] for label in truth])[is_hidden.numpy()]
    if (rare := Pipeline.of(run.model).readout.acceptance["class"]) is not None:
        rows = rows[rows["prediction"] == names[rare]]
    is_right, taken = rows["prediction"] == rows["truth"], rows["accepted"]
    return is_right.mean(), taken.mean(), is_right[taken].mean()


def summary(name: str, target: float) -> dict:
    """In percent. The last two columns are of the runs that made a promise."""
    runs = [measure(name, target, seed) for seed in range(SEEDS)]
    promised = [(share, precision) for _, share, precision in runs if share > 0]
    return {
        "Graph": name,
        "Right, of all": spread([100 * right for right, _, _ in runs]),
        "Target": f"{100 * target:g}",
        "Promises": len(promised),
        "Kept": sum(precision >= target for _, precision in promised),
        "Accepted": spread([100 * share for share, _ in promised]),
        "Right, of those": spread([100 * precision for _, precision in promised]),
    }


if __name__ == "__main__":
    torch.set_num_threads(1)
    warnings.simplefilter("ignore", UserWarning)
    results.write("precision", [summary(*pair) for pair in PRECISIONS.items()])
