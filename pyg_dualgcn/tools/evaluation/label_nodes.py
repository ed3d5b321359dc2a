"""From a graph to scored predictions in one call."""

import contextlib
import copy
import warnings
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch_geometric.data import Data, HeteroData

from pyg_dualgcn._backend.arguments import check_float, check_int
from pyg_dualgcn._backend.messages import argument
from pyg_dualgcn.tasks.goal import read_metric
from pyg_dualgcn.tasks.metrics import Outcome
from pyg_dualgcn.tools.evaluation.by_date import UNCHANGED, unchanged
from pyg_dualgcn.tools.evaluation.nodes import Nodes
from pyg_dualgcn.tools.evaluation.precision import certify
from pyg_dualgcn.tools.evaluation.run import Run
from pyg_dualgcn.tools.evaluation.scoreboard import Evaluation, doubts
from pyg_dualgcn.training.baselines import fit_baselines
from pyg_dualgcn.training.data.dataset import FitOptions, PreparedDataset, SplitDataset
from pyg_dualgcn.training.data.split import Split, with_split
from pyg_dualgcn.training.fitting import fit_split
from pyg_dualgcn.training.prediction.pipeline import Pipeline
from pyg_dualgcn.training.prediction.readout import UNCALIBRATED, Answers
from pyg_dualgcn.training.recipe import Recipe
from pyg_dualgcn.training.result import FitResult
from pyg_dualgcn.transforms.paths.target import target_store

_VALIDATING_A_CLASS = 2  # Fewer labels than this choose worse than the recipe's own rules do.
_FEW_A_CLASS = 20  # With fewer labels, a pretrained encoder of short texts is well ahead.
_TEXT_MODEL = "sentence-transformers/all-MiniLM-L6-v2"


def label_nodes(
    data: Data | HeteroData,
    recipe: str | Recipe = "tuned",
    *,
    folds: int | None = None,
    precision: float | None = None,
    runs: int = 1,
    keep_scored: bool | None = None,
    baselines: bool = True,
    seed: int = 0,
    **options: Any,
) -> Run:
    """Score a model on held-out labels beside simpler ones, then train it on all labels.

    This is all that ``pyg-dualgcn train`` does. ``data`` is left unchanged.

    Args:
        data: One graph with targets ``y``. Without ``node_ids`` and ``class_names``, as
            :func:`read_graph` and :func:`read_tables` set them, numbers stand in as text.
        recipe: As in :func:`fit`.
        folds: Score by cross-validation, in place of the graph's own split.
        precision: Such as ``0.95``. The column ``accepted`` then marks rows of which that share
            is right; if one of two classes is rare, only rows flagged as that class. This holds
            with 95% certainty if the test labels are a random sample of the rows or, with time,
            for the next period if their trend goes on. The model is not trained on them.
        runs: The number of seeds to score over. The model and predictions are the first's.
        keep_scored: Keep the model that was scored, and train none on all labels. By default,
            only for a benchmark: a graph not read from tables, with masks and no gap in ``y``.
        baselines: Whether to score the simpler models too.
        seed: As in :func:`fit`.
        **options: Those of :func:`fit`, such as ``task``, ``metric`` or ``checkpoint``.
    """
    recipe = recipe if isinstance(recipe, Recipe) else Recipe.named(recipe)
    seed = check_int("seed", seed, minimum=0)
    seeds = range(seed, seed + check_int("runs", runs))
    if not isinstance(data, Data | HeteroData):
        raise TypeError(
            f"'data' must be one Data or HeteroData (got {type(data).__name__}). Of a dataset, "
            f"pass dataset[0]; fit takes several graphs"
        )
    chosen = FitOptions(seed=seed, **options)
    with _noted_warnings() as noted:
        dataset = PreparedDataset(data, chosen)
        if precision is not None:
            _hold_out_a_test(dataset, seed)
        nodes = _read_nodes(data, dataset, chosen.num_classes)
        keep_scored = nodes.is_benchmark if keep_scored is None else keep_scored
        if precision is not None:
            precision = _checked_precision(nodes, precision)
            # All labels but the test's may train. With time, validation's must show the trend.
            is_timed = dataset.splitter.time is not None or dataset.splitter.label_time is not None
            chosen = replace(chosen, refit=options.get("refit", not (keep_scored or is_timed)))
        if nodes.task.is_single_label and chosen.num_classes is None:
            # A split may lack a class. Unless they are named, ids may have been taken for classes.
            is_named = "class_names" in nodes.store
            count = len(nodes.names) if is_named else nodes.task.count_outputs(nodes.y, None)
            chosen = replace(chosen, num_classes=count)
        evaluation = _evaluate(dataset, nodes, recipe, seeds, folds, baselines, chosen)

    final, remarks = evaluation.result, list(doubts(evaluation))
    if precision is None and not keep_scored and not final.train_mask.equal(nodes.is_labelled):
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # Just given.
            final = _on_all_labels(dataset, evaluation, recipe, chosen)
        labels = f"all {int(Split(final.train_mask, final.val_mask, None).visible.sum()):,} labels"
        final.model.metadata["trained_again"] = True  # For `explain` to say so.
        remarks.append(f"Trained again on {labels}, for the other nodes and the model.")
    readout, answers = Pipeline.of(final).readout, _answers(final)
    if "class_names" in nodes.store:
        final.model.metadata.setdefault("class_names", nodes.names)
    if precision is not None:
        readout.acceptance, promise = certify(nodes, dataset.splitter, final, answers, precision)
        remarks.append(promise)
    remarks += [] if readout.is_calibrated else [UNCALIBRATED]
    return Run(evaluation, final.model, answers, [*remarks, *_advice(nodes)], noted)


