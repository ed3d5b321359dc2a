"""Whether a forecast's reported score comes true: ``python -m benchmarks.forecast``.

Each database is cut at a date, and all later rows are deleted. The package forecasts from what is
left, and pandas works out from the deleted rows what then happened.
"""

import warnings

import pandas as pd
from sklearn import metrics

from benchmarks import results
from pyg_dualgcn import label_nodes, read_tables
from pyg_dualgcn.io.datasets import data_folder

SEASONAL = ("AllstarFull", "AwardsPlayers", "Batting", "Fielding", "Teams")


def load(name):
    paths = (data_folder() / "files" / name).iterdir()
    return {path.name.split(".")[0]: pd.read_csv(path, low_memory=False) for path in paths}


def retail():
    """Yields the names, the tables until the cut, the options, and what happened."""
    tables = load("retail")
    invoices, lines = tables["invoices"], tables["lines"]
    dates = pd.to_datetime(invoices["InvoiceDate"])
    for cut, days in (
        ("2011-07-01", 30),
        ("2011-09-01", 30),
        ("2011-11-01", 30),
        ("2011-09-10", 90),
    ):
        past = invoices[dates < cut]
        kept = {
            "customers": tables["customers"].query("CustomerID in @past.CustomerID"),
            "invoices": past,
            "lines": (sold := lines[lines["InvoiceNo"].isin(past["InvoiceNo"])]),
            "products": tables["products"][tables["products"]["StockCode"].isin(sold["StockCode"])],
        }
        ahead = invoices[(dates >= cut) & (dates < pd.Timestamp(cut) + pd.Timedelta(days=days))]
        spend = ahead.merge(lines).groupby("CustomerID")["Amount"].sum()
        options = {"entity": "customers", "time_columns": ["invoices.InvoiceDate"]}
        for forecast, truth in (("any(invoices)", spend * 0 + 1), ("sum(lines.Amount)", spend)):
            wanted = options | {"forecast": forecast, "horizon": f"{days}d"}
            yield f"Retail, `{forecast}`, {days}d", cut, kept, wanted, truth


def lahman():
    tables = load("lahman")
    options = {"entity": "People", "forecast": "sum(Batting.HR)", "horizon": 1, "active_within": 1}
    options["time_columns"] = dict.fromkeys(SEASONAL, "yearID")
    for cut in (1995, 2007, 2019):
        kept = {name: tables[name][tables[name]["yearID"] < cut] for name in SEASONAL}
        # The other columns are names, or are filled in later.
        kept["People"] = tables["People"][["playerID", "birthYear", "weight", "height", "bats"]]
        batting = tables["Batting"][tables["Batting"]["yearID"] == cut]
        truth = batting.groupby("playerID")["HR"].sum()
        yield "Lahman, `sum(Batting.HR)`, 1y", cut, kept, options, truth


def compare(tables, options, truth):
    is_amount = options["forecast"].startswith("sum")
    metric, digits, scale = ("mae", 3, 1) if is_amount else ("roc_auc", 3, 100)
    run = label_nodes(read_tables(tables, **options), metric=metric, baselines=False)
    table = run.predictions

    def score(labels, rows):
        if is_amount:
            return metrics.mean_absolute_error(labels, rows["prediction"])
        return metrics.roc_auc_score(labels, rows["probability of yes"])

    def shown(*values):
        return " to ".join(f"{scale * value:#.{digits}g}".rstrip(".") for value in values)

    held = table.query("split in ('val', 'test')").groupby("as_of")
    by_date = [score(rows["label"], rows) for _, rows in held]
    future = table.query("split == 'unlabelled'")
    happened = truth.rename(str).reindex(future[truth.index.name], fill_value=0)
    reported, low, high = run.scores.iloc[0][[metric, f"{metric}_low", f"{metric}_high"]]
    return {
        "Score": "MAE" if is_amount else "AUC",
        "Reported": shown(reported),
        "Its interval": shown(low, high),
        "Held-out dates": shown(min(by_date), max(by_date)),
        "Came true": shown(score(happened, future)),
    }


def main():
    warnings.simplefilter("ignore")
    rows = []
    for name, cut, *case in (*retail(), *lahman()):
        rows.append({"Forecast": name, "Cut at": cut} | compare(*case))
        print(*rows[-1].values(), sep=" | ", flush=True)
    results.write("forecast", sorted(rows, key=lambda row: row["Forecast"]))


if __name__ == "__main__":
    main()
