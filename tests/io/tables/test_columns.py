"""What each type of column becomes, now and with a saved model."""

from types import MappingProxyType

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.feature_extraction.text import TfidfVectorizer

from pyg_dualgcn import Recipe, fit, load, predict, read_graph, save
from tests.graphs import close
from tests.io.tables.samples import EDGES, NODES, SIZE, text, with_column

ROWS = range(SIZE)
DAYS = pd.date_range("2021-12-25", periods=SIZE, freq="5D")
WORDS = [
    "graph",
    "paint",
    "court",
    "goal",
    "tree",
    "light",
    "river",
    "stone",
    "cloud",
    "wheel",
    "horse",
]
SENTENCES = [f"{WORDS[i % 3]}, {WORDS[i % 11]} {WORDS[i % 7]} {WORDS[i // 11]}." for i in ROWS]
VECTORS = np.random.default_rng(0).normal(size=(SIZE, 4)).round(3)
COLUMNS = {
    "text": SENTENCES,
    "city": [f"c{i % 55}" for i in ROWS],
    "zip": [str(10115 + 7000 * (i % 4)) for i in ROWS],
    "tags": ["|".join(WORDS[i % 4 : i % 4 + i % 5]) for i in ROWS],
    "date": DAYS.strftime("%d/%m/%Y"),
    "vector": [str(row) for row in VECTORS.tolist()],
    "share": [f"{i % 7}%" for i in ROWS],
}


def encoded(cells, name="column", column_types="auto", **options):
    data = read_graph(EDGES, with_column(name, cells), column_types=column_types, **options)
    return data.x.to_dense()[:, 1:].numpy(), data.columns["names"][1:]


def test_text_is_tf_idf_and_stays_sparse(silent):
    texts = [f"not {sentence} " * 6 for sentence in SENTENCES]
    data = read_graph(EDGES, with_column("bio", texts), column_types="auto")
    reference = TfidfVectorizer(sublinear_tf=True).fit(set(texts))
    assert data.x.is_sparse and "'bio' as text of 12 words" in data.summary
    assert data.columns["names"][1:] == [f"bio: {w}" for w in reference.get_feature_names_out()]
    assert np.allclose(data.x.to_dense()[:, 1:], reference.transform(texts).toarray(), atol=1e-6)
    assert data.node_texts == [each.strip() for each in texts]


def test_the_default_leaves_text_out_and_names_the_option():
    with pytest.warns(UserWarning, match=r"'bio'.*column_types='auto'"):
        assert read_graph(EDGES, with_column("bio", SENTENCES)).x.size(1) == 1


@pytest.mark.parametrize(
    ("sentence", "word"),
    [
        ("图神经网络很有用", "网络"),
        ("グラフの学習について", "学習"),
        ("การเรียนรู้ของเครื่อง", "กา"),
        ("हिन्दी भाषा में लेख", "हिन्दी"),
        ("Обучение НА Графах", "графах"),
        ("تعلم الآلة على الرسوم", "الآلة"),
    ],
)
def test_text_in_any_script(sentence, word, silent):
    assert f"column: {word}" in encoded([f"{sentence} x{i}" for i in ROWS])[1]


def test_names_are_no_text():
    with pytest.warns(UserWarning, match=r"left out.*'column'"):
        assert encoded([f"{WORDS[i % 11]} {WORDS[i // 11]}" for i in ROWS])[1] == []


@pytest.mark.parametrize(
    "spell",
    [
        list,
        np.array,
        lambda row: str(list(row)),
        lambda row: str(np.array(row)),
        lambda row: ", ".join(map(str, row)),
        lambda row: " ".join(map(str, row)),
    ],
)
def test_vectors(spell, silent, tmp_path):
    cells = [spell(row) for row in VECTORS.tolist()]
    with_column("column", cells).to_parquet(tmp_path / "n.parquet")
    values, names = encoded(cells)
    assert np.allclose(values, VECTORS) and names == [f"column[{i}]" for i in range(4)]
    stored = read_graph(EDGES, tmp_path / "n.parquet", column_types="auto")
    assert np.allclose(stored.x[:, 1:], VECTORS)


def test_a_long_vector_is_whole_or_refused():
    vectors = list(np.random.default_rng(0).random((SIZE, 1100), np.float32))
    assert np.array_equal(encoded(vectors)[0], vectors)
    with pytest.raises(ValueError, match=r"row 0.*cut short"):
        encoded(list(map(str, vectors)), column_types={"column": "vector"})
    with pytest.raises(ValueError, match=r"row 119.*2 numbers, and not 4"):
        encoded([*COLUMNS["vector"][:-1], "[1, 2]"], column_types={"column": "vector"})


@pytest.mark.parametrize(
    ("name", "cells", "declared"),
    [
        ("city", COLUMNS["city"], False),
        ("zip", COLUMNS["zip"], False),
        ("area", [f"0{100 + i % 4}" for i in ROWS], False),
        ("rooms", [["1", "2", "3", "4+"][i % 4] for i in ROWS], False),
        ("kind", pd.Categorical([i % 4 for i in ROWS]), False),
        ("floor", [i % 4 for i in ROWS], True),
    ],
)
def test_categories(name, cells, declared, silent):
    values, names = encoded(cells, name, {name: "category"} if declared else "auto")
    assert (values.sum(1) == 1).all()
    assert [names[at] for at in values.argmax(1)] == [f"{name}={cell}" for cell in cells]


