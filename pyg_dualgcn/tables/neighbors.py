"""Edges for a table that has none."""

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from pyg_dualgcn.aliases import Array
from pyg_dualgcn.inputs.rows import FeatureRows
from pyg_dualgcn.inputs.scaling import fit_scaling


def nearest_pairs(x: Tensor | None, count: int) -> Array:
    """An edge to each node from its nearest others, by features scaled as ``"tuned"`` does."""
    from sklearn.neighbors import NearestNeighbors

    if x is None:
        raise ValueError("knn= joins nodes with like features, and the table has none. Give edges")
    if count >= len(x):
        raise ValueError(f"knn={count} needs more nodes than that, and there are {len(x):,}")
    rows = FeatureRows(x, fit_scaling(x, "auto"), torch.device("cpu"))
    if x.is_sparse:
        entries = rows.entries()
        where = entries.rows.numpy().astype(np.int32), entries.cols.numpy().astype(np.int32)
        points = sparse.csr_matrix((entries.values.numpy(), where), entries.shape)
    else:
        points = rows.to_dense().numpy()
    # A row of zeros is equally near to all, and would become everyone's neighbour.
    nodes = np.flatnonzero(abs(points).sum(1) > 0) if x.is_sparse else np.arange(len(x))
    count = min(count, len(nodes) - 1)
    nearest = (
        NearestNeighbors(n_neighbors=count).fit(points[nodes]).kneighbors(return_distance=False)
    )
    return np.column_stack([nodes[nearest].ravel(), nodes.repeat(count)])
