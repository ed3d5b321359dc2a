import gzip
import warnings

import pandas as pd
import pytest
import torch

from pyg_dualgcn import Recipe, fit, predict, read_graph
from pyg_dualgcn._backend import extras
from tests.graphs import close
from tests.io.tables.samples import links

EDGES = "source,target,weight\n007,7,0.5\n7,NA,2\nNA,Zoë,1.25\nZoë,007,1\n"
NODES = "id,size,colour,topic\nNA,1.5,red,b\n007,-2,blue,a\nZoë,1000,red,\n7,0.25,red,a\n"


def assert_clean(data):
    assert (data.node_ids, data.class_names) == (["NA", "007", "Zoë", "7"], ["a", "b"])
    assert data.y.tolist() == [1, 0, -1, 0]
    assert data.x.tolist() == [[1.5, 0, 1], [-2, 1, 0], [1000, 0, 1], [0.25, 0, 1]]
    one_way = {("007", "7"): 0.5, ("7", "NA"): 2, ("NA", "Zoë"): 1.25, ("Zoë", "007"): 1}
    assert links(data) == one_way | {pair[::-1]: weight for pair, weight in one_way.items()}


def each_line(change):
    return lambda text: "".join(
        change(number, line) + "\n" for number, line in enumerate(text.splitlines())
    )


