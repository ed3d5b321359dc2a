"""What other programs write, what their files declare, and the remedies that messages name."""

import json

import networkx as nx
import numpy as np
import openpyxl
import pandas as pd
import pytest
import scipy.io
import torch
from scipy import sparse

from pyg_dualgcn import read_graph
from tests.io.tables.samples import (
    EDGES,
    LINKS,
    NODES,
    SIZE,
    assert_sample,
    links,
    text,
    with_column,
)

pytestmark = pytest.mark.usefixtures("silent")

A, B = EDGES["source"], EDGES["target"]
NAMED_EDGES, NAMED = "n" + EDGES.astype(str), NODES.assign(id="n" + NODES["id"].astype(str))
VERTICES = '*Vertices 3\n1 a\n2 "b c" 0.1 0.2 0.5 ic Red\n3 d\n'


@pytest.fixture
def write(tmp_path):
    def write_file(name, content):
        (tmp_path / name).write_text(content, "utf-8")
        return tmp_path / name

    return write_file


@pytest.fixture
def workbook(tmp_path):
    def write_sheets(merged=(), **sheets):
        book = openpyxl.Workbook()
        for name, rows in sheets.items():
            sheet = book.create_sheet(name)
            for row in rows:
                sheet.append(row)
        for cells in merged:
            sheet.merge_cells(cells)
        book.save(tmp_path / "book.xlsx")
        return tmp_path / "book.xlsx"

    return write_sheets


def rows_of(frame):
    return [list(frame), *frame.to_numpy(object).tolist()]


def network(kind=nx.Graph):
    graph = kind()
    graph.add_nodes_from((str(n), {"size": s, "topic": t}) for n, s, t in NODES.to_numpy())
    graph.add_edges_from(EDGES.astype(str).to_numpy())
    return graph


@pytest.mark.parametrize(
    "names",
    [
        ("tx_id", "from_account", "to_account"),
        ("ref", "candidate", "playmate"),
        ("~id", "~from", "~to"),
        ("n", "buyer:START_ID", "seller:END_ID"),
    ],
)
def test_names_match_by_whole_words(names, read):
    edges = pd.DataFrame(dict(zip(names, ([f"t{n}" for n in A.index], A, B), strict=True)))
    assert_sample(read(text(edges), text(NODES)))
    assert links(read(text(edges))) == LINKS


@pytest.mark.parametrize("period", [("2020-01-01", "2021-01-01"), (1990, 2000)])
def test_names_that_the_values_contradict(period):
    edges = pd.DataFrame({"boss": A, "worker": B, "from": period[0], "to": period[1]})
    with pytest.raises(ValueError, match="source_column='boss', target_column='worker'"):
        read_graph(edges, NODES)
    assert_sample(read_graph(edges, NODES, source_column="boss", target_column="worker"))


@pytest.mark.parametrize("form", ["text", "frame", "scipy"])
def test_an_incidence_matrix(form, write):
    matrix = (np.random.default_rng(0).random((SIZE, 9)) < 0.3) * 1
    frame = pd.DataFrame(matrix, NAMED["id"].tolist())
    sources = {"text": write("m.csv", frame.to_csv()), "frame": frame}
    source = sources.get(form, sparse.csr_array(matrix))
    with pytest.raises(ValueError, match="bipartite=True"):
        read_graph(source, NAMED)
    data = read_graph(source, NAMED, bipartite=True, directed=True)
    assert set(links(data)) == {(f"n{a}", f"target:{b}") for a, b in np.argwhere(matrix)}


def test_ids_in_the_index():
    nodes = NAMED.set_index("id").rename_axis(None)
    assert_sample(read_graph(NAMED_EDGES, nodes), "n")
    assert_sample(
        read_graph(
            NAMED_EDGES, NAMED[["id", "size"]], labels=nodes[["topic"]], label_column="topic"
        ),
        "n",
    )
    assert_sample(read_graph(EDGES, NODES.drop(columns="id")[::-1]))
    assert_sample(read_graph(EDGES, NODES.set_axis(np.roll(NODES.index, 5))))
    ranked = NODES.assign(id=np.roll(NODES["id"], 5)).rename(columns={"id": "rank"})[::-1]
    with pytest.raises(ValueError, match=r"index and column 'rank'.*\n.*id_column=False"):
        read_graph(EDGES, ranked)
    assert_sample(read_graph(EDGES, ranked, id_column=False, ignore_columns="rank"))


