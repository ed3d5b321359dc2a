"""A table's own split into training, validation and test nodes, and what one is drawn by."""

import re
from collections.abc import Container
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch
from torch import Tensor

from pyg_dualgcn._backend.aliases import Array
from pyg_dualgcn._backend.messages import argument, doubt
from pyg_dualgcn.io.tables.clock import Span, read_times
from pyg_dualgcn.io.tables.labels import Targets, read_flags
from pyg_dualgcn.io.tables.numbers import MISSING
from pyg_dualgcn.io.tables.options import Options, as_list
from pyg_dualgcn.io.tables.table import (
    Cells,
    Table,
    as_numpy,
    factorized,
    first_row,
    listed,
    matches,
)
from pyg_dualgcn.tasks.splits import repeated_entity, split_by_time

_ROLES = (
    "train|training|trn|tr",
    "val|valid|validation|validate|dev|development|eval|va",
    "test|testing|tst|te|holdout",
)
_OUTSIDE = MISSING | {"unlabelled", "unlabeled", "unused", "unknown", "other", "predict"}
_FLAG = "(?i)|[01]([.]0)?|true|false|yes|no"
_NO_ROLE = -1


def split_positions(nodes: Table, given: object, taken: set[int]) -> list[int]:
    """The columns that are named, or else those that plainly hold a split."""
    if named := as_list(given):
        return [nodes.position("split_column", column) for column in named]
    free = [at for at in range(len(nodes.columns)) if at not in taken]
    masks = [at for at in free if _mask_role(nodes.columns[at]) != _NO_ROLE]
    masks = [at for at in masks if matches(nodes.values[at], _FLAG).all()]
    names = [nodes.columns[at] for at in masks]
    # One column called "test" or "train" may be a medical test, or a way to travel.
    has_training = any(_mask_role(name) == 0 for name in names)
    if any("mask" in name.casefold() for name in names) or (has_training and len(masks) > 1):
        return masks
    return [at for at in free if _is_split(nodes, at)][:1]


def set_masks(
    store: Any,
    table: Table,
    positions: list[int],
    rows: Array,
    targets: Targets,
    options: Options,
    prefix: str = "",
) -> list[str]:
    """From these columns of a table whose rows are the nodes ``rows``. Returns their names."""
    roles, is_known = np.full(store.num_nodes, -1), targets.is_known
    entity = store.entity[rows]
    roles[rows], times = read_split(table, positions, is_known[rows], entity, options, prefix)
    if times is not None and "time" not in store:
        store.label_time = torch.full((store.num_nodes,), torch.nan, dtype=torch.float64)
        store.label_time[rows] = torch.tensor(times)
    for role, name in enumerate(("train_mask", "val_mask", "test_mask")):
        mask = (roles == role) & (is_known if is_known.any() else True)
        if mask.any() or role == 0:
            store[name] = torch.from_numpy(mask)
    return [table.columns[position] for position in positions]


def check_no_split(table: Table, options: Options, free: Container[str]) -> None:
    """Of a table whose rows are not those of the labels, when these have no split."""
    taken = {at for at, name in enumerate(table.columns) if name not in free}
    if options.split_column is None and (positions := split_positions(table, None, taken)):
        names = listed([table.columns[at] for at in positions])
        remedies: dict[str, dict[str, Any]] = {
            "To use it, move it to the table that has the labels": {},
            "To have a split drawn": {"split_column": False},
        }
        doubt(f"The split in {names} of {table.source} would not be used.", remedies)


def set_entity(
    store: Any,
    ranks: Array,
    things: dict[str, Array],
    targets: Targets,
    is_timed: bool,
    distant: Container[str] = (),
) -> str | None:
    """Sets ``entity``, by which splits are drawn: the rank of the thing that a row's label is
    about, or else the row's own. ``things`` has, by name, the rank of what each row refers to."""
    candidates = {name: torch.tensor(each) for name, each in things.items()}
    name = repeated_entity(candidates, store.y, torch.tensor(targets.is_known), is_timed, distant)
    if name is not None:
        ranks = np.where(things[name] < 0, ranks + things[name].max() + 1, things[name])
    store.entity = torch.tensor(ranks)
    return name


def ranks_of(columns: list[Cells]) -> Array:
    """Each row's place in an order that the cells decide, and the file's order does not."""
    keys = [each for cells in columns for each in (pc.binary_length(cells), cells)]
    table = pa.table(keys, list(map(str, range(len(keys)))))
    order = pc.sort_indices(table, [(name, "ascending") for name in table.column_names])
    return as_numpy(order).argsort()


