import json
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch

from examples.shop import make_shop
from tests.io.linked.samples import assert_same, links, read, shop

CHURN, TIMES = "churn.churned", {"churn": "date", "orders": "date"}


def test_features_and_labels():
    store = read(shop())[0]["customers"]
    np.testing.assert_array_equal(store.x, [[30], [np.nan], [50], [60]])
    assert store.y.tolist() == [0, 1, 0, -1] and store.class_names == ["no", "yes"]
    assert store.node_texts == ["age=30", "", "age=50", "age=60"]
    assert store.node_ids == ["1", "2", "3", "4"] and store.key_columns == {"id": store.node_ids}


def test_amounts_are_read_without_a_warning():
    torch.set_warn_always(True)  # Otherwise torch warns of a read-only array once in a process.
    try:
        assert not read(shop(), "orders.total", task="regression")[1]
    finally:
        torch.set_warn_always(False)


def test_options_name_their_table():
    tables = shop()
    tables["customers"]["part"] = ["train", "train", "test", "test"]
    data, _ = read(tables, column_types={"orders.total": "category"}, unlabelled="YES")
    assert "total=5.5" in data["orders"].feature_names
    assert data["customers"].train_mask.tolist() == [True, False, False, False]
    assert data["customers"].feature_names == ["age"]
    assert "train_mask" not in read(tables, split_column=False)[0]["customers"]
    assert read(shop(), "orders.total", task="regression")[0]["orders"].y[0] == 5.5
    for options, message in [
        ({"label_column": "churned"}, "needs 'table.column'"),
        ({"label_column": "customers.gone"}, "'gone' is not in the customers table"),
        ({"label_column": ["customers.age", "orders.total"]}, "in one table"),
        ({"label_column": "orders.total"}, "'part' of the customers table would not be used"),
        ({"known_in_advance": "orders.sum"}, "'sum' is not in the orders table"),
        ({"split_column": "orders.total"}, "in the label's table"),
        ({"column_types": {"orders.total": "money"}}, "column_types"),
        ({"ignore_columns": "order.total"}, "ignore_columns= needs"),
        ({"encoding": {"order": "cp1252"}}, "a table in encoding"),
        ({"time_columns": ["orders.total", "orders.id"]}, "one time column"),
    ]:
        with pytest.raises(ValueError, match=message):
            read(tables, **options)


def test_wide_columns_keep_their_rare_values():
    makers = [f"m{number}" for number in range(400)] * 2 + ["m399"] * 50
    tables = shop() | {"orders": pd.DataFrame({"customer_id": 1, "maker": makers})}
    data, _ = read(tables)
    assert data["orders"].x.shape == (850, 400)
    assert (
        data["orders"].x.to_dense()[:, data["orders"].feature_names.index("maker=m399")].sum() == 52
    )
    assert_same(read(tables, like=data)[0], data)


def test_pretrained_text(tmp_path, monkeypatch):
    pytest.importorskip("sentence_transformers")
    monkeypatch.setenv("PYG_DUALGCN_CACHE", str(tmp_path))
    tables, name = shop(), "sentence-transformers/all-MiniLM-L6-v2"
    with pytest.raises(ValueError, match="no column of text"):
        read(tables, text_model=name)
    tables["orders"]["total"] = ["It broke", "It fell apart", "Lovely colour", "Late", "Fine"]
    data, _ = read(tables, text_model=name, column_types={"orders.total": "text"})
    assert (data["orders"].x[1:] @ data["orders"].x[0]).argmax() == 0
    assert_same(read(tables, like=data)[0], data)


def test_labels_from_a_file(tmp_path):
    (tmp_path / "more.csv").write_text("id,label\n4,yes\n1,\n2,no\n")
    assert read(shop(), labels=tmp_path / "more.csv")[0]["customers"].y.tolist() == [0, 0, 0, 1]
    tables = shop()
    del tables["customers"]["churned"]
    assert read(tables, labels=tmp_path / "more.csv")[0]["customers"].y.tolist() == [-1, 0, -1, 1]

    tables["asked"] = pd.DataFrame({"customer_id": [1, 1, 2], "t": [5, 6, 5], "y": ["a", "", ""]})
    options = {"label_column": "asked.y", "time_columns": {"asked": "t", "orders": False}}
    by_keys = pd.DataFrame({"id": [0], "customer_id": [1], "t": [6], "label": ["b"]})
    assert read(tables, labels=by_keys, **options)[0]["asked"].y.tolist() == [0, 1, -1]
    with pytest.raises(ValueError, match=r"'1\|7' is in no row"):
        read(tables, labels=by_keys.assign(t=7), **options)


