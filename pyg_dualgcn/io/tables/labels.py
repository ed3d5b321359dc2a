"""Columns of a node table as targets."""

import re
from collections import Counter
from difflib import get_close_matches
from typing import NamedTuple

import numpy as np
import pandas as pd

from pyg_dualgcn._backend.aliases import Array
from pyg_dualgcn._backend.messages import argument, decided, doubt
from pyg_dualgcn.io.tables.categories import (
    folded,
    in_usual_spelling,
    likeliest_mark,
    positions_by_spelling,
    split_tags,
)
from pyg_dualgcn.io.tables.column_names import words
from pyg_dualgcn.io.tables.numbers import MISSING, Numbers, looks_numeric, undecorated
from pyg_dualgcn.io.tables.options import Options, as_list
from pyg_dualgcn.io.tables.table import Table, factorized, first_row, listed, sorted_texts

MAX_CLASSES = 1000
_FEW = 20  # So few different values are classes, whatever they look like.
_FLAGS = dict.fromkeys(["1", "1.0", "true", "yes", "y"], 1.0)
_FLAGS |= dict.fromkeys(["0", "0.0", "false", "no", "n"], 0.0)
_UNKNOWN = MISSING | {"-1"}
_MAY_MEAN_UNKNOWN = {"na", "none", "-", "-1", "unknown", "unk", "missing"}
_MEAN_UNKNOWN = MISSING - _MAY_MEAN_UNKNOWN | {"unlabelled", "unlabeled", "tbd"}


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
    table: Table, positions: list[int], known: list[str] | None, options: Options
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
        y, names = _classes(table, positions[0], known, options)
    elif task == "regression":
        y, names = _amounts(table, positions, options.decimal), headings
    elif len(positions) > 1 or _is_one_flag(table, positions[0], known):
        remedy = f" or, for amounts, pass {argument('task', 'regression')}"
        flags = [read_flags(table, position, "label", remedy) for position in positions]
        y, names = np.column_stack(flags), headings
    else:
        y, names = _tags(table, positions[0], known, options)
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
    is_ordered, has_gaps = _spread_of_counts(cells) if is_numeric else (False, False)
    if is_named and (is_measured or (is_ordered and has_gaps)):
        return "regression"
    # Class numbers run on from 0 or 1, and amounts are scattered.
    are_distinct = len(values) > 0.9 * (cells != "").sum()
    is_scattered = is_numeric and are_distinct and str(len(values) // 2) not in values
    if is_measured or is_ordered or is_scattered or len(values) > max(_FEW, len(cells) // 2):
        readings = {"If they are classes": {"task": "classification"}}
        if is_numeric:
            readings["To predict them as amounts"] = {"task": "regression"}
        else:
            readings["If each is a list of tags"] = {"task": "multilabel"}
        doubt(
            f"The label column {name!r} of {table.source} has {len(values):,} different values, "
            f"such as {listed(values[:3])}. Another can be named with {argument('label_column')}",
            readings,
        )
        return "regression" if is_numeric else "classification"
    return "classification"


def _spread_of_counts(cells: Array) -> tuple[bool, bool]:
    """Whether neighbouring whole numbers are about equally common, as counts are and the numbers
    of classes are not, unless they were sorted by size. And whether any is skipped."""
    whole = pd.Series(cells).str.extract(r"^(-?\d+)(?:\.0+)?$")[0].dropna()
    values, counts = np.unique(whole.astype(float), return_counts=True)
    if len(values) <= _FEW:
        return False, False
    sizes = np.log(counts)
    # Without an order, the squared step from one to the next is twice the variance.
    is_ordered = np.square(np.diff(sizes)).mean() < 0.7 * sizes.var() and np.ptp(sizes) > 1
    return bool(is_ordered), bool(np.diff(values).max() > 1)


def _classes(
    table: Table, position: int, known: list[str] | None, options: Options
) -> tuple[Array, list[str]]:
    codes, texts = factorized(table.values[position])
    if known is None:
        counts = Counter(dict(zip(texts, np.bincount(codes).tolist(), strict=True)))
        known = _names(counts, table.columns[position], options)
        lists, singles = split_tags(known, likeliest_mark(known)), set(known)
        pairs = zip(known, lists, strict=True)
        joined = [text for text, tags in pairs if len(tags & singles - {text}) > 1]
        if joined and options.task is None and options.like is None:
            doubt(
                f"{listed(joined, 3)} in {table.columns[position]!r} may be lists of tags.",
                {"If so": {"task": "multilabel"}, "If each is a class": {"task": "classification"}},
            )
    positions = positions_by_spelling(known, texts)
    return np.array([positions.get(text, -1) for text in texts], np.int64)[codes], known


def _names(counts: Counter[str], column: str, options: Options) -> list[str]:
    """Of the classes or tags. An empty text among ``unlabelled`` takes all as they are written."""
    given = as_list(options.chosen("unlabelled"))
    if "" in given:
        return sorted_texts(counts)
    del counts[""]
    counts = in_usual_spelling(counts)
    if blanks := sorted_texts(text for text in counts if folded(text) in _MEAN_UNKNOWN):
        decided(f"{listed(blanks)} in {column!r} means no label")
    names = sorted_texts(counts.keys() - {*blanks})
    # Programs write "None" for a missing value, and people "none" for a class.
    unknown = [text for text in names if folded(text) in _MAY_MEAN_UNKNOWN and text != "none"]
    unknown = unknown if len(names) - len(unknown) > 1 else []  # As with the classes -1 and 1.
    slips = _misspelt(counts)
    problems = [f"{listed(unknown)} may mean no label"] if unknown else []
    problems += [f"{text!r} may be a slip for {near!r}" for text, near in slips.items()]
    if problems:
        doubt(
            f"In column {column!r}, {', and '.join(problems)}.",
            {
                "If so, correct the cells or pass": {"unlabelled": [*given, *unknown, *slips]},
                "To take the labels as they are written": {"unlabelled": [*given, ""]},
            },
        )
    return names


def _misspelt(counts: Counter[str]) -> dict[str, str]:
    """Rare classes, each with a common one that is a slip away. Numbers and initials are not."""
    found = {}
    stems = {text: [word for word in words(text) if len(word) > 2] for text in counts}
    for text, count in counts.items() if len(counts) <= MAX_CLASSES else ():
        common = [other for other in counts if counts[other] >= (5 if count < 3 else 50) * count]
        for near in get_close_matches(text, common, 1, 0.8):
            if stems[near] != stems[text] and abs(len(near) - len(text)) < 2 and count <= _FEW:
                found[text] = near
    return found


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


def _tags(
    table: Table, position: int, known: list[str] | None, options: Options
) -> tuple[Array, list[str]]:
    """An empty cell is unlabelled, and ``[]`` a node with no tag."""
    cells = table.texts(position)
    rows = split_tags(cells, likeliest_mark(cells))
    counts = Counter(tag for row in rows for tag in row)
    names = known or _names(counts, table.columns[position], options)
    if len(names) > MAX_CLASSES:
        raise ValueError(
            f"The label column has {len(names):,} different tags, such as {listed(names[:3])}, and "
            f"at most {MAX_CLASSES:,} are supported. Keep the common ones"
        )
    columns = positions_by_spelling(names, counts)
    y = np.zeros((len(rows), len(names)), np.float32)
    for row, tags in enumerate(rows):
        y[row, [columns[tag] for tag in tags & columns.keys()]] = 1
    blanks = {cell for cell in set(cells) - columns.keys() if folded(cell) in _MEAN_UNKNOWN}
    y[[cell in blanks for cell in cells]] = np.nan
    return y, names
