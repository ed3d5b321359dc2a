"""Each key that a reader writes is one that the schema explains."""

import pandas as pd

from pyg_dualgcn import read_graph, read_tables
from pyg_dualgcn.io.tables.schema import GraphSchema, LinkedSchema, TableLayout
from tests.io.linked.test_forecast import SPEND, shop


def test_a_graph_has_no_other_keys():
    nodes = pd.DataFrame({"id": list("abcd"), "age": [3, 1, 4, 2], "label": list("xyxy")})
    edges = pd.DataFrame({"source": list("abc"), "target": list("bcd"), "km": [1.5, 2.0, 0.5]})
    for options in ({"edges": edges, "edge_columns": ["km"]}, {"knn": 1}):
        assert read_graph(nodes=nodes, **options).columns.keys() <= GraphSchema.__optional_keys__


def test_linked_tables_have_no_other_keys():
    schema = read_tables(shop(), **SPEND).columns
    assert schema.keys() <= LinkedSchema.__optional_keys__
    assert set().union(*schema["tables"].values()) <= TableLayout.__optional_keys__
