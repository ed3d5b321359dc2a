"""A typed graph from tables that refer to each other."""

import json
import os
from collections.abc import Mapping, Sequence
from datetime import timedelta
from typing import Any

from torch_geometric.data import HeteroData

from pyg_dualgcn._backend.arguments import check_choice
from pyg_dualgcn._backend.extras import require
from pyg_dualgcn._backend.messages import argument, gathered
from pyg_dualgcn.io.tables.options import Limits, Options, as_list
from pyg_dualgcn.io.tables.schema import LinkedSchema

# A model that is passed as `like` has settled these.
_SETTLED = ("label_column", "links", "time_columns", "id_column", "column_types", "task")
_FORECAST = ("forecast", "entity")


def read_tables(
    source: Any,
    *,
    label_column: str | Sequence[str] | None = None,
    entity: str | None = None,
    forecast: str | None = None,
    as_of: object = None,
    active_within: str | float | timedelta | None = None,
    links: Mapping[str, str | None] | None = None,
    time_columns: Mapping[str, str | bool] | Sequence[str] | bool | None = None,
    horizon: str | float | timedelta | None = None,
    time_formats: Mapping[str, str] | None = None,
    time_zone: str | None = None,
    known_in_advance: str | Sequence[str] = (),
    like: Any = None,
    allow_drift: bool = False,
    labels: Any = None,
    id_column: str | Sequence[str] | None = None,
    task: str | None = None,
    unlabelled: str | Sequence[str] | None = None,
    split_column: str | Sequence[str] | bool | None = None,
    column_types: str | Mapping[str, str] | None = "auto",
    ignore_columns: str | Sequence[str] = (),
    text_model: str | os.PathLike[str] | None = None,
    separator: str | None = None,
    quoted: bool | None = None,
    decimal: str | None = None,
    day_first: bool | None = None,
    comments: str | None = None,
    encoding: str | Mapping[str, str] = "utf-8",
    sheet: str | Mapping[str, str] | None = None,
    max_bytes: int = Limits.max_bytes,
    max_cell_length: int = Limits.max_cell_length,
    max_columns: int = Limits.max_columns,
) -> HeteroData:
    """Make each table a node type, and each link a relation. Needs the extra ``tables``.

    A column is named ``"table.column"``, and a composite key ``"table.first+second"``. Options
    that are not described here are those of :func:`read_graph`, with dicts by the table's name.

    Args:
        source: A folder, a file, a workbook, a dict from names to paths or DataFrames, or a list
            of any of these. With the extra ``sql``, also a SQLite file or a database URL.
        label_column: What to predict, as in ``"customers.churned"``.
        entity: Whose future to forecast, in place of a label: a table, or a link to one such as
            ``"transfers.sender"``. The table ``"forecast"`` is added, with each entity at past
            dates, labelled, and as of the end of the data.
        forecast: ``"any(orders)"``, ``"count(orders)"``, or ``sum``, ``mean``, ``min`` or ``max``
            as in ``"sum(lines.amount)"``, over an entity's rows in ``[date, date + horizon)``.
        as_of: The date to forecast from, if not the end of the data. No later row is used.
        active_within: Such as ``"180d"``. Keep only the entities with a row so lately.
        links: Such as ``{"orders.buyer": "customers"}``, or ``"customers.email"`` to refer to a
            column other than the key. A name that is no table makes a node type without
            features, and :obj:`None` an ordinary column. Other links are those that a database
            declares, or are found by name and confirmed by value.
        time_columns: Such as ``{"orders": "date"}``: when each row came to exist. It is never
            guessed. A table without one takes the latest time of the rows it refers to.
            ``{"lines": False}`` says that a table has no time of its own, and exists with those
            rows. :obj:`False` says so of all tables.
        horizon: How long after its time a label is known, such as ``"90d"``. A drawn split leaves
            that gap between its parts. Without it, they differ in their entities as well.
        time_zone: Such as ``"Europe/Paris"``: that of the times that name none.
        like: A model trained on such tables, or an earlier result of this function. The new
            tables get its links, times, features and classes.
        allow_drift: With ``like``, go on though a table is empty, or a column or the share of
            links is far from training.
        labels: A table, or a list of them, with the keys of the label's table and labels that
            add to and replace its own.
        id_column: The keys of tables for which the right one is not found.
        ignore_columns: Columns, or whole tables, to leave out.

    Returns:
        ``HeteroData``. ``data[table]`` has the rows in their order, with any ``x`` (NaN for a
        missing number), ``feature_names``, ``node_ids`` and ``time`` (seconds since 1970).
        The label's table has ``y``, ``class_names``, any masks, and ``key_columns``, the cells
        that identify its rows. ``data[table, column, referred_table]`` is a link. ``summary`` and
        ``schema`` say what was read, and ``columns`` describes it for ``like``.
    """
    given = dict(locals())
    require("tables")
    from pyg_dualgcn.io.linked.graph import read_linked
    from pyg_dualgcn.io.linked.sources import Opener

    if not isinstance(links or {}, Mapping):
        raise TypeError("'links' must be a dict, as in {'orders.buyer': 'customers'}")
    named = (name for name in (*_SETTLED, *_FORECAST) if given[name])
    settled = {name: given[name] for name in named if given[name] != "auto"}
    settled = json.loads(json.dumps(settled, default=dict))
    known = None if like is None else _columns_of(like, settled)
    _check_forecast(given, known)
    options = table_options(known, given)
    ignored = {str(name).casefold() for name in as_list(ignore_columns)}
    opener = Opener(options, {"encoding": encoding, "sheet": sheet}, ignored)
    with gathered() as findings:
        opener.add(source)
        opener.add_views(forecast)
        database = opener.database
        if not database.tables:
            raise ValueError(
                "The source holds no table. A folder needs CSV, Parquet or .xlsx files"
            )
        for name, value in opener.per_table.items():
            for table in value if isinstance(value, Mapping) else ():
                check_choice(f"a table in {name}", table, (*database.tables, "labels"))
        files = [opener.table(each, "labels") for each in as_list(labels)]
        data = read_linked(database, files, given, options)
    data.columns.setdefault("given", settled)
    data.summary = "\n".join([data.summary, *findings.decisions])
    return data


