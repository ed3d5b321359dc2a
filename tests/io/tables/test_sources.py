"""Inputs other than delimited text, and the limits on all."""

import gzip
import json

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import scipy.io
from scipy import sparse

from pyg_dualgcn import read_graph
from pyg_dualgcn.io.tables.formats import delimited as parser
from tests.io.tables.samples import EDGES, LINKS, NODES, SIZE, assert_sample, links, text

pytestmark = pytest.mark.usefixtures("silent")

MATRIX = (
    sparse.coo_array((np.ones(len(EDGES)), EDGES.to_numpy().T), (SIZE, SIZE)).toarray() > 0
) * 1
ONE_WAY = {(str(a), str(b)): 1 for a, b in EDGES.to_numpy()}


def network():
    graph = nx.DiGraph()
    for number, size, topic in NODES.itertuples(index=False):
        graph.add_node(str(number), size=size, topic=topic)
    graph.add_edges_from(ONE_WAY)
    return graph


@pytest.mark.parametrize("name", ["graphml", "gexf", "gml", "graphml.gz", None])
def test_a_graph_carries_its_attributes(name, tmp_path):
    source = network()
    if name is not None:
        source = tmp_path / f"graph.{name}"
        getattr(nx, f"write_{name.removesuffix('.gz')}")(network(), source)
    assert_sample(read_graph(source, label_column="topic"))
    assert links(read_graph(source, directed=True)) == ONE_WAY


@pytest.mark.parametrize("name", ["pajek", "edgelist", "adjlist"])
def test_text_formats_of_networkx(name, tmp_path):
    graph, path = nx.DiGraph(), tmp_path / f"graph.{name}"
    graph.add_weighted_edges_from([("a", "b", 7), ("b", "c", 0.5)])
    graph.add_edge("c", "a")
    getattr(nx, f"write_{name}")(graph, path)
    weights = [1, 1, 1] if name == "adjlist" else [7, 0.5, 1]
    data = read_graph(path, directed=True)
    assert links(data) == dict(zip(graph.edges, weights, strict=True)) and data.x is None


def test_a_sif_line_may_have_any_number_of_targets(tmp_path):
    (tmp_path / "g.sif").write_text("a pp b c\nd\nb pd c\n")
    data = read_graph(tmp_path / "g.sif", directed=True)
    assert list(links(data)) == [("a", "b"), ("a", "c"), ("b", "c")] and data.num_nodes == 4


@pytest.mark.parametrize("first", [0, 1, "names"])
@pytest.mark.parametrize("form", ["scipy", "numpy", "mtx", "npz", "bare text", "counted frame"])
def test_a_matrix_takes_its_ids_from_the_nodes(form, first, tmp_path):
    source = tmp_path / f"matrix.{form}"
    if form == "mtx":
        scipy.io.mmwrite(source, sparse.coo_array(MATRIX))
    elif form == "npz":
        sparse.save_npz(source, sparse.csr_array(MATRIX))
    elif form == "bare text":
        np.savetxt(source, MATRIX, "%d")
    else:
        source = {"scipy": sparse.csc_matrix, "numpy": np.array}.get(form, pd.DataFrame)(MATRIX)
    ids = [f"n{n}" if first == "names" else str(n + first) for n in range(SIZE)]
    nodes = NODES.assign(id=ids)[:: 1 if first == "names" else -1]
    expected = {(ids[int(a)], ids[int(b)]): 1 for a, b in ONE_WAY}
    assert links(read_graph(source, nodes, directed=True)) == expected


@pytest.mark.parametrize("form", ["frame", "pandas", "R", "no side", "blanks"])
def test_an_adjacency_table(form, read):
    names = [f"n{number}" for number in range(SIZE)]
    frame = pd.DataFrame(MATRIX, names, names)
    files = {
        "pandas": frame.iloc[:, ::-1].to_csv(),
        "R": frame.to_csv(index_label=False),
        "no side": text(frame),
        "blanks": frame.where(frame > 0).to_csv(index_label="who"),
    }
    data = read(files[form], directed=True) if form in files else read_graph(frame, directed=True)
    assert links(data) == {(f"n{a}", f"n{b}"): 1 for a, b in ONE_WAY}


