"""Summaries on one scale, so that a single penalty suits them all."""

import numpy as np
import torch
from torch import Tensor

from pyg_dualgcn._backend.aliases import Array
from pyg_dualgcn.transforms.fitted import FittedStep
from pyg_dualgcn.transforms.paths.columns import COMPONENT, NUMBER, SHARE, TASTE, Columns

# Beside a vector of length 1: a number's standard deviation, and the size of a whole share.
_NUMBER_SIZE, _SHARE_SIZE = 0.125, 0.3
_MAX_NUMBERS_LENGTH = 1.4
_ROWS = 2000  # Of targets with a time, whose many columns are mostly dropped again.
_MAX_DRIFT = 0.9  # A column so correlated with time, such as a date, has other values tomorrow.


class PathScaling(FittedStep):
    """Drops a path's idle columns, tames and standardises its numbers, and gives its vector
    length 1. Shares are not standardised, so a rare category counts for little. Missing is 0."""

    kept: Tensor  # Numbers, then shares, then components.
    counts: Tensor | None  # Of each kind.
    moments: Tensor  # A number becomes (asinh((x - median) / unit) - mean) * gain.

    def __init__(self) -> None:
        super().__init__("kept", "counts", "moments")

    @classmethod
    def fitted(cls, sample: Columns, time: Array | None, seen: set[int] | None) -> "PathScaling":
        """``seen`` holds the hashes of earlier columns, and gains those of these. Without it, all
        columns stay as they are."""
        scaling = cls()
        if seen is None:
            scaling.kept = torch.arange(len(sample.names))
            return scaling
        groups: dict[int, list[int]] = {NUMBER: [], SHARE: [], COMPONENT: []}
        columns = torch.from_numpy(sample.values).t().contiguous().nan_to_num().numpy()
        is_useful = (columns != columns[:, :1]).any(1) & ~_drifts(columns, time)
        for position in np.flatnonzero(is_useful).tolist():
            if (key := hash(columns[position].tobytes())) not in seen:
                kind = COMPONENT if sample.kinds[position] == TASTE else sample.kinds[position]
                groups.get(kind, groups[NUMBER]).append(position)
                seen.add(key)
        scaling.kept = torch.tensor([each for group in groups.values() for each in group]).long()
        scaling.counts = torch.tensor([len(group) for group in groups.values()])
        scaling.moments = torch.empty(4, 0)
        if groups[NUMBER]:
            rows = sample.values[:: 1 if time is None else len(time) // _ROWS + 1]
            numbers = torch.from_numpy(rows.T[groups[NUMBER]])
            median = numbers.nanmedian(1, keepdim=True).values
            distances = (numbers - median).abs()
            unit = distances.where(distances > 0, torch.nan).nanmedian(1, keepdim=True).values
            unit = 3 * unit.nan_to_num(1)
            tamed = ((numbers - median) / unit).asinh()
            mean = tamed.nanmean(1, keepdim=True)
            deviation = (tamed - mean).square().nanmean(1, keepdim=True).sqrt().clamp(min=0.1)
            size = min(_NUMBER_SIZE, _MAX_NUMBERS_LENGTH / len(numbers) ** 0.5)
            scaling.moments = torch.cat([median, unit, mean, size / deviation], 1).t().contiguous()
        return scaling

    def keep(self, columns: Array) -> None:
        """Only these of its outputs, which must be in order."""
        chosen = torch.from_numpy(columns)
        self.kept = self.kept[chosen]
        if self.counts is not None:
            self.moments = self.moments[:, chosen[chosen < self.counts[0]]]
            kinds = torch.bucketize(chosen, self.counts.cumsum(0), right=True)
            self.counts = kinds.bincount(minlength=3)

    def forward(self, values: Array) -> Array:
        x = values.take(self.kept.numpy(), 1)
        if self.counts is None:
            return np.nan_to_num(x)
        numbers, shares, _ = self.counts.tolist()
        median, unit, mean, gain = self.moments.numpy()
        z = ((x[:, :numbers] - median) / unit).clip(-1e15, 1e15)
        tamed = np.copysign(np.log(np.abs(z) + np.sqrt(z * z + 1)), z)  # np.arcsinh is far slower.
        x[:, :numbers] = (tamed - mean) * gain
        x[:, numbers : numbers + shares] *= _SHARE_SIZE
        torch.from_numpy(x).nan_to_num_(0, 0, 0)
        vectors = x[:, numbers + shares :]
        vectors /= np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)
        return x


def _drifts(columns: Array, time: Array | None) -> Array:
    if time is None or not len(time):
        return np.zeros(len(columns), bool)
    with np.errstate(all="ignore"):  # Where either is constant there is no correlation.
        time, centred = time - time.mean(), columns - columns.mean(1, keepdims=True, dtype=float)
        lengths = np.sqrt(np.einsum("ij,ij->i", centred, centred)) * np.linalg.norm(time)
        return np.asarray(abs(centred @ time) > _MAX_DRIFT * lengths)