@pytest.mark.parametrize("kind", ["graphml", "gexf"])
def test_stated_defaults(kind, tmp_path):
    graph = nx.Graph(node_default={"floors": 1, "topic": "art"}, edge_default={"weight": 0.5})
    graph.add_node("a", floors=4, topic="law")
    graph.add_edge("a", "b", weight=2.0)
    graph.add_edge("b", "c")
    getattr(nx, f"write_{kind}")(graph, tmp_path / f"g.{kind}")
    data = read_graph(tmp_path / f"g.{kind}", label_column="topic")
    assert (data.x.ravel().tolist(), data.y.tolist()) == ([4, 1, 1], [1, 0, 0])
    assert links(data)["b", "c"] == (0.5 if kind == "graphml" else 1)


def test_gexf_1_3(tmp_path):
    nx.write_gexf(network(), tmp_path / "g.gexf", version="1.3")
    assert_sample(read_graph(tmp_path / "g.gexf", label_column="topic"))


def test_a_drawing_is_no_feature():
    graph = nx.Graph([("a", "b")])
    for node, value in (("a", 1), ("b", 2)):
        graph.add_node(node, score=value, x=value, y=value)
    assert read_graph(graph, label_column=False).columns["names"] == ["score", "x", "y"]
    graph.add_nodes_from("ab", r=1, g=2, b=3, size=10)
    assert read_graph(graph).columns["names"] == ["score"]
    assert read_graph(graph, column_types={"x": "number"}).columns["names"] == ["score", "x"]


def test_nodexl_and_kumu(workbook):
    banner = [None, "Visual Properties", "Layout", None, "Do Not Edit", "Other Columns"]
    drawn = NODES.assign(Size=3, X=NODES["id"] * 2, Y=-NODES["id"], ID=NODES["id"] + 3)
    drawn = drawn.rename(columns={"id": "Vertex", "size": "mass"})
    vertices = [banner, *rows_of(drawn[["Vertex", "Size", "X", "Y", "ID", "mass", "topic"]])]
    assert_sample(read_graph(workbook(Edges=rows_of(EDGES), Vertices=vertices)))
    assert_sample(read_graph(workbook(Elements=rows_of(NODES), Connections=rows_of(EDGES))))
    book = workbook(People=rows_of(NODES), Calls=rows_of(EDGES))
    with pytest.raises(ValueError, match="'edges': 'NAME', 'nodes': 'NAME'"):
        read_graph(book)
    assert_sample(read_graph(book, sheet={"edges": "Calls", "nodes": "People"}))


def test_cells_of_a_workbook(workbook):
    edges = pd.DataFrame([["a", "b"], ["b", "c"]])
    rows = [
        ["id", "kg", "m", "y"],
        ["a", 1.713, "0,49", "p"],
        ["b", "2,5", 0.125],
        ["c", 3, 1, "q"],
    ]
    book = workbook(["D2:D3"], Sheet1=rows)
    for source, decimal in ((book, None), (book, ","), (pd.read_excel(book, 1).ffill(), None)):
        data = read_graph(edges, source, decimal=decimal)
        assert np.allclose(data.x, [[1.713, 0.49], [2.5, 0.125], [3, 1]])
        assert data.y.tolist() == [0, 0, 1]
    rows[2][1] = "=B2*2"
    with pytest.raises(ValueError, match="formulas in 'B3'"):
        read_graph(edges, workbook(Sheet1=rows))


