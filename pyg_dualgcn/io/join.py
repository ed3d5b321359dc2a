"""Joining an edge table, a node table and a feature table on their ids."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch_geometric.data import Data
from torch_geometric.utils import coalesce, to_undirected

from pyg_dualgcn.io.columns import encode_features, encode_labels, positions_in, sorted_texts
from pyg_dualgcn.io.headers import name_edge_columns, name_feature_columns, name_node_columns
from pyg_dualgcn.io.numbers import Numbers
from pyg_dualgcn.io.table import Table, listed
from pyg_dualgcn.ops.jit import Array

_TOTALS = ("total", "totals", "grand total", "sum")


class Choices(NamedTuple):
    """The options of ``read_graph``, with ``like`` as a model's metadata."""

    id_column: str | int | None
    label_column: str | int | None
    end_columns: tuple[str | int | None, str | int | None]
    weight_column: str | int | None
    ignore_columns: Sequence[str | int]
    directed: bool | None
    edge_header: bool | None
    node_header: bool | None
    decimal: str | None
    like: dict[str, Any] | None

    def known(self, key: str) -> Any:
        return None if self.like is None else self.like["columns"][key]


class _Nodes(NamedTuple):
    ids: Array
    x: Array
    y: Array
    class_names: list[str]
    columns: dict[str, Any]
    left_out: list[str]


def join_tables(
    edges: Table, nodes: Table | None, features: Table | None, choices: Choices
) -> tuple[Data, list[str]]:
    """The graph, and what its reader should be warned of."""
    notes: list[str] = []
    ends = name_edge_columns(edges, nodes, choices.edge_header, choices.end_columns)
    codes, edge_ids = pd.factorize(np.stack([edges.filled(end, "id") for end in ends], 1).ravel())
    table = _read_nodes(nodes, edge_ids, choices, notes)

    strangers = edge_ids[positions_in(table.ids, edge_ids) < 0]
    if nodes is not None and len(strangers):
        notes.append(
            f"{len(strangers):,} ids in {edges.source} are not in {nodes.source}, and became "
            f"unlabelled nodes with no features: {listed(strangers, 3)}"
        )
    ids = np.concatenate([table.ids, strangers])
    data = Data(num_nodes=len(ids), node_ids=ids.tolist(), class_names=table.class_names)
    data.y = torch.from_numpy(np.concatenate([table.y, np.full(len(strangers), -1)]))

    pairs = torch.from_numpy(positions_in(ids, edge_ids)[codes].reshape(-1, 2).T)
    weight_column, weight = _read_weights(edges, ends, choices)
    directed = bool(choices.known("directed") if choices.directed is None else choices.directed)
    data.edge_index, data.edge_weight = coalesce(pairs, weight, len(ids))
    if not directed:
        data.edge_index, data.edge_weight = to_undirected(
            data.edge_index, data.edge_weight, len(ids), "max"
        )

    dense = torch.from_numpy(np.pad(table.x, ((0, len(strangers)), (0, 0))))
    names, sparse = _read_sparse(features, ids, choices, notes)
    if names:
        data.x = torch.cat([dense.to_sparse(), sparse], dim=1).coalesce()
    elif dense.size(1):
        data.x = dense
    elif choices.like is not None:
        data.x = _known_one_hot(ids, choices.like["node_ids"])
    data.columns = table.columns | {"sparse": names, "weight": weight_column, "directed": directed}

    unused = [
        name for i, name in enumerate(edges.columns) if i not in ends and name != weight_column
    ]
    data.summary = _summary(data, table.left_out + unused)
    return data, notes


