"""Making probabilities mean what they say."""

import bisect
import functools

import torch
import torch.nn.functional as F
from torch import Tensor

_TEMPERATURES = torch.logspace(-2, 2, 161).tolist()


def without_class_weight(logits: Tensor, class_weight: list[float] | None) -> Tensor:
    """Training with weights adds their logarithms to the best logits."""
    return logits if class_weight is None else logits - logits.new_tensor(class_weight).log()


def fit_temperature(logits: Tensor, y: Tensor, class_weight: Tensor | None = None) -> float:
    """The temperature under which the labels are likeliest (Guo et al., ICML 2017).

    ``y`` has a class for each node, or a row of 0, 1 and NaN. The labels are smoothed by about
    one example, so that a perfect score does not mean certainty.
    """
    smoothing = 1 / (len(y) + 2)

    @functools.cache
    def loss(step: int) -> float:
        scaled = logits / _TEMPERATURES[step]
        if y.dim() == 1:
            return float(F.cross_entropy(scaled, y, class_weight, label_smoothing=smoothing))
        soft = y * (1 - smoothing) + smoothing / 2
        losses = F.binary_cross_entropy_with_logits(
            scaled, soft, reduction="none", pos_weight=class_weight
        )
        return float(losses.nanmean())

    # The loss is convex in the inverse temperature, so it falls and then rises.
    steps = range(len(_TEMPERATURES) - 1)
    lowest = bisect.bisect_left(steps, True, key=lambda step: loss(step + 1) >= loss(step))
    return float(_TEMPERATURES[lowest])
