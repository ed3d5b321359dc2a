import json
from datetime import date
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

from tests.io.linked.samples import read


def features(cells, source=None, **options):
    frame = pd.DataFrame({"id": range(len(cells)), "c": cells, "y": np.arange(len(cells)) // 2 % 2})
    if source:
        frame.to_parquet(source / "t.parquet")
    data, _ = read(source or {"t": frame}, "t.y", **options)
    return data, pd.DataFrame(data["t"].x, columns=data["t"].feature_names)


@pytest.mark.parametrize("form", ["dict", "json", "parquet"])
def test_the_fields_of_a_record_are_columns(form, tmp_path):
    cells = [
        {"plan": "ab"[n % 2], "box": {"kg": Decimal(n) / 4, "on": date(2024, 1, 1 + n)}}
        | {"items": [{"price": 1.5}, {"price": n}], "seats": n or None}
        for n in range(12)
    ] + [None]
    if form == "json":
        cells = [cell and json.dumps(cell, default=str) for cell in cells]
    data, x = features(cells, tmp_path if form == "parquet" else None)
    assert x["c.plan=b"].tolist() == [0, 1] * 6 + [0]
    np.testing.assert_array_equal(x["c.seats"], [np.nan, *range(1, 12), np.nan])
    np.testing.assert_array_equal(x["c.box.kg"][:12], np.arange(12) / 4)
    np.testing.assert_array_equal(x["c.items.price (sum)"][:12], np.arange(12) + 1.5)
    assert x["c.box.on (day)"].diff()[1] == 1
    json.dumps(data.columns, allow_nan=False)
    _, later = features([cells[3], {"plan": "b", "new": 1}], like=data)
    np.testing.assert_array_equal(later.loc[0], x.loc[3])
    assert later["c.plan=b"][1] == 1 and np.isnan(later["c.seats"][1])


def test_lists_of_numbers():
    _, x = features([[Decimal(n) / 2, n or None] for n in range(4)])
    np.testing.assert_array_equal(x, [[0, np.nan], [0.5, 1], [1, 2], [1.5, 3]])
    _, x = features([[0.5], [1.5, None, 2.5], [1, 2, 3, 6.5], []])
    np.testing.assert_array_equal(x["c (sum)"], [0.5, 4, 12.5, np.nan])
    assert list(features([[1], [1, 2], [2, 3, 1], [3]])[1]) == ["c=1", "c=2", "c=3"]
