"""What ``report.html`` says of a run."""

from pathlib import Path

import numpy as np
from torch_geometric.data import Data

from pyg_dualgcn.commands.evaluation import Evaluation
from pyg_dualgcn.commands.scoreboard import TITLES, doubts, score_lines, score_table
from pyg_dualgcn.io.predictions import Columns
from pyg_dualgcn.report.page import write_page
from pyg_dualgcn.report.panels import panel_as_address
from pyg_dualgcn.tasks.base import Outcome
from pyg_dualgcn.train.result import FitResult

_MOST_ROWS, _MOST_CLASSES, _TEXT = 20_000, 100, 100
_SHOWN = ("id", "prediction", "confidence", "split", "label")


def write_run_page(
    path: Path, data: Data, evaluation: Evaluation, table: Columns, warnings: list[str]
) -> None:
    result, outcome = evaluation.result, evaluation.outcome
    caption, scores = score_table(evaluation) if evaluation.scores else ("", [[""]])
    has_scores = len(scores[0]) > 1
    rows, extent = _rows(data, table)
    write_page(
        path,
        "run.html",
        title="Training report",
        read=data.get("summary", f"{data.num_nodes:,} nodes").split("; "),
        warnings=warnings,
        caption=caption,
        scores=scores if has_scores else None,
        remarks=list((doubts if has_scores else score_lines)(evaluation)),
        candidates=_candidates(result),
        by_class=_by_class(result.task, outcome, data.class_names),
        picture=panel_as_address(result.task, outcome, data.class_names)
        if len(outcome.truth)
        else None,
        headings=list(rows),
        rows=list(zip(*rows.values(), strict=True)),
        extent=extent,
    )


def _candidates(result: FitResult) -> list[list[str]]:
    rows = [["Model", f"Validation {TITLES[result.metric]}", "Seconds", "Outcome"]]
    for each in result.candidates:
        score = "" if each["val_score"] is None else f"{each['val_score']:.3f}"
        rows.append([each["name"], score, f"{each['seconds']:.1f}", each["outcome"]])
    return rows


def _by_class(task: str, outcome: Outcome, names: list[str]) -> list[list[str]] | None:
    """The largest classes first."""
    if task == "regression":
        return None
    if task == "classification":
        groups = (
            outcome.truth,
            outcome.predictions,
            outcome.truth[outcome.truth == outcome.predictions],
        )
        actual, predicted, hits = (np.bincount(each, minlength=len(names)) for each in groups)
    else:
        truth, flagged = outcome.truth == 1, outcome.predictions & ~np.isnan(outcome.truth)
        actual, predicted, hits = truth.sum(0), flagged.sum(0), (truth & flagged).sum(0)

    def percent(part: int, whole: int) -> str:
        return f"{100 * part / whole:.0f}%" if whole else "–"

    heading = "Class" if len(names) <= _MOST_CLASSES else f"The {_MOST_CLASSES} largest classes"
    rows = [[heading, "Nodes", "Precision", "Recall", "F1"]]
    for at in np.argsort(-actual, kind="stable")[:_MOST_CLASSES]:
        ratios = (
            (hits[at], predicted[at]),
            (hits[at], actual[at]),
            (2 * hits[at], predicted[at] + actual[at]),
        )
        rows.append([names[at], f"{actual[at]:,}", *(percent(*pair) for pair in ratios)])
    return rows


def _rows(data: Data, table: Columns) -> tuple[dict[str, list[str]], str]:
    """The columns to show, and which rows they have."""
    size = data.num_nodes
    nodes = np.linspace(0, size - 1, min(size, _MOST_ROWS)).round().astype(int).tolist()
    columns = {name: [_cell(table[name][node]) for node in nodes] for name in _SHOWN}
    if "node_texts" in data:
        columns["text"] = [data.node_texts[node][:_TEXT] for node in nodes]
    extent = f"All {size:,} nodes."
    if size > _MOST_ROWS:
        extent = (
            f"{_MOST_ROWS:,} of the {size:,} nodes, evenly spaced. predictions.csv has them all."
        )
    return {name: cells for name, cells in columns.items() if any(cells)}, extent


def _cell(value: object) -> str:
    if not isinstance(value, float):
        return str(value)
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"
