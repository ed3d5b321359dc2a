"""Masks, and splits that imitate a model's use: on later rows, and on entities new to it."""

from collections.abc import Container, Mapping
from typing import NamedTuple, TypeVar

import torch
from torch import Tensor

from pyg_dualgcn._backend.ops.backend import is_traced

_Name = TypeVar("_Name")

HELD_OUT = 0.2  # For validation, and again for testing.
_FEWEST_ENTITIES = 10


class Split(NamedTuple):
    train: Tensor
    val: Tensor | None
    test: Tensor | None

    @property
    def visible(self) -> Tensor:
        """The nodes whose labels training may see."""
        return self.train if self.val is None else self.train | self.val


def check_mask(name: str, mask: object, num_nodes: int) -> Tensor:
    """A boolean mask, from one or from node ids."""
    if not isinstance(mask, Tensor) or mask.dtype not in (torch.bool, torch.int64, torch.int32):
        kind = mask.dtype if isinstance(mask, Tensor) else type(mask).__name__
        raise TypeError(
            f"'{name}' must be a Tensor of booleans or node ids (got {kind}). Use .bool()"
        )
    if mask.dim() != 1 or (mask.dtype == torch.bool and mask.size(0) != num_nodes):
        raise ValueError(
            f"'{name}' must have shape [{num_nodes}] (got {list(mask.shape)}). Of several "
            f"splits, pick one with {name}[:, split]"
        )
    if mask.dtype == torch.bool:
        return mask
    selected = torch.zeros(num_nodes, dtype=torch.bool, device=mask.device)
    if not is_traced():
        if len(outside := mask[(mask < 0) | (mask >= num_nodes)]):
            raise ValueError(
                f"'{name}' has node id {int(outside[0])}. Use ids from 0 to {num_nodes - 1}"
            )
        if len(mask) == num_nodes > 2 and mask.max() <= 1:
            raise TypeError(f"'{name}' holds only 0 and 1, as {mask.dtype}. Use {name}.bool()")
    return selected.index_fill(0, mask.long(), True)


def split_by_time(
    time: Tensor,
    is_labelled: Tensor,
    held_out: float = HELD_OUT,
    *,
    entity: Tensor | None = None,
    label_time: Tensor | None = None,
    seed: int = 0,
) -> Split | None:
    """The earliest labels train and the latest test, or None if the times allow no such split.

    Rows of one time stay together. ``label_time`` says when each label is known, which must be by
    the start of the next part. Without it, each ``entity`` is kept in one part. Rows that break
    these rules, or have no time, are in no part.
    """
    time = time.cpu().double().view(-1)
    known = time if label_time is None else label_time.cpu().double().view(-1)
    rest, parts = is_labelled & time.isfinite(), torch.full(time.shape, -1)
    wanted = held_out * int(rest.sum())
    for part in (2, 1):
        starts = _starts(time[rest], known[rest])
        if part == 2 and len(starts):  # If it can, the test leaves room for validation.
            later = rest & (time >= starts[0])
            starts = roomy if len(roomy := _starts(time[later], known[later])) else starts
        if len(starts):
            sizes = rest.sum() - torch.searchsorted(time[rest].sort().values, starts)
            start = starts[(sizes - min(wanted, int(rest.sum()) / 3)).abs().argmin()]
            parts[rest & (time >= start)] = part
            wanted += wanted - int((parts == part).sum())  # Validation makes up the difference.
            rest = rest & (time < start) & (known <= start)
    parts[rest] = 0
    if label_time is None and entity is not None and (parts > 0).any():
        parts[parts >= 0] = _apart(parts[parts >= 0], entity.cpu()[parts >= 0], held_out, seed)
    train, val, test = (parts == part for part in range(3))
    return Split(train, val if val.any() else None, test) if train.any() and test.any() else None


def _starts(time: Tensor, known: Tensor) -> Tensor:
    """The times before which some label is known."""
    times: Tensor = time.unique()[1:]
    return times[times >= known.min()] if len(times) else times


def _apart(parts: Tensor, entity: Tensor, held_out: float, seed: int) -> Tensor:
    """Each entity keeps its rows in one part. Which part may depend on when the entity first
    appears, but not on whether it comes back, since that often tells its label."""
    names, entity = entity.unique(return_inverse=True)
    first = torch.full_like(names, 2).scatter_reduce(0, entity, parts, "amin")
    share = held_out * (first[entity] < parts)[parts > 0].float().mean()
    lot = torch.randperm(len(names), generator=torch.Generator().manual_seed(seed)) / len(names)
    drawn = (lot < share).long() + (lot < 2 * share).long()
    drawn = drawn if (parts == 1).any() else 2 * drawn.sign()
    return parts.where(parts == drawn.maximum(first)[entity], -1)


def repeated_entity(
    candidates: Mapping[_Name, Tensor],
    y: Tensor,
    is_labelled: Tensor,
    is_timed: bool,
    distant: Container[_Name] = (),
) -> _Name | None:
    """Which of the things that rows refer to is the one that their labels are about, if it repeats.

    A candidate has a number for each row's thing, or -1. Patients are many with few rows each.
    Regions are few, so they count only if they largely decide the label, as do ``distant`` ones.
    """
    is_class = y.dim() == 1 and not y.is_floating_point()
    found = {}
    for name, things in candidates.items():
        rows, asked = is_labelled & (things >= 0), things[~is_labelled]
        seen, groups, sizes = things[rows].unique(return_inverse=True, return_counts=True)
        if not _FEWEST_ENTITIES <= len(seen) < len(groups):
            continue
        if not is_timed and torch.isin(asked, seen).sum() > max(len(asked) / 2, len(things) / 20):
            continue  # The rows to predict are about the same things.
        values = y[rows] == y[rows].mode().values if is_class else y[rows].nan_to_num()
        values = values.double().view(len(groups), -1)
        means = values.new_zeros(len(seen), values.size(1)).index_add(0, groups, values)
        within = (values - (means / sizes[:, None])[groups]).square().sum()
        unexplained = float(within / (len(groups) - len(seen)) / values.var(0).sum().clamp(1e-30))
        if unexplained < 0.5 or (len(seen) ** 2 >= len(groups) and name not in distant):
            found[name] = unexplained, len(seen)
    least = min((unexplained for unexplained, _ in found.values()), default=0)
    # Where a visit and its patient explain the label equally well, the patient is the entity.
    alike = [name for name, (unexplained, _) in found.items() if unexplained < least + 0.05]
    return min(alike, key=lambda name: found[name][1], default=None)
