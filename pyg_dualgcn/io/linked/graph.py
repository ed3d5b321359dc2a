"""From a database to ``HeteroData``."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import torch
from scipy import sparse
from torch_geometric.data import HeteroData

from pyg_dualgcn._backend.messages import argument, noted
from pyg_dualgcn.io.linked import future, times
from pyg_dualgcn.io.linked.database import NO_LINK, Database, Link, key_cells
from pyg_dualgcn.io.linked.forecast import Forecast, without_forecast
from pyg_dualgcn.io.linked.labels import add_labels, add_split
from pyg_dualgcn.io.linked.layout import find_layout, find_split, stored_layout
from pyg_dualgcn.io.tables.clock import Times
from pyg_dualgcn.io.tables.columns import (
    Features,
    check_text_model,
    descriptions,
    encode_columns,
    feature_matrix,
    named_cells,
    stored_columns,
)
from pyg_dualgcn.io.tables.drift import check_filled, drifted
from pyg_dualgcn.io.tables.keys import Keys
from pyg_dualgcn.io.tables.leaks import LeakCheck
from pyg_dualgcn.io.tables.options import Options, as_list
from pyg_dualgcn.io.tables.schema import LinkedSchema, TableLayout
from pyg_dualgcn.io.tables.table import (
    TEXT,
    Table,
    as_cells,
    as_numpy,
    first_row,
    listed,
    sorted_texts,
)

_OWN_FLAGS, _OTHER_FLAGS = 2000, 256  # The most dense flags of one column.
_CELLS = 2**25  # A table's words, tags and categories get about so many in a dense `x`.
_FEWEST_FLAGS = 16  # For each column, however long the table.
_MOST_DESCRIBED = 2_000_000  # Rows of a table whose cells are kept as text, for the pages.
_RESERVED = {"columns", "summary", "schema", "sources"}


def read_linked(
    database: Database, files: list[Table], given: dict[str, Any], options: Options
) -> HeteroData:
    """``files`` hold further labels, and ``given`` are the arguments of ``read_tables``."""
    if options.like is None:
        columns = find_layout(database, given, options)
    else:
        columns = stored_layout(database, without_forecast(options.like["columns"]))
    split = columns.pop("split", [])
    if options.like is not None and options.split_column:
        split = find_split(database, columns["target"], options.split_column, set())
    data, own = _on_one_clock(database, columns, options)
    if columns["target"] is None:
        forecast = Forecast(data, database, given, options)
        split, options = forecast.add_table(), replace(options, task=forecast.task)
        data, own = _on_one_clock(database, columns, options)
        data[columns["target"]].last_period = torch.from_numpy(forecast.last_period)

    times.set_horizon(data, own, options)
    targets = add_labels(data, database, files, options)
    order, entity = add_split(data, database, split, files, targets, options)
    if options.like is None:
        dates = times.find_dates(data, database, options)
        future.check_times_are_named(data, dates, targets.is_known)
        if times.is_timed(data):
            future.leave_out_later_cells(data, database, dates, targets.is_known, options)
        _settle_dates(data, dates)
    features = {name: _add_features(data, database, name, options) for name in database.tables}
    check_text_model(options, [each for found in features.values() for each in found.schema])
    if options.like is None:
        check = LeakCheck(targets, order, options, times.is_timed(data))
        future.check_linked_leaks(data, database, features, check, entity)
    _check_tables(data, own, options)
    data.schema["tables"] = [_described(data, name) for name in data.node_types]
    data.summary = _summary(data, int(targets.is_known.sum()))
    return data


def _on_one_clock(
    database: Database, columns: LinkedSchema, options: Options
) -> tuple[HeteroData, dict[str, Times]]:
    data = _link_rows(database, columns)
    own = times.own_times(data, database, options)
    times.check_one_clock(data, own, options)
    times.set_times(data, own, options)
    return data, own


def build_graph(database: Database, columns: LinkedSchema, options: Options) -> HeteroData:
    """A few rows as a model's ``columns`` describe them, without the checks of whole tables."""
    data = _link_rows(database, columns)
    times.set_times(data, times.own_times(data, database, options), options)
    add_labels(data, database, [], options)
    for name in database.tables:
        _add_features(data, database, name, options)
    return data


def _link_rows(database: Database, columns: LinkedSchema) -> HeteroData:
    data, links = HeteroData(), database.links
    if clashes := _RESERVED & {*columns["tables"], *(link.to for link in links)}:
        raise ValueError(
            f"The graph has an attribute {clashes.pop()!r}, so no table can have that name. Pass "
            f"a dict that gives it another, or leave it out with {argument('ignore_columns')}"
        )
    data.columns, data.sources = columns, list(dict.fromkeys(database.sources))
    for name, layout in columns["tables"].items():
        store, table = data[name], database.tables[name]
        store.num_nodes = len(table)
        if layout["key"]:
            if len(layout["key"]) == 1:
                table.filled(table.position("key", layout["key"][0]), "key")
            store.node_ids = _unique_ids(name, table, layout["key"])
    for name in dict.fromkeys(link.to for link in links if not link.key):
        ids: list[str] = []
        for link in (each for each in links if each.to == name):
            cells = link.references(database.tables[link.table])[1].unique()
            ids = sorted_texts([*ids, *as_numpy(cells)[Keys(as_cells(ids)).find(cells) < 0]])
        data[name].num_nodes, data[name].node_ids = len(ids), ids

    described = [_add_link(data, database, link) for link in links]
    data.schema = {"links": described, "left_out": database.left_out}
    return data


