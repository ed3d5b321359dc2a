"""The pages, in a real browser."""

import os
import shutil
from pathlib import Path

import pandas as pd
import pytest

from examples.shop import make_shop
from pyg_dualgcn import read_graph
from pyg_dualgcn.tools.evaluation import run
from pyg_dualgcn.tools.labelling import audit
from pyg_dualgcn.tools.report import page as pages
from tests.cli.running import rows, succeeds
from tests.graphs import planted

NASTY = ["<script>", "</script><img src=x onerror=alert(1)>", '"><svg onload=alert(1)>', "<!--"]
TABLES = "--edges edges.csv --nodes nodes.csv"
pytestmark = pytest.mark.filterwarnings("ignore:Columns left out", "ignore:148 ids")
FILLER = "and so on " * 60
LONG = "a class whose name goes on and on, " * 4 + "W" * 60


@pytest.fixture(scope="module")
def browser():
    if (program := shutil.which("chromium")) is None:
        (pytest.fail if os.environ.get("REQUIRE_BROWSER") else pytest.skip)("no chromium on PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as driver:
        yield driver.chromium.launch(
            executable_path=program, args=["--disable-gpu", "--disable-quic"]
        )


@pytest.fixture
def visit(browser):
    """Fails the test if a page asks for anything, has an error or opens a dialog."""
    page, faults = browser.new_page(), []
    page.on(
        "request", lambda request: request.is_navigation_request() or faults.append(request.url)
    )
    for event in ("pageerror", "dialog", "console"):
        page.on(event, lambda fault: faults.append(fault))

    def opened(name):
        page.goto(Path(name).absolute().as_uri())
        return page

    yield opened
    page.close()
    assert not faults


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """With a run and a page of each kind. Four nodes have no label, and n40 has the wrong one."""
    data, ids = planted(150, classes=2), pd.Series([*NASTY, *(f"n{i}" for i in range(4, 150))])
    texts = [f"{NASTY[i % 4]} about w{i % 2} and v{i % 9} {FILLER}no{i}." for i in range(150)]
    topics = [NASTY[(node + (node == 40)) % 2] if node > 3 else "" for node in range(150)]
    ends = zip(("from", "to"), data.edge_index.numpy(), strict=True)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder := tmp_path_factory.mktemp("pages"))
        patch.setattr(audit, "_ROUNDS", 1)
        nodes = pd.DataFrame({"id": ids, NASTY[2]: texts, "topic": topics})
        nodes.to_csv("nodes.csv", index=False)
        edges = pd.DataFrame({name: ids[end].to_numpy() for name, end in ends})
        edges.to_csv("edges.csv", index=False)
        Path("printed.txt").write_text(succeeds(f"train {TABLES} --epochs 20 --out run"), "utf-8")
        succeeds(f"suggest {TABLES} --budget 4 --page suggest.html")
        succeeds(f"audit {TABLES} --page audit.html")
        question = "--model run --node '<script>' --node n9"
        succeeds(f"explain {TABLES} {question} --page explain.html --out why.csv")
    return folder


@pytest.fixture(autouse=True)
def in_the_folder(folder, monkeypatch):
    monkeypatch.chdir(folder)


def column(page, name):
    return page.locator(f'#rows td[data-name="{name}"]').all_inner_texts()


def downloaded(page):
    with page.expect_download() as download:
        page.press("#download", "Enter")
    download.value.save_as("download.csv")
    return "download.csv"


def labels_of(data):
    pairs = zip(data.node_ids, data.y.tolist(), strict=True)
    return {name: data.class_names[label] for name, label in pairs if label >= 0}


def test_the_report_says_what_was_printed_and_text_stays_text(visit):
    page, printed = visit("run/report.html"), Path("printed.txt").read_text("utf-8").splitlines()
    scores = next(line for line in printed if line.startswith("DualGCN")).split()
    assert page.locator("#scores tr").nth(1).inner_text().replace("%", "").split() == scores
    assert page.inner_text(".verdict") in printed and page.title() == "Predictions of 'topic'"
    assert all(name in page.inner_text("h1 + p") for name in ("edges.csv", "nodes.csv", "Made on"))
    assert page.locator("img").count() == 1 and page.evaluate("document.images[0].naturalWidth") > 0
    for wanted in [*NASTY, "n14"]:
        page.fill("#search", wanted)
        assert column(page, "id")[0] == wanted
    page.fill("#search", "UNLABELLED w1")
    assert column(page, "id") == NASTY[1::2]
    page.fill("#search", "no77.")  # The end of a long text.
    page.press("#rows summary", "Enter")
    assert column(page, "id") == ["n77"] and column(page, "text")[0].endswith("no77.")


