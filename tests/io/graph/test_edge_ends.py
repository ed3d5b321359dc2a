"""Which columns are the ends, and which ids are one node."""

import contextlib

import networkx as nx
import numpy as np
import pandas as pd
import pytest

from pyg_dualgcn import Recipe, fit, predict, read_graph
from tests.graphs import close
from tests.io.tables.samples import EDGES, LINKS, NODES, SIZE, assert_sample, links, text

A, B = EDGES["source"], EDGES["target"]
ROWS, SMALL = np.arange(len(EDGES)), np.arange(len(EDGES)) % 5 + 1
FORMS = {
    "neo4j": {
        ":START_ID(Person)": A,
        "strength:int": SMALL,
        ":END_ID(Person)": B,
        ":TYPE": "KNOWS",
    },
    "row id": {"id": ROWS, "from_user": A, "to_user": B},
    "row id of any name": {"loan": ROWS + 1, "lender": A, "borrower": B},
    "key of any form": {"loan": [f"L{row}" for row in ROWS], "lender": A, "borrower": B},
    "relation": {"protein1": A, "interaction": "pp", "protein2": B},
    "relation of any name": {"subject": A, "verb": "likes", "object": B},
    "leading date": {"when": "2024-01-02", "caller": A, "callee": B},
    "small numbers after": {"buyer": A, "seller": B, "stars": SMALL},
    "dates named like ends": {"buyer": A, "seller": B, "start": "2020-01-01", "end": "2021-01-01"},
    "floats": {"source": A, "target": B.astype(float)},
    "numbered ends": {"txId1": A, "txId2": B},
}


@pytest.mark.parametrize("has_nodes", [True, False])
@pytest.mark.parametrize("form", FORMS)
def test_ends_are_the_columns_with_node_ids(form, has_nodes, read, silent):
    edges = text(pd.DataFrame(FORMS[form]))
    if has_nodes:
        assert_sample(read(edges, text(NODES)))
    else:
        assert links(read(edges, edge_header=True)) == LINKS


def test_without_a_header(read, silent):
    nodes = NODES.assign(id=[f"G{number}" for number in range(SIZE)])
    edges = pd.DataFrame({"a": "G" + A.astype(str), "kind": "pp", "b": "G" + B.astype(str)})
    assert_sample(read(text(edges, header=False, sep="\t"), text(nodes)), "G")
    # Weights that happen to be node ids too.
    weighted = read(text(EDGES.assign(w=ROWS % SIZE + 1), header=False), text(NODES))
    assert links(weighted).keys() == LINKS.keys() and weighted.edge_weight.max() >= SIZE


@pytest.mark.parametrize(
    "columns",
    [
        {"buyer": A, "broker": B[::-1].to_numpy(), "seller": B},
        {"user": "u" + A.astype(str), "action": "buys", "item": "i" + B.astype(str)},
    ],
)
def test_ends_that_are_not_plain_are_asked_for(columns, read):
    with pytest.raises(
        ValueError, match=r"source_column='(buyer|user)', target_column='(broker|item)'"
    ):
        read(text(pd.DataFrame(columns)), edge_header=True)


@pytest.mark.parametrize("spell", ["{:05}", "{}.0", "{:e}", "'{}"])
@pytest.mark.parametrize("first", [{}, {"when": "2024-01-02"}])
def test_ends_that_a_program_respelt(spell, first, read, silent):
    edges = pd.DataFrame(first | {"caller": A.map(spell.format), "callee": B.map(spell.format)})
    assert_sample(read(text(edges), text(NODES)))


def test_ends_in_another_case(read, silent):
    nodes, edges = NODES.assign(id="c" + NODES["id"].astype(str)), "C" + EDGES.astype(str)
    assert_sample(read(text(edges.assign(source=edges["source"].str.lower())), text(nodes)), "c")
    nodes.loc[SIZE] = ["C0", 1, "art"]
    with pytest.raises(ValueError, match="differ only in case or zeros"):
        read(text(edges), text(nodes))


def test_words_that_a_partial_table_lacks_stay_apart(read):
    with pytest.warns(UserWarning, match="3 ids .* are not in"):
        data = read("source,target\napple,pie\nApple,Inc\n", "id,label\napple,fruit\n")
    assert data.node_ids == ["apple", "pie", "Apple", "Inc"]


def test_a_graph_finds_its_respelt_node_table(silent):
    graph = nx.from_pandas_edgelist(EDGES.map("{:04}".format))
    assert_sample(read_graph(graph, NODES))


def test_ids_that_floats_rounded_are_refused():
    large = NODES.assign(id=NODES["id"] + 10**16)
    for edges, nodes in ((EDGES + 1e16, large), (EDGES + 10**16, large.astype({"id": float}))):
        with pytest.raises(ValueError, match="was rounded"):
            read_graph(edges, nodes)
    assert read_graph(EDGES + 10**16, large).num_nodes == SIZE


