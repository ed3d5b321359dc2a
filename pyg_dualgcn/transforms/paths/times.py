"""When each row of a typed graph came to exist."""

from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np
from torch import Tensor

from pyg_dualgcn._backend.aliases import Array

Relation: TypeAlias = tuple[str, str, str]

TIME_NAMES = ("time", "edge_time", "node_time")


def as_times(values: Any) -> Array:
    """Float64, with NaN for a blank. NumPy's dates become seconds since 1970."""
    values = np.asarray(values.detach().cpu().double() if isinstance(values, Tensor) else values)
    if values.dtype.kind == "M":
        values = (values - np.datetime64(0, "s")) / np.timedelta64(1, "s")
    return np.asarray(values, np.float64)


def stated_time(store: Any) -> Array | None:
    """Rows that all have the time ``inf`` come after everything, which is to have no time."""
    found = (store.get(name) for name in TIME_NAMES)
    time = next((as_times(each) for each in found if each is not None), None)
    return None if time is None or (time.size and np.isposinf(time).all()) else time


def hand_down(
    times: dict[str, Array], links: Mapping[Relation, Array], sizes: Mapping[str, int]
) -> None:
    """Gives each row that ``links`` lead from the latest time of the rows that it refers to."""
    has_changed = True
    while has_changed:
        has_changed = False
        for (heir, _, parent), (rows, referred) in links.items():
            if parent in times:
                own = times.setdefault(heir, np.full(sizes[heir], np.nan))
                before = own.copy()
                np.fmax.at(own, rows, times[parent][referred])
                has_changed |= not np.array_equal(before, own, equal_nan=True)
