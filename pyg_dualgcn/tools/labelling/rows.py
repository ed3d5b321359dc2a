"""The rows of linked tables that lie around a target, as text."""

from collections.abc import Iterable
from functools import cache, cached_property

import numpy as np
from torch_geometric.data import HeteroData

from pyg_dualgcn._backend.aliases import Array
from pyg_dualgcn.transforms.paths import steps
from pyg_dualgcn.transforms.paths.graph import Path, TypedGraph

_LATEST, _NEAR_PATHS, _CHARACTERS = 5, 12, 200


class LinkedRows:
    def __init__(self, data: HeteroData, target: str) -> None:
        self.data, self.target, self.links = data, target, cache(self._links)
        self.columns = getattr(data, "columns", {})
        # Rows without a key that refer to one thing, such as a customer at a date, are about it.
        layout = self.columns.get("tables", {}).get(target)
        referred = [end for end, _ in self.links(target)]
        self.entity = referred[0] if len(referred) == 1 and not layout["key"] else target

    def _links(self, table: str) -> list[tuple[str, Array]]:
        """Each table that it refers to, and the row there, or -1."""
        found = []
        for (start, _, end), store in self.data.edge_items() if self.columns else ():
            if start == table:
                found.append((end, np.full(self.data[table].num_nodes, -1)))
                np.put(found[-1][1], *store.edge_index.cpu().numpy())
        return found

    def name(self, table: str, row: int) -> str:
        ids = self.data[table].get("node_ids")
        return f"{table}, row {row + 1:,}" if ids is None else f"{table} {ids[row]}"

    def subject(self, node: int) -> str:
        row = -1 if self.entity == self.target else self.links(self.target)[0][1][node]
        return self.name(self.target, node) if row < 0 else self.name(self.entity, row)

    def text(self, table: str, row: int, without: str | None = None) -> str:
        """Its cells, and then the rows that it refers to with theirs."""
        parts = [self._cells(table, row)]
        for end, rows in self.links(table):
            if end != without and rows[row] >= 0:
                cells = self._cells(end, rows[row])[:_CHARACTERS]
                parts.append(self.name(end, rows[row]) + (cells and f" ({cells})"))
        return " · ".join(filter(None, parts))

    def _cells(self, table: str, row: int) -> str:
        return self.data[table].node_texts[row] if "node_texts" in self.data[table] else ""

    @cached_property
    def graph(self) -> TypedGraph:
        return TypedGraph(self.data, [], self.target)

    @cached_property
    def near_paths(self) -> list[Path]:
        """For when there is no model to say which count."""
        known = steps.training_period(self.graph, self.target, np.inf)
        every = steps.find_steps(self.graph, self.data.edge_types, known)
        paths = steps.nearest_paths(self.graph, every, known, self.target, np.inf)
        return [
            path for _, (path, blur) in zip(range(_NEAR_PATHS), paths, strict=False) if blur < 2
        ]

    def latest(
        self, node: int, paths: Iterable[Path], graph: TypedGraph | None = None
    ) -> dict[str, list[tuple[str, str]]]:
        """By heading, the names and texts of the last rows that the node sees along each path."""
        graph, found = graph or self.graph, dict[str, list[tuple[str, str]]]()
        time = graph.time(self.target)
        before = None if time is None else np.nan_to_num(time[[node]], nan=np.inf)
        for path in paths:
            rows = [node]
            for step in (each for each in path if not path[-1].compares):
                edges, starts = graph.edges(step), np.array(rows, int)
                spans = zip(*edges.visible(starts, before), strict=True)
                rows = [at for a, b in spans for at in edges.ends[a:b][::-1][:_LATEST].tolist()]
                rows = [*dict.fromkeys(rows)][:_LATEST]
                if step.to_many and step.end != self.target:
                    texts = [
                        (self.name(step.end, r), self.text(step.end, r, self.entity)) for r in rows
                    ]
                    found.setdefault(f"{'Latest' if step.timed else 'Some'} {step.words}", texts)
        return found