FORMS = {
    "clean": str,
    "tabs": lambda text: text.replace(",", "\t"),
    "pipes": lambda text: text.replace(",", "|"),
    "decimal commas": lambda text: (
        text.replace(",", ";").replace(".", ",").replace("1000", "1.000")
    ),
    "thousands": lambda text: text.replace("1000", '"1,000"'),
    "padded": lambda text: text.replace(",", " , "),
    "byte-order mark and CRLF": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "CR": lambda text: text.replace("\n", "\r"),
    "empty rows": lambda text: "\n" + text.replace("\n", "\n,,\n\n"),
    "empty columns": each_line(lambda _, line: f",{line},,"),
    "title": lambda text: "My graph\n\n" + text,
    "padded title": lambda text: "My graph,,\nExported by,me,\n" + text,
    "separator line": lambda text: "sep=,\n" + text,
    "comments": lambda text: '# a, "b\n' + text.replace("\n7,", "\n% note\n7,"),
    "upper case": each_line(lambda number, line: line if number else line.upper()),
    "no header": lambda text: text.split("\n", 1)[1],
    "quoted": each_line(lambda _, line: '"' + line.replace(",", '","') + '"'),
    "repeated header": lambda text: text + text.splitlines()[0],
    "row numbers": each_line(lambda number, line: f"{number or ''},{line}"),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("form", FORMS)
def test_files_as_people_save_them(form, read):
    assert_clean(read(FORMS[form](EDGES), FORMS[form](NODES)))


def test_gzip_parquet_and_frames(tmp_path, read):
    (tmp_path / "e.csv.gz").write_bytes(gzip.compress(EDGES.encode()))
    nodes = pd.DataFrame(
        {
            "id": ["NA", "007", "Zoë", "7"],
            "size": [1.5, -2, 1000, 0.25],
            "colour": ["red", "blue", "red", "red"],
            "topic": ["b", "a", None, "a"],
        }
    )
    nodes.to_parquet(tmp_path / "n.parquet")
    for table in (nodes, nodes.set_index("id"), tmp_path / "n.parquet"):
        assert_clean(read_graph(tmp_path / "e.csv.gz", table))
    assert_clean(read(EDGES.encode("cp1252"), NODES.encode("cp1252"), encoding="cp1252"))


def test_integers_that_pandas_turned_into_floats():
    data = read_graph(
        pd.DataFrame([[1, 2], [2, 10]]), pd.DataFrame({"id": [1, 2, 10], "y": [10, None, 9]})
    )
    assert (data.node_ids, data.class_names, data.y.tolist()) == (
        ["1", "2", "10"],
        ["9", "10"],
        [1, -1, 0],
    )


@pytest.mark.parametrize(
    "text",
    [
        "1  2 0.5\n 2\t3  2 \n",
        "% 2 3\n1 2 0,5\n2 3 2,0\n",
        "from to weight\n1 2 0,5\n2 3 2,0\n",
        "a b weight\n1 2 .5\n2 3 2e0\n",
    ],
)
def test_blanks_as_separators(text, read):
    assert links(read(text, directed=True)) == {("1", "2"): 0.5, ("2", "3"): 2}


def test_repeated_and_mirrored_edges(read):
    assert links(read("1,2\n2,1\n1,2\n")) == {("1", "2"): 1, ("2", "1"): 1}
    assert links(read("1,2,1\n2,1,3\n1,2,4\n")) == {("1", "2"): 5, ("2", "1"): 5}
    assert links(read("to,from\na,b\n", directed=True)) == {("b", "a"): 1}
    assert links(read("1,2,-5\n", directed=True, weight_column=False)) == {("1", "2"): 1}


@pytest.mark.parametrize("header", ["", "source,target\n"])
def test_ids_that_look_like_headings(header, read):
    data = read(header + "a,start\nstart,end\nend,name\n", "a,x\nname,x\nstart,y\nend,y\n")
    assert (data.node_ids, data.num_edges) == (["a", "name", "start", "end"], 6)


def test_accents_match_however_they_are_encoded(read):
    assert_clean(read(EDGES.replace("ë", "e\u0308"), NODES))


@pytest.mark.parametrize("total", ["Total,999.75,,", "Sum:,,,4", ",999.75,,", "Yhteensä,999.75,,"])
def test_a_row_of_totals_is_left_out(total, read, silent):
    assert_clean(read(f"{EDGES}Total,,4.75\n", f"{NODES}{total}\n"))
    assert_clean(read(EDGES, NODES.replace("topic\n", f"topic\n{total}\n")))


def test_a_node_may_be_called_total(read):
    assert read(EDGES, NODES + "Total,5,red,a\n").node_ids[-1] == "Total"
    assert read(EDGES + "7,Total,1\n", NODES + "Total,999.75,,\n").x[-1, 0] == 999.75


@pytest.mark.parametrize("cell", ["#DIV/0!", "#VALUE!", "inf", "-Infinity", "\\N"])
def test_a_failed_formula_is_a_missing_number(cell, read):
    with pytest.warns(UserWarning, match="1 missing numbers"):
        data = read(EDGES, NODES.replace("1000", cell).replace("0.25", "3.5"))
    assert data.x[:, 0].tolist() == [1.5, -2, 1, 3.5]


@pytest.mark.parametrize(
    "text",
    [
        "id,source_id,target_id\n0,1,2\n1,2,3\n",
        "Target ID,Source ID\n2,1\n3,2\n",
        "edge,node_1,node_2\n0,1,2\n1,2,3\n",
        ",from,to\n0,1,2\n1,2,3\n",
    ],
)
def test_ends_are_found_by_name(text, read):
    assert links(read(text, directed=True)) == {("1", "2"): 1, ("2", "3"): 1}


def test_ends_can_be_named(read):
    data = read("n,seller,buyer\n0,1,2\n", directed=True, source_column="buyer", target_column=1)
    assert links(data) == {("2", "1"): 1}


@pytest.mark.parametrize(
    ("nodes", "options", "labels"),
    [
        (",paper,topic\n0,2,a\n1,0,b\n2,1,b\n", {}, {"2": "a", "0": "b", "1": "b"}),
        (",topic\n0,a\n1,b\n2,b\n", {"label_column": "topic"}, {"0": "a", "1": "b", "2": "b"}),
        (
            ",id,y,z\n0,2,a,u\n1,0,b,u\n2,1,b,v\n",
            {"label_column": 2},
            {"2": "a", "0": "b", "1": "b"},
        ),
        ("gene,2019,2020,class\n0,1,2,a\n1,3,1,b\n2,1,1,b\n", {}, {"0": "a", "1": "b", "2": "b"}),
        ("Source,Survey\nid,topic\n0,a\n1,b\n2,b\n", {}, {"0": "a", "1": "b", "2": "b"}),
        ("Zed Smith,\n0,a\n1,b\n2,b\n", {}, {"Zed Smith": "", "0": "a", "1": "b", "2": "b"}),
        ("person\nzed\nyan\n0\n1\n2\n", {}, dict.fromkeys(["zed", "yan", *"012"], "")),
    ],
)
def test_labels_stay_with_their_nodes(nodes, options, labels, read):
    data = read("0,1\n1,2\n", nodes, **options)
    names = [*data.class_names, ""]
    assert dict(zip(data.node_ids, (names[label] for label in data.y), strict=True)) == labels


def test_a_header_that_was_read_as_a_node_is_pointed_out(read):
    nodes = "person,topic\nann,a\nbob,b\n"
    with pytest.raises(ValueError, match=r"line 2: 'person'.*\n.*node_header=True"):
        read("ann,bob\n", f"Exported by,me\n{nodes}", edge_header=False)
    assert read("ann,bob\n", f"Exported by,me\n{nodes}", node_header=True).num_nodes == 3
    assert read("ann,bob\n", nodes).num_nodes == 2


def test_no_edge_is_taken_for_a_header(read):
    assert read("node1,node2\nnode2,node3\nnode3,node1\n").num_edges == 6


def test_hashtags_can_be_ids(read):
    text = "source,target\n#a,#b\n#b,c\n"
    with pytest.raises(ValueError, match=r"(?s)line 2.*comments=''"):
        read(text)
    assert read(text, comments="").node_ids == ["#a", "#b", "c"]


def test_a_text_that_begins_like_a_comment_is_not_lost(read):
    nodes = "text,label\none of two,a\n# of rows in two,b\ntwo of one,b\n"
    with pytest.raises(ValueError, match=r"line 3.* may be a comment"):
        read(None, nodes, knn=1, column_types="auto")
    assert read(None, nodes, knn=1, column_types="auto", comments="").num_nodes == 3


def test_named_columns_and_summary(read):
    nodes = 'Topic,bio,Key,age\na,"x\n# y",1,30\nb,z,2,40\na,w,3,\n'
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        data = read("1,2\n2,3\n3,9\n", nodes, id_column="key", label_column="TOPIC")
    messages = " ".join(str(warning.message) for warning in caught)
    assert all(part in messages for part in ("1 missing numbers", "'bio'", "1 ids"))
    assert (data.x.ravel().tolist(), data.y.tolist()) == ([30, 40, 35, 0], [0, 1, 0, -1])
    assert data.summary == (
        "4 nodes, 3 undirected edges, 1 features, 3 labels of 2 classes from column 'Topic'; "
        "left out 'bio'"
    )


def test_sparse_features_stay_sparse(read):
    data = read("1,2\n", "id,f,y\n2,5,a\n1,6,b\n", "node,word,count\n1,cat,2\n2,ant,3\n2,ant,3\n")
    assert data.x.is_sparse
    assert data.x.to_dense().tolist() == [[5, 3, 0], [6, 0, 2]]


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        ((EDGES, NODES + "7,9,red,a\n"), r"nodes.csv, line 6: the id '7' is also on line 5"),
        ((EDGES, NODES + ",9,red,a\n"), "line 6: the id .* is empty"),
        ((EDGES, NODES + "x,12 kg,red,a\n"), "line 6: column 'size' holds numbers, but '12 kg'"),
        ((EDGES, NODES + "x,1e99,red,a\n"), "line 6.*finite"),
        ((EDGES, NODES + "x,1,5,red,a\n"), "line 6: the row has 5 cells"),
        ((EDGES, NODES + "x,red,a\n"), "line 6: the row has 3 cells"),
        ((EDGES, NODES + 'x,1,"red,a\ny,1,red,a\n'), "line 6: a quotation mark"),
        ((EDGES, NODES.replace("colour", "size")), "two columns named 'size'"),
        ((EDGES, NODES.encode("utf-16")), "not utf-8 text.*encoding="),
        ((EDGES, "id,y\n9,a\n8,b\n"), "Only 0% of the edges' ids"),
        ((EDGES + "7,\n",), "line 6"),
        ((EDGES + "7,NA,-1\n",), "line 6: the weight -1 is negative"),
        ((EDGES + "7,NA,\n",), "line 6: the weight '' is not a number"),
        (("1;2;1,500\n",), "decimal=','"),
        (("ann,bob\ncy,dee\n",), "edge_header=True"),
        (("1;2;1.500\n",), "decimal=','"),
        (("1,2\n", None, "id\n1\n"), "node, feature and value"),
        (("1\n2\n",), "one column"),
        (("# nothing\n",), "has no rows"),
        (("1,2\n", None, "1,a,1\n1,a,2\n"), "features.csv, line 2.*second value"),
        (("1,2\n", None, "1,a,1\n5,a,2\n"), "line 2: the node '5'"),
    ],
)
def test_faults_are_named(tables, message, read):
    with pytest.raises(ValueError, match=message):
        read(*tables)


