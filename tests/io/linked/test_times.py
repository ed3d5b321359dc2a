"""One clock, tables with no time, cells that are filled in later, and next month's tables."""

import datetime

import numpy as np
import pandas as pd
import pytest

from examples.shop import make_shop
from pyg_dualgcn import fit
from pyg_dualgcn._backend.messages import DoubtfulDataError
from tests.io.linked.samples import assert_same, followed, read

CHURN, TIMES = "churn.churned", {"churn": "date", "orders": "date"}
DAY = 86_400


def seconds(dates):
    return (dates - pd.Timestamp(0)).dt.total_seconds()


def with_dates(tables, name, write):
    return tables | {name: tables[name].assign(date=write(tables[name]["date"]))}


def stop(tables, label=CHURN, **options):
    with pytest.raises(DoubtfulDataError) as caught:
        read(tables, label, **options)
    return caught.value


@pytest.mark.parametrize("name", TIMES)
@pytest.mark.parametrize(
    ("write", "unit"),
    [
        (seconds, None),
        (lambda dates: 1000 * seconds(dates), None),
        (lambda dates: 1e9 * seconds(dates), None),
        (lambda dates: dates.dt.strftime("%Y%m%d").astype(int), None),
        (lambda dates: dates.dt.strftime("%d%m%Y").astype(int), None),
        (lambda dates: dates.dt.strftime("%Y%m%d%H").astype(int), None),
        (lambda dates: dates.dt.strftime("%y%m%d 00:00:00"), "%y%m%d %H:%M:%S"),
        (lambda dates: dates.dt.strftime("%Y/%j"), "%Y/%j"),
        (lambda dates: seconds(dates) / DAY, "days"),
        (lambda dates: seconds(dates) / DAY + 25569, "excel"),
    ],
)
def test_every_way_to_write_a_day_gives_the_same_graph(name, write, unit):
    tables = make_shop(60)
    expected, notes = read(tables, CHURN, time_columns=TIMES)
    assert expected["orders"].time.tolist() == seconds(tables["orders"]["date"]).tolist()
    options = {"time_formats": {f"{name}.date": unit}} if unit else {}
    written = with_dates(tables, name, write)
    for given in ({"time_columns": TIMES}, {"like": expected}):
        data, more = read(written, CHURN, **given, **options)
        data["churn"].key_columns = expected["churn"].key_columns  # These are as written,
        data["churn"].node_ids = expected["churn"].node_ids  # and these may be.
        assert_same(data, expected)
        assert not notes and not more


def test_six_digits_that_are_two_dates():
    tables = with_dates(make_shop(60), "orders", lambda dates: 200_101 + dates.dt.day % 9)
    error = stop(tables, time_columns=TIMES)
    assert "If it is 2020-01-0" in str(error) and "If it is 2001-0" in str(error)
    data, _ = read(tables, CHURN, **followed(error, {"time_columns": TIMES}, 1))
    assert data["orders"].time.min() == pd.Timestamp("2020-01-01").timestamp()
    assert read(with_dates(tables, "orders", lambda _: 101), like=data)[0]["orders"].time[0] == (
        pd.Timestamp("2000-01-01").timestamp()
    )


def test_counts_are_compared_only_with_counts_of_their_size():
    tables = with_dates(make_shop(60), "orders", lambda dates: seconds(dates) / DAY)
    error = stop(tables, time_columns=TIMES)
    assert "orders.date holds numbers" in str(error) and "'churn.date'" in str(error)
    data, _ = read(tables, CHURN, **followed(error, {"time_columns": TIMES}))
    assert data["orders"].time.min() > 1.6e9
    error = stop(with_dates(tables, "churn", lambda at: seconds(at) / 3600), time_columns=TIMES)
    assert "different units" in str(error)
    steps = with_dates(with_dates(tables, "orders", lambda at: at % 2000), "churn", lambda _: 1999)
    data, _ = read(steps, CHURN, time_columns=TIMES)
    assert data["churn"].time[0] == 1999
    for name in TIMES:
        steps = with_dates(steps, name, lambda days: 24 * days)
    assert "another unit" in str(stop(steps, like=data))


