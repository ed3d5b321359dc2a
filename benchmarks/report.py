"""Fill the docs' tables and draw the plot from the results: ``python -m benchmarks.report``.

A table stands between the lines ``<!-- table: NAME -->`` and ``<!-- end -->``.
"""

import functools
import re
import statistics
from pathlib import Path

from matplotlib.figure import Figure
from scipy import stats

from benchmarks import accuracy, embedding, graphs, propagation, results, tasks

ROOT = Path(__file__).parents[1]
PUBLISHED = {
    "GCN": (81.5, 70.3, 79.0),
    "DualGCN": (83.5, 72.6, 80.0),
    "GRAND": (85.4, 75.4, 82.7),
    "1 a class": (62.5, 53.2, 55.8),
    "3 a class": (72.3, 63.9, 67.1),
    "5 a class": (75.5, 65.8, 70.2),
    "Chebyshev, order 3": (79.5, 69.8, 74.4),
    "Chebyshev, order 2": (81.2, 69.6, 73.8),
    "First order": (80.0, 68.3, 77.5),
    "Single parameter": (79.2, 69.3, 77.4),
    "Renormalised": (81.5, 70.3, 79.0),
    "First-order term only": (80.5, 68.7, 77.8),
    "MLP": (55.1, 46.5, 71.4),
}
# Luo et al. (2024), for a GCN tuned on each graph.
PUBLISHED_GCN = {"Minesweeper": 97.9, "Squirrel": 45.0, "Photo": 96.1}
PLANETOID = graphs.PLANETOID
read = functools.cache(results.read)


def scores(suite: str, graph: str, model: str, condition: str = "") -> list[float]:
    wanted = (graph, model, condition)
    rows = [row for row in read(suite) if (row["graph"], row["model"], row["condition"]) == wanted]
    return [float(row["test"]) for row in sorted(rows, key=lambda row: int(row["seed"]))]


def spread(values: list[float]) -> str:
    return f"{statistics.mean(values):.1f} ± {statistics.stdev(values):.1f}" if values else ""


def difference(values: list[float], base: list[float]) -> str:
    """The mean difference between paired seeds, with its 95% confidence interval."""
    if not values:
        return ""
    gaps = [value - other for value, other in zip(values, base, strict=False)]
    margin = stats.t.ppf(0.975, len(gaps) - 1) * statistics.stdev(gaps) / len(gaps) ** 0.5
    return f"{statistics.mean(gaps):+.1f} ± {margin:.1f}"


def public():
    yield ["", *PLANETOID]
    for paper, suite, models in (
        ("GCN", "public", ["gcn"]),
        ("DualGCN", "public", ["dualgcn", "tuned"]),
        ("GRAND", "searched", ["searched"]),
    ):
        yield [f"*{paper}, published*", *(f"*{value}*" for value in PUBLISHED[paper])]
        for model in models:
            name = '`"tuned-cora"` and so on' if model == "searched" else f'`"{model}"`'
            yield [name, *(spread(scores(suite, graph, model)) for graph in PLANETOID)]
    yield ['`"best"`', *(spread(scores("blended", graph, "best")) for graph in PLANETOID)]


def refit():
    yield ["", *PLANETOID]
    yield ["*OGC, published*", "*86.9*", "*77.4*", "*83.6*"]
    yield ['`"tuned"`, `refit=True`', *(spread(scores("refit", g, "tuned")) for g in PLANETOID)]


def task_scores(suite: str, graph: str, model: str) -> list[float]:
    rows = (row for row in read(f"tasks-{suite}") if row["graph"] == graph)
    return [float(row[model]) for row in sorted(rows, key=lambda row: int(row["seed"]))]


def plenty(names: list[str] | None = None):
    """Boosting is scored on the splits that ``fit`` has been run on."""
    header = ["Graph", "Score", "Splits", "Boosting", '`"tuned"`', '`"best"`']
    yield header if names else [*header, '`"tuned"` over boosting', "*Tuned GCN*"]
    for name in names or tasks.CASES:
        tuned, best = (task_scores("fit", name, model) for model in ("tuned", "best"))
        boosted = task_scores("boosting", name, "boosting")[: len(tuned)]
        row = [
            name,
            tasks.CASES[name].score.name,
            str(len(tuned)),
            *map(spread, (boosted, tuned, best)),
        ]
        published = f"*{PUBLISHED_GCN[name]}*" if name in PUBLISHED_GCN else ""
        yield row if names else [*row, difference(tuned, boosted) if boosted else "", published]


def embeddings():
    columns = [(graph, str(width)) for graph in embedding.GRAPHS for width in embedding.WIDTHS]
    yield ["Embedding", *(f"{graph}, {width} columns" for graph, width in columns)]
    bases = [scores("embedding", graph, embedding.CONTROL, width) for graph, width in columns]
    yield [f"**{embedding.CONTROL}**", *map(spread, bases)]
    for model in list(dict.fromkeys(row["model"] for row in read("embedding")))[1:]:
        found = (scores("embedding", graph, model, width) for graph, width in columns)
        yield [model, *map(difference, found, bases)]


