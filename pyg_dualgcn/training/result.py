"""What ``fit`` returns, and how it is put together."""

import html
import json
from dataclasses import asdict, dataclass, field
from typing import Any

import torch
from torch import Tensor

from pyg_dualgcn._backend.ops.backend import widest_float
from pyg_dualgcn._backend.ops.edges import weight_unit
from pyg_dualgcn._backend.warn import warn
from pyg_dualgcn.tasks.calibration import (
    can_calibrate,
    fit_calibration,
    matching_calibration,
    without_class_weight,
)
from pyg_dualgcn.training.candidates.base import TrainingRun
from pyg_dualgcn.training.candidates.registry import predictor_of
from pyg_dualgcn.training.data.labels import listed
from pyg_dualgcn.training.data.problem import Problem
from pyg_dualgcn.training.prediction.blend import Blend
from pyg_dualgcn.training.prediction.nodes import describe_nodes
from pyg_dualgcn.training.prediction.outputs import model_outputs
from pyg_dualgcn.training.prediction.readout import Readout
from pyg_dualgcn.training.prediction.typed import TypedBlend
from pyg_dualgcn.training.prepare import Given
from pyg_dualgcn.training.recipe import Recipe
from pyg_dualgcn.training.search.selection import Selection

_ENOUGH_NODES = 100  # To compare two models on.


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
        val_accuracy: The share of nodes whose likeliest class is right, whatever the threshold.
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
    predictions: Any = field(default=None, repr=False)
    task: str = "classification"
    metric: str = "accuracy"
    val_scores: dict[str, float] = field(default_factory=dict)
    test_scores: dict[str, float] = field(default_factory=dict)
    candidates: list[dict[str, Any]] = field(default_factory=list, repr=False)

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "candidates" not in state:  # Pickled by version 0.1.
            state = vars(FitResult(**state, predictions=state["probabilities"].argmax(1)))
        vars(self).update(state)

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


def assemble(given: Given, problem: Problem, selection: Selection, is_blend: bool) -> FitResult:
    goal, task, shares = given.goal, given.goal.task, selection.shares
    trial, validated = selection.search.problem, [share.run for share in shares]
    has_own_validation = trial is problem and selection.val_outputs is not None
    heaviest = max(
        range(len(shares)),
        key=lambda n: (validated[n].candidate.recipe is not None, shares[n].weight),
    )
    shown = (validated if has_own_validation else selection.finals)[heaviest]
    recipe = shown.candidate.recipe or selection.search.recipe

    seen = given.seen
    metadata = _metadata(given, recipe, problem.seed)
    metadata["weight_unit"] = weight_unit(given.training)
    metadata["has_edge_weight"] = given.training.edge_weight is not None
    _note_edge_attr(given, selection, metadata)

    def model_of(runs: list[TrainingRun]) -> Any:
        weights = [(share.weight, share.temperature) for share in shares]
        members = [run.model for run in runs]
        model: Any = Blend(members, weights) if is_blend else members[0]
        if given.summarizer is not None:
            model = TypedBlend(members, weights, given.summarizer)
        model.metadata = metadata
        return model

    model, ranks = model_of(selection.finals), None if problem.batch_size is None else problem.ranks
    is_knn = metadata.get("columns", {}).get("knn")
    if predictor_of(model).keeps != "nothing" or not problem.has_features or is_knn:
        metadata["training_graph"] = describe_nodes(given.whole)
    outputs, earlier = model_outputs(model, given.whole, ranks).cpu(), None
    if selection.finals != validated and task.has_probabilities:
        earlier = model_outputs(model_of(validated), given.whole, ranks).cpu()[seen]
    found = outputs[seen], earlier, selection.val_outputs
    metadata |= {"threshold": _threshold(trial, *found)} | _calibration(trial, *found)

    estimates = goal.estimates(outputs)
    val_estimates, val_y = _under(given, estimates, given.split.val)
    val_threshold = metadata["threshold"]
    if selection.val_outputs is not None and has_own_validation:
        val_estimates, val_y = goal.estimates(selection.val_outputs), problem.validation()[1]
        val_threshold = goal.threshold(val_estimates, val_y)
    predictions = Readout(model).predictions(outputs)
    _warn_of_unpredicted(given, predictions)
    test_estimates, test_y = _under(given, estimates, given.split.test)
    return FitResult(
        model.to(widest_float(problem.device)) if given.x.dtype == torch.float64 else model,
        estimates if task.has_probabilities else None,
        task.accuracy(val_estimates, val_y),
        task.accuracy(test_estimates, test_y),
        shown.history,
        shown.best_epoch,
        recipe,
        *given.split,
        predictions,
        task.name,
        goal.metric.name,
        goal.scores(val_estimates, val_y, val_threshold),
        goal.scores(test_estimates, test_y, metadata["threshold"]),
        selection.report(),
    )