def table_options(columns: LinkedSchema | None, given: dict[str, Any]) -> Options:
    """``columns`` are a model's. Encodings and sheets go by table, so they are no part of it."""
    like = columns and {"columns": columns, "class_names": columns["class_names"]}
    types = given.get("column_types") or "auto"
    return Options.of(
        given | {"like": like, "column_types": types, "encoding": None, "sheet": None}
    )


def _check_forecast(given: dict[str, Any], known: LinkedSchema | None) -> None:
    is_forecast = given["forecast"] or (known and "forecast" in known["given"])
    own = ("label_column", "labels", "split_column", "task")
    for name in own if is_forecast else ("entity", "as_of", "active_within"):
        if given[name] and given[name] != (known or {}).get(name):
            relation = "does not go with" if is_forecast else "needs"
            raise ValueError(f"{argument(name)} {relation} {argument('forecast')}")
    if is_forecast and known is None and not (given["entity"] and given["horizon"]):
        example = f"{argument('entity', 'customers')} and {argument('horizon', '90d')}"
        raise ValueError(f"{argument('forecast')} needs to know whose and how far, as in {example}")


def _columns_of(like: Any, settled: dict[str, Any]) -> LinkedSchema:
    like = getattr(like, "model", like)
    columns: LinkedSchema | None = getattr(like, "columns", None)
    if not isinstance(like, HeteroData):
        columns = like.metadata.get("columns")
    if not columns or "tables" not in columns:
        raise ValueError("The model was not trained on linked tables, so it knows none to match")
    for name, value in settled.items():
        if value != columns["given"].get(name, columns.get(name)):
            raise ValueError(
                f"{argument(name, value)} is not what the model was trained with. Leave it out"
            )
    return columns.copy()
