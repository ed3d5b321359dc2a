"""Finding the two columns of an edge table that hold the ends, and whose ids those are."""

import re
from itertools import permutations

import numpy as np
import pyarrow.compute as pc

from pyg_dualgcn._backend.messages import Doubt, DoubtfulDataError, argument, doubt
from pyg_dualgcn.io.tables.column_names import AMOUNT_WORDS, HEADING, TIME_WORDS, ends_with
from pyg_dualgcn.io.tables.dates import looks_like_date
from pyg_dualgcn.io.tables.keys import Keys, check_unrounded
from pyg_dualgcn.io.tables.options import Options, as_list
from pyg_dualgcn.io.tables.table import Cells, Table, as_cells, as_numpy, joined, listed, matches

GRAPH_COLUMN = re.compile(r"(graph|network)[ _]?(id|idx|index|name|no)?", re.IGNORECASE)
# An end with such a word in its name is of the same kind as the other.
_RELATIVES = re.compile(
    "(?i):start_id|sender|receiver|recipient|parent|child|friend|neighbo|manager|winner|away|dest"
)
_PAIRS = [
    ("source", "target"),
    ("from", "to"),
    ("src", "dst"),
    ("src", "dest"),
    ("source", "destination"),
    ("citing", "cited"),
    ("head", "tail"),
    ("node1", "node2"),
    ("id1", "id2"),
]
# These are no proof, as "start_date" and "end_date" show, so the cells must bear them out.
_LOOSE_PAIRS = [*_PAIRS[:5], ("start", "end"), ("1", "2"), ("a", "b")]
_ROW_ID = re.compile(r"(edge|row|line)?(id|index|idx|number|no|key)|[nw]")
_MEASURES = AMOUNT_WORDS | TIME_WORDS | {"distance"}
_MOST_COLUMNS = 30
_FEW = 10  # So few small numbers are node ids by chance.


def named_ends(edges: Table, options: Options) -> tuple[int, int] | None:
    """The positions of the source and the target, if the options or the names leave no doubt."""
    names = (re.sub("(?i).*(?=:(START|END)_ID)", "", name) for name in edges.columns)
    plain = [re.sub(r"(?<=..)(node|id|nodeid)$", "", _plain(name)) for name in names]
    is_neo4j = any(re.search("(?i):START_ID|^_start$", name) for name in edges.columns)
    pairs = [("start", "end")] if is_neo4j else _PAIRS
    named = next((pair for pair in pairs if set(pair) <= set(plain)), None)
    if (known := options.known("ends")) and set(known) <= set(edges.columns):
        plain, named = edges.columns, known
    is_chosen = options.source_column is not None or options.target_column is not None
    if named is None and len(plain) > 2 and not is_chosen:
        return None
    source, target = map(plain.index, named) if named else (0, 1)
    if options.source_column is not None:
        source = edges.position("source_column", options.source_column)
    if options.target_column is not None:
        target = edges.position("target_column", options.target_column)
    if source == target:
        raise ValueError(
            f"Column {edges.columns[source]!r} of {edges.source} cannot hold both ends of the "
            f"edges. Name them with {argument('source_column')} and {argument('target_column')}"
        )
    return source, target


def check_named_ends(edges: Table, ends: tuple[int, int], ids: Cells | None) -> None:
    """Columns named ``from`` and ``to`` may be a period, and ``source`` where a row came from."""
    others = [at for at in range(min(len(edges.columns), _MOST_COLUMNS)) if at not in ends]
    if not others or not len(edges):
        return

    def has_nodes(position: int) -> bool:
        return ids is not None and Keys(ids).count(edges.values[position][:1000]) > 0

    are_dates = all(looks_like_date(edges.cell(0, at)) for at in ends)
    if not any(map(has_nodes, ends)) and (are_dates or sum(map(has_nodes, others)) > 1):
        raise _unsure(edges, [*others, *ends])


