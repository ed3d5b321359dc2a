"""Feature scaling as part of the model, so that a trained model takes data as it comes."""

import torch
from torch import Tensor

from pyg_dualgcn.arguments import check_choice
from pyg_dualgcn.ops.cache import Look
from pyg_dualgcn.ops.features import prepare_features
from pyg_dualgcn.ops.matrix import EdgeMatrix, Features


class FeatureScaling(torch.nn.Module):
    """Maps each column by ``(x − shift) · scale``, if set, then gives each row norm 1.

    A row of zeros, a node with no features, stays zero.
    """

    shift: Tensor | None
    scale: Tensor | None

    def __init__(self, row_norm: str | None) -> None:
        super().__init__()
        check_choice("row_norm", row_norm, (None, "l1", "l2"))
        self.row_norm = row_norm
        self.register_buffer("shift", None)
        self.register_buffer("scale", None)
        self.register_load_state_dict_pre_hook(_make_room)  # type: ignore[no-untyped-call]

    def forward(self, x: Tensor, look: Look | None = None) -> Features:
        look = look or Look()
        state = [buffer for buffer in (self.shift, self.scale) if buffer is not None]
        if self.row_norm is None and not state:
            return prepare_features(x, look)
        return prepare_features(x, look, self.rescale, (self.row_norm, self.shift is None), state)

    def rescale(self, x: Tensor | EdgeMatrix) -> Tensor | EdgeMatrix:
        power = 1 if self.row_norm == "l1" else 2
        if isinstance(x, EdgeMatrix) and self.shift is None:
            values = x.values if self.scale is None else x.values * self.scale[x.cols]
            if self.row_norm is not None:
                sums = values.new_zeros(x.shape[0]).index_add(0, x.rows, values.abs() ** power)
                values = values / (sums.masked_fill(sums == 0, 1) ** (1 / power))[x.rows]
            return EdgeMatrix(x.rows, x.cols, values, x.shape)

        dense = x if isinstance(x, Tensor) else x.to_dense()
        if self.shift is not None:
            described = torch.linalg.vector_norm(dense.detach(), dim=1, keepdim=True).sign()
            dense = torch.addcmul(dense, described, self.shift, value=-1)
        if self.scale is not None:
            dense = dense * self.scale
        if self.row_norm is not None:
            norms = torch.linalg.vector_norm(dense, power, dim=1, keepdim=True)
            dense = dense / norms.masked_fill(norms == 0, 1)
        return dense

    def extra_repr(self) -> str:
        return f"row_norm={self.row_norm!r}"


def _make_room(module: FeatureScaling, state: dict[str, Tensor], prefix: str, *_: object) -> None:
    """Let a fresh model load the column statistics of a trained one."""
    for name in ("shift", "scale"):
        if prefix + name in state and getattr(module, name) is None:
            setattr(module, name, torch.empty_like(state[prefix + name]))
