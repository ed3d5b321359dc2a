"""Each entity's rows in a table, however many links away, and what they add up to."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from torch_geometric.data import HeteroData

from pyg_dualgcn._backend.aliases import Array
from pyg_dualgcn._backend.messages import argument, doubt


class Leg(NamedTuple):
    start: str
    end: str
    relation: tuple[str, str, str]

    @property
    def place(self) -> str:
        return ".".join(self.relation[:2])


def routes_from(data: HeteroData, start: str, *directions: int) -> dict[str, list[list[Leg]]]:
    """By table, all the shortest routes. A direction of 1 follows links, and -1 goes against."""
    legs = [Leg(at[1 - way], at[1 + way], at) for way in directions for at in data.edge_types]
    found: dict[str, list[list[Leg]]] = {start: [[]]}
    while True:
        reached = defaultdict[str, list[list[Leg]]](list)
        for leg in (each for each in legs if each.start in found and each.end not in found):
            reached[leg.end] += [[*route, leg] for route in found[leg.start]]
        if not reached:
            return found
        found |= reached


def owned(data: HeteroData, entity: str, route: list[Leg]) -> sparse.csr_array:
    """For each entity, the rows at the route's end. One that it reaches twice counts once."""
    matrix = sparse.csr_array(sparse.identity(data[entity].num_nodes, bool))
    for start, end, relation in route:
        pairs = data[relation].edge_index.numpy()[:: 1 if start == relation[0] else -1]
        shape = data[start].num_nodes, data[end].num_nodes
        matrix = matrix @ sparse.csr_array((np.ones(pairs.shape[1], bool), tuple(pairs)), shape)
    return matrix


def owned_rows(data: HeteroData, entity: str, table: str, first: str | None) -> sparse.csr_array:
    """By the nearest route, which prefers rows that refer to the entity. ``first`` is the link by
    which it must leave the entity, if the user named one."""
    routes = routes_from(data, entity, -1).get(table) or routes_from(data, entity, -1, 1).get(table)
    routes = [route for route in routes or () if route and first in (None, route[0].place)]
    if not routes:
        raise ValueError(
            f"No links lead from {first or entity!r} to the rows of {table!r}. Choose another "
            f"table or entity, or name a link with {argument('links')}"
        )
    # A client's account is nearer than the accounts of the client's district.
    routes = [route for route in routes if route[0].relation[2] == entity] or routes
    matrices = [owned(data, entity, route) for route in routes]
    if any((each != matrices[0]).nnz for each in matrices[1:]):
        places, remedies = [[leg.place for leg in route] for route in routes], {}
        for route, own in zip(routes, places, strict=True):
            others = {place: None for each in places for place in each if place not in own}
            is_plain = route[0].relation[2] == entity and [p[0] for p in places].count(own[0]) == 1
            remedy: dict[str, object] = {"entity": own[0]} if is_plain else {"links": others}
            remedies[f"By {' and '.join(own)}"] = remedy
        doubt(f"The rows of {table!r} can belong to {entity!r} in several ways.", remedies)
    return matrices[0]


class Events:
    """Pairs of an entity and a row with a time, in the order of time."""

    def __init__(self, tables: Sequence[tuple[sparse.csr_array, Array, Array | None]]) -> None:
        """Of each table: the rows that each entity has, the rows' times, and any values."""
        frames, self.entities = [], range(tables[0][0].shape[0])
        for rows, times, values in tables:
            entity, row = rows.nonzero()
            value = 1.0 if values is None else values[row]
            frames.append(pd.DataFrame({"entity": entity, "time": times[row], "value": value}))
        self.frame = pd.concat(frames).dropna().sort_values(["time", "value"])
        self.times: Array = self.frame["time"].to_numpy()

    def first_times(self) -> Array:
        return np.asarray(self.frame.groupby("entity")["time"].min().reindex(self.entities))

    def total(self, kind: str, start: float, stop: float) -> Array:
        """For each entity, over ``[start, stop)``. The mean, least or most of nothing is NaN."""
        first, last = self.times.searchsorted([start, stop])
        groups = self.frame.iloc[first:last].groupby("entity")["value"]
        found = groups.agg({"any": "max", "count": "sum"}.get(kind, kind))
        empty = 0.0 if kind in ("any", "count", "sum") else np.nan
        return np.asarray(found.reindex(self.entities, fill_value=empty), float)
