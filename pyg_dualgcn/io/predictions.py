"""Predictions and embeddings as tables for people."""

import csv
from collections.abc import Sequence
from itertools import compress
from pathlib import Path
from typing import Any, TypeAlias

import torch
from torch import Tensor

from pyg_dualgcn.cells import inert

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


def prediction_columns(
    ids: Sequence[str],
    names: Sequence[str],
    probabilities: Tensor | None,
    predictions: Tensor,
    given: Tensor,
    splits: Sequence[str] | None = None,
) -> Columns:
    """``names`` are those of the classes, labels or amounts. Amounts have no probabilities."""
    confidence: Sequence[Any] = [""] * len(ids)
    if probabilities is None:
        predictions = predictions.reshape(len(ids), -1)
        shown, labels = predictions[:, 0].tolist(), amounts(given[:, 0])
        scores: Columns = {}
        for number, name in enumerate(names if len(names) > 1 else ()):
            scores[f"prediction of {name}"] = predictions[:, number].tolist()
            scores[f"label of {name}"] = amounts(given[:, number])
    else:
        shown, labels = label_texts(names, predictions), label_texts(names, given)
        confidence, scores = (
            _rounded(_confidence(probabilities, predictions)),
            _scores(names, probabilities),
        )
    first: Columns = {"id": ids, "prediction": shown, "confidence": confidence}
    return first | ({} if splits is None else {"split": splits}) | {"label": labels} | scores


def embedding_columns(ids: Sequence[str], vectors: Tensor) -> Columns:
    return {"id": ids} | {f"e{i}": _rounded(column, 7) for i, column in enumerate(vectors.t())}


def label_texts(names: Sequence[str], y: Tensor) -> list[str]:
    """Of classes, or of rows of flags. An unknown one is empty."""
    if y.dim() == 1:
        return [names[label] if label >= 0 else "" for label in y.tolist()]
    return ["; ".join(compress(names, row)) for row in (y == 1).tolist()]


def amounts(values: Tensor) -> list[Any]:
    return [value if value == value else "" for value in values.tolist()]


def _confidence(probabilities: Tensor, predictions: Tensor) -> Tensor:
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
