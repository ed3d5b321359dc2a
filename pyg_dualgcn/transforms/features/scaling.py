"""Feature scaling as part of the model, so that a trained model takes data as it comes.

Under ``"auto"``, no column's units, skew or outliers matter. A narrow table's columns become the
normal scores of their ranks, and its rows get length 1 on average. In a wide one, only measurements
are ranked: words and flags keep their zeros and their proportions, and each row gets length 1.
"""

import math
from typing import TypeAlias

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Data

from pyg_dualgcn._backend.arguments import check_choice
from pyg_dualgcn._backend.ops.cache import TensorCache
from pyg_dualgcn._backend.ops.features import (
    check_finite,
    checked_entries,
    prepare_features,
    sparse_rows,
)
from pyg_dualgcn._backend.ops.matrix import EdgeMatrix, Features, as_entries
from pyg_dualgcn._backend.warn import warn
from pyg_dualgcn.transforms.fitted import FittedStep

WIDE = 128  # Columns.
_SAMPLE = 2**22  # Entries, in whole rows, from which the statistics come.
_KNOTS, _EDGE = 33, 2.6  # Evenly spaced normal scores, out to the last half percent.
_ROUNDING = 5e-7  # Relative, after a few operations in float32.
_ODD_UNIT = 10  # A column of words this far in size from the others is brought into line.
_WILD = 100  # Times the span of the knots. Rarely does a skewed column's own tail reach so far.
_FOREIGN = 3  # Times the range in training.
_FEWEST = 20  # Rows, to tell a column's unit by.
Names: TypeAlias = list[str] | None  # Of the columns.
_BUFFERS = ("table", "ranked", "knots", "scores", "limits", "presence", "shift", "scale", "gain")


class FeatureScaling(FittedStep):
    """Applies those of these steps that are set, in this order."""

    table: Tensor | None  # One-hot rows become rows of this embedding.
    ranked: Tensor | None  # These columns become the normal scores of their ranks:
    knots: Tensor | None  # a value between two knots gets a score between
    scores: Tensor | None  # theirs.
    limits: Tensor | None  # Their lowest and highest value in training.
    presence: Tensor | None  # If true, a row of zeros is a node with no features, and stays zero.
    shift: Tensor | None  # Subtracted from all rows but those of zeros. Version 1 models have it.
    scale: Tensor | None  # For each column. Then each row gets norm 1, by `row_norm`,
    gain: Tensor | None  # and all are multiplied by this.

    def __init__(self, row_norm: str | None) -> None:
        super().__init__(*_BUFFERS)
        check_choice("row_norm", row_norm, (None, "l1", "l2"))
        self.row_norm = row_norm

    @classmethod
    def fitted(cls, x: Tensor, kind: str | None) -> "FeatureScaling":
        if kind != "auto":
            return cls(kind)
        sample, is_wide = _sample(x), x.size(1) >= WIDE
        height, width = sample.shape
        described = torch.zeros(height, dtype=torch.bool).index_fill(0, sample.rows, True)
        filled = sample.cols.bincount(minlength=width) / described.sum().clamp(min=1)
        candidates = (filled > 0.5).nonzero()[:, 0] if is_wide else torch.arange(width)
        columns = sample.columns(candidates) if is_wide else sample.to_dense()
        if is_wide:
            is_measurement = _sorted(columns).diff().count_nonzero(1) > 1
            candidates, columns = candidates[is_measurement], columns[:, is_measurement]

        scaling = cls("l2" if is_wide else None)
        if len(candidates):
            # Where several columns are hardly ever zero, a row of zeros is a node without features.
            presence = (filled >= 0.99).sum() >= 3
            scaling.ranked, scaling.presence = candidates, presence
            scaling.knots, scaling.scores = _knots(columns[described] if presence else columns)
            scaling.limits = _limits(x, candidates)
        scaling.scale = (
            _even_units(sample, candidates) if is_wide else torch.full([width], width**-0.5)
        )
        return scaling

    def forward(self, x: Tensor, cache: TensorCache | None = None) -> Features:
        cache = cache or TensorCache()
        state = {name: buffer for name, buffer in self._buffers.items() if buffer is not None}
        if self.row_norm is None and not state:
            return prepare_features(x, cache)
        tag = (self.row_norm, *state)
        return prepare_features(x, cache, self.rescale, tag, list(state.values()))

    def rescale(self, x: Tensor | EdgeMatrix) -> Tensor | EdgeMatrix:
        if self.table is not None:
            x = x.matmul(self.table)
        if isinstance(x, Tensor):
            return self._rescale_dense(x)
        return self._rescale_sparse(x) if self.keeps_zeros else self._rescale_dense(x.to_dense())

    @property
    def keeps_zeros(self) -> bool:
        """Whether sparse features stay sparse."""
        fills_all = self.ranked is not None and self.row_norm is None
        return self.table is None and self.shift is None and not fills_all

    def _rescale_dense(self, x: Tensor) -> Tensor:
        if self.ranked is not None or self.shift is not None:
            described = (x != 0).any(1, keepdim=True).to(x.dtype)
            if self.ranked is not None:
                scores = self._normal_scores(x.index_select(1, self.ranked), described)
                x = x.index_copy(1, self.ranked, scores)
            if self.shift is not None:
                x = torch.addcmul(x, described, self.shift, value=-1)
        if self.scale is not None:
            x = x * self.scale
        if self.row_norm is not None:
            norms = torch.linalg.vector_norm(x, self._power, dim=1, keepdim=True)
            x = x / norms.masked_fill(norms == 0, 1)
        return x if self.gain is None else x * self.gain

    def _rescale_sparse(self, x: EdgeMatrix) -> EdgeMatrix:
        if self.ranked is not None:
            described = x.values.new_zeros(x.shape[0]).index_add(0, x.rows, x.values.abs()).sign()
            scores = self._normal_scores(x.columns(self.ranked), described.detach().unsqueeze(1))
            x = x.with_columns(self.ranked, scores)
        values = x.values if self.scale is None else x.values * self.scale[x.cols]
        if self.row_norm is not None:
            sums = values.new_zeros(x.shape[0]).index_add(0, x.rows, values.abs() ** self._power)
            values = values / (sums.masked_fill(sums == 0, 1) ** (1 / self._power))[x.rows]
        return x.with_values(values if self.gain is None else values * self.gain)

    def _normal_scores(self, columns: Tensor, described: Tensor) -> Tensor:
        assert self.knots is not None and self.scores is not None and self.presence is not None
        knots = self.knots.to(columns.dtype)
        values = columns.t().clamp(knots[:, :1], knots[:, -1:]).contiguous()
        above = torch.searchsorted(knots, values.detach()).clamp(min=1)
        low, high = knots.gather(1, above - 1), knots.gather(1, above)
        way = (values - low) / (high - low).masked_fill(high == low, 1)
        lower, upper = (self.scores.to(way.dtype).gather(1, end) for end in (above - 1, above))
        return torch.lerp(lower, upper, way).t() * described.where(self.presence, 1)

    @property
    def _power(self) -> int:
        return 1 if self.row_norm == "l1" else 2

    def extra_repr(self) -> str:
        return f"row_norm={self.row_norm!r}"