def test_new_tables_are_matched_by_name(read):
    result = fit(read(EDGES, NODES), Recipe(epochs=5))
    shuffled = "COLOUR,extra,id,size\nred,1,7,0.25\nred,2,Zoë,1000\nblue,3,007,-2\nred,4,NA,1.5\n"
    close(
        predict(result.model, read(EDGES, shuffled, like=result.model)),
        result.probabilities[[3, 2, 1, 0]],
    )
    with pytest.raises(ValueError, match="like=model"):
        predict(result.model, read(EDGES, NODES.replace("blue", "teal")))
    with pytest.raises(ValueError, match="lacks the model's feature columns 'size'"):
        read(EDGES, shuffled.replace("size", "mass"), like=result.model)


def test_a_model_without_features_knows_its_own_nodes_only(read):
    result = fit(read("1,2\n2,3\n", "1,a\n2,a\n3,b\n"), Recipe(epochs=5))
    close(
        predict(result.model, read("3,2\n2,1\n", like=result.model)), result.probabilities.flip(0)
    )
    with pytest.raises(ValueError, match="cannot score the 1 new ones"):
        read("3,2\n2,4\n", like=result.model)


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setattr(extras, "find_spec", lambda name: None)
    with pytest.raises(ImportError, match=r'pip install ".\[tables\]"'):
        read_graph("edges.csv")


