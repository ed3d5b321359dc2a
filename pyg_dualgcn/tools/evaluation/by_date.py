"""A forecast's score at each held-out date, beside the guess that nothing changes."""

import math
from collections.abc import Iterator

import numpy as np
import torch

from pyg_dualgcn.tasks.metrics import Outcome
from pyg_dualgcn.tools.evaluation.nodes import Nodes, shown_amount
from pyg_dualgcn.tools.evaluation.scoreboard import Evaluation, shown_score
from pyg_dualgcn.training.prediction.readout import Answers
from pyg_dualgcn.training.result import FitResult

UNCHANGED = "Same as last period"


def unchanged(nodes: Nodes, result: FitResult) -> Answers:
    """An entity with no value in the last period gets the median of the training labels."""
    before = nodes.store.last_period.nan_to_num(float(nodes.y[result.train_mask].median()))
    if nodes.task.has_probabilities:
        return Answers(torch.stack([1 - before, before], 1).float(), before.long())
    return Answers(None, before.to(result.predictions.dtype))


def date_table(evaluation: Evaluation) -> list[list[str]]:
    """The cells, with their headings. There are none unless this is a forecast."""
    nodes, result, metric = evaluation.nodes, evaluation.result, evaluation.metric
    if "last_period" not in nodes.store or not evaluation.scores:
        return []
    both = evaluation.answers, unchanged(nodes, result)
    outcomes = [nodes.outcome(answers, evaluation.outcome.positive) for answers in both]
    dates, is_share = np.array(nodes.store.key_columns["as_of"]), nodes.task.has_probabilities

    def score(outcome: Outcome) -> str:
        return "–" if math.isnan(value := metric(outcome)) else shown_score(metric, value)

    mean = "Share of yes" if is_share else "Mean label"
    cells = [["As of", "Part", "Entities", mean, evaluation.title, UNCHANGED]]
    for part, mask in (("val", result.val_mask), ("test", result.test_mask)):
        is_held = np.zeros(len(dates), bool) if mask is None else mask.numpy()
        for date in dict.fromkeys(dates[is_held].tolist()):
            rows = is_held & (dates == date)
            level = float(nodes.y[rows].double().mean())
            about = [f"{rows.sum():,}", f"{level:.1%}" if is_share else shown_amount(level)]
            cells.append([date, part, *about, *(score(each.of_rows(rows)) for each in outcomes)])
    return cells


def date_caption(evaluation: Evaluation) -> str:
    return (
        f"The {evaluation.metric.title} at each held-out date. The interval is for the choice of "
        f"entities alone: expect the next period to differ at least as much as these do"
    )


def date_lines(evaluation: Evaluation) -> Iterator[str]:
    if cells := date_table(evaluation):
        yield f"{date_caption(evaluation)}:"
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        for row in cells:
            yield "  ".join(cell.rjust(width) for cell, width in zip(row, widths, strict=True))
