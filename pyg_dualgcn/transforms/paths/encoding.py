"""The columns of one node type or relation, as they enter the summaries."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from pyg_dualgcn._backend.aliases import Array
from pyg_dualgcn._backend.ops.svd import low_rank
from pyg_dualgcn.transforms.features.rows import HOST, FeatureRows, main_directions
from pyg_dualgcn.transforms.features.scaling import WIDE, FeatureScaling
from pyg_dualgcn.transforms.fitted import FittedStep
from pyg_dualgcn.transforms.paths.columns import (
    COMPONENT,
    DATE,
    NUMBER,
    SHARE,
    TASTE,
    Columns,
    differences,
)
from pyg_dualgcn.transforms.paths.graph import Key, TypedGraph
from pyg_dualgcn.transforms.paths.names import OWN_TIME, Name
from pyg_dualgcn.transforms.paths.projection import ppmi_vectors
from pyg_dualgcn.transforms.paths.screening import telling_columns
from pyg_dualgcn.transforms.paths.times import as_times

_SAMPLE = 20_000  # Rows.
# A type is a category if it has few nodes with many edges each. Without ids, only their order
# tells them apart, which is safe to assume only of a short list without features.
_MAX_NAMED, _MAX_MARKS, _MIN_EDGES = 256, 64, 20
_MAX_COMPONENTS, _MIN_RANK = 2**24, 16  # Over all rows of a store, and of one.
_TASTES = 32


def sampled(mask: Array, count: int = _SAMPLE) -> Array:
    rows = np.flatnonzero(mask)
    return rows[:: len(rows) // count + 1]


class Encoding(FittedStep):
    """Keeps measurements, dates and flags, reduces wide features, and tells nodes apart by marks
    if they are few, or else by who chose them."""

    plain: Tensor  # The columns that are kept,
    is_number: Tensor  # those of them that are no flags,
    centres: Tensor  # and their medians.
    directions: Tensor | None  # The other columns are scaled, and multiplied by this.
    tastes: Tensor | None  # For each of the categories, in place of a mark.

    def __init__(
        self, key: Key, names: list[str], categories: Any = None, dates: Sequence[str] = ()
    ) -> None:
        super().__init__("plain", "is_number", "centres", "directions", "tastes")
        self.key, self.names, self.categories, self.dates = key, names, categories, list(dates)
        self.scaling = FeatureScaling("l2")

    @classmethod
    def fitted(
        cls, graph: TypedGraph, key: Key, known: Array, rank: int, labels: Array | None, role: str
    ) -> "Encoding":
        """``labels`` are those that reach each row. The ``role`` is ``"target"``, ``"referred"``
        by the target, or ``"other"``, whose weekdays and months say little."""
        (x, names), store = _read(graph, key), graph.store(key)
        kinds = dict(zip(names, store.get("feature_kinds", ()), strict=False))
        unwanted = ("date", "calendar") if role == "other" else ("date",)
        dates = list(store.get("date_names", ()))
        if graph.time(key) is not None and (role == "referred" or (dates and role == "other")):
            dates.insert(0, OWN_TIME)
        if graph.is_literal:
            kinds, dates = {}, []
        encoding = cls(
            key, [name for name in names if kinds.get(name) not in unwanted], None, dates
        )
        x = x if encoding.names == names else encoding._checked(graph)
        count = _SAMPLE if graph.is_literal else max(_SAMPLE, _SAMPLE * WIDE // (x.size(1) + 1))
        sample = x.index_select(0, torch.from_numpy(sampled(known, count)))
        encoding.plain = torch.arange(x.size(1))
        if x.size(1) > WIDE and len(sample):
            is_plain = np.array([kinds.get(name) == "number" for name in encoding.names])
            is_plain &= is_plain.sum() <= WIDE
            if labels is not None:
                is_plain[telling_columns(_without_nan(x), labels)] = True
            rank = min(rank, max(_MAX_COMPONENTS // len(x), _MIN_RANK))
            encoding._fit_directions(_without_nan(sample), rank, torch.from_numpy(is_plain))
        plain = sample.index_select(1, encoding.plain).to_dense()
        encoding.is_number = ((plain != 0) & (plain != 1) & ~plain.isnan()).any(0)
        numbers = plain[:, encoding.is_number]
        encoding.centres = numbers.nanmedian(0).values if len(plain) else torch.empty(0)
        return encoding

    def _fit_directions(self, sample: Tensor, rank: int, is_plain: Tensor) -> None:
        self.scaling = scaling = FeatureScaling.fitted(sample, "auto")
        if scaling.ranked is not None and len(scaling.ranked) <= WIDE:  # More are an embedding.
            scale = torch.ones(sample.size(1)) if scaling.scale is None else scaling.scale
            is_plain[scaling.ranked] = True
            scaling.scale, scaling.ranked = scale.index_fill(0, scaling.ranked, 0), None
        self.plain = is_plain.nonzero()[:, 0]
        rows = FeatureRows(sample, scaling, HOST)
        if rows.sparse is not None and rows.is_scaled and len(rows.sparse.values):
            rank = min(rank, *rows.shape)
            self.directions = low_rank(rows.sparse.transpose(), rank, 2, seed=0)[0].contiguous()
        else:
            self.directions = main_directions(rows, rank, seed=0)

    def forward(self, graph: TypedGraph, origin: float) -> Columns:
        x = self._checked(graph)
        kept = x if self.directions is None else x.index_select(1, self.plain)
        names = self._named("column", (self.names[column] for column in self.plain.tolist()))
        kinds = [NUMBER if is_number else SHARE for is_number in self.is_number.tolist()]
        parts = [Columns(kept.to_dense().contiguous().numpy(), names, kinds)]
        if self.dates:
            names = self._named("date", self.dates)
            dates = Columns(self._dates(graph) - origin, names, [DATE] * len(names))
            parts += [dates, differences(dates, dates)]
        if self.directions is not None:
            vectors = FeatureRows(_without_nan(x), self.scaling, HOST).matmul(self.directions)
            names = self._named("component", range(vectors.size(1)))
            parts.append(Columns(vectors.numpy(), names, [COMPONENT] * len(names)))
        if self.categories is not None:
            parts.append(self._marks(graph))
        return Columns.joined(parts, len(x))

    def _named(self, statistic: str, columns: Iterable[object]) -> list[Name]:
        return [Name(statistic, each, self.key) for each in columns]

    def _dates(self, graph: TypedGraph) -> Array:
        if not graph.size(self.key):
            return np.empty((0, len(self.dates)))
        store = graph.store(self.key)
        given = as_times(store.get("dates", ())).T
        found = dict(zip(store.get("date_names", ()), given, strict=True))
        found[OWN_TIME] = graph.time(self.key)
        if missing := [name for name in self.dates if found.get(name) is None]:
            raise ValueError(f"{self.key!r} lacks the dates {missing}")
        dates = np.column_stack([found[name] for name in self.dates])
        return np.where(np.isinf(dates), np.nan, dates)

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

    def choose_categories(self, graph: TypedGraph, degrees: Array, choices: Any) -> None:
        """``choices`` is a sparse matrix of who chose which node, if that may be used."""
        store, used = graph.store(self.key), np.count_nonzero(degrees)
        size = None if "node_ids" in store else len(degrees)
        if used < 2 or graph.time(self.key) is not None or (size is not None and self.names):
            return
        if used <= (_MAX_MARKS if size else _MAX_NAMED) and degrees.sum() >= _MIN_EDGES * used:
            chosen = np.argsort(-degrees, kind="stable")[: min(used, _MAX_MARKS)]
        elif choices is not None and len(chosen := np.flatnonzero(choices.sum(0) > 1)) > _TASTES:
            self.tastes = ppmi_vectors(choices[:, chosen], _TASTES)
        else:
            return
        self.categories = {"ids": _ids(store, size)[chosen].tolist(), "size": size}

    def forget_tastes(self) -> None:
        """Unused ones need not be stored, nor tie the model to these nodes."""
        if self.tastes is not None:
            self.categories, self.tastes = {"ids": [], "size": None}, self.tastes[:0].clone()

    def _marks(self, graph: TypedGraph) -> Columns:
        size, chosen = self.categories["size"], self.categories["ids"]
        if size is None and chosen and "node_ids" not in graph.store(self.key):
            raise ValueError(f"{self.key!r} lacks the 'node_ids' that it had in training")
        if size not in (None, graph.size(self.key)):
            raise ValueError(
                f"The model is tied to the {size} nodes of {self.key!r} that it was trained on, "
                f"which have no features, and this graph has {graph.size(self.key)}. Give that "
                f"type 'node_ids' or 'x', and train again"
            )
        rows = np.full(graph.size(self.key), -1)
        if chosen:
            numbers = {name: row for row, name in enumerate(chosen)}
            rows[:] = [numbers.get(name, -1) for name in _ids(graph.store(self.key), size).tolist()]
        if self.tastes is None:
            marks = rows[:, None] == np.arange(len(chosen))
            return Columns(marks, self._named("mark", chosen), [SHARE] * len(chosen))
        names = self._named("taste", range(self.tastes.size(1)))
        return Columns(F.pad(self.tastes, (0, 0, 0, 1)).numpy()[rows], names, [TASTE] * len(names))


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