def find_ends(edges: Table, ids: Cells | None, excluded: set[int | None]) -> tuple[int, int]:
    """By which columns hold the node ``ids`` or, without those, each other's values."""
    positions = [at for at in range(min(len(edges.columns), _MOST_COLUMNS)) if at not in excluded]
    possible = [at for at in positions if _may_be_end(edges, at)]
    if len(possible) < 2 or not len(edges):
        return (positions[0], positions[1]) if len(positions) > 1 else (0, 1)
    counts = _node_counts(edges, possible, ids)
    for source, target in permutations(possible, 2):
        names = edges.columns[source], edges.columns[target]
        is_named = edges.has_header and is_pair_of_ends(*names)
        if is_named and min(counts[source], counts[target]) >= max(counts.values()) / 4:
            return source, target

    first, second, *later = possible
    alternatives = [at for at in later if _is_alternative(edges, at, counts)]
    if not alternatives:
        lacks_target = _plain(edges.columns[first]) in dict(_PAIRS) and not counts[second]
        if (lacks_target and ids is not None) or (later and _is_relation(edges, second, later)):
            raise _unsure(edges, [first, *later, second])
        return first, second
    plausible = [at for at in (first, second) if counts[at] and not counts_rows(edges.values[at])]
    if len(plausible) == 2:
        is_clear = max(counts[at] for at in alternatives) < min(counts[first], counts[second]) / 2
        # Without a header, the custom is two ends and a weight.
        if is_clear or not (edges.has_header or _is_relation(edges, second, alternatives)):
            return first, second
    elif len(plausible + alternatives) == 2 and (
        edges.has_header or not counts[first] * counts[second]
    ):
        return (plausible + alternatives)[0], (plausible + alternatives)[1]
    elif not plausible:  # A path, whose ends both count up.
        return first, second
    raise _unsure(edges, [first, second, *alternatives])


def _plain(name: str) -> str:
    return re.sub(r"[ _:~]|\(.*\)", "", name.casefold())


def is_pair_of_ends(source: str, target: str) -> bool:
    one, other = _plain(source), _plain(target)
    return any(
        (one.startswith(a) and other == b + one.removeprefix(a))
        or (one.endswith(a) and other == one.removesuffix(a) + b)
        for a, b in _LOOSE_PAIRS
    )


def _may_be_end(edges: Table, position: int) -> bool:
    name, cells = _plain(edges.columns[position]), edges.values[position][:1000]
    is_measure = ends_with(edges.columns[position], _MEASURES)
    if edges.has_header and (is_measure or _ROW_ID.fullmatch(name)):
        return position < 2 and name == "id" and len(cells.unique()) < len(cells)
    return position < 2 or not matches(cells, r"|-?[0-9]*[.,][0-9]*[1-9][0-9]*").any()


def _node_counts(edges: Table, positions: list[int], ids: Cells | None) -> dict[int, int]:
    """How many nodes each column names, or 0 if its values are nodes far less often than most."""
    distinct = {at: edges.values[at].unique() for at in positions}

    def known(position: int) -> Cells:
        return joined(distinct[at] for at in positions if at != position) if ids is None else ids

    hits = {at: Keys(known(at)).count(cells) for at, cells in distinct.items()}
    shares = {at: hits[at] / len(distinct[at]) for at in positions}
    usual = max((shares[at] for at in positions if hits[at] > _FEW), default=max(shares.values()))
    return {at: hits[at] if shares[at] >= usual / 2 else 0 for at in positions}


def _is_alternative(edges: Table, position: int, counts: dict[int, int]) -> bool:
    if not _is_numeric(edges.values[position]):
        return counts[position] > 0
    return counts[position] > max(_FEW, max(counts.values()) / 4)


def _is_relation(edges: Table, position: int, others: list[int]) -> bool:
    """Whether the column has a few values, as a kind of edge does, and another has many."""
    count = len(edges.values[position].unique())
    most = max(len(edges.values[at].unique()) for at in others)
    return count <= _FEW and most > 4 * _FEW and not _is_numeric(edges.values[position])


def _is_numeric(cells: Cells) -> bool:
    return bool(matches(cells[:1000], "[-+0-9.,eE]*").all())


def counts_rows(cells: Cells) -> bool:
    if not matches(cells, "[0-9]{1,18}").all():
        return False
    return bool((np.diff(as_numpy(cells.cast("int64"))) == 1).all())


def _unsure(edges: Table, positions: list[int]) -> ValueError:
    names = [edges.columns[at] for at in positions]
    problem = f"Any two of the columns {listed(names)} of {edges.source} may hold the edges' ends."
    ends = {"source_column": names[0], "target_column": names[1]}
    return DoubtfulDataError([Doubt(problem, {"Name them, as in": ends})])


def end_ids(
    table: Table,
    ends: tuple[int, int],
    graph_at: int | None,
    node_ids: Cells | None,
    id_name: str | None,
    options: Options,
) -> tuple[list[Cells], str | None]:
    """The two columns, with one id for each node, and the prefix of any second kind of node."""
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
        _check_one_graph(table, ends, options)
    return cells, others


def prefixed(prefixes: Cells, cells: Cells) -> Cells:
    return pc.binary_join_element_wise(prefixes, cells, as_cells([":"])[0])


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


def _check_one_graph(table: Table, ends: tuple[int, int], options: Options) -> None:
    named = [table.find(str(name)) for name in as_list(options.edge_columns)]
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