@pytest.mark.parametrize("blank", ["NULL", "unknown", "#N/A"])
def test_a_missing_end_is_no_node(blank, read):
    edges = f"{text(EDGES)}3,{blank}\n"
    with pytest.raises(ValueError, match=f"Delete the edges of '{blank}' or.*give it a row"):
        read(edges, text(NODES))
    assert read(edges, f'{text(NODES)}"{blank}",1,art\n').num_nodes == SIZE + 1


def test_another_column_does_not_stand_in_for_a_missing_target():
    with pytest.raises(ValueError, match="may hold the edges' ends"):
        read_graph(pd.DataFrame({"source": A, "weight": 0.5, "kind": "card"}), NODES)


def test_ids_that_only_look_like_floats_stay_apart(read):
    assert read("1,1.0\n1.0,2.0\n", "id,y\n1,a\n1.0,b\n2.0,a\n").num_edges == 4
    assert read("source,target\n1,1.0\n1.0,1.1\n", "id,y\n1,a\n1.0,b\n1.1,a\n").num_edges == 4


@pytest.mark.parametrize("order", [1, -1])
def test_two_kinds_of_node(order, read):
    edges = text(pd.DataFrame({"customer_id": A, "shop_id": B}).iloc[:, ::order])
    nodes = text(NODES.rename(columns={"id": "customer_id"}))
    with pytest.raises(ValueError, match="bipartite=True"):
        read(edges, nodes)
    assert_sample(read(edges, nodes, bipartite=False))
    data = read(edges, nodes, bipartite=True)
    expected = {(str(a), f"shop_id:{b}") for a, b in zip(A, B, strict=True)}
    assert links(data).keys() == expected | {pair[::-1] for pair in expected}
    result = fit(data, Recipe(epochs=2, hops=None))
    close(predict(result, read(edges, nodes, like=result.model)), result.probabilities)


@pytest.mark.parametrize(
    ("columns", "is_doubted"),
    [
        ({"user": A, "film": B % 40}, True),
        ({"order_id": A, "order_item_id": B}, True),
        ({"user_id": A, "other_user_id": B % 40}, False),
        ({"follower_id": A, "followee_id": B}, False),
        ({"sender_id": A, "receiver_id": B}, False),
        ({"customer_id": A, "shop_id": B + SIZE}, False),
        ({"boss_id": "u" + A.astype(str), "worker_id": "u" + B.astype(str)}, False),
        ({"boss_id": A * 1000, "worker_id": B * 1000}, False),
    ],
)
def test_only_ids_that_may_meet_by_chance_are_asked_about(columns, is_doubted, silent):
    with pytest.raises(ValueError, match="bipartite") if is_doubted else contextlib.nullcontext():
        assert read_graph(pd.DataFrame(columns)).num_nodes == len({*np.ravel([*columns.values()])})


def test_ids_that_start_again_in_each_graph(read):
    edges = "graph_id,src_id,dst_id\n0,0,1\n1,0,1\n1,1,2\n"
    nodes = "graph_id,node_id,size,label\n0,0,1,a\n0,1,2,b\n1,0,3,a\n1,1,4,b\n1,2,5,a\n"
    with pytest.raises(ValueError, match="graph_column='graph_id'"):
        read(edges, nodes)
    with pytest.raises(ValueError, match=r"graph_column='graph_id'\n.*edge_columns='graph_id'"):
        read(edges, edge_columns="auto")
    assert read(edges, graph_column="graph_id").num_nodes == 5
    assert read(edges, edge_columns="graph_id").num_nodes == 3
    assert read(edges.replace("0,0,1", "0,3,4")).num_nodes == 5
    data = read(edges, nodes, graph_column="graph_id", directed=True)
    assert list(links(data)) == [("0:0", "0:1"), ("1:0", "1:1"), ("1:1", "1:2")]
    assert data.x.ravel().tolist() == [1, 2, 3, 4, 5]


def test_features_describe_their_nodes_when_the_graph_column_is_first(read):
    edges, nodes = "graph,source,target\n0,0,1\n", "graph,id,label\n0,0,a\n0,1,b\n"
    features = "graph,id,size,age\n0,1,1.5,4\n0,0,0.5,3\n"
    data = read(edges, nodes, features, graph_column="graph")
    assert data.node_texts == ["size=0.5, age=3", "size=1.5, age=4"]


def test_nearest_neighbours_stand_in_for_edges():
    nodes = pd.DataFrame({"id": [*"abcdef"], "at": [0, 1, 3, 50, 52, 53], "y": [*"pppqqq"]})
    nodes["side"] = nodes["y"]
    nodes = nodes[["id", "at", "side", "y"]]
    with pytest.raises(ValueError, match="knn=10"):
        read_graph(None, nodes)
    pairs = links(read_graph(None, nodes, knn=2))
    assert len(pairs) == 12 and all((a in "abc") == (b in "abc") for a, b in pairs)
    with pytest.raises(ValueError, match="there are 6"):
        read_graph(None, nodes, knn=6)
