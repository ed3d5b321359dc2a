"""Predictions as a table for people."""

import csv
import re
from collections.abc import Sequence
from pathlib import Path

from torch import Tensor

_FORMULA = re.compile(r"\s*[-+=@＋－＝＠]|[\t\r]")
_PLAIN_NUMBER = re.compile(r"-[0-9]+(\.[0-9]+)?")


def write_predictions(
    path: Path,
    ids: Sequence[str],
    class_names: Sequence[str],
    probabilities: Tensor,
    splits: Sequence[str] | None = None,
) -> None:
    confidence, predicted = probabilities.max(1)
    names = [_inert(name) for name in class_names]
    columns: dict[str, Sequence[object]] = {
        "id": [_inert(text) for text in ids],
        "prediction": [names[label] for label in predicted.tolist()],
        "confidence": [round(value, 4) for value in confidence.tolist()],
    }
    if splits is not None:
        columns["split"] = splits
    # Excel reads UTF-8 only after a byte-order mark, which other readers can do without.
    encoding = "utf-8" if all(map(str.isascii, [*ids, *names])) else "utf-8-sig"
    with path.open("w", newline="", encoding=encoding) as file:
        file.write(",".join(columns) + "\r\n")
        csv.writer(file, quoting=csv.QUOTE_NONNUMERIC).writerows(
            zip(*columns.values(), strict=True)
        )


def _inert(text: str) -> str:
    """A spreadsheet would run a cell that begins like a formula."""
    return f"'{text}" if _FORMULA.match(text) and not _PLAIN_NUMBER.fullmatch(text) else text