def _settle_dates(data: HeteroData, dates: future.Dates) -> None:
    """Which features are times on the calendar. A year is then no category."""
    columns: LinkedSchema = data.columns
    for name, layout in columns["tables"].items():
        types, layout["dates"] = layout["types"], []
        for column, (_, _, clock) in dates[name].items():
            kind = "number" if clock.unit == "%Y" else "date"
            if column in types and types[column] in (None, kind) and columns["clock"] != "count":
                types[column] = kind
                layout["dates"].append(column)
                times.remember_clock(columns, f"{name}.{column}", clock)
    layout = columns["tables"][columns["target"]]
    own = columns["clocks"].get(f"{columns['target']}.{layout['time']}")
    has_seasons = columns.pop("has_seasons", True)
    if own and columns["clock"] == "calendar" and own["resolution"] <= 86_400 and has_seasons:
        layout["types"][layout["time"]] = "date"  # For its month, weekday and hour.


def _add_features(data: HeteroData, database: Database, name: str, options: Options) -> Features:
    """``x`` has NaN for a missing number or date. A new layout gets the encoders."""
    store, layout, table = data[name], data.columns["tables"][name], database.tables[name]
    types = layout.pop("types", None)
    if types is None:
        wanted = stored_columns(table, layout["features"])
    else:
        wanted = {table.position("column", each): kind for each, kind in types.items()}
    dated = {
        column: times.column_times(data.columns, name, table, column, options).first
        for column in layout.get("dates", ())
    }
    own = {layout["time"]: store.time.numpy()} if layout["time"] and "dates" in layout else {}
    table = replace(table, values=list(table.values))
    for column, seconds in (dated | own).items():  # In one spelling, whatever their unit.
        at = table.position("column", column)
        if at in wanted and data.columns["clocks"][f"{name}.{column}"]["unit"] != "%Y":
            moments = pa.array((seconds * 1e3).astype("datetime64[ms]"), from_pandas=True)
            table.replace(at, moments.cast(TEXT).fill_null(""))
    # Other tables keep so few columns of a text that common runs of letters would fill them.
    is_other = name != data.columns["target"]
    features = encode_columns(table, wanted, options, f"{name}.", whole_words=is_other)
    if types is not None:
        layout["left_out"] += [each for each in features.left_out if each != layout["time"]]
        layout |= {"features": features.schema, **_narrowed(data, name, features)}

    blocks, names, kinds = [], [], []
    for encoder, block in zip(features.encoders, features.blocks, strict=True):
        outputs = encoder.output_names()
        if (kept := layout["kept"].get(encoder.name)) is not None:
            block, outputs = block[:, kept], [outputs[at] for at in kept]
        is_kept_sparse = layout.get("is_sparse") or not sparse.issparse(block)
        blocks.append(block if is_kept_sparse else block.toarray())
        names += outputs
        kind = {"date": "calendar", "embedding": "text"}.get(encoder.kind, encoder.kind)
        replaced = (encoder.name, f"{encoder.name} (day)") if encoder.name in dated else ()
        kinds += ["date" if each in replaced else kind for each in outputs]
    if names:
        store.x, store.feature_names, store.feature_kinds = feature_matrix(blocks), names, kinds
    if used := [each.name for each in features.encoders if each.name in dated]:
        store.dates = torch.from_numpy(np.column_stack([dated[each] for each in used]))
        store.date_names = used
    left_out = [each for each in layout["left_out"] if table.find(each) is not None]
    table, texts = database.tables[name], []  # As it was written.
    if name == data.columns["target"]:
        texts = descriptions(table, features._replace(left_out=left_out))
    elif len(table) <= _MOST_DESCRIBED:
        texts = named_cells(table, [*filter(None, [layout["time"]]), *left_out], features)
    if texts:
        store.node_texts = texts
    return features


