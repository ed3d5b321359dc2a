"""A graph from a person's own files."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import timedelta
from pathlib import Path
from typing import Any

from torch_geometric.data import Data

from pyg_dualgcn._backend.extras import require
from pyg_dualgcn._backend.messages import argument, gathered
from pyg_dualgcn.io.tables.options import Limits, Options, as_list


def read_graph(
    edges: Any = None,
    nodes: Any = None,
    features: Any = None,
    *,
    labels: Any = None,
    id_column: str | int | None = None,
    first_id: int | None = None,
    label_column: str | int | Sequence[str | int] | None = None,
    task: str | None = None,
    unlabelled: str | Sequence[str] | None = None,
    split_column: str | int | Sequence[str | int] | None = None,
    horizon: str | float | timedelta | None = None,
    time_formats: Mapping[str, str] | None = None,
    column_types: str | Mapping[Any, str] | None = None,
    ignore_columns: Sequence[str | int] = (),
    known_in_advance: str | Sequence[str] = (),
    text_model: str | os.PathLike[str] | None = None,
    source_column: str | int | None = None,
    target_column: str | int | None = None,
    weight_column: str | int | None = None,
    edge_columns: str | int | Sequence[str | int] | None = None,
    graph_column: str | int | None = None,
    directed: bool | None = None,
    bipartite: bool | None = None,
    knn: int | None = None,
    like: Any = None,
    allow_drift: bool = False,
    edge_header: bool | None = None,
    node_header: bool | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    day_first: bool | None = None,
    comments: str | None = None,
    quoted: bool | None = None,
    encoding: str | Mapping[str, str] = "utf-8",
    sheet: str | Mapping[str, str] | None = None,
    max_bytes: int = Limits.max_bytes,
    max_cell_length: int = Limits.max_cell_length,
    max_columns: int = Limits.max_columns,
) -> Data:
    """Join tables on their node ids, which are text. Needs the extra ``tables``.

    A table is a pandas ``DataFrame``, or the path of a Parquet file, an Excel workbook or
    delimited text, which may be gzipped. A column is given by its name in any letter case, or by
    its position from 0.

    Args:
        edges: A table with a source and a target in each row. Or an adjacency matrix: a table, a
            SciPy or NumPy matrix, or a Matrix Market file. Or a graph, whose node attributes then
            stand in for ``nodes``: one from NetworkX, or a GraphML, GEXF, GML, JSON, Pajek or SIF
            file.
        nodes: An id, any features and a label in each row. An empty label means unlabelled.
        features: More features: a table with an id and a column for each, rows of node, feature
            and value, a dict or JSON object with a list for each node, or a matrix.
        labels: A table of ids and labels, or a list of them, which add to and replace those of
            ``nodes``.
        id_column: By default, the first. :obj:`False` numbers the rows of tables that have no ids,
            or takes a ``DataFrame``'s index.
        first_id: Whether such rows count from 0 or from 1. By default, the edges decide.
        label_column: By default, one with a name such as ``label`` or ``class``, or the last.
            :obj:`False` reads no labels. Several columns hold 0 and 1 for multi-label targets, or
            numbers for regression.
        task: As in :func:`fit`, which then needs no telling. ``"multilabel"`` reads one column as
            lists of tags. By default, a named column of many fractions is for regression.
        unlabelled: Labels such as ``"unknown"`` that mean the same as an empty cell. With ``""``
            among them, every other label is a class as it is written, even ``"?"``.
        split_column: A column of train, val and test; three columns of masks; or a column of
            dates, whose earliest labels train. The first two are found unasked, unless this is
            :obj:`False`.
        horizon: How long after its date a label is known, such as ``"90d"``, ``"12h"``, ``"3mo"``
            or ``"1y"``. A split by date then leaves that gap between its parts.
        time_formats: For times whose cells do not tell, a dict from columns to a format such as
            ``"%y%m%d"``; to ``"s"``, ``"ms"``, ``"us"``, ``"ns"`` or ``"days"`` since 1970; to
            ``"excel"``; or to ``"number"`` for a count of your own.
        column_types: ``"auto"`` infers each column's type. A dict sets some to ``"number"``,
            ``"category"``, ``"text"``, ``"tags"``, ``"date"`` or ``"vector"``, and infers the
            others. By default, only numbers and up to 50 categories are used.
        ignore_columns: Columns that are not features.
        known_in_advance: Columns that are known before the label, though they nearly give it or
            hold later dates.
        text_model: The name or folder of a sentence-transformers model, which then encodes the
            text columns. A name is downloaded. Needs the extra ``text``.
        source_column: By default, one with a name such as ``source`` or ``from``, or the first of
            the two that hold node ids.
        target_column: The same for the other end.
        weight_column: By default, one named ``weight``, or the third of a file with no header.
            :obj:`False` reads no weights.
        edge_columns: Columns of numbers, dates and categories that become ``edge_attr``, or
            ``"auto"`` for all such. Repeated edges then stay apart. :func:`fit` needs no telling.
        graph_column: Of both tables, where the ids start again in each graph. An id becomes
            ``graph:id``.
        directed: Keep the edges' direction. By default, edges are undirected.
        bipartite: The ends are two kinds of node, with ids of their own. Those of the kind that
            ``nodes`` does not list become ``column:id``.
        knn: In place of ``edges``, join each node to this many with the nearest features.
        like: A model trained on such tables, or a graph read from them. The new ones get its
            features, matched by name, its classes, its direction, and its other columns.
        allow_drift: With ``like``, go on though a column is far emptier than in training, or its
            numbers far larger or smaller, or though the edges lack their columns.
        edge_header: Whether ``edges`` has a header. By default, its rows decide.
        node_header: The same for ``nodes``.
        separator: The character between cells. By default, the rows decide.
        decimal: ``"."`` or ``","``. By default, the numbers decide.
        day_first: Whether ``01/02/2024`` is in February. By default, the other dates decide.
        comments: The characters that begin a comment line. By default, ``#`` and ``%``.
        quoted: Whether a cell may stand in quotation marks. If not, they are plain text. By
            default it may, unless it would hold whole rows.
        encoding: Of text files, or a dict such as ``{"nodes": "cp1252"}``.
        sheet: Of workbooks, or such a dict. By default, the one named for the table, or the only
            one.
        max_bytes: Refuse a file that expands to more.
        max_cell_length: Refuse a cell of more characters.
        max_columns: Refuse a table of more columns.

    Returns:
        ``Data`` with ``edge_index``, ``y``, and ``x``, ``edge_weight``, ``edge_attr`` and masks if
        there are any; the lists ``node_ids`` and ``class_names``; ``columns``, which describes what
        was read for ``like``; and ``summary``, which says so in one line. The list
        ``node_texts`` has each node's names and texts, or else its first cells, and
        ``sources`` names the files. Nodes with one ``entity`` stay together in a drawn split.
    """
    arguments = dict(locals())
    require("tables")
    from pyg_dualgcn.io.graph.build import GraphBuilder
    from pyg_dualgcn.io.tables.formats.opening import (
        node_sheet,
        open_features,
        open_network,
        open_table,
    )

    arguments["like"] = None if like is None else _metadata(like)
    if text_model is not None:
        arguments["column_types"] = column_types or "auto"
    options = Options.of(arguments)
    if edges is None and (nodes is None or options.chosen("knn") is None):
        raise ValueError(
            f"Pass {argument('edges', 'FILE')} or, to join the rows of a node table by their "
            f"features, {argument('knn', 10)}"
        )
    if edges is None and (as_list(weight_column) or edge_columns not in ("auto", None, False, ())):
        raise ValueError(
            f"{argument('weight_column')} and {argument('edge_columns')} name columns of edges. "
            f"Pass {argument('edges', 'FILE')}"
        )
    if edges is not None and knn is not None:
        raise ValueError(f"{argument('knn')} makes edges. Leave it or the edges out")

    with gathered() as findings:
        network = None if edges is None else open_network(edges, options)
        table = None if nodes is None else open_table(nodes, "nodes", options)
        if nodes is None and (name := node_sheet(edges, options)):
            table = open_table(edges, "nodes", replace(options, sheet=name))
        further = None if features is None else open_features(features, options)
        label_files = [open_table(each, "labels", options) for each in as_list(labels)]
        builder = GraphBuilder(network, table, options)
        data = builder.graph(further, label_files)
    data.summary = "; ".join([data.summary, *findings.decisions])
    files = [edges, nodes, features, *as_list(labels)]
    data.sources = [Path(each).name for each in files if isinstance(each, str | os.PathLike)]
    return data


def _metadata(like: Any) -> dict[str, Any]:
    """Of a model, a result or a graph."""
    if isinstance(like, Data):
        metadata = like.to_dict() | {"is_graph": True}
    else:
        metadata = getattr(getattr(like, "model", like), "metadata", {})
    if "columns" not in metadata:
        raise ValueError(
            "'like' must be a graph from read_graph, or a model that was trained on one. This one "
            "was not trained on tables, so it knows no columns to match"
        )
    return dict(metadata)