def _read_nodes(nodes: Table | None, edge_ids: Array, choices: Choices, notes: list[str]) -> _Nodes:
    known = choices.known("features")
    class_names = None if choices.like is None else choices.like["class_names"]
    if nodes is None:
        if known:
            raise ValueError(
                f"The model needs a node table with {listed([c['name'] for c in known])}"
            )
        empty = np.empty(0, np.int64)
        columns: dict[str, Any] = {"id": None, "label": None, "features": []}
        return _Nodes(
            empty.astype(object),
            np.empty((0, 0), np.float32),
            empty,
            class_names or [],
            columns,
            [],
        )

    wanted = [choices.id_column, choices.label_column, *choices.ignore_columns]
    name_node_columns(nodes, edge_ids, wanted, choices.node_header)
    if not len(nodes.cells):
        raise ValueError(f"{nodes.source} has a header and no nodes")
    id_at, label_at = _id_and_label(nodes, choices)
    _check_ids_meet(nodes, id_at, edge_ids, choices.id_column is None)
    _drop_repeats(nodes, id_at)
    _note_strays(nodes, id_at, label_at, edge_ids, notes)

    ignored = {
        id_at,
        label_at,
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
    x, described, left_out = encode_features(nodes, positions, known, choices.decimal, notes)

    y, label = np.full(len(x), -1), None
    if label_at is not None:
        y, class_names = encode_labels(nodes, label_at, class_names, notes)
        label = nodes.columns[label_at]
    columns = {"id": nodes.columns[id_at], "label": label, "features": described}
    return _Nodes(nodes.cells[:, id_at], x, y, class_names or [], columns, left_out)


def _id_and_label(nodes: Table, choices: Choices) -> tuple[int, int | None]:
    id_at = nodes.find(choices.known("id") or "") or 0
    if choices.id_column is not None:
        id_at = nodes.position("id_column", choices.id_column)
    if choices.label_column is False:
        return id_at, None
    if choices.label_column is not None:
        label_at = nodes.position("label_column", choices.label_column)
    elif choices.like is not None:
        return id_at, nodes.find(choices.known("label") or "")
    elif len(nodes.columns) == 1:
        return id_at, None
    else:
        label_at = len(nodes.columns) - 1
    if label_at == id_at:
        raise ValueError(
            f"Column {nodes.columns[id_at]!r} of {nodes.source} cannot be both the id and the "
            f"label. Name them with id_column=NAME and label_column=NAME"
        )
    return id_at, label_at


def _note_strays(
    nodes: Table, id_at: int, label_at: int | None, edge_ids: Array, notes: list[str]
) -> None:
    """A second header or a row of totals looks like a node with no edges."""
    first, last = nodes.cells[[0, -1], id_at]
    labels = nodes.cells[:, id_at if label_at is None else label_at]
    if label_at is not None and labels[0] and labels[0] not in labels[1:] and first not in edge_ids:
        notes.append(
            str(
                nodes.error(
                    0,
                    f"{first!r} was read as a node. If it is the header, delete the rows above",
                )
            )
        )
    if last.casefold().rstrip(":") in _TOTALS and last not in edge_ids:
        notes.append(
            str(nodes.error(-1, f"{last!r} was read as a node. Delete it if it is a total"))
        )


def _drop_repeats(nodes: Table, id_at: int) -> None:
    """A row that repeats another counts once. Rows that disagree about an id are refused."""
    codes, _ = pd.factorize(nodes.filled(id_at, "id"))
    _, first = np.unique(codes, return_index=True)
    repeats = np.flatnonzero(first[codes] != np.arange(len(codes)))
    for row in repeats[(nodes.cells[repeats] != nodes.cells[first[codes[repeats]]]).any(1)][:1]:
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


def _read_weights(
    edges: Table, ends: tuple[int, int], choices: Choices
) -> tuple[str | None, Tensor | None]:
    column = choices.weight_column
    if column is None and choices.like is not None:
        column = choices.known("weight") or False
    if column is False:
        return None, None
    if column is not None:
        position: int | None = edges.position("weight_column", column)
    else:
        position = edges.find("weight") if edges.has_header else edges.find("2")
    if position is None:
        return None, None
    if position in ends:
        raise ValueError(
            f"Column {edges.columns[position]!r} of {edges.source} cannot hold both ids and weights"
        )
    remedy = ", or pass weight_column=False"
    weight = Numbers(edges, [position], choices.decimal).read_all(position, "weight", remedy)
    for row in np.flatnonzero(weight < 0)[:1]:
        raise edges.error(row, f"the weight {weight[row]:g} is negative. Correct it{remedy}")
    return edges.columns[position], torch.from_numpy(weight).float()


def _read_sparse(
    features: Table | None, ids: Array, choices: Choices, notes: list[str]
) -> tuple[list[str], Tensor]:
    names = choices.known("sparse")
    if features is None:
        if names:
            raise ValueError("The model was trained with a table of features. Pass features=FILE")
        return [], torch.empty(0)
    name_feature_columns(features, ids)
    owners, cells = features.filled(0, "id"), features.filled(1, "feature")
    names = sorted_texts(cells) if names is None else names
    rows, cols = positions_in(ids, owners), positions_in(names, cells)
    for row in np.flatnonzero(rows < 0)[:1]:
        raise features.error(row, f"the node {owners[row]!r} is in neither of the other tables")
    if unseen := sorted_texts(cells[cols < 0]):
        notes.append(f"Features that the model never saw were left out: {listed(unseen)}")
    values = np.ones(len(rows))
    if len(features.columns) == 3:
        values = Numbers(features, [2], choices.decimal).read_all(2, "value")

    entries = pd.DataFrame({"row": rows, "col": cols, "value": values})[cols >= 0].drop_duplicates()
    for row in entries.index[entries.duplicated(["row", "col"])][:1]:
        raise features.error(
            row, f"node {owners[row]!r} has a second value for {cells[row]!r}. Keep one"
        )
    indices = torch.tensor(entries[["row", "col"]].to_numpy().T)
    stored = torch.tensor(entries["value"].to_numpy(np.float32))
    return names, torch.sparse_coo_tensor(
        indices, stored, (len(ids), len(names)), check_invariants=True
    )


def _known_one_hot(ids: Array, known: list[str]) -> Tensor:
    cols = positions_in(known, ids)
    if (cols < 0).any():
        raise ValueError(
            f"The model was trained without features, so it learnt one vector for each node and "
            f"cannot score the {(cols < 0).sum():,} new ones ({listed(ids[cols < 0], 3)}). "
            f"Train again on the whole graph, or with features"
        )
    indices = torch.stack([torch.arange(len(ids)), torch.from_numpy(cols)])
    shape = (len(ids), len(known))
    return torch.sparse_coo_tensor(indices, torch.ones(len(ids)), shape, check_invariants=True)


def _summary(data: Data, left_out: list[str]) -> str:
    columns, (source, target) = data.columns, data.edge_index
    kind = "directed" if columns["directed"] else "undirected"
    edges = (
        f"{len(source) if columns['directed'] else int((source <= target).sum()):,} {kind} edges"
    )
    has_features = columns["features"] or columns["sparse"]
    parts = [
        f"{data.num_nodes:,} nodes",
        edges if columns["weight"] is None else f"{edges} weighted by column {columns['weight']!r}",
        f"{data.x.size(1):,} features" if has_features else "one-hot features",
        "no labels"
        if columns["label"] is None
        else f"{int((data.y >= 0).sum()):,} labels of {len(data.class_names)} classes "
        f"from column {columns['label']!r}",
    ]
    return ", ".join(parts) + (f"; left out {listed(left_out)}" if left_out else "")
