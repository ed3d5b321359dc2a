"""Columns of the edges as ``edge_attr``."""

import numpy as np
import pandas as pd
import pytest
import torch

from pyg_dualgcn import read_graph
from tests.io.tables.samples import EDGES, NODES, SIZE, links, text, with_column

ROWS = np.arange(len(EDGES))
PAYMENTS = """tx_id,source,target,amount,kind,day,currency,weight,color
t1,b,a,-5,card,2024-01-01,EUR,1,red
t2,a,c,,cash,2024-01-02,EUR,2,blue
t3,b,a,7,card,2024-01-03,EUR,3,red
t4,c,c,1,cash,2024-01-04,EUR,4,red
"""


def rows(data):
    ends = [[data.node_ids[node] for node in pair] for pair in data.edge_index.t()]
    values = data.edge_attr[:, :3].nan_to_num(99).tolist()
    return sorted((*a, *b, w) for a, b, w in zip(ends, values, data.edge_weight, strict=True))


def test_each_edge_keeps_its_columns(read, silent):
    one_way = [("a", "c", 99, 0, 1, 2), ("b", "a", -5, 1, 0, 1), ("b", "a", 7, 1, 0, 3)]
    loop = [("c", "c", 1, 0, 1, 4)]
    data = read(PAYMENTS, edge_columns="auto", directed=True)
    names = ["amount", "kind=card", "kind=cash", "day (day)", "day (weekday)"]
    assert data.columns["edge_names"] == names and data.edge_attr.dtype == torch.float32
    assert rows(data) == one_way + loop
    mirrored = [(b, a, *rest) for a, b, *rest in one_way]
    assert rows(read(PAYMENTS, edge_columns="auto")) == sorted(one_way + mirrored + loop)


def test_columns_can_be_named_typed_and_ignored(read, silent):
    data = read(PAYMENTS, edge_columns=["weight", "kind"], column_types={"weight": "category"})
    assert data.edge_weight is None and data.edge_attr.size(1) == 6
    data = read(PAYMENTS, edge_columns="auto", ignore_columns=["kind", "day"])
    assert data.columns["edge_names"] == ["amount"]
    with pytest.raises(ValueError, match="edge_columns='fee' is not in"):
        read(PAYMENTS, edge_columns="fee")
    with pytest.raises(ValueError, match=r"'note'.*up to 50 categories"):
        read_graph(EDGES.assign(note=[f"n{row % 99}" for row in ROWS]), edge_columns="note")


def test_the_first_column_can_be_chosen_by_position_and_typed(read, silent):
    edges = "kind,source,target\n1,a,b\n2,b,c\n"
    data = read(edges, edge_columns=0, column_types={"kind": "category"})
    assert data.columns["edge_names"] == ["kind=1", "kind=2"]


def test_with_no_column_found_the_graph_is_as_before(silent):
    edges = EDGES.assign(n=ROWS, key=ROWS[::-1], type="Undirected", color=ROWS % 3, width=ROWS % 2)
    data, plain = read_graph(edges, NODES, edge_columns="auto"), read_graph(edges, NODES)
    assert torch.equal(data.edge_index, plain.edge_index)
    assert data.edge_attr is None and data.columns == plain.columns


def test_like_reads_the_same_columns_or_stops(read):
    class Model:
        metadata = read(PAYMENTS, "id,size\na,1\nb,2\nc,3", edge_columns="auto", label_column=False)
        metadata = metadata.to_dict()

    new = "day,kind,weight,amount,source,target\n2024-01-03,cash,1,2,a,b\n"
    data = read(new, "id,size\na,1\nb,2", like=Model)
    assert data.edge_attr.tolist() == [[2, 0, 1, 19725, 2]] * 2
    bare = "source,target,weight\na,b,1\n", "id,size\na,1\nb,2"
    with pytest.raises(ValueError, match=r"columns 'amount', 'kind', 'day'.*\n.*allow_drift=True"):
        read(*bare, like=Model)
    data = read(*bare, like=Model, allow_drift=True)
    assert data.edge_attr is None and not data.columns.get("edge_columns")


@pytest.mark.parametrize(
    "third", [ROWS % 7 - 3, 1_600_000_000 + ROWS, np.where(ROWS % 2, "a", "b")]
)
def test_an_unnamed_third_column_that_is_no_weight(third, read):
    edges = text(EDGES.assign(third=third), header=False)
    with pytest.warns(UserWarning, match="third column.*edge_columns='auto'"):
        assert set(links(read(edges)).values()) == {1}
    assert len(read(edges, edge_columns="auto", directed=True).edge_attr) == len(EDGES)


@pytest.mark.parametrize("edge_columns", [None, "auto"])
@pytest.mark.parametrize(
    "times", [{"at": "2024-01-02"}, {"at": 1_700_000_000 + ROWS}, {"time": ROWS % 9}]
)
def test_a_split_by_date_stops_at_future_edges(times, edge_columns, silent):
    nodes = with_column("joined", pd.date_range("2024-01-01", periods=SIZE))
    read_graph(EDGES, nodes, split_column="joined", edge_columns=edge_columns)
    options = {"split_column": "joined", "edge_columns": edge_columns}
    with pytest.raises(ValueError, match=r"(?s)future.*time_columns=.*known_in_advance"):
        read_graph(EDGES.assign(**times), nodes, **options)
    assert read_graph(
        EDGES.assign(**times), nodes, known_in_advance=[*times], **options
    ).test_mask.any()