def _threshold(
    problem: Problem, shipped: Tensor, earlier: Tensor | None, val: Tensor | None
) -> Any:
    """``shipped`` are the model's outputs for the problem's nodes, and ``earlier`` those of the
    validated model, if that is another. ``val`` are the latter's for the validation nodes."""
    goal, task = problem.goal, problem.goal.task
    estimates = goal.estimates(shipped)
    if val is None:
        # Two classes of like size are best told apart by which is likelier.
        is_needed = goal.has_threshold and (goal.has_rare_class or not task.is_single_label)
        return task.threshold_like(estimates, problem.labels.train) if is_needed else None
    threshold = goal.threshold(goal.estimates(val), problem.validation()[1])
    if threshold is None or earlier is None:
        return threshold
    # The new model's probabilities are on another scale, so it is made to flag as many.
    flagged = task.decide(goal.estimates(earlier), threshold)
    return task.threshold_like(estimates, task.targets(flagged, len(flagged)))


def _calibration(
    problem: Problem, shipped: Tensor, earlier: Tensor | None, val: Tensor | None
) -> dict[str, Any]:
    goal, task = problem.goal, problem.goal.task
    if not task.has_probabilities or val is None:
        return {"temperature": 1.0, "is_calibrated": not task.has_probabilities}
    weights = None if goal.class_weight is None else goal.class_weight.tolist()
    val_nodes, y = problem.validation()
    found = fit_calibration(task, without_class_weight(val, weights), y)
    if earlier is not None:
        # The two models are compared where neither, or else each, has seen the labels.
        is_unseen = ~problem.labelled.index_fill(0, val_nodes, True)
        nodes = is_unseen if is_unseen.sum() >= _ENOUGH_NODES else is_unseen | problem.labelled
        new, old = (without_class_weight(each[nodes], weights) for each in (shipped, earlier))
        found = matching_calibration(task, new, task.activate(found.apply(old)), bool(found.bias))
    return {
        "temperature": found.temperature,
        "calibration_bias": found.bias,
        "is_calibrated": can_calibrate(task, y, goal.num_outputs),
    }


def _note_edge_attr(given: Given, selection: Selection, metadata: dict[str, Any]) -> None:
    if not given.reads_edge_attr:
        return
    metadata["use_edge_attr"] = True
    recipes = [run.candidate.recipe for run in selection.search.runs]
    if not any(recipe is None or recipe.edge_summaries for recipe in recipes):
        warn(
            "The edge columns were not used. Only a residual model reads them, and this recipe, or "
            "so few labels with no validation, gave none. Use Recipe(edge_summaries=True)"
        )


def _under(given: Given, estimates: Tensor, mask: Tensor | None) -> tuple[Tensor, Tensor]:
    """The estimates and targets of the mask's labelled nodes."""
    nodes = given.goal.task.known(given.y) & (False if mask is None else mask)
    return estimates[nodes], given.y[nodes]


def _metadata(given: Given, recipe: Recipe, seed: int) -> dict[str, Any]:
    data, goal = given.whole, given.goal
    metadata: dict[str, Any] = {
        "recipe": asdict(recipe),
        "seed": seed,
        "task": goal.task.name,
        "metric": goal.metric.name,
        "class_weight": None if goal.class_weight is None else goal.class_weight.tolist(),
        "target": {"flat": data.y.dim() == 1, "double": data.y.dtype == torch.float64},
    }
    if goal.units is not None:
        metadata["target"]["units"] = [each.tolist() for each in goal.units]
    names = ["class_names", "columns", *(["node_ids"] if data.x is None else [])]
    if all(name in data for name in names):
        metadata |= {name: data[name] for name in names}
    if given.summarizer is not None:
        metadata["target_type"] = given.summarizer.target
    # A copy, in the form that it will have after saving and loading.
    return dict(json.loads(json.dumps(metadata, default=str)))


def _warn_of_unpredicted(given: Given, predictions: Tensor) -> None:
    task, width = given.goal.task, given.goal.num_outputs
    if not task.has_probabilities:
        return
    trained = task.shares(given.labels.train, width) > 0
    predicted = task.shares(task.targets(predictions, len(predictions)), width) > 0
    if missing := (trained & ~predicted).nonzero()[:, 0].tolist():
        warn(
            f"The trained classes {listed(missing, given.whole.get('class_names'))} are never "
            f"predicted. If they matter, try class_weight='balanced' or metric='macro_f1'"
        )
