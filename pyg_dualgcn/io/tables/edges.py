"""From an edge table to numbered edges."""

import re
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow.compute as pc
import torch
from torch import Tensor

from pyg_dualgcn._backend.aliases import Array
from pyg_dualgcn.io.tables.columns import Features, encode_edges, named_edge_columns
from pyg_dualgcn.io.tables.dates import holds_times
from pyg_dualgcn.io.tables.ends import check_named_ends, find_ends, is_pair_of_ends, named_ends
from pyg_dualgcn.io.tables.names import HEADING
from pyg_dualgcn.io.tables.numbers import Numbers
from pyg_dualgcn.io.tables.options import Options
from pyg_dualgcn.io.tables.table import (
    Cells,
    Table,
    as_cells,
    factorized,
    first_row,
    joined,
    matches,
)

GRAPH_COLUMN = re.compile(r"(graph|network)[ _]?(id|idx|index|name|no)?", re.IGNORECASE)


class Edges(NamedTuple):
    pairs: Array  # [E, 2] positions in `ids`,
    ids: Array  # which are in the order of their first edges.
    weight: Array | None
    weight_column: str | None
    columns: Features
    times: list[str]  # The columns that date the edges, whether or not they were read.
    others: str | None = None  # In a bipartite graph, how the ids of the second kind begin.
    ends: list[str] | None = None  # The names of their columns.


def read_edge_table(
    table: Table, node_ids: Cells | None, id_name: str | None, options: Options, notes: list[str]
) -> Edges:
    """``id_name`` heads the ``node_ids`` in their table."""
    graph_column = options.chosen("graph_column")
    graph_at = None if graph_column is None else table.position("graph_column", graph_column)
    ends = named_ends(table, options)
    chosen = options.known("weight") if options.weight_column is None else options.weight_column
    is_unweighted = chosen is None or chosen is False
    weight_at = None if is_unweighted else table.position("weight_column", chosen)
    if ends is None:
        taken = {graph_at, weight_at, *named_edge_columns(table, options)}
        ends = find_ends(table, node_ids, taken)
    elif options.source_column is None and options.target_column is None:
        check_named_ends(table, ends, node_ids)
    if options.weight_column is None and options.like is None:
        weight_at = _default_weight(table, ends, options, notes)
    weight_column = None if weight_at is None else table.columns[weight_at]
    if weight_at in ends:
        raise ValueError(
            f"Column {weight_column!r} of {table.source} cannot hold both ids and weights"
        )
    weight = None if weight_at is None else _weights(table, weight_at, options)

    cells, others = [table.filled(end, "id") for end in ends], None
    names = [table.columns[end] for end in ends]
    is_open = options.bipartite is None and options.like is None
    if options.chosen("bipartite") or (is_open and len(set(map(_id_space, names)) - {""}) == 2):
        other = _other_kind(names, cells, node_ids, id_name)
        others = f"{names[other]}:"
        cells[other] = prefixed(as_cells(names)[other], cells[other])
    elif is_open:
        _note_two_kinds(table, ends, id_name, notes)
    if graph_at is not None:
        cells = [prefixed(table.filled(graph_at, "graph"), each) for each in cells]

    codes, texts = factorized(joined(cells))
    codes, order = pd.factorize(codes.reshape(2, -1).T.ravel())
    used = {*ends, weight_at, graph_at}
    free = [at for at in range(len(table.columns)) if at not in used]
    columns = encode_edges(table, free, options, notes)
    read = {encoder.name for encoder in columns.encoders}
    columns.left_out.extend(table.columns[at] for at in free if table.columns[at] not in read)
    times = [table.columns[at] for at in free if holds_times(table, at)]
    if graph_at is None and (found := list(filter(GRAPH_COLUMN.fullmatch, columns.left_out))):
        notes.append(
            f"Column {found[0]!r} of {table.source} was left out. If the ids start again in each "
            f"graph, pass graph_column={found[0]!r}"
        )
    pairs = codes.reshape(-1, 2)
    return Edges(pairs, texts[order], weight, weight_column, columns, times, others, names)


def prefixed(prefixes: Cells, cells: Cells) -> Cells:
    return pc.binary_join_element_wise(prefixes, cells, as_cells([":"])[0])


def without_float_ids(edges: Edges, node_ids: Cells) -> Edges:
    """One missing value turns a column of ids into floats, and ``238.0`` is then node ``238``."""
    cells = as_cells(edges.ids)
    floats = np.flatnonzero(pc.and_not(pc.ends_with(cells, ".0"), pc.is_in(cells, node_ids)))
    if not len(floats):
        return edges
    known, ids = {*node_ids.to_pylist(), *edges.ids}, edges.ids.copy()
    whole = [text.removesuffix(".0") for text in ids[floats]]
    if not all(re.fullmatch(r"(.*:)?-?[0-9]+", text) for text in whole) or known.isdisjoint(whole):
        return edges
    ids[floats] = whole
    codes, ids = pd.factorize(ids)
    return edges._replace(pairs=codes[edges.pairs], ids=ids)


