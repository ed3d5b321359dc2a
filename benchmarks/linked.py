"""Linked tables, from the raw files to test scores: ``python -m benchmarks.linked``.

The peer is what a user would write instead: as-of aggregates in DuckDB, then LightGBM, with its
settings and rounds chosen on validation. Its joins and the flag for a retirement are written for
each database. Featuretools 1.31 installs beside pandas 3, but cannot add a table under it.
"""

import argparse
import itertools
import tempfile
import time
import warnings
from pathlib import Path

import duckdb
import lightgbm
import numpy as np
import pandas as pd
from sklearn import metrics

from benchmarks import results
from benchmarks.measure import in_fresh_process, peak_memory, reset_peak_memory
from examples.shop import make_shop
from pyg_dualgcn import fit, read_tables
from pyg_dualgcn.io.datasets import data_folder

FILES = data_folder() / "files"
METRICS = {"did_not_finish": "roc_auc", "mean_position": "mae", "area": "macro_f1"}
CUT = "2010-01-01"  # RelBench hides later races from every test row.

# For each table of events: whose they are, and what is averaged.
EVENTS = {
    "results": (
        "driverId",
        "grid, position, positionOrder, points, laps, rank, (statusId != 1)::INT, "
        "(position IS NULL)::INT",
    ),
    "driver_standings": ("driverId", "points, position, wins"),
    "qualifying": ("driverId", "position"),
    "team_results": ("constructorId", "grid, positionOrder, points, (statusId != 1)::INT"),
    "constructor_standings": ("constructorId", "points, position, wins"),
}
WINDOWS = ("0", "4", "19", "UNBOUNDED")  # Rows before the latest.


def ours(source, label, time_columns, seed):
    metric = METRICS[label.split(".")[1]]
    data = read_tables(source, label_column=label, time_columns=time_columns)
    return fit(data, seed=seed).test_scores[metric]


def read_csv(database, path):
    options = {"na_values": ["\\N"], "null_padding": True, "sample_size": -1}
    return database.read_csv(str(path), header=True, **options)


def formula1_features(folder, task_file):
    database = duckdb.connect()
    for name in ("races", "drivers", *(set(EVENTS) - {"team_results"})):
        read_csv(database, next(folder.glob(f"{name}.csv*"))).create(name)
    read_csv(database, task_file).create("task")
    database.sql("CREATE TABLE team_results AS FROM results")
    query = """
        SELECT task.*, team.constructorId, task.date - dob AS age, month(task.date) AS month,
            year(task.date) AS year
        FROM task JOIN drivers USING (driverId)
        ASOF LEFT JOIN (
            SELECT driverId, date, min(constructorId) AS constructorId
            FROM results JOIN races USING (raceId) GROUP BY ALL
        ) AS team ON task.driverId = team.driverId AND task.date > team.date"""
    for name, (owner, columns) in EVENTS.items():
        aggregates = ["count(*)", "min(date)"]
        aggregates += [f"avg({column}::DOUBLE)" for column in columns.split(", ")]
        window = f"OVER (PARTITION BY {owner} ORDER BY date, e.rowid ROWS {{}} PRECEDING)"
        pairs = list(itertools.product(aggregates, WINDOWS))
        inner = [f"{each} {window.format(rows)} AS a{at}" for at, (each, rows) in enumerate(pairs)]
        outer = [
            f"{'t.date - ' if 'date' in each else ''}past.a{at} AS {name}_{at}"
            for at, (each, _) in enumerate(pairs)
        ]
        query = f"""
            SELECT t.*, {", ".join(outer)} FROM ({query}) AS t ASOF LEFT JOIN (
                SELECT {owner}, date, {", ".join(inner)} FROM {name} AS e JOIN races USING (raceId)
                QUALIFY row_number() OVER (PARTITION BY {owner}, date ORDER BY e.rowid DESC) = 1
            ) AS past ON t.{owner} = past.{owner} AND t.date > past.date"""
    frame = database.sql(f"FROM ({query}) ORDER BY date, driverId").df()
    return frame.drop(columns=["driverId", "constructorId", "date"])


