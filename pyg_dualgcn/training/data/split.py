"""Which labels train, which choose the epoch, and which only score."""

import copy
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Data, HeteroData

from pyg_dualgcn._backend.arguments import check_int
from pyg_dualgcn._backend.messages import argument
from pyg_dualgcn.tasks.splits import HELD_OUT, Split, check_mask, repeated_entity, split_by_time
from pyg_dualgcn.transforms.paths.graph import TypedGraph
from pyg_dualgcn.transforms.paths.target import target_store

__all__ = ["Split", "Splitter", "draw_folds", "draw_split", "given_split", "with_split"]

# A mask's name is one of these words, beside any of those, as in `valid_mask` or `idx_test`.
_PARTS = {
    "train": {"train", "training"},
    "val": {"val", "valid", "validation", "dev"},
    "test": {"test", "testing"},
}
_BESIDE = {"mask", "masks", "idx", "index", "indices", "id", "ids", "node", "nodes", "is", "set"}
_LISTED = Tensor, np.ndarray, list


def mask_names(store: Any, part: str) -> list[str]:
    """Of what may say which nodes are in this part. PyG's own name overrules the others."""
    if getattr(store, own := f"{part}_mask", None) is not None:
        return [own]
    names = (name for name, value in store.to_dict().items() if isinstance(value, _LISTED))
    words = {name: set(name.lower().split("_")) - _BESIDE for name in names}
    return [name for name, rest in words.items() if len(rest) == 1 and rest <= _PARTS[part]]


def given_split(data: Data, column: int) -> Split | None:
    """The masks of ``data``. Without one for training, all nodes outside the others train."""
    column, store = check_int("split", column, minimum=0), target_store(data)
    train, val, test = (_mask(store, part, column) for part in _PARTS)
    if train is None:
        held_out = [mask for mask in (val, test) if mask is not None]
        if not held_out:
            return None
        train = ~torch.stack(held_out).any(0)
    return Split(train, val, test)


def _mask(store: Any, part: str, column: int) -> Tensor | None:
    names, masks = mask_names(store, part), []
    for name in names:
        mask = getattr(store, name)
        mask = torch.as_tensor(mask) if isinstance(mask, np.ndarray | list) else mask
        if isinstance(mask, Tensor) and mask.dim() == 2:
            if column >= (count := mask.size(1)):
                raise ValueError(f"'split' must be below {count}, as in '{name}' (got {column})")
            mask = mask[:, column]
        if isinstance(mask, Tensor) and mask.dtype == torch.uint8:
            mask = mask.bool()
        masks.append(check_mask(name, mask, store.num_nodes).cpu().clone())
    if not all(mask.equal(masks[0]) for mask in masks):
        raise ValueError(f"{names} select different nodes. Set '{part}_mask' to the one you mean")
    return masks[0] if masks else None


def check_disjoint(split: Split, is_labelled: Tensor) -> None:
    masks = [(name, mask) for name, mask in split._asdict().items() if mask is not None]
    problems = [
        f"{first}_mask and {second}_mask share {shared:,} labelled nodes, which would flatter the "
        f"scores. Keep them in one, as with {first}_mask = {first}_mask & ~{second}_mask"
        for (first, one), (second, other) in combinations(masks, 2)
        if (shared := int((one & other & is_labelled).sum()))
    ]
    if problems:
        raise ValueError("\n".join(problems))


def with_split(data: Data, split: Split) -> Data:
    data = copy.copy(data)
    store = target_store(data)
    for part, mask in split._asdict().items():
        while names := [name for name in mask_names(store, part) if name in store]:
            del store[names[0]]
        store[f"{part}_mask"] = mask
    return data