def edge_tensors(
    pairs: Array, weight: Array | None, size: int, directed: bool
) -> tuple[Tensor, Tensor | None]:
    """Sorted. Weights in one direction add up, and an undirected edge takes the heavier."""
    keys, weight = _merged(pairs[:, 0] * size + pairs[:, 1], weight, np.add)
    if not directed:
        keys = np.concatenate([keys, keys % size * size + keys // size])
        keys, weight = _merged(keys, None if weight is None else np.tile(weight, 2), np.maximum)
    index = np.empty((2, len(keys)), np.int64)
    np.divmod(keys, max(size, 1), out=(index[0], index[1]))
    return torch.from_numpy(index), None if weight is None else torch.from_numpy(weight)


def separate_edges(pairs: Array, directed: bool) -> tuple[Tensor, Array]:
    """Sorted, with repeats kept apart. The second result is each edge's row in ``pairs``."""
    rows = np.arange(len(pairs))
    if not directed:
        mirrored = np.flatnonzero(pairs[:, 0] != pairs[:, 1])
        pairs, rows = np.vstack([pairs, pairs[mirrored, ::-1]]), np.append(rows, mirrored)
    order = np.argsort(pairs[:, 0] * (pairs.max(initial=0) + 1) + pairs[:, 1], kind="stable")
    return torch.from_numpy(np.ascontiguousarray(pairs[order].T)), rows[order]


def _merged(keys: Array, weight: Array | None, reduce: np.ufunc) -> tuple[Array, Array | None]:
    if weight is not None:
        weight = weight[keys.argsort()]
    keys.sort()
    is_first = np.ones(len(keys), bool)
    is_first[1:] = keys[1:] != keys[:-1]
    if is_first.all():
        return keys, weight
    if weight is not None:
        weight = reduce.reduceat(weight, np.flatnonzero(is_first))
    return keys[is_first], weight


def _default_weight(
    table: Table, ends: tuple[int, int], options: Options, notes: list[str]
) -> int | None:
    names = ["weight", "weight:int", "weight:float", "weight:double"] if table.has_header else ["2"]
    position = table.find(*names)
    if position is None or position in (*ends, *named_edge_columns(table, options)):
        return None
    if table.has_header:
        return position
    cells = table.values[position]
    is_signed, is_text = matches(cells, "-.*[1-9].*").any(), matches(cells, r".*[^\deE]\pL.*|\pL+")
    if not (is_signed or is_text.all() or holds_times(table, position)):
        return position
    if options.edge_columns != "auto":
        notes.append(
            f"The third column of {table.source} was left out: negative numbers, times and text "
            f"are no weights. To use it, pass edge_columns='auto'"
        )
    return None


def _weights(table: Table, position: int, options: Options) -> Array:
    remedy = ", or pass weight_column=False"
    weight = Numbers(table, [position], options.decimal).read_all(position, "weight", remedy)
    if (row := first_row(weight < 0)) is not None:
        raise table.error(row, f"the weight {weight[row]:g} is negative. Correct it{remedy}")
    return weight.astype(np.float32)


def _id_space(name: str) -> str:
    """Neo4j's ``:START_ID(Person)`` and ``:END_ID(Movie)`` count their ids apart."""
    found = re.search(r"(?i):(?:START_|END_)?ID\((.+)\)", name)
    return found[1] if found else ""


def _other_kind(
    names: list[str], cells: list[Cells], node_ids: Cells | None, id_name: str | None
) -> int:
    """Which end is not of the kind that the node table lists."""
    if node_ids is None or id_name is None:
        return 1
    *kinds, own = (_id_space(name) or name.casefold() for name in [*names, id_name])
    if own in kinds:
        return 1 - kinds.index(own)
    first, second = (pc.is_in(node_ids, each).true_count for each in cells)
    return int(first >= second)


def _note_two_kinds(
    table: Table, ends: tuple[int, int], id_name: str | None, notes: list[str]
) -> None:
    names = [table.columns[end] for end in ends]
    one, other = (re.sub(r"[ _]?id$", "", name.casefold()) for name in names)
    are_ends = any(":START_ID" in name.upper() or HEADING.fullmatch(name) for name in names)
    is_one_kind = are_ends or is_pair_of_ends(*names) or one in other or other in one
    is_keyed = all(name.casefold().endswith("id") for name in names) or id_name in names
    if is_one_kind or not (table.has_header and is_keyed):
        return
    source, target = (table.values[end].unique() for end in ends)
    if shared := pc.is_in(source, target).true_count:
        notes.append(
            f"{shared:,} ids are in both {names[0]!r} and {names[1]!r} of {table.source}, and each "
            f"became one node. If these are two kinds of node, pass bipartite=True; if not, "
            f"bipartite=False"
        )