def test_a_day_or_a_year_lasts_until_its_end():
    tables = with_dates(make_shop(60), "churn", lambda dates: dates + pd.Timedelta(hours=12))
    store = read(tables, CHURN, time_columns=TIMES)[0]["orders"]
    np.testing.assert_allclose(store.latest_time - store.time, DAY - 1e-3, atol=1e-4)
    store = read(with_dates(tables, "orders", lambda _: 2024), CHURN, time_columns=TIMES)[0][
        "orders"
    ]
    np.testing.assert_allclose(store.latest_time - store.time, 366 * DAY - 1e-3, atol=1e-4)


@pytest.mark.parametrize("form", ["%Y-%m", "%Y%m", "%b %Y"])
def test_a_month_lasts_until_its_end(form):
    tables = with_dates(make_shop(60), "orders", lambda dates: dates.dt.strftime(form))
    store = read(tables, CHURN, time_columns=TIMES)[0]["orders"]
    assert {*((store.latest_time - store.time) / DAY).round().tolist()} == {28, 29, 30, 31}


def test_a_feature_that_is_a_date_may_change_its_unit():
    tables = make_shop(60)
    joined = pd.Timestamp("2020-01-01") + pd.to_timedelta(7 * tables["customers"]["age"], "D")
    tables["customers"]["joined"] = joined.dt.strftime("%Y%m%d 00:00:00")
    data, _ = read(tables, CHURN, time_columns=TIMES)
    tables["customers"]["joined"] = 1000 * seconds(joined)
    assert_same(read(tables, like=data)[0], data)
    assert data["customers"].feature_kinds[-2:] == ["date", "calendar"]


def test_a_time_with_no_zone_beside_one_that_has():
    tables = with_dates(make_shop(60), "churn", lambda at: at.dt.strftime("%Y-%m-%d 00:00-08:00"))
    options = followed(stop(tables, time_columns=TIMES), {"time_columns": TIMES})
    data, _ = read(tables, CHURN, **options)
    assert options["time_zone"] == "-08:00" and (data["orders"].time % DAY == 8 * 3600).all()
    assert_same(read(tables, like=data)[0], data)
    store = read(tables, CHURN, time_columns=TIMES, time_zone="Europe/Paris")[0]["orders"]
    assert {*(store.time % DAY / 3600).tolist()} == {22, 23}
    with pytest.raises(ValueError, match="'Mars' is no zone"):
        read(tables, CHURN, time_columns=TIMES, time_zone="Mars")


def test_blank_times():
    tables = with_dates(
        make_shop(60), "orders", lambda at: at.astype(str).mask(at.index < 5, "0000-00-00")
    )
    tables = with_dates(tables, "churn", lambda dates: dates.mask(dates.index < 7))
    data, notes = read(tables, CHURN, time_columns=TIMES)
    assert data["orders"].time.isnan().sum() == 5 and "5 rows have no time in orders.date" in notes
    assert (data["churn"].y < 0).tolist() == [row < 7 for row in range(60)] and "7 labels" in notes


def test_a_table_without_time_takes_the_latest_that_it_refers_to():
    tables = {
        "notes": pd.DataFrame({"line_id": [1, 2], "y": [0, 1]}),
        "lines": pd.DataFrame(
            {"id": [1, 2, 3, 4], "order_id": [1, 2, None, 3], "van_id": [1, 1, None, 1]}
        ),
        "orders": pd.DataFrame({"id": [1, 2, 3], "t": [10, 30, None], "shop_id": 1}),
        "vans": pd.DataFrame({"id": [1], "t": [20]}),
        "shops": pd.DataFrame({"id": [1]}),
    }
    data, _ = read(tables, "notes.y", time_columns={"orders": "t", "vans": "t"})
    np.testing.assert_array_equal(data["lines"].time, [20, 30, np.nan, np.nan])
    assert data["notes"].time.tolist() == [20, 30] and "time" not in data["shops"]


