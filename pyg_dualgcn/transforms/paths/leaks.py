"""Stops for the times of a ``HeteroData`` under which a target might see its future."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pyg_dualgcn._backend.aliases import Array
from pyg_dualgcn.transforms.paths.graph import Key, Step, TypedGraph

_LIKE_TIME = re.compile(r"(.*_)?(t|ts|times?|timestamps?|date|day|year|at)")
_OTHER_UNIT = 20  # An hour is 24 times less than a day.
_LATER_UNIT = 500  # Later times may be larger on the same clock, too.


def check_times(graph: TypedGraph, target: str, steps: list[Step]) -> None:
    """Lists all that is wrong at once."""
    time = graph.time(target)
    others = list(dict.fromkeys(key for step in steps for key in (step.relation, step.end)))
    timed = [key for key in others if graph.time(key) is not None]
    problems = list(_unread_times(graph, others, time is not None))
    if time is None and timed and "time" not in graph.store(target):
        problems.append(
            f"{timed[0]!r} has a time and {target!r} has none, so a label might see later events. "
            f"Set data[{target!r}].time to when each is predicted or, if the labels come after all "
            f"events, to torch.full([{graph.size(target)}], torch.inf)"
        )
    if time is not None:
        if blanks := np.count_nonzero(np.isnan(time) & _labelled(graph.store(target), len(time))):
            problems.append(
                f"{blanks:,} labelled nodes of {target!r} have a blank time, so they would see all "
                f"events. Give them a time, or mark their y as unknown"
            )
        problems += [
            f"The times of {key!r} and {target!r} differ so much that they seem to have different "
            f"units. Put both on one clock"
            for key in timed
            if _are_other_clocks(time, graph.time(key), factor=_OTHER_UNIT)
        ]
        problems += _untimed_copies(graph, steps)
        if "columns" not in graph.data:  # `read_tables` asks this in its own terms.
            problems += _sequels(graph, target, steps)
    if problems:
        raise ValueError("\n".join(problems))


def check_clock(graph: TypedGraph, keys: Iterable[Key], trained: float) -> None:
    """``trained`` is the last time of the training period."""
    for key in (key for key in keys if graph.time(key) is not None):
        if _are_other_clocks(graph.time(key), np.array([trained]), factor=_LATER_UNIT):
            raise ValueError(
                f"The times of {key!r} seem to have another unit than those of training, which "
                f"ended at {trained:g}. Put them on that clock"
            )


def _labelled(store: Any, size: int) -> Array:
    """Those with a label, unless the masks leave them out."""
    if "y" not in store or not size:
        return np.zeros(size, bool)
    y = torch.as_tensor(store.y).cpu().reshape(size, -1)
    masks = [store[name] for name in ("train_mask", "val_mask", "test_mask") if name in store]
    is_used = torch.column_stack(masks).cpu().bool().any(1) if "train_mask" in store else True
    return np.asarray((~y.isnan() if y.is_floating_point() else y != -1).any(1) & is_used)


def _are_other_clocks(*clocks: Array | None, factor: float) -> bool:
    """Whether nearly all of one's times are far larger than any of the other's."""
    sizes = [abs(each[np.isfinite(each)]) for each in clocks if each is not None]
    if not all(each.any() for each in sizes):  # Zero is zero in any unit.
        return False
    small, large = sorted(sizes, key=np.max)
    return bool(np.quantile(large, 0.1) > small.max() and large.max() > factor * small.max())


def _unread_times(graph: TypedGraph, keys: list[Key], is_timed: bool) -> Iterator[str]:
    for key in keys if is_timed else ():
        for name, values in graph.store(key).items() if graph.time(key) is None else ():
            if _LIKE_TIME.fullmatch(name) and isinstance(values, Tensor | np.ndarray):
                yield (
                    f"data[{key!r}].{name} is not read, so later rows would be seen. If it says "
                    f"when they came to exist, name it 'time'. Otherwise delete it"
                )


def _untimed_copies(graph: TypedGraph, steps: list[Step]) -> Iterator[str]:
    """Exact mirrors are no steps, so these relations hold something of their own."""
    for copy in (step for step in steps if step.forward and graph.time(step.relation) is None):
        for step in (each for each in steps if (each.start, each.end) == (copy.start, copy.end)):
            if graph.time(step.relation) is not None:
                own, timed = graph.pairs(copy.relation), graph.pairs(step.relation)
                own, timed = (a << 32 | b for a, b in (own, timed[:: 1 if step.forward else -1]))
                if torch.isin(torch.from_numpy(own), torch.from_numpy(timed)).float().mean() > 0.5:
                    yield (
                        f"{copy.relation} has no time, but repeats edges of {step.relation}, which "
                        f"has. Set data[{copy.relation}].time, with -inf for what was always there"
                    )


def _sequels(graph: TypedGraph, target: str, steps: list[Step]) -> Iterator[str]:
    """Undated rows that refer to a target, or to nothing with a time but to a target's entity."""
    entities = {step.end for step in steps if step.start == target and not step.to_many}
    for step in steps:
        is_undated = step.start != target and "time" not in graph.store(step.start)
        is_undated = is_undated and "node_time" not in graph.store(step.start)
        of_entity = step.end in entities and step.start not in entities
        is_doubtful = step.end == target or (of_entity and graph.time(step.start) is None)
        is_undated = is_undated and graph.time(step.relation) is None
        if is_undated and is_doubtful and step.refers and not graph.is_part(step.relation):
            yield (
                f"{step.start!r} has no time, so it may have come after the labels. Set "
                f"data[{step.start!r}].time or, if its nodes exist as soon as their "
                f"{step.end!r} does, data[{step.relation}].is_part = True"
            )
