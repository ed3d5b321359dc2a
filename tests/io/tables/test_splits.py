"""A table's own split, which column is the label, and what would flatter a score."""

import numpy as np
import pandas as pd
import pytest

from pyg_dualgcn import read_graph
from tests.io.tables.samples import EDGES, NODES, SIZE, assert_sample, text, with_column

ROLES = np.arange(SIZE) % 4  # The last is none.


def roles(data):
    masks = [data.get(f"{name}_mask") for name in ("train", "val", "test")]
    return [
        next((n for n, m in enumerate(masks) if m is not None and m[i]), 3) for i in range(SIZE)
    ]


@pytest.mark.parametrize("name", ["split", "part"])
@pytest.mark.parametrize(
    "words",
    [
        ["train", "val", "test", ""],
        ["Training", "Validation", "Testing", "NA"],
        ["TRAIN", "dev", "test", ""],
    ],
)
def test_a_column_of_roles(words, name, read, silent):
    cells = np.array(words)[ROLES]
    for nodes in (with_column(name, cells), NODES.assign(**{name: cells})):
        data = read(text(EDGES), text(nodes))
        assert_sample(data)
        assert roles(data) == ROLES.tolist()
    data = read_graph(EDGES, nodes, split_column=False)
    assert_sample(data)
    assert "train_mask" not in data


@pytest.mark.parametrize("kind", [bool, int])
@pytest.mark.parametrize(
    "names",
    [["train_mask", "val_mask", "test_mask"], ["is_train", "is_valid", "is_test"], [*"abc"]],
)
def test_columns_of_masks(names, kind, silent):
    nodes = NODES.assign(**{name: (role == ROLES).astype(kind) for role, name in enumerate(names)})
    data = read_graph(EDGES, nodes, split_column=names if "a" in names else None)
    assert_sample(data)
    assert roles(data) == ROLES.tolist()


def test_a_train_that_is_no_split(silent):
    nodes = with_column("travel", np.array(["train", "bus", "car", "bus"])[ROLES])
    assert read_graph(EDGES, nodes).x.size(1) == 4
    assert read_graph(EDGES, with_column("test", ROLES % 2)).x.size(1) == 2


def test_bad_splits_are_named():
    with pytest.raises(ValueError, match="row 3: 'tset'"):
        read_graph(EDGES, with_column("split", np.array(["train", "val", "test", "tset"])[ROLES]))
    with pytest.raises(ValueError, match="row 1: the node is in more than one"):
        read_graph(EDGES, NODES.assign(train_mask=ROLES < 2, test_mask=ROLES > 0))
    with pytest.raises(ValueError, match="three different dates"):
        read_graph(EDGES, with_column("day", "2024-01-01"), split_column="day")


@pytest.mark.parametrize("form", ["%d/%m/%Y", "%Y%m%d"])
def test_a_split_by_date(form, silent):
    days = pd.Timestamp("2023-12-01") + pd.to_timedelta(np.arange(SIZE) * 7 % 20 * 9, "D")
    data = read_graph(EDGES, with_column("joined", days.strftime(form)), split_column="joined")
    assert_sample(data)
    assert np.array(roles(data))[days.argsort()].tolist() == [0] * 72 + [1] * 24 + [2] * 24


def test_a_label_is_found_by_its_name():
    nodes = NODES.rename(columns={"topic": "Label"})[["id", "Label", "size"]]
    with pytest.warns(UserWarning, match="'Label'.*by its name"):
        assert_sample(read_graph(EDGES, nodes))
    assert read_graph(EDGES, with_column("y", np.linspace(0, 1, SIZE))).columns["label"] == "topic"


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ([f"n{i}" for i in range(SIZE)], "120 different values"),
        ([str(1000 + 37 * i) for i in range(SIZE)], "task='regression'"),
        ([str(1000 + 37 * i) if i < 40 else "" for i in range(SIZE)], "task='regression'"),
        ([f"{i},5" for i in range(SIZE)], "task='regression'"),
    ],
)
def test_labels_that_are_no_classes(cells, message, read):
    with pytest.raises(ValueError, match=message):
        read(text(EDGES), text(NODES.assign(topic=cells), sep=";"))


