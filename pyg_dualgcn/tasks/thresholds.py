"""Where to cut a probability into yes and no."""

from collections.abc import Callable

import numpy as np

from pyg_dualgcn.aliases import Array
from pyg_dualgcn.tasks.metrics import Counts, macro_f1, sweep


def positive_f1(counts: Counts) -> Array:
    return macro_f1(Counts(*(each[..., 1:] for each in counts)))


def best_threshold(
    truth: Array, probabilities: Array, score: Callable[[Counts], Array] = positive_f1
) -> float:
    """The cut with the best ``score`` of the classes no and yes; of several, the nearest to 0.5.

    Cuts lie midway between two examples, so that rounding moves none across.
    """
    levels, hits, flagged = sweep(truth, probabilities.astype(float))
    size, positives = len(truth), hits[-1]
    hits, flagged = np.append(0, hits), np.append(0, flagged)
    counts = Counts(
        np.column_stack([size - positives - (flagged - hits), hits]),
        np.column_stack([size - flagged, flagged]),
        np.tile([size - positives, positives], (len(hits), 1)),
    )
    cuts = (np.append(1, levels) + np.append(levels, 0)) / 2
    scores = np.nan_to_num(score(counts))
    best = cuts[scores == scores.max()]
    return float(best[np.abs(best - 0.5).argmin()])


def threshold_for_share(probabilities: Array, share: float) -> float:
    """The cut that flags this share of the nodes."""
    cut = float(np.quantile(probabilities.astype(float), 1 - share))
    return cut if share else (1 + cut) / 2
