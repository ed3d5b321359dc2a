"""From an edge table to numbered edges."""

import re
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow.compute as pc
import torch
from torch import Tensor

from pyg_dualgcn._backend.aliases import Array
from pyg_dualgcn._backend.messages import argument, decided, doubt
from pyg_dualgcn.io.tables.columns import Features, encode_edges, named_edge_columns
from pyg_dualgcn.io.tables.dates import holds_times
from pyg_dualgcn.io.tables.ends import check_named_ends, find_ends, is_pair_of_ends, named_ends
from pyg_dualgcn.io.tables.keys import Keys, check_unrounded
from pyg_dualgcn.io.tables.names import HEADING
from pyg_dualgcn.io.tables.numbers import Numbers
from pyg_dualgcn.io.tables.options import Options
from pyg_dualgcn.io.tables.table import (
    Cells,
    Table,
    as_cells,
    as_numpy,
    factorized,
    first_row,
    joined,
    matches,
)

GRAPH_COLUMN = re.compile(r"(graph|network)[ _]?(id|idx|index|name|no)?", re.IGNORECASE)
# An end with such a word in its name is of the same kind as the other.
_RELATIVES = re.compile(
    "(?i):start_id|sender|receiver|recipient|parent|child|friend|neighbo|manager|winner|away|dest"
)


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
    for end in ends:
        check_unrounded(table, end)
    names = [table.columns[end] for end in ends]
    is_open = options.bipartite is None and options.like is None
    if options.chosen("bipartite") or (is_open and len(set(map(_id_space, names)) - {""}) == 2):
        other = _other_kind(names, cells, node_ids, id_name)
        others = f"{names[other]}:"
        cells[other] = prefixed(as_cells(names)[other], cells[other])
    elif is_open and table.has_header:
        _check_one_kind(table, ends, id_name)
    if graph_at is not None:
        cells = [prefixed(table.filled(graph_at, "graph"), each) for each in cells]
    elif node_ids is None and options.like is None:  # A node table would show repeated ids.
        _check_one_graph(table, ends, named_edge_columns(table, options))

    codes, texts = factorized(joined(cells))
    codes, order = pd.factorize(codes.reshape(2, -1).T.ravel())
    used = {*ends, weight_at, graph_at}
    free = [at for at in range(len(table.columns)) if at not in used]
    columns = encode_edges(table, free, options, notes)
    read = {encoder.name for encoder in columns.encoders}
    columns.left_out.extend(table.columns[at] for at in free if table.columns[at] not in read)
    times = [table.columns[at] for at in free if holds_times(table, at)]
    pairs = codes.reshape(-1, 2)
    return Edges(pairs, texts[order], weight, weight_column, columns, times, others, names)


def prefixed(prefixes: Cells, cells: Cells) -> Cells:
    return pc.binary_join_element_wise(prefixes, cells, as_cells([":"])[0])


def spelt_as_nodes(edges: Edges, node_ids: Cells) -> Edges:
    """With each end's id as the node table spells it. Elsewhere ``238.0`` is node ``238``, since
    one missing value turns a column of ids into floats."""
    rows, ids = Keys(node_ids).find(as_cells(edges.ids)), edges.ids.copy()
    ids[rows >= 0] = as_numpy(node_ids.take(rows[rows >= 0]))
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
            f"are no weights. To use it, pass {argument('edge_columns', 'auto')}"
        )
    return None


def _weights(table: Table, position: int, options: Options) -> Array:
    remedy = f", or pass {argument('weight_column', False)}"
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
    first, second = map(Keys(node_ids).count, cells)
    return int(first >= second)


def _check_one_kind(table: Table, ends: tuple[int, int], id_name: str | None) -> None:
    """Customers and shops may each be numbered from 1, and customer 7 is then not shop 7."""
    names = [table.columns[end] for end in ends]
    if _name_one_kind(*names):
        return
    few, many = sorted((table.values[end].unique() for end in ends), key=len)
    if not (shared := pc.is_in(few, many).true_count):
        return
    chance, is_lopsided = 0.0, False
    if matches(joined([few, many]), "[0-9]{1,18}").all():
        numbers = (as_numpy(each.cast("int64")) for each in (few, many))
        low, high = sorted(numbers, key=np.max)
        chance = len(many) / (high.max() + 1)
        is_lopsided = (high > low.max()).sum() > max(10, len(high) / 10, 5 * len(high) / len(low))
    are_keys = all(name.casefold().endswith("id") for name in names) or id_name in names
    if (are_keys or is_lopsided) and shared / len(few) <= max(0.1, 5 * chance):
        doubt(
            f"{shared:,} ids are in both {names[0]!r} and {names[1]!r} of {table.source}.",
            {
                "If the columns hold two kinds of node": {"bipartite": True},
                "If one id is one node": {"bipartite": False},
            },
        )


def _name_one_kind(*names: str) -> bool:
    """As ``user_id`` and ``other_user_id`` do, or ``follower`` and ``followee``."""
    if any(HEADING.fullmatch(name) or _RELATIVES.search(name) for name in names):
        return True
    ending = re.compile(r"(e[der]|or|ing)?[ _\d]*(id)?[ _\d]*$")
    one, other = (ending.sub("", name.casefold()) for name in names)
    return is_pair_of_ends(*names) or one.endswith(other) or other.endswith(one)


def _check_one_graph(table: Table, ends: tuple[int, int], named: list[int]) -> None:
    """``named`` are the columns that are known to describe the edges."""
    for at, name in enumerate(table.columns):
        if GRAPH_COLUMN.fullmatch(name) and at not in (*ends, *named):
            ids = joined(table.values[end] for end in ends)
            apart = prefixed(joined([table.values[at]] * 2), ids)
            if len(apart.unique()) > len(ids.unique()):
                doubt(
                    f"Some ids of {table.source} are in more than one {name!r}.",
                    {
                        "If the ids start again in each graph": {"graph_column": name},
                        "If one id is one node": {"edge_columns": name},
                    },
                )
