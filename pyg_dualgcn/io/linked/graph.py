"""From a schema to ``HeteroData``."""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow.compute as pc
import torch
from scipy import sparse
from torch_geometric.data import HeteroData

from pyg_dualgcn._backend.messages import argument
from pyg_dualgcn.io.linked.labels import add_labels, note_linked_leaks
from pyg_dualgcn.io.linked.layout import find_layout, find_split, stored_layout
from pyg_dualgcn.io.linked.schema import NO_LINK, Link, Schema, key_cells
from pyg_dualgcn.io.linked.times import check_times, inherit_times, read_times
from pyg_dualgcn.io.tables.columns import Wanted, check_text_model, encode_columns, stored_columns
from pyg_dualgcn.io.tables.encoders.base import Remarks
from pyg_dualgcn.io.tables.keys import Keys
from pyg_dualgcn.io.tables.options import Options, as_list
from pyg_dualgcn.io.tables.table import (
    Table,
    as_cells,
    as_numpy,
    first_row,
    listed,
    sorted_texts,
)

_OWN_FLAGS, _OTHER_FLAGS = 2000, 256  # The most words, tags or categories of one column.
_CELLS = 2**25  # A table's words, tags and categories get about so many, as `x` is dense.
_FEWEST_FLAGS = 16  # For each column, however long the table.
_RESERVED = {"columns", "summary", "schema", "sources"}


def read_linked(
    schema: Schema, files: list[Table], given: dict[str, Any], options: Options, notes: list[str]
) -> HeteroData:
    """``files`` hold further labels, and ``given`` are the arguments of ``read_tables``."""
    if options.like is None:
        columns = find_layout(schema, given, options, notes)
    else:
        columns = stored_layout(schema, options.like["columns"])
    split = columns.pop("split", [])
    if options.like is not None and options.split_column:
        split = find_split(schema, columns["target"], options.split_column, set())
    data = build_graph(schema, columns, options, notes)
    check_text_model(
        options, [each for at in columns["tables"].values() for each in at["features"]]
    )
    targets = add_labels(data, schema, split, files, options, notes)
    check_times(data, notes)
    if options.like is None:
        note_linked_leaks(data, schema, targets, notes)
    data.summary = _summary(data, int(targets.is_known.sum()))
    return data


def build_graph(
    schema: Schema, columns: dict[str, Any], options: Options, notes: list[str]
) -> HeteroData:
    data, links = HeteroData(), schema.links
    if clashes := _RESERVED & {*columns["tables"], *(link.to for link in links)}:
        raise ValueError(
            f"The graph has an attribute {clashes.pop()!r}, so no table can have that name. Pass "
            f"a dict that gives it another, or leave it out with {argument('ignore_columns')}"
        )
    data.columns, data.sources = columns, list(dict.fromkeys(schema.sources))
    for name, layout in columns["tables"].items():
        store, table = data[name], schema.tables[name]
        store.num_nodes = len(table)
        _add_features(data, name, table, options, notes)
        if layout["key"]:
            if len(layout["key"]) == 1:
                table.filled(table.position("key", layout["key"][0]), "key")
            store.node_ids = _unique_ids(name, table, layout["key"])
        if layout["time"]:
            store.time = torch.from_numpy(read_times(table, layout, options))
    for name in dict.fromkeys(link.to for link in links if not link.key):
        ids: list[str] = []
        for link in (each for each in links if each.to == name):
            cells = link.references(schema.tables[link.table])[1].unique()
            ids = sorted_texts(ids + cells.filter(Keys(as_cells(ids)).find(cells) < 0).to_pylist())
        data[name].num_nodes, data[name].node_ids = len(ids), ids

    described = [_add_link(data, schema, link, notes) for link in links]
    inherit_times(data)
    tables = [_described(data, name) for name in data.node_types]
    data.schema = {"tables": tables, "links": described, "left_out": schema.left_out}
    return data


def _add_features(
    data: HeteroData, name: str, table: Table, options: Options, notes: list[str]
) -> None:
    """``x`` has NaN for a missing number or date. A new ``layout`` gets the encoders, and of each
    column the commonest words, tags or categories."""
    store, layout = data[name], data.columns["tables"][name]
    is_target = name == data.columns["target"]
    is_new, remarks = "types" in layout, Remarks(notes, fills_gaps=False)
    wanted: Wanted = (
        {table.position("column", each): kind for each, kind in layout.pop("types").items()}
        if is_new
        else stored_columns(table, layout["features"])
    )
    features = encode_columns(table, wanted, options, remarks, wanted, f"{name}.")
    if is_new:
        left_out = [each for each in features.left_out if each != layout["time"]]
        layout |= {"features": features.schema, "kept": {}, "left_out": left_out}
    num_wide = sum(each.kind not in ("number", "date") for each in features.encoders)
    most = max(_FEWEST_FLAGS, _CELLS // max(1, len(table) * num_wide))
    most, blocks, names = min(most, _OWN_FLAGS if is_target else _OTHER_FLAGS), [], []
    for encoder, block in zip(features.encoders, features.blocks, strict=True):
        outputs = encoder.output_names()
        if is_new and len(outputs) > most and sparse.issparse(block):
            counts = np.bincount(sparse.csr_array(block).indices, minlength=len(outputs))
            layout["kept"][encoder.name] = sorted(
                np.argsort(-counts, kind="stable")[:most].tolist()
            )
        if kept := layout["kept"].get(encoder.name):
            block, outputs = block[:, kept], [outputs[at] for at in kept]
        blocks.append(block.toarray() if sparse.issparse(block) else block)
        names += outputs
    if blocks:
        store.x, store.feature_names = torch.from_numpy(np.hstack(blocks, dtype=np.float32)), names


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


def _add_link(data: HeteroData, schema: Schema, link: Link, notes: list[str]) -> dict[str, Any]:
    name, column, to = link.relation
    if link.key and link.key != data.columns["tables"][to]["key"]:
        ids = _unique_ids(to, schema.tables[to], link.key)
        data[link.relation].referred_ids = ids
    else:
        ids = data[to].node_ids
    rows, keys = link.references(schema.tables[name])
    referred = Keys(as_cells(ids)).find(keys)
    pairs = np.stack([rows, referred])[:, referred >= 0]
    data[link.relation].edge_index = torch.from_numpy(pairs)
    is_expected = as_numpy(pc.is_in(keys, NO_LINK)) | link.is_shared
    dangling, count = keys.filter((referred < 0) & ~is_expected), pairs.shape[1]
    if len(dangling):
        notes.append(
            f"{len(dangling):,} of the {len(schema.tables[name]):,} rows of {name}.{column} refer "
            f"to no row of {to!r}, and got no link: {listed(dangling.unique().to_pylist(), 3)}"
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
        "inherits_time": "time" in store and not layout["time"],
        "left_out": layout.get("left_out", []),
    }


def _summary(data: HeteroData, num_labels: int) -> str:
    lines, columns = [], data.columns
    for table in data.schema["tables"]:
        parts = [f"{table['rows']:,} {'rows' if table['has_table'] else 'ids with no table'}"]
        parts += [f"key {'+'.join(table['key'])}"] if table["key"] else []
        parts += [f"{table['features']:,} features"] if table["features"] else []
        parts += [f"time from {table['time']}"] if table["time"] else []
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
