"""Fill the docs' tables and draw their plot from the results: ``python -m benchmarks.report``.

A table stands between the lines ``<!-- table: NAME -->`` and ``<!-- end -->``. Given names, this
prints those tables instead.
"""

import re
import statistics
import sys
from pathlib import Path

from matplotlib.figure import Figure

from benchmarks import labelling
from benchmarks.tables import build, read, scores

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"<!-- table: (\S+) -->.*?<!-- end -->", flags=re.S)


def markdown(name: str) -> str:
    header, *rows = build(name)
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows))


def block(match: re.Match) -> str:
    return f"<!-- table: {match[1]} -->\n\n{markdown(match[1])}\n\n<!-- end -->"


def filled(page: str) -> str:
    return BLOCK.sub(block, page)


def pages() -> list[Path]:
    return [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def fill_pages() -> list[str]:
    """Empties each table that lacks its results, and returns what is missing."""
    missing = []

    def block_or_nothing(match: re.Match) -> str:
        try:
            return block(match)
        except FileNotFoundError as error:
            missing.append(f"The table {match[1]} is empty: {error}")
            return f"<!-- table: {match[1]} -->\n<!-- end -->"

    for page in pages():
        page.write_text(BLOCK.sub(block_or_nothing, page.read_text("utf-8")), "utf-8")
    return missing


def plot_suggestions() -> None:
    figure = Figure(figsize=(11, 3.2), layout="constrained")
    methods = dict.fromkeys(row["model"] for row in read("suggest"))
    for axes, graph in zip(figure.subplots(1, len(labelling.HOPS)), labelling.HOPS, strict=True):
        for method in methods:
            found = {n: scores("suggest", graph, method, str(n)) for n in labelling.COUNTS}
            means = {count: statistics.mean(each) for count, each in found.items() if each}
            axes.plot(means.keys(), means.values(), "o-", label=method)
        axes.set(title=graph, xlabel="labels a class", xticks=labelling.COUNTS)
        axes.spines[["top", "right"]].set_visible(False)
    figure.supylabel("accuracy, %", fontsize="medium")
    figure.legend(axes.lines, methods, loc="outside lower center", ncols=5, frameon=False)
    figure.savefig(ROOT / "docs" / "suggestions.png", dpi=100)


if __name__ == "__main__":
    if sys.argv[1:]:
        print(*map(markdown, sys.argv[1:]), sep="\n\n")
    else:
        plot_suggestions()
        sys.exit("\n".join(fill_pages()) or None)
