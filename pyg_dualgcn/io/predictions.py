"""Predictions as a table for people."""

import csv
import re
from collections.abc import Sequence
from itertools import compress
from pathlib import Path
from typing import TypeAlias

from torch import Tensor

Columns: TypeAlias = dict[str, Sequence[object]]

_FORMULA = re.compile(r"\s*[-+=@＋－＝＠]|[\t\r]")
_PLAIN_NUMBER = re.compile(r"-[0-9]+(\.[0-9]+)?")


def write_predictions(
    path: Path,
    ids: Sequence[str],
    names: Sequence[str],
    probabilities: Tensor | None,
    splits: Sequence[str] | None = None,
    predictions: Tensor | None = None,
) -> None:
    """``names`` are those of the classes, labels or amounts. Amounts have no probabilities."""
    if probabilities is None:
        assert predictions is not None
        first, extra = _amounts(names, predictions)
    elif predictions is not None and predictions.dim() == 2:
        first, extra = _labels(names, probabilities, predictions)
    else:
        classes = probabilities.argmax(1) if predictions is None else predictions
        first, extra = _classes(names, probabilities, classes), {}
    columns = {"id": [_inert(text) for text in ids]} | first
    if splits is not None:
        columns["split"] = splits
    columns |= extra
    # Excel reads UTF-8 only after a byte-order mark, which other readers can do without.
    encoding = "utf-8" if all(map(str.isascii, [*ids, *names])) else "utf-8-sig"
    with path.open("w", newline="", encoding=encoding) as file:
        csv.writer(file).writerow(columns)
        rows = zip(*columns.values(), strict=True)
        csv.writer(file, quoting=csv.QUOTE_NONNUMERIC).writerows(rows)


def _classes(names: Sequence[str], probabilities: Tensor, classes: Tensor) -> Columns:
    texts = [_inert(name) for name in names]
    return {
        "prediction": [texts[label] for label in classes.tolist()],
        "confidence": _rounded(probabilities.gather(1, classes.unsqueeze(1))[:, 0]),
    }


def _labels(names: Sequence[str], probabilities: Tensor, flags: Tensor) -> tuple[Columns, Columns]:
    """The confidence is that of the least sure yes or no."""
    first: Columns = {
        "prediction": [_inert("; ".join(compress(names, row))) for row in flags.tolist()],
        "confidence": _rounded(probabilities.where(flags, 1 - probabilities).amin(1)),
    }
    pairs = zip(names, probabilities.t(), strict=True)
    return first, {f"probability of {name}": _rounded(column) for name, column in pairs}


def _amounts(names: Sequence[str], values: Tensor) -> tuple[Columns, Columns]:
    columns = values.reshape(len(values), -1).t().tolist()
    first: Columns = {"prediction": columns[0], "confidence": [""] * len(values)}
    pairs = zip(names, columns, strict=True) if len(columns) > 1 else ()
    return first, {f"prediction of {name}": column for name, column in pairs}


def _rounded(probabilities: Tensor) -> list[float]:
    return [round(value, 4) for value in probabilities.tolist()]


def _inert(text: str) -> str:
    """A spreadsheet would run a cell that begins like a formula."""
    return f"'{text}" if _FORMULA.match(text) and not _PLAIN_NUMBER.fullmatch(text) else text
