"""The scores as tables and sentences, for the terminal, the report and a notebook alike."""

import statistics
from collections.abc import Callable, Iterator

from pyg_dualgcn.evaluation.nodes import shown_amount
from pyg_dualgcn.evaluation.scoring import Evaluation
from pyg_dualgcn.tasks.metrics import Metric

_WIDE_INTERVAL, _FEW_TESTED = 0.12, 100


def shown_score(metric: Metric, score: float) -> str:
    if metric.is_share:
        return f"{score:.1%}"
    return f"{score:.3f}" if metric.higher_is_better else shown_amount(score)


def verdict(evaluation: Evaluation) -> str:
    metric, (own, *baselines) = evaluation.metric, evaluation.outcomes
    if not evaluation.tested.any():
        return "There are too few labels to hold any out, so there is no score."
    if metric not in evaluation.scores:
        return f"The held-out nodes have too few kinds of label, so there is no {metric.title}."
    means = {title: evaluation.mean(metric, title) for title in evaluation.outcomes}
    shown = {title: shown_score(metric, mean) for title, mean in means.items()}
    lead = f"On {int(evaluation.tested.sum()):,} held-out nodes, {_in_a_sentence(own)}"
    name = f"mean {metric.title}" if _has_several_targets(evaluation) else metric.title
    if not baselines:
        return f"{lead} has {name} {shown[own]}."

    best, constant = max(baselines, key=lambda title: metric.merit(means[title])), baselines[-1]
    low, high = evaluation.interval(metric, own)
    luck = ", a gap that may be luck" if low <= means[best] <= high else ""
    scores = f"{name} {shown[own]} against"
    if shown[best] != shown[own] and metric.merit(means[best]) > metric.merit(means[own]):
        return f"{lead} loses to the baseline '{best}': {scores} {shown[best]}{luck}."
    if low <= means[constant] <= high:
        return f"{lead} is not clearly better than guessing: {scores} {shown[constant]}."
    if shown[best] == shown[own]:
        return f"{lead} ties with the baseline '{best}': {name} {shown[own]}."
    return f"{lead} beats the best baseline, '{best}': {scores} {shown[best]}{luck}."


def _in_a_sentence(title: str) -> str:
    return title.replace("This ", "this ")


def _has_several_targets(evaluation: Evaluation) -> bool:
    return not evaluation.nodes.task.has_probabilities and len(evaluation.nodes.names) > 1


def caption(evaluation: Evaluation) -> str:
    nodes, text = evaluation.nodes, f"{int(evaluation.tested.sum()):,} held-out nodes"
    if evaluation.folds:
        text += f" in {evaluation.folds} folds"
    if (runs := len(evaluation.outcomes[evaluation.title])) > 1:
        text += f", mean ± standard deviation of {runs} runs"
    if _has_several_targets(evaluation):
        text += f", each the mean over the {len(nodes.names)} targets"
    if nodes.task.is_single_label and len(nodes.names) == 2:
        text += f", with {nodes.names[evaluation.outcome.positive]!r} as the class to find"
    return text


def score_table(
    evaluation: Evaluation, shown: Callable[[Metric, float], str] = shown_score
) -> list[list[str]]:
    """The cells, with their headings."""

    def cell(metric: Metric, title: str) -> str:
        runs, mean = evaluation.scores[metric][title], shown(metric, evaluation.mean(metric, title))
        return f"{mean} ± {shown(metric, statistics.stdev(runs))}" if len(runs) > 1 else mean

    metrics = list(evaluation.scores)
    body = [[title, *(cell(each, title) for each in metrics)] for title in evaluation.outcomes]
    return [["Model", *(each.title for each in metrics)], *body]


def score_lines(evaluation: Evaluation) -> Iterator[str]:
    if not evaluation.scores:
        return
    is_percent = all(metric.is_share for metric in evaluation.scores)
    yield f"{'Percent' if is_percent else 'Scores'}, on {caption(evaluation)}:"
    sign = "%" if is_percent else ""
    cells = score_table(evaluation, lambda *pair: shown_score(*pair).removesuffix(sign))
    first = max(len(row[0]) for row in cells)
    width = max([11, *(len(cell) for row in cells for cell in row[1:])]) + 2
    for title, *row in cells:
        yield f"{title:{first}}" + "".join(f"{cell:>{width}}" for cell in row)


def doubts(evaluation: Evaluation) -> Iterator[str]:
    metric, own = evaluation.metric, evaluation.title
    if metric not in evaluation.scores:
        return
    low, high = evaluation.interval(metric, own)
    start = "In an average run, the" if len(evaluation.outcomes[own]) > 1 else "The"
    ends = f"{shown_score(metric, low)} to {shown_score(metric, high)}"
    yield f"{start} 95% interval of {_in_a_sentence(own)}'s {metric.title} is {ends}."
    is_wide = metric.is_share and high - low > _WIDE_INTERVAL
    if not evaluation.folds and (is_wide or evaluation.tested.sum() < _FEW_TESTED):
        remedy = "" if evaluation.nodes.has_time else " folds=5 tests on every label."
        yield f"That is too few nodes to trust.{remedy}"


def candidate_table(evaluation: Evaluation) -> list[list[str]]:
    metric = evaluation.metric
    rows = [["Model", f"Validation {metric.title}", "Seconds", "Outcome"]]
    for each in evaluation.result.candidates:
        score = "" if each["val_score"] is None else shown_score(metric, each["val_score"])
        rows.append([each["name"], score, f"{each['seconds']:.1f}", each["outcome"]])
    return rows


def candidate_lines(evaluation: Evaluation) -> Iterator[str]:
    _, *rows = candidate_table(evaluation)
    if len(rows) > 1 and any(score for _, score, *_ in rows):
        yield f"Tried, with the {evaluation.metric.title} on validation:"
        for name, score, seconds, outcome in rows:
            yield f"  {score:>8} {seconds:>6} s  {name}; {outcome}"