def test_the_least_sure_nodes_of_a_class_are_found_by_keyboard(visit):
    page = visit("run/report.html")
    page.press("select[name=prediction]", "ArrowDown")
    chosen = page.input_value("select[name=prediction]")
    page.press("th button:text('confidence')", "Enter")
    table = [row for row in rows(Path("run/predictions.csv")) if row["prediction"] == chosen]
    expected = [row["id"] for row in sorted(table, key=lambda row: float(row["confidence"]))]
    assert column(page, "id") == expected[:50]
    page.press("#next", "Enter")
    assert column(page, "id") == expected[50:]
    assert page.inner_text("#found") == f"Showing 51–{len(table)} of {len(table)}"
    page.press("th button:text('confidence')", "Enter")
    assert column(page, "confidence")[0] == f"{max(float(r['confidence']) for r in table):.1%}"


def test_a_large_page_keeps_the_least_sure_rows_and_the_shorter_texts(monkeypatch):
    monkeypatch.setattr(run, "_MOST_ROWS", 2)
    monkeypatch.setattr(pages, "_MOST_CHARACTERS", 100)
    shown, extent = run._rows({"id": "abcd", "confidence": [0.9, 0.6, 0.8, 0.5]})
    assert shown == [1, 3] and extent.startswith("2 of the 4 nodes, the least sure")
    short, long = pages.fitting_texts(["a" * 20, "b" * 200])
    assert short == "a" * 20 and 50 < long.count("b") <= 80 and "cut" in long


def test_labels_are_entered_kept_and_read_back(visit):
    page = visit("suggest.html")
    first, second = page.locator(".card").nth(0), page.locator(".card").nth(1)
    names = page.locator(".card h2").all_inner_texts()
    assert first.locator("p.text").inner_text().endswith(f"{FILLER}no{NASTY.index(names[0])}.")
    neighbor = first.locator("li").first
    number = int(neighbor.locator("b").inner_text()[1:])
    neighbor.locator("summary").press("Enter")
    assert neighbor.locator(".text").inner_text().endswith(f"no{number}.")
    assert neighbor.locator(".label").inner_text() == NASTY[(number + (number == 40)) % 2]

    first.locator("select").press("ArrowDown")
    page.fill("#name", '=new, "é"')
    page.press("#name", "Enter")
    second.locator("select").press("End")
    page.reload()
    assert page.inner_text("#progress") == "2 of 4 labelled"
    entered = {names[0]: first.locator("select").input_value(), names[1]: '=new, "é"'}
    before = labels_of(read_graph("edges.csv", "nodes.csv"))
    after = labels_of(read_graph("edges.csv", "nodes.csv", labels=downloaded(page)))
    assert after == before | entered and "'=new" in Path("download.csv").read_text("utf-8")
    assert visit("audit.html").inner_text("#progress") == "0 of 146 changed"


def test_a_correction_is_accepted(visit):
    page = visit("audit.html")
    assert "All 146 labels are ranked" in page.inner_text(".verdict")
    assert page.locator(".card h2").first.inner_text() == "n40"
    page.locator(".card button").first.press("Enter")
    page.reload()
    assert page.locator(".card select").first.input_value() == NASTY[0]
    data = read_graph("edges.csv", "nodes.csv", labels=downloaded(page))
    assert labels_of(data) == {f"n{i}": NASTY[i % 2] for i in range(4, 150)}
    assert len(rows(Path("download.csv"))) == 146
    page.locator(".card button").first.press("Enter")
    assert page.inner_text("#progress") == "0 of 146 changed"


@pytest.mark.parametrize(
    ("cells", "options", "expected"),
    [
        ({"tags": ["a|b", "b"]}, {"task": "multilabel"}, [[1, 0], [0, 0]]),
        ({"a": [1, 0], "b": [0, 1]}, {"task": "multilabel"}, [[1, 0], [0, 0]]),
        ({"a": [1.5, 2], "b": [3, 4.5]}, {"task": "regression"}, [[-2.5, 7], [-2.5, 7]]),
    ],
)
def test_other_kinds_of_label_are_entered(cells, options, expected, visit):
    table = pd.DataFrame({"id": ["n4", "n5"], "size": [1, 2], **cells})
    table.to_csv("few.csv", index=False)
    flags = " ".join([*(f"--label-column {name}" for name in cells), "--task", options["task"]])
    succeeds(f"suggest --edges edges.csv --nodes few.csv {flags} --page kinds.html --overwrite")
    page = visit("kinds.html")
    for number, card in enumerate(page.locator(".card").all()[:2]):
        if options["task"] == "regression":
            for field, value in zip(card.locator("input").all(), ("-2.5", "7"), strict=True):
                field.fill(value)
        else:
            card.locator("input").nth(0).press("Space")
            if number:
                card.get_by_label("none of these").press("Space")
    options = options | {"label_column": list(cells), "labels": downloaded(page)}
    data = read_graph("edges.csv", "few.csv", **options)
    nodes = [data.node_ids.index(name) for name in page.locator(".card h2").all_inner_texts()[:2]]
    assert data.y[nodes].tolist() == expected and len(rows(Path("download.csv"))) == 2


