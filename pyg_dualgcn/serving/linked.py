"""New rows of linked tables, as new nodes of the graph that a typed model's members read."""

from typing import Any

import numpy as np
import torch
from torch_geometric.data import Data, HeteroData

from pyg_dualgcn._backend.aliases import Array
from pyg_dualgcn._backend.ops.matrix import EdgeMatrix
from pyg_dualgcn.io.linked.database import NO_LINK, Database, Link, key_cells
from pyg_dualgcn.io.linked.graph import build_graph
from pyg_dualgcn.io.linked.layout import stored_layout
from pyg_dualgcn.io.linked.sources import Opener
from pyg_dualgcn.io.tables.keys import Keys
from pyg_dualgcn.io.tables.table import as_cells, first_row, listed
from pyg_dualgcn.serving.grown import Grown
from pyg_dualgcn.serving.tables import reading_options
from pyg_dualgcn.training.prediction.pipeline import Pipeline
from pyg_dualgcn.transforms.paths.times import Relation

_SAMPLE = 200  # Stored targets, by whose edges those of new ones are scaled.


class LinkedReader:
    def __init__(self, model: Pipeline, data: HeteroData, targets: Data) -> None:
        assert model.summarizer is not None
        self.columns, self.summarizer = model.metadata["columns"], model.summarizer
        self.left_out = {name.casefold() for name in data.schema["left_out"]}
        self.stored, plan = self.summarizer.prepare(data), self.summarizer.plan
        self.size = targets.num_nodes
        self.trips = self.summarizer.paths(plan.trips)
        self.rows: dict[tuple[str, ...], dict[str, int]] = {}  # By a table and its key's columns.
        for name, layout in self.columns["tables"].items():
            if layout["key"]:
                self.rows[name, *layout["key"]] = _numbered(data[name].node_ids)
        for link in (Link(**each) for each in self.columns["links"]):
            if (link.to, *link.key) not in self.rows:
                ids = data[link.relation].get("referred_ids") or data[link.to].node_ids
                self.rows[link.to, *link.key] = _numbered(ids)

        none = np.arange(0)
        for path in filter(None, self.summarizer.paths(plan.paths)):  # This fills its caches.
            self.stored.along(path, none, none.astype(float) if plan.timed else None)
        if self.trips:
            sample = np.arange(0, self.size, self.size // _SAMPLE + 1)
            grown = self._grown(HeteroData(), {})
            degree = targets.edge_index[0].bincount(targets.edge_weight, self.size)[sample].sum()
            self.gain = float(degree) / max(grown.nearest(self.trips, sample)[2].sum(), 1e-30)

    def read(self, source: Any, edges: Any, given: dict[str, Any]) -> Data:
        per_table = {name: given.pop(name, None) for name in ("encoding", "sheet")}
        target, options = self.columns["target"], reading_options(self.columns, given)
        if edges is not None:
            raise ValueError("Linked tables have their links in their rows. Leave the edges out")
        opener = Opener(options, per_table, self.left_out)
        opener.add(source)
        database, layouts = opener.database, self.columns["tables"]
        wanted = {
            name: each
            for name, each in layouts.items()
            if (found := database.find(name)) and len(database.tables[found])
        }
        if unknown := [name for name in database.tables if not Database(layouts).find(name)]:
            raise ValueError(f"The model has no table {listed(unknown)}, only {listed([*layouts])}")
        if target not in wanted:
            raise ValueError(f"There are no new rows of {target!r}, the table with the label")
        links = [each for each in self.columns["links"] if each["table"] in wanted]
        columns = stored_layout(database, self.columns | {"tables": wanted, "links": links})

        data = build_graph(Database(database.tables), columns, options)
        new = self._as_nodes(self._grown(data, self._pairs(database, data)), data[target].num_nodes)
        new.update({key: data[target][key] for key in ("y", "class_names", "key_columns")})
        new.node_ids = data[target].node_ids
        return new

    def _pairs(self, database: Database, data: HeteroData) -> dict[Relation, Array]:
        """The new rows' links. Ids with no table that are new become rows of ``data``."""
        added: dict[tuple[str, ...], dict[str, int]] = {key: {} for key in self.rows}
        for (name, *key), stored in self.rows.items():
            if table := database.tables.get(name):
                ids = key_cells(table, key).to_pylist()
                if (row := first_row([each in stored for each in ids])) is not None:
                    raise table.error(row, f"the key {ids[row]!r} is stored already. Leave it out")
                added[name, *key] = _numbered(ids, self.stored.graph.size(name))
        pairs = {}
        for link in database.links:
            stored, new = self.rows[link.to, *link.key], added[link.to, *link.key]
            table, found = database.tables[link.table], []
            rows, cells = link.references(table)
            for row, text in zip(rows.tolist(), cells.to_pylist(), strict=True):
                if link.key and text not in stored and text not in new:
                    if text in NO_LINK.to_pylist():
                        continue
                    known = [*stored, *new]  # It may be spelt otherwise there.
                    if (at := Keys(as_cells(known)).find(as_cells([text]))[0]) < 0:
                        if link.is_shared:
                            continue
                        problem = f"{link.relation[1]} {text!r} is no stored or new row of"
                        raise table.error(row, f"{problem} {link.to!r}. Add it, or empty the cell")
                    text = known[at]
                elif text not in stored and text not in new:
                    new[text] = self.stored.graph.size(link.to) + len(new)
                    data[link.to].num_nodes, data[link.to].node_ids = len(new), list(new)
                found.append((row, stored[text] if text in stored else new[text]))
            if found:
                first = self.stored.graph.size(link.table)
                pairs[link.relation] = (np.array(found) + np.array([first, 0])).T
        return pairs

    def _grown(self, data: HeteroData, pairs: dict[Relation, Array]) -> Grown:
        heirs = {name for name, layout in self.columns["tables"].items() if not layout["time"]}
        return Grown(self.stored, data, pairs, heirs)

    def _as_nodes(self, grown: Grown, count: int) -> Data:
        """What ``Summarizer`` makes of the stored targets."""
        summarizer, nodes = self.summarizer, np.arange(self.size, self.size + count)
        new, embedding = Data(num_nodes=count), None
        if self.trips:
            start, end, chance = map(torch.from_numpy, grown.nearest(self.trips, nodes))
            index, is_stored = torch.stack([start + self.size, end]), end < self.size
            weight = (self.gain * chance / (2 - is_stored.long())).float()  # New ends walk back.
            new.edge_index, new.edge_weight = torch.cat([index, index.flip(0)], 1), weight.repeat(2)
            if summarizer.embedding is not None:
                start, end, weight = start[is_stored], end[is_stored], weight[is_stored]
                shares = weight / start.bincount(weight)[start]
                mean = EdgeMatrix(start, end, shares, (count, self.size))
                embedding = mean.matmul(summarizer.embedding)
        new.x = summarizer.rows(grown, embedding) if summarizer.plan.feature_names else None
        return new


def _numbered(ids: list[str], first: int = 0) -> dict[str, int]:
    return {text: row for row, text in enumerate(ids, first) if text}
