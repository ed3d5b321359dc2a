"""A node table as ids, features and labels."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any, NamedTuple, cast

import numpy as np
import pandas as pd

from pyg_dualgcn.aliases import Array
from pyg_dualgcn.tables.columns import encode_features
from pyg_dualgcn.tables.encoders import stored_encoder
from pyg_dualgcn.tables.headers import name_node_columns
from pyg_dualgcn.tables.labels import Targets, read_targets, unlabelled
from pyg_dualgcn.tables.table import Table, listed, positions_in

_TOTALS = ("total", "totals", "grand total", "sum")


class Choices(NamedTuple):
    """The options of ``read_graph``, with ``like`` as a model's metadata."""

    id_column: str | int | None
    label_column: str | int | Sequence[str | int] | None
    task: str | None
    end_columns: tuple[str | int | None, str | int | None]
    weight_column: str | int | None
    ignore_columns: Sequence[str | int]
    directed: bool | None
    edge_header: bool | None
    node_header: bool | None
    decimal: str | None
    like: dict[str, Any] | None

    def known(self, key: str) -> Any:
        return None if self.like is None else self.like["columns"].get(key)


class Nodes(NamedTuple):
    ids: Array
    x: Array
    targets: Targets
    columns: dict[str, Any]
    left_out: list[str]


def read_nodes(nodes: Table | None, edge_ids: Array, choices: Choices, notes: list[str]) -> Nodes:
    known = choices.known("features")
    if nodes is None:
        if known:
            raise ValueError(
                f"The model needs a node table with {listed([c['name'] for c in known])}"
            )
        columns: dict[str, Any] = {"id": None, "label": None, "features": []}
        empty = np.empty((0, 0), np.float32)
        return Nodes(np.empty(0, object), empty, _no_targets(0, choices), columns, [])

    wanted = [choices.id_column, *_as_list(choices.label_column), *choices.ignore_columns]
    name_node_columns(nodes, edge_ids, wanted, choices.node_header)
    if not len(nodes.cells):
        raise ValueError(f"{nodes.source} has a header and no nodes")
    id_at, labels_at = _id_and_labels(nodes, choices)
    _check_ids_meet(nodes, id_at, edge_ids, choices.id_column is None)
    _drop_repeats(nodes, id_at)
    targets = _targets(nodes, labels_at, choices, notes)
    is_class = bool(labels_at) and targets.task == "classification"
    _note_strays(nodes, id_at, labels_at[0] if is_class else None, edge_ids, notes)

    ignored = {
        id_at,
        *labels_at,
        *(nodes.position("ignore_columns", c) for c in choices.ignore_columns),
    }
    positions = [position for position in range(len(nodes.columns)) if position not in ignored]
    if known is not None:
        found = [nodes.find(column["name"]) for column in known]
        if missing := [
            column["name"] for column, at in zip(known, found, strict=True) if at is None
        ]:
            raise ValueError(f"{nodes.source} lacks the model's feature columns {listed(missing)}")
        positions = [position for position in found if position is not None]
    stored = None if known is None else list(map(stored_encoder, known))
    x, encoders, left_out = encode_features(nodes, positions, stored, choices.decimal, notes)

    names = [nodes.columns[position] for position in labels_at]
    label = names if len(names) > 1 else next(iter(names), None)
    columns = {
        "id": nodes.columns[id_at],
        "label": label,
        "features": list(map(asdict, encoders)),
        "names": [name for encoder in encoders for name in encoder.output_names()],
    }
    return Nodes(nodes.cells[:, id_at], x, targets, columns, left_out)


def _as_list(columns: Any) -> list[Any]:
    return list(columns) if isinstance(columns, list | tuple) else [columns]


def _no_targets(size: int, choices: Choices) -> Targets:
    task = choices.known("task") or "classification"
    names = [] if choices.like is None else choices.like["class_names"]
    return Targets(unlabelled(size, task, names), names, task)


