"""Small linked tables, and ways to look at what was read."""

import warnings

import numpy as np
import pandas as pd
import torch

from pyg_dualgcn import read_tables

LABEL = "customers.churned"


def shop():
    return {
        "customers": pd.DataFrame(
            {"id": [1, 2, 3, 4], "age": [30, None, 50, 60], "churned": ["no", "yes", "no", None]}
        ),
        "orders": pd.DataFrame(
            {"id": [1, 2, 3, 4, 5], "customer_id": [2, 2, 1, None, 4], "total": [5.5, 6, 7, 8, 9]}
        ),
    }


def read(source, label_column=LABEL, **options):
    """The graph, and all its warnings as one text."""
    if "like" in options:
        label_column = None
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        data = read_tables(source, label_column=label_column, **options)
    with warnings.catch_warnings(action="ignore"):  # Of node types without edges.
        data.validate()
    return data, "\n".join(str(each.message) for each in caught if each.category is UserWarning)


def links(data):
    return {f"{table}.{column}": to for table, column, to in data.edge_types}


def assert_same(first, second):
    assert set(first.node_types) == set(second.node_types) and links(first) == links(second)
    for name in [*first.node_types, *first.edge_types]:
        assert set(first[name].keys()) == set(second[name].keys())
        for key, value in first[name].items():
            if torch.is_tensor(value):
                np.testing.assert_array_equal(value.to_dense(), second[name][key].to_dense())
            elif key != "node_texts":  # These are as written, 30 or 30.0.
                assert value == second[name][key]


def followed(error, options, choice=0):
    """The options, with that remedy of each doubt added as a user would paste it."""
    options = dict(options)
    for doubt in error.doubts:
        for name, value in list(doubt.remedies.values())[choice].items():
            if isinstance(value, dict) and name in options:
                value = options[name] | value
            elif isinstance(value, list):
                value = options.get(name, []) + value
            options[name] = value
    return options
