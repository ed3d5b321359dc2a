import gzip
from datetime import datetime
from decimal import Decimal

import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pytest

from pyg_dualgcn import read_graph
from tests.io.linked.samples import assert_same, read, shop


def save(folder, suffix=".csv", **options):
    for name, frame in shop().items():
        frame.to_csv(folder / f"{name}{suffix}", **{"index": False} | options)
    return folder


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"suffix": ".csv.gz", "na_rep": "\\N"},
        {"suffix": ".txt", "sep": "\t", "na_rep": "NULL"},
        {"sep": ";", "decimal": ",", "encoding": "utf-8-sig", "float_format": "%g"},
        {"suffix": ".asc", "sep": ";", "float_format": "%g"},
        {"index": True, "lineterminator": "\r\n"},
    ],
)
def test_a_folder_as_users_save_it(tmp_path, options):
    for name in ("README.txt", "diagram.png", "~$orders.xlsx"):
        (tmp_path / name).write_text("No table")
    data, notes = read(save(tmp_path, **options))
    assert_same(data, read(shop())[0])
    assert not notes and "diagram.png" in data.summary


def test_sources_mix(tmp_path):
    tables, expected = shop(), read(shop())[0]
    tables["orders"].to_parquet(tmp_path / "orders.parquet")
    with pd.ExcelWriter(tmp_path / "shop.xlsx") as book:
        for name, frame in (tables | {"blank": pd.DataFrame()}).items():
            frame.to_excel(book, sheet_name=name, index=False, startrow=2)
    tables["customers"].to_excel(tmp_path / "customers.xlsx", index=False)
    for source in [
        tmp_path / "shop.xlsx",
        [tmp_path / "customers.xlsx", str(tmp_path / "orders.parquet")],
        [{"customers": tables["customers"].set_index("id")}, tmp_path / "orders.parquet"],
        {"customers": tmp_path / "shop.xlsx", "orders": tables["orders"]},
    ]:
        assert_same(read(source)[0], expected)
    with pytest.raises(ValueError, match="both named 'customers'"):
        read(tmp_path)


def test_titles_encodings_and_short_rows(tmp_path):
    text = "Our café\n\nid,age,churned\n1,30,no\n2,,yes\n3,50,no\n4,60,\n"
    (save(tmp_path) / "customers.csv").write_text(text, "cp1252")
    data, notes = read(tmp_path, encoding={"customers": "cp1252"})
    assert_same(data, read(shop())[0])
    assert not notes
    (tmp_path / "customers.csv").write_text(text.replace("3,50,no", "3,no"))
    with pytest.raises(ValueError, match="line 6: the row has 2 cells"):
        read(tmp_path)
    (tmp_path / "customers.csv").write_text("id,churned,age\n1,no\n2,yes\n3,no\n4,yes,60\n")
    assert read(tmp_path)[0]["customers"].x.isnan().sum() == 3


def test_empty_and_ignored_tables_are_left_out(tmp_path):
    (save(tmp_path) / "refunds.csv").write_text("id,order_id\n")
    (tmp_path / "broken.csv").write_bytes(b"\xff\0")
    data, _ = read(tmp_path, ignore_columns=["broken", "orders.total"])
    assert data.node_types == ["customers", "orders"] and "x" not in data["orders"]
    assert data.schema["left_out"] == ["broken", "refunds"]


def test_bad_sources_are_named(tmp_path):
    with pytest.raises(FileNotFoundError, match="nowhere"):
        read(tmp_path / "nowhere")
    with pytest.raises(ValueError, match="holds no table"):
        read(tmp_path)
    with pytest.raises(TypeError, match="got DataFrame"):
        read(shop()["customers"])
    with pytest.raises(ValueError, match="attribute 'summary'"):
        read(shop() | {"summary": shop()["orders"]})
    with pytest.raises(ValueError, match="line 1: this is no header"):
        read(save(tmp_path, header=False))


@pytest.mark.parametrize("limit", [{"max_bytes": 900}, {"max_columns": 2}, {"max_cell_length": 99}])
def test_limits(tmp_path, limit):
    (save(tmp_path) / "notes.csv.gz").write_bytes(gzip.compress(b"id,text\n1," + b"a" * 1000))
    with pytest.raises(ValueError, match=f"raise {next(iter(limit))}="):
        read(tmp_path, **limit)


@pytest.mark.parametrize(
    "names",
    [
        ["part-00000-a1.csv", "part-00001-a1.csv"],
        ["january.csv", "march.csv"],
        ["2023/orders.csv.gz", "2024/orders.csv.gz"],
        ["data_0.parquet", "data_1.parquet"],
    ],
)
def test_a_folder_of_parts_is_one_table(tmp_path, names):
    orders, files = shop()["orders"], [tmp_path / "orders" / name for name in names]
    for file, part in zip(files, (orders[:2], orders[2:]), strict=True):
        file.parent.mkdir(parents=True, exist_ok=True)
        (part.to_parquet if file.suffix == ".parquet" else part.to_csv)(file, index=False)
    (tmp_path / "orders" / "_SUCCESS").touch()
    (tmp_path / "backup").mkdir()
    save(tmp_path / "backup")
    customers = tmp_path / "customers.csv"
    shop()["customers"].to_csv(customers, index=False)
    for parts in (tmp_path / "orders", files, [orders[:2], orders[2:]]):
        assert_same(read({"customers": customers, "orders": parts})[0], read(shop())[0])
    data, _ = read(tmp_path)
    assert_same(data, read(shop())[0])
    assert data.schema["left_out"] == ["backup"]
    with pytest.raises(ValueError, match="is no part of the same table"):
        read({"customers": tmp_path / "backup"})
    (tmp_path / "orders" / "_delta_log").mkdir()
    with pytest.raises(ValueError, match="Delta table"):
        read(tmp_path)


@pytest.mark.parametrize("folder", ["visits", "visits.parquet"])
def test_parquet_as_spark_writes_it(tmp_path, folder):
    days = ["2024-01-01", "2024-01-02 00%3A00%3A00", "__HIVE_DEFAULT_PARTITION__"]
    for row, day in enumerate(days):
        columns = {"id": [row], "churned": [row % 2], "price": [Decimal(f"{row}.250")]}
        columns |= {"until": [datetime(9999 if row else 2024, 12, 31)]}
        columns |= {"added": [7]} if row == 1 else {}
        file = tmp_path / folder / f"day={day}" / "part-0.snappy.parquet"
        file.parent.mkdir(parents=True)
        pa.parquet.write_table(pa.table(columns), file, use_deprecated_int96_timestamps=True)
    store = read(tmp_path, "visits.churned", decimal=",", time_columns=False)[0]["visits"]
    found = pd.DataFrame(store.x, columns=store.feature_names)
    assert found["price"].tolist() == [0.25, 1.25, 2.25]
    assert found["until (day)"].diff()[1] == (datetime(9999, 1, 1) - datetime(2024, 1, 1)).days - 1
    assert found["day (day)"].diff()[1] == 1 and found["day (day)"].isna()[2]
    assert found["added"].isna().tolist() == [True, False, True]
    if folder.endswith(".parquet"):
        edges = pd.DataFrame({"source": [0, 1], "target": [1, 2]})
        options = {"label_column": "churned", "ignore_columns": "added", "decimal": ","}
        data = read_graph(edges, tmp_path / folder, **options)
        assert data.x[:, 0].tolist() == [0.25, 1.25, 2.25]