def _narrowed(data: HeteroData, name: str, features: Features) -> TableLayout:
    """A text keeps its commonest words. Many categories or tags are all kept, in a sparse ``x``."""
    num_wide = sum(each.kind not in ("number", "date") for each in features.encoders)
    most = max(_FEWEST_FLAGS, _CELLS // max(1, data[name].num_nodes * num_wide))
    most = min(most, _OWN_FLAGS if name == data.columns["target"] else _OTHER_FLAGS)
    kept, is_sparse = {}, False
    for encoder, block in zip(features.encoders, features.blocks, strict=True):
        if encoder.name == data.columns["tables"][name]["time"]:
            kept[encoder.name] = list(range(1, block.shape[1]))  # The moment itself is `time`.
        elif block.shape[1] > most and encoder.kind == "text":
            counts = np.bincount(sparse.csr_array(block).indices, minlength=block.shape[1])
            kept[encoder.name] = sorted(np.argsort(-counts, kind="stable")[:most].tolist())
        else:
            is_sparse |= block.shape[1] > most and sparse.issparse(block)
    return {"kept": kept, "is_sparse": is_sparse}


def _check_tables(data: HeteroData, own: dict[str, Times], options: Options) -> None:
    """Against the links and times of training, which a new layout gets."""
    usual = data.columns.setdefault("usual", {})
    for name in data.columns["tables"]:
        if not (count := data[name].num_nodes):
            drifted(f"The table {name!r} is empty, and had rows in training.", options)
            continue
        found = {
            f"links {name}.{link['column']} -> {link['to']} are found": link["rows"] / count
            for link in data.schema["links"]
            if link["table"] == name
        }
        if name in own:
            found[f"rows of {name} have a time"] = float(np.isfinite(own[name].first).mean())
        for what, share in found.items():
            check_filled(what, usual.setdefault(what, share), share, count, options)
    if data.columns.get("clock") == "count":
        end = max(float(np.nan_to_num(abs(each.first)).max(initial=1)) for each in own.values())
        had = data.columns.setdefault("last_count", end)
        if max(end / had, had / end) > times.OTHER_UNIT:
            drifted(f"The times reach {end:g}, against {had:g} in training: another unit?", options)


def _unique_ids(name: str, table: Table, key: list[str]) -> list[str]:
    ids, heading = pd.Index(as_numpy(key_cells(table, key)), dtype=object), "+".join(key)
    if (row := first_row(ids.duplicated() & (ids != ""))) is not None:
        raise table.error(
            row,
            f"the key {name}.{heading} repeats {ids[row]!r} from {table.unit} "
            f"{table.lines[(ids == ids[row]).argmax()]}. Keep one of the rows, name the real key "
            f"with {argument('id_column', f'{name}.COLUMN')}, or name what the column refers to "
            f"with {argument('links')}",
        )
    return list(ids)


def _add_link(data: HeteroData, database: Database, link: Link) -> dict[str, Any]:
    name, column, to = link.relation
    if link.key and link.key != data.columns["tables"][to]["key"]:
        ids = _unique_ids(to, database.tables[to], link.key)
        data[link.relation].referred_ids = ids
    else:
        ids = data[to].node_ids
    rows, keys = link.references(database.tables[name])
    referred = Keys(as_cells(ids)).find(keys)
    pairs = np.stack([rows, referred])[:, referred >= 0]
    data[link.relation].edge_index = torch.from_numpy(pairs)
    if data.columns["tables"][name]["time"] is False:
        data[link.relation].is_part = True
    is_expected = as_numpy(pc.is_in(keys, NO_LINK)) | link.is_shared
    dangling, count = keys.take(np.flatnonzero((referred < 0) & ~is_expected)), pairs.shape[1]
    if len(dangling):
        noted(
            f"{len(dangling):,} of the {len(database.tables[name]):,} rows of {name}.{column} "
            f"refer to no row of {to!r}, and got no link: "
            + listed(dangling.unique().to_pylist(), 3)
        )
    return {"table": name, "column": column, "to": to, "rows": count, "dangling": len(dangling)}


def _described(data: HeteroData, name: str) -> dict[str, Any]:
    store, layout = data[name], data.columns["tables"].get(name, {})
    return {
        "name": name,
        "rows": store.num_nodes,
        "has_table": bool(layout),
        "key": layout.get("key", []),
        "features": len(store.get("feature_names", ())),
        "time": layout.get("time"),
        "inherits_time": "time" in store and not layout["time"] and not store.time.isposinf().any(),
        "left_out": layout.get("left_out", []),
    }


def _summary(data: HeteroData, num_labels: int) -> str:
    lines, columns = [], data.columns
    for table in data.schema["tables"]:
        parts = [f"{table['rows']:,} {'rows' if table['has_table'] else 'ids with no table'}"]
        parts += [f"key {'+'.join(table['key'])}"] if table["key"] else []
        parts += [f"{table['features']:,} features"] if table["features"] else []
        if table["time"]:
            unit = columns["clocks"][f"{table['name']}.{table['time']}"]["unit"]
            parts.append(f"time from {table['time']}" + ("" if unit == "date" else f" as {unit}"))
        parts += ["time from the rows it refers to"] if table["inherits_time"] else []
        parts += [f"left out {listed(table['left_out'])}"] if table["left_out"] else []
        lines.append(f"{table['name']}: {', '.join(parts)}")
    for link in data.schema["links"]:
        line = f"{link['table']}.{link['column']} -> {link['to']}: {link['rows']:,} links"
        lines.append(line + (f", {link['dangling']:,} dangling" if link["dangling"] else ""))
    if data.schema["left_out"]:
        lines.append(f"Left out: {listed(data.schema['left_out'])}")
    labels = listed([f"{columns['target']}.{each}" for each in as_list(columns["label"])])
    split = f", split by {listed(columns['split'])}" if "split" in columns else ""
    return "\n".join([*lines, f"{num_labels:,} labels for {columns['task']} from {labels}{split}"])
