"""Joining an edge table, a node table and a feature table on their ids."""

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch_geometric.data import Data
from torch_geometric.utils import coalesce, to_undirected

from pyg_dualgcn.aliases import Array
from pyg_dualgcn.tables.headers import name_edge_columns, name_feature_columns
from pyg_dualgcn.tables.labels import unlabelled
from pyg_dualgcn.tables.nodes import Choices, read_nodes
from pyg_dualgcn.tables.numbers import Numbers
from pyg_dualgcn.tables.table import Table, first_row, listed, positions_in, sorted_texts
from pyg_dualgcn.tasks.choice import task_of


def join_tables(
    edges: Table, nodes: Table | None, features: Table | None, choices: Choices
) -> tuple[Data, list[str]]:
    """The graph, and what its reader should be warned of."""
    notes: list[str] = []
    ends = name_edge_columns(edges, nodes, choices.edge_header, choices.end_columns)
    codes, edge_ids = pd.factorize(np.stack([edges.filled(end, "id") for end in ends], 1).ravel())
    table = read_nodes(nodes, edge_ids, choices, notes)

    strangers = edge_ids[positions_in(table.ids, edge_ids) < 0]
    if nodes is not None and len(strangers):
        notes.append(
            f"{len(strangers):,} ids in {edges.source} are not in {nodes.source}, and became "
            f"unlabelled nodes with no features: {listed(strangers, 3)}"
        )
    ids = np.concatenate([table.ids, strangers])
    data = Data(num_nodes=len(ids), node_ids=ids.tolist(), class_names=table.targets.names)
    y, class_names, task = table.targets
    data.y = torch.from_numpy(np.concatenate([y, unlabelled(len(strangers), task, class_names)]))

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
    if task != "classification":
        data.columns["task"] = task

    unused = [
        name for i, name in enumerate(edges.columns) if i not in ends and name != weight_column
    ]
    data.summary = _summary(data, table.left_out + unused)
    return data, notes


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
    if (row := first_row(weight < 0)) is not None:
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
    if (row := first_row(rows < 0)) is not None:
        raise features.error(row, f"the node {owners[row]!r} is in neither of the other tables")
    if unseen := sorted_texts(cells[cols < 0]):
        notes.append(f"Features that the model never saw were left out: {listed(unseen)}")
    values = np.ones(len(rows))
    if len(features.columns) == 3:
        values = Numbers(features, [2], choices.decimal).read_all(2, "value")

    entries = pd.DataFrame({"row": rows, "col": cols, "value": values})[cols >= 0].drop_duplicates()
    if len(repeats := entries.index[entries.duplicated(["row", "col"])]):
        row = int(repeats[0])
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
        _labels_summary(data),
    ]
    return ", ".join(parts) + (f"; left out {listed(left_out)}" if left_out else "")


def _labels_summary(data: Data) -> str:
    label, task = data.columns["label"], task_of(data.columns)
    if label is None:
        return "no labels"
    count, size = int(task.known(task.targets(data.y, data.num_nodes)).sum()), len(data.class_names)
    content = {
        "classification": f"{count:,} labels of {size} classes",
        "multilabel": f"{count:,} nodes with any of {size} labels",
        "regression": f"{count:,} nodes with amounts",
    }
    source = f"columns {listed(label)}" if isinstance(label, list) else f"column {label!r}"
    return f"{content[task.name]} from {source}"