def test_one_label_for_each_of_many_classes(silent):
    nodes = NODES.assign(topic=[str(i) if i < 42 else "" for i in range(SIZE)])
    assert len(read_graph(EDGES.assign(source=0), nodes).class_names) == 42


def test_a_marker_for_no_label():
    nodes = NODES.assign(topic=np.array(["1", "2", "unknown", "Unknown"])[ROLES])
    with pytest.raises(ValueError, match=r"unlabelled=\['Unknown'\]"):
        read_graph(EDGES, nodes)
    data = read_graph(EDGES, nodes, unlabelled="unknown")
    assert data.class_names == ["1", "2"] and data.y[:4].tolist() == [0, 1, -1, -1]


@pytest.mark.parametrize("task", ["classification", "regression"])
def test_a_column_that_restates_the_label(task):
    y = np.arange(SIZE) % 3 if task == "classification" else np.linspace(1, 9, SIZE)
    nodes = NODES.assign(topic=y, copy=np.exp(-y), noise=ROLES)
    options = {"label_column": "topic", "task": task}
    with pytest.raises(ValueError, match="read off 'copy', which"):
        read_graph(EDGES, nodes, **options)
    assert "copy" in read_graph(EDGES, nodes, known_in_advance="copy", **options).columns["names"]
    assert "copy" not in read_graph(EDGES, nodes, ignore_columns="copy", **options).columns["names"]


def test_a_horizon_leaves_gaps_in_a_split_by_date(silent):
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(SIZE), "D")
    nodes = with_column("day", days.strftime("%y%m%d"))
    options = {"split_column": "day", "time_formats": {"day": "%y%m%d"}, "horizon": "1w"}
    expected = [0] * 60 + [3] * 6 + [1] * 24 + [3] * 6 + [2] * 24
    assert roles(read_graph(EDGES, nodes, **options)) == expected
    with pytest.raises(ValueError, match="horizon= needs dates"):
        read_graph(EDGES, NODES, horizon="1w")


def test_a_split_beside_the_features_is_not_passed_over():
    features = NODES[["id", "size"]].assign(a=0.5, split=np.array(["train", "test"])[ROLES % 2])
    with pytest.raises(ValueError, match=r"(?s)would not be used.*split_column=False"):
        read_graph(EDGES, NODES[["id", "topic"]], features)
    assert "train_mask" not in read_graph(
        EDGES, NODES[["id", "topic"]], features, split_column=False
    )


def test_entities_follow_the_ids_and_not_the_rows():
    shuffled = read_graph(EDGES, NODES.sample(frac=1, random_state=0))
    assert shuffled.entity.tolist() == list(map(int, shuffled.node_ids))
    data = read_graph(EDGES, with_column("patient_id", np.arange(SIZE) % 30))
    assert data.entity.tolist() == [row % 30 for row in range(SIZE)] and "patient" in data.summary


def test_labels_in_files_of_their_own(tmp_path, silent):
    nodes = NODES.assign(topic=NODES["topic"].where(NODES["id"] < 6))
    (tmp_path / "more.csv").write_text("id;topic;why\n9;film;x\n0;law;x\n1;;x\n")
    later = pd.DataFrame({"id": [9, 10], "label": ["art", "art"]})
    data = read_graph(EDGES, nodes, labels=[tmp_path / "more.csv", later])
    names = [*data.class_names, ""]
    expected = ["law", "law", "sport", "art", "law", "sport", "", "", "", "art", "art", ""]
    assert [names[label] for label in data.y[:12]] == expected and data.x.size(1) == 1
    for others in (None, NODES[["id", "size"]]):
        data = read_graph(EDGES, others, labels=tmp_path / "more.csv")
        assert data.y[data.node_ids.index("9")] == 0 and data.class_names == ["film", "law"]
    with pytest.raises(ValueError, match="row 1: the id '777' is not a node"):
        read_graph(EDGES, nodes, labels=later.assign(id=[9, 777]))