@pytest.mark.parametrize("spell", ["|".join, "; ".join, ",".join, str, list])
def test_tags(spell, silent):
    lists = [WORDS[i % 4 : i % 4 + i % 5] for i in ROWS]
    values, names = encoded([spell(each) for each in lists])
    assert [{names[at] for at in row.nonzero()[0]} for row in values] == [
        {f"column={tag}" for tag in each} for each in lists
    ]


@pytest.mark.parametrize(
    "form",
    [
        *("%Y-%m-%d", "%Y/%m/%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%m/%d/%y", "%d-%b-%y"),
        *("%d %B %Y", "%b %d, %Y", "%A, %B %d, %Y", "%Y-%m-%dT00:00:00Z", "%d/%m/%Y 00:00"),
        *("%Y-%m-%d 02:00:00+02:00", "%m/%d/%Y 12:00 AM", "%a %b %d 00:00:00 +0000 %Y", None),
    ],
)
def test_dates_in_the_usual_spellings(form, silent):
    values, names = encoded(DAYS if form is None else DAYS.strftime(form))
    assert names == [f"column ({part})" for part in ("day", "month", "weekday")]
    days = (DAYS - pd.Timestamp(0)).days
    assert np.array_equal(values, np.column_stack([days, DAYS.month, DAYS.weekday]))


def test_dates_are_never_guessed():
    cells = [f"{1 + i % 12}/{1 + i % 5}/2024" for i in ROWS]
    with pytest.raises(ValueError, match="day_first=True"):
        encoded(cells)
    assert encoded(cells, day_first=True)[0][:, 1].max() == 5
    assert encoded(cells, day_first=False)[0][:, 1].max() == 12
    with pytest.raises(ValueError, match=r"row 119: '1/30/2024'.*not a date"):
        encoded([*cells[2:], "30/1/2024", "1/30/2024"], column_types={"column": "date"})


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["63%", "-2.5 %", "0"], [0.63, -0.025, 0]),
        (["$1,200.50", "($300)", "-$5"], [1200.5, -300, -5]),
        (["$1,200", "$15", "7"], [1200, 15, 7]),
        (["1.200,50 €", "3,5 €", "7 €"], [1200.5, 3.5, 7]),
        (["USD 5", "USD 1,000.5", "USD 2"], [5, 1000.5, 2]),
        (["$5", "$6", "€7"], "row 2: '€7' is not in the unit"),
        (["5%", "6%", "7"], "row 2: '7' is not in the unit"),
    ],
)
def test_percentages_and_money(cells, expected, read):
    nodes = pd.DataFrame({"id": [*"abc"], "amount": cells, "y": [*"ppq"]})
    if isinstance(expected, str):
        with pytest.raises(ValueError, match=expected):
            read_graph(pd.DataFrame([[*"ab"]]), nodes)
    else:
        assert read("a,b\n", text(nodes)).x.ravel().tolist() == pytest.approx(expected)


def test_a_saved_model_encodes_new_tables_as_it_did_the_old(tmp_path):
    nodes = NODES.assign(**COLUMNS)
    data = read_graph(EDGES, nodes, label_column="topic", column_types="auto")
    kinds = ["number", "text", "category", "category", "tags", "date", "vector", "number"]
    assert [column["type"] for column in data.columns["features"]] == kinds
    assert len(data.columns["names"]) == data.x.size(1)
    result = fit(data, Recipe(epochs=3, hops=None))
    save(result, tmp_path)
    model = load(tmp_path)
    shuffled = read_graph(EDGES, nodes.iloc[::-1, ::-1], like=model)
    close(predict(model, shuffled), result.probabilities.flip(0))

    unseen = {
        "text": "wholly other words",
        "city": "c999",
        "tags": "new|newer",
        "date": "01/02/2024",
    }
    with pytest.raises(ValueError, match=r"(?s)0% of the cells of city.*of tags.*allow_drift=True"):
        read_graph(EDGES, nodes.assign(**unseen), like=model)
    with pytest.warns(UserWarning) as caught:
        new = read_graph(EDGES, nodes.assign(**unseen), like=model, allow_drift=True)
    assert all(f"'{name}'" in str(w.message) for name, w in zip(unseen, caught, strict=False))
    row = dict(zip(new.columns["names"], new.x.to_dense()[0].tolist(), strict=True))
    assert row["date (month)"] == 2
    whole = {name: value for name, value in row.items() if "…" not in name}
    assert not any(value for name, value in whole.items() if name[:4] in ("text", "city", "tags"))
    other = nodes.assign(text=[each.replace("tree", "bush") for each in SENTENCES])
    with pytest.raises(ValueError, match="like=model"):
        predict(model, read_graph(EDGES, other, label_column="topic", column_types="auto"))