@pytest.mark.parametrize("write", [lambda at: at, seconds, lambda at: at.dt.strftime("%Y%m%d")])
@pytest.mark.parametrize("named", [{}, {"churn": "date"}, {"orders": "on_key"}])
def test_dates_stop_until_a_time_is_named(write, named):
    tables = with_dates(make_shop(60), "orders", write)
    tables["orders"] = tables["orders"].rename(
        columns={"date": "on_key" if write is not seconds else "on"}
    )
    column = tables["orders"].columns[3]
    options = {
        "time_columns": {name: column if name == "orders" else at for name, at in named.items()}
    }
    options = followed(stop(tables, **options), options)
    assert options["time_columns"] == {"churn": "date", "orders": column}
    assert "time" in read(tables, CHURN, **options)[0]["orders"]
    assert not read(tables, CHURN, time_columns=False)[0].collect("time", allow_empty=True)


def test_dates_that_need_no_answer():
    tables = make_shop(60)
    tables["customers"]["joined"] = tables["churn"]["date"] - pd.Timedelta(days=3)
    tables["products"] = tables["products"].assign(maker_id=[1, 2] * 3, made="1999-05-01")
    data, _ = read(tables, CHURN, time_columns=TIMES)
    assert data["customers"].date_names == ["joined"]
    assert data["customers"].dates[:, 0].equal(data["churn"].time - 3 * DAY)


def test_labels_of_the_present_see_all_rows():
    tables = make_shop(60)
    del tables["churn"]["date"]
    options = {"time_columns": {"orders": "date"}}
    data, _ = read(tables, CHURN, **followed(stop(tables, **options), options))
    assert data["churn"].time.isposinf().all()


@pytest.mark.parametrize(("parent", "label"), [("customer", CHURN), ("order", "orders.late")])
def test_an_undated_table_is_a_part_or_a_sequel(parent, label):
    tables = make_shop(60)
    tables["orders"]["late"] = tables["orders"]["id"] % 2
    tables["notes"] = pd.DataFrame({f"{parent}_id": [1, 1, 2], "stars": [1, 2, 3]})
    tables["lines"] = pd.DataFrame({"order_id": [1, 1, 2], "count": [1, 2, 3]})
    options = {"time_columns": TIMES}
    error = stop(tables, label, **options)
    assert len(error.doubts) == 1 + (parent == "order")
    data, _ = read(tables, label, **followed(error, options))
    assert data["notes", f"{parent}_id", f"{parent}s"].is_part
    assert "notes" not in read(tables, label, **followed(error, options, 1))[0].node_types


def test_cells_that_are_filled_in_later_are_left_out():
    tables = make_shop(200)
    customers, orders, asked = tables["customers"], tables["orders"], tables["churn"]["date"]
    customers["last_order"] = customers["id"].map(orders.groupby("customer_id")["date"].max())
    customers["closed"] = seconds(asked + pd.Timedelta(days=9)).where(customers["id"] % 3 == 0)
    customers["reason"] = customers["plan"].where(customers["closed"].notna())
    orders["returned"] = (orders["date"] + pd.Timedelta(days=30)).where(orders["id"] % 9 == 0)
    orders["quoted"] = orders["date"] - pd.Timedelta(days=1)
    data, _ = read(tables, CHURN, time_columns=TIMES)
    assert data.columns["tables"]["customers"]["left_out"] == ["last_order", "closed", "reason"]
    assert data["orders"].date_names == ["quoted"] and "'orders.returned'" in data.summary
    data, _ = read(tables, CHURN, time_columns=TIMES, known_in_advance="orders.returned")
    assert data["orders"].date_names == ["returned", "quoted"]


def test_a_link_that_is_filled_in_later():
    tables = make_shop(200)
    last = tables["orders"].sort_values("date").groupby("customer_id")["id"].last()
    tables["customers"]["last_order_id"] = tables["customers"]["id"].map(last)
    error = stop(tables, time_columns=TIMES)
    assert "customers.last_order_id refers to rows of 'orders' that are later" in str(error)
    assert len(read(tables, CHURN, **followed(error, {"time_columns": TIMES}))[0].edge_types) == 3


