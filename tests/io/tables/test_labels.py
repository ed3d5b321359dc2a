import numpy as np
import pandas as pd
import pytest
import torch

from pyg_dualgcn import Recipe, fit, read_graph
from tests.graphs import close


def read(cells, **options):
    edges = pd.DataFrame({"source": ["n0"], "target": ["n1"]})
    nodes = pd.DataFrame({"id": [f"n{i}" for i in range(len(cells))], "label": cells})
    return read_graph(edges, nodes, label_column="label", **options)


@pytest.mark.parametrize(
    "cells",
    [
        ["b c;a", "a", "[]", ""],
        ["b c | a", "a|", "[]", None],
        ["a, b c", "a", "[]", ""],
        ['["a", "b c"]', "['a']", "[]", ""],
        [["a", "b c"], ["a"], [], None],
    ],
)
def test_lists_of_tags(cells):
    data = read(cells, task="multilabel")
    assert data.class_names == ["a", "b c"]
    assert data.y.nan_to_num(-1).tolist() == [[1, 1], [1, 0], [0, 0], [-1, -1]]


def labels(cells, **options):
    data = read(cells, **options)
    return [[*data.class_names, None][number] for number in data.y]


def test_classes_that_may_be_lists_of_tags_are_asked_about():
    with pytest.raises(ValueError, match=r"'a;b'.*\n.*task='multilabel'"):
        read(["a", "b", "a;b"])
    assert labels(["a", "b", "a;b"], task="classification") == ["a", "b", "a;b"]


@pytest.mark.parametrize("blank", ["?", "N/A", "NULL", "nan", "#N/A", "Unlabeled"])
def test_a_marker_for_a_missing_label_is_no_class(blank, silent):
    assert labels(["a", blank, "b"]) == ["a", None, "b"]
    data = read(["a;b", blank, "b"], task="multilabel")
    assert data.y.nan_to_num(-1).tolist() == [[1, 1], [-1, -1], [0, 1]]


@pytest.mark.parametrize("blank", ["unknown", "NA", "-1", "None", "sprot"])
def test_a_class_that_may_be_none_is_asked_about(blank, silent):
    cells = [blank, *["art", "sport"] * 5]
    with pytest.raises(ValueError, match=rf"unlabelled=\['{blank}'\]\n.*unlabelled=\[''\]"):
        read(cells)
    assert labels(cells, unlabelled=[blank]) == [None, *cells[1:]]
    assert labels(cells, unlabelled=[""]) == cells


@pytest.mark.parametrize("cells", [["-1", "1"], ["none", "mild", "severe"], ["a", "A", "b"]])
def test_plain_classes_raise_no_question(cells, silent):
    assert labels(cells * 3) == cells * 3


def test_a_class_has_its_commonest_spelling(silent):
    cells = ["Art", "ART", "Art", "art.", *"yyyyyY"]
    assert labels(cells) == ["Art"] * 4 + ["y"] * 6
    assert labels(cells, unlabelled="") == cells


@pytest.mark.parametrize("mark", [".", ","])
def test_a_named_column_of_fractions_is_for_regression(mark):
    data = read([f"{i}{mark}25" for i in range(30)] + ["NA"])
    assert data.columns["task"] == "regression" and "30 nodes with amounts" in data.summary
    close(data.y[:30], torch.arange(30).double() + 0.25)
    assert data.y[30].isnan()


def test_whole_numbers_are_classes_unless_declared():
    assert read([-1, 5, 5], task="regression").y.tolist() == [-1, 5, 5]
    assert read([10, 5, 5]).y.tolist() == [1, 0, 0]


def test_a_bad_flag_is_named_with_its_row():
    nodes = pd.DataFrame({"id": ["a", "b"], "one": ["yes", "no"], "two": ["1", "maybe"]})
    with pytest.raises(ValueError, match="row 1: 'maybe' in the label column 'two'"):
        read_graph(
            pd.DataFrame([["a", "b"]]), nodes, label_column=["one", "two"], task="multilabel"
        )


def test_minus_one_among_flags_is_unknown():
    nodes = pd.DataFrame({"id": ["a", "b"], "one": [1, 0], "two": [-1, 1]})
    data = read_graph(pd.DataFrame([["a", "b"]]), nodes, label_column=["one", "two"])
    assert data.columns["task"] == "multilabel" and data.y[0, 1].isnan()


def test_a_models_tags_may_look_like_flags():
    model = fit(read(["x;y", "x", "y"], task="multilabel"), Recipe(epochs=1)).model
    assert read(["y", "y", "y"], like=model).y.tolist() == [[0, 1]] * 3


def test_one_odd_cell_changes_neither_the_task_nor_the_separator():
    edges, flags = pd.DataFrame([["0", "1"]]), [0, 1] * 15
    nodes = pd.DataFrame({"id": range(30), "one": flags, "two": None})
    assert read_graph(edges, nodes, label_column=["one", "two"]).columns["task"] == "multilabel"
    with pytest.raises(ValueError, match="row 29: '11'"):
        read_graph(edges, nodes.assign(two=[*flags[1:], 11]), label_column=["one", "two"])
    assert read(["a|b", "a|c", "R&amp;D"], task="multilabel").class_names == ["R&amp;D", *"abc"]


@pytest.mark.parametrize("seed", range(3))
def test_counts_are_amounts_and_numbered_classes_are_not(seed):
    rng = np.random.default_rng(seed)
    counts = rng.geometric(0.12, 3000) - 1
    assert read(counts).columns["task"] == "regression"
    assert read(rng.permutation(200)[counts]).y.dtype == torch.long
    assert read(np.sort(rng.integers(40, size=3000))).y.dtype == torch.long
    with pytest.raises(ValueError, match="task='regression'"):  # Or classes, sorted by size.
        read(counts % 30)
    assert len(read(counts % 30, task="classification").class_names) == 30
