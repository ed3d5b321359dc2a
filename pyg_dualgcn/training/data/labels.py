"""From ``data.y`` and the masks to the labels that training may see."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch_geometric.data import Data

from pyg_dualgcn._backend.warn import warn
from pyg_dualgcn.tasks.base import Task, as_columns
from pyg_dualgcn.tasks.goal import Goal
from pyg_dualgcn.tasks.registry import infer_task, task_named
from pyg_dualgcn.training.data.split import Split, draw_split, warn_of_overlaps
from pyg_dualgcn.transforms.paths.target import target_store


class Labels(NamedTuple):
    """All that training may know of the targets. Each is unknown outside its mask."""

    train: Tensor
    val: Tensor | None


def read_task(data: Data, name: str | None, split: Split | None) -> Task:
    if name is None and isinstance(getattr(data, "columns", None), dict):
        name = data.columns.get("task")  # From read_graph.
    if name is not None:
        return task_named(name)
    store = target_store(data)
    y = as_columns(store.y, store.num_nodes, "classes, labels or amounts").detach().cpu()
    return infer_task(y if split is None else y[split.visible])


def settle_split(data: Data, task: Task, y: Tensor, given: Split | None, seed: int) -> Split:
    if given is None:
        return draw_split(task.strata(y), seed)
    warn_of_overlaps(given)
    if "train_mask" in data:
        return given
    return given._replace(train=given.train & task.known(y))


def visible_labels(
    task: Task, y: Tensor, split: Split, num_classes: int | None
) -> tuple[Labels, int]:
    """The labels, and the number of outputs that a model needs for them."""
    train = task.under(y, split.train)
    if not task.known(train).any():
        raise ValueError(
            f"'train_mask' selects no labelled node. It needs at least one node whose label in "
            f"'y' is not {task.unknown}"
        )
    num_outputs = task.count_outputs(task.under(y, split.visible), num_classes)
    if task.is_single_label and task.shares(train, num_outputs).max() == 1:
        warn("All training labels are of one class, so no other can be learnt. Check 'train_mask'")
    val = None if split.val is None else task.under(y, split.val)
    return Labels(train, val if val is not None and task.known(val).any() else None), num_outputs


def warn_of_unseen_classes(
    task: Task, y: Tensor, split: Split, names: list[str] | None = None
) -> None:
    """Of classes that are scored, but that no training node has."""
    if not task.is_single_label:
        return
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


def usable(labels: Labels, goal: Goal) -> Labels:
    """Without validation labels on which every model would score alike."""
    if labels.val is None or goal.can_judge(labels.val[goal.task.known(labels.val)]):
        return labels
    warn(
        f"The validation nodes all have the same target, as when they have no positive example, "
        f"so {goal.metric.name} cannot choose by them. Training goes on as without a 'val_mask'"
    )
    return Labels(labels.train, None)


def merged(labels: Labels, task: Task) -> Labels:
    """All the labels, for training."""
    assert labels.val is not None
    is_training = task.known(labels.train).view(-1, *[1] * (labels.train.dim() - 1))
    return Labels(torch.where(is_training, labels.train, labels.val), None)
