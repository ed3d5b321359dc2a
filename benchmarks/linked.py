"""Linked tables, from the raw data to test scores: ``python -m benchmarks.linked``.

The peer is what a user would write instead, in ``analyst``. Seconds are those of the CPU, on one
thread, from DataFrames for Retail and Lahman, and otherwise from files.
"""

import argparse
import tempfile
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from benchmarks import analyst, results
from benchmarks.measure import in_fresh_process, peak_memory, reset_peak_memory
from examples.shop import make_shop
from pyg_dualgcn import fit, read_tables
from pyg_dualgcn.io.datasets import data_folder

FILES = data_folder() / "files"
METRICS = dict.fromkeys(("churned", "did_not_finish"), "roc_auc") | {"area": "macro_f1"}
METRICS |= dict.fromkeys(("spend", "home_runs", "mean_position"), "mae")
CUT = "2010-01-01"  # RelBench hides later races from every test row.


def ours(source, table, label, time_columns, seed):
    metric, task = METRICS[label], "regression" if METRICS[label] == "mae" else None
    data = read_tables(
        source, label_column=f"{table}.{label}", time_columns=time_columns, task=task
    )
    return fit(data, metric=metric, seed=seed).test_scores[metric]


def peer(features, label, grid, seed):
    return analyst.boosted(features(), label, METRICS[label], grid, seed)


def frames(database, task):
    paths = {each.name.split(".")[0]: each for each in sorted((FILES / database).iterdir())}
    paths["task"] = FILES / f"{database}_tasks" / f"{task}.csv.gz"
    return {name: pd.read_csv(path, low_memory=False) for name, path in paths.items()}


def cut_database(folder):
    paths = (FILES / "formula1").glob("*.csv.gz")
    tables = {each.stem: pd.read_csv(each, dtype=str, keep_default_na=False) for each in paths}
    races = tables["races.csv"]
    earlier = races["raceId"][races["date"] < CUT]
    for name, frame in tables.items():
        kept = frame[frame["raceId"].isin(earlier)] if "raceId" in frame else frame
        kept.to_csv(folder / name, index=False)
    return folder


def problems(cut):
    """The database, the label, and how each side gets from a seed to a test score."""
    for database, task, label, features in (
        ("Retail", "churn", "churned", analyst.retail_features),
        ("Retail", "spend", "spend", analyst.retail_features),
        ("Lahman", "home_runs", "home_runs", analyst.lahman_features),
    ):
        tables, times = frames(database.lower(), task), {"task": "date", "invoices": "InvoiceDate"}
        if database == "Lahman":
            times = {name: "yearID" for name, frame in tables.items() if "yearID" in frame}
        theirs = partial(peer, partial(features, tables, label), label, analyst.USUAL)
        yield database, label, partial(ours, tables, "task", label, times), theirs
    for database, folder in {"Formula 1": FILES / "formula1", "Formula 1, cut": cut}.items():
        for task in ("did_not_finish", "mean_position"):
            source = [folder, FILES / "formula1_tasks" / f"{task}.csv.gz"]
            times = {"races": "date", task: "date"}
            theirs = partial(
                peer, partial(analyst.formula1_features, *source), task, analyst.CAUTIOUS
            )
            yield database, task, partial(ours, source, task, task, times), theirs
    folder = FILES / "aminer"
    theirs = partial(peer, partial(analyst.aminer_features, folder), "area", analyst.CAUTIOUS)
    yield "AMiner", "area", partial(ours, folder, "papers", "area", None), theirs


def cost(small, folder):
    """Of reading and fitting, after a small run has loaded the libraries and the kernels."""
    warnings.simplefilter("ignore")
    options = {"label_column": "churn.churned", "time_columns": {"churn": "date", "orders": "date"}}
    fit(read_tables(small, **options))
    before, start = reset_peak_memory(), time.perf_counter()
    data = read_tables(folder, **options)
    reading = time.perf_counter() - start
    fit(data)
    return {
        "rows": data.num_nodes,
        "read_seconds": round(reading, 2),
        "seconds": round(time.perf_counter() - start, 2),
        "megabytes": round((peak_memory() - before) / 1e6),
    }


def growth(scratch):
    folders = [scratch / str(size) for size in (500, 10_000, 100_000)]
    for folder in folders:
        folder.mkdir()
        for name, frame in make_shop(int(folder.name)).items():
            frame.to_csv(folder / f"{name}.csv", index=False)
    small, large = rows = [in_fresh_process(cost, folders[0], each) for each in folders[1:]]
    for name, most in (("seconds", 15), ("megabytes", 11)):
        print(f"Ten times the rows: {large[name] / small[name]:.1f} times the {name}, of {most}")
    return rows


def scores(scratch, seeds):
    torch.set_num_threads(1)
    rows = []
    for database, label, *sides in problems(cut_database(scratch)):
        for model, run in zip(("tuned", "DuckDB and LightGBM"), sides, strict=True):
            if len(rows) <= seeds:
                run(0)  # Loads the libraries and the kernels.
            for seed in range(seeds):
                start = time.process_time()
                row = {"database": database, "label": label, "model": model, "seed": seed}
                row |= {"metric": METRICS[label], "test": round(run(seed), 4)}
                rows.append(row | {"seconds": round(time.process_time() - start, 2)})
            tests, seconds = ([row[key] for row in rows[-seeds:]] for key in ("test", "seconds"))
            spread = f"{np.mean(tests):.4f} ± {np.std(tests):.4f}"
            print(
                f"{database}, {label}, {model}: {spread} in {np.median(seconds):.1f} s", flush=True
            )
    return rows


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--only", choices=["scores", "growth"])
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as scratch:
        if arguments.only != "growth":
            results.write("linked", scores(Path(scratch), arguments.seeds))
        if arguments.only != "scores":
            results.write("linked_growth", growth(Path(scratch)))


if __name__ == "__main__":
    main()
