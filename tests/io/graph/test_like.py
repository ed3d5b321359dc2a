"""Graphs that were read apart, or like one another."""

import numpy as np
import pandas as pd
import pytest
import torch

from pyg_dualgcn import Recipe, fit, read_graph
from pyg_dualgcn.training.data.union import as_graphs
from tests.io.tables.samples import EDGES, NODES, SIZE

ROWS = np.arange(SIZE)
QUICK = Recipe(epochs=2, hops=None)


def table(shift, cities):
    return NODES.assign(
        city=[f"c{shift + row % cities}" for row in ROWS],
        stamp=1_700_000_000 + 30 * shift + ROWS % 19,
        topic=np.array(["art", "food", "law", "sport", ""])[ROWS % 4 + shift],
    )


def read(nodes, **options):
    return read_graph(EDGES, nodes, **{"label_column": "topic", "column_types": "auto"} | options)


@pytest.mark.parametrize("cities", [3, 55])
def test_graphs_that_were_read_apart_are_aligned(cities):
    tables = [table(0, cities), table(1, cities).iloc[:, [0, 4, 3, 2, 1]]]
    given = [read(each) for each in tables]
    graphs, whole = as_graphs(given), pd.concat(tables)
    names, classes = graphs[0].columns["names"], [*graphs[0].class_names, ""]
    x = pd.DataFrame(torch.cat([graph.x.to_dense() for graph in graphs]).numpy(), columns=names)
    assert x.filter(like="city").idxmax(axis=1).tolist() == ("city=" + whole["city"]).tolist()
    assert np.allclose(x["size"], whole["size"])
    assert np.array_equal(x["stamp"].diff()[1:], whole["stamp"].diff()[1:])
    assert [classes[y] for graph in graphs for y in graph.y] == whole["topic"].tolist()
    assert given[1].class_names == ["food", "law", "sport"]
    assert fit(given, QUICK).model.metadata["class_names"] == classes[:-1]


def test_tags_and_edge_columns_are_aligned():
    def graph(tag):
        edges = EDGES.assign(kind=np.where(EDGES.index % 2, tag, "b"))
        nodes = NODES.assign(topic=[f"b;{tag}", "b", None] * 40)
        return read_graph(edges, nodes, task="multilabel", edge_columns="auto")

    one, other = as_graphs([graph("a"), graph("c")])
    assert other.class_names == [*"abc"] and other.y[2].isnan().all()
    assert (one.y[0].tolist(), other.y[0].tolist()) == ([1, 1, 0], [0, 1, 1])
    assert torch.equal(one.edge_attr, other.edge_attr.flip(1))


def test_texts_need_like_which_keeps_new_classes_and_the_split():
    tables = [
        table(n, 3).assign(bio=[f"a text on w{row % (9 + n)} and v{row}" for row in ROWS])
        for n in (0, 1)
    ]
    first = read(tables[0].assign(topic=tables[0]["topic"].replace("sport", "art")))
    with pytest.raises(ValueError, match=r"'bio'.*like=first_graph"):
        fit([first, read(tables[1])], QUICK)
    with pytest.warns(UserWarning, match="never saw"):
        second = read_graph(EDGES, tables[1].assign(split=["train", "test"] * 60), like=first)
    assert second.class_names == ["art", "food", "law", "sport"] and second.test_mask.any()
    assert fit([first, second], QUICK).probabilities.shape == (2 * SIZE, 4)
    with pytest.raises(ValueError, match="'like' must be a graph from read_graph"):
        read_graph(EDGES, like="model.safetensors")


def test_the_ends_are_remembered():
    edges = EDGES.set_axis(["seller", "buyer"], axis=1)
    first = read_graph(edges, NODES, source_column="buyer", target_column="seller", directed=True)
    assert torch.equal(read_graph(edges, NODES, like=first).edge_index, first.edge_index)