def column_names(data: Data) -> Names:
    """Of ``x``, if it was read from tables or holds path summaries."""
    if data.x is None:
        return None
    names, columns = data.get("feature_names"), data.get("columns")
    if not isinstance(names, list) and isinstance(columns, dict):
        names = [*columns.get("names", []), *columns.get("sparse", [])]
    return names if isinstance(names, list) and len(names) == data.x.size(1) else None


def warn_of_wild_values(scaling: FeatureScaling, names: Names) -> None:
    if scaling.knots is not None and scaling.limits is not None:
        flags = _beyond(scaling.limits, scaling.knots[:, [0, -1]].t(), _WILD)
        _warn_of(flags, scaling, scaling.limits, names, "nearly all of its values")


def check_foreign_values(scaling: FeatureScaling, x: Tensor, names: Names, strict: bool) -> None:
    """If ``strict``, refuse a column most of whose values would count as one extreme."""
    if scaling.ranked is None or scaling.limits is None or not len(x):
        return
    ranked, usual = scaling.ranked.cpu(), scaling.limits.cpu()
    flags = _beyond(limits := _limits(x, ranked), usual, _FOREIGN)
    if strict and flags.any() and len(x) >= _FEWEST:
        middle = _sample(x).columns(ranked).median(0).values
        for at in _beyond(middle.expand(2, -1), usual, _FOREIGN).any(0).nonzero()[:1, 0]:
            raise ValueError(
                f"Feature column {ranked[at]} is about {middle[at]:g}, far outside its range in "
                f"training. Give it in the same unit or, to predict all the same, limit it with "
                f"data.x[:, {ranked[at]}].clamp_({usual[0, at]:g}, {usual[1, at]:g})"
            )
    _warn_of(flags, scaling, limits, names, "what the model was trained on")


