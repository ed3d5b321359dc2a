"""Which summaries get a place among the columns, as the training labels judge them."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from pyg_dualgcn._backend.aliases import Array
from pyg_dualgcn.transforms.features.rows import row_chunks
from pyg_dualgcn.transforms.paths.graph import Path

_MAX_OUTPUTS = 32  # The commonest classes or labels stand for all.
_MAX_TELLING, _TELLING = 32, 5.0  # Columns of a wide table, and their least z-score.
_HELPS = 3.0  # The least z-score on held-out labels.
_ALIKE = 0.05  # A column gains little if the chosen ones leave less of its variance.
FEW_LABELS = 200  # Fewer cannot show that a path helps.


def label_matrix(labels: Tensor, train: Array) -> Array:
    """Standardised columns of classes, or of ranks, which no outlier sways. Other rows are 0."""
    y = labels.detach().cpu()[torch.from_numpy(train)]
    if y.dim() == 1 and not y.is_floating_point():
        y = y[:, None] == y.clamp(min=0).bincount().argsort(descending=True)[:_MAX_OUTPUTS]
    columns = y.view(len(y), -1).t()[:_MAX_OUTPUTS].double().contiguous()
    ordered = columns.nan_to_num(torch.inf).sort().values
    ranks = sum(torch.searchsorted(ordered, columns, right=right) for right in (False, True))
    ranks = torch.where(columns.isnan(), torch.nan, ranks)
    matrix = np.zeros((len(train), len(columns)), np.float32)
    matrix[train] = _standardized((ranks - ranks.nanmean(1, keepdim=True)).nan_to_num().t().numpy())
    return matrix


def telling_columns(x: Tensor, labels: Array) -> Array:
    """Those that go with the labels, however rare. The last column of ``labels`` counts them."""
    totals, counts = labels[:, :-1], labels[:, -1:]
    excess = totals - counts * totals.sum(0) / max(counts.sum(), 1)
    terms = torch.from_numpy(np.hstack([excess, counts**2])).float()
    parts = [(x, terms)] if x.is_sparse else [(x[at], terms[at]) for at in row_chunks(*x.shape)]
    sums = np.sum([(part.bool().float().t() @ rows).numpy() for part, rows in parts], 0)
    scores = abs(sums[:, :-1]).max(1) / np.sqrt(sums[:, -1] + 10)
    best = np.argsort(-scores, kind="stable")[:_MAX_TELLING]
    return np.asarray(best[scores[best] > _TELLING])


class Offer(NamedTuple):
    priority: float
    path: Path
    column: int
    values: Array


class Screen:
    """Ranks columns by what they tell of the labels, or of what earlier columns leave of them.
    Without labels, all columns are alike."""

    def __init__(self, y: Array | None, time: Array | None, nodes: Array) -> None:
        """It is strict if the ``nodes`` come with a ``time``, by which to hold some out."""
        self.nodes, self.is_strict = nodes, time is not None
        self.y = np.empty((len(nodes), 0), np.float32) if y is None else y[nodes]
        self._base = np.empty((len(nodes), 0), np.float32)
        self._is_late = np.arange(len(nodes)) % 3 == 0
        if time is not None:
            is_late = time[nodes] > np.quantile(time[nodes], 0.6, method="lower")
            self._is_late = is_late if is_late.mean() > 0.15 else self._is_late

    def offers(self, path: Path, x: Array, columns: Array) -> list[Offer]:
        """A path's later columns count for less, so that every path gets its share."""
        scores = self._scores(x[:, columns]) + 1
        return [
            Offer(scores[at] / (rank + 1) ** 0.5, path, columns[at], x[:, columns[at]].copy())
            for rank, at in enumerate(np.argsort(-scores, kind="stable"))
        ]

    def _scores(self, x: Array) -> Array:
        """The z-scores of a straight or a V-shaped effect."""
        y = _standardized(self.y)
        effects = [abs(_standardized(each).T @ y).max(1, initial=0) for each in (x, abs(x))]
        return np.asarray(np.maximum(*effects) / np.sqrt(len(x) + 1))

    def explain(self, kept: list[Offer], offers: list[Offer], count: int) -> list[Offer]:
        """Forward selection finds the offers that add most to a linear model, and the best of the
        others fill up the ``count``."""
        if not self.is_strict or not kept + offers:
            return offers
        x = _standardized(np.array([offer.values for offer in offers + kept]).T)
        gram, fits, chosen = x.T @ x / len(x), x.T @ self.y, list[int]()
        spreads, basis = gram.diagonal().copy(), np.zeros((count // 2, len(gram)), np.float32)
        for step in range(min(len(basis), len(gram))):
            gains = np.square(fits).sum(1) / (spreads.clip(0) + _ALIKE)
            gains[chosen] = -1
            chosen.append(best := int(gains.argmax()))
            size = (max(spreads[best], 0) + _ALIKE) ** 0.5
            basis[step] = (gram[best] - basis[:, best] @ basis) / size
            fits = fits - np.outer(basis[step], fits[best] / size)
            spreads -= basis[step] ** 2
        order = [at for at in dict.fromkeys([*chosen, *range(len(offers))]) if at < len(offers)]
        self._base = x[:, [*order[:count], *range(len(offers), len(gram))]]
        return [offers[at] for at in order[:count]]

    def narrow(self, count: int) -> Array | slice:
        """From here on it judges so many of its nodes, which it returns, by what the chosen
        columns leave unexplained."""
        if not self.is_strict:
            return slice(None)
        rows = np.random.default_rng(0).permutation(len(self.nodes))[:count]
        self.nodes, self._is_late = self.nodes[rows], self._is_late[rows]
        self._base = _standardized(self._base[rows])
        self._inverse = _ridge(self._base, 0.01)
        self.y = self._unexplained(self.y[rows])
        return rows

    def _unexplained(self, x: Array) -> Array:
        x = _standardized(x)
        return np.asarray(x - self._base @ (self._inverse @ x))

    def helps(self, x: Array, is_vector: bool = False) -> bool:
        """Whether what these columns add on the earlier labels holds for the later ones, or one
        of them stands out."""
        if not self.is_strict:
            return True
        x, late = self._unexplained(x), self._is_late
        guesses = x[late] @ (_ridge(x[~late], 0.3) @ self.y[~late])
        gains = (_standardized(guesses) * _standardized(self.y[late])).sum(1)
        margin = 1.5 if is_vector else 1  # A vector takes more room than a path's best columns.
        is_confirmed = gains.sum() > margin * _HELPS * np.linalg.norm(gains)
        return bool(is_confirmed or self._scores(x).max(initial=0) > margin * _TELLING)


def _ridge(x: Array, penalty: float) -> Array:
    """The matrix that turns targets into weights."""
    return np.linalg.inv(x.T @ x + penalty * len(x) * np.eye(x.shape[1], dtype=x.dtype)) @ x.T


def _standardized(x: Array) -> Array:
    count = max(len(x), 1)
    x = x - x.sum(0) / count
    return np.asarray(x / np.sqrt(np.einsum("ij,ij->j", x, x) / count + 1e-12))