def _targets(nodes: Table, positions: list[int], choices: Choices, notes: list[str]) -> Targets:
    blank = _no_targets(len(nodes.cells), choices)
    if not positions:
        return blank
    if choices.like is not None:
        return read_targets(nodes, positions, blank.task, True, choices.decimal, notes, blank.names)
    is_named = choices.label_column is not None
    return read_targets(nodes, positions, choices.task, is_named, choices.decimal, notes)


def _id_and_labels(nodes: Table, choices: Choices) -> tuple[int, list[int]]:
    id_at = nodes.find(choices.known("id") or "") or 0
    if choices.id_column is not None:
        id_at = nodes.position("id_column", choices.id_column)
    if choices.label_column is False:
        return id_at, []
    if choices.label_column is not None:
        labels_at = [nodes.position("label_column", c) for c in _as_list(choices.label_column)]
    elif choices.like is not None:
        found = [nodes.find(name or "") for name in _as_list(choices.known("label"))]
        return id_at, [] if None in found else cast(list[int], found)
    elif len(nodes.columns) == 1:
        return id_at, []
    else:
        labels_at = [len(nodes.columns) - 1]
    if id_at in labels_at:
        raise ValueError(
            f"Column {nodes.columns[id_at]!r} of {nodes.source} cannot be both the id and the "
            f"label. Name them with id_column=NAME and label_column=NAME"
        )
    return id_at, list(dict.fromkeys(labels_at))


def _note_strays(
    nodes: Table, id_at: int, label_at: int | None, edge_ids: Array, notes: list[str]
) -> None:
    """A second header or a row of totals looks like a node with no edges."""
    first, last = nodes.cells[[0, -1], id_at]
    if label_at is not None and first not in edge_ids:
        labels = nodes.cells[:, label_at]
        if labels[0] and labels[0] not in labels[1:]:
            problem = f"{first!r} was read as a node. If it is the header, delete the rows above"
            notes.append(nodes.locate(0, problem))
    if last.casefold().rstrip(":") in _TOTALS and last not in edge_ids:
        notes.append(nodes.locate(-1, f"{last!r} was read as a node. Delete it if it is a total"))


def _drop_repeats(nodes: Table, id_at: int) -> None:
    """A row that repeats another counts once. Rows that disagree about an id are refused."""
    codes, _ = pd.factorize(nodes.filled(id_at, "id"))
    _, first = np.unique(codes, return_index=True)
    repeats = np.flatnonzero(first[codes] != np.arange(len(codes)))
    conflicts = repeats[(nodes.cells[repeats] != nodes.cells[first[codes[repeats]]]).any(1)]
    if len(conflicts):
        row = conflicts[0]
        raise nodes.error(
            row,
            f"the id {nodes.cells[row, id_at]!r} is also on {nodes.unit} "
            f"{nodes.lines[first[codes[row]]]}, with other values. Keep one of the rows or, if "
            f"the ids are not in column {nodes.columns[id_at]!r}, pass id_column=NAME",
        )
    if len(repeats):
        nodes.keep_rows(first)


def _check_ids_meet(nodes: Table, id_at: int, edge_ids: Array, by_default: bool) -> None:
    def share(position: int) -> float:
        return float((positions_in(pd.unique(nodes.cells[:, position]), edge_ids) >= 0).mean())

    if not len(edge_ids) or (own := share(id_at)) > 0.5:
        return
    best = max(range(len(nodes.columns)), key=share)
    if share(best) > 0.9 and (by_default or not own):
        remedy = f"Column {nodes.columns[best]!r} has them: pass id_column={nodes.columns[best]!r}"
    elif not own:
        remedy = "Ids are compared as text, so '007', '7' and '7.0' differ"
    else:
        return
    raise ValueError(
        f"Only {own:.0%} of the edges' ids, such as {listed(edge_ids[:2])}, are in column "
        f"{nodes.columns[id_at]!r} of {nodes.source}, which has "
        f"{listed(nodes.cells[:2, id_at])}. {remedy}"
    )