def test_an_explanation_gives_each_node_its_own_label_and_sign(visit):
    page, labels = visit("explain.html"), labels_of(read_graph("edges.csv", "nodes.csv"))
    page.fill("#search", "no9.")
    table = [row for row in rows(Path("why.csv")) if (row["id"], row["kind"]) == ("n9", "nodes")]
    edges = {(row["from"], row["to"]) for row in rows(Path("edges.csv"))}
    items = page.locator("h3:text-is('Nodes') + ul li").all()
    for item, row in list(zip(items, table, strict=True))[1:]:
        name = item.locator("b").inner_text()
        assert name == row["name"]
        assert "".join(item.locator(".label").all_inner_texts()) == labels.get(name, "")
        assert item.locator(".against").count() == (float(row["value"]) < 0)
        assert ("not linked directly" in item.inner_text()) == (("n9", name) not in edges)
    page.emulate_media(media="print", color_scheme="dark")
    style = "bar => [getComputedStyle(bar).borderTopWidth, getComputedStyle(document.body).color]"
    width, ink = page.locator(".bar").first.evaluate(style)
    assert float(width[:-2]) > 5 and ink == "rgb(28, 35, 48)"


@pytest.mark.parametrize("name", ["run/report.html", "suggest.html", "audit.html", "explain.html"])
def test_a_page_fits_a_phone_and_has_a_dark_theme(name, visit):
    page = visit(name)
    page.set_viewport_size({"width": 390, "height": 800})
    page.emulate_media(color_scheme="dark")
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(20, 23, 29)"
    assert page.locator("img[onerror], svg[onload]").count() == 0


def chosen(page):
    names = page.locator(".card h2").all_inner_texts()
    values = page.locator(".card select").evaluate_all("all => all.map((each) => each.value)")
    return dict(zip(names, values, strict=True))


def test_back_and_a_reload_show_each_node_its_own_label(visit):
    page, labels = visit("audit.html"), labels_of(read_graph("edges.csv", "nodes.csv"))
    page.click("#next")
    node, label = next(iter(chosen(page).items()))
    labels[node] = NASTY[label == NASTY[0]]
    page.locator(".card select").first.select_option(labels[node])
    for come_back in (page.go_back, page.reload):
        if come_back == page.go_back:
            visit("explain.html")
        come_back()
        assert page.inner_text("#found") == "Showing 21–40 of 146"
        assert chosen(page).items() <= labels.items() and node in chosen(page)
    assert labels_of(read_graph("edges.csv", "nodes.csv", labels=downloaded(page))) == labels


def test_back_and_a_reload_apply_the_filters_that_they_show(visit):
    page = visit("run/report.html")
    page.select_option("select[name=split]", "train")
    page.fill("#search", "w1")
    page.click("th button:text('confidence')")
    expected = column(page, "id")
    visit("explain.html")
    for come_back in (page.go_back, page.reload):
        come_back()
        assert column(page, "id") == expected and set(column(page, "split")) == {"train"}
        assert page.input_value("select[name=split]") + page.input_value("#search") == "trainw1"


def test_each_round_has_its_own_file_and_a_mistyped_class_can_be_removed(visit):
    names = []
    for line in ("", "--labels download.csv"):
        succeeds(f"suggest {TABLES} {line} --budget 2 --page round.html --overwrite")
        page = visit("round.html")
        page.set_viewport_size({"width": 390, "height": 800})
        page.fill("#name", LONG)
        page.press("#name", "Enter")
        for card, label in enumerate([NASTY[0], LONG]):
            page.locator(".card select").nth(card).select_option(label)
        assert page.evaluate("document.documentElement.scrollWidth") == 390
        page.click("#added button")
        page.reload()
        assert [*chosen(page).values()] == [NASTY[0], ""] and LONG not in page.inner_text("main")
        with page.expect_download() as download:
            page.click("#download")
        download.value.save_as("download.csv")
        names.append(download.value.suggested_filename)
        assert f"--labels {names[-1]}" in page.inner_text("main")
    assert names[0] != names[1]


