"""The labels of a forecast, against plain SQL."""

import contextlib
import sqlite3

import numpy as np
import pandas as pd
import pytest
import torch

from pyg_dualgcn import read_tables
from pyg_dualgcn._backend.messages import DoubtfulDataError

SPEND = {
    "entity": "customers",
    "forecast": "sum(lines.amount)",
    "horizon": "30d",
    "time_columns": {"orders": "date"},
}
JOINED = "orders JOIN lines USING (order_id)"


def shop(seed=0, form="%Y-%m-%d %H:%M:%S", days=200):
    """Customer 40 never orders, and those above 30 begin late."""
    rng = np.random.default_rng(seed)
    seconds = np.append(rng.integers(days * 86_400, size=599), days * 86_400 - 40_000)
    buyer = np.where(seconds < days * 43_200, rng.integers(1, 31, 600), rng.integers(1, 40, 600))
    dates = pd.Timestamp("2023-01-01") + pd.to_timedelta(seconds, "s")
    amounts = np.where(rng.random(1500) < 0.05, np.nan, rng.normal(20, 15, 1500).round(2))
    tables = {
        "customers": {"customer_id": range(1, 41), "age": rng.integers(18, 80, 40)},
        "products": {"product_id": range(1, 13), "weight": rng.random(12)},
        "orders": {"order_id": range(1, 601), "customer_id": buyer, "date": dates.strftime(form)},
        "lines": {
            "order_id": np.append(rng.integers(1, 601, 1499), 600),
            "product_id": rng.integers(1, 13, 1500),
            "amount": np.append(amounts[1:], 5),
        },
    }
    return {name: pd.DataFrame(columns) for name, columns in tables.items()}


def table_of(data):
    store = data[data.columns["target"]]
    y = store.y.double().masked_fill(store.y == -1, torch.nan) if store.class_names[1:] else store.y
    table = pd.DataFrame(store.key_columns | {"y": y, "before": store.last_period, "part": ""})
    for part in ("train", "val", "test"):
        table.loc[
            np.asarray(store.get(f"{part}_mask", torch.zeros(len(y), dtype=bool))), "part"
        ] = part
    return table


def sql(tables):
    database = sqlite3.connect(":memory:")
    for name, table in tables.items():
        table.to_sql(name, database, index=False)
    return lambda query, *values: dict(database.execute(query, values).fetchall())


def by_key(rows, column):
    return {int(key): value for key, value in zip(rows.iloc[:, 0], rows[column], strict=True)}


@pytest.mark.parametrize("form", ["%Y-%m-%d %H:%M:%S", "%Y-%m-%d"])
@pytest.mark.parametrize(
    ("forecast", "total", "source", "key", "horizon"),
    [
        ("sum(lines.amount)", "total(amount)", JOINED, "customer_id", "30 days"),
        ("mean(lines.amount)", "avg(amount)", JOINED, "customer_id", "30 days"),
        (" MIN( Lines.Amount )", "min(amount)", JOINED, "customer_id", "14 days"),
        ("max(lines.amount)", "max(amount)", JOINED, "product_id", "1 months"),
        ("count(lines)", "count(*)", JOINED, "customer_id", "1 months"),
        ("any(orders)", "1", "orders", "customer_id", "14 days"),
        ("count(orders)", "count(DISTINCT order_id)", JOINED, "product_id", "30 days"),
    ],
)
def test_labels_are_those_of_sql(forecast, total, source, key, horizon, form):
    tables, entity = shop(form=form), key.replace("_id", "s")
    data = read_tables(
        tables, **SPEND | {"forecast": forecast, "entity": entity, "horizon": horizon}
    )
    table, ask = table_of(data), sql(tables)
    has_zero = not total.startswith(("avg", "min", "max"))
    window = f"SELECT {key}, {total} FROM {source} WHERE date >= ? AND date < ?"
    assert table["part"].nunique() == 4
    for (date, part), rows in table.groupby(["as_of", "part"]):
        count, unit = horizon.split()
        start, stop = (
            pd.Timestamp(date) + way * pd.DateOffset(**{unit: int(count)}) for way in (-1, 1)
        )
        before = ask(f"{window} GROUP BY 1", str(start.date()), date)
        after = ask(f"{window} GROUP BY 1", date, str(stop.date()))
        known = {at: value for at, value in by_key(rows, "before").items() if value == value}
        assert known == pytest.approx({at: before.get(at, 0) for at in known})
        if not part:
            assert date == "2023-07-20" and list(by_key(rows, "y")) == [*tables[entity][key]]
            assert rows["y"].isna().all()
            continue
        seen = "orders" if entity == "customers" else JOINED
        existing = ask(f"SELECT {key}, 1 FROM {seen} WHERE date < ?", date)
        expected = {at: after.get(at, 0 if has_zero else None) for at in existing}
        assert by_key(rows, "y") == pytest.approx(
            {k: v for k, v in expected.items() if v is not None}
        )
    assert data["forecast"].class_names == ["no", "yes"] or data.columns["task"] == "regression"