def test_columns_that_nearly_give_the_label():
    tables, random = make_shop(400), np.random.default_rng(0)
    has_left = (tables["churn"]["churned"] == "yes").to_numpy()
    customers = tables["customers"]
    customers["state"] = np.where(has_left & (random.random(400) < 0.95), "closed", "open")
    customers["refund"] = has_left * random.random(400)
    customers["idle"] = 50 * has_left + 40 * random.random(400)
    tables["churn"]["row"] = has_left.argsort().argsort()
    tables["farewells"] = customers[has_left][["id"]].rename(columns={"id": "customer_id"})
    options = {"time_columns": TIMES | {"farewells": False}}
    error = stop(tables, **options)
    names = ["churn.row", "customers.state", "customers.refund", "customers.idle", "farewells"]
    for choice, name in enumerate(["ignore_columns", "known_in_advance"]):
        assert followed(error, options, choice)[name] == names
    assert (
        "state=open"
        in read(tables, CHURN, **followed(error, options, 1))[0]["customers"].feature_names
    )
    assert "x" in read(tables, CHURN, time_columns=TIMES, ignore_columns=names)[0]["customers"]


@pytest.mark.parametrize(
    ("horizon", "days"), [("90d", 90), ("2 weeks", 14), ("1y", 366), (datetime.timedelta(3), 3)]
)
def test_a_horizon_says_when_a_label_is_known(horizon, days):
    tables = with_dates(make_shop(60), "churn", lambda _: "2024-01-31")
    data, _ = read(tables, CHURN, time_columns=TIMES, horizon=horizon)
    assert (data["churn"].label_time - data["churn"].time == days * DAY).all()
    assert_same(read(tables, like=data)[0], data)


@pytest.mark.parametrize("horizon", [90, "3m", "-1d", "soon"])
def test_a_horizon_needs_a_unit(horizon):
    with pytest.raises(ValueError, match="must be like '90d'"):
        read(make_shop(60), CHURN, time_columns=TIMES, horizon=horizon)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda orders: orders[:0], "'orders' is empty"),
        (lambda orders: orders.assign(days_to_deliver=np.nan), "0% of the cells"),
        (lambda orders: orders.assign(date=None), "0% of the rows of orders have a time"),
        (lambda orders: orders.assign(days_to_deliver=orders["days_to_deliver"] * 24), "unit"),
        (lambda orders: orders.assign(days_to_deliver=orders["days_to_deliver"] / 7), "unit"),
        (
            lambda orders: orders.assign(customer_id="C" + orders["id"].astype(str)),
            "0% of the links",
        ),
    ],
)
def test_tables_far_from_training_stop(damage, message):
    data, _ = read(make_shop(60), CHURN, time_columns=TIMES)
    tables = make_shop(80, seed=1)
    assert not read(tables, like=data)[1]
    tables["orders"] = damage(tables["orders"])
    error = stop(tables, like=data)
    assert message in str(error)
    assert read(tables, **followed(error, {"like": data}))[0]["churn"].num_nodes == 80


def test_labels_without_a_time_do_not_silently_take_that_of_their_entity():
    tables = make_shop(60)
    tables["churn"] = tables["churn"].drop(columns="date").drop_duplicates("customer_id")
    tables["customers"]["since"] = tables["orders"]["date"].min() - pd.Timedelta("1D")
    options = {"time_columns": {"customers": "since", "orders": "date"}}
    error = stop(tables, **options)
    assert "would not see the rows of 'orders'" in str(error)
    assert "time" in read(tables, CHURN, **followed(error, options, 0))[0]["churn"]
    assert "time" not in read(tables, CHURN, **followed(error, options, 1))[0]["churn"]


def test_a_given_split_must_leave_the_horizon_between_the_labels_of_an_entity():
    tables = make_shop(60)
    first, gap, options = tables["churn"], pd.Timedelta("90D"), {"time_columns": TIMES}
    later = first.assign(date=first["date"] + gap, split="test")
    tables["churn"] = pd.concat([first.assign(split="train"), later], ignore_index=True)
    fit(read(tables, CHURN, horizon=gap, **options)[0])
    options["horizon"] = gap + pd.Timedelta("1D")
    with pytest.raises(ValueError, match="split_column=False"):
        fit(read(tables, CHURN, **options)[0])
    fit(read(tables, CHURN, split_column=False, **options)[0])