class Splitter(NamedTuple):
    """Draws splits and folds that imitate the model's use. Each takes the ``Task.strata`` of the
    nodes to divide. With an ``entity``, none depends on the order of the nodes."""

    entity: Tensor | None = None  # Nodes with the same number stay in one part.
    time: Tensor | None = None
    label_time: Tensor | None = None  # When each label is known.

    def among(self, nodes: Tensor | slice) -> "Splitter":
        return Splitter(*(None if each is None else each[nodes] for each in self))

    def split(self, strata: Tensor, seed: int, held_out: float = HELD_OUT) -> Split:
        entity, time, label_time = self
        if time is not None:
            options: dict[str, Any] = {"entity": entity, "label_time": label_time, "seed": seed}
            if by_time := split_by_time(time, strata >= 0, held_out, **options):
                return by_time
            strata = strata.where(time.isfinite(), -1)
        of_entities, own = self._of_entities(strata)
        train, val, test = draw_split(of_entities, seed, held_out)
        others = (None if mask is None else mask[own] & (strata >= 0) for mask in (val, test))
        return Split(train[own] & (strata >= 0), *others)

    def check_windows(self, split: Split, is_labelled: Tensor) -> None:
        """Of a given split: no entity's label may be learnt from one that is known only later."""
        if self.entity is None or self.time is None or self.label_time is None:
            return
        own, known = self.entity.unique(return_inverse=True)[1], self.label_time.double()
        for seen, held in ((split.train, split.val), (split.visible, split.test)):
            rows, last = seen & is_labelled, torch.full_like(known, -torch.inf)
            last.scatter_reduce_(0, own[rows], known[rows], "amax")
            is_early = is_labelled & (self.time < last[own])
            if held is not None and (count := int((held & is_early).sum())):
                raise ValueError(
                    f"{count:,} held-out rows begin within the horizon of an earlier part's label "
                    f"of the same entity, so training would see their future. Leave a gap between "
                    f"the parts, or have a split drawn with {argument('split_column', False)}"
                )

    def has_several(self, nodes: Tensor) -> bool:
        return self.entity is None or len(self.entity[nodes].unique()) > 1

    def folds(self, strata: Tensor, count: int, seed: int) -> Tensor:
        of_entities, own = self._of_entities(strata)
        if (found := int((of_entities >= 0).sum())) < count:
            raise ValueError(f"{count} folds need as many labelled entities, and there are {found}")
        return draw_folds(of_entities, count, seed)[own].where(strata >= 0, -1)

    def _of_entities(self, strata: Tensor) -> tuple[Tensor, Tensor | slice]:
        """A stratum for each entity, and each node's entity."""
        if self.entity is None:
            return strata, slice(None)
        names, own = self.entity.unique(return_inverse=True)
        return strata.new_full(names.shape, -1).scatter_reduce(0, own, strata, "amax"), own


def entities_of(
    data: Any, target: str | None, y: Tensor, is_labelled: Tensor, is_timed: bool
) -> Tensor | None:
    """As ``entity`` states them. Otherwise they are the things that the labels are about, such as
    the patients of visits, or else the nodes themselves, in the order of any ids."""
    store = target_store(data, target)
    if isinstance(stated := store.get("entity"), Tensor):
        stated = stated.cpu().numpy()
    if np.shape(stated) == is_labelled.shape:
        return torch.from_numpy(np.unique(stated, return_inverse=True)[1])
    own = None
    if isinstance(ids := store.get("node_ids"), list) and len(ids) == len(y):
        ranks = {name: rank for rank, name in enumerate(sorted(set(map(str, ids))))}
        own = torch.tensor([ranks[str(name)] for name in ids])
    referred = _referred(data, store) if isinstance(data, HeteroData) else {}
    if (name := repeated_entity(referred, y, is_labelled, is_timed)) is None:
        return own
    return referred[name].where(
        referred[name] >= 0, ~(torch.arange(len(y)) if own is None else own)
    )


def _referred(data: HeteroData, store: Any) -> dict[Any, Tensor]:
    """For each relation that gives a target at most one node of another type, that node or -1."""
    graph, found = TypedGraph(data), {}
    for relation in data.edge_types:
        is_first, is_last = (data[name] is store for name in relation[::2])
        if is_first != is_last:
            targets, others = torch.from_numpy(graph.pairs(relation)).roll(int(is_last), 0)
            things = torch.full((store.num_nodes,), -1).index_put((targets,), others)
            if things[targets].equal(others):
                found[relation] = things
    return found


def draw_split(y: Tensor, seed: int, held_out: float = HELD_OUT) -> Split:
    """A seeded split of each class in ``y``, which leaves every class a training node."""
    order = torch.randperm(len(y), generator=torch.Generator().manual_seed(seed))
    order = order[y[order].argsort(stable=True)]
    _, sizes = y[order].unique_consecutive(return_counts=True)
    quotas = (sizes * held_out).round().long().minimum((sizes - 1) // 2)
    position, quota = torch.empty_like(order), torch.empty_like(order)
    position[order] = torch.arange(len(y)) - (sizes.cumsum(0) - sizes).repeat_interleave(sizes)
    quota[order] = quotas.repeat_interleave(sizes)
    labelled = y != -1
    test = labelled & (position < quota)
    val = labelled & ~test & (position < 2 * quota)
    if not test.any():
        return Split(labelled, None, None)
    return Split(labelled & ~test & ~val, val, test)


def draw_folds(strata: Tensor, count: int, seed: int) -> Tensor:
    """A fold for each node, dealt out within each stratum in turn, or -1 if it is in none."""
    order = torch.randperm(len(strata), generator=torch.Generator().manual_seed(seed))
    order = order[strata[order].argsort(stable=True)]
    order = order[strata[order] >= 0]
    folds = torch.full_like(strata, -1)
    folds[order] = torch.arange(len(order)) % count
    return folds
