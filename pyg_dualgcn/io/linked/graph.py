"""From a schema to ``HeteroData``."""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import torch
from scipy import sparse
from torch import Tensor
from torch_geometric.data import HeteroData

from pyg_dualgcn.io.linked.schema import Link, Schema, key_cells
from pyg_dualgcn.io.linked.times import inherit_times, read_times
from pyg_dualgcn.io.tables.encoders.base import Column, Remarks
from pyg_dualgcn.io.tables.encoders.infer import stored_encoder
from pyg_dualgcn.io.tables.numbers import MISSING, Numbers, is_missing
from pyg_dualgcn.io.tables.options import Options, as_list
from pyg_dualgcn.io.tables.table import Table, as_numpy, first_row, joined, listed, sorted_texts

_OWN_FLAGS, _OTHER_FLAGS = 2000, 256  # The most words, tags or categories of one column.
_CELLS = 2**25  # A table's words, tags and categories get about so many, as `x` is dense.
_FEWEST_FLAGS = 16  # For each column, however long the table.
_RESERVED = {"columns", "summary", "schema", "sources"}


def build_graph(
    schema: Schema, columns: dict[str, Any], options: Options, notes: list[str]
) -> HeteroData:
    data, links = HeteroData(), schema.links
    if clashes := _RESERVED & {*columns["tables"], *(link.to for link in links)}:
        raise ValueError(
            f"The graph has an attribute {clashes.pop()!r}, so no table can have that name. Pass "
            f"a dict that gives it another, or leave it out with ignore_columns"
        )
    for name, layout in columns["tables"].items():
        store, table = data[name], schema.tables[name]
        store.num_nodes = len(table)
        most = _OWN_FLAGS if name == columns["target"] else _OTHER_FLAGS
        x, names = encode_rows(table, layout, options, notes, 0 if options.like else most)
        if x is not None:
            store.x, store.feature_names = x, names
        if layout["key"]:
            if len(layout["key"]) == 1:
                table.filled(table.position("key", layout["key"][0]), "key")
            store.node_ids = _unique_ids(name, table, layout["key"])
        if layout["time"]:
            store.time = torch.from_numpy(read_times(table, layout, options))
    for name in dict.fromkeys(link.to for link in links if not link.key):
        incoming = [link for link in links if link.to == name]
        cells = joined(key_cells(schema.tables[link.table], link.columns) for link in incoming)
        texts = sorted_texts(cells.unique().to_pylist())
        ids = [text for text in texts if text.casefold() not in MISSING]
        data[name].num_nodes, data[name].node_ids = len(ids), ids

    data.columns, data.sources = columns, list(dict.fromkeys(schema.sources))
    described = [_add_link(data, schema, link, notes) for link in links]
    inherit_times(data)
    tables = [_described(data, name) for name in data.node_types]
    data.schema = {"tables": tables, "links": described, "left_out": schema.left_out}
    return data


def encode_rows(
    table: Table, layout: dict[str, Any], options: Options, notes: list[str], most: int = 0
) -> tuple[Tensor | None, list[str]]:
    """``x``, with NaN for a missing number or date, and the names of its columns.

    ``layout`` is the table's entry in ``columns["tables"]``. When it is new, ``most`` bounds the
    words, tags or categories of a column, and the commonest are entered in it.
    """
    encoders = list(map(stored_encoder, layout["features"]))
    positions = [table.position("like", each.name) for each in encoders]
    numbers, blocks, names = Numbers(table, positions, options.decimal), [], []
    num_wide = sum(each.kind not in ("number", "date") for each in encoders)
    most = min(most, max(_FEWEST_FLAGS, _CELLS // max(1, len(table) * num_wide)))
    for encoder, position in zip(encoders, positions, strict=True):
        outputs = encoder.output_names()
        block: Any = np.empty((0, len(outputs)), np.float32)
        if len(table):
            column = Column(numbers, position, "", options.day_first, options.text_model)
            block = encoder.encode(column, Remarks(notes, fills_gaps=False))
        if most and len(outputs) > most and sparse.issparse(block):
            counts = np.bincount(sparse.csr_array(block).indices, minlength=len(outputs))
            commonest = np.argsort(-counts, kind="stable")[:most]
            layout["kept"][encoder.name] = sorted(commonest.tolist())
        if kept := layout["kept"].get(encoder.name):
            block, outputs = block[:, kept], [outputs[at] for at in kept]
        blocks.append(block.toarray() if sparse.issparse(block) else block)
        names += outputs
    return torch.from_numpy(np.hstack(blocks, dtype=np.float32)) if blocks else None, names


def _unique_ids(name: str, table: Table, key: list[str]) -> list[str]:
    ids, heading = pd.Index(as_numpy(key_cells(table, key)), dtype=object), "+".join(key)
    if (row := first_row(ids.duplicated() & (ids != ""))) is not None:
        raise table.error(
            row,
            f"the key {name}.{heading} repeats {ids[row]!r} from {table.unit} "
            f"{table.lines[(ids == ids[row]).argmax()]}. Keep one of the rows, name the real key "
            f"with id_column='{name}.COLUMN', or name what the column refers to with links=",
        )
    return list(ids)


def _add_link(data: HeteroData, schema: Schema, link: Link, notes: list[str]) -> dict[str, Any]:
    name, column, to = link.relation
    if link.key and link.key != data.columns["tables"][to]["key"]:
        ids = _unique_ids(to, schema.tables[to], link.key)
        data[link.relation].referred_ids = ids
    else:
        ids = data[to].node_ids
    keys = key_cells(schema.tables[name], link.columns)
    known = pa.array([text or None for text in ids], keys.type)  # An empty key matches no row.
    referred = as_numpy(pc.index_in(keys, known).fill_null(-1)).astype(np.int64)
    rows = np.flatnonzero(referred >= 0)
    data[link.relation].edge_index = torch.from_numpy(np.stack([rows, referred[rows]]))
    dangling = keys.filter((referred < 0) & ~as_numpy(is_missing(keys)))
    if len(dangling):
        notes.append(
            f"{len(dangling):,} of the {len(keys):,} rows of {name}.{column} refer to no row of "
            f"{to!r}, and got no link: {listed(dangling.unique().to_pylist(), 3)}"
        )
    return {"table": name, "column": column, "to": to, "rows": len(rows), "dangling": len(dangling)}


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


def summary(data: HeteroData, num_labels: int) -> str:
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
