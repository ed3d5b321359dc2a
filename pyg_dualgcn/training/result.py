"""What ``fit`` returns, and how it is put together."""

import html
import json
from dataclasses import asdict, dataclass, field
from typing import Any

import torch
from torch import Tensor

from pyg_dualgcn._backend.messages import argument
from pyg_dualgcn._backend.ops.backend import widest_float
from pyg_dualgcn._backend.warn import warn
from pyg_dualgcn.tasks.goal import Goal
from pyg_dualgcn.training.candidates.base import TrainingRun
from pyg_dualgcn.training.data.dataset import SplitDataset
from pyg_dualgcn.training.data.labels import listed
from pyg_dualgcn.training.data.problem import Problem
from pyg_dualgcn.training.prediction.pipeline import Pipeline
from pyg_dualgcn.training.prediction.readout import Readout
from pyg_dualgcn.training.prediction.training_graph import TrainingGraph
from pyg_dualgcn.training.recipe import Recipe
from pyg_dualgcn.training.search.selection import Selection


@dataclass(frozen=True)
class FitResult:
    """What :func:`fit` returns. Of several graphs, the rows are those of each graph in turn,
    and of a ``HeteroData`` those of the target type.

    Attributes:
        model: In evaluation mode, with the best validation epoch's weights, or the last epoch's
            if there is no validation mask. It scales features itself. It is a :class:`DualGCN`,
            except that ``"best"`` or a ``HeteroData`` gives a blend, for :func:`predict` and
            :func:`save`.
        probabilities: ``[N, C]``, on the CPU and not calibrated. :obj:`None` for regression.
        predictions: Classes, booleans for each label, or values in the units of ``y``.
        task: The task, given or inferred.
        metric: The name of the metric that chose the epoch and the candidate.
        val_scores: By metric, leaving out any that is not defined. With ``refit``, these are from
            before the validation labels were trained on.
        test_scores: The same on the test nodes.
        val_accuracy: The share of nodes whose class is right in ``predictions``.
            :obj:`None` without validation labels, and for other tasks.
        test_accuracy: The same on the test nodes.
        candidates: For each model that was compared, a dict of its ``name``, ``recipe``,
            ``val_score``, ``epochs``, ``seconds``, ``weight`` in the result, and ``outcome``.
            One that is no network has no ``recipe``, and one that was skipped no ``val_score``.
        history: For each epoch, a dict of ``epoch``, ``loss``, ``weight`` (of the consistency
            term), ``val_score``, ``val_accuracy`` and ``val_loss``. Not every epoch is validated:
            in full batches the last three then repeat, and in mini-batches they are :obj:`None`.
            With ``refit``, this is the validated run; for a blend, that of its heaviest network.
        best_epoch: The epoch of ``history`` that was kept.
        recipe: The settings of that run, with what was chosen for each ``"auto"``.
        train_mask: The nodes used for training: given, or drawn by :func:`fit`.
        val_mask: The same for validation, or :obj:`None`.
        test_mask: The same for testing, or :obj:`None`.
    """

    # A released program may use these as a DualGCN and a Tensor without asking which they are.
    model: Any = field(repr=False)
    probabilities: Any = field(repr=False)
    val_accuracy: float | None
    test_accuracy: float | None
    history: list[dict[str, Any]] = field(repr=False)
    best_epoch: int
    recipe: Recipe = field(repr=False)
    train_mask: Tensor = field(repr=False)
    val_mask: Tensor | None = field(repr=False)
    test_mask: Tensor | None = field(repr=False)
    predictions: Any = field(repr=False)
    task: str
    metric: str
    val_scores: dict[str, float]
    test_scores: dict[str, float]
    candidates: list[dict[str, Any]] = field(repr=False)
    outputs: Tensor = field(repr=False)  # Before the readout, so that no tool predicts again.

    def _repr_html_(self) -> str:
        kept = "; ".join(each["name"] for each in self.candidates if each["weight"])
        rows = [["Task", self.task], ["Model", kept], ["Chosen by", self.metric]]
        rows.append(["", "Validation", "Test"])
        for name in self.val_scores | self.test_scores:
            scores = (each.get(name) for each in (self.val_scores, self.test_scores))
            rows.append([name, *("" if score is None else f"{score:.3f}" for score in scores)])
        cells = ("".join(f"<td>{html.escape(cell)}</td>" for cell in row) for row in rows)
        table = "".join(f"<tr>{row}</tr>" for row in cells)
        return f"<table>{table}</table><p>label_nodes gives ids, baselines and a report.</p>"


