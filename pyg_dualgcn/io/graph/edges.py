"""From an edge table to numbered edges."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from pyg_dualgcn._backend.aliases import Array
from pyg_dualgcn._backend.messages import argument, decided, doubt, noted
from pyg_dualgcn.io.graph.edge_ends import (
    check_named_ends,
    counts_rows,
    end_ids,
    find_ends,
    named_ends,
)
from pyg_dualgcn.io.tables.column_names import ID_WORDS, ends_with
from pyg_dualgcn.io.tables.columns import (
    Features,
    Wanted,
    declared_types,
    encode_columns,
    stored_columns,
)
from pyg_dualgcn.io.tables.dates import holds_times
from pyg_dualgcn.io.tables.encoders.base import Encoder
from pyg_dualgcn.io.tables.encoders.sets import FEW
from pyg_dualgcn.io.tables.keys import Keys
from pyg_dualgcn.io.tables.numbers import Numbers
from pyg_dualgcn.io.tables.options import Options, as_list
from pyg_dualgcn.io.tables.table import (
    Cells,
    Table,
    as_cells,
    as_numpy,
    factorized,
    first_row,
    joined,
    listed,
    matches,
    positions_in,
)

_STYLES = {"color", "colour", "thickness", "opacity", "penwidth", "linestyle"}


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
    table: Table, node_ids: Cells | None, id_name: str | None, options: Options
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
        weight_at = _default_weight(table, ends, options)
    weight_column = None if weight_at is None else table.columns[weight_at]
    if weight_at in ends:
        raise ValueError(
            f"Column {weight_column!r} of {table.source} cannot hold both ids and weights"
        )
    weight = None if weight_at is None else _weights(table, weight_at, options)

    cells, others = end_ids(table, ends, graph_at, node_ids, id_name, options)
    codes, texts = factorized(joined(cells))
    codes, order = pd.factorize(codes.reshape(2, -1).T.ravel())
    used = {*ends, weight_at, graph_at}
    free = [at for at in range(len(table.columns)) if at not in used]
    columns = encode_edges(table, free, options)
    read = {encoder.name for encoder in columns.encoders}
    columns.left_out.extend(table.columns[at] for at in free if table.columns[at] not in read)
    times = [table.columns[at] for at in free if holds_times(table, at)]
    pairs, names = codes.reshape(-1, 2), [table.columns[end] for end in ends]
    return Edges(pairs, texts[order], weight, weight_column, columns, times, others, names)


def spelt_as_nodes(edges: Edges, node_ids: Cells) -> Edges:
    """With each end's id as the node table spells it. Elsewhere ``238.0`` is node ``238``, since
    one missing value turns a column of ids into floats."""
    rows, ids = Keys(node_ids).find(as_cells(edges.ids)), edges.ids.copy()
    ids[rows >= 0] = as_numpy(node_ids.take(rows[rows >= 0]))
    # If the node table lacks many ends, "Apple" may be one of those, and not its "apple".
    moved = np.flatnonzero(ids != edges.ids)
    twins = moved[positions_in(edges.ids, ids[moved]) >= 0] if len(moved) else moved
    if len(twins) < (rows < 0).sum():
        ids[twins], rows[twins] = edges.ids[twins], -1
    floats = np.flatnonzero((rows < 0) & matches(as_cells(ids), r"(.*:)?-?[0-9]+\.0"))
    whole = [text.removesuffix(".0") for text in ids[floats]]
    if whole and not {*ids}.isdisjoint(whole):
        ids[floats] = whole
    if (first := first_row(ids != edges.ids)) is None:
        return edges
    decided(f"ends such as {edges.ids[first]!r} were matched with ids such as {ids[first]!r}")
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


def _default_weight(table: Table, ends: tuple[int, int], options: Options) -> int | None:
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
        noted(
            f"The third column of {table.source} was left out: negative numbers, times and text "
            f"are no weights. To use it, pass {argument('edge_columns', 'auto')}"
        )
    return None


def _weights(table: Table, position: int, options: Options) -> Array:
    remedy = f", or pass {argument('weight_column', False)}"
    weight = Numbers(table, [position], options.decimal).read_all(position, "weight", remedy)
    if (row := first_row(weight < 0)) is not None:
        raise table.error(row, f"the weight {weight[row]:g} is negative. Correct it{remedy}")
    return weight.astype(np.float32)


def named_edge_columns(table: Table, options: Options) -> list[int]:
    if options.edge_columns == "auto" or options.like is not None:
        return []
    return [table.position("edge_columns", name) for name in as_list(options.edge_columns)]


def encode_edges(table: Table, free: list[int], options: Options) -> Features:
    """``free`` are the columns that hold no end and no weight. Missing numbers stay NaN."""
    named, declared = named_edge_columns(table, options), declared_types(table, options)
    known = options.known("edge_columns") or []
    wanted: Wanted = {at: declared.get(at) for at in named}
    if None in (table.find(each["name"]) for each in known):
        if not options.allow_drift:
            doubt(
                f"The model reads the edge columns {listed([each['name'] for each in known])}, "
                f"and {table.source} lacks some.",
                {"Add them or, to predict without any": {"allow_drift": True}},
            )
    elif options.like is not None:
        wanted = stored_columns(table, known)
    elif options.edge_columns == "auto":
        ignored = {table.find(str(name)) for name in as_list(options.ignore_columns)}
        free = [at for at in free if at not in ignored]
        wanted = {at: declared.get(at) for at in free if at in declared or _describes(table, at)}

    options = replace(options, column_types="auto", text_model=None)
    features = encode_columns(table, wanted, options, suits=_is_narrow)
    for name in {table.columns[at] for at in [*named, *declared]} & {*features.left_out}:
        raise ValueError(
            f"The edge column {name!r} of {table.source} must hold numbers, dates, vectors or up "
            f"to {FEW} categories. Leave it out of {argument('edge_columns')}"
        )
    return features._replace(left_out=[])


def _is_narrow(encoder: Encoder) -> bool:
    """``edge_attr`` is dense, so it takes no text and no long list of categories."""
    width = len(encoder.output_names())
    return encoder.kind == "vector" or (encoder.kind != "text" and 0 < width <= FEW)


def _describes(table: Table, position: int) -> bool:
    """Whether it says something of edges. Constants, row ids and a drawing's colours do not."""
    name, cells = table.columns[position], table.values[position]
    count = len(cells.unique())
    if count < 2 or table.types.get(name) == "drawing" or ends_with(name, _STYLES):
        return False
    if name.casefold() in ("width", "size", "r", "g", "b", "style"):
        names = {each.casefold() for each in table.columns}
        return not (names & _STYLES or names >= set("rgb"))
    if count < len(cells) or holds_times(table, position):
        return True
    is_key = ends_with(name, ID_WORDS) or (name == "" and matches(cells, "[0-9]+").all())
    return not (is_key or counts_rows(cells))
