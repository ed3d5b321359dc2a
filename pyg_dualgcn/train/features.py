"""Features for training: their column statistics, and their rows a few at a time."""

import copy
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Data

from pyg_dualgcn.aliases import Array
from pyg_dualgcn.nn.scaling import FeatureScaling
from pyg_dualgcn.ops.features import (
    as_csr,
    check_features,
    check_finite,
    checked_entries,
    one_hot,
    sparse_rows,
)
from pyg_dualgcn.ops.matrix import EdgeMatrix, Features, Matrix, as_entries, from_csr

_CHUNK = 2**22  # Entries of a dense matrix that are in use at once.
_SMALL = 2**28  # A dense matrix up to this size is searched for zeros, to keep it sparse.
_FULL = 0.99  # A column that is nonzero this often is a measurement, not a count or a flag.
_LARGE = 10  # A column of values this large would drown counts and flags.
_FEW = 16  # Scaling a row of so few numbers to length 1 would erase much of what they say.
_SPARSE, _NARROW = 0.05, 128  # The density of a sparse matrix, and columns that never count.


def features_of(data: Data) -> Tensor:
    if data.x is None:
        return one_hot(data.num_nodes, torch.device("cpu"), torch.float32)
    integral = isinstance(data.x, Tensor) and not (
        data.x.is_floating_point() or data.x.is_complex()
    )
    x = check_features(data.x.float() if integral else data.x)
    if x.size(0) != data.num_nodes or x.size(1) == 0:
        raise ValueError(
            f"'x' must have a row for each of {data.num_nodes} nodes and at least one column (got "
            f"{list(x.shape)}). For a graph with no features, set data.x = None"
        )
    return x.detach() if x.requires_grad else x


def row_chunks(num_rows: int, width: int) -> Iterator[slice]:
    step = max(_CHUNK // width, 1)
    return (slice(first, min(first + step, num_rows)) for first in range(0, num_rows, step))


def make_scaling(x: Tensor, kind: str | None) -> FeatureScaling:
    """``"auto"`` keeps one large or offset column, such as a year, from drowning the others."""
    if kind != "auto":
        return FeatureScaling(kind)
    (count, total, squares), size = _column_sums(x)
    scale = 1 / (squares / count.clamp(min=1)).sqrt().clamp(min=1)
    if (count >= _FULL * size).sum() < 3 and not (
        total.abs() > 0.97 * (size * squares).sqrt()
    ).any():
        size = max(len(x), 1)  # Zeros are plausible values here, so a row of them counts.
    mean = total / size
    spread = (squares / size - mean**2).clamp(min=0).sqrt()
    measured = (count >= _FULL * size) & (spread > 1e-6 * mean.abs())
    # Centring would fill a sparse matrix, such as a bag of words with a few ever-present ones.
    sparse = x.layout != torch.strided or count.sum() < size * (x.size(1) - _NARROW) * _SPARSE
    amounts = measured.any() or (x.size(1) <= _FEW and (squares != count).any())
    if sparse or not amounts:
        scaling = FeatureScaling("l2")
        scale = scale.where(scale < 1 / _LARGE, 1)  # Counts keep their proportions.
        scaling.scale = scale.float() if (scale != 1).any() else None
        return scaling
    # A row's length now means something, so rows get length 1 only on average.
    scale = torch.where(measured, 1 / spread, scale)
    energy = torch.where(measured, 1, squares / size * scale**2).sum()
    scaling = FeatureScaling(None)
    scaling.shift, scaling.scale = (mean * measured).float(), (scale / energy.sqrt()).float()
    return scaling


def _column_sums(x: Tensor) -> tuple[Tensor, int]:
    """Each column's number of nonzeros, sum and sum of squares, and how many rows count."""
    sums = torch.zeros(3, x.size(1), dtype=torch.float64, device=x.device)
    if x.layout != torch.strided:
        entries = checked_entries(x)
        values = entries.values.double()
        sums.index_add_(1, entries.cols, torch.stack([values != 0, values, values**2]))
        return sums.cpu(), max(len(x), 1)
    described = 0  # A row of zeros is a node with no features, not a measurement of zero.
    for rows in row_chunks(len(x), 16 * x.size(1)):  # Small enough to stay in cache.
        chunk = x[rows].double()
        present = chunk.sign().abs_()
        sums += torch.stack([present.sum(0), chunk.sum(0), chunk.square().sum(0)])
        described += int(present.sum(1).count_nonzero())
    if not sums.isfinite().all():
        check_finite(x)
    return sums.cpu(), max(described, 1)


class FeatureRows(Matrix):
    """Scaled rows on demand. A large dense ``x`` is never copied, so it may stay on disk."""

    def __init__(self, x: Tensor, scaling: FeatureScaling, device: torch.device) -> None:
        self.x, self.scaling, self.device = x, scaling, device
        self.shape, self.dtype = (x.size(0), x.size(1)), torch.float32
        self.sparse = sparse_rows(x) if x.layout != torch.strided or x.numel() <= _SMALL else None
        if self.sparse is None:
            check_finite(x)
        elif scaling.shift is None:
            entries = as_entries(self.sparse)
            scaled = copy.deepcopy(scaling).cpu().rescale(entries)
            assert isinstance(scaled, EdgeMatrix)
            self.sparse = as_csr(scaled)

    def entries(self) -> EdgeMatrix:
        whole = self[np.arange(self.shape[0])]
        return checked_entries(whole.to_sparse()) if isinstance(whole, Tensor) else whole.entries()

    def _matmul(self, x: Tensor, bias: Tensor | None, hops: int | None) -> Tensor:
        assert bias is None and hops is None
        out = x.new_empty(self.shape[0], x.size(1))
        for rows in row_chunks(len(out), self._width):
            out[rows] = self[np.arange(rows.start, rows.stop)].matmul(x)
        return out

    @property
    def _width(self) -> int:
        """About how many numbers a row takes."""
        if self.sparse is None or self.scaling.shift is not None:
            return self.x.size(1)
        return len(self.sparse.values) // max(self.sparse.num_rows, 1) + 1

    def __getitem__(self, nodes: Array) -> Features:
        if self.sparse is None:
            rows = self.x.index_select(0, torch.from_numpy(nodes).to(self.x.device))
            return self.scaling.rescale(rows.to(self.device, torch.float32))
        matrix = from_csr(self.sparse.select_rows(nodes), self.device, torch.float32)
        return matrix if self.scaling.shift is None else self.scaling.rescale(matrix.to_dense())