@pytest.mark.parametrize("days", [70, 100, 200, 900])
@pytest.mark.parametrize("as_of", [None, "2023-03-10"])
def test_no_window_reaches_into_the_next_part_or_past_the_end(days, as_of):
    tables = shop(days=days)
    table = table_of(read_tables(tables, **SPEND | {"horizon": "25d"}, as_of=as_of))
    dates = pd.to_datetime(table["as_of"]).groupby(table["part"]).agg(["min", "max"])
    dates = dates.sort_values("min")
    assert list(dates.index) in (["train", "val", "test", ""], ["train", "test", ""])
    dates.loc["", "min"] = pd.Timestamp(as_of or tables["orders"]["date"].max())
    assert (dates["max"] + pd.Timedelta("25D") <= dates["min"].shift(-1))[:-1].all()


def test_as_of_gives_what_the_tables_gave_on_that_day():
    tables = shop(form="%Y-%m-%d")
    orders = tables["orders"].query("date < '2023-06-01'")
    lines = tables["lines"][tables["lines"]["order_id"].isin(orders["order_id"])]
    then = table_of(read_tables(tables | {"orders": orders, "lines": lines}, **SPEND))
    for as_of in ("2023-06-01", pd.Timestamp("2023-06-01"), 20230601):
        pd.testing.assert_frame_equal(table_of(read_tables(tables, **SPEND, as_of=as_of)), then)


def test_entities_exist_from_their_own_time_and_may_have_to_be_active():
    tables = shop()
    joined = pd.Timestamp("2022-12-01") + pd.to_timedelta(np.arange(40) * 4, "D")
    tables["customers"]["joined"] = joined.strftime("%Y-%m-%d")
    timed = SPEND | {"time_columns": {"orders": "date", "customers": "joined"}}
    ask = sql(tables)
    for date, rows in table_of(read_tables(tables, **timed)).groupby("as_of"):
        assert [*by_key(rows, "y")] == [
            *ask("SELECT customer_id, 1 FROM customers WHERE joined < ?", date)
        ]

    data = read_tables(shop(), **SPEND, active_within="10d")
    lately = "SELECT customer_id, 1 FROM orders WHERE date >= date(?, '-10 days') AND date < ?"
    for each in (data, read_tables(shop(), like=data)):
        for date, rows in table_of(each).groupby("as_of"):
            assert [*by_key(rows, "y")] == sorted(ask(lately, date, date))


@pytest.mark.parametrize(
    ("spell", "options"),
    [
        (lambda dates: dates.dt.strftime("%Y%m%d").astype(int), {}),
        (lambda dates: (dates - pd.Timestamp(0)).dt.total_seconds().astype(int) * 1000, {}),
        (lambda dates: dates.dt.tz_localize("UTC"), {}),
        (lambda dates: dates, {"time_zone": "America/Los_Angeles"}),
        (lambda dates: (dates - dates.min()).dt.days, {"horizon": 30}),
        (
            lambda dates: (dates - dates.min()).dt.days + 1800,
            {"horizon": "30", "time_formats": {"orders.date": "number"}},
        ),
    ],
)
def test_the_clock_and_the_order_of_rows_change_no_label(spell, options):
    tables = shop(form="%Y-%m-%d")
    expected = table_of(read_tables(tables, **SPEND)).drop(columns="as_of")
    tables["orders"]["date"] = spell(pd.to_datetime(tables["orders"]["date"]))
    tables |= {name: tables[name].sample(frac=1, random_state=0) for name in ("orders", "lines")}
    data = read_tables(tables, **SPEND | options)
    pd.testing.assert_frame_equal(table_of(data).drop(columns="as_of"), expected)
    assert 0 < data["forecast"].time.max() - data["orders"].time.max() <= 86_400
    assert read_tables(tables, like=data)["forecast"].time.unique() == data["forecast"].time.max()


def test_years_and_an_entity_with_no_table():
    rng = np.random.default_rng(0)
    seasons = pd.DataFrame(
        {"player_id": [*range(30)] * 12, "year": np.repeat(range(2000, 2012), 30)}
    )
    seasons["goals"] = rng.poisson(3, len(seasons))
    options = {
        "entity": "player",
        "forecast": "sum(seasons.goals)",
        "time_columns": ["seasons.year"],
    }
    table = table_of(read_tables({"seasons": seasons}, **options, horizon=1))
    assert table["as_of"].unique().tolist() == list(map(str, range(2001, 2013)))
    assert table["y"].dropna().tolist() == seasons["goals"][30:].tolist()
    with pytest.raises(ValueError, match="one or more of the days, years"):
        read_tables({"seasons": seasons}, **options, horizon="90d")


def remedies(tables, **options):
    with pytest.raises(DoubtfulDataError) as caught:
        read_tables(tables, **options)
    (doubt,) = caught.value.doubts
    return [table_of(read_tables(tables, **options | each)) for each in doubt.remedies.values()]


