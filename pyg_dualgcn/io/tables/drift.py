"""Noticing, at prediction, tables that are far from those of training."""

from typing import Any

import numpy as np

from pyg_dualgcn._backend.messages import doubt
from pyg_dualgcn.io.tables.encoders.base import Column, Encoder
from pyg_dualgcn.io.tables.numbers import is_missing
from pyg_dualgcn.io.tables.options import Options

_FEWEST = 20  # Fewer rows than this may differ by chance.
_QUANTILES = np.array([0.02, 0.4, 0.6, 0.98])
_FAR = 1.5  # Times the usual range, as pounds are from kilograms.


def profile(column: Column, encoder: Encoder, block: Any) -> list[float]:
    """The share of cells that the model can read and, of numbers, quantiles of their size."""
    is_read = ~is_missing(column.table.values[column.position]).to_numpy(zero_copy_only=False)
    if encoder.kind in ("category", "tags"):
        is_read = np.asarray(block.sum(1)).ravel() > 0
    sizes = np.empty(0)
    if encoder.kind == "number":
        values = block[is_read, 0] + sum(vars(encoder)["offsets"], np.float64())
        sizes = np.sort(abs(values[abs(values) > 0]))
    at = (len(sizes) * _QUANTILES).astype(int) if len(sizes) >= _FEWEST else []
    return [float(f"{each:.4g}") for each in (is_read.mean(), *sizes[at])]


def check_column(name: str, column: Column, encoder: Encoder, block: Any, options: Options) -> None:
    if encoder.usual and len(column.table) >= _FEWEST:
        (had, *usual), (has, *sizes) = encoder.usual, profile(column, encoder, block)
        check_filled(f"cells of {name} hold a known value", had, has, len(column.table), options)
        if usual and sizes and (sizes[2] < usual[0] / _FAR or sizes[1] > usual[3] * _FAR):
            drifted(
                f"The numbers in {name} are about {sizes[1]:g} in size, and were {usual[0]:g} to "
                f"{usual[3]:g} in training. They may be in another unit.",
                options,
            )


def check_filled(what: str, had: float, has: float, count: int, options: Options) -> None:
    if has < had / 2 and had - has > max(0.2, _FEWEST / 2 / max(count, 1)):
        drifted(f"{has:.0%} of the {what}, against {had:.0%} in training.", options)


def drifted(problem: str, options: Options) -> None:
    if not options.allow_drift and "is_graph" not in (options.like or {}):
        doubt(problem, {"Correct the table or, to predict all the same": {"allow_drift": True}})
