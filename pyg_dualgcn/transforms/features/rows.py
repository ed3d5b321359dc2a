"""Features as ``fit`` accepts them, and their scaled rows a few at a time."""

import copy
from collections.abc import Callable, Iterator

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Data

from pyg_dualgcn._backend.aliases import Array
from pyg_dualgcn._backend.ops.features import (
    as_csr,
    check_features,
    check_finite,
    checked_entries,
    one_hot,
    sparse_rows,
)
from pyg_dualgcn._backend.ops.matrix import EdgeMatrix, Features, Matrix, as_entries, from_csr
from pyg_dualgcn.transforms.features.scaling import FeatureScaling

HOST = torch.device("cpu")
_SAMPLE = 2**24  # Entries, in whole rows, from which the main directions come.
_CHUNK = 2**22  # Entries of a dense matrix that are in use at once.
_SMALL = 2**28  # A dense matrix up to this size may be copied, to keep it sparse or scaled.


def features_of(data: Data) -> Tensor:
    if data.x is None:
        return one_hot(data.num_nodes, HOST, torch.float32)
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


class FeatureRows(Matrix):
    """Scaled rows on demand. A large dense ``x`` is never copied, so it may stay on disk."""

    def __init__(self, x: Tensor, scaling: FeatureScaling, device: torch.device) -> None:
        self.x, self.scaling, self.device = x, scaling, device
        self.shape, self.dtype = (x.size(0), x.size(1)), torch.float32
        is_small = x.layout != torch.strided or x.numel() <= _SMALL
        self.sparse = sparse_rows(x) if is_small else None
        self.is_scaled, self.first_row = False, 0
        if self.sparse is None:
            check_finite(x)
        elif scaling.keeps_zeros:
            scaled = copy.deepcopy(scaling).cpu().rescale(as_entries(self.sparse))
            assert isinstance(scaled, EdgeMatrix)
            self.sparse, self.is_scaled = as_csr(scaled), True
        if scaling.table is not None:
            self.shape = (len(x), scaling.table.size(1))
        self.is_worth_keeping = is_small and self.sparse is None and scaling.ranked is not None

    def keep(self, scale_all: Callable[["FeatureRows"], Tensor] | None = None) -> None:
        """Ranking values is dear, so rows that will be read again are scaled once."""
        if self.is_worth_keeping:
            plain = self.served_to(copy.deepcopy(self.scaling), self.device)
            plain.scaling.gain = None  # So that models which differ only in it can share them.
            scaled = plain.to_dense() if scale_all is None else scale_all(plain)
            self.x, self.is_scaled = scaled.to(self.x.device), True

    @property
    def is_sparse(self) -> bool:
        return self.sparse is not None and self.is_scaled

    def part(self, rows: range) -> "FeatureRows":
        part = copy.copy(self)
        part.first_row, part.shape = rows.start, (len(rows), self.shape[1])
        return part

    def served_to(self, scaling: FeatureScaling, device: torch.device) -> "FeatureRows":
        """The same rows, each sent to ``device`` when asked for. ``scaling`` is the one there."""
        served = copy.copy(self)
        served.scaling, served.device = scaling, device
        return served

    def to_dense(self) -> Tensor:
        out = torch.empty(self.shape, dtype=self.dtype, device=self.device)
        for rows, block in self._blocks():
            out[rows] = block.to_dense()
        return out

    def entries(self) -> EdgeMatrix:
        whole = self[np.arange(self.shape[0])]
        return checked_entries(whole.to_sparse()) if isinstance(whole, Tensor) else whole.entries()

    def _matmul(self, x: Tensor, bias: Tensor | None, hops: int | None) -> Tensor:
        assert bias is None and hops is None
        out = x.new_empty(self.shape[0], x.size(1))
        for rows, block in self._blocks():
            out[rows] = block.matmul(x)
        return out

    def _blocks(self) -> Iterator[tuple[slice, Features]]:
        width = self.shape[1]
        if self.sparse is not None and self.is_scaled:
            width = len(self.sparse.values) // max(self.sparse.num_rows, 1) + 1
        for rows in row_chunks(self.shape[0], width):
            if self.sparse is None:
                yield rows, self._dense(self.x[self.first_row :][rows])
            else:
                yield rows, self[np.arange(rows.start, rows.stop)]

    def __getitem__(self, nodes: Array) -> Features:
        nodes = nodes + self.first_row
        if self.sparse is None:
            return self._dense(self.x.index_select(0, torch.from_numpy(nodes).to(self.x.device)))
        selected = self.sparse.select_rows(nodes)
        if self.is_scaled:
            return from_csr(selected, self.device, torch.float32)
        return self.scaling.rescale(as_entries(selected, self.device))

    def _dense(self, rows: Tensor) -> Features:
        rows = rows.to(self.device, torch.float32)
        if not self.is_scaled:
            return self.scaling.rescale(rows)
        return rows if self.scaling.gain is None else rows * self.scaling.gain


def main_directions(rows: FeatureRows, count: int, seed: int) -> Tensor:
    """The first right singular vectors, from a sample of the rows."""
    height, width = rows.shape
    filled = width if rows.sparse is None else len(rows.sparse.values) // height + 1
    with torch.random.fork_rng([]):
        torch.default_generator.manual_seed(seed)
        sample = rows[torch.randperm(height)[: max(_SAMPLE // filled, 1000)].sort().values.numpy()]
        if not isinstance(sample, Tensor):
            entries = sample.entries()
            where = torch.stack([entries.rows, entries.cols])
            sample = torch.sparse_coo_tensor(
                where, entries.values, entries.shape, check_invariants=False
            )
        return torch.svd_lowrank(sample, min(count, *sample.shape), niter=3)[2].contiguous()
