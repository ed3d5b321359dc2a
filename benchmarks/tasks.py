"""Every task with plenty of labels, beside boosting: ``python -m benchmarks.tasks [SUITE ...]``.

The suites are ``boosting``, ``tuned`` and ``best``. Each runs on one thread, and resumes from its
results.
"""

import itertools
import sys
import warnings
from typing import NamedTuple

import numpy as np
import torch
from sklearn import metrics
from threadpoolctl import threadpool_limits
from torch_geometric.data import Data

from benchmarks import boosting, graphs, results
from pyg_dualgcn import fit, predict

SPLITS = {"boosting": 10, "tuned": 10, "best": 3}


def told_micro_f1(y: torch.Tensor, probabilities: torch.Tensor) -> float:
    """As in the embedding papers, each node is told its number of labels."""
    places = probabilities.argsort(dim=1, descending=True).argsort(dim=1)
    return float(y[places < y.sum(1, keepdim=True)].sum() / y.sum())


def macro_average_precision(y: np.ndarray, scores: np.ndarray) -> float:
    return metrics.average_precision_score(y[:, y.any(0)], scores[:, y.any(0)])


class Score(NamedTuple):
    name: str
    metric: object  # For `fit`.
    of: object  # From targets and estimates. scikit-learn's, so that it checks ours.


ACCURACY = Score("accuracy", "accuracy", lambda y, p: metrics.accuracy_score(y, p.argmax(1)))
AUC = Score("AUC", "roc_auc", lambda y, p: metrics.roc_auc_score(y, p[:, 1]))
AP = Score("AP", "average_precision", lambda y, p: metrics.average_precision_score(y, p[:, 1]))
MACRO_AP = Score("macro AP", "average_precision", macro_average_precision)
R2 = Score("R²", "r2", metrics.r2_score)
F1 = Score("micro-F1", told_micro_f1, lambda y, p: told_micro_f1(torch.tensor(y), torch.tensor(p)))


class Case(NamedTuple):
    graph: str
    score: Score
    shares: tuple[float, float, float] | None = None  # None is the official split.

    def data(self, split: int) -> Data:
        if self.shares is None:
            return graphs.standard_split(self.graph, split)
        return graphs.random_split(graphs.load(self.graph), *self.shares, split)


CASES = {
    "Twitch": Case("Twitch", AP, (0.5, 0.25, 0.25)),
    "Reddit": Case("Reddit", AUC, (0.4, 0.2, 0.4)),
    "US counties": Case("US counties", R2, (0.6, 0.2, 0.2)),
    "HumLoc": Case("HumLoc", MACRO_AP, (0.6, 0.2, 0.2)),
    "Minesweeper": Case("Minesweeper", AUC),
    "Tolokers": Case("Tolokers", AUC),
    "Squirrel": Case("Squirrel", ACCURACY),
    "Actor": Case("Actor", ACCURACY),
    "Photo": Case("Photo", ACCURACY, (0.6, 0.2, 0.2)),
    "BlogCatalog groups, 10%": Case("BlogCatalog groups", F1, (0.08, 0.02, 0.5)),
    "BlogCatalog groups, 50%": Case("BlogCatalog groups", F1, (0.4, 0.1, 0.5)),
    "Wikipedia, 10%": Case("Wikipedia", F1, (0.08, 0.02, 0.5)),
    "Wikipedia, 50%": Case("Wikipedia", F1, (0.4, 0.1, 0.5)),
}


def estimates(suite: str, case: Case, data: Data, split: int) -> np.ndarray:
    if suite == "boosting":
        return boosting.estimates(data, split)
    # The embedding papers train on all of their share of the labels, so these runs end by that too.
    options = {"metric": case.score.metric, "refit": data.x is None, "progress": False}
    return predict(fit(data, suite, seed=split, **options), data).numpy()


def measure(suite: str, name: str, split: int) -> dict:
    case = CASES[name]
    with warnings.catch_warnings(action="ignore"):
        data = case.data(split)
        found, test = estimates(suite, case, data, split), data.test_mask.numpy()
    score = case.score.of(data.y.numpy()[test], found[test])
    return {"graph": name, "seed": split, suite: round(100 * score, 2)}


def run(suite: str) -> None:
    rows = results.read(f"tasks-{suite}")
    done = {(row["graph"], int(row["seed"])) for row in rows}
    for split, (name, case) in itertools.product(range(SPLITS[suite]), CASES.items()):
        if (name, split) in done or (suite == "boosting" and graphs.load(case.graph).x is None):
            continue
        rows.append(measure(suite, name, split))
        results.write(f"tasks-{suite}", rows)


if __name__ == "__main__":
    torch.set_num_threads(1)
    with threadpool_limits(1):
        for suite in sys.argv[1:] or SPLITS:
            run(suite)
