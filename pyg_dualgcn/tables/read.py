"""A graph from a person's own tables."""

import warnings
from collections.abc import Sequence
from typing import Any

from torch_geometric.data import Data

from pyg_dualgcn.arguments import check_choice
from pyg_dualgcn.extras import require
from pyg_dualgcn.tasks.choice import TASKS


def read_graph(
    edges: Any,
    nodes: Any = None,
    features: Any = None,
    *,
    id_column: str | int | None = None,
    label_column: str | int | Sequence[str | int] | None = None,
    task: str | None = None,
    source_column: str | int | None = None,
    target_column: str | int | None = None,
    weight_column: str | int | None = None,
    ignore_columns: Sequence[str | int] = (),
    directed: bool | None = None,
    like: Any = None,
    edge_header: bool | None = None,
    node_header: bool | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    comments: str | None = None,
    encoding: str = "utf-8",
) -> Data:
    """Join tables on their node ids, which are text. Needs the extra ``tables``.

    Each table is a pandas ``DataFrame``, or the path of a Parquet file or of delimited text,
    which may be gzipped. A column is given by its name in any letter case, or by its position
    from 0.

    Args:
        edges: A source and a target in each row.
        nodes: An id, any features and a label in each row. An empty label means unlabelled.
        features: Rows of node, feature and value, for sparse features.
        id_column: By default, the first.
        label_column: By default, the last. :obj:`False` reads no labels. Several columns hold
            0 and 1 for multi-label targets, or numbers for regression.
        task: As in :func:`fit`, which then needs no telling. ``"multilabel"`` reads one column as
            lists of tags. By default, a named column of many fractions is for regression.
        source_column: By default, one with a name such as ``source`` or ``from``, or the first.
        target_column: By default, one with a name such as ``target`` or ``to``, or the second.
        weight_column: By default, one named ``weight``, or the third of a file with no header.
            :obj:`False` reads no weights.
        ignore_columns: Columns of ``nodes`` that are not features.
        directed: Keep the edges' direction. By default, edges are undirected.
        like: A model trained on such tables. The new ones get its features, matched by name,
            its classes, its direction, and its id, label and weight columns.
        edge_header: Whether ``edges`` has a header. By default, its rows decide.
        node_header: The same for ``nodes``.
        separator: The character between cells. By default, the rows decide.
        decimal: ``"."`` or ``","``. By default, the numbers decide.
        comments: The characters that begin a comment line. By default, ``#`` and ``%``.
        encoding: Of text files.

    Returns:
        ``Data`` with ``edge_index``, ``y``, and ``x`` and ``edge_weight`` if there are any; the
        lists ``node_ids`` and ``class_names``; ``columns``, which describes what was read for
        ``like``; and ``summary``, which says so in one line.
    """
    require("tables")
    from pyg_dualgcn.tables.join import join_tables
    from pyg_dualgcn.tables.nodes import Choices
    from pyg_dualgcn.tables.table import open_table

    check_choice("decimal", decimal, (".", ",", None))
    check_choice("task", task, (*TASKS, None))
    if like is not None and "columns" not in like.metadata:
        raise ValueError("The model was not trained on tables, so it knows no columns to match")
    if isinstance(ignore_columns, str | int):
        ignore_columns = [ignore_columns]
    edge_table = open_table(edges, "edges", encoding, separator, comments)
    node_table, feature_table = (
        None if source is None else open_table(source, role, encoding, separator, comments)
        for role, source in (("nodes", nodes), ("features", features))
    )
    choices = Choices(
        id_column,
        label_column,
        task,
        (source_column, target_column),
        weight_column,
        ignore_columns,
        directed,
        edge_header,
        node_header,
        decimal,
        None if like is None else like.metadata,
    )
    data, notes = join_tables(edge_table, node_table, feature_table, choices)
    for note in notes:
        warnings.warn(note, stacklevel=2)
    return data
