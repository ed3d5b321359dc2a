"""Training one candidate after another, within the limits that the user set."""

import time
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from torch import Tensor

from pyg_dualgcn._kernels.buffers import reused_buffers
from pyg_dualgcn.candidates.problem import Problem
from pyg_dualgcn.distributed import on_any_rank
from pyg_dualgcn.inputs.scaling import WIDE
from pyg_dualgcn.select.runs import Candidate, Rival, Run
from pyg_dualgcn.train.checkpoint import Checkpoints
from pyg_dualgcn.train.loop import Controls, train


@dataclass
class Trainer:
    patience: int | None
    callback: Callable[[dict[str, Any]], object] | None
    time_budget: float | None
    checkpoints: Checkpoints | None
    progress: bool | None
    cuda_graph: bool
    is_stopped: bool = False  # By the callback.
    is_late: bool = False
    count: int = 0
    start: float = field(default_factory=time.perf_counter)

    @property
    def is_spent(self) -> bool:
        return self.is_stopped or self.is_late

    def __call__(self, problem: Problem, candidate: Candidate, rival: Rival | None = None) -> Run:
        def should_stop(record: dict[str, Any]) -> bool:
            answer = None
            if self.callback is not None:
                answer = self.callback(record | {"candidate": self.count})
            # Not every true value: a callback that only logs may pass on what its logger returns.
            is_yes = isinstance(answer, bool | np.bool_ | Tensor) and bool(answer)
            # It ends the search once. A run that comes after that is the one to be kept.
            if self.is_stopped or not on_any_rank(problem.ranks, is_yes, problem.device):
                return False
            self.is_stopped = True
            return True

        patience = self.patience
        if patience is None and candidate.recipe.residual:
            patience = 60 if problem.x.size(1) < WIDE else 30
        if self.checkpoints is not None and self.checkpoints.is_version_1:
            rival = None  # That release trained every candidate to its end.
        saver = None if self.checkpoints is None else self.checkpoints.of(problem, candidate)
        controls = Controls(patience, rival, should_stop, saver, self.progress, self.cuda_graph)
        with reused_buffers() if problem.batch_size is None else nullcontext():
            run = train(problem, candidate, controls)
        self.count += 1
        if self.time_budget is not None:
            is_late = time.perf_counter() - self.start >= self.time_budget
            self.is_late = on_any_rank(problem.ranks, is_late, problem.device)
        return run
