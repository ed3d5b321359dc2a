"""The tables that ``pyg-dualgcn train`` prints."""

import statistics
from collections.abc import Iterator

from pyg_dualgcn.commands.evaluation import Evaluation
from pyg_dualgcn.train.result import FitResult

TITLES = {
    "accuracy": "accuracy",
    "balanced_accuracy": "balanced acc.",
    "macro_f1": "macro-F1",
    "micro_f1": "micro-F1",
    "roc_auc": "ROC AUC",
    "average_precision": "avg. precision",
    "r2": "R²",
    "rmse": "RMSE",
}
_WIDE_INTERVAL, _FEW_TESTED = 0.12, 100
_SHOWN = {
    "classification": ["accuracy", "macro_f1", "roc_auc", "average_precision"],
    "multilabel": ["micro_f1", "macro_f1", "roc_auc", "average_precision"],
    "regression": ["r2", "rmse"],
}


def score_table(evaluation: Evaluation) -> tuple[str, list[list[str]]]:
    """A caption, and the cells with their headings."""
    result, rows = evaluation.result, evaluation.scores
    wanted = dict.fromkeys([*_SHOWN[result.task], result.metric])
    metrics = [name for name in wanted if all(name in run for row in rows.values() for run in row)]

    def spread(values: list[float]) -> str:
        mean = _number(result, statistics.mean(values))
        return f"{mean} ± {_number(result, statistics.stdev(values))}" if len(values) > 1 else mean

    unit = "Scores" if result.task == "regression" else "Percent"
    caption = f"{unit}, on {int(evaluation.tested.sum()):,} held-out nodes"
    if evaluation.folds:
        caption += f" in {evaluation.folds} folds"
    if (runs := len(next(iter(rows.values())))) > 1:
        caption += f", mean ± standard deviation of {runs} runs"
    body = [
        [model, *(spread([each[name] for each in scores]) for name in metrics)]
        for model, scores in rows.items()
    ]
    return caption, [["", *(TITLES[name] for name in metrics)], *body]


def score_lines(evaluation: Evaluation) -> Iterator[str]:
    if not evaluation.scores:
        yield "Too few labels to hold any out, so there is no score."
        return
    caption, cells = score_table(evaluation)
    if len(cells[0]) == 1:
        yield "The held-out nodes have too few positive examples, so there is no score."
        return
    yield f"{caption}:"
    width = max([11, *(len(cell) for row in cells for cell in row[1:])]) + 2
    for model, *row in cells:
        yield f"{model:16}" + "".join(f"{cell:>{width}}" for cell in row)
    yield from doubts(evaluation)


def doubts(evaluation: Evaluation) -> Iterator[str]:
    if evaluation.interval is None:
        return
    result, (low, high) = evaluation.result, evaluation.interval
    name, runs = next(iter(evaluation.scores.items()))
    yield (
        f"{'In the first run, the' if len(runs) > 1 else 'The'} 95% interval of {name}'s "
        f"{TITLES[result.metric]} is {_number(result, low)} to {_number(result, high)}."
    )
    is_wide = result.metric != "rmse" and high - low > _WIDE_INTERVAL
    if not evaluation.folds and (is_wide or evaluation.tested.sum() < _FEW_TESTED):
        yield "That is too few nodes to trust. --folds 5 tests on every label."


def _number(result: FitResult, score: float) -> str:
    return f"{score:.3g}" if result.task == "regression" else f"{100 * score:.1f}"


def candidate_lines(result: FitResult) -> Iterator[str]:
    if len(result.candidates) > 1 and result.candidates[0]["val_score"] is not None:
        yield f"Tried, with the {TITLES[result.metric]} on validation:"
        for each in result.candidates:
            score, seconds = each["val_score"], each["seconds"]
            yield f"  {score:8.4g} {seconds:5.0f} s  {each['name']}; {each['outcome']}"