def assemble(
    data: SplitDataset, problem: Problem, selection: Selection, is_blend: bool
) -> FitResult:
    goal, task, shares, y = problem.goal, problem.goal.task, selection.shares, data.dataset.y
    trial, validated = selection.search.problem, [share.run for share in shares]
    val_outputs = selection.val_outputs if trial is problem else None  # Of the user's own nodes.
    heaviest = max(
        range(len(shares)),
        key=lambda n: (validated[n].candidate.recipe is not None, shares[n].weight),
    )
    shown = (selection.finals if val_outputs is None else validated)[heaviest]
    recipe = shown.candidate.recipe or selection.search.recipe

    def predicting(runs: list[TrainingRun]) -> tuple[Pipeline, Tensor]:
        weights = [(share.weight, share.temperature) for share in shares]
        is_alone = not is_blend and data.summarizer is None
        models = [run.model for run in runs]
        pipeline = Pipeline(models, None if is_alone else weights, data.summarizer)
        pipeline.readout = Readout(task.name)
        ranks = None if problem.batch_size is None else problem.ranks
        return pipeline, pipeline.outputs(data.whole, ranks=ranks).cpu()

    (pipeline, outputs), earlier = predicting(selection.finals), None
    if selection.finals != validated and task.has_probabilities:
        earlier = predicting(validated)[1][data.seen]
    found = outputs[data.seen], earlier, selection.val_outputs
    pipeline.readout = readout = Readout.fitted(trial, data.whole.y, *found)
    pipeline.metadata = _metadata(data, goal, recipe, problem.seed)
    pipeline.trained_on = TrainingGraph.fitted(problem.data)
    if pipeline.keeps != "nothing" or not problem.has_features or problem.is_knn:
        pipeline.trained_on = pipeline.trained_on.with_nodes_of(data.whole)
    if data.dataset.reads_edge_attr:
        _warn_of_unused_edge_attr(selection)

    estimates, predictions = goal.estimates(outputs), readout.predictions(outputs)
    _warn_of_unpredicted(problem, predictions, data.whole.get("class_names"))
    val, test = (task.known(y) & (False if mask is None else mask) for mask in data.split[1:])
    val_estimates, val_threshold = estimates[val], readout.threshold
    if val_outputs is not None:
        val_estimates = goal.estimates(val_outputs)
        val_threshold = goal.threshold(val_estimates, y[val])
    is_double = data.whole.x is not None and data.whole.x.dtype == torch.float64
    return FitResult(
        (pipeline.to(widest_float(problem.device)) if is_double else pipeline).as_model(),
        estimates if task.has_probabilities else None,
        task.accuracy(val_estimates, y[val], val_threshold),
        task.accuracy(estimates[test], y[test], readout.threshold),
        shown.history,
        shown.best_epoch,
        recipe,
        *data.split,
        predictions,
        task.name,
        goal.metric.name,
        goal.scores(val_estimates, y[val], val_threshold),
        goal.scores(estimates[test], y[test], readout.threshold),
        selection.report(),
        outputs,
    )


def _metadata(data: SplitDataset, goal: Goal, recipe: Recipe, seed: int) -> dict[str, Any]:
    metadata = {
        "recipe": asdict(recipe),
        "seed": seed,
        "task": goal.task.name,
        "metric": goal.metric.name,
    }
    names = ["class_names", "columns", *(["node_ids"] if data.whole.x is None else [])]
    if all(name in data.whole for name in names):
        metadata |= {name: data.whole[name] for name in names}
    # A copy, in the form that it will have after saving and loading.
    return dict(json.loads(json.dumps(metadata, default=str)))


def _warn_of_unused_edge_attr(selection: Selection) -> None:
    recipes = [run.candidate.recipe for run in selection.search.runs]
    if not any(recipe is None or recipe.edge_summaries for recipe in recipes):
        warn(
            "The edge columns were not used. Only a residual model reads them, and this recipe, or "
            "so few labels with no validation, gave none. Use Recipe(edge_summaries=True)"
        )


def _warn_of_unpredicted(problem: Problem, predictions: Tensor, names: list[str] | None) -> None:
    task, width = problem.goal.task, problem.goal.num_outputs
    if not task.has_probabilities:
        return
    trained = task.shares(problem.labels.train, width) > 0
    predicted = task.shares(task.targets(predictions, len(predictions)), width) > 0
    if missing := (trained & ~predicted).nonzero()[:, 0].tolist():
        warn(
            f"The trained classes {listed(missing, names)} are never predicted. If they matter, "
            f"try {argument('class_weight', 'balanced')} or {argument('metric', 'macro_f1')}"
        )
