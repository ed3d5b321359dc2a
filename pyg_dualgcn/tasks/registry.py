"""Finding the task, by its name or from the targets."""

from typing import Any

from torch import Tensor

from pyg_dualgcn._backend.arguments import check_choice
from pyg_dualgcn.tasks.base import Task
from pyg_dualgcn.tasks.classification import Classification
from pyg_dualgcn.tasks.multilabel import Multilabel
from pyg_dualgcn.tasks.regression import Regression

CLASSIFICATION, MULTILABEL, REGRESSION = Classification(), Multilabel(), Regression()
TASKS: dict[str, Task] = {task.name: task for task in (CLASSIFICATION, MULTILABEL, REGRESSION)}


def task_named(name: str | Task) -> Task:
    if isinstance(name, Task):
        return name
    check_choice("task", name, TASKS)
    return TASKS[name]


def task_of(metadata: dict[str, Any]) -> Task:
    """A model's. The metadata is also the user's, who may have had another use for the key."""
    name = metadata.get("task")
    return TASKS.get(name, CLASSIFICATION) if isinstance(name, str) else CLASSIFICATION


def infer_task(y: Tensor) -> Task:
    """From the rows of ``y`` that training may see. Where it is not plain, this asks."""
    is_column = y.dim() != 2 or y.size(1) == 1
    if is_column and not y.is_floating_point():
        return CLASSIFICATION
    values = y.double()
    known = values[~values.isnan()]
    if known.frac().any() or not len(known):
        return REGRESSION
    if is_column:
        raise TypeError(
            f"'y' holds whole numbers as {y.dtype}, which may be classes or amounts. Regression "
            f"needs task='regression', and classes task='classification' or y.long()"
        )
    if (known.abs() > 1).any():
        raise ValueError(
            "'y' has several columns of whole numbers other than 0 and 1. Multi-label targets "
            "hold only those; for amounts, pass task='regression'"
        )
    complete = values[(values >= 0).all(1)]
    if len(complete) and (complete.sum(1) == 1).all():
        raise ValueError(
            "Each row of 'y' has a single 1, as one-hot classes do. Convert them with "
            "y.argmax(1), or pass task='multilabel'"
        )
    return MULTILABEL
