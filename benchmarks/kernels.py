"""What each speed trick is worth: ``python -m benchmarks.kernels``.

A step takes turns with itself, with one trick switched off.
"""

import contextlib
import functools
from collections.abc import Callable
from unittest.mock import patch

import numpy as np
import torch

from benchmarks import graphs, results
from benchmarks.measure import interleaved
from benchmarks.peers import our_residual, ours
from benchmarks.step import planetoid_graphs
from pyg_dualgcn import portable
from pyg_dualgcn._backend.kernels import block
from pyg_dualgcn._backend.kernels.buffers import reused_buffers


def without(name: str) -> Callable:
    return functools.partial(patch, f"pyg_dualgcn.{name}", lambda *arguments: None)


PLAIN = {
    "One autograd node for all layers": without("nn.dualgcn.fused_stack"),
    "Loss": without("nn.losses.has_kernels"),
    "All kernels": portable,
}
RESIDUAL = {
    "One autograd node for all blocks": without("nn.residual.fused_blocks"),
    "That, with the norm and the narrow products": without("_backend.ops.dense.suits"),
    "All kernels": portable,
}


def slowdown(make_step: Callable, switch: Callable) -> float:
    """Each side has a model of its own, and ten steps a turn hide the cost of the switch."""

    def turn(step: Callable, context: Callable) -> None:
        with context():
            for _ in range(10):
                step()

    sides = {"on": contextlib.nullcontext, "off": switch}
    turns = {name: functools.partial(turn, make_step(), each) for name, each in sides.items()}
    times = interleaved(turns, rounds=7, seconds=0.05)
    return times["off"] / times["on"]


def switches() -> None:
    plain = {name: functools.partial(ours, data) for name, data in planetoid_graphs()}
    residual = {
        name: functools.partial(our_residual, graphs.standard_split(name, 0), 3)
        for name in ("Minesweeper", "Tolokers")
    }
    for suite, tricks, steps in (("plain", PLAIN, plain), ("residual", RESIDUAL, residual)):
        rows = [
            {"Switched off": trick}
            | {name: f"{slowdown(step, switch):.2f}×" for name, step in steps.items()}
            for trick, switch in tricks.items()
        ]
        results.write(f"kernels-{suite}", rows)


def arithmetic(nodes: int = 10_000, width: int = 32) -> None:
    """A large square product stands for the most that the processor can do."""
    h, z, near = np.random.default_rng(0).standard_normal((3, nodes, width), np.float32)
    weights = np.tile(np.eye(width, dtype=np.float32) / 2, (3, 1, 1))
    biases, square = np.zeros((2, width), np.float32), torch.randn(1024, 1024)
    product = 2 * nodes * width**2
    sums, narrow = block.gradient_sums(width), torch.from_numpy(h)
    norm = np.ones(width, np.float32), np.ones((nodes, 2), np.float32)

    def backward() -> None:
        inner = block.backward_to_units(h, z, near, weights, sums)
        block.backward_to_input(h, inner, near, h, z, norm, weights, sums)

    work = {
        "torch, 1024 × 1024 × 1024": (2 * 1024**3, lambda: square @ square),
        f"torch, {nodes:,} × {width} × {width}": (product, lambda: narrow @ narrow[:width]),
        "A block, forward": (
            3 * product,
            lambda: block.forward(h, z, near, weights, biases, 0.2, 1),
        ),
        "A block, backward": (6 * product, backward),
    }
    with reused_buffers():
        times = interleaved({name: run for name, (_, run) in work.items()})
    rates = {name: operations / times[name] / 1e9 for name, (operations, _) in work.items()}
    results.write("arithmetic", [{"Work": k, "GFLOP/s": f"{v:.0f}"} for k, v in rates.items()])


if __name__ == "__main__":
    switches()
    arithmetic()