def _hold_out_a_test(dataset: PreparedDataset, seed: int) -> None:
    split, task = dataset.given_split, dataset.task
    if split is not None and split.test is None:
        drawn = dataset.splitter.split(task.strata(task.under(dataset.y, split.train)), seed)
        dataset.given_split = Split(drawn.visible, split.val, drawn.test)


def _read_nodes(data: Any, dataset: PreparedDataset, num_classes: int | None) -> Nodes:
    """Of a copy that has one target type, and one column in each mask."""
    data = copy.copy(data)
    store = target_store(data, dataset.target)
    for other in data.node_stores:
        if other is not store and isinstance(data, HeteroData):
            del other.y
    if dataset.given_split is not None:
        data = with_split(data, dataset.given_split)
    return Nodes(data, dataset.task, num_classes)


def _checked_precision(nodes: Nodes, precision: float) -> float:
    if not 0 < (precision := check_float("precision", precision)) < 1:
        raise ValueError(f"'precision' must be between 0 and 1, such as 0.95 (got {precision:g})")
    if not nodes.task.has_probabilities:
        raise ValueError(f"{argument('precision')} needs classes or labels, and these are amounts")
    return precision


def _evaluate(
    dataset: PreparedDataset,
    nodes: Nodes,
    recipe: Recipe,
    seeds: range,
    folds: int | None,
    has_baselines: bool,
    options: FitOptions,
) -> Evaluation:
    own = "DualGCN" if recipe.second_graph else "This recipe"
    own = "This model" if isinstance(nodes.data, HeteroData) else own
    outcomes, first = defaultdict[str, list[Outcome]](list), None
    entities = None if dataset.splitter.entity is None else dataset.splitter.entity.numpy()
    for seed in seeds:
        pooled, tested = dict[str, Answers](), torch.zeros_like(nodes.is_labelled)
        splits = [dataset.split(seed)] if folds is None else _folds(dataset, nodes, folds, seed)
        for fold, split in enumerate(splits):
            with warnings.catch_warnings():
                if first is not None or fold:
                    warnings.simplefilter("ignore", UserWarning)  # The first fit has said it all.
                name = f"seed-{seed}" + ("" if folds is None else f"-fold-{fold}")
                data = SplitDataset(dataset, split)
                seeded = replace(_with_checkpoint(options, name), seed=seed)
                result = fit_split(data, recipe, seeded)
                results = {own: result}
                if has_baselines and result.test_mask is not None:
                    results |= fit_baselines(data, recipe, seeded)
            found = {title: _answers(each) for title, each in results.items()}
            if "last_period" in nodes.store and len(found) > 1:
                *others, constant = found.items()
                found = dict([*others, (UNCHANGED, unchanged(nodes, result)), constant])
            if fold == 0:
                scored, pooled = result, found
            if result.test_mask is not None:
                rows = result.test_mask & nodes.is_labelled
                titles = [title for title in pooled if title in found]
                pooled = {title: found[title].where(rows, pooled[title]) for title in titles}
                tested |= rows
        train = nodes.task.under(nodes.y, scored.train_mask)
        positive = nodes.task.positive_class(train, len(nodes.names))
        for title, answers in pooled.items():
            whole = nodes.outcome(answers, positive)._replace(entities=entities)
            outcomes[title].append(whole.of_rows(tested.numpy()))
        metric = read_metric(nodes.task, options.metric or scored.metric)
        first = first or Evaluation(nodes, scored, metric, pooled[own], tested, folds, outcomes)
        if not tested.any():
            break
    assert first is not None
    return first


