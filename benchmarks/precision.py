"""Whether ``label_nodes(precision=)`` keeps its promise: ``python -m benchmarks.precision``.

Half of a graph's labels are held back at random. Of generated tables, those of new patients or of
the latest dates are. The promise is kept if that share of the accepted held-back rows is right. A
run that accepts nothing has made no promise, and is counted apart. With the argument ``generated``,
only those cases are measured.
"""

import copy
import sys
import warnings
from functools import partial

import numpy as np
import pandas as pd
import torch

from benchmarks import graphs, results
from benchmarks.tables import spread
from pyg_dualgcn import Recipe, label_nodes, read_tables
from pyg_dualgcn.training.prediction.pipeline import Pipeline

SEEDS = 20
QUICK = Recipe(hops=(2, 2), residual=False, second_graph=None, epochs=60, hidden_channels=32)
START = pd.Timestamp("2023-01-01")


def half_hidden(name: str, seed: int):
    """As each case does, it returns the data, every row's label as text, and which are hidden."""
    data = copy.copy(graphs.load(name))
    del data.train_mask, data.val_mask, data.test_mask
    is_hidden = torch.rand(data.num_nodes, generator=torch.Generator().manual_seed(seed)) < 0.5
    truth, data.y = data.y, data.y.masked_fill(is_hidden, -1)
    names = data.get("class_names") or list(map(str, range(int(truth.max()) + 1)))
    return data, [names[label] for label in truth], is_hidden.numpy()


def as_tables(x, people, is_yes, is_hidden, days=None):
    """A table of people with the columns ``x``, and one of labelled rows about them."""
    truth = np.where(is_yes, "yes", "no")
    rows = pd.DataFrame({"person_id": people + 1, "answer": np.where(is_hidden, "", truth)})
    if days is not None:
        rows["date"] = START + pd.to_timedelta(days, "D")
    persons = pd.DataFrame(x.round(3), columns=["a", "b"]).assign(id=np.arange(len(x)) + 1)
    times = {} if days is None else {"time_columns": {"rows": "date"}}
    data = read_tables({"persons": persons, "rows": rows}, label_column="rows.answer", **times)
    return data, truth, is_hidden


def visits(signal: float, seed: int):
    """Each of 4,000 patients has one label, on about four visits. Half of the patients are new."""
    random = np.random.default_rng(seed)
    x, people = random.normal(size=(4000, 2)), np.repeat(range(4000), random.geometric(0.25, 4000))
    is_ill = signal * x[:, 0] + random.logistic(size=4000) > 0
    return as_tables(x, people, is_ill[people], people >= 2000)


def drift(degrees: float, seed: int):
    """The rule turns steadily over 450 days, of which the last 90 are held back."""
    random = np.random.default_rng(seed)
    x, days = random.normal(size=(9000, 2)), np.sort(random.integers(450, size=9000))
    angle = np.radians(degrees) * days / 450
    score = 3 * (np.cos(angle) * x[:, 0] + np.sin(angle) * x[:, 1]) + random.logistic(size=9000)
    return as_tables(x, np.arange(9000), score > 0, days >= 360, days)


def windows(seed: int):
    """Each month, whether a coin flip comes up in the next three. Three later months are scored."""
    random = np.random.default_rng(seed)
    months = np.repeat([*range(6), 9, 10, 11], 500)
    people, flips = np.tile(range(500), 9), random.random((500, 14)) < 1 - 0.5 ** (1 / 3)
    is_yes = np.any([flips[people, months + later] for later in range(3)], 0)
    return as_tables(random.normal(size=(500, 2)), people, is_yes, months > 6, 30 * months)


REAL = {"Cora": 0.95, "CiteSeer": 0.85, "Cora_ML": 0.95, "PolBlogs": 0.9, "Twitch": 0.6}
GENERATED = {
    "Visits": (partial(visits, 3), 0.9),
    "Visits, coin flips": (partial(visits, 0), 0.7),
    "Dates, no drift": (partial(drift, 0), 0.9),
    "Dates, 45° of drift": (partial(drift, 45), 0.9),
    "Dates, 70° of drift": (partial(drift, 70), 0.9),
    "Overlapping windows, coin flips": (windows, 0.7),
}
CASES = {name: (partial(half_hidden, name), target) for name, target in REAL.items()} | GENERATED


def measure(name: str, seed: int) -> tuple[float, float, float]:
    """Of the held-back rows: the share right, the share accepted, and the share of those right."""
    case, precision = CASES[name]
    data, truth, is_hidden = case(seed)
    recipe = QUICK if name in REAL else "tuned"
    run = label_nodes(data, recipe, precision=precision, baselines=False, seed=seed)
    rows = run.predictions.assign(truth=truth)[is_hidden]
    if Pipeline.of(run.model).readout.acceptance["class"] is not None:
        rows = rows[rows["prediction"] == rows["truth"].value_counts().idxmin()]
    is_right, taken = rows["prediction"] == rows["truth"], rows["accepted"]
    return is_right.mean(), taken.mean(), is_right[taken].mean()


def shown(values: list[float]) -> str:
    return spread(values) if len(values) > 1 else "".join(f"{value:.1f}" for value in values)


def summary(name: str) -> dict:
    """In percent. The last two columns are of the runs that made a promise."""
    runs, target = [measure(name, seed) for seed in range(SEEDS)], CASES[name][1]
    promised = [(share, precision) for _, share, precision in runs if share > 0]
    return {
        "Graph": name,
        "Right, of all": spread([100 * right for right, _, _ in runs]),
        "Target": f"{100 * target:g}",
        "Promises": len(promised),
        "Kept": sum(precision >= target for _, precision in promised),
        "Accepted": shown([100 * share for share, _ in promised]),
        "Right, of those": shown([100 * right for _, right in promised]),
    }


if __name__ == "__main__":
    torch.set_num_threads(1)
    warnings.simplefilter("ignore", UserWarning)
    rows = {row["Graph"]: row for row in results.read("precision")}
    for name in GENERATED if "generated" in sys.argv else CASES:
        rows[name] = summary(name)
        results.write("precision", list(rows.values()))
