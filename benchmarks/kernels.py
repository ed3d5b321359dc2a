"""What each speed trick is worth: ``python -m benchmarks.kernels``.

A step takes turns with itself, with one trick switched off.
"""

import contextlib
import functools
from collections.abc import Callable
from unittest.mock import patch

from benchmarks import graphs, results
from benchmarks.measure import interleaved
from benchmarks.peers import our_residual, ours
from benchmarks.step import planetoid_graphs
from pyg_dualgcn import portable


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


if __name__ == "__main__":
    switches()
