import gzip

import pandas as pd
import pytest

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
    text = "Our café\n\nid,age,churned\n1,30,no\n2,,yes\n3,50,no\n4,60\n"
    (save(tmp_path) / "customers.csv").write_text(text, "cp1252")
    data, notes = read(tmp_path, encoding={"customers": "cp1252"})
    assert_same(data, read(shop())[0])
    assert "line 7: 1 rows end early" in notes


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
