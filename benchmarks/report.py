"""Fill the docs' tables and draw their plots from the results: ``python -m benchmarks.report``.

A table stands between the lines ``<!-- table: NAME -->`` and ``<!-- end -->``.
"""

import re
import statistics
from pathlib import Path

from matplotlib.figure import Figure

from benchmarks import labelling
from benchmarks.tables import TABLES, as_it_is, read, scores

ROOT = Path(__file__).parents[1]


def filled(page: str) -> str:
    def table(match: re.Match) -> str:
        header, *rows = TABLES[match[1]]() if match[1] in TABLES else as_it_is(match[1])
        lines = ["| " + " | ".join(row) + " |" for row in (header, ["---"] * len(header), *rows)]
        return "\n".join([f"<!-- table: {match[1]} -->\n", *lines, "\n<!-- end -->"])

    return re.sub(r"<!-- table: (\S+) -->.*?<!-- end -->", table, page, flags=re.S)


def pages() -> list[Path]:
    return [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def plot_edges() -> None:
    figure = Figure(figsize=(9, 3.4), layout="constrained")
    titles = {"ms": "Time of a step, ms", "mb": "Peak memory beyond the data, MB"}
    for axes, (key, title) in zip(figure.subplots(1, 2), titles.items(), strict=True):
        for model in dict.fromkeys(row["model"] for row in read("edges")):
            points = [
                (int(row["edges"]), float(row[key]))
                for row in read("edges")
                if row["model"] == model
            ]
            axes.loglog(*zip(*points, strict=True), "o-", label=model)
        axes.set(title=title, xlabel="edges")
        axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False)
    figure.savefig(ROOT / "docs" / "edges.png", dpi=100)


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
    for page in pages():
        page.write_text(filled(page.read_text("utf-8")), "utf-8")
    plot_edges()
    plot_suggestions()