@pytest.mark.parametrize(
    ("types", "message"),
    [
        ("all", "'auto', or a dict"),
        ({"size": "word"}, "must be one of"),
        ({"mass": "text"}, "not in"),
    ],
)
def test_bad_types_are_refused(types, message):
    with pytest.raises(ValueError, match=message):
        read_graph(EDGES, NODES, column_types=types)


def test_the_order_of_rows_changes_no_feature():
    nodes = NODES.assign(**COLUMNS)
    one, other = (
        read_graph(EDGES, nodes[::step], label_column="topic", column_types="auto")
        for step in (1, -1)
    )
    assert torch.equal(one.x.to_dense(), other.x.to_dense().flip(0))


@pytest.mark.parametrize("slip", ["lyon", "Lyon.", "\uff2cyon"])
def test_categories_that_are_spelt_alike_are_one(slip, silent):
    cities = [slip, *(["Lyon", "Paris"][i % 2] for i in ROWS[1:])]
    data = read_graph(EDGES, with_column("city", cities))
    assert data.columns["names"][1:] == ["city=Lyon", "city=Paris"] and data.x[0, 1] == 1
    del data.columns["features"][1]["any_spelling"]  # As earlier releases stored it.
    with pytest.warns(UserWarning, match="never saw"):
        assert read_graph(EDGES, with_column("city", cities), like=data).x[0, 1] == 0


@pytest.mark.parametrize(
    ("cells", "seconds"),
    [
        (["4 days 22:02:44", "0 days 00:00:01", "1 day, 0:00:00"], [424_964, 1, 86_400]),
        (["1:23.5", "75:00", "1:00:00"], [83.5, 4500, 3600]),
        (["PT1H", "P1DT30S", "2h 5min"], [3600, 86_430, 7500]),
        (list(pd.to_timedelta([1, -1, 0.5], "h")), [3600, -3600, 1800]),
    ],
)
@pytest.mark.parametrize("column_types", ["auto", {"column": "number"}])
def test_durations(cells, seconds, column_types, silent):
    assert encoded(np.repeat(cells, 40), column_types=column_types)[0][::40, 0].tolist() == seconds


@pytest.mark.parametrize("form", ["%d/%m/%y", "%d-%b-%y", "%d %B %y", "%d-%b-%y 00:00"])
def test_two_digit_years_have_one_century(form):
    days = pd.date_range("1969-01-20", periods=SIZE, freq="300D")
    assert encoded(days.strftime(form))[0][:, 0].tolist() == (days - pd.Timestamp(0)).days.tolist()


def test_numbers_beside_many_codes_are_categories(silent):
    assert len(encoded([["R", "D", *"123456"][i % 8] for i in ROWS])[1]) == 8
    assert len(encoded([f"{85100 + i % 60}{'A' * (i % 5 == 0)}" for i in ROWS])[1]) == 60
    with pytest.raises(ValueError, match="'0kg' is not a plain"):
        encoded([f"{i % 60}{'kg' * (i % 5 == 0)}" for i in ROWS])


def test_codes_are_never_numbers(silent):
    assert encoded(["41001.0", "52002.0", "41001", "", "63003.0"] * 24, "ZipCode")[1] == [
        f"ZipCode={code}" for code in (41001, 52002, 63003)
    ]
    for name in ("zipped_kb", "zip_size", "paid"):
        assert encoded([i % 4 * 100 for i in ROWS], name)[1] == [name]
    codes = [f"{10_000 + 7 * i}{'-2210' * (i == 5)}" for i in ROWS]
    with pytest.warns(UserWarning, match=r"column_types=\{'zip': 'category'\}"):
        assert encoded(codes, "zip")[1] == []
    assert len(encoded(codes, "zip", {"zip": "category"})[1]) == SIZE


@pytest.mark.parametrize(
    ("spell", "unit"),
    [(int, 1), (lambda n: f"[{n}, 0.5]", 1), (lambda n: pd.Timestamp(n, unit="s"), 86_400)],
)
def test_small_differences_of_large_numbers_survive(spell, unit):
    seconds = np.arange(SIZE) % 41
    values = encoded([spell(1_700_000_000 + int(each)) for each in seconds])[0][:, 0]
    assert np.allclose(unit * (values - values[0]), seconds, atol=1e-3)


def test_short_texts_also_get_parts_of_words():
    x, names = encoded([f"I never got card {i}" for i in ROWS])[:2]
    row = dict(zip(names, x[0].tolist(), strict=True))
    assert row["column: never"] == pytest.approx(row["column: card"] / 2)  # A stop word.
    assert row["column: …ard…"] and "column: …ar…" not in row
    runs, words = ([v for k, v in row.items() if ("…" in k) == is_run] for is_run in (True, False))
    assert np.linalg.norm(runs) == pytest.approx(np.linalg.norm(words))


@pytest.mark.parametrize("mapping", [dict, MappingProxyType])
def test_a_misspelt_column_is_refused_in_any_mapping(mapping):
    with pytest.raises(ValueError, match="column_types='szie' is not in"):
        read_graph(EDGES, NODES, column_types=mapping({"szie": "category"}))