def other():
    yield ["Graph", "MLP", "GCN", '`"tuned"`', "Gain over GCN"]
    for graph in graphs.UNSPLIT + graphs.AWKWARD:
        columns = [scores("other", graph, model) for model in ("MLP", "GCN", "tuned")]
        yield [graph, *map(spread, columns), difference(columns[2], columns[1])]


def few():
    yield ["Labels", "", *PLANETOID]
    for condition in ("1 a class", "3 a class", "5 a class"):
        yield [condition, "*published*", *(f"*{value}*" for value in PUBLISHED[condition])]
        for name, model in (("GCN", "GCN"), ('`"tuned"`', "tuned")):
            yield [
                "",
                name,
                *(spread(scores("few", graph, model, condition)) for graph in PLANETOID),
            ]


def ablation():
    yield ["Change", *accuracy.HOPS]
    for condition, title, changes in (
        ("", "tuned", accuracy.ABLATIONS),
        ("paper's recipe", "dualgcn", accuracy.SECOND_GRAPHS),
    ):
        bases = {graph: scores("ablation", graph, "tuned", condition) for graph in accuracy.HOPS}
        yield [f'**`"{title}"`**', *map(spread, bases.values())]
        for name in list(changes)[1:]:
            yield [
                name,
                *(
                    difference(scores("ablation", graph, name, condition), bases[graph])
                    for graph in accuracy.HOPS
                ),
            ]


def stress():
    others = ["adjacency as second graph", "walk length 6", "no second branch"]
    yield ["Graph", "Condition", "PPMI", *(name.capitalize() for name in others)]
    for graph in ("Cora", "CiteSeer"):
        for condition in accuracy.STRESSES:
            base = scores("stress", graph, "tuned", condition)
            yield [
                graph,
                condition,
                spread(base),
                *(difference(scores("stress", graph, name, condition), base) for name in others),
            ]


def propagation_models():
    yield ["Model", *PLANETOID]
    for name in propagation.MODELS:
        pairs = zip(PLANETOID, PUBLISHED[name], strict=True)
        yield [
            name,
            *(
                f"{spread(scores('propagation_models', graph, name))} (*{value}*)"
                for graph, value in pairs
            ),
        ]


def nell():
    yield ["Recipe", "Accuracy", "Peak memory of the process"]
    for model in ("gcn", "dualgcn"):
        peak = max(float(row["peak_gb"]) for row in read("nell") if row["model"] == model)
        yield [f'`"{model}"`', spread(scores("nell", "NELL", model)), f"{peak:.1f} GB"]


def batches():
    yield ["Graph", "Full batch", "Batches of 512", "Difference"]
    for graph, suite in (("PubMed", "public"), ("Photo", "other")):
        sampled = scores("batches", graph, "mini-batch")
        full = scores(suite, graph, "tuned")[: len(sampled)]
        yield [graph, spread(full), spread(sampled), difference(sampled, full)]


def step_times(suite: str) -> dict[str, dict[str, float]]:
    times = {}
    for row in read(f"step-{suite}"):
        times.setdefault(row["case"], {})[row["model"]] = float(row["ms"])
    return times


def steps(suite: str, most: int | None = None):
    times = step_times(suite)
    yield ["", *times]
    for model in list(times["Cora"])[:most]:
        cells = [(case[model], case[model] / case["ours"]) for case in times.values()]
        yield [
            model,
            *(f"{ms:.1f} ms" + f" ({ratio:.1f}×)" * (model != "ours") for ms, ratio in cells),
        ]


def shapes():
    yield ["Case", "Ours", "PyG's best form", "Ratio"]
    for case, times in step_times("shapes").items():
        own, best = times.pop("ours"), min(times, key=times.get)
        yield [
            case,
            f"{own:.1f} ms",
            f"{times[best]:.1f} ms ({best.removeprefix('PyG, ')})",
            f"{times[best] / own:.1f}×",
        ]


def as_it_is(name: str):
    yield list(read(name)[0])
    yield from (list(row.values()) for row in read(name))


TABLES = {
    **{
        table.__name__: table
        for table in (
            public,
            refit,
            plenty,
            embeddings,
            other,
            few,
            ablation,
            stress,
            propagation_models,
            nell,
            batches,
            shapes,
        )
    },
    "headline-plenty": lambda: plenty(["Twitch", "US counties", "HumLoc", "Minesweeper", "Actor"]),
    "steps": lambda: steps("planetoid"),
    "headline-steps": lambda: steps("planetoid", 3),
    "extensions": lambda: steps("extensions"),
}


def filled(page: str) -> str:
    def table(match: re.Match) -> str:
        header, *rows = TABLES[match[1]]() if match[1] in TABLES else as_it_is(match[1])
        lines = ["| " + " | ".join(row) + " |" for row in (header, ["---"] * len(header), *rows)]
        return "\n".join([f"<!-- table: {match[1]} -->\n", *lines, "\n<!-- end -->"])

    return re.sub(r"<!-- table: (\S+) -->.*?<!-- end -->", table, page, flags=re.S)


def pages() -> list[Path]:
    return [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def plot() -> None:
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


if __name__ == "__main__":
    for page in pages():
        page.write_text(filled(page.read_text("utf-8")), "utf-8")
    plot()
