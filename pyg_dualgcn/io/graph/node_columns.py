"""Which columns of a node table are features, labels and a split."""

from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple, cast

from pyg_dualgcn._backend.messages import argument, noted
from pyg_dualgcn.io.tables.columns import Features, declared_types, encode_columns, stored_columns
from pyg_dualgcn.io.tables.options import Options, as_list
from pyg_dualgcn.io.tables.schema import Encoders
from pyg_dualgcn.io.tables.splits import split_positions
from pyg_dualgcn.io.tables.table import Table, listed

# In order of preference.
_DATABASE_LABELS = (":label", "~label", "_labels")  # Often the same for every node.
_COMMON_LABELS = ("labels", "class_label", "class label", "target", "y", "class")
_LABEL_NAMES = ("label", *_DATABASE_LABELS, *_COMMON_LABELS)


class NodeLayout(NamedTuple):
    """The positions of the columns, by what they hold."""

    labels: list[int]
    split: list[int]
    features: list[int]
    ignored: list[int]


def find_node_columns(
    nodes: Table,
    id_at: int,
    options: Options,
    is_ordered: bool,
    others: list[Table],
) -> NodeLayout:
    """``is_ordered`` says that the last column may be taken for the label. ``others`` are the
    other tables, whose columns an option may mean."""

    def is_elsewhere(column: object) -> bool:
        if not isinstance(column, str) or nodes.find(column) is not None:
            return False
        return any(table.find(column) is not None for table in others)

    named = [each for each in as_list(options.ignore_columns) if not is_elsewhere(each)]
    ignored = {nodes.position("ignore_columns", column) for column in named}
    if (graph_column := options.chosen("graph_column")) is not None and len(nodes):
        ignored.add(nodes.position("graph_column", graph_column))
    if options.like is None and isinstance(options.column_types, Mapping):
        for column in (each for each in options.column_types if not is_elsewhere(each)):
            nodes.position("column_types", column)

    labels = [nodes.position("label_column", each) for each in as_list(options.label_column)]
    declared = declared_types(nodes, options)
    ignored |= {
        at
        for at, name in enumerate(nodes.columns)
        if (nodes.types.get(name) == "drawing" or name.upper().endswith(":IGNORE"))
        and at not in (id_at, *labels, *declared)
    }
    taken = {id_at, *labels, *ignored, *declared}
    split = split_positions(nodes, options.split_column, taken)
    if options.label_column is None and options.like is not None:
        found = [nodes.find(name) for name in as_list(options.known("label"))]
        labels = [] if None in found else cast(list[int], found)
    elif options.label_column is None:
        labels = _default_label(nodes, id_at, {*taken, *split} - {id_at}, is_ordered)
    if id_at in labels:
        raise ValueError(
            f"Column {nodes.columns[id_at]!r} of {nodes.source} cannot be both the id and the "
            f"label. Name them with {argument('id_column')} and {argument('label_column')}"
        )
    used = {id_at, *labels, *split, *ignored}
    features = [at for at in range(len(nodes.columns)) if at not in used]
    split = split if wants_split(options) else []
    return NodeLayout(list(dict.fromkeys(labels)), split, features, sorted(ignored))


def wants_split(options: Options) -> bool:
    """Tables that a model only predicts have no use for one."""
    if options.split_column is None:
        return options.like is None or "is_graph" in options.like
    return options.split_column is not False


def _default_label(nodes: Table, id_at: int, taken: set[int], is_ordered: bool) -> list[int]:
    free = [at for at in range(len(nodes.columns)) if at not in taken]
    if len(free) < 2:
        return []
    last = free[-1]
    if is_ordered and nodes.columns[last].casefold() in _LABEL_NAMES:
        return [last]
    for position in map(nodes.find, _LABEL_NAMES):
        if position is None or position == id_at or position in taken:
            continue
        # Drawing programs call a node's name its label, and a coordinate y.
        count = len(nodes.values[position].unique())
        is_stated = nodes.columns[position].casefold() in _DATABASE_LABELS
        if (2 if is_stated else 1) <= count <= max(2, len(nodes) // 2):
            if is_ordered and not is_stated:
                noted(
                    f"Column {nodes.columns[position]!r} of {nodes.source} was taken for the label "
                    f"by its name. To say which it is, pass {argument('label_column')}"
                )
            return [position]
    return [last] if is_ordered else []


def encode_nodes(
    table: Table,
    positions: list[int],
    known: Encoders | None,
    options: Options,
) -> Features:
    """``known`` describes a model's columns, which then take the place of ``positions``."""
    declared, gaps = declared_types(table, options), Counter[str]()
    own = {position: declared.get(position) for position in positions}
    wanted = own if known is None else stored_columns(table, known)
    features = encode_columns(table, wanted, options, gaps=gaps)
    if gaps.total():
        noted(
            f"{gaps.total():,} missing numbers in {table.source} were set to their "
            f"column's mean, or to 0 in a column with one value: {listed(list(+gaps))}"
        )
    unused = [name for name in features.left_out if any(table.texts(table.columns.index(name)))]
    if unused:
        remedy = f"To use text, dates, tags and vectors, pass {argument('column_types', 'auto')}"
        if options.column_types is not None:
            example = argument("column_types", {unused[0]: "category"})
            remedy = f"To use one, give its type, as in {example}"
        noted(f"Columns left out, as text or codes with many values: {listed(unused)}. {remedy}")
    if empty := [name for name in features.left_out if name not in unused]:
        noted(f"Empty columns of {table.source} were left out: {listed(empty)}")
    return features
