"""Accuracy, one row for each seed: ``python -m benchmarks.accuracy [SUITE ...]``.

Each suite runs on one thread, and resumes from the rows that its results file already has.
"""

import functools
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from typing import NamedTuple

import torch
from torch_geometric.data import Data

from benchmarks import appnp, graphs, propagation, results
from benchmarks.measure import peak_memory
from pyg_dualgcn import Recipe, fit


class Case(NamedTuple):
    graph: str
    condition: str
    model: str
    seeds: int
    train: Callable[[Data, int], tuple[float | None, float]]  # Validation and test accuracy.


def recipe(name: str = "tuned", batch_size: int | None = None, **changes) -> Callable:
    def train(data: Data, seed: int):
        # These tables score accuracy, so it also chooses where there are two classes.
        options = {"metric": "accuracy", "batch_size": batch_size}
        result = fit(data, Recipe.named(name, **changes), seed=seed, progress=False, **options)
        return result.val_accuracy, result.test_accuracy

    return train


# Baselines get the tuned recipe's feature scaling and width.
MATCHED = {"feature_scaling": Recipe.feature_scaling, "hidden_channels": Recipe.hidden_channels}
BASELINES = {"GCN": recipe("gcn", **MATCHED), "MLP": recipe("gcn", hops=(0, 0), **MATCHED)}
HOPS = {"Cora": (7, 2), "CiteSeer": (8, 2)}  # What "auto" picks first.
SECOND_GRAPHS = (None, "adjacency", "ppmi", "likeness")
MISLEADING = {("Cora", ""): (7, 2), ("Cora", "rewired"): (7, 2), ("BlogCatalog", ""): (2, 2)}
ABLATIONS = {
    "tuned": {},
    **{f"walk length {length}": {"walk_length": length} for length in (1, 4, 8)},
    "10 sampled walks a node": {"num_walks": 10},
    "constant weight": {"ramp_length": 0},
    "no hop averaging": {"hops": None},
    "no node dropout": {"node_dropout": 0.0},
    "cross-entropy on one branch": {"supervise_both": False},
    "no sharpened target": {"temperature": None},
    "no class rescaling": {"prior_strength": 0.0},
    "rows sum to 1": {"feature_scaling": "l1"},
}


def public() -> Iterator[Case]:
    for graph in graphs.PLANETOID:
        for name in ("gcn", "dualgcn", "tuned"):
            yield Case(graph, "", name, 20, recipe(name))


def searched() -> Iterator[Case]:
    for graph in ("Cora", "CiteSeer"):
        yield Case(graph, "", "searched", 20, recipe(f"tuned-{graph.lower()}"))


def blended() -> Iterator[Case]:
    for graph in graphs.PLANETOID:
        yield Case(graph, "", "best", 10, recipe("best"))


def other() -> Iterator[Case]:
    for graph in graphs.UNSPLIT + graphs.AWKWARD:
        for name, train in (BASELINES | {"tuned": recipe()}).items():
            if name != "MLP" or graph not in ("PolBlogs", "LastFM"):
                yield Case(graph, "", name, 10, train)


def few() -> Iterator[Case]:
    for graph in graphs.PLANETOID:
        for count in (3, 1):
            for name, train in {"tuned": recipe(), "GCN": BASELINES["GCN"]}.items():
                yield Case(graph, f"{count} a class", name, 20, train)


def peers() -> Iterator[Case]:
    for graph, condition in (("Cora", ""), ("Cora", "3 a class"), ("LastFM", "")):
        seeds = 20 if graph == "Cora" else 10
        yield Case(graph, condition, "APPNP", seeds, functools.partial(appnp.train, graph))


def ablation() -> Iterator[Case]:
    for graph in HOPS:
        for name, changes in ABLATIONS.items():
            yield Case(graph, "", name, 10, recipe(**{"hops": HOPS[graph]} | changes))


def second_graphs() -> Iterator[Case]:
    for (graph, condition), hops in MISLEADING.items():
        for each in SECOND_GRAPHS:
            yield Case(graph, condition, str(each), 10, recipe(hops=hops, second_graph=each))


def propagation_models() -> Iterator[Case]:
    for graph in graphs.PLANETOID:
        for name in propagation.MODELS:
            seeds = 3 if graph == "PubMed" else 5
            yield Case(graph, "", name, seeds, functools.partial(propagation.train, name))


def nell() -> Iterator[Case]:
    paper = {"hidden_channels": 64, "dropout": 0.1, "weight_decay": 1e-5, "epochs": 200}
    for name in ("gcn", "dualgcn"):
        yield Case("NELL", "", name, 2, recipe(name, **paper))


def batches() -> Iterator[Case]:
    for graph in ("PubMed", "Photo"):
        yield Case(graph, "", "mini-batch", 5, recipe(batch_size=512))


SUITES = {
    suite.__name__: suite
    for suite in (public, searched, blended, other, few, peers, ablation, second_graphs, batches)
} | {"propagation_models": propagation_models, "nell": nell}


def prepare(graph: str, condition: str, seed: int) -> Data:
    if condition.endswith("a class"):
        return graphs.per_class(graphs.load(graph), int(condition.split()[0]), 0, seed)
    data = graphs.standard_split(graph, seed)
    return graphs.rewire(data, 0.5, seed) if condition == "rewired" else data


def measure(suite: str, case: Case, seed: int) -> dict:
    data, start = prepare(case.graph, case.condition, seed), time.perf_counter()
    with warnings.catch_warnings(action="ignore"):
        val, test = case.train(data, seed)
    row = {"graph": case.graph, "condition": case.condition, "model": case.model, "seed": seed}
    row |= {"val": "" if val is None else round(100 * val, 2), "test": round(100 * test, 2)}
    if suite == "nell":
        seconds = round(time.perf_counter() - start)
        row |= {"seconds": seconds, "peak_gb": round(peak_memory() / 1e9, 2)}
    return row


def run(suite: str) -> None:
    rows = results.read(suite)
    done = {(row["graph"], row["condition"], row["model"], int(row["seed"])) for row in rows}
    for case in SUITES[suite]():
        for seed in range(case.seeds):
            if (*case[:3], seed) not in done:
                rows.append(measure(suite, case, seed))
                results.write(suite, rows)


if __name__ == "__main__":
    torch.set_num_threads(1)
    for name in sys.argv[1:] or SUITES:
        run(name)
