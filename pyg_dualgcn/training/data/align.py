"""Giving graphs that ``read_graph`` read apart the same columns and classes."""

import copy
from typing import Any, TypeAlias

import torch
from torch import Tensor
from torch_geometric.data import Data

Columns: TypeAlias = dict[str, Any]  # As in `data.columns`.
Outputs: TypeAlias = dict[tuple[Any, Any], float]

_GROUPS = {"x": ("features", "wide"), "edge_attr": ("edge_columns",)}
_NAMES = {"x": "names", "edge_attr": "edge_names"}
_SETS = {"categories", "tags"}
_LIKE_MODEL = "Read the tables with read_graph(..., like=model)"
_LIKE_GRAPH = "Read the others with read_graph(..., like=first_graph)"


def aligned_graphs(graphs: list[Data]) -> list[Data]:
    """Copies with the categories, tags and classes of all the graphs."""
    described = [(graph.get("columns"), graph.get("class_names")) for graph in graphs]
    are_tables = all(isinstance(columns, dict) for columns, _ in described)
    if not are_tables or all(each == described[0] for each in described):
        return graphs
    labelled = [graph for graph in graphs if graph.class_names] or graphs
    settings = {(graph.columns.get("task"), graph.columns["directed"]) for graph in labelled}
    if len(settings) > 1 or len({"edge_columns" in graph.columns for graph in graphs}) > 1:
        raise ValueError(f"The graphs differ in task, direction or edge columns. {_LIKE_GRAPH}")

    columns = copy.deepcopy(labelled[0].columns)
    columns["sparse"] = _merged(*(graph.columns["sparse"] for graph in graphs))
    for tensor, key in _NAMES.items():
        names: dict[tuple[Any, Any], str] = {}
        for graph in graphs:
            own = _described(graph.columns, tensor)
            names |= zip(_outputs(graph.columns, tensor), graph.columns.get(key, []), strict=False)
            for name, each in _described(columns, tensor).items():
                for kind in each.keys() & _SETS:
                    each[kind] = _merged(each[kind], own.get(name, {}).get(kind, []))
        if key in columns:
            columns[key] = [names[part] for part in _outputs(columns, tensor) if part in names]

    classes = _merged(*(graph.class_names for graph in graphs))
    copies = [_aligned(graph, columns, _LIKE_GRAPH) for graph in graphs]
    for graph in copies:
        graph.y = _targets(graph, classes, columns.get("task"))
        graph.columns, graph.class_names = columns, classes
    return copies


def in_model_columns(data: Data, metadata: dict[str, Any]) -> Data:
    """Tables that were read on their own can have the same width and another meaning."""
    if "columns" not in metadata or "columns" not in data:
        return data
    if "tables" in metadata["columns"]:
        if data.columns.get("tables") != metadata["columns"]["tables"]:
            raise ValueError(
                "These tables were not encoded as those of training. Read them with "
                "read_tables(..., like=model)"
            )
        return data
    if data.x is None and data.node_ids != metadata.get("node_ids"):
        raise ValueError(
            f"'data' has other feature columns or nodes than those of training. {_LIKE_MODEL}"
        )
    return _aligned(data, metadata["columns"], _LIKE_MODEL)


def _aligned(graph: Data, columns: Columns, remedy: str) -> Data:
    """A copy whose ``x`` and any ``edge_attr`` have these columns, which must include its own."""
    result = copy.copy(graph)
    result.columns = dict(graph.columns)
    has_edge_columns = "edge_columns" in columns and "edge_columns" in graph.columns
    for tensor in _GROUPS if has_edge_columns else ["x"]:
        own, wanted = _outputs(graph.columns, tensor), _outputs(columns, tensor)
        mine, theirs = _meanings(graph.columns, tensor), _meanings(columns, tensor)
        odd = [name for name in mine | theirs if mine.get(name) != theirs.get(name)]
        odd += [name or part for name, part in own if (name, part) not in wanted]
        if odd:
            raise ValueError(
                f"The graph has other feature columns: {odd[0]!r} is missing, or was encoded "
                f"differently. {remedy}"
            )
        if list(own.items()) != list(wanted.items()):
            if graph[tensor].size(1) != len(own):
                raise ValueError(f"'{tensor}' was changed after it was read. {remedy}")
            result[tensor] = _moved(graph[tensor], own, wanted)
        keys = {"sparse", _NAMES[tensor], *_GROUPS[tensor]} & columns.keys()
        result.columns |= {key: columns[key] for key in keys}
    return result


def _described(columns: Columns, tensor: str) -> dict[str, dict[str, Any]]:
    return {each["name"]: each for group in _GROUPS[tensor] for each in columns.get(group, [])}


def _meanings(columns: Columns, tensor: str) -> dict[str, Any]:
    """What cannot be mended afterwards. The value that fills a gap may differ."""
    return {
        name: [each.get("idf"), each.get("probe"), each.keys() & _SETS or _parts(each)]
        for name, each in _described(columns, tensor).items()
    }


def _parts(description: dict[str, Any]) -> list[Any]:
    for key in (*_SETS, "words"):
        if key in description:
            return list(description[key])
    if isinstance(fill := description.get("fill"), dict):  # The parts of a date.
        return list(fill)
    return list(range(len(fill) if isinstance(fill, list) else description.get("width", 1)))


def _outputs(columns: Columns, tensor: str) -> Outputs:
    """For each column of the tensor, its table's column and part, and what was subtracted."""
    outputs: Outputs = {}
    for name, each in _described(columns, tensor).items():
        parts = [(name, part) for part in _parts(each)]
        outputs |= zip(parts, each.get("offsets") or [0.0] * len(parts), strict=True)
    return outputs | {(None, name): 0.0 for name in columns["sparse"] if tensor == "x"}


def _moved(values: Tensor, own: Outputs, wanted: Outputs) -> Tensor:
    positions = {part: position for position, part in enumerate(wanted)}
    places = torch.tensor([positions[part] for part in own])
    shifts = torch.tensor([own.get(part, offset) - offset for part, offset in wanted.items()])
    if not values.is_sparse:
        return shifts.repeat(len(values), 1).index_add(1, places, values)
    entries, shifted = values.coalesce(), shifts.nonzero()[:, 0]
    rows, cols = entries.indices()
    added = torch.cartesian_prod(torch.arange(len(values)), shifted).t()
    indices = torch.cat([torch.stack([rows, places[cols]]), added], 1)
    data, shape = torch.cat([entries.values(), shifts[added[1]]]), (len(values), len(wanted))
    return torch.sparse_coo_tensor(indices, data, shape, check_invariants=True).coalesce()


def _targets(graph: Data, classes: list[str], task: str | None) -> Tensor | None:
    y: Tensor = graph.y
    if graph.class_names == classes:
        return y
    if not graph.class_names:
        return None
    places = torch.tensor([classes.index(name) for name in graph.class_names])
    if task is None:
        return places[y].where(y >= 0, -1)
    if task == "regression" or isinstance(graph.columns["label"], list):
        raise ValueError("The graphs have other label columns. Give these the same names")
    # A node with tags lacks those that its table never mentions.
    return (0 * y[:, :1]).repeat(1, len(classes)).index_copy(1, places, y)


def _merged(*lists: list[str]) -> list[str]:
    return list(dict.fromkeys(name for names in lists for name in names))
