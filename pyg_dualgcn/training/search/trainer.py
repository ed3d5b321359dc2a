"""Training one candidate after another, within the limits that the user set."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from torch import Tensor

from pyg_dualgcn._backend.distributed import on_any_rank
from pyg_dualgcn.training.candidates.base import Candidate, Run
from pyg_dualgcn.training.data.problem import Problem
from pyg_dualgcn.training.network.loop import LATE, Controls
from pyg_dualgcn.training.search.race import FIRST_ROUND


@dataclass
class Trainer:
    controls: Controls
    callback: Callable[[dict[str, Any]], object] | None = None
    deadline: float = math.inf  # By `time.perf_counter`.
    is_stopped: bool = False  # By the callback.
    count: int = 0

    def __call__(self, problem: Problem, candidate: Candidate, **controls: Any) -> Run:
        controls["is_late"] = partial(self.is_late, problem)
        controls["fewest_epochs"] = 0 if self.count else FIRST_ROUND  # There must be a model.
        if self.callback is not None:
            controls["callback"] = partial(self._should_stop, problem, self.callback)
        run = candidate.fit(problem, self.controls._replace(**controls))
        self.count += 1
        if candidate.recipe is None and self.is_late(problem):  # It has no epochs to tell by.
            run.stopped = LATE
        return run

    def is_late(self, problem: Problem) -> bool:
        if self.deadline == math.inf:
            return False
        return on_any_rank(problem.ranks, time.perf_counter() >= self.deadline, problem.device)

    def _should_stop(
        self, problem: Problem, callback: Callable[[dict[str, Any]], object], record: dict[str, Any]
    ) -> bool:
        answer = callback(record | {"candidate": self.count})
        # Not every true value: a callback that only logs may pass on what its logger returns.
        is_yes = isinstance(answer, bool | np.bool_ | Tensor) and bool(answer)
        # It ends the search once. A run that comes after that is the one to be kept.
        if self.is_stopped or not on_any_rank(problem.ranks, is_yes, problem.device):
            return False
        self.is_stopped = True
        return True
