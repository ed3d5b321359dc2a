"""Edges for a table that has none."""

import threading
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from pyg_dualgcn._backend.aliases import Array
from pyg_dualgcn._backend.messages import argument
from pyg_dualgcn.transforms.features.rows import FeatureRows
from pyg_dualgcn.transforms.features.scaling import FeatureScaling

_EXACT_ROWS, _EXACT_COLUMNS = 10_000, 6  # Up to either, exact search is quick.
_RECALL, _CHECKED_ROWS = 0.965, 500  # So that it is 0.95 despite the sample's error.
_EFFORTS = (16, 24, 32, 48, 64, 96, 128, 192, 256, 384, 512)  # Candidates for each row.
_SPARSE_WIDTH, _CENTRES = 128, 256
_BLOCK = 2**16  # Pairs of rows that are compared at once.


class NeighborIndex:
    """Finds the rows of ``x`` that are nearest to others, scaled as ``"tuned"`` scales them.

    Large tables are searched in an HNSW graph, with as many candidates as a sample of the rows
    needs to find its true neighbours. If no number is enough, the search is exact.
    """

    def __init__(self, x: Tensor, count: int, exact: bool = False) -> None:
        from sklearn.neighbors import NearestNeighbors

        self.scaling = FeatureScaling.fitted(x, "auto")
        points = _points(x, self.scaling)
        # A row of zeros is equally near to all, and would become everyone's neighbour.
        self.nodes = np.flatnonzero(abs(points).sum(1) > 0) if x.is_sparse else np.arange(len(x))
        self.points, self.count = points[self.nodes], min(count, len(self.nodes) - 1)
        self.exact = NearestNeighbors(n_neighbors=self.count).fit(self.points)
        self.effort: int | None = None
        self.lock = threading.Lock()  # The graph has one set of buffers for its searches.
        if not exact and len(self.nodes) > _EXACT_ROWS and x.size(1) > _EXACT_COLUMNS:
            self._build()
            self.effort = self._least_effort()

    def query(self, x: Tensor) -> Array:
        """For each new row, the ``count`` nearest stored ones."""
        with self.lock:
            nearest = self._nearest(_points(x, self.scaling), self.count, self.effort)
        return np.asarray(self.nodes[nearest])

    def pairs(self) -> Array:
        """An edge to each stored row from its nearest others."""
        if self.effort is None:
            nearest = self.exact.kneighbors(return_distance=False)
        else:
            ordered = self._nearest(self.points[self.order], self.count + 1, self.effort)
            nearest = ordered[self.order.argsort()]
            is_itself = nearest == np.arange(len(nearest))[:, None]
            is_itself[:, -1] |= ~is_itself.any(1)  # Among many copies, a row may not find itself.
            nearest = nearest[~is_itself]
        return np.column_stack([self.nodes[nearest].ravel(), self.nodes.repeat(self.count)])

    def _build(self) -> None:
        from sklearn.decomposition import TruncatedSVD
        from sklearn.metrics import pairwise_distances_argmin
        from usearch.index import Index

        self.svd = None
        if sparse.issparse(self.points):
            width = min(_SPARSE_WIDTH, self.points.shape[1] - 1)
            step = len(self.nodes) // _EXACT_ROWS or 1
            self.svd = TruncatedSVD(width, n_iter=2, random_state=0).fit(self.points[::step])
        vectors = self._dense(self.points)
        # Near rows in succession find what they need in the processor's cache.
        centres = vectors[np.random.default_rng(0).choice(len(vectors), _CENTRES)]
        self.order = pairwise_distances_argmin(vectors, centres).argsort(kind="stable")
        self.graph = Index(ndim=vectors.shape[1], metric="l2sq", dtype="f32", expansion_add=48)
        # Several threads would build another graph each time.
        self.graph.add(self.order, vectors[self.order], threads=1)

    def _dense(self, points: Any) -> Array:
        if self.svd is None:
            return np.ascontiguousarray(points, np.float32)
        vectors = self.svd.transform(points).astype(np.float32)
        return np.asarray(vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-9))

    def _least_effort(self) -> int | None:
        sample = self.points[np.random.default_rng(0).choice(len(self.nodes), _CHECKED_ROWS)]
        count = self.count + 1  # With the row itself.
        radius = self._distances(sample, self._nearest(sample, count, None)).max(1, keepdims=True)
        for effort in (each for each in _EFFORTS if each >= count):
            distances = self._distances(sample, self._nearest(sample, count, effort))
            if (distances <= radius + 1e-6)[:, 1:].mean() >= _RECALL:
                return effort
        return None

    def _nearest(self, points: Any, count: int, effort: int | None) -> Array:
        if effort is None:
            return np.asarray(self.exact.kneighbors(points, count, return_distance=False))
        self.graph.expansion_search = effort
        wanted, step, blocks = count if self.svd is None else effort, _BLOCK // effort, []
        for start in range(0, points.shape[0], step):
            block = points[start : start + step]
            found = self.graph.search(self._dense(block), wanted, threads=torch.get_num_threads())
            keys = found.keys.reshape(block.shape[0], -1).astype(np.int64)
            if keys.shape[1] < wanted or np.any(getattr(found, "counts", wanted) < wanted):
                keys = self._nearest(block, count, None)  # Many copies of a row can trap a search.
            elif self.svd is not None:  # The projection only proposes.
                keys = np.take_along_axis(keys, self._distances(block, keys).argsort(1), 1)
            blocks.append(keys[:, :count])
        return np.vstack(blocks)

    def _distances(self, points: Any, candidates: Array) -> Array:
        rows = np.arange(len(candidates)).repeat(candidates.shape[1])
        differences = self.points[candidates.ravel()] - points[rows]
        return np.asarray((differences * differences).sum(1)).reshape(candidates.shape)


def nearest_pairs(x: Tensor | None, count: int, exact: bool) -> Array:
    if x is None:
        raise ValueError(
            f"{argument('knn')} joins nodes with like features, and the table has none. Give edges "
            f"or, to use text and vectors, pass {argument('column_types', 'auto')}"
        )
    if count >= len(x):
        raise ValueError(f"{argument('knn', count)} needs more nodes, and there are {len(x):,}")
    return NeighborIndex(x, count, exact).pairs()


def _points(x: Tensor, scaling: FeatureScaling) -> Any:
    rows = FeatureRows(x, scaling, torch.device("cpu"))
    if not x.is_sparse:
        return rows.to_dense().numpy()
    entries = rows.entries()
    where = entries.rows.numpy().astype(np.int32), entries.cols.numpy().astype(np.int32)
    return sparse.csr_array((entries.values.numpy(), where), entries.shape)
