"""Making probabilities mean what they say: a temperature (Guo et al., ICML 2017), and a bias for
each output, which alone can move a base rate."""

import bisect
import math
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from pyg_dualgcn.tasks.base import Task

_TEMPERATURES = torch.logspace(-2, 2, 161).tolist()
_NEWTON_STEPS, _MAX_ENTRIES = 50, 2**19
_FEWEST, _FEWEST_OF_TWO = 20, 3  # Labels: in all, and of the rarer of two classes.


class Calibration(NamedTuple):
    temperature: float = 1.0
    bias: list[float] | None = None

    def apply(self, logits: Tensor) -> Tensor:
        logits = logits / self.temperature
        return logits if self.bias is None else logits + logits.new_tensor(self.bias)


def without_class_weight(logits: Tensor, class_weight: list[float] | None) -> Tensor:
    """Training with weights adds their logarithms to the best logits."""
    return logits if class_weight is None else logits - logits.new_tensor(class_weight).log()


def can_calibrate(task: Task, y: Tensor, num_outputs: int) -> bool:
    rarest = round(float(task.shares(y, num_outputs).min()) * len(y))
    return len(y) >= _FEWEST and (num_outputs > 2 or rarest >= _FEWEST_OF_TWO)


def fit_temperature(task: Task, logits: Tensor, y: Tensor, weights: Tensor | None = None) -> float:
    """The temperature under which the labels are likeliest, with these class weights."""
    if not task.has_probabilities:
        return 1.0
    targets, emphasis = _smoothed(task, y, logits.size(1)), torch.ones(())
    if weights is not None:
        if task.is_single_label:
            emphasis = (targets * weights).sum(1, keepdim=True)
        else:
            emphasis = 1 + targets * (weights - 1)
        targets = targets * weights / emphasis
    return _solve(task, logits, None, lambda p: emphasis * (p - targets) * logits).temperature


def fit_calibration(task: Task, logits: Tensor, y: Tensor) -> Calibration:
    """That under which the labels are likeliest.

    Biases can change the likeliest of many classes, so there they must earn their place, by the
    Bayesian information criterion.
    """
    count, width = logits.shape
    plain = Calibration(fit_temperature(task, logits, y))
    if not can_calibrate(task, y, width):
        return plain
    targets = _smoothed(task, y, width)
    biased = _solve(task, logits, targets, lambda p: (p - targets) * logits)
    gain = count * float(task.loss(plain.apply(logits), y) - task.loss(biased.apply(logits), y))
    is_needless = task.is_single_label and width > 2 and gain < (width - 1) * math.log(count) / 2
    return plain if is_needless else biased


def matching_calibration(
    task: Task, logits: Tensor, probabilities: Tensor, bias: bool
) -> Calibration:
    """For a model that has trained on every label: that which gives it, on the same nodes, the
    base rates and the sureness of a calibrated model that was trained alike."""
    step = logits.numel() // _MAX_ENTRIES + 1
    logits, probabilities = logits[::step], probabilities[::step]
    means = probabilities if bias else None
    wanted = _entropy(task, probabilities)
    return _solve(task, logits, means, lambda p: wanted - _entropy(task, p))


def _entropy(task: Task, p: Tensor) -> Tensor:
    terms: Tensor = torch.special.entr(p)
    return terms if task.is_single_label else terms + torch.special.entr(1 - p)


def _smoothed(task: Task, y: Tensor, width: int) -> Tensor:
    """By about one example, so that a perfect score does not mean certainty."""
    smoothing, uniform = 1 / (len(y) + 2), task.activate(torch.zeros(1, width))
    return task.encode(y, width) * (1 - smoothing) + smoothing * uniform


def _solve(
    task: Task, logits: Tensor, targets: Tensor | None, excess: Callable[[Tensor], Tensor]
) -> Calibration:
    """The lowest temperature at which the sum of ``excess(probabilities)`` is not above 0. At each
    temperature, the biases give the probabilities the means of any ``targets``."""

    def at(temperature: float) -> Calibration:
        bias = None if targets is None else _biases(task, logits / temperature, targets).tolist()
        return Calibration(temperature, bias)

    def is_soft_enough(temperature: float) -> bool:
        return bool(excess(task.activate(at(temperature).apply(logits))).nansum() <= 0)

    return at(_TEMPERATURES[bisect.bisect_left(_TEMPERATURES[:-1], True, key=is_soft_enough)])


def _biases(task: Task, logits: Tensor, targets: Tensor) -> Tensor:
    """By Newton's method. Saturated outputs would make it leap, so each step has a limit, which
    halves whenever the step turns back."""
    is_known, wanted = ~targets.isnan(), targets.nansum(0)
    bias = task.link(targets.nanmean(0).nan_to_num(0.5)) - logits.mean(0)
    limit, step = logits.std(0, correction=0) + 1, torch.zeros_like(bias)
    # In a softmax, all biases move at once and only their differences count.
    damping = 1 - 1 / logits.size(1) if task.is_single_label else 1.0
    for _ in range(_NEWTON_STEPS):
        p = task.activate(logits + bias) * is_known
        newton = damping * (wanted - p.sum(0)) / (p * (1 - p)).sum(0).clamp(min=1e-9)
        limit = limit.where(newton * step >= 0, limit / 2)
        step = newton.clamp(-limit, limit)
        bias = bias + step
        if step.abs().max() < 1e-3:
            break
    return bias
