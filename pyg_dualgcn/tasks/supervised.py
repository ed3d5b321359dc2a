"""The targets that a loss may use, checked once for each pair of ``y`` and mask."""

import torch
from torch import Tensor

from pyg_dualgcn._backend.ops.backend import is_compiled, is_traced, uncompiled
from pyg_dualgcn._backend.ops.cache import TensorCache
from pyg_dualgcn.tasks.base import Task
from pyg_dualgcn.tasks.masks import check_mask
from pyg_dualgcn.tasks.registry import TASKS


def supervised_targets(
    task: Task, y: Tensor, mask: Tensor, shape: torch.Size, required: bool
) -> tuple[Tensor, int | None]:
    """``y`` under ``mask``, and the number of nodes that it labels if that can be known."""
    if not is_traced():
        return _checked(task, y, mask, shape, required)
    targets = _select(task, y, mask, shape[0])
    if is_compiled():
        targets = targets + _check_compiled(targets, task.name, shape[1], required)
    return targets, None


def _select(task: Task, y: Tensor, mask: Tensor, num_nodes: int) -> Tensor:
    return task.under(task.targets(y, num_nodes), check_mask("mask", mask, num_nodes))


def _count(task: Task, targets: Tensor, num_outputs: int, required: bool) -> int:
    task.check_values(targets, num_outputs)
    count = int(task.known(targets).sum())
    if required and count == 0:
        raise ValueError(
            f"'mask' selects no labelled node. Pass a train_mask with at least one node whose "
            f"label is not {task.unknown}"
        )
    return count


@uncompiled
def _checked(
    task: Task, y: Tensor, mask: Tensor, shape: torch.Size, required: bool
) -> tuple[Tensor, int]:
    def build() -> tuple[Tensor, int]:
        targets = _select(task, y, mask, shape[0])
        return targets, _count(task, targets, shape[1], required)

    if not (isinstance(y, Tensor) and isinstance(mask, Tensor)):
        return build()
    cache = TensorCache(training=torch.is_grad_enabled())
    return cache.get(("targets", task, shape, required), [y, mask], build)


@torch.library.custom_op("pyg_dualgcn::check_targets", mutates_args=())
def _check_compiled(targets: Tensor, task: str, num_outputs: int, required: bool) -> Tensor:
    _count(TASKS[task], targets, num_outputs, required)
    return targets.new_zeros(())


_check_compiled.register_fake(lambda targets, *_: targets.new_zeros(()))