def _beyond(limits: Tensor, usual: Tensor, spans: float) -> Tensor:
    """Whether each column's lowest and highest value are so many spans outside the usual ones."""
    margin = spans * (usual[1] - usual[0])
    flags = torch.stack([limits[0] < usual[0] - margin, limits[1] > usual[1] + margin])
    return flags & (margin > 0)


def _warn_of(
    flags: Tensor, scaling: FeatureScaling, limits: Tensor, names: Names, what: str
) -> None:
    if scaling.ranked is None or not flags.any():
        return
    end, position = flags.nonzero()[0].tolist()
    column, others = int(scaling.ranked[position]), int(flags.any(0).sum()) - 1
    name = repr(names[column]) if names else str(column)
    warn(
        f"Feature column {name} reaches {float(limits[end, position]):g}, far outside {what}"
        + (f", and so do {others} more" if others else "")
        + ". Such values count as the most extreme usual one. Check the units, and that they do "
        "not stand for missing values"
    )


def _sample(x: Tensor) -> EdgeMatrix:
    """The nonzeros of all rows or, of a large dense matrix, of some thousands."""
    if x.layout == torch.strided:
        check_finite(x)
        count = max(_SAMPLE // x.size(1), 4000)
        if len(x) > count:
            x = x[torch.randperm(len(x), generator=torch.Generator().manual_seed(0))[:count]]
    x = x.cpu().float()
    sparse = sparse_rows(x)
    entries = checked_entries(x.to_sparse()) if sparse is None else as_entries(sparse)
    kept = entries.values != 0
    return EdgeMatrix(entries.rows[kept], entries.cols[kept], entries.values[kept], entries.shape)


def _sorted(columns: Tensor) -> Tensor:
    """A row for each column. numpy's sort, which finds no indices, is far quicker than torch's."""
    return torch.from_numpy(np.sort(columns.t().contiguous().numpy()))


def _knots(columns: Tensor) -> tuple[Tensor, Tensor]:
    """Values of each column, and the normal scores of their ranks. Ties share the middle rank."""
    ordered, size = _sorted(columns), len(columns)
    levels = torch.special.ndtr(torch.linspace(-_EDGE, _EDGE, _KNOTS))
    knots = ordered[:, (levels * (size - 1)).round().long()]
    # A flag that is hardly ever set would otherwise be erased.
    is_flat = knots[:, 0] == knots[:, -1]
    flat, usual = ordered[is_flat], knots[is_flat, :1]
    for end, is_beyond in ((0, flat < usual), (-1, flat > usual)):
        middle = flat.where(is_beyond, torch.nan).nanmedian(1).values
        knots[is_flat, end] = middle.where(is_beyond.any(1), usual[:, 0])
    # Values that only rounding parts are ties too, or another processor would give other scores.
    slack = (_ROUNDING * knots.abs()).minimum(10 * _ROUNDING * (knots[:, -1:] - knots[:, :1]))
    ranks = torch.searchsorted(ordered, knots - slack)
    ranks += torch.searchsorted(ordered, knots + slack, right=True)
    return knots, torch.special.ndtri(ranks / (2 * size)).float().clamp(-_EDGE, _EDGE)


def _limits(x: Tensor, columns: Tensor) -> Tensor:
    if x.layout != torch.strided:
        blocks = iter([checked_entries(x.cpu()).columns(columns)])
    else:
        blocks = (rows.cpu().index_select(1, columns) for rows in x.split(_SAMPLE // x.size(1) + 1))
    limits = torch.tensor([[math.inf], [-math.inf]]).repeat(1, len(columns))
    for block in blocks:
        limits[0], limits[1] = limits[0].minimum(block.amin(0)), limits[1].maximum(block.amax(0))
    return limits


def _even_units(sample: EdgeMatrix, ranked: Tensor) -> Tensor | None:
    """Factors that leave a usual word as large as a usual measurement, or None if all do."""
    width = sample.shape[1]
    counts = sample.cols.bincount(minlength=width).index_fill(0, ranked, 0)
    if not counts.any():
        return None
    logs = sample.values.new_zeros(width).index_add(0, sample.cols, sample.values.abs().log())
    sizes = (logs / counts.clamp(min=1)).exp()
    usual = sizes[counts > 0].median()
    is_odd = (counts > 0) & ((sizes > _ODD_UNIT * usual) | (sizes < usual / _ODD_UNIT))
    if not is_odd.any() and not len(ranked):
        return None
    return (1 / sizes.where(is_odd, usual)).index_fill(0, ranked, 1)
