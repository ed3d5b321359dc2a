"""Feature scaling as part of the model, so that a trained model takes data as it comes."""

import torch
from torch import Tensor

from pyg_dualgcn._backend.arguments import check_choice
from pyg_dualgcn._backend.ops.cache import TensorCache
from pyg_dualgcn._backend.ops.features import prepare_features
from pyg_dualgcn._backend.ops.matrix import EdgeMatrix, Features
from pyg_dualgcn.transforms.fitted import FittedStep, allow_new_buffers  # noqa: F401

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
