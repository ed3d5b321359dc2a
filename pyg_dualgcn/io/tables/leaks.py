"""Noticing a column that alone nearly gives the label."""

from typing import Any

import numpy as np
import pandas as pd

from pyg_dualgcn._backend.aliases import Array
from pyg_dualgcn._backend.messages import doubt
from pyg_dualgcn.io.tables.encoders.base import Encoder
from pyg_dualgcn.io.tables.labels import Targets
from pyg_dualgcn.io.tables.options import Options
from pyg_dualgcn.io.tables.table import Cells, as_numpy, equals

_FEWEST, _MOST = 20, 5000  # Labelled rows that are looked at.
_MOST_TARGETS = 20


class LeakCheck:
    """Where the rows have times, cells may have been filled in since, so less is let through."""

    def __init__(self, targets: Targets, rows: Array, options: Options, is_timed: bool) -> None:
        """``rows`` are those to draw from, in an order that does not depend on the file's."""
        rows = rows[targets.is_known[rows]]
        self.rows, self.options = rows[:: len(rows) // _MOST + 1], options
        self.y = targets.y.reshape(len(targets.y), -1)[self.rows, :_MOST_TARGETS]
        self.is_amount = targets.task == "regression"
        # Of a constant guess's errors, and the least rank correlation.
        self.errors_left, self.correlation = (0.15, 0.99) if is_timed else (0.075, 0.999)

    def column(
        self,
        name: str,
        cells: Cells,
        encoder: Encoder,
        block: Any,
        reached: Array,
        is_open: bool = False,
    ) -> None:
        """``reached`` has the column's row for each of ``rows``, or -1. If it ``is_open`` to later
        changes, a threshold on its numbers counts too, as it does on a running number."""
        _, once = np.unique(reached, return_index=True)  # A shared row is one piece of evidence.
        once = once[reached[once] >= 0]
        texts, y = cells.take(reached[once]), self.y[once]
        codes, is_filled = as_numpy(texts.dictionary_encode().indices), ~equals(texts, "")
        readings = [is_filled]
        if encoder.kind in ("number", "category") and len(once):
            readings += [codes, codes == np.bincount(codes).argmax()]
        is_leak = any(self._decides(each, y) for each in readings)
        is_leak |= len(readings) > 1 and self._decides(codes[is_filled], y[is_filled])
        if encoder.kind == "number" and len(once) >= _FEWEST:
            values = block[reached[once], 0]
            if self.is_amount:
                is_leak = any(self._follows(values[is_filled], each) for each in y[is_filled].T)
            elif is_open or _counts_rows(block[:, 0]):
                edges = np.sort(values)[:: max(10, len(values) // 200)]
                is_leak |= self._decides(np.searchsorted(edges, values), y, are_few=True)
        if is_leak:
            self._stop(name)

    def codes(self, name: str, codes: Array) -> bool:
        """The same for a code of each of ``rows``, such as whether it has a row in some table."""
        return self._decides(codes, self.y) and self._stop(name)

    def _stop(self, name: str) -> bool:
        if self.options.is_known_in_advance(name):
            return False
        remedies = {
            "If that is known only with the label": {"ignore_columns": [name]},
            "If it is known before": {"known_in_advance": [name]},
        }
        doubt(
            f"The label can nearly be read off {name!r}, which would flatter the scores.", remedies
        )
        return True

    def _decides(self, codes: Array, labels: Array, are_few: bool = False) -> bool:
        """Values that occur only a few times would decide any label."""
        if self.is_amount or len(codes) < _FEWEST:
            return False
        codes, values = pd.factorize(codes)
        if len(values) < 2 or not (
            are_few or len(values) <= min(len(codes) / 5, 2 * len(codes) ** 0.5)
        ):
            return False
        for y in labels.T:
            classes, names = pd.factorize(y, use_na_sentinel=False)
            counts = np.bincount(codes * len(names) + classes, minlength=len(values) * len(names))
            counts = counts.reshape(len(values), -1)
            guessed, decided = len(y) - counts.sum(0).max(), len(y) - counts.max(1).sum()
            if guessed >= 5 and decided <= self.errors_left * guessed:
                return True
        return False

    def _follows(self, values: Array, y: Array) -> bool:
        """Whether they rise or fall together, as an amount does in another unit."""
        ranks = pd.DataFrame({"values": values, "y": y}).dropna().rank()
        return len(ranks) >= _FEWEST and bool(abs(ranks.corr().iloc[0, 1]) > self.correlation)


def _counts_rows(values: Array) -> bool:
    is_whole = bool((values % 1 == 0).all()) and np.ptp(values) < 2 * len(values)
    return bool(is_whole and len(np.unique(values)) == len(values))