def test_a_key_is_never_taken_for_a_row_number():
    asked = pd.DataFrame({"customer_id": [1, 1, 2], "y": ["a", "b", ""]})
    file = pd.DataFrame({"customer_id": [2], "label": ["b"]})
    with pytest.raises(ValueError, match="does not say which rows"):
        read(shop() | {"asked": asked}, "asked.y", labels=file)


def test_labels_whose_dates_a_spreadsheet_rewrote():
    tables = make_shop(60)
    tables["churn"] = pd.concat([tables["churn"], tables["churn"].assign(date="2025-12-31")])
    tables["churn"]["date"] = pd.to_datetime(tables["churn"]["date"])
    file = pd.DataFrame({"customer_id": [2], "date": ["12/31/25"], "label": ["maybe"]})
    store = read(tables, CHURN, time_columns=TIMES, labels=file)[0]["churn"]
    assert (store.y == store.class_names.index("maybe")).nonzero().tolist() == [[61]]


def test_like_a_model():
    tables = make_shop(60)
    data, _ = read(tables, CHURN, time_columns=TIMES)
    model = SimpleNamespace(metadata={"columns": json.loads(json.dumps(data.columns))})
    turned = {name.upper(): frame.iloc[:, ::-1] for name, frame in tables.items()}
    assert_same(read(turned, like=model, time_columns=TIMES)[0], data)

    new = tables | {
        "churn": tables["churn"][["customer_id", "date"]],
        "orders": tables["orders"][:0],
    }
    later, _ = read(new, like=model, allow_drift=True)
    assert later["orders"].x.shape == (0, data["orders"].x.size(1)) and links(later) == links(data)
    assert (later["churn"].y == -1).all() and later["churn"].class_names == ["no", "yes"]
    assert model.metadata["columns"] == data.columns

    with pytest.raises(ValueError, match=r"orders table lacks the model's columns 'product_id'"):
        read(tables | {"orders": tables["orders"].drop(columns="product_id")}, like=model)
    with pytest.raises(ValueError, match="needs the tables 'products'"):
        read(tables, like=model, ignore_columns="products")
    with pytest.raises(ValueError, match="must hold dates"):
        read(tables | {"orders": tables["orders"].assign(date=17)}, like=model)
    with pytest.raises(ValueError, match="not what the model was trained with"):
        read(tables, like=model, time_columns={"orders": "date"})


def test_new_rows_are_encoded_apart():
    tables = make_shop(60)
    data, _ = read(tables, CHURN, time_columns=TIMES)
    new = read(tables | {"orders": tables["orders"][7:9]}, like=data)[0]["orders"]
    assert new.x.equal(data["orders"].x[7:9]) and new.time.equal(data["orders"].time[7:9])


def test_formula_1(needs_data):
    source = [needs_data("files", "formula1"), needs_data("files", "formula1_tasks")]
    times = {"races": "date", "mean_position": "date"}
    data, _ = read(
        source, "mean_position.mean_position", time_columns=times, ignore_columns="did_not_finish"
    )
    owners = {"race": "races", "driver": "drivers", "constructor": "constructors"}
    owners |= {"circuit": "circuits", "status": "status"}
    assert len(data.edge_types) == 15 and data.columns["task"] == "regression"
    assert all(to == owners[column.removesuffix("Id")] for _, column, to in data.edge_types)
    assert data["results"].time[0] == pd.Timestamp("2008-03-16").timestamp()
    assert data["mean_position"].test_mask.sum() == 760


def test_aminer(needs_data):
    data, notes = read(needs_data("files", "aminer"), "papers.area")
    assert (data["author"].num_nodes, data["reference"].num_nodes) == (13329, 35890)
    assert len(data.edge_types) == 4 and data["papers"].train_mask.sum() == 80 and not notes


def test_a_row_without_a_key_keeps_its_id_and_label_in_any_order():
    asked = {"customer_id": [1, 1, 2, 2, 3], "t": [5, 6, 5, 5, 5], "size": [1, 2, 3, 4, 5]}
    asked = pd.DataFrame(asked | {"y": ["a", "", "", "", "b"]})
    options = {"label_column": "asked.y", "time_columns": {"asked": "t"}}
    tables = {"customers": pd.DataFrame({"customer_id": [1, 2, 3]})}
    ids = read(tables | {"asked": asked}, **options)[0]["asked"].node_ids
    assert ids[:2] == ["1@5", "1@6"] and len(set(ids)) == 5 and ids[2].startswith("2@5#")
    file = pd.DataFrame({"id": ids[2:3], "customer_id": [2], "t": [5], "y": ["b"]})
    turned = read(tables | {"asked": asked[::-1]}, labels=file, **options)[0]["asked"]
    assert turned.node_ids == ids[::-1] and turned.y.tolist() == [1, -1, 1, -1, 0]
    with pytest.raises(ValueError, match="the id '2' is not a node"):
        read(tables | {"asked": asked}, labels=file.assign(id=2), **options)
