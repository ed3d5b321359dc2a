"""The scores, and the same as tables and sentences for the terminal, the report and a notebook."""

import math
import statistics
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

from torch import Tensor

from pyg_dualgcn._backend.messages import argument
from pyg_dualgcn.tasks.metrics import Metric, Outcome
from pyg_dualgcn.tools.evaluation.interval import interval
from pyg_dualgcn.tools.evaluation.nodes import Nodes, shown_amount
from pyg_dualgcn.training.prediction.readout import Answers
from pyg_dualgcn.training.result import FitResult

_WIDE_INTERVAL, _FEW_TESTED = 0.12, 100


@dataclass
class Evaluation:
    """All but ``outcomes`` are of the first seed."""

    nodes: Nodes
    result: FitResult  # Of the first fold.
    metric: Metric  # The one that chose the model.
    answers: Answers  # A tested node's are from the model that did not see its label.
    tested: Tensor
    folds: int | None
    outcomes: dict[str, list[Outcome]]  # By model and seed. The recipe is first, a constant last.

    @property
    def title(self) -> str:
        return next(iter(self.outcomes))

    @property
    def outcome(self) -> Outcome:
        return self.outcomes[self.title][0]

    @cached_property
    def scores(self) -> dict[Metric, dict[str, list[float]]]:
        """By model and seed, for the metrics that are defined on the tested nodes."""
        task, scores = self.nodes.task, {}
        shown = map(task.metrics.__getitem__, task.shown_metrics(len(self.nodes.names)))
        for metric in dict.fromkeys([*shown, self.metric]) if self.tested.any() else ():
            rows = {title: list(map(metric, runs)) for title, runs in self.outcomes.items()}
            if not any(math.isnan(score) for row in rows.values() for score in row):
                scores[metric] = rows
        return scores

    def mean(self, metric: Metric, title: str) -> float:
        return statistics.fmean(self.scores[metric][title])

    def interval(self, metric: Metric, title: str) -> tuple[float, float]:
        """That of one run, averaged over the seeds."""
        ends = [interval(self.nodes.task, metric, each) for each in self.outcomes[title]]
        low, high = map(statistics.fmean, zip(*ends, strict=True))
        return low, high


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

    kept = [each["name"].capitalize() for each in evaluation.result.candidates if each["weight"]]
    if len(kept) == 1 and kept[0] in baselines[:-1]:  # It is not to be compared with itself.
        lead += f", which is of the kind {kept[0]!r},"
        baselines.remove(kept[0])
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
        remedy = (
            "" if evaluation.nodes.has_time else f" {argument('folds', 5)} tests on every label."
        )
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