def read_split(
    nodes: Table,
    positions: list[int],
    labelled: Array,
    entity: Tensor,
    options: Options,
    prefix: str,
) -> tuple[Array, Array | None]:
    """For each row, 0 to train, 1 to validate, 2 to test, or -1; and any time of its label."""
    if _are_masks(nodes, positions):
        return _from_masks(nodes, positions), None
    (position,) = positions
    if is_by_time(nodes, positions):
        return _by_time(nodes, position, labelled, entity, options, prefix)
    codes, texts = factorized(nodes.values[position])
    roles = np.array(list(map(_role, texts)))
    is_odd = (roles == _NO_ROLE) & [text.casefold() not in _OUTSIDE for text in texts]
    if (row := first_row(is_odd[codes])) is not None:
        raise nodes.error(
            row,
            f"{texts[codes[row]]!r} in column {nodes.columns[position]!r} is not train, val, test "
            f"or empty",
        )
    return np.take(roles, codes), None


def is_by_time(nodes: Table, positions: list[int]) -> bool:
    if _are_masks(nodes, positions):
        return False
    return all(_role(text) == _NO_ROLE for text in nodes.values[positions[0]].unique().to_pylist())


def _role(text: str) -> int:
    word = re.sub(r"[-_ ]?(set|mask)$|[-_ ]", "", text.casefold())
    return next((role for role, words in enumerate(_ROLES) if word in words.split("|")), _NO_ROLE)


def _mask_role(name: str) -> int:
    word = re.sub(r"^(is|in|mask)[-_ ]?", "", name.casefold())
    return _role(word) if len(word) > 2 else _NO_ROLE


def _are_masks(nodes: Table, positions: list[int]) -> bool:
    is_named = _mask_role(nodes.columns[positions[0]]) != _NO_ROLE
    return len(positions) > 1 or (is_named and not _is_split(nodes, positions[0]))


def _is_split(nodes: Table, position: int) -> bool:
    head = nodes.head[:, position]
    if head.any() and not any(cell[:1].isalpha() for cell in head):
        return False
    texts = nodes.values[position].unique()
    if len(texts) > 20:
        return False
    roles = [_role(text) for text in texts.to_pylist() if text.casefold() not in _OUTSIDE]
    known = set(roles) - {_NO_ROLE}
    is_named = nodes.columns[position].casefold() in ("split", "set", "subset", "partition")
    return bool(known) if is_named else 0 in known and len(known) > 1 and _NO_ROLE not in roles


def _from_masks(nodes: Table, positions: list[int]) -> Array:
    names = [nodes.columns[position] for position in positions]
    roles = list(map(_mask_role, names))
    if _NO_ROLE in roles and len(roles) == 3:
        roles = [0, 1, 2]
    if _NO_ROLE in roles or len(set(roles)) < len(roles):
        raise ValueError(
            f"The columns {listed(names)} of {nodes.source} are not one mask each for training, "
            f"validation and testing. Name three, in that order, with {argument('split_column')}"
        )
    masks = np.column_stack([read_flags(nodes, at, "mask", "") == 1 for at in positions])
    if (row := first_row(masks.sum(1) > 1)) is not None:
        raise nodes.error(row, f"the node is in more than one of {listed(names)}. Keep one")
    return np.where(masks.any(1), np.array(roles)[masks.argmax(1)], _NO_ROLE if 0 in roles else 0)


def _by_time(
    nodes: Table, position: int, labelled: Array, entity: Tensor, options: Options, prefix: str
) -> tuple[Array, Array]:
    name, ends = nodes.columns[position], None
    times, _, clock = read_times(nodes, position, prefix + name, options)
    if options.horizon is not None:
        ends = torch.tensor(Span.parse(options.horizon, clock).after(times))
    split = split_by_time(
        torch.tensor(times), torch.tensor(labelled), entity=entity, label_time=ends
    )
    if split is None or (split.val is None and ends is None):
        raise ValueError(
            f"To split by column {name!r} of {nodes.source}, the labelled nodes need at least "
            f"three different dates in it that span any horizon, or the words train, val and test"
        )
    masks = [False if mask is None else mask.numpy() for mask in split]
    return np.select(masks, [0, 1, 2], _NO_ROLE), times if ends is None else ends.numpy()