def aminer_features(folder):
    """For each link and class, the training papers that are one and two shared ids away."""
    database = duckdb.connect()
    frame = read_csv(database, folder / "papers.csv.gz").df().set_index("paper_id")
    seeds = pd.get_dummies(frame["area"][frame["split"] == "train"]).astype(float)
    for name, column in (("authorship", "author_id"), ("references", "reference_id")):
        read_csv(database, folder / f"{name}.csv.gz").create_view("rows")
        pairs = database.sql(
            f"SELECT a.paper_id AS one, b.paper_id AS other FROM rows AS a JOIN rows AS b "
            f"USING ({column}) WHERE one != other"
        ).df()
        reached = seeds
        for step in (1, 2):
            reached = pairs.join(reached, on="other").drop(columns="other").groupby("one").sum()
            shares = reached.div(reached.sum(axis=1), axis=0)
            frame = frame.join(shares.set_axis([f"{name}{step}_{at}" for at in range(4)], axis=1))
    return frame


def boosted(frame, label, seed):
    metric, y = METRICS[label], frame[label].to_numpy()
    x = frame.drop(columns=[label, "split"]).astype(float).to_numpy()
    train, val, test = (frame["split"].isin([each]).to_numpy() for each in ("train", "val", "test"))
    objective = {"roc_auc": {"objective": "binary", "metric": "auc"}, "mae": {"objective": "l1"}}
    objective["macro_f1"] = {"objective": "multiclass", "num_class": 4, "min_data_in_leaf": 5}
    if metric == "macro_f1":
        y = pd.factorize(y)[0]

    def score(model, rows):
        estimates = model.predict(x[rows])
        if metric == "macro_f1":
            return metrics.f1_score(y[rows], estimates.argmax(1), average="macro")
        function = metrics.roc_auc_score if metric == "roc_auc" else metrics.mean_absolute_error
        return function(y[rows], estimates)

    shared = {"learning_rate": 0.04, "feature_fraction": 0.3, "early_stopping_round": 50}
    shared |= {"min_data_in_leaf": 40, "seed": seed, "verbose": -1} | objective[metric]
    models = [
        lightgbm.train(
            shared | {"num_leaves": leaves, "extra_trees": is_random},
            lightgbm.Dataset(x[train], y[train]),
            1000,
            [lightgbm.Dataset(x[val], y[val])],
        )
        for leaves, is_random in itertools.product((7, 31), (False, True))
    ]
    best = (min if metric == "mae" else max)(models, key=lambda model: score(model, val))
    return score(best, test)


def cut_database(folder):
    paths = (FILES / "formula1").glob("*.csv.gz")
    tables = {each.stem: pd.read_csv(each, dtype=str, keep_default_na=False) for each in paths}
    races = tables["races.csv"]
    earlier = races["raceId"][races["date"] < CUT]
    for name, frame in tables.items():
        kept = frame[frame["raceId"].isin(earlier)] if "raceId" in frame else frame
        kept.to_csv(folder / name, index=False)
    return folder


def runs(cut):
    """The name of each problem, its label, and how each side gets from a seed to a test score."""
    for (suffix, folder), task in itertools.product(
        {"": FILES / "formula1", ", cut": cut}.items(), ("did_not_finish", "mean_position")
    ):
        file, times = FILES / "formula1_tasks" / f"{task}.csv.gz", {"races": "date", task: "date"}
        yield (
            f"Formula 1{suffix}",
            task,
            lambda seed, a=([folder, file], f"{task}.{task}", times): ours(*a, seed),
            lambda seed, a=(folder, file), y=task: boosted(formula1_features(*a), y, seed),
        )
    yield (
        "AMiner",
        "area",
        lambda seed: ours(FILES / "aminer", "papers.area", None, seed),
        lambda seed: boosted(aminer_features(FILES / "aminer"), "area", seed),
    )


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
    rows = []
    for database, label, *sides in runs(cut_database(scratch)):
        for model, run in zip(("tuned", "DuckDB and LightGBM"), sides, strict=True):
            for seed in range(seeds):
                start = time.perf_counter()
                row = {"database": database, "label": label, "model": model, "seed": seed}
                row |= {"metric": METRICS[label], "test": round(run(seed), 4)}
                rows.append(row | {"seconds": round(time.perf_counter() - start, 2)})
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
