"""One ordinary blemish in linked files gives the clean graph, or a stop with a remedy."""

import numpy as np
import pandas as pd
import pytest
import torch

from pyg_dualgcn import read_tables

pytestmark = pytest.mark.usefixtures("silent")

_random = np.random.default_rng(0)
CUSTOMERS = pd.DataFrame({"id": range(1, 41), "y": _random.choice(["yes", "no"], 40)})
ORDERS = pd.DataFrame(
    {
        "customer_id": _random.integers(1, 41, 200),
        "amount": _random.normal(50, 10, 200).round(2),
        "item": _random.choice(["tv", "pc"], 200),
    }
).astype(object)


@pytest.fixture
def read(tmp_path):
    def read_with(cells, **options):
        orders = ORDERS.copy()
        for (row, column), cell in cells.items():
            orders.loc[row, column] = cell
        CUSTOMERS.to_csv(tmp_path / "customers.csv", index=False)
        (tmp_path / "orders.csv").write_text(orders.to_csv(index=False).replace("@", '"'))
        return read_tables(tmp_path, label_column="customers.y", **options)

    return read_with


@pytest.mark.parametrize("cell", ["#DIV/0!", "#N/A", "inf"])
def test_a_failed_formula_costs_one_cell(cell, read):
    x, clean = read({(7, "amount"): cell})["orders"].x, read({})["orders"].x
    assert (x != clean).nonzero().tolist() == [[7, 0]] and x[7, 0].isnan()


def test_text_among_numbers_stops(read):
    cells = {(7, "amount"): "about 50"}
    with pytest.raises(ValueError, match=r"(?s)line 9.*ignore_columns='orders.amount'"):
        read(cells)
    assert read(cells, ignore_columns="orders.amount")["orders"].x.size(1) == 2
    assert read(cells, column_types={"orders.amount": "category"})["orders"].x.size(1) > 100


@pytest.mark.parametrize("word", ["Total", "Celkem", None])
def test_a_row_of_totals_is_no_order(word, read):
    data = read({(200, "customer_id"): word, (200, "amount"): ORDERS["amount"].sum()})
    assert torch.equal(data["orders"].x, read({})["orders"].x)
    assert "line 202: a row of totals" in data.summary


def test_two_lone_quotation_marks_lose_no_order(read):
    cells = {(10, "item"): "@big tv", (170, "item"): "monitor 27@"}
    with pytest.raises(ValueError, match=r"(?s)line 12.*quoted=False"):
        read(cells)
    assert read(cells, quoted=False)["orders"].num_nodes == 200