@pytest.mark.parametrize("flag", ["--label-column False", "--label-column price"])
def test_the_first_amounts_are_entered(flag, visit):
    table = pd.DataFrame({"id": ["n4", "n5"], "size": [1, 2], "price": ""})
    table.to_csv("few.csv", index=False)
    tables = f"--edges edges.csv --nodes few.csv {flag} --task regression"
    succeeds(f"suggest {tables} --budget 4 --page amounts.html --overwrite")
    page = visit("amounts.html")
    for field, typed in zip(
        page.locator(".card input").all(), ["0,5", "1,234", "7", "-1e3"], strict=True
    ):
        field.press_sequentially(typed)
    page.locator(".card input").nth(2).clear()
    assert '"1,234" is not kept' in page.locator(".card").nth(1).inner_text()
    assert [[*row.values()][-1] for row in rows(Path(downloaded(page)))] == ["0.5", "-1000"]


def test_an_audited_amount_that_is_cleared_is_not_downloaded(visit, monkeypatch):
    monkeypatch.setattr(audit, "_ROUNDS", 1)
    monkeypatch.setattr(audit, "_FOLDS", 2)
    table = pd.DataFrame({"id": [f"n{i}" for i in range(4, 24)], "size": range(20)})
    table.assign(price=table["size"] * 7 % 20 + 0.5).to_csv("prices.csv", index=False)
    succeeds("audit --nodes prices.csv --knn 2 --task regression --page prices.html")
    page = visit("prices.html")
    page.locator(".card input").first.clear()
    page.reload()
    assert "left out of the download" in page.locator(".card").first.inner_text()
    kept = {row["id"] for row in rows(Path(downloaded(page)))}
    assert kept == {*table["id"]} - {page.locator(".card h2").first.inner_text()}


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    """Given by its absolute path, with a link that is warned of."""
    folder, tables = tmp_path_factory.mktemp("linked"), make_shop(400)
    tables["customers"]["name"] = [f"Kim{number}x" for number in range(400, 0, -1)]
    tables["orders"].loc[:3, "product_id"] = 999
    tables["churn"].loc[:9, "churned"] = None
    (folder / "shop").mkdir()
    for name, table in tables.items():
        table.to_csv(folder / "shop" / f"{name}.csv", index=False)
    times = "--time-column churn.date --time-column orders.date"
    flags = f"--tables {folder / 'shop'} --label-column churn.churned {times}"
    succeeds(f"train {flags} --out {folder / 'run'}")
    succeeds(f"suggest {flags} --budget 2 --page {folder / 'suggest.html'}")
    return folder, tables


def test_a_linked_report_finds_keys_and_names_and_says_what_it_read(shop, visit):
    page = visit(shop[0] / "run" / "report.html")
    for query, first in [("100", "100"), ("20", "20"), ("kim301x", "100")]:
        page.fill("#search", query)
        assert column(page, "customer_id")[0] == first and len(column(page, "id")) < 50
    assert "name=Kim301x" in column(page, "text")[0]
    read = {tuple(row.split("\t")) for row in page.locator("#columns tr").all_inner_texts()}
    assert read >= {("customers", "name", "left out"), ("customers", "plan", "2 categories")}
    assert read >= {("orders", "date", "the time"), ("orders", "product_id", "a link to products")}
    assert "The model says" in page.inner_text("#threshold") and "ties" not in page.inner_text(
        ".verdict"
    )
    assert page.locator(".warning").count() and str(shop[0]) not in page.content()
    page.fill("#search", "")
    page.emulate_media(media="print")
    page.evaluate("window.dispatchEvent(new Event('beforeprint'))")
    assert page.inner_text("#printed") == "This print has 1–200 of 400."


def test_the_folders_of_the_inputs_are_left_out_of_warnings(tmp_path):
    warning = f"{tmp_path / 'my data' / 'nodes.csv'}, line 3: 1/2 is odd"
    folders = [Path(tmp_path.anchor), tmp_path, tmp_path / "my data"]
    assert run._without(folders, warning) == "nodes.csv, line 3: 1/2 is odd"


def test_a_card_has_its_entity_and_the_latest_rows_before_its_time(shop, visit):
    tables, page = shop[1], visit(shop[0] / "suggest.html")
    card = page.locator(".card").first
    customer, date = card.locator("h2").inner_text().split("@")
    assert f"name=Kim{401 - int(customer)}x" in card.locator("p.text").inner_text()
    orders = tables["orders"].query(f"customer_id == {customer} and date < '{date}'")
    latest = orders.sort_values("date", kind="stable")["id"][::-1][:5]
    shown = card.locator("h3:text-is('Latest orders') + ul b").all_inner_texts()
    assert shown == [f"orders {each}" for each in latest] and "fault_rate=" in card.inner_text()
