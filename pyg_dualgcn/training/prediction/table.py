"""Predictions and embeddings as tables for people."""

import csv
import math
from collections.abc import Sequence
from itertools import compress
from pathlib import Path
from typing import Any, TypeAlias

import torch
from torch import Tensor

from pyg_dualgcn._backend.extras import require
from pyg_dualgcn.io.spreadsheet_text import inert
from pyg_dualgcn.training.prediction.readout import Answers, Readout

Columns: TypeAlias = dict[str, Sequence[Any]]

_MANY, _TOP = 20, 3  # Of more classes than this, only the likeliest get columns.


def write_table(path: Path, columns: Columns) -> None:
    """Text is quoted, and made safe to open in a spreadsheet."""
    cells = [[inert(c) if isinstance(c, str) else c for c in each] for each in columns.values()]
    texts = (cell for each in [list(columns), *cells] for cell in each if isinstance(cell, str))
    # Excel reads UTF-8 only after a byte-order mark, which other readers can do without.
    encoding = "utf-8" if all(map(str.isascii, texts)) else "utf-8-sig"
    with path.open("w", newline="", encoding=encoding) as file:
        csv.writer(file).writerow(map(inert, columns))
        csv.writer(file, quoting=csv.QUOTE_NONNUMERIC).writerows(zip(*cells, strict=True))


def as_frame(columns: Columns) -> Any:
    """A pandas ``DataFrame``, in which an empty cell is a missing value."""
    require("tables")
    import pandas as pd

    def values(cells: Sequence[Any]) -> list[Any]:
        return [math.nan if cell is None or cell == "" else cell for cell in cells]

    return pd.DataFrame({name: values(cells) for name, cells in columns.items()})


def prediction_columns(
    readout: Readout,
    keys: Columns,
    names: Sequence[str],
    answers: Answers,
    given: Tensor,
    splits: Sequence[str] | None = None,
) -> Columns:
    """The table of ``predictions.csv``, for any rows. ``keys`` begins with their ``id``.

    ``names`` are those of the classes, labels or amounts, and ``given`` is as ``Task.targets``
    returns it. Amounts have no probabilities.
    """
    probabilities, predictions = answers
    scores: Columns = {}
    if probabilities is None:
        predictions, labels = predictions.reshape(given.shape), amounts(given[:, 0])
        first: Columns = {
            "prediction": amounts(predictions[:, 0]),
            "confidence": [None] * len(given),
        }
        for number, name in enumerate(names if len(names) > 1 else ()):
            scores[f"prediction of {name}"] = amounts(predictions[:, number])
            scores[f"label of {name}"] = amounts(given[:, number])
    else:
        labels, scores = label_texts(names, given), _scores(names, probabilities)
        confidence = _rounded(confidence_of(probabilities, predictions))
        first = {"prediction": label_texts(names, predictions), "confidence": confidence}
        if readout.acceptance is not None:
            first["accepted"] = accepted_rows(readout.acceptance, answers).tolist()
    return keys | first | ({} if splits is None else {"split": splits}) | {"label": labels} | scores


def accepted_rows(rule: dict[str, Any], answers: Answers) -> Tensor:
    """Those of the rule's ``class``, if it has one, with at least its ``confidence``."""
    probabilities, predictions = answers
    assert probabilities is not None
    lowest = math.inf if rule["confidence"] is None else rule["confidence"]
    is_sure = confidence_of(probabilities, predictions) >= lowest
    return is_sure if rule["class"] is None else is_sure & (predictions == rule["class"])


def embedding_columns(vectors: Tensor) -> Columns:
    return {f"e{number}": _rounded(column, 7) for number, column in enumerate(vectors.t())}


def label_texts(names: Sequence[str], y: Tensor) -> list[str]:
    """Of classes, or of rows of flags. An unknown one is empty."""
    if y.dim() == 1:
        return [names[label] if label >= 0 else "" for label in y.tolist()]
    return ["; ".join(compress(names, row)) for row in (y == 1).tolist()]


def amounts(values: Tensor) -> list[Any]:
    return [value if value == value else None for value in values.tolist()]


def confidence_of(probabilities: Tensor, predictions: Tensor) -> Tensor:
    """Of several labels, that of the least sure yes or no."""
    if predictions.dim() == 2:
        return torch.where(predictions, probabilities, 1 - probabilities).amin(1)
    return probabilities.gather(1, predictions.unsqueeze(1))[:, 0]


def _scores(names: Sequence[str], probabilities: Tensor) -> Columns:
    if len(names) <= _MANY:
        pairs = zip(names, probabilities.t(), strict=False)
        return {f"probability of {name}": _rounded(column) for name, column in pairs}
    values, classes = probabilities.topk(_TOP)
    columns: Columns = {}
    for place in range(_TOP):
        columns[f"class {place + 1}"] = label_texts(names, classes[:, place])
        columns[f"probability {place + 1}"] = _rounded(values[:, place])
    return columns


def _rounded(values: Tensor, digits: int = 12) -> list[float]:
    """With enough digits to rank nodes that are all but certain."""
    return [float(f"{value:.{digits}g}") for value in values.tolist()]
