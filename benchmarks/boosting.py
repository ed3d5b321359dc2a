"""Gradient boosting on a node's features, their one- and two-hop means, and its degree."""

import numpy as np
from scipy import sparse
from sklearn.decomposition import TruncatedSVD
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from torch_geometric.data import Data
from torch_geometric.utils import to_scipy_sparse_matrix, to_undirected

MAX_COLUMNS = 128


def table(data: Data) -> np.ndarray:
    x = data.x.float().numpy()
    if x.shape[1] > MAX_COLUMNS:
        x = TruncatedSVD(MAX_COLUMNS, random_state=0).fit_transform(sparse.csr_array(x))
    edges = to_undirected(data.edge_index, num_nodes=data.num_nodes)
    adjacency = sparse.csr_array(to_scipy_sparse_matrix(edges, num_nodes=data.num_nodes))
    degree = adjacency.sum(1)[:, None]
    near = adjacency @ x / degree.clip(1)
    return np.hstack([x, near, adjacency @ near / degree.clip(1), np.log1p(degree)])


def estimates(data: Data, seed: int) -> np.ndarray:
    """Probabilities or values for every node. The validation nodes choose the number of trees."""
    x, y = table(data), data.y.numpy()
    train, val = data.train_mask.numpy(), data.val_mask.numpy()

    def fitted(kind: type, target: np.ndarray):
        model = kind(
            learning_rate=0.05,
            max_iter=1000,
            max_features=0.3,
            early_stopping=True,
            n_iter_no_change=20,
            random_state=seed,
        )
        return model.fit(x[train], target[train], X_val=x[val], y_val=target[val])

    if y.ndim == 2:
        columns = [
            fitted(HistGradientBoostingClassifier, label).predict_proba(x)[:, 1]
            if label[train].any()
            else np.zeros(len(x))
            for label in y.T
        ]
        return np.column_stack(columns)
    if y.dtype.kind == "f":
        return fitted(HistGradientBoostingRegressor, y).predict(x)
    return fitted(HistGradientBoostingClassifier, y).predict_proba(x)
