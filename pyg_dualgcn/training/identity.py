"""Everything that decides a fit's result, by the name that a user knows it by."""

import json
import zlib
from collections.abc import Iterable
from dataclasses import asdict
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Data, HeteroData

from pyg_dualgcn._backend.aliases import Array
from pyg_dualgcn._backend.extras import is_installed
from pyg_dualgcn._backend.ops.backend import as_array
from pyg_dualgcn._backend.ops.edges import adjacency_of, read_edges
from pyg_dualgcn._backend.ops.features import checked_entries
from pyg_dualgcn.tasks.goal import Goal
from pyg_dualgcn.training.data.labels import Labels
from pyg_dualgcn.training.network.checkpoint import SEARCH
from pyg_dualgcn.training.recipe import Recipe
from pyg_dualgcn.transforms.features.rows import row_chunks
from pyg_dualgcn.transforms.ppmi.attributes import ppmi_of


def settings_identity(recipe: Recipe, goal: Goal, labels: Labels) -> dict[str, Any]:
    settings = json.loads(json.dumps(asdict(recipe)))
    return {f"recipe.{name}": value for name, value in settings.items()} | {
        "task": goal.task.name,
        "metric": goal.metric.name,
        "class_weight": None if goal.class_weight is None else goal.class_weight.tolist(),
        "num_classes": goal.num_outputs,
        "data.y under train_mask": digest([as_array(labels.train)]),
        "data.y under val_mask": None if labels.val is None else digest([as_array(labels.val)]),
    }


def graph_identity(
    data: Data, x: Tensor, edge_attr: Tensor | None, recipe: Recipe
) -> dict[str, Any]:
    """Of the inputs, since the last bits of what is derived from them differ between machines."""
    ppmi = None
    if recipe.second_graph == "ppmi" and "ppmi_edge_index" in data:
        ppmi = _digest_edges(*read_edges(*ppmi_of(data), data.num_nodes))
    return {
        "data.x": _digest_features(x),
        "data.edge_index": _digest_edges(*read_edges(*adjacency_of(data), data.num_nodes)),
        "data.ppmi_edge_index": ppmi,
        "data.edge_attr": None if edge_attr is None else digest([as_array(edge_attr.float())]),
    }


def typed_identity(data: HeteroData) -> dict[str, Any]:
    """The same for a typed graph, whose summaries are derived."""
    return {
        f"data[{key!r}].{name}": (
            _digest_features(value) if name == "x" else digest([as_array(value.double())])
        )
        for key, store in [*data.node_items(), *data.edge_items()]
        for name, value in store.items()
        if isinstance(value, Tensor) and (name == "x" or value.layout == torch.strided)
    }


def library_identity(may_try_trees: bool) -> dict[str, Any]:
    """A rank that tried other candidates than the rest would wait for them in vain."""
    return {
        "the version of the search": SEARCH,
        "lightgbm": may_try_trees and is_installed("trees"),
    }


def _digest_features(x: Tensor) -> str:
    if x.layout == torch.strided:
        chunks = row_chunks(len(x), x.shape[1:].numel())
        parts: Iterable[Array] = (as_array(x[rows].float()) for rows in chunks)
    else:
        entries = checked_entries(x)
        parts = map(as_array, (entries.rows, entries.cols, entries.values))
    return f"{list(x.shape)} {digest(parts)}"


def _digest_edges(index: Tensor, weight: Tensor | None) -> str:
    return digest(map(as_array, [index] if weight is None else [index, weight.float()]))


def digest(arrays: Iterable[Array]) -> str:
    code = 0
    for array in arrays:
        code = zlib.crc32(np.ascontiguousarray(array).data, code)
    return f"crc32 {code:08x}"
