"""Summaries on one scale, so that a single penalty suits them all."""

import numpy as np
import torch
from torch import Tensor

from pyg_dualgcn._backend.aliases import Array
from pyg_dualgcn.transforms.features.scaling import allow_new_buffers
from pyg_dualgcn.transforms.paths.columns import COMPONENT, NUMBER, SHARE, Columns

# Beside a vector of length 1: a number's standard deviation, and the size of a whole share.
_NUMBER_SIZE, _SHARE_SIZE = 0.125, 0.3
_MAX_NUMBERS_LENGTH = 1.4
_MAX_DRIFT = 0.9  # A column so correlated with time, such as a date, has other values tomorrow.


class PathScaling(torch.nn.Module):
    """Drops a path's idle columns, tames and standardises its numbers, and gives its vector
    length 1. Shares are not standardised, so a rare category counts for little. Missing is 0."""

    kept: Tensor  # Numbers, then shares, then components.
    counts: Tensor  # Of each kind.
    moments: Tensor  # A number becomes (asinh((x - median) / unit) - mean) * gain.

    def __init__(self) -> None:
        super().__init__()
        for name in ("kept", "counts", "moments"):
            self.register_buffer(name, None)
        allow_new_buffers(self)

    @classmethod
    def fitted(cls, sample: Columns, time: Array | None, seen: set[int]) -> "PathScaling":
        """``seen`` holds the hashes of earlier columns, and gains those of these."""
        groups: dict[int, list[int]] = {NUMBER: [], SHARE: [], COMPONENT: []}
        for position, column in enumerate(np.ascontiguousarray(np.nan_to_num(sample.values).T)):
            key = hash(column.tobytes())
            if key not in seen and np.any(column != column[:1]) and not _drifts(column, time):
                groups[sample.kinds[position]].append(position)
                seen.add(key)
        scaling = cls()
        scaling.kept = torch.tensor([each for group in groups.values() for each in group]).long()
        scaling.counts = torch.tensor([len(group) for group in groups.values()])
        scaling.moments = torch.empty(4, 0)
        if groups[NUMBER]:
            numbers = torch.from_numpy(sample.values.T[groups[NUMBER]])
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

    def forward(self, values: Array) -> Array:
        x, (numbers, shares, _) = values.take(self.kept.numpy(), 1), self.counts.tolist()
        median, unit, mean, gain = self.moments.numpy()
        z = ((x[:, :numbers] - median) / unit).clip(-1e15, 1e15)
        tamed = np.copysign(np.log(np.abs(z) + np.sqrt(z * z + 1)), z)  # np.arcsinh is far slower.
        x[:, :numbers] = (tamed - mean) * gain
        x[:, numbers : numbers + shares] *= _SHARE_SIZE
        torch.from_numpy(x).nan_to_num_(0, 0, 0)
        vectors = x[:, numbers + shares :]
        vectors /= np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)
        return x


def _drifts(column: Array, time: Array | None) -> bool:
    if time is None:
        return False
    with np.errstate(all="ignore"):  # Where either is constant there is no correlation.
        time, column = time - time.mean(), column - column.mean(dtype=np.float64)
        return bool(abs(column @ time) > _MAX_DRIFT * np.linalg.norm(column) * np.linalg.norm(time))
