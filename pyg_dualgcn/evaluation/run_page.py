"""What ``report.html`` says of a run."""

import re
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
from torch_geometric.data import HeteroData

from pyg_dualgcn.evaluation.nodes import Nodes
from pyg_dualgcn.evaluation.scoreboard import candidate_table, shown_score
from pyg_dualgcn.evaluation.scoring import Evaluation
from pyg_dualgcn.io.predictions import Columns
from pyg_dualgcn.labelling.importance import path_importance
from pyg_dualgcn.report.page import fitting_texts, write_page
from pyg_dualgcn.report.panels import panel_as_address
from pyg_dualgcn.tasks.metrics import Counts, Outcome

_MOST_ROWS, _MOST_CLASSES, _MOST_PATHS = 20_000, 100, 15


def write_run_page(
    path: Path,
    evaluation: Evaluation,
    model: Any,
    table: Columns,
    summary: dict[str, Any],
    warnings: list[str],
) -> None:
    nodes, outcome = evaluation.nodes, evaluation.outcome
    read = getattr(nodes.data, "summary", None)
    if not isinstance(read, str):
        read = f"{nodes.data.num_nodes:,} nodes and {nodes.data.num_edges:,} edges"
    is_typed, is_tested = isinstance(nodes.data, HeteroData), len(outcome.truth) > 0
    parts = read.splitlines() if is_typed else read.split("; ")
    if is_typed and (paths := model.summarizer.left_out):
        parts.append(f"Paths left out, for room: {'; '.join(paths[:_MOST_PATHS])}")
    rows, extent = _rows(table)
    columns = nodes.label_columns
    targets = " and ".join(map(repr, columns)) if len(columns) < 3 else f"{len(columns)} columns"
    write_page(
        path,
        "run",
        f"Predictions of {targets}" if nodes.columns else "Node predictions",
        nodes.sources,
        **summary,
        read=parts,
        schema=_schema(nodes) if is_typed else None,
        importance=_importance(model, nodes.data) if is_typed else None,
        warnings=warnings,
        candidates=candidate_table(evaluation),
        by_output=_by_output(nodes, outcome) if is_tested else None,
        picture=panel_as_address(nodes.task, outcome, nodes.names) if is_tested else None,
        extent=extent,
        data=_predictions(nodes, table, rows),
    )


def _schema(nodes: Nodes) -> tuple[list[tuple[str, str, bool]], list[tuple[int, str, int]]]:
    data, types = nodes.data, nodes.data.node_types
    tables = [(name, f"{data[name].num_nodes:,}", data[name] is nodes.store) for name in types]
    return tables, [(types.index(a), name, types.index(b)) for a, name, b in data.edge_types]


def _importance(model: Any, data: HeteroData) -> list[list[list[str]]]:
    paths, tables = Counter(path_importance(model, data)), Counter[str]()
    for name, share in paths.items():
        # A path ends in a table's name, perhaps with the link or the direction that led there.
        tables[re.sub(" by .*| (sent|received)$", "", name.rpartition(" → ")[2])] += share
    return [
        [
            [heading, "Share"],
            *([name, f"{part:.1%}"] for name, part in each.most_common(_MOST_PATHS)),
        ]
        for heading, each in {"Table": tables, "Path": paths}.items()
    ]


def _by_output(nodes: Nodes, outcome: Outcome) -> list[list[str]]:
    if (counts := nodes.task.counts(outcome)) is not None:
        return _by_class(counts, nodes.names)
    metrics = nodes.task.metrics.values()
    rows = [["Target", *(metric.title for metric in metrics)]]
    for at, name in enumerate(nodes.names[:_MOST_CLASSES]):
        truth, estimates = outcome.truth[:, [at]], outcome.estimates[:, [at]]
        scores = [(each, each(Outcome(truth, estimates, estimates, 1))) for each in metrics]
        rows.append([name, *("–" if np.isnan(s) else shown_score(each, s) for each, s in scores)])
    return rows


def _by_class(counts: Counts, names: list[str]) -> list[list[str]]:
    """The largest classes first."""
    heading = "Class" if len(names) <= _MOST_CLASSES else f"The {_MOST_CLASSES} largest classes"
    rows = [[heading, "Nodes", "Precision", "Recall", "F1"]]
    for at in np.argsort(-counts.actual, kind="stable")[:_MOST_CLASSES]:
        hits, predicted, actual = (each[at] for each in counts)
        wholes = (predicted, actual, (predicted + actual) / 2)
        shares = (f"{hits / whole:.1%}" if whole else "–" for whole in wholes)
        rows.append([names[at], f"{actual:,}", *shares])
    return rows


def _rows(table: Columns) -> tuple[list[int], str]:
    """Those that the page has room for, and a sentence that says which they are."""
    size, confidence = len(table["id"]), table["confidence"]
    if size <= _MOST_ROWS:
        return list(range(size)), f"All {size:,} nodes."
    rows, which = np.linspace(0, size - 1, _MOST_ROWS).round().astype(int), "evenly spaced"
    if confidence[0] is not None:
        rows, which = np.sort(np.argsort(confidence)[:_MOST_ROWS]), "the least sure"
    extent = f"{_MOST_ROWS:,} of the {size:,} nodes, {which}. predictions.csv has them all."
    return rows.tolist(), extent


def _predictions(nodes: Nodes, table: Columns, rows: list[int]) -> dict[str, Any]:
    """For run.js, which has a format for each kind of column."""
    kinds = dict.fromkeys(nodes.keys([]), "name")
    if nodes.task.has_probabilities:
        kinds |= {"prediction": "choice", "confidence": "share", "label": "choice"}
    elif len(nodes.names) > 1:
        kinds |= {f"{a} of {b}": "amount" for b in nodes.names for a in ("prediction", "label")}
    else:
        kinds |= {"prediction": "amount", "label": "amount"}
    kinds |= {"accepted": "choice", "split": "choice", "text": "prose"}
    cells = {name: [table[name][row] for row in rows] for name in kinds if name in table}
    if any(texts := nodes.texts(rows)):
        cells["text"] = fitting_texts(texts)
    shown = [
        [None if cell == "" else cell for cell in row] for row in zip(*cells.values(), strict=True)
    ]
    return {"columns": [(name, kinds[name]) for name in cells], "rows": shown}