@pytest.mark.parametrize(
    ("folder", "files", "options", "expected"),
    [
        (
            "linqs_cora",
            ["cora.cites", "cora.content.gz"],
            {},
            "2,708 nodes, 5,278 undirected edges, 1,433 features, 2,708 labels of 7",
        ),
        (
            "lastfm_asia",
            ["edges.csv", "target.csv"],
            {},
            "7,624 nodes, 27,806 undirected edges, one-hot features, 7,624 labels of 18",
        ),
        (
            "twitch_engb",
            ["ENGB_edges.csv", "ENGB_target.csv", "features.csv"],
            {"id_column": "new_id", "label_column": "mature"},
            "7,126 nodes, 35,324 undirected edges, 2,549 features, 7,126 labels of 2",
        ),
        (
            "snap_email_eu_core",
            ["email-Eu-core.txt", "email-Eu-core-department-labels.txt"],
            {"directed": True},
            "1,005 nodes, 25,571 directed edges, one-hot features, 1,005 labels of 42",
        ),
        (
            "snap_wiki_vote",
            ["wiki-Vote.txt"],
            {"directed": True},
            "7,115 nodes, 103,689 directed edges",
        ),
        (
            "konect_foodweb_baydry",
            ["foodweb-baydry.konect"],
            {"directed": True},
            "128 nodes, 2,137 directed edges weighted",
        ),
    ],
)
def test_public_files(folder, files, options, expected, needs_data):
    data = read_graph(*(needs_data("files", folder, file) for file in files), **options)
    assert data.summary.startswith(expected)
    assert data.edge_index.dtype == torch.long


def test_the_column_that_has_the_ids_is_suggested(needs_data):
    folder = needs_data("files", "twitch_engb")
    with pytest.raises(ValueError, match="id_column='new_id'"):
        read_graph(folder / "ENGB_edges.csv", folder / "ENGB_target.csv", label_column="mature")


def test_each_node_is_described_as_its_file_has_it(read):
    data = read(EDGES, NODES.replace("1000,red", "1000,"))
    assert data.node_texts[1:3] == ["size=-2, colour=blue", "size=1000"]
    assert data.sources == ["edges.csv", "nodes.csv"]
    assert read("1,2\n", None, "id,word\n1,cat\n1,ant\n").node_texts == ["cat, ant", ""]
    assert read("1,2\n", None, "id,a,b\n2,0.5,1\n1,2.5,\n").node_texts == ["a=2.5", "a=0.5, b=1"]


def test_a_trailing_minus_and_full_width_digits(read):
    assert_clean(read(EDGES, NODES.replace("-2", "2-").replace("0.25", "０．２５")))


def test_a_column_named_id_may_stand_anywhere(read):
    nodes = "size,id,y\n0.5,a,p\n1.5,b,q\n"
    assert read("source,target\na,b\n", nodes).node_ids == ["a", "b"]
    assert read(None, nodes, knn=1).node_ids == ["a", "b"]
