import pytest

from benchmarks import report


@pytest.mark.parametrize("page", report.pages(), ids=lambda page: page.name)
def test_tables_match_the_results(page):
    text = page.read_text("utf-8")
    assert report.filled(text) == text, "run python -m benchmarks.report"
