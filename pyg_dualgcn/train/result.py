"""What ``fit`` returns, and how it is put together."""

import json
import warnings
from dataclasses import asdict, dataclass, field
from typing import Any

import torch
from torch import Tensor

from pyg_dualgcn.candidates.problem import Problem
from pyg_dualgcn.data.union import union, without_test_graphs
from pyg_dualgcn.inference.blend import Blend, graph_code
from pyg_dualgcn.inference.outputs import model_outputs
from pyg_dualgcn.inference.readout import Readout
from pyg_dualgcn.nn.dualgcn import DualGCN
from pyg_dualgcn.ops.backend import widest_float
from pyg_dualgcn.ops.edges import weight_unit
from pyg_dualgcn.recipe import Recipe
from pyg_dualgcn.select.runs import Run
from pyg_dualgcn.tasks.calibration import fit_temperature, without_class_weight
from pyg_dualgcn.tasks.goal import Goal
from pyg_dualgcn.tasks.registry import CLASSIFICATION
from pyg_dualgcn.train.choice import Choice
from pyg_dualgcn.train.setup import Given


@dataclass(frozen=True)
class FitResult:
    """What :func:`fit` returns. Of several graphs, the rows are those of each graph in turn.

    Attributes:
        model: In evaluation mode, with the best validation epoch's weights, or the last epoch's
            if there is no validation mask. It scales features itself. It is a :class:`DualGCN`,
            except that ``"best"`` gives a blend of several, for :func:`predict` and :func:`save`.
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
        history: For each epoch, a dict of ``epoch``, ``loss``, ``weight`` (of the consistency
            term), ``val_score``, ``val_accuracy`` and ``val_loss``. Not every epoch is validated:
            in full batches the last three then repeat, and in mini-batches they are :obj:`None`.
            With ``refit``, this is the validated run; for a blend, that of its heaviest member.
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


def assemble(given: Given, problem: Problem, choice: Choice, blend: bool) -> FitResult:
    goal, task = given.goal, given.goal.task
    heaviest = max(range(len(choice.shares)), key=lambda number: choice.shares[number].weight)
    is_validated = choice.val_outputs is not None
    shown = choice.shares[heaviest].run if is_validated else choice.finals[heaviest]

    parts, seen = without_test_graphs(given.graphs, given.split)
    metadata = _metadata(given, shown.candidate.recipe, problem.seed)
    metadata["weight_unit"] = weight_unit(given.whole if len(given.graphs) == 1 else union(parts))

    def model_of(runs: list[Run]) -> DualGCN | Blend:
        model: DualGCN | Blend = runs[0].model
        if blend:
            shares = [(share.weight, share.temperature) for share in choice.shares]
            model = Blend([run.model for run in runs], shares, graph_code(given.whole))
        model.metadata = metadata
        return model

    model, validated = model_of(choice.finals), [share.run for share in choice.shares]
    ranks = None if problem.batch_size is None else problem.ranks
    outputs = model_outputs(model, given.whole, ranks).cpu()
    estimates = goal.estimates(outputs)

    if choice.val_outputs is None:
        val_estimates, val_y = _under(given, estimates, given.split.val)
        metadata |= _without_validation(given, estimates[seen])
    else:
        val_estimates, val_y = goal.estimates(choice.val_outputs), problem.validation()[1]
        metadata |= _from_validation(goal, choice.val_outputs, val_y, metadata["class_weight"])
    threshold = metadata["threshold"]
    val_scores = goal.scores(val_estimates, val_y, threshold)
    if is_validated and threshold is not None and choice.finals != validated:
        # A refitted model's probabilities are on another scale, so it is made to flag as many.
        earlier = goal.estimates(model_outputs(model_of(validated), given.whole, ranks).cpu())[seen]
        flagged = task.targets(task.decide(earlier, threshold), len(earlier))
        threshold = metadata["threshold"] = task.threshold_like(estimates[seen], flagged)

    predictions = Readout(model).predictions(outputs)
    _warn_of_unpredicted(given, predictions)
    test_estimates, test_y = _under(given, estimates, given.split.test)
    return FitResult(
        model.to(widest_float(problem.device)) if given.x.dtype == torch.float64 else model,
        estimates if task.has_probabilities else None,
        goal.accuracy(val_estimates, val_y),
        goal.accuracy(test_estimates, test_y),
        shown.history,
        shown.best_epoch,
        shown.candidate.recipe,
        *given.split,
        predictions,
        task.name,
        goal.metric,
        val_scores,
        goal.scores(test_estimates, test_y, threshold),
        choice.report(),
    )


def _from_validation(
    goal: Goal, outputs: Tensor, y: Tensor, class_weight: list[float] | None
) -> dict[str, Any]:
    temperature = 1.0
    if goal.task.has_probabilities:
        temperature = fit_temperature(without_class_weight(outputs, class_weight), y)
    return {"threshold": goal.threshold(goal.estimates(outputs), y), "temperature": temperature}


def _without_validation(given: Given, estimates: Tensor) -> dict[str, Any]:
    goal, threshold = given.goal, None
    if goal.has_threshold and (goal.has_rare_class or goal.task is not CLASSIFICATION):
        threshold = goal.task.threshold_like(estimates, given.labels.train)
    return {"threshold": threshold, "temperature": 1.0}


def _under(given: Given, estimates: Tensor, mask: Tensor | None) -> tuple[Tensor, Tensor]:
    """The estimates and targets of the mask's labelled nodes."""
    nodes = given.goal.task.known(given.y) & (False if mask is None else mask)
    return estimates[nodes], given.y[nodes]


def _metadata(given: Given, recipe: Recipe, seed: int) -> dict[str, Any]:
    data, goal = given.whole, given.goal
    metadata = {
        "recipe": asdict(recipe),
        "seed": seed,
        "task": goal.task.name,
        "metric": goal.metric,
        "class_weight": None if goal.class_weight is None else goal.class_weight.tolist(),
        "target": {"flat": data.y.dim() == 1, "double": data.y.dtype == torch.float64},
    }
    names = ["class_names", "columns", *(["node_ids"] if data.x is None else [])]
    if all(name in data for name in names):
        metadata |= {name: data[name] for name in names}
    # A copy, in the form that it will have after saving and loading.
    return dict(json.loads(json.dumps(metadata, default=str)))


def _warn_of_unpredicted(given: Given, predictions: Tensor) -> None:
    goal, names = given.goal, given.whole.get("class_names")
    if not goal.task.has_probabilities:
        return
    trained = goal.task.shares(given.labels.train, goal.num_outputs) > 0
    if goal.task is CLASSIFICATION:
        predicted = predictions.bincount(minlength=goal.num_outputs) > 0
    else:
        predicted = predictions.any(0)
    if missing := (trained & ~predicted).nonzero()[:, 0].tolist():
        has_names = isinstance(names, list) and len(names) >= goal.num_outputs
        listed = ", ".join(repr(names[label] if has_names else label) for label in missing[:5])
        more = f" and {len(missing) - 5} more" if len(missing) > 5 else ""
        warnings.warn(
            f"The trained classes {listed}{more} are never predicted. If they matter, try "
            f"class_weight='balanced' or metric='macro_f1'",
            stacklevel=4,
        )