def test_of_two_links_to_the_entity_the_user_chooses():
    tables = shop()
    tables["orders"]["payer"] = tables["orders"]["customer_id"].to_numpy()[::-1]
    found = remedies(tables, **SPEND, links={"orders.payer": "customers"})
    for table, key in zip(found, ("payer", "customer_id"), strict=True):
        rows = table.query("part == 'test'")
        query = f"SELECT {key}, total(amount) FROM {JOINED} WHERE date >= ? AND date < '2023-07-19'"
        expected = sql(tables)(f"{query} GROUP BY 1", rows["as_of"].iloc[0])
        assert by_key(rows, "y") == pytest.approx(
            {at: expected.get(at, 0) for at in by_key(rows, "y")}
        )


def test_a_slip_in_a_date_does_not_move_the_ends_of_the_data():
    tables = shop()
    tables["orders"].loc[[0, 1], "date"] = ["2032-01-05 10:00:00", "1923-01-05 10:00:00"]
    with pytest.raises(DoubtfulDataError, match="slips: as_of='2023-07-20'"):
        read_tables(tables, **SPEND)
    early = table_of(read_tables(tables, **SPEND, as_of="2023-07-20"))
    clean = table_of(read_tables(shop(), **SPEND))
    assert early["as_of"].unique().tolist() == clean["as_of"].unique().tolist()


def test_a_table_that_ends_before_the_others_gives_no_false_zeros():
    tables = shop()
    tables["calls"] = tables["orders"].query("date < '2023-05-01'")[["customer_id", "date"]]
    options = {"forecast": "any(calls)", "time_columns": ["orders.date", "calls.date"]}
    early, late = remedies(tables, **SPEND | options)
    assert (early["as_of"].max(), late["as_of"].max()) == ("2023-05-01", "2023-07-20")
    assert early.dropna().equals(late.dropna()) and late.dropna()["as_of"].max() <= "2023-04-01"


def test_like_forecasts_from_newer_tables():
    data, newer = read_tables(shop(), **SPEND), shop(1, days=260)
    table = table_of(read_tables(newer, like=data))
    assert table["as_of"].unique().tolist() == ["2023-09-18"] and table["y"].isna().all()
    assert table["customer_id"].tolist() == list(map(str, range(1, 41)))
    assert table_of(read_tables(newer, like=data, **SPEND)).equals(table)
    assert {*table_of(read_tables(newer, like=data, as_of="2023-08-01"))["as_of"]} == {"2023-08-01"}
    for change in ({"horizon": "60d"}, {"forecast": "count(orders)"}):
        with pytest.raises(ValueError, match="Leave it out"):
            read_tables(newer, like=data, **change)


def test_a_view_filters_the_events_and_is_found_again(tmp_path):
    pytest.importorskip("sqlalchemy")
    path, tables = tmp_path / "shop.db", shop()
    with contextlib.closing(sqlite3.connect(path)) as database:
        for name, table in tables.items():
            table.to_sql(name, database, index=False)
        database.execute("CREATE VIEW large AS SELECT * FROM lines WHERE amount > 40")
    options = SPEND | {"forecast": "count(Large)"}
    expected = table_of(
        read_tables(tables | {"large": tables["lines"].query("amount > 40")}, **options)
    )
    for source in (path, [path, {"large": path}]):
        data = read_tables(source, **options)
        pd.testing.assert_frame_equal(table_of(data), expected)
        assert read_tables(source, like=data)["large"].num_nodes == data["large"].num_nodes
    assert "large" not in read_tables(path, **SPEND).node_types


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"forecast": "median(lines.amount)"}, r"must be any\(TABLE\)"),
        ({"forecast": "count(lines.amount)"}, r"must be any\(TABLE\)"),
        ({"forecast": "sum(lines)"}, "needs 'table.column'"),
        ({"forecast": "sum(orders.date)"}, "needs numbers"),
        ({"forecast": "count(customers)"}, "No links lead"),
        ({"forecast": "any(lines)", "entity": "products"}, "does not vary"),
        ({"entity": "people"}, "must be a table"),
        ({"entity": None}, "whose and how far"),
        ({"horizon": None}, "whose and how far"),
        ({"horizon": "120d"}, "give a shorter horizon="),
        ({"time_columns": None}, "need a time"),
        ({"as_of": "soon"}, "is not a date"),
        ({"as_of": "2025-01-01"}, "after the end of the data"),
        ({"as_of": "2020-01-01", "active_within": "9d"}, "Give a later as_of="),
        ({"label_column": "customers.age"}, "does not go with forecast="),
        ({"forecast": None, "label_column": "customers.age"}, "entity= needs forecast="),
    ],
)
def test_mistakes(change, message):
    with pytest.raises(ValueError, match=message):
        read_tables(shop(), **SPEND | change)
