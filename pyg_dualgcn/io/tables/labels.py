"""Columns of a node table as targets."""

import re
from collections import Counter
from difflib import get_close_matches
from typing import NamedTuple

import numpy as np

from pyg_dualgcn._backend.aliases import Array
from pyg_dualgcn.io.tables.names import words
from pyg_dualgcn.io.tables.numbers import MISSING, Numbers, looks_numeric, undecorated
from pyg_dualgcn.io.tables.options import Options
from pyg_dualgcn.io.tables.table import (
    Table,
    factorized,
    first_row,
    listed,
    positions_in,
    sorted_texts,
    spelt_alike,
)
from pyg_dualgcn.io.tables.tags import likeliest_mark, split_tags

MAX_CLASSES = 1000
_FEW = 20  # So few different values are classes, whatever they look like.
_FLAGS = dict.fromkeys(["1", "1.0", "true", "yes", "y"], 1.0)
_FLAGS |= dict.fromkeys(["0", "0.0", "false", "no", "n"], 0.0)
_UNKNOWN = MISSING | {"-1"}
_MAY_MEAN_UNKNOWN = _UNKNOWN | {"unknown", "unlabelled", "unlabeled", "unk", "missing", "tbd"}


class Targets(NamedTuple):
    y: Array
    names: list[str]  # Of the classes, the labels or the amounts.
    task: str

    @property
    def is_known(self) -> Array:
        if self.task == "classification":
            return self.y >= 0
        return np.asarray(~np.isnan(self.y.reshape(len(self.y), -1)).all(1))


def blank_targets(size: int, task: str, names: list[str]) -> Array:
    if task == "classification":
        return np.full(size, -1)
    return np.full(size if task == "regression" and len(names) == 1 else (size, len(names)), np.nan)


def read_targets(
    table: Table, positions: list[int], known: list[str] | None, options: Options, notes: list[str]
) -> Targets:
    """``known`` are a model's names."""
    headings = [table.columns[position] for position in positions]
    if options.like is None:
        task = options.task or _infer_task(table, positions, options.label_column is not None)
    else:
        task = options.known("task") or "classification"
    if task == "classification":
        if len(positions) > 1:
            raise ValueError(f"Classification takes one label column (got {listed(headings)})")
        y, names = _classes(table, positions[0], known, notes)
    elif task == "regression":
        y, names = _amounts(table, positions, options.decimal), headings
    elif len(positions) > 1 or _is_one_flag(table, positions[0], known):
        remedy = " or, for amounts, pass task='regression'"
        flags = [read_flags(table, position, "label", remedy) for position in positions]
        y, names = np.column_stack(flags), headings
    else:
        y, names = _tags(table.texts(positions[0]), known)
    return Targets(y, names, task)


def _infer_task(table: Table, positions: list[int], is_named: bool) -> str:
    """``is_named`` says that the user chose the columns."""
    if len(positions) > 1:
        are_flags = all(_is_meant_as_flags(table.texts(position)) for position in positions)
        return "multilabel" if are_flags else "regression"
    name, cells = table.columns[positions[0]], table.texts(positions[0])
    values = sorted_texts(cells)
    numbers = [text for text in values if looks_numeric(undecorated(text))]
    is_numeric = len(numbers) > max(_FEW, len(values) / 2)
    is_measured = is_numeric and any(
        re.search(r"[.,]\d*[1-9]|e-", text) or undecorated(text) != text for text in numbers
    )
    if is_measured and is_named:
        return "regression"
    # Class numbers run on from 0 or 1, and amounts are scattered.
    are_distinct = len(values) > 0.9 * (cells != "").sum()
    is_scattered = is_numeric and are_distinct and str(len(values) // 2) not in values
    if is_measured or is_scattered or len(values) > max(_FEW, len(cells) // 2):
        content = "amounts" if is_numeric else "names or texts"
        remedy = "to predict these, pass task='regression'"
        if not is_numeric:
            remedy = "if each cell is a list of tags, pass task='multilabel'"
        raise ValueError(
            f"The label column {name!r} of {table.source} has {len(values):,} different values, "
            f"such as {listed(values[:3])}: these are {content}, not classes. Name another with "
            f"label_column=NAME or, {remedy}. If they are classes, pass task='classification'"
        )
    return "classification"


def _classes(
    table: Table, position: int, known: list[str] | None, notes: list[str]
) -> tuple[Array, list[str]]:
    name, cells = table.columns[position], table.texts(position)
    if known is not None:
        return positions_in(known, cells), known
    classes = sorted_texts(cells)
    if doubtful := [text for text in classes if text.casefold() in _MAY_MEAN_UNKNOWN]:
        notes.append(
            f"{listed(doubtful)} in {name!r} counts as a class. If it means that the label is "
            f"not known, pass unlabelled={doubtful[0]!r}"
        )
    if alike := spelt_alike(classes) or _misspelt(Counter(filter(None, cells))):
        notes.append(
            f"The labels {listed(alike)} are spelt almost alike, and count as different classes"
        )
    singles, lists = set(classes), split_tags(classes, likeliest_mark(classes))
    pairs = zip(classes, lists, strict=True)
    if joined := [text for text, tags in pairs if len(tags & singles - {text}) > 1]:
        notes.append(
            f"{listed(joined, 3)} in {name!r} each count as one class. If they are lists of tags, "
            f"pass task='multilabel'"
        )
    return positions_in(classes, cells), classes


def _misspelt(counts: Counter[str]) -> list[str]:
    """Rare classes, each with a common one that is a slip away. Numbers and initials are not."""
    found = []
    stems = {text: [word for word in words(text) if len(word) > 2] for text in counts}
    for text, count in counts.items() if len(counts) <= MAX_CLASSES else ():
        common = [other for other in counts if count <= min(_FEW, counts[other] / 5)]
        for near in get_close_matches(text, common, 1, 0.75):
            if stems[near] != stems[text] and abs(len(near) - len(text)) < 2:
                found += [text, near]
    return list(dict.fromkeys(found))


def _amounts(table: Table, positions: list[int], decimal: str | None) -> Array:
    numbers, columns = Numbers(table, positions, decimal), []
    for position in positions:
        values = numbers.read(position, ", or leave it empty")
        if values is None:
            raise ValueError(
                f"The label column {table.columns[position]!r} of {table.source} holds text, such "
                f"as {listed(sorted_texts(table.texts(position))[:3])}. Regression needs "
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
        return _is_meant_as_flags(table.texts(position))
    return [name.casefold() for name in known] == [table.columns[position].casefold()]


def read_flags(table: Table, position: int, role: str, remedy: str) -> Array:
    codes, texts = factorized(table.values[position])
    folded = [text.casefold() for text in texts]
    is_odd = np.array([text not in _FLAGS and text not in _UNKNOWN for text in folded])
    if (row := first_row(is_odd[codes])) is not None:
        raise table.error(
            row,
            f"{texts[codes[row]]!r} in the {role} column {table.columns[position]!r} is not 0 or "
            f"1, true or false, yes or no, or empty. Correct it{remedy}",
        )
    return np.take([_FLAGS.get(text, np.nan) for text in folded], codes)


def _tags(cells: Array, known: list[str] | None) -> tuple[Array, list[str]]:
    """An empty cell is unlabelled, and ``[]`` a node with no tag."""
    rows = split_tags(cells, likeliest_mark(cells))
    names = known or sorted_texts(set().union(*rows))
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
