"""What an analyst would write for each database: as-of aggregates in DuckDB, then LightGBM.

Validation chooses the trees' size and rounds. Featuretools 1.31 installs beside pandas 3, but
cannot add a table under it.
"""

import itertools

import duckdb
import lightgbm
import pandas as pd
from sklearn import metrics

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


# LightGBM's settings to try. Formula 1 is the noisiest, and gains from more caution.
USUAL = [
    {"learning_rate": 0.05, "num_leaves": leaves, "feature_fraction": 0.7}
    | {"bagging_fraction": 0.8, "bagging_freq": 1}
    for leaves in (4, 15, 63)
]
CAUTIOUS = [
    {"learning_rate": 0.04, "num_leaves": leaves, "feature_fraction": 0.3}
    | {"min_data_in_leaf": 40, "extra_trees": is_random}
    for leaves, is_random in itertools.product((7, 31), (False, True))
]


def aggregated(tables, label, history, columns):
    """``history`` joins each row of ``task`` to its earlier events."""
    database = duckdb.connect(config={"threads": 1})
    for name, frame in (tables | {"task": tables["task"].reset_index(names="row")}).items():
        database.register(name, frame)
    query = f"SELECT {', '.join(columns)} FROM ({history}) GROUP BY row ORDER BY row"
    return database.sql(query).df().join(tables["task"][[label, "split"]])


def retail_features(tables, label):
    """Recency, frequency and spend, of which returns have a negative one."""
    history = """
        SELECT row, Country, basket.*, date_diff('second', placed, date::TIMESTAMP) / 86400 AS age
        FROM task JOIN customers USING (CustomerID) JOIN (
            SELECT InvoiceNo, CustomerID, InvoiceDate::TIMESTAMP AS placed, sum(Amount) AS paid,
                count(*) AS size, sum(Quantity) AS units, avg(UnitPrice) AS price
            FROM invoices JOIN lines USING (InvoiceNo) GROUP BY ALL
        ) AS basket USING (CustomerID) WHERE placed < date::TIMESTAMP"""
    days = "count(DISTINCT placed::DATE)"
    columns = [f"{each} FILTER (paid > 0)" for each in ("min(age)", "count(*)", "avg(paid)")]
    columns += ["max(age)", days, "count(*) FILTER (paid < 0)", "sum(paid)", "max(paid)"]
    columns += ["sum(size)", "avg(size)", "sum(units)", "avg(price)"]
    columns += [f"{each} / (max(age) + 30)" for each in ("sum(paid)", days)]
    columns += ["bool_or(Country = 'United Kingdom')"]
    for window in (30, 90, 180):
        columns += [f"count(*) FILTER (age < {window} AND paid > 0)"]
        columns += [f"coalesce(sum(paid) FILTER (age < {window}), 0)"]
    return aggregated(tables, label, history, columns)


def lahman_features(tables, label):
    """The batter's build, his rates, his park, and each of his last three seasons."""
    history = """
        SELECT row, Batting.*, weight, height, BPF, task.yearID - birthYear AS age,
            task.yearID - Batting.yearID AS ago
        FROM task JOIN People USING (playerID) JOIN Batting USING (playerID)
        JOIN Teams ON (Teams.yearID, Teams.teamID) = (Batting.yearID, Batting.teamID)
        WHERE ago > 0"""
    columns = [f"max({name})" for name in ("age", "weight", "height", "ago")]
    columns += ["sum(HR)", "sum(AB)", "avg(BPF) FILTER (ago = 1)"]
    for name, seasons in (("HR", 1), ("HR", 3), ("HR", 99), ("H", 1)):
        columns += [f"sum({name}) FILTER (ago <= {seasons}) / sum(AB) FILTER (ago <= {seasons})"]
    for name in ("G", "AB", "H", "X2B", "HR", "RBI", "BB", "SO", "SB"):
        columns += [f"sum({name}) FILTER (ago = {ago})" for ago in (1, 2, 3)]
    return aggregated(tables, label, history, columns)


def read_csv(database, path):
    options = {"na_values": ["\\N"], "null_padding": True, "sample_size": -1}
    return database.read_csv(str(path), header=True, **options)


def formula1_features(folder, task_file):
    database = duckdb.connect(config={"threads": 1})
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
    database = duckdb.connect(config={"threads": 1})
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


def boosted(frame, label, metric, grid, seed):
    """The test score of the settings in ``grid`` that are best on validation."""
    y = frame[label].to_numpy()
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

    shared = {"early_stopping_round": 50, "seed": seed, "num_threads": 1, "verbose": -1}
    sets = [lightgbm.Dataset(x[rows], y[rows]) for rows in (train, val)]
    models = [
        lightgbm.train(each | shared | objective[metric], sets[0], 1000, sets[1:]) for each in grid
    ]
    best = (min if metric == "mae" else max)(models, key=lambda model: score(model, val))
    return score(best, test)