def test_graph_databases(read):
    nodes = text(NODES.rename(columns={"id": ":ID(Person)"}).assign(**{"n:IGNORE": 1}))
    for order in (1, -1):
        names = [":START_ID(Person)", ":END_ID(Film)"], [":END_ID(Person)", ":START_ID(Film)"]
        data = read(text(EDGES.set_axis(names[order < 0], axis=1)), nodes)
        assert data.num_nodes == SIZE + B.nunique() and data.x.size(1) == 1
    neptune = NODES[["id", "topic", "size"]].set_axis(["~id", "~label", "size:Double"], axis=1)
    assert_sample(read(text(EDGES), text(neptune)))
    nodes = NODES.rename(columns={"id": "_id"}).assign(_labels=":Page").astype(str)
    apoc = pd.concat([nodes, EDGES.set_axis(["_start", "_end"], axis=1).astype(str)])
    assert_sample(read(text(apoc.assign(_type="LINKS")), label_column="topic"))


@pytest.mark.parametrize("form", ["mtx", "npz", "scipy", "numpy"])
@pytest.mark.parametrize("prefix", ["", "n"])
def test_features_as_a_matrix(form, prefix, tmp_path):
    matrix = sparse.csr_array(NODES[["size"]].to_numpy())
    scipy.io.mmwrite(tmp_path / "f.mtx", matrix)
    sparse.save_npz(tmp_path / "f.npz", matrix)
    features = {"scipy": matrix, "numpy": matrix.toarray()}.get(form, tmp_path / f"f.{form}")
    edges, nodes = (NAMED_EDGES, NAMED) if prefix else (EDGES, NODES[::-1])
    data = read_graph(edges, nodes.drop(columns="size"), features)
    data.x = data.x.to_dense()
    assert_sample(data, prefix)


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (f"{VERTICES}*Arcslist\n1 2 3\n", [("a", "b c"), ("a", "d")]),
        (
            f"% a\n{VERTICES}*Arcs\n% 1 3\n1 2\n*Edges\n2 3\n",
            [("a", "b c"), ("b c", "d"), ("d", "b c")],
        ),
        (f"{VERTICES}*Edgeslist\n3 1\n", [("a", "d"), ("d", "a")]),
        ("*Vertices 3 2\n*Matrix\n1\n0\n", [("1", "3")]),
        ('*Vertices 3\n*Arcs :1 "likes"\n1 2\n*Arcs :2\n3 2\n', [("1", "2"), ("3", "2")]),
    ],
)
def test_pajek(content, expected, write):
    data = read_graph(write("g.net", content), directed=True)
    assert list(links(data)) == expected and data.num_nodes == 3 and data.x is None


def test_pajek_vertices_of_one_name_stay_apart(write):
    path = write("g.net", VERTICES.replace("3 d", "3 a") + "*Edges\n1 2\n3 2\n")
    assert read_graph(path, ignore_columns="label").node_ids == ["1", "2", "3"]


def test_gml_as_other_programs_write_it(write):
    nodes = 'node [ id 0 topic "café" ] node [ id 1 topic "art" ]'
    path = write("g.gml", f"graph\n[\n{nodes} {'edge [ source 0 target 1 ] ' * 2} ]")
    data = read_graph(path, label_column="topic")
    assert (data.class_names, data.num_edges) == (["art", "café"], 2)


@pytest.mark.parametrize("key", ["links", "edges", "cytoscape"])
def test_json_graphs(key, write):
    content = nx.node_link_data(network(), edges=key.replace("cytoscape", "edges"))
    if key == "cytoscape":
        content = {"elements": {k: [{"data": d} for d in content[k]] for k in ("nodes", "edges")}}
    assert_sample(read_graph(write("g.json", json.dumps(content)), label_column="topic"))


def test_options_reach_a_graph_file():
    assert links(read_graph(network(), directed=True, bipartite=True)) == LINKS
    graph = network()
    nx.set_node_attributes(graph, {node: f"n{node}" for node in graph}, "name")
    data = read_graph(graph, id_column="name", label_column="topic")
    assert_sample(data, "n")
    assert_sample(read_graph(graph, like=data), "n")
    with pytest.raises(ValueError, match="same 'topic'"):
        read_graph(graph, id_column="topic")


