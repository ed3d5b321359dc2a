"""Refusing at once what cannot fit. The estimates are lower bounds, so what fits is let by."""

import contextlib
import functools
from decimal import Decimal

import psutil  # type: ignore[import-untyped]
import torch

_LAYER_BYTES = 10_000  # A layer's Python objects, however narrow it is.


def check_memory(subject: str, size: int, device: torch.device | None = None) -> None:
    if device is not None and device.type == "cuda":
        holder, capacity = "the GPU", torch.cuda.get_device_properties(device).total_memory
    else:
        holder, capacity = "this machine", _host_memory()
    if size > capacity:
        raise ValueError(
            f"{subject} would take at least {Decimal(size) / 10**9:.3g} GB, and {holder} has "
            f"{capacity / 1e9:.3g} GB. Lower these settings"
        )


def count_weights(widths: tuple[int, int, int], num_layers: int, residual: bool) -> int:
    """Of a ``DualGCN`` with these input, hidden and output widths."""
    first, hidden, last = widths
    if residual:
        return (first + 3 * num_layers * hidden + last) * hidden
    if num_layers == 1:
        return first * last
    return (first + (num_layers - 2) * hidden + last) * hidden


def check_model(widths: tuple[int, int, int], num_layers: int, residual: bool) -> None:
    size = 4 * count_weights(widths, num_layers, residual) + _LAYER_BYTES * num_layers
    check_memory(f"A model with hidden_channels={widths[1]} and num_layers={num_layers}", size)


@functools.cache
def _host_memory() -> int:
    total = int(psutil.virtual_memory().total)
    with contextlib.suppress(RuntimeError, OSError, psutil.Error):  # Windows may hide its swap.
        total += psutil.swap_memory().total
    return total
