"""The docs' tables, made from the results. Each yields its header, and then its rows."""

import functools
import statistics

from benchmarks import accuracy, embedding, graphs, labelling, propagation, results, tasks
from benchmarks.cases import KINDS
from benchmarks.results import difference, paired, spread
from benchmarks.typed import MODELS, SCORES

PUBLISHED = {
    "GCN": (81.5, 70.3, 79.0),
    "DualGCN": (83.5, 72.6, 80.0),
    "GRAND": (85.4, 75.4, 82.7),
    "1 a class": (62.5, 53.2, 55.8),
    "3 a class": (72.3, 63.9, 67.1),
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


@functools.cache
def read(name: str) -> list[dict]:
    if not (rows := results.read(name)):
        raise FileNotFoundError(f"benchmarks/results/{name}.csv has not been measured")
    return rows


def scores(suite: str, graph: str, model: str, condition: str = "") -> list[float]:
    wanted = (graph, model, condition)
    rows = [row for row in read(suite) if (row["graph"], row["model"], row["condition"]) == wanted]
    return [float(row["test"]) for row in sorted(rows, key=lambda row: int(row["seed"]))]


def public():
    yield ["", *PLANETOID]
    for paper, suite, models in (
        ("GCN", "public", ["gcn"]),
        ("DualGCN", "public", ["dualgcn", "tuned"]),
        ("GRAND", "searched", ["searched"]),
    ):
        yield [f"*{paper}, published*", *(f"*{value}*" for value in PUBLISHED[paper])]
        for model in models:
            name = '`"tuned-cora"`, `"tuned-citeseer"`' if model == "searched" else f'`"{model}"`'
            yield [name, *(spread(scores(suite, graph, model)) for graph in PLANETOID)]
    yield ['`"best"`', *(spread(scores("blended", graph, "best")) for graph in PLANETOID)]


def task_scores(suite: str, graph: str) -> list[float]:
    rows = (row for row in read(f"tasks-{suite}") if row["graph"] == graph)
    return [float(row[suite]) for row in sorted(rows, key=lambda row: int(row["seed"]))]


def boosting_tuned_best(graph: str) -> list[list[float]]:
    return [task_scores(suite, graph) for suite in ("boosting", "tuned", "best")]


def plenty():
    yield [
        "Graph",
        "Score",
        "Boosting",
        '`"tuned"`',
        '`"tuned"` over boosting',
        '`"best"` over `"tuned"`',
        "*Tuned GCN*",
    ]
    for name, case in tasks.CASES.items():
        boosting, tuned, best = boosting_tuned_best(name)
        published = f"*{PUBLISHED_GCN[name]}*" if name in PUBLISHED_GCN else ""
        gains = difference(tuned, boosting), difference(best, tuned)
        yield [name, case.score.name, spread(boosting), spread(tuned), *gains, published]


def headline():
    yield ["Your data", "Graph and score", "Peer", '`"tuned"`', '`"tuned"` is']

    def row(kind: str, graph: str, peer: str, theirs: list[float], tuned: list[float]) -> list[str]:
        gain, margin = paired(tuned, theirs)
        verdict = "level" if abs(gain) <= margin else "**ahead**" if gain > 0 else "**behind**"
        return [kind, graph, f"{peer} {spread(theirs)}", spread(tuned), verdict]

    for kind, suite, graph, peer, condition in (
        ("20 labels a class", "public", "Cora", "APPNP", ""),
        ("3 labels a class", "few", "Cora", "APPNP", "3 a class"),
        ("No features", "other", "LastFM", "APPNP", ""),
        ("A tiny graph, unlike neighbours", "other", "Texas", "MLP", ""),
    ):
        theirs = scores("peers" if peer == "APPNP" else suite, graph, peer, condition)
        ours = scores(suite, graph, "tuned", condition)
        yield row(kind, f"{graph}, accuracy", peer, theirs, ours)
    for kind, graph in {
        "Many labels, telling neighbours": "Minesweeper",
        "Amounts": "US counties",
        "A rare class, telling columns": "Twitch",
        "Many labels, unlike neighbours": "Squirrel",
        "Several labels a node": "HumLoc",
    }.items():
        score = tasks.CASES[graph].score.name
        yield row(kind, f"{graph}, {score}", "Boosting", *boosting_tuned_best(graph)[:2])


def linked():
    titles = {"churned": "Churn, AUC", "spend": "Spend, MAE", "home_runs": "Home runs, MAE"}
    titles |= {"did_not_finish": "Did not finish, AUC", "mean_position": "Position, MAE"}
    titles |= {"area": "Macro-F1"}
    models = ("tuned", "DuckDB and LightGBM")
    problems = {}
    for row in read("linked"):
        runs = problems.setdefault((row["database"], row["label"], row["metric"]), {})
        runs.setdefault(row["model"], []).append(row)

    def cell(rows: list[dict], metric: str) -> str:
        scale, digits = (1, 2) if metric == "mae" else (100, 1)
        seconds = statistics.median(float(row["seconds"]) for row in rows)
        return f"{spread([scale * float(row['test']) for row in rows], digits)} ({seconds:.1f} s)"

    yield ["Database", "Score", '`"tuned"`', models[1]]
    for (database, label, metric), runs in problems.items():
        yield [database, titles[label], *(cell(runs[model], metric) for model in models)]


def suggestions():
    methods = ["suggested", "suggested in rounds", "highest degree", "lowest confidence"]
    yield ["Graph", "Random", *map(str.capitalize, methods)]
    for graph in labelling.HOPS:
        base = scores("suggest", graph, "random", "5")
        gains = (difference(scores("suggest", graph, each, "5"), base) for each in methods)
        yield [graph, spread(base), *gains]


def audits():
    yield ["Graph", "Flipped, of the top", "Accuracy before", "Gain from correcting the top"]
    for graph in labelling.AUDITED:
        found, noisy, corrected = (
            scores("audit", graph, m) for m in ("flipped", "noisy", "corrected")
        )
        yield [graph, spread(found), spread(noisy), difference(corrected, noisy)]


def embeddings():
    columns = [(graph, str(width)) for graph in embedding.GRAPHS for width in embedding.WIDTHS]
    yield ["Embedding", *(f"{graph}, {width} columns" for graph, width in columns)]
    bases = [scores("embedding", graph, embedding.CONTROL, width) for graph, width in columns]
    yield [f"**{embedding.CONTROL}**", *map(spread, bases)]
    for model in list(dict.fromkeys(row["model"] for row in read("embedding")))[1:]:
        if "largest" in model:  # How the rows of long walks are cut down hardly matters.
            continue
        found = (scores("embedding", graph, model, width) for graph, width in columns)
        yield [model, *map(difference, found, bases)]


def other():
    yield ["Graph", "MLP", "GCN", '`"tuned"`', "Gain over GCN"]
    for graph in graphs.UNSPLIT + graphs.AWKWARD:
        columns = [scores("other", graph, model) for model in ("MLP", "GCN", "tuned")]
        yield [graph, *map(spread, columns), difference(columns[2], columns[1])]


def few():
    yield ["Labels", "", *PLANETOID]
    for condition in ("1 a class", "3 a class"):
        yield [condition, "*published*", *(f"*{value}*" for value in PUBLISHED[condition])]
        for name, model in (("GCN", "GCN"), ('`"tuned"`', "tuned")):
            yield [
                "",
                name,
                *(spread(scores("few", graph, model, condition)) for graph in PLANETOID),
            ]


def ablation():
    yield ["Change", *accuracy.HOPS]
    bases = {graph: scores("ablation", graph, "tuned") for graph in accuracy.HOPS}
    yield ["None", *map(spread, bases.values())]
    for name in (each for each in list(accuracy.ABLATIONS)[1:] if "walk" not in each):
        yield [name, *(difference(scores("ablation", g, name), bases[g]) for g in bases)]


def second_graphs():
    yield ["`second_graph`", *(", ".join(filter(None, each)) for each in accuracy.MISLEADING)]
    for name in accuracy.SECOND_GRAPHS:
        found = (scores("second_graphs", g, str(name), how) for g, how in accuracy.MISLEADING)
        yield [f"`{name!r}`".replace("'", '"'), *map(spread, found)]


def short_texts():
    rows = [row for row in read("suite") if row["Case"] in KINDS["Short texts"]]
    yield [row["Case"] for row in rows]
    yield [row["This version"] for row in rows]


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


def steps():
    times = step_times("planetoid")
    yield ["", *times]
    for model in times["Cora"]:
        yield [model, *(f"{case[model]:.1f} ms" for case in times.values())]


def against_best_form(suite: str):
    yield ["Case", "Ours", "PyG's best form", "Ratio"]
    for case, times in step_times(suite).items():
        own, best = times.pop("ours"), min(times, key=times.get)
        yield [
            case,
            f"{own:.1f} ms",
            f"{times[best]:.1f} ms ({best.removeprefix('PyG, ')})",
            f"{times[best] / own:.1f}×",
        ]


def typed():
    found = {}
    for row in (row for suite in MODELS for row in read(f"typed-{suite}")):
        found.setdefault(row["model"], {}).setdefault(row["graph"], []).append(float(row["score"]))
    yield ["Model", *(f"{graph}, {score}" for graph, score in SCORES.items())]
    for model, by_graph in found.items():
        yield [model, *(spread(by_graph.get(graph, [])) for graph in SCORES)]


def typed_speed():
    yield ["Model", "Seconds"]
    for column, *times in zip(*as_it_is("typed-speed"), strict=True):
        if column != "seed":
            yield [column.replace("peer", "GraphSAGE"), spread(list(map(float, times)))]


def as_it_is(name: str, titles: list[str] | None = None):
    columns = [column for column in read(name)[0] if column != "commit"]
    yield titles or columns
    yield from ([row[column] for column in columns] for row in read(name))


_NAMED = [public, plenty, headline, linked, typed, suggestions]
_NAMED += [audits, embeddings, other, few, ablation, propagation_models, nell, batches]
_NAMED += [steps, second_graphs, short_texts]
_TITLES = {
    "linked_growth": ["Rows", "Reading, s", "Reading and fitting, s", "Added memory, MB"],
    "links": ["Links found by", "30 tables, s", "300 tables, s", "Ratio"],
    "neighbors": ["Data", "Rows", "Seconds", "Recall"],
}
TABLES = {
    **{table.__name__: table for table in _NAMED},
    **{name: functools.partial(as_it_is, name, titles) for name, titles in _TITLES.items()},
    "residual": functools.partial(against_best_form, "residual"),
    "step-typed": functools.partial(against_best_form, "typed"),
    "typed-speed": typed_speed,
}


def build(name: str) -> list[list[str]]:
    """A table's rows, header first. A name that is not in ``TABLES`` is that of a results file,
    which is shown as it is."""
    return list(TABLES[name]() if name in TABLES else as_it_is(name))