def test_options_reach_a_file_of_labels():
    first = NODES[["topic", "id", "size"]].assign(topic=NODES["topic"][:80])
    labels = NODES[["size", "topic", "id"]][80:]
    assert_sample(read_graph(EDGES, first, labels=labels, id_column="id", label_column="topic"))
    nodes, roles = NODES[["id", "size"]], np.repeat(["train", "val", "test"], [60, 40, 20])
    labels = NODES.assign(split=roles)[["id", "split", "topic"]]
    for split_column in (None, "split"):
        data = read_graph(EDGES, nodes, labels=labels[::-1], split_column=split_column)
        assert_sample(data)
        assert data.val_mask.tolist() == (roles == "val").tolist()
    assert "val_mask" not in read_graph(EDGES, nodes, labels=labels, split_column=False)
    assert_sample(read_graph(EDGES, nodes, labels=NODES, label_column="topic"))
    with pytest.raises(ValueError, match="'topik' is not in"):
        read_graph(EDGES, nodes, labels=NODES, label_column="topik")


@pytest.mark.parametrize("name", ["shop_id", "id"])
def test_features_of_the_second_kind_of_node(name):
    edges = pd.DataFrame({"customer_id": A, "shop_id": B % 20})
    shops = pd.DataFrame({name: range(20), "area": np.arange(20) + 0.5})
    with pytest.warns(UserWarning, match="got zeros"):
        data = read_graph(edges, NODES.rename(columns={"id": "customer_id"}), shops, bipartite=True)
    area = dict(zip(data.node_ids, data.x[:, 1].tolist(), strict=True))
    assert (area["7"], area["shop_id:7"]) == (0, 7.5)


@pytest.mark.parametrize(
    "form", ["('a', 'b c')", '{a,"b c"}', "{'a', 'b c'}", 'c("a", "b c")', '["a", "b c"]']
)
def test_tags_in_any_brackets(form):
    nodes = NODES.assign(topic=[form, "('a',)", "{}", "a|b c"] * 30)
    data = read_graph(EDGES, nodes, task="multilabel")
    assert (data.class_names, data.y[:4].tolist()) == (
        ["a", "b c"],
        [[1, 1], [1, 0], [0, 0], [1, 1]],
    )


def test_tensors_as_attributes():
    graph = nx.Graph([("a", "b")])
    graph.add_node("a", x=torch.tensor([0.5, 1.0]), y=torch.tensor(1))
    graph.add_node("b", x=torch.tensor([2.0, 3.0], requires_grad=True), y=torch.tensor([0]))
    data = read_graph(graph, label_column="y", column_types="auto")
    assert (data.x.tolist(), data.class_names) == ([[0.5, 1], [2, 3]], ["0", "1"])


def test_a_misspelt_class_is_named():
    read_graph(EDGES, NODES.assign(topic=["class_a", *["class_b", "class 10"] * 59, "class 11"]))
    with pytest.raises(ValueError, match="'sprot' may be a slip for 'sport'"):
        read_graph(EDGES, NODES.assign(topic=["sprot", *NODES["topic"][1:]]))


def test_many_classes():
    nodes = NODES.assign(topic=[f"team {number % 70}" for number in range(SIZE)])
    with pytest.raises(ValueError, match="task='classification'"):
        read_graph(EDGES, nodes)
    assert len(read_graph(EDGES, nodes, task="classification").class_names) == 70


@pytest.mark.parametrize("first", [0, 1])
def test_rows_without_ids(first, write, tmp_path):
    edges = write("A.txt", text(pd.concat([EDGES + first]), header=False).replace(",", ", "))
    files = {
        "features": write("x.txt", text(NODES[["size"]], header=False)),
        "labels": write("y.txt", text(NODES[["topic"]], header=False)),
    }
    for source, others in ((edges, files), (tmp_path, {})):
        with pytest.raises(ValueError, match="id_column=False"):
            read_graph(source, **others)
    data = read_graph(edges, **files, id_column=False)
    data.node_ids = [str(int(node) - first) for node in data.node_ids]
    assert_sample(data)
    files["labels"].write_text("a\na\n\nb\nb\n")
    with pytest.raises(ValueError, match="line 4: an empty row"):
        read_graph(edges, **files, id_column=False)


