"""The targets that a loss may use, checked once for each pair of ``y`` and mask."""

import torch
from torch import Tensor

from pyg_dualgcn._backend.ops.backend import is_compiled, is_traced, uncompiled
from pyg_dualgcn._backend.ops.cache import TensorCache
from pyg_dualgcn.tasks.base import Task
from pyg_dualgcn.tasks.registry import TASKS
from pyg_dualgcn.tasks.splits import check_mask


def supervised_targets(
    task: Task, y: Tensor, mask: Tensor, shape: torch.Size
) -> tuple[Tensor, int | None]:
    """``y`` under ``mask``, and the number of nodes that it labels if that can be known."""
    if not is_traced():
        return _checked(task, y, mask, shape)
    targets = _select(task, y, mask, shape[0])
    if is_compiled():
        targets = targets + _check_compiled(targets, task.name, shape[1])
    return targets, None


def _select(task: Task, y: Tensor, mask: Tensor, num_nodes: int) -> Tensor:
    return task.under(task.targets(y, num_nodes), check_mask("mask", mask, num_nodes))


def _count(task: Task, targets: Tensor, num_outputs: int) -> int:
    if task.is_single_label and len(targets) and (largest := int(targets.max())) >= num_outputs:
        raise ValueError(
            f"'y' has label {largest} at node {int(targets.argmax())}, but the model has "
            f"{num_outputs} outputs. Build it with out_channels={largest + 1} or more. DualGCN "
            f"takes out_channels before num_layers, where PyG's GCN has the reverse, so name both"
        )
    task.check_values(targets, num_outputs)
    return int(task.known(targets).sum())


@uncompiled
def _checked(task: Task, y: Tensor, mask: Tensor, shape: torch.Size) -> tuple[Tensor, int]:
    def build() -> tuple[Tensor, int]:
        targets = _select(task, y, mask, shape[0])
        return targets, _count(task, targets, shape[1])

    if not (isinstance(y, Tensor) and isinstance(mask, Tensor)):
        return build()
    cache = TensorCache(training=torch.is_grad_enabled())
    return cache.get(("targets", task, shape), [y, mask], build)


@torch.library.custom_op("pyg_dualgcn::check_targets", mutates_args=())
def _check_compiled(targets: Tensor, task: str, num_outputs: int) -> Tensor:
    _count(TASKS[task], targets, num_outputs)
    return targets.new_zeros(())


_check_compiled.register_fake(lambda targets, *_: targets.new_zeros(()))
