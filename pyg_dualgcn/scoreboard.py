"""The tables that ``pyg-dualgcn train`` prints."""

import statistics
from collections.abc import Iterator

from torch_geometric.data import Data

from pyg_dualgcn.problem.goal import Goal
from pyg_dualgcn.tasks.choice import task_named
from pyg_dualgcn.train.result import FitResult

_TITLES = {
    "accuracy": "accuracy",
    "balanced_accuracy": "balanced acc.",
    "macro_f1": "macro-F1",
    "micro_f1": "micro-F1",
    "roc_auc": "ROC AUC",
    "average_precision": "avg. precision",
    "r2": "R²",
    "rmse": "RMSE",
}
_SHOWN = {
    "classification": ["accuracy", "macro_f1", "roc_auc", "average_precision"],
    "multilabel": ["micro_f1", "macro_f1", "roc_auc", "average_precision"],
    "regression": ["r2", "rmse"],
}


def constant_baseline(data: Data, result: FitResult) -> tuple[str, dict[str, float]]:
    """The name and test scores of giving every node the mean of the training targets."""
    assert result.test_mask is not None
    task = task_named(result.task)
    y, width = task.targets(data.y, data.num_nodes), len(data.class_names)
    train, test = task.under(y, result.train_mask), y[result.test_mask & task.known(y)]
    goal = Goal.of(task, train, width, result.metric, None, ranking=False)
    scores = goal.scores(task.shares(train, width).expand(len(test), -1), test, None)
    return "Majority class" if task.has_probabilities else "Mean", scores


def score_lines(result: FitResult, rows: dict[str, list[dict[str, float]]]) -> Iterator[str]:
    """``rows`` has each model's test scores, for each run."""
    assert result.test_mask is not None
    runs = next(iter(rows.values()))
    wanted = dict.fromkeys([*_SHOWN[result.task], result.metric])
    metrics = [name for name in wanted if all(name in run for row in rows.values() for run in row)]
    unit, number = "Percent", "{:.1f}".format
    scale = 100
    if result.task == "regression":
        unit, number, scale = "Scores", "{:.3g}".format, 1

    def spread(values: list[float]) -> str:
        mean = number(scale * statistics.mean(values))
        return f"{mean} ± {number(scale * statistics.stdev(values))}" if len(values) > 1 else mean

    over = f", mean ± standard deviation of {len(runs)} runs" if len(runs) > 1 else ""
    yield f"{unit}, on {int(result.test_mask.sum()):,} held-out nodes{over}:"
    width = 13 if len(metrics) <= 2 and scale == 100 else 20
    yield " " * 16 + "".join(f"{_TITLES[name]:>{width}}" for name in metrics)
    for model, scores in rows.items():
        cells = (spread([each[name] for each in scores]) for name in metrics)
        yield f"{model:16}" + "".join(f"{cell:>{width}}" for cell in cells)


def candidate_lines(result: FitResult) -> Iterator[str]:
    if len(result.candidates) > 1 and result.candidates[0]["val_score"] is not None:
        yield f"Tried, with the {_TITLES[result.metric]} on validation:"
        for each in result.candidates:
            score, seconds = each["val_score"], each["seconds"]
            yield f"  {score:8.4g} {seconds:5.0f} s  {each['name']}; {each['outcome']}"
