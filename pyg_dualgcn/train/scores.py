"""Scores and confidences on held-out labels."""

import torch
import torch.nn.functional as F
from torch import Tensor


def confusion(predicted: Tensor, labels: Tensor, num_classes: int) -> Tensor:
    """Counts by true class (rows) and predicted class (columns)."""
    pairs = labels * num_classes + predicted
    return pairs.bincount(minlength=num_classes**2).view(num_classes, num_classes)


def accuracy_and_macro_f1(counts: Tensor) -> tuple[float, float]:
    """F1 is averaged over the classes that occur or are predicted."""
    right, involved = counts.diag().double(), counts.sum(0) + counts.sum(1)
    return float(right.sum() / counts.sum()), float((2 * right / involved)[involved > 0].mean())


def calibrate(probabilities: Tensor, temperature: float) -> Tensor:
    return (probabilities.clamp(min=1e-38).log() / temperature).softmax(1)


def fit_temperature(probabilities: Tensor, labels: Tensor) -> float:
    """The temperature under which the labels are likeliest (Guo et al., ICML 2017).

    The labels are smoothed by about one example, so a perfect score does not mean certainty.
    """
    logits, smoothing = probabilities.clamp(min=1e-38).log(), 1 / (len(labels) + 2)
    candidates = torch.logspace(-2, 2, 161).tolist()
    return float(
        min(
            candidates,
            key=lambda t: float(F.cross_entropy(logits / t, labels, label_smoothing=smoothing)),
        )
    )