@pytest.mark.parametrize("first", [0, 1])
def test_rows_that_may_count_from_0_or_from_1(first):
    edges, nodes = pd.DataFrame([[1, 2]]), pd.DataFrame({"size": [5, 6, 7], "label": [*"aba"]})
    with pytest.raises(ValueError, match=f"first_id={first}"):
        read_graph(edges, nodes, id_column=False)
    data = read_graph(edges, nodes, id_column=False, first_id=first)
    assert data.edge_index[0].tolist() == [1 - first, 2 - first]
    assert read_graph(edges, nodes, like=data).node_ids == data.node_ids


@pytest.mark.parametrize("column", [NODES["size"], NODES["topic"] + " is what this is about"])
def test_a_table_with_neither_ids_nor_edges(column):
    nodes = pd.DataFrame({"about": column, "label": NODES["id"] % 2})
    data = read_graph(None, nodes, knn=3, column_types="auto")
    assert data.node_ids == list(map(str, range(SIZE))) and data.columns["numbered"]
    assert torch.equal(read_graph(None, nodes[:9], like=data).x.to_dense(), data.x.to_dense()[:9])
    assert read_graph(None, NAMED.rename(columns={"id": "who"}), knn=3).node_ids[0] == "n0"


def test_files_from_r(write):
    def table(frame):
        return frame.to_csv(sep=" ", quoting=2, index_label=False)

    edges = write("e.txt", table(NAMED_EDGES.set_axis(map(str, EDGES.index + 1))))
    assert_sample(read_graph(edges, write("n.txt", table(NAMED.set_index("id")))), "n")
    assert_sample(read_graph(edges, write("n.txt", table(NAMED))), "n")
    labels = write("y.csv", NAMED.set_index("id")["topic"].rename("x").to_csv(index_label=""))
    assert_sample(read_graph(edges, NAMED[["id", "size"]], labels=labels, label_column="x"), "n")


def test_a_header_behind_a_comment_mark(read):
    edges = text(NAMED_EDGES.assign(code="0.P1"), sep="\t", header=False)
    assert_sample(read(f"#node1\tnode2\tcode\n{edges}", text(NAMED)), "n")
    with pytest.raises(ValueError, match="A row or a header: comments=''"):
        read(f"#bait\tprey\tcode\n{edges}", text(NAMED))
    assert_sample(read(f"#bait\tprey\tcode\n{edges}", text(NAMED), comments=""), "n")


@pytest.mark.parametrize("row", [2, 100])
def test_a_lone_quotation_mark(row, read):
    nodes = with_column("note", ["tin"] * row + ["@big box"] + ["tin"] * (SIZE - row - 1))
    nodes = text(nodes, sep="\t").replace("@", '"')
    with pytest.raises(ValueError, match="quoted=False"):
        read(text(EDGES), nodes)
    assert 'note="big box' in read(text(EDGES), nodes, quoted=False).columns["names"]


@pytest.mark.parametrize("separator", [",", "\t", " "])
@pytest.mark.parametrize(("rows", "cells"), [((2, 100), ("@tv", "27@")), ((50, 51), ("@", "@"))])
def test_two_lone_quotation_marks_swallow_no_rows(rows, cells, separator, read):
    nodes = with_column("note", "tin")
    nodes.loc[list(rows), "note"] = cells
    nodes = text(nodes, sep=separator).replace("@", '"')
    with pytest.raises(ValueError, match=rf"line {rows[0] + 2}: a quot.*\n.*quoted=False"):
        read(text(EDGES), nodes)
    assert_sample(read(text(EDGES), nodes, quoted=False, ignore_columns="note"))


def test_cells_of_several_lines_are_read(read):
    for cell, quoted in (("1 Main St, Apt 2\nLyon, Rhône, France, EU", None), ("a\nb,c,d,e", True)):
        nodes = text(with_column("note", cell))
        assert_sample(read(text(EDGES), nodes, quoted=quoted, ignore_columns="note"))
