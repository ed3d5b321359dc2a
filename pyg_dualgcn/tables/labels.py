"""Columns of a node table as targets."""

import re
from collections import Counter
from typing import NamedTuple

import numpy as np

from pyg_dualgcn.aliases import Array
from pyg_dualgcn.tables.numbers import MISSING, Numbers, looks_numeric
from pyg_dualgcn.tables.table import Table, listed, positions_in, sorted_texts

MAX_CLASSES = 1000
_FEW = 20  # So few different values are classes, whatever they look like.
_FLAGS = dict.fromkeys(["1", "1.0", "true", "yes", "y"], 1.0)
_FLAGS |= dict.fromkeys(["0", "0.0", "false", "no", "n"], 0.0)
_UNKNOWN = MISSING | {"-1"}
_BETWEEN_TAGS = ";|,"  # In order of preference.


class Targets(NamedTuple):
    y: Array
    names: list[str]  # Of the classes, the labels or the amounts.
    task: str


def unlabelled(size: int, task: str, names: list[str]) -> Array:
    if task == "classification":
        return np.full(size, -1)
    return np.full(size if task == "regression" and len(names) == 1 else (size, len(names)), np.nan)


def read_targets(
    table: Table,
    positions: list[int],
    task: str | None,
    is_named: bool,
    decimal: str | None,
    notes: list[str],
    known: list[str] | None = None,
) -> Targets:
    """``known`` are a model's names. ``is_named`` says that the user chose the columns."""
    headings = [table.columns[position] for position in positions]
    task = task or _infer_task(table, positions, is_named)
    if task == "classification":
        if len(positions) > 1:
            raise ValueError(f"Classification takes one label column (got {listed(headings)})")
        y, names = _classes(table, positions[0], known, notes)
    elif task == "regression":
        y, names = _amounts(table, positions, decimal), headings
    elif len(positions) > 1 or _is_one_flag(table, positions[0], known):
        y, names = np.column_stack([_flags(table, position) for position in positions]), headings
    else:
        y, names = _tags(table.cells[:, positions[0]], known)
    return Targets(y, names, task)


def _infer_task(table: Table, positions: list[int], is_named: bool) -> str:
    if len(positions) > 1:
        are_flags = all(_is_meant_as_flags(table.cells[:, position]) for position in positions)
        return "multilabel" if are_flags else "regression"
    name, cells = table.columns[positions[0]], table.cells[:, positions[0]]
    values = sorted_texts(cells)
    numbers = [text for text in values if looks_numeric(re.sub(r"[$€£¥%]", "", text).strip())]
    is_measured = len(numbers) > max(_FEW, len(values) / 2) and any(
        re.search(r"[.,]\d*[1-9]|[$€£¥%]", text) for text in numbers
    )
    if is_measured and is_named:
        return "regression"
    if is_measured or len(values) > max(MAX_CLASSES, len(cells) // 2):
        raise ValueError(
            f"The label column {name!r} of {table.source} has {len(values):,} different values, "
            f"such as {listed(values[:3])}, so it holds no classes. Name another with "
            f"label_column=NAME or, to predict these as amounts, pass task='regression'"
        )
    return "classification"


def _classes(
    table: Table, position: int, known: list[str] | None, notes: list[str]
) -> tuple[Array, list[str]]:
    name, cells = table.columns[position], table.cells[:, position]
    if known is not None:
        return positions_in(known, cells), known
    classes = sorted_texts(cells)
    if doubtful := [text for text in classes if text.casefold() in _UNKNOWN]:
        notes.append(
            f"{listed(doubtful)} in {name!r} counts as a class. Only an empty label means "
            f"unlabelled"
        )
    spellings = Counter(map(_spelling, classes))
    if alike := [text for text in classes if spellings[_spelling(text)] > 1]:
        notes.append(
            f"The labels {listed(alike)} are spelt almost alike, and count as different classes"
        )
    singles = set(classes)
    if joined := [text for text in classes if len(_split_tags([text])[0] & singles - {text}) > 1]:
        notes.append(
            f"{listed(joined, 3)} in {name!r} each count as one class. If they are lists of tags, "
            f"pass task='multilabel'"
        )
    return positions_in(classes, cells), classes


def _spelling(text: str) -> str:
    return " ".join(text.casefold().removesuffix(".0").split())


def _amounts(table: Table, positions: list[int], decimal: str | None) -> Array:
    numbers, columns = Numbers(table, positions, decimal), []
    for position in positions:
        values = numbers.read(position, ", or leave it empty")
        if values is None:
            raise ValueError(
                f"The label column {table.columns[position]!r} of {table.source} holds text, such "
                f"as {listed(sorted_texts(table.cells[:, position])[:3])}. Regression needs "
                f"numbers, and several label columns need numbers or 0 and 1"
            )
        columns.append(values)
    return columns[0] if len(columns) == 1 else np.column_stack(columns)


def _is_meant_as_flags(cells: Array) -> bool:
    """A stray cell is then pointed out, and does not turn the column into something else."""
    filled = [text for text in map(str.casefold, cells) if text not in _UNKNOWN]
    return sum(text in _FLAGS for text in filled) >= 0.95 * len(filled)


def _is_one_flag(table: Table, position: int, known: list[str] | None) -> bool:
    """Rather than a column of tags. A model names a flag after its column."""
    if known is None:
        return _is_meant_as_flags(table.cells[:, position])
    return [name.casefold() for name in known] == [table.columns[position].casefold()]


def _flags(table: Table, position: int) -> Array:
    texts = [text.casefold() for text in table.cells[:, position]]
    for row, text in enumerate(texts):
        if text not in _FLAGS and text not in _UNKNOWN:
            raise table.error(
                row,
                f"{table.cells[row, position]!r} in the label column {table.columns[position]!r} "
                f"is not 0 or 1, true or false, yes or no, or empty. Correct it or, for amounts, "
                f"pass task='regression'",
            )
    return np.array([_FLAGS.get(text, np.nan) for text in texts])


def _split_tags(cells: list[str] | Array) -> list[set[str]]:
    """By the separator that most cells have. A list may stand in brackets, as Python's do."""
    mark = max(_BETWEEN_TAGS, key=lambda mark: sum(mark in cell for cell in cells))

    def tags(cell: str) -> list[str]:
        if not (cell.startswith("[") and cell.endswith("]")):
            return cell.split(mark)
        quoted = re.findall("'([^']*)'|\"([^\"]*)\"", cell)  # NumPy's have no commas.
        return ["".join(pair) for pair in quoted] or re.split(rf"[{mark}\s]", cell[1:-1])

    return [{tag.strip() for tag in tags(cell)} - {""} for cell in cells]


def _tags(cells: Array, known: list[str] | None) -> tuple[Array, list[str]]:
    """An empty cell is unlabelled, and ``[]`` a node with no tag."""
    rows = _split_tags(cells)
    names = known or sorted_texts(np.array([*set().union(*rows)], object))
    if len(names) > MAX_CLASSES:
        raise ValueError(
            f"The label column has {len(names):,} different tags, such as {listed(names[:3])}, and "
            f"at most {MAX_CLASSES:,} are supported. Keep the common ones"
        )
    columns = {name: number for number, name in enumerate(names)}
    y = np.zeros((len(rows), len(names)), np.float32)
    for row, tags in enumerate(rows):
        y[row, [columns[tag] for tag in tags & columns.keys()]] = 1
    y[cells == ""] = np.nan
    return y, names