def _with_checkpoint(options: FitOptions, name: str) -> FitOptions:
    """Each fit needs a folder of its own."""
    folder = options.checkpoint
    return options if folder is None else replace(options, checkpoint=Path(folder, name))


def _folds(dataset: PreparedDataset, nodes: Nodes, count: int, seed: int) -> Iterator[Split]:
    check_int("folds", count, minimum=2)
    if dataset.splitter.time is not None:
        raise ValueError(
            f"{argument('folds', count)} would train on later rows and test on earlier ones, which "
            f"flatters the score. Leave it out, and the latest rows are tested"
        )
    if (labelled := int(nodes.is_labelled.sum())) < 2 * count:
        raise ValueError(
            f"{argument('folds', count)} needs {2 * count} labels, and there are {labelled}"
        )
    strata = nodes.task.strata(nodes.task.under(nodes.y, nodes.is_labelled))
    folds = dataset.splitter.folds(strata, count, seed)
    for fold in range(count):
        others = strata.masked_fill(folds == fold, -1)
        val = dataset.splitter.split(others, seed).val
        train = (others >= 0) if val is None else (others >= 0) & ~val
        yield Split(train, val, folds == fold)


def _answers(result: FitResult) -> Answers:
    return Pipeline.of(result).readout.answers(result.outputs)


def _on_all_labels(
    dataset: PreparedDataset, evaluation: Evaluation, recipe: Recipe, options: FitOptions
) -> FitResult:
    """The validation labels choose and calibrate again, and are then trained on too."""
    scored, nodes = evaluation.result, evaluation.nodes
    known, val = nodes.is_labelled, scored.val_mask
    is_one_network = isinstance(nodes.data, Data) and not recipe.blend
    if is_one_network and scored.recipe.residual:  # The search is dear, and was well informed.
        recipe = scored.recipe
    classes = len(nodes.names) if nodes.task.is_single_label else 2
    if (time := dataset.splitter.time) is not None:  # `fit` then validates on the latest labels.
        known, val = known & time.isfinite(), None
    if val is not None and val.sum() < _VALIDATING_A_CLASS * classes:
        val = None
    data = SplitDataset(dataset, Split(known if val is None else known & ~val, val, None))
    options = _with_checkpoint(options, f"seed-{options.seed}-all-labels")
    options = replace(options, refit=True, metric=options.metric or scored.metric)
    return fit_split(data, recipe, options)


def _advice(nodes: Nodes) -> Iterator[str]:
    has_short_texts = any(each.get("ngrams") for each in nodes.columns.get("features", ()))
    if has_short_texts and nodes.task.labels_a_class(nodes.y) < _FEW_A_CLASS:
        yield (
            "The texts are short and the labels few, so a pretrained encoder may do much better. "
            f"Try {argument('text_model', _TEXT_MODEL)}, which downloads it."
        )


@contextlib.contextmanager
def _noted_warnings() -> Iterator[list[str]]:
    """They are shown as usual, and kept for the report."""
    noted, show = list[str](), warnings.showwarning

    def note(message: Warning | str, category: type[Warning], *rest: Any, **named: Any) -> None:
        if category is UserWarning and str(message) not in noted:
            noted.append(str(message))
        show(message, category, *rest, **named)

    with warnings.catch_warnings():
        warnings.showwarning = note
        yield noted
