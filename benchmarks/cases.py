"""The suite's cases, and the process that measures them on whichever package it imports.

Earlier commits run this file too, so it uses only names that the docs of a release show.
"""

import copy
import functools
import json
import sys
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import pandas as pd
import torch
from torch_geometric.datasets import HGBDataset

import pyg_dualgcn
from benchmarks import graphs
from pyg_dualgcn import Recipe, fit, read_graph
from pyg_dualgcn.io.datasets import data_folder

FILES = data_folder() / "files"


class Case(NamedTuple):
    """``prepare(seed)`` gives the data, or a function that reads it and is timed with the fit."""

    prepare: Callable[[int], object]
    metric: str = "accuracy"


def standard(name: str, metric: str = "accuracy") -> Case:
    return Case(functools.partial(graphs.standard_split, name), metric)


def shares(name: str, train: float, val: float, metric: str = "accuracy") -> Case:
    return Case(lambda seed: graphs.random_split(graphs.load(name), train, val, 1, seed), metric)


def thinned(name: str, count: int) -> Case:
    """So many labels a class, and none that validate."""
    return Case(lambda seed: graphs.per_class(graphs.load(name), count, 0, seed))


def rewired(name: str) -> Case:
    return Case(lambda seed: graphs.rewire(graphs.standard_split(name, seed), 0.5, seed))


def featureless(name: str) -> Case:
    def prepare(seed: int):
        data = graphs.per_class(graphs.load(name), 20, 30, seed)
        data.num_nodes, data.x = data.num_nodes, None
        return data

    return Case(prepare)


def texts(path: str, **options) -> Case:
    """Five rows of each class keep their labels."""

    def read(seed: int):
        table = pd.read_csv(FILES / path)
        table = table if "edges" in options else table.reset_index()  # For ids.
        data = read_graph(nodes=table, column_types="auto", **options)
        return graphs.per_class(data, 5, 0, seed)

    return Case(lambda seed: functools.partial(read, seed))


def short_texts(path: str, label: str) -> Case:
    return texts(path, knn=10, label_column=label)


@functools.cache
def _typed_graph(name: str):
    if name == "AMiner":
        return pyg_dualgcn.read_tables(FILES / "aminer", label_column="papers.area")
    return HGBDataset(data_folder() / "HGB", name)[0]


def typed(name: str, metric: str, features: bool = True) -> Case:
    """Of the labels outside the published test set, 80 train and 160 validate."""

    def prepare(seed: int):
        data = copy.copy(_typed_graph(name))
        for store in () if features else data.node_stores:
            store.num_nodes = store.num_nodes
            store.pop("x", None)
        store = next(each for each in data.node_stores if "y" in each)
        known = (store.train_mask | store.get("val_mask", False)).nonzero()[:, 0]
        order = known[torch.randperm(len(known), generator=torch.Generator().manual_seed(seed))]
        store.train_mask, store.val_mask = (
            torch.zeros_like(store.test_mask).index_fill(0, nodes, True)
            for nodes in (order[:80], order[80:240])
        )
        return data

    return Case(prepare, metric)


def database(name: str, file: str, label: str, metric: str, rows: int, **times: str) -> Case:
    """A sample of the task's rows. Every table with a ``yearID`` has that as its time."""

    def prepare(seed: int):
        paths = {each.name.split(".")[0]: each for each in sorted((FILES / name).iterdir())}
        paths["task"] = FILES / f"{name}_tasks" / f"{file}.csv.gz"
        read = functools.partial(pd.read_csv, low_memory=False, na_values="\\N")
        tables = {table: read(path) for table, path in paths.items()}
        tables["task"] = tables["task"].sample(rows, random_state=seed).sort_index()
        years = {table: "yearID" for table, frame in tables.items() if "yearID" in frame}
        options = {"label_column": f"task.{label}", "time_columns": years | times}
        options["task"] = "regression" if metric == "r2" else None
        return functools.partial(pyg_dualgcn.read_tables, tables, **options)

    return Case(prepare, metric)


# The cheapest case of each kind comes first, since it also runs once to load the kernels.
KINDS = {
    "Few labels": {
        "Cora": standard("Cora"),
        "CiteSeer": standard("CiteSeer"),
        "Cora_ML": standard("Cora_ML"),
        "BlogCatalog": standard("BlogCatalog"),
        "Cora, rewired": rewired("Cora"),
        "Cora, 3 a class": thinned("Cora", 3),
        "Cora abstracts": texts("cora_text/nodes.csv.gz", edges=FILES / "cora_text/edges.csv"),
    },
    "Plenty of labels": {
        "Squirrel": standard("Squirrel"),
        "CiteSeer, 50%": shares("CiteSeer", 0.5, 0.25),
        "Cora_ML, 50%": shares("Cora_ML", 0.5, 0.25),
        "BlogCatalog, 50%": shares("BlogCatalog", 0.5, 0.25),
        "Twitch": shares("Twitch", 0.5, 0.25, "average_precision"),
        "Minesweeper": standard("Minesweeper", "roc_auc"),
    },
    "No features": {
        "PolBlogs": standard("PolBlogs"),
        "Cora, edges alone": featureless("Cora"),
        "LastFM": standard("LastFM"),
    },
    "Short texts": {
        "Stack Overflow": short_texts("short_texts/stackoverflow.csv.gz", "topic"),
        "Search snippets": short_texts("short_texts/search_snippets.csv.gz", "topic"),
        "Banking77": short_texts("banking77/queries.csv.gz", "category"),
    },
    "Typed graphs": {
        "DBLP, edges alone": typed("DBLP", "macro_f1", features=False),
        "IMDB, edges alone": typed("IMDB", "average_precision", features=False),
        "AMiner": typed("AMiner", "macro_f1"),
    },
    "Databases": {
        "Retail": database(
            "retail", "churn", "churned", "roc_auc", 5000, task="date", invoices="InvoiceDate"
        ),
        "Formula 1": database(
            "formula1", *["did_not_finish"] * 2, "roc_auc", 5000, task="date", races="date"
        ),
        "Lahman": database("lahman", "home_runs", "home_runs", "r2", 3000),
    },
}
CASES = {name: case for cases in KINDS.values() for name, case in cases.items()}
KIND_OF = {name: kind for kind, cases in KINDS.items() for name in cases}


def measure(name: str, seed: int, recipe: Recipe | str = "tuned") -> dict:
    case = CASES[name]
    data, start = case.prepare(seed), time.process_time()
    data = data() if isinstance(data, functools.partial) else data
    result = fit(data, recipe, metric=case.metric, seed=seed, progress=False)
    seconds, score = time.process_time() - start, 100 * result.test_scores[case.metric]
    shown = ("name", "val_score", "epochs", "weight")
    tried = [[each.get(key) for key in shown] for each in result.candidates]
    return {"case": name, "seed": seed, "score": score, "seconds": seconds, "candidates": tried}


def main(jobs: list[tuple[str, int]], record: Path) -> None:
    torch.set_num_threads(1)
    warnings.simplefilter("ignore")
    for kind in dict.fromkeys(KIND_OF[name] for name, _ in jobs):
        measure(next(iter(KINDS[kind])), 0, Recipe(epochs=2))
    for name, seed in jobs:
        row = measure(name, seed)
        print(f"{name}, seed {seed}: {row['score']:.1f} in {row['seconds']:.1f} s", file=sys.stderr)
        with record.open("a") as file:
            print(json.dumps(row), file=file)


if __name__ == "__main__":
    main(json.load(sys.stdin), Path(sys.argv[1]))