def test_workbooks(tmp_path):
    with pd.ExcelWriter(tmp_path / "both.xlsx") as book:
        NODES.to_excel(book, sheet_name="Nodes", index=False, startrow=2, startcol=1)
        EDGES.to_excel(book, sheet_name="Edges", index=False)
    assert_sample(read_graph(tmp_path / "both.xlsx"))
    with pd.ExcelWriter(tmp_path / "two.xlsx") as book:
        for name in ("2023", "2024"):
            NODES.assign(id=NODES["id"] + 2024 - int(name)).to_excel(book, sheet_name=name)
    with pytest.raises(ValueError, match=r"'2023', '2024'.*sheet="):
        read_graph(EDGES, tmp_path / "two.xlsx")
    assert_sample(read_graph(EDGES, tmp_path / "two.xlsx", sheet={"nodes": "2024"}))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("g.dot", "digraph {}", "Graphviz"),
        ("g.txt", "digraph G {\n a -> b\n}", "Graphviz"),
        ("g.txt", '[{"source": 1, "target": 2}]', "JSON"),
        ("g.txt", '<?xml version="1.0"?>', "XML"),
        ("g.pkl", "", "pickle"),
        ("g.xls", "", "other than .xlsx"),
        ("g.csv.zip", "", "archive"),
        *((f"g.{each}", "nothing", "cannot be read") for each in ("xlsx", "gml", "gexf", "npz")),
        ("g.parquet", "nothing", "cannot be read as Parquet"),
        ("g.mtx", "%%MatrixMarket matrix coordinate real general\n2 3 1\n1 3 1\n", "square"),
        ("g.mtx", "%%MatrixMarket matrix coordinate real general\n2 2 2\n1 2 1\n", "Matrix Market"),
    ],
)
def test_other_formats_are_refused_by_name(name, content, message, tmp_path):
    (tmp_path / name).write_text(content)
    with pytest.raises(ValueError, match=message):
        read_graph(tmp_path / name)


@pytest.mark.parametrize("header", [True, False])
@pytest.mark.parametrize("width", [2, 3, 7])
def test_a_wide_table_of_features(width, header, read):
    values = np.random.default_rng(0).normal(size=(SIZE, width)).round(3)
    wide = pd.DataFrame(values).add_prefix("f").rename_axis("id").reset_index()[::-1]
    data = read(text(EDGES), text(NODES), text(wide, header=header))
    assert np.allclose(data.x.numpy(), np.column_stack([NODES["size"], values]))


def test_features_that_float32_would_erase_are_refused():
    stamps = 1.7e9 + np.arange(SIZE)[:, None] % 20
    rows = pd.DataFrame({"id": range(SIZE), "feature": "0", "value": stamps[:, 0]})
    for features in (stamps, sparse.csr_matrix(stamps), pd.concat([rows, rows[:1]])):
        with pytest.raises(ValueError, match="features '0' vary too little"):
            read_graph(EDGES, NODES, features)
    for features in (stamps - stamps.mean(), (stamps - 1.7e9) * 1e9):
        assert len(read_graph(EDGES, NODES, features).x[:, 1].unique()) == 20


def test_features_find_their_nodes_in_any_spelling(read):
    for features in ("id,a,b\n01,0.5,1\n02,1.5,0\n", "01,a,0.5\n01,b,1\n02,a,1.5\n"):
        assert read("1,2\n", None, features).x.to_dense().tolist() == [[0.5, 1], [1.5, 0]]


def test_a_split_among_the_features_is_not_dropped_in_silence(read):
    split = np.resize(["train", "val", "test"], SIZE)
    wide = pd.DataFrame({"id": range(SIZE), "f": 0.5, "g": np.arange(SIZE) / 7, "split": split})
    with pytest.raises(ValueError, match=r"The split in 'split' of .* would not be used"):
        read(text(EDGES), text(NODES), text(wide))


