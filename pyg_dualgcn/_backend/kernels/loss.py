"""Both softmaxes, the loss and its gradient, in two passes."""

from typing import NamedTuple

import numpy as np

from pyg_dualgcn._backend.aliases import Array
from pyg_dualgcn._backend.kernels.jit import helper, parallel

_BLOCK = 256  # Nodes. Sums are kept by block, so the thread count cannot change them.
_PEAK, _TOTAL, _ALONG = range(3)  # The rows of the scratch array.
_FLOOR = -60.0  # Smaller exponents would soon make denormal numbers, which are slow.


class Softmaxes(NamedTuple):
    local: Array  # The logits.
    ppmi: Array
    values: Array  # [2, classes, nodes], which fills the vector units however few the classes.
    scratch: Array


def softmaxes(local: Array, ppmi: Array) -> Softmaxes:
    num_nodes, num_classes = local.shape
    values = np.empty((2, num_classes, num_nodes), np.float32)
    out = Softmaxes(local, ppmi, values, np.empty((2, 3, num_nodes), np.float32))
    _softmax_blocks(-(-num_nodes // _BLOCK), 2, *out)
    return out


def loss_and_gradients(
    both: Softmaxes, target: Array | None, labels: Array, factors: tuple[float, float, float]
) -> tuple[float, Array]:
    """``factors`` weigh each branch's cross-entropy, and the squared distances."""
    grads = np.empty((2, *both.local.shape), np.float32)
    sums = np.empty(-(-len(labels) // _BLOCK))
    goal = both.values[0] if target is None else target
    _loss_blocks(len(sums), 2, *both, goal, labels, target is not None, *factors, grads, sums)
    return float(sums.sum()), grads


@helper
def _exp(x: np.float32) -> np.float32:
    """``exp(x)`` for ``x ≤ 0`` to float32 precision, in a form that vectorises."""
    x = np.float32(_FLOOR) if x < np.float32(_FLOOR) else x
    exponent = np.int32(x * np.float32(1.442695041) - np.float32(0.5))
    r = np.float32(x - exponent * 0.6931471805599453)
    series = np.float32(1 / 120) + r * np.float32(1 / 720)
    series = np.float32(1 / 6) + r * (np.float32(1 / 24) + r * series)
    series = np.float32(1) + r * (np.float32(1) + r * (np.float32(0.5) + r * series))
    return series * np.int32((exponent + 127) << 23).view(np.float32)


@helper
def _nodes_of(block: int, num_nodes: int) -> tuple[np.uint64, np.uint64]:
    stop = (block + 1) * _BLOCK
    return np.uint64(block * _BLOCK), np.uint64(stop if stop < num_nodes else num_nodes)


@parallel
def _softmax_blocks(
    begin: int, end: int, local: Array, ppmi: Array, out: Array, scratch: Array
) -> None:
    num_nodes, num_classes = local.shape
    for task in range(2 * begin, 2 * end):
        branch, (first, last) = task & 1, _nodes_of(task >> 1, num_nodes)
        logits, p = ppmi if branch else local, out[branch]
        peak, total = scratch[branch, _PEAK], scratch[branch, _TOTAL]
        for c in range(num_classes):
            for node in range(first, last):
                logit = p[c, node] = logits[node, c]
                peak[node] = peak[node] if c and peak[node] > logit else logit
        for c in range(num_classes):
            for node in range(first, last):
                p[c, node] = _exp(p[c, node] - peak[node])
                total[node] = p[c, node] + (total[node] if c else np.float32(0))
        for c in range(num_classes):
            for node in range(first, last):
                p[c, node] /= total[node]


@parallel
def _loss_blocks(
    begin: int,
    end: int,
    local: Array,
    ppmi: Array,
    softmax: Array,
    scratch: Array,
    target: Array,
    labels: Array,
    has_target: bool,
    local_factor: float,
    ppmi_factor: float,
    distance_factor: float,
    grads: Array,
    sums: Array,
) -> None:
    num_nodes, num_classes = local.shape
    pull = np.float32(2 * distance_factor)
    for task in range(2 * begin, 2 * end):
        branch, (first, last) = task & 1, _nodes_of(task >> 1, num_nodes)
        logits, factor = (ppmi, ppmi_factor) if branch else (local, local_factor)
        p, goal = softmax[branch], target if has_target else softmax[1 - branch]
        grad, along = grads[branch], scratch[branch, _ALONG]

        distance = np.float32(0)
        for c in range(num_classes):
            for node in range(first, last):
                gap = p[c, node] - goal[c, node]
                distance += gap * gap
                along[node] = gap * p[c, node] + (along[node] if c else np.float32(0))
        for c in range(num_classes):
            for node in range(first, last):
                grad[node, c] = pull * p[c, node] * (p[c, node] - goal[c, node] - along[node])
        # Without a target each branch measures the same distance, to the other.
        loss = distance * (distance_factor if has_target else distance_factor / 2)

        for node in range(first, last):
            label = labels[node]
            if label >= 0 and factor:
                for c in range(num_classes):
                    grad[node, c] += factor * (p[c, node] - (c == label))
                below_peak = scratch[branch, _PEAK, node] - logits[node, label]
                loss += factor * (below_peak + np.log(scratch[branch, _TOTAL, node]))
        sums[task >> 1] = loss + (sums[task >> 1] if branch else 0)
