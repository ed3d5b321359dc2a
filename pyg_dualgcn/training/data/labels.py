"""From ``data.y`` and the masks to the labels that training may see."""

from dataclasses import replace
from typing import Any, NamedTuple

import torch
from torch import Tensor

from pyg_dualgcn._backend.warn import warn
from pyg_dualgcn.tasks.base import Task, as_columns
from pyg_dualgcn.tasks.goal import Goal, MetricArgument
from pyg_dualgcn.tasks.registry import infer_task, task_named
from pyg_dualgcn.training.data.split import Split


class Labels(NamedTuple):
    """All that training may know of the targets. Each is unknown outside its mask."""

    train: Tensor
    val: Tensor | None


def read_task(store: Any, name: str | None, split: Split | None) -> Task:
    """Of what holds ``y``. Without a name, it is inferred."""
    if name is None and isinstance(getattr(store, "columns", None), dict):
        name = store.columns.get("task")  # From read_graph.
    if name is not None:
        return task_named(name)
    y = as_columns(getattr(store, "y", None), store.num_nodes, "classes, labels or amounts")
    return infer_task(y.detach().cpu()[slice(None) if split is None else split.visible])


def read_goal(
    task: Task,
    y: Tensor,
    split: Split,
    names: list[str] | None,
    num_classes: int | None,
    metric: MetricArgument | None,
    class_weight: object,
    ranking: bool,
) -> tuple[Goal, Labels]:
    train = task.under(y, split.train)
    if not task.known(train).any():
        raise ValueError(
            f"'train_mask' selects no labelled node. It needs at least one node whose label in "
            f"'y' is not {task.unknown}"
        )
    num_outputs = task.count_outputs(task.under(y, split.visible), num_classes)
    if task.is_single_label:
        _warn_of_unseen_classes(y, split, names)
    else:  # A test node may be of a new class, but not infinite.
        task.check_values(y, num_outputs)
    goal = Goal.of(task, train, num_outputs, metric, class_weight, ranking)
    if goal.units is not None:  # Amounts that are never negative are not predicted so.
        goal = replace(goal, lowest=torch.where((y[split.visible] < 0).any(0), -torch.inf, 0.0))
    val = None if split.val is None else task.under(y, split.val)
    if val is None or not task.known(val).any():
        return goal, Labels(train, None)
    if goal.can_judge(val[task.known(val)]):
        return goal, Labels(train, val)
    warn(
        f"The validation nodes all have the same target, as when they have no positive example, "
        f"so {goal.metric.name} cannot choose by them. Training goes on as without a 'val_mask'"
    )
    return goal, Labels(train, None)


def _warn_of_unseen_classes(y: Tensor, split: Split, names: list[str] | None) -> None:
    """Of classes that are scored, but that no training node has."""
    if len(y[split.train & (y >= 0)].unique()) == 1:
        warn("All training labels are of one class, so no other can be learnt. Check 'train_mask'")
    scored = y[~split.train & (split.visible if split.test is None else split.visible | split.test)]
    unseen = scored[(scored >= 0) & ~torch.isin(scored, y[split.train])]
    if len(unseen):
        warn(
            f"The classes {listed(unseen.unique().tolist(), names)} occur among the validation or "
            f"test nodes, but no training node has them, so {len(unseen):,} of those cannot be "
            f"predicted right"
        )


def listed(classes: list[int], names: object) -> str:
    has_names = isinstance(names, list) and len(names) > max(classes)
    shown = [names[each] if isinstance(names, list) and has_names else each for each in classes[:5]]
    return ", ".join(map(repr, shown)) + (f" and {len(classes) - 5} more" if classes[5:] else "")


def merged(labels: Labels, task: Task) -> Labels:
    """All the labels, for training."""
    assert labels.val is not None
    is_training = task.known(labels.train).view(-1, *[1] * (labels.train.dim() - 1))
    return Labels(torch.where(is_training, labels.train, labels.val), None)