@pytest.mark.parametrize(
    ("lists", "expected"),
    [
        ({"b": [7, 3], "a": [3]}, [[1, 0], [1, 1]]),
        ({"b": [7, 3], "a": [3, 9]}, [[1, 0, 1], [1, 1, 0]]),
        ({"b": [0.5, 3], "a": [3, 9]}, [[3, 9], [0.5, 3]]),
        ({"b": [0, 0, 1], "a": [1, 1, 0]}, [[1, 1, 0], [0, 0, 1]]),
        ({"b": ["x"], "a": []}, [[0], [1]]),
    ],
)
def test_features_as_a_json_object(lists, expected, tmp_path):
    (tmp_path / "f.json").write_text(json.dumps(lists))
    data = read_graph(pd.DataFrame([["a", "b"]]), None, tmp_path / "f.json")
    assert data.x.to_dense().tolist() == expected


def test_each_table_has_its_own_encoding(read):
    edges, nodes = "source,target\né,b\n".encode("utf-16"), "id,y\né,ü\nb,a\n".encode("cp1252")
    data = read(edges, nodes, encoding={"edges": "utf-16", "nodes": "cp1252"})
    assert (data.node_ids, data.class_names) == (["é", "b"], ["a", "ü"])


def test_both_parsers_agree_on_random_files(read, monkeypatch):
    """Also on the line of a fault."""
    random, by_arrow, taken = np.random.default_rng(0), parser._by_arrow, []
    oddities = [
        "",
        "# note",
        '"a\nb"{0}c',
        '"a""{0}"{0} c',
        ' "a"{0}b',
        'a"b{0}c',
        '"a"b{0}c',
        '"a{0}b',
    ]
    oddities += ["a", "a{0}", "{0}", "a{0}b{0}c", "  a {0} b\t", "é{0}ü"]

    def outcome(content, parse):
        monkeypatch.setattr(parser, "_by_arrow", parse)
        try:
            return links(read(content))
        except ValueError as error:
            return str(error)

    def spy(*arguments):
        taken.append(by_arrow(*arguments))
        return taken[-1]

    for _ in range(120):
        separator = random.choice([*",;\t "])
        lines = text(EDGES[:40], sep=separator).splitlines()
        for oddity in random.choice(oddities, 2):
            lines.insert(random.integers(14, 40), oddity.format(separator))
        content = "\n".join(lines) + random.choice(["", "\n"])
        assert outcome(content, spy) == outcome(content, lambda *_: None), content
    assert 20 < sum(each is not None for each in taken) < 100


@pytest.mark.parametrize("row", [0, 100])
def test_long_cells_are_read(row, read):
    nodes = NODES.assign(topic=NODES["topic"].where(NODES["id"] != row, "a, " * 100_000))
    assert len(read(text(EDGES), text(nodes)).class_names[0]) == 299_999
    with pytest.raises(ValueError, match=r"1,000 characters.*max_cell_length"):
        read(text(EDGES), text(nodes), max_cell_length=1000)


def test_limits_are_named(tmp_path, read):
    (tmp_path / "e.csv.gz").write_bytes(gzip.compress(b"1,2\n" * 2**18) * 40)
    pd.DataFrame(np.zeros((10**6, 2), int), columns=[*"ab"]).to_parquet(tmp_path / "e.parquet")
    pd.concat([EDGES] * 5).to_excel(tmp_path / "e.xlsx")
    (tmp_path / "e.mtx").write_text(
        "%%MatrixMarket matrix coordinate real general\n99999 99999 0\n"
    )
    for path in tmp_path.iterdir():
        assert path.stat().st_size < 10**5
        with pytest.raises(ValueError, match=r"100,000 bytes.*max_bytes"):
            read_graph(path, max_bytes=10**5)
    with pytest.raises(ValueError, match=r"2 columns.*max_columns"):
        read(text(EDGES), text(NODES), max_columns=2)
    assert links(read(text(EDGES), max_columns=2)) == LINKS
