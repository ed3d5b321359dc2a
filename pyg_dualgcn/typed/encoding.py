"""The columns of one node type or relation, as they enter the summaries."""

from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from pyg_dualgcn.aliases import Array
from pyg_dualgcn.nn.scaling import allow_new_buffers
from pyg_dualgcn.ops.features import as_csr, sparse_rows
from pyg_dualgcn.ops.matrix import EdgeMatrix, as_entries, from_csr
from pyg_dualgcn.ops.svd import low_rank
from pyg_dualgcn.typed.columns import COMPONENT, NUMBER, SHARE, Columns, Numbers
from pyg_dualgcn.typed.graph import Relation, TypedGraph

_WIDE = 128  # Columns. Of more, all but the measurements are reduced to components.
_SAMPLE = 20_000  # Rows.
_ODD_UNIT = 10  # A sparse column this much larger than the others is a measurement, not a word.
# A type is a category if it has few nodes with many edges each. Without ids, only their order
# tells them apart, which is safe to assume only of a short list without features.
_MAX_NAMED, _MAX_UNNAMED, _MIN_EDGES, _MAX_CATEGORIES = 256, 64, 20, 64


def evenly(rows: Array, count: int = _SAMPLE) -> Array:
    return rows[:: len(rows) // count + 1]


class Encoding(torch.nn.Module):
    """Keeps measurements and flags, reduces wide features, and marks the nodes of a small type."""

    plain: Tensor | None  # The columns that are kept,
    is_number: Tensor | None  # those of them that are no flags,
    centres: Tensor | None  # and their medians.
    basis: Tensor | None  # The components are x @ basis - offset.
    offset: Tensor | None

    def __init__(self, key: str | Relation, names: list[str], categories: Any = None) -> None:
        super().__init__()
        self.key, self.names, self.categories = key, names, categories
        for name in ("plain", "is_number", "centres", "basis", "offset"):
            self.register_buffer(name, None)
        allow_new_buffers(self)

    @classmethod
    def fitted(
        cls, graph: TypedGraph, key: str | Relation, known: Array, rank: int, degrees: Array | None
    ) -> "Encoding":
        x, names = _read(graph, key)
        encoding = cls(key, names or _numbered(graph, key, x))
        if degrees is not None:
            encoding.categories = _categories(graph.store(key), known, degrees, x.size(1) > 0)
        sample = x.index_select(0, torch.from_numpy(evenly(np.flatnonzero(known))))
        encoding.plain = torch.arange(x.size(1))
        if x.size(1) > _WIDE and len(sample):
            encoding._fit_components(_without_nan(sample), rank)
        plain = sample.index_select(1, encoding.plain).to_dense()
        encoding.is_number = ((plain != 0) & (plain != 1) & ~plain.isnan()).any(0)
        numbers = plain[:, encoding.is_number]
        encoding.centres = numbers.nanmedian(0).values if len(plain) else torch.empty(0)
        return encoding

    def _fit_components(self, sample: Tensor, rank: int) -> None:
        height, width = sample.shape
        sparse = sparse_rows(sample)
        entries = _entries(sample) if sparse is None else as_entries(sparse)
        rows, cols, values = entries.rows, entries.cols, entries.values
        counts = cols.bincount(minlength=width)
        sizes = (cols.bincount(values.double() ** 2, width) / counts).sqrt().float()
        is_odd = sizes > _ODD_UNIT * sizes.nanmedian()
        is_measurement = (counts > height / 2) | is_odd
        shift, scale = torch.zeros(width), (~is_measurement).float()
        if is_measurement.sum() > _WIDE:  # An embedding, or a very wide table.
            columns = entries.columns(is_measurement.nonzero()[:, 0])
            deviations = columns.std(0, correction=0)
            shift[is_measurement] = columns.mean(0)
            scale[is_measurement] = (1 / deviations).where(deviations > 0, 0)
            is_measurement[:] = False
        values = (values - shift[cols]) * scale[cols]
        values = values / rows.bincount(values**2).sqrt().clamp(min=1e-12)[rows]
        transposed = as_csr(EdgeMatrix(cols, rows, values, (width, height)))
        self.plain = is_measurement.nonzero()[:, 0]
        basis, strengths = low_rank(transposed, min(rank, width, height), 2, seed=0)
        self.basis = (basis * scale[:, None])[:, strengths > 1e-4 * strengths[0]].contiguous()
        self.offset = shift @ self.basis

    def forward(self, graph: TypedGraph) -> tuple[Columns, Numbers]:
        assert self.plain is not None and self.is_number is not None and self.centres is not None
        x = self._checked(graph)
        kept = x if self.basis is None else x.index_select(1, self.plain.cpu())
        names = [self.names[column] for column in self.plain.tolist()]
        kinds = [NUMBER if is_number else SHARE for is_number in self.is_number.tolist()]
        parts = [Columns(kept.to_dense().contiguous().numpy(), names, kinds)]
        if self.basis is not None and self.offset is not None:
            x, basis = _without_nan(x), self.basis.cpu()
            sparse = sparse_rows(x)
            matrix = x if sparse is None else from_csr(sparse, x.device, x.dtype)
            vectors = F.normalize(matrix.matmul(basis) - self.offset.cpu()).numpy()
            names = [f"component {number}" for number in range(basis.size(1))]
            parts.append(Columns(vectors, names, [COMPONENT] * len(names)))
        if self.categories is not None:
            parts.append(self._marks(graph))
        columns = parts[0] if len(parts) == 1 else Columns.joined(parts, len(x))
        return columns, Numbers(parts[0].of_kind(NUMBER), self.centres.cpu().numpy())

    def _checked(self, graph: TypedGraph) -> Tensor:
        if not self.names or not graph.size(self.key):
            return torch.empty(graph.size(self.key), len(self.names))
        x, names = _read(graph, self.key)
        if names and names != self.names and self.names != _numbered(graph, self.key, x):
            if missing := [name for name in self.names if name not in names]:
                raise ValueError(f"{self.key!r} lacks the columns {missing[:10]}")
            return x.index_select(1, torch.tensor([names.index(name) for name in self.names]))
        if x.size(1) != len(self.names):
            attribute = "'x'" if isinstance(self.key, str) else "'edge_attr' and 'edge_weight'"
            raise ValueError(
                f"{self.key!r} had {len(self.names)} columns in {attribute} in training, "
                f"beginning with {self.names[:5]}, and has {x.size(1)} in this graph"
            )
        return x

    def _marks(self, graph: TypedGraph) -> Columns:
        size, chosen = self.categories["size"], self.categories["ids"]
        store = graph.store(self.key)
        if size is None and "node_ids" not in store:
            raise ValueError(f"{self.key!r} lacks the 'node_ids' that it had in training")
        if size not in (None, graph.size(self.key)):
            raise ValueError(
                f"The model is tied to the {size} nodes of {self.key!r} that it was trained on, "
                f"which have no features, and this graph has {graph.size(self.key)}. Give that "
                f"type 'node_ids' or 'x', and train again"
            )
        ids = _ids(store.node_ids if size is None else range(size))
        marks = (ids[:, None] == np.array(chosen)).astype(np.float32)
        return Columns(marks, [f"id={each}" for each in chosen], [SHARE] * len(chosen))


def _read(graph: TypedGraph, key: str | Relation) -> tuple[Tensor, list[str] | None]:
    """All columns as float32, and their names if the store gives them."""
    is_node = isinstance(key, str)
    found = [graph.attribute(key, name) for name in (["x"] if is_node else _EDGE_COLUMNS)]
    parts = [
        each.to_dense()[:, None] if each.dim() == 1 else each for each in found if each is not None
    ]
    if len(parts) == 1:
        x = parts[0].float()
    else:
        x = torch.cat([torch.empty(graph.size(key), 0), *(p.to_dense().float() for p in parts)], 1)
    x = x if x.layout == torch.strided else x.to_sparse_coo().coalesce()
    values = x.values() if x.is_sparse else x
    if not values.nansum().isfinite() and values.isinf().any():
        raise ValueError(f"The columns of {key!r} hold infinity. Use NaN for a missing value")
    given = graph.store(key).get("feature_names" if is_node else "edge_attr_names")
    if given is None or found[0] is None:
        return x, None
    names = [*map(str, given), *(["weight"] if len(parts) == 2 else [])]
    if len(names) != x.size(1):
        raise ValueError(f"{key!r} has {x.size(1)} columns, but {len(names)} names for them")
    return x, names


_EDGE_COLUMNS = ["edge_attr", "edge_weight"]


def _numbered(graph: TypedGraph, key: str | Relation, x: Tensor) -> list[str]:
    attribute = "x" if isinstance(key, str) else "edge_attr"
    names = [f"{attribute}[{column}]" for column in range(x.size(1))]
    return [*names[:-1], "weight"] if "edge_weight" in graph.store(key) else names


def _without_nan(x: Tensor) -> Tensor:
    return x.nan_to_num() if x.is_sparse or x.sum().isnan() else x


def _entries(x: Tensor) -> EdgeMatrix:
    rows, cols = x.nonzero().t().contiguous()
    return EdgeMatrix(rows, cols, x[rows, cols], (x.size(0), x.size(1)))


def _ids(ids: Any) -> Array:
    return np.array([str(each) for each in (ids.tolist() if hasattr(ids, "tolist") else ids)], str)


def _categories(store: Any, known: Array, degrees: Array, has_features: bool) -> Any:
    has_ids, used = "node_ids" in store, np.count_nonzero(degrees)
    is_small = used <= _MAX_NAMED if has_ids else len(known) <= _MAX_UNNAMED and not has_features
    if "time" in store or not is_small or used < 2 or degrees.sum() < _MIN_EDGES * used:
        return None
    chosen = np.argsort(-degrees, kind="stable")[: min(used, _MAX_CATEGORIES)]
    ids = _ids(store.node_ids if has_ids else range(len(known)))
    return {"ids": ids[chosen].tolist(), "size": None if has_ids else len(known)}
