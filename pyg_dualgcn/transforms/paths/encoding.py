"""The columns of one node type or relation, as they enter the summaries."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pyg_dualgcn._backend.aliases import Array
from pyg_dualgcn._backend.ops.svd import low_rank
from pyg_dualgcn.transforms.features.fitting import WIDE, fit_scaling
from pyg_dualgcn.transforms.features.rows import HOST, FeatureRows, main_directions
from pyg_dualgcn.transforms.features.scaling import FeatureScaling, allow_new_buffers
from pyg_dualgcn.transforms.paths.columns import COMPONENT, NUMBER, SHARE, Columns, Numbers
from pyg_dualgcn.transforms.paths.graph import Key, TypedGraph

_SAMPLE = 20_000  # Rows.
# A type is a category if it has few nodes with many edges each. Without ids, only their order
# tells them apart, which is safe to assume only of a short list without features.
_MAX_NAMED, _MAX_MARKS, _MIN_EDGES = 256, 64, 20


def sampled(mask: Array) -> Array:
    rows = np.flatnonzero(mask)
    return rows[:: len(rows) // _SAMPLE + 1]


class Encoding(torch.nn.Module):
    """Keeps measurements and flags, reduces wide features, and marks the nodes of a small type."""

    plain: Tensor  # The columns that are kept,
    is_number: Tensor  # those of them that are no flags,
    centres: Tensor  # and their medians.
    directions: Tensor | None  # The other columns are scaled, and multiplied by this.

    def __init__(self, key: Key, names: list[str], categories: Any = None) -> None:
        super().__init__()
        self.key, self.names, self.categories = key, names, categories
        self.scaling = FeatureScaling("l2")
        for name in ("plain", "is_number", "centres", "directions"):
            self.register_buffer(name, None)
        allow_new_buffers(self)

    @classmethod
    def fitted(cls, graph: TypedGraph, key: Key, known: Array, rank: int) -> "Encoding":
        x, names = _read(graph, key)
        encoding = cls(key, names)
        sample = x.index_select(0, torch.from_numpy(sampled(known)))
        encoding.plain = torch.arange(x.size(1))
        if x.size(1) > WIDE and len(sample):
            encoding._fit_directions(_without_nan(sample), rank)
        plain = sample.index_select(1, encoding.plain).to_dense()
        encoding.is_number = ((plain != 0) & (plain != 1) & ~plain.isnan()).any(0)
        numbers = plain[:, encoding.is_number]
        encoding.centres = numbers.nanmedian(0).values if len(plain) else torch.empty(0)
        return encoding

    def _fit_directions(self, sample: Tensor, rank: int) -> None:
        self.scaling = scaling = fit_scaling(sample, "auto")
        self.plain = torch.empty(0, dtype=torch.long)
        if scaling.ranked is not None and len(scaling.ranked) <= WIDE:  # More are an embedding.
            scale = torch.ones(sample.size(1)) if scaling.scale is None else scaling.scale
            self.plain, scaling.ranked = scaling.ranked, None
            scaling.scale = scale.index_fill(0, self.plain, 0)
        rows = FeatureRows(sample, scaling, HOST)
        if rows.sparse is not None and rows.is_scaled and len(rows.sparse.values):
            rank = min(rank, *rows.shape)
            self.directions = low_rank(rows.sparse.transpose(), rank, 2, seed=0)[0].contiguous()
        else:
            self.directions = main_directions(rows, rank, seed=0)

    def forward(self, graph: TypedGraph) -> tuple[Columns, Numbers]:
        x = self._checked(graph)
        kept = x if self.directions is None else x.index_select(1, self.plain)
        names = [self.names[column] for column in self.plain.tolist()]
        kinds = [NUMBER if is_number else SHARE for is_number in self.is_number.tolist()]
        parts = [Columns(kept.to_dense().contiguous().numpy(), names, kinds)]
        if self.directions is not None:
            vectors = FeatureRows(_without_nan(x), self.scaling, HOST).matmul(self.directions)
            names = [f"component {number}" for number in range(vectors.size(1))]
            parts.append(Columns(vectors.numpy(), names, [COMPONENT] * len(names)))
        if self.categories is not None:
            parts.append(self._marks(graph))
        numbers = Numbers(parts[0].of_kind(NUMBER), self.centres.numpy())
        return Columns.joined(parts, len(x)), numbers

    def _checked(self, graph: TypedGraph) -> Tensor:
        if not self.names or not graph.size(self.key):
            return torch.empty(graph.size(self.key), len(self.names), dtype=torch.float32)
        x, names = _read(graph, self.key, self.names)
        if names == self.names:
            return x
        position = {name: column for column, name in enumerate(names)}
        if missing := [name for name in self.names if name not in position]:
            raise ValueError(f"{self.key!r} lacks the columns {missing[:10]}")
        if len(names) > len(self.names) and not _given_names(graph, self.key):
            raise ValueError(f"{self.key!r} has {len(names)} columns, and had {len(self.names)}")
        return x.index_select(1, torch.tensor([position[name] for name in self.names]))

    def choose_categories(self, graph: TypedGraph, degrees: Array) -> None:
        store, used = graph.store(self.key), np.count_nonzero(degrees)
        size = None if "node_ids" in store else len(degrees)
        is_small = used <= _MAX_NAMED if size is None else size <= _MAX_MARKS and not self.names
        if is_small and used > 1 and degrees.sum() >= _MIN_EDGES * used and "time" not in store:
            chosen = np.argsort(-degrees, kind="stable")[: min(used, _MAX_MARKS)]
            self.categories = {"ids": _ids(store, size)[chosen].tolist(), "size": size}

    def _marks(self, graph: TypedGraph) -> Columns:
        size, chosen = self.categories["size"], self.categories["ids"]
        if size is None and "node_ids" not in graph.store(self.key):
            raise ValueError(f"{self.key!r} lacks the 'node_ids' that it had in training")
        if size not in (None, graph.size(self.key)):
            raise ValueError(
                f"The model is tied to the {size} nodes of {self.key!r} that it was trained on, "
                f"which have no features, and this graph has {graph.size(self.key)}. Give that "
                f"type 'node_ids' or 'x', and train again"
            )
        marks = _ids(graph.store(self.key), size)[:, None] == np.array(chosen)
        return Columns(marks, [f"id={each}" for each in chosen], [SHARE] * len(chosen))


def _read(graph: TypedGraph, key: Key, usual: Sequence[str] = ()) -> tuple[Tensor, list[str]]:
    """All columns as float32, and their names. Unnamed ones that fit get the ``usual`` names."""
    attribute = "x" if isinstance(key, str) else "edge_attr"
    x, weight = graph.attribute(key, attribute), graph.attribute(key, "edge_weight")
    x = torch.empty(graph.size(key), 0) if x is None else x[:, None] if x.dim() == 1 else x
    x = x.float() if x.layout == torch.strided else x.float().to_sparse_coo().coalesce()
    given, width = _given_names(graph, key) if x.size(1) else [], x.size(1)
    if given and len(given) != width:
        raise ValueError(f"{key!r} has {width} columns, but {len(given)} names for them")
    names = given or [f"{attribute}[{column}]" for column in range(width)]
    if weight is not None:
        x, names = torch.column_stack([x.to_dense(), weight.float()]), [*names, "edge_weight"]
    values = x.values() if x.is_sparse else x
    if not values.nansum().isfinite() and values.isinf().any():
        raise ValueError(f"The columns of {key!r} hold infinity. Use NaN for a missing value")
    is_unnamed = not given or f"{attribute}[0]" in usual[:1]
    return x, list(usual) if is_unnamed and len(usual) == len(names) else names


def _given_names(graph: TypedGraph, key: Key) -> list[str]:
    names = graph.store(key).get("feature_names" if isinstance(key, str) else "edge_attr_names", [])
    return list(map(str, names))


def _without_nan(x: Tensor) -> Tensor:
    return x.nan_to_num() if x.is_sparse or x.sum().isnan() else x


def _ids(store: Any, size: int | None) -> Array:
    ids = store.node_ids if size is None else range(size)
    return np.asarray(ids.cpu() if isinstance(ids, Tensor) else ids).astype(str)
