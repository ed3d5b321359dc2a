"""The pages, in a real browser."""

import os
import shutil
from pathlib import Path

import pandas as pd
import pytest

from pyg_dualgcn.commands import run_page
from tests.commands.running import succeeds
from tests.graphs import planted

NASTY = ["<script>", "</script><img src=x onerror=alert(1)>", '"><svg onload=alert(1)>', "<!--"]
TABLES = "--edges edges.csv --nodes nodes.csv"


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


@pytest.fixture(autouse=True)
def tables(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    data, ids = planted(150, classes=2), pd.Series([*NASTY, *(f"n{i}" for i in range(4, 150))])
    texts = [f"{NASTY[i % 4]} about w{i % 2} and v{i % 9} no{i}" for i in range(150)]
    topics = [NASTY[label] if node > 3 else "" for node, label in enumerate(data.y.tolist())]
    nodes = pd.DataFrame({"id": ids, NASTY[2]: texts, "topic": topics})
    nodes.to_csv("nodes.csv", index=False)
    edges = {
        name: ids[end].to_numpy()
        for name, end in zip(("from", "to"), data.edge_index.numpy(), strict=True)
    }
    pd.DataFrame(edges).to_csv("edges.csv", index=False)


def test_the_report_is_searched_and_text_stays_text(visit):
    output = succeeds(f"train {TABLES} --epochs 20 --out run")
    page = visit("run/report.html")
    scores = next(line for line in output.splitlines() if line.startswith("DualGCN")).split()
    assert page.locator("table.numbers tr").nth(1).inner_text().split() == scores
    assert page.locator("#found").inner_text() == "150 found; the first 100 are shown"
    assert page.locator("img").count() == 1 and page.evaluate("document.images[0].naturalWidth") > 0
    for wanted in [*NASTY, "n14"]:
        page.fill("#search", wanted)
        assert page.locator("#rows td").first.inner_text() == wanted
    page.fill("#search", "UNLABELLED w1")
    assert page.locator("#rows td:first-child").all_inner_texts() == NASTY[1::2]


def test_a_large_report_says_which_part_it_shows(visit, monkeypatch):
    monkeypatch.setattr(run_page, "_MOST_ROWS", 40)
    succeeds(f"train {TABLES} --epochs 2 --out run")
    page = visit("run/report.html")
    assert page.locator("#rows tr").count() == 40 and "40 of the 150 nodes" in page.inner_text(
        "body"
    )


@pytest.mark.parametrize("command", ["suggest", "audit", "explain"])
def test_cards_have_a_nodes_text_and_neighbours(command, visit):
    flags = {
        "suggest": "--budget 4",
        "audit": "",
        "explain": "--model run --node '<script>' --node n9",
    }
    if command == "explain":
        succeeds(f"train {TABLES} --epochs 20 --out run")
    succeeds(f"{command} {TABLES} {flags[command]} --page page.html")
    page, (name, number) = (
        visit("page.html"),
        ("n40", 40) if command == "audit" else ("<script>", 0),
    )
    page.fill("#search", f"no{number}")
    card = page.locator(".card:visible")
    assert card.locator("h3").all_inner_texts() == [name]
    assert f"<script> about w0 and v{number % 9}" in card.inner_text()
    assert card.locator("circle").count() > 1 and page.locator("img, svg[onload]").count() == 0
