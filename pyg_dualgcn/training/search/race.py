"""When a candidate is dropped: it is behind, and will not catch up."""

import math

from pyg_dualgcn.tasks.metrics import Metric
from pyg_dualgcn.training.network.loop import History

FIRST_ROUND = 25  # Epochs that every candidate gets.
OUTRUN = "dropped early: it would not have caught up"


def race(
    metric: Metric, epochs: int, first_mark: float, to_beat: float, history: History
) -> str | None:
    """A score grows roughly with the logarithm of the epochs, and then more slowly. So every
    doubling that is left is taken to gain as much as the last one did. The first round must also
    reach ``first_mark``."""
    done = len(history)
    if done < FIRST_ROUND:
        return None
    merits = [metric.merit(record["val_score"]) for record in history]
    best = max(merits)
    hoped = best + (best - max(merits[: done // 2])) * math.log2(epochs / done)
    return OUTRUN if hoped <= to_beat or max(merits[:FIRST_ROUND]) < first_mark else None
