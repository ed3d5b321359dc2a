"""``pyg-dualgcn train``."""

import contextlib
import os
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click
from torch_geometric.data import Data

from pyg_dualgcn.commands.evaluation import Evaluation, evaluate
from pyg_dualgcn.commands.predict import table_of, write_embeddings
from pyg_dualgcn.commands.scoreboard import candidate_lines, score_lines
from pyg_dualgcn.commands.sources import Source, check_labelled, read, reserved
from pyg_dualgcn.data.labels import read_task
from pyg_dualgcn.data.split import Split, with_split
from pyg_dualgcn.extras import require
from pyg_dualgcn.files import atomic
from pyg_dualgcn.inference.predict import answers_of
from pyg_dualgcn.io.model import FILE_NAME, save
from pyg_dualgcn.io.predictions import write_table
from pyg_dualgcn.recipe import Recipe
from pyg_dualgcn.tasks.registry import CLASSIFICATION, task_named
from pyg_dualgcn.train.fit import fit
from pyg_dualgcn.train.result import FitResult

_RUN_FILES = ("predictions.csv", FILE_NAME, "report.html", "report.png")
_VALIDATING_A_CLASS = 2  # Fewer labels than this choose worse than the recipe's own rules do.


@dataclass
class Job:
    source: Source
    recipe: Recipe
    seeds: range
    fit_options: dict[str, Any]
    folds: int | None
    out: Path | None
    embeddings: Path | None
    overwrite: bool
    keep_scored: bool
    warnings: list[str]  # Those shown so far.


def train(job: Job) -> None:
    if job.out is not None:  # Fail before the training, not after it.
        require("plot")
    paths = [] if job.out is None else [job.out / name for name in _RUN_FILES]
    paths += filter(None, [job.embeddings])
    is_first_rank = os.environ.get("RANK", "0") == "0"  # Under torchrun, it reports for all.
    with reserved(paths if is_first_rank else [], job.overwrite, job.out):
        _train(job, is_first_rank)


def _train(job: Job, is_first_rank: bool) -> None:
    data = read(job.source)
    check_labelled(data)
    if read_task(data, job.fit_options["task"], None) is CLASSIFICATION:
        job.fit_options["num_classes"] = len(data.class_names)  # A split may lack one.

    evaluation = evaluate(data, job.recipe, job.seeds, job.folds, job.fit_options)
    if is_first_rank:
        for line in [*candidate_lines(evaluation.result), *score_lines(evaluation)]:
            click.echo(line)
    if job.out is None and job.embeddings is None:
        return
    final = evaluation.result
    if isinstance(job.source, dict) and not job.keep_scored:  # A data set keeps its public split.
        final = _on_all_labels(data, evaluation, job)
    if is_first_rank:
        _write(job, data, evaluation, final)


def _on_all_labels(data: Data, evaluation: Evaluation, job: Job) -> FitResult:
    """The validation labels choose and calibrate again, and are then trained on too."""
    scored, task = evaluation.result, task_named(evaluation.result.task)
    known = task.known(task.targets(data.y, data.num_nodes))
    if scored.train_mask.equal(known):
        return scored
    recipe, val = job.recipe, scored.val_mask
    if scored.recipe.residual and not recipe.blend:  # The search is dear, and was well informed.
        recipe = scored.recipe
    classes = len(data.class_names) if task is CLASSIFICATION else 2
    if val is not None and val.sum() < _VALIDATING_A_CLASS * classes:
        val = None
    split = Split(known if val is None else known & ~val, val, None)
    options: dict[str, Any] = job.fit_options | {"refit": True, "metric": scored.metric}
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        final = fit(with_split(data, split), recipe, seed=job.seeds[0], **options)
    if val is None:
        final.model.metadata["temperature"] = scored.model.metadata["temperature"]
    click.echo(
        f"Trained again on all {int(known.sum()):,} labels, for the other nodes and the model"
    )
    return final


def _write(job: Job, data: Data, evaluation: Evaluation, final: FitResult) -> None:
    with contextlib.ExitStack() as files:  # No file is replaced until all are written.
        if job.embeddings is not None:
            write_embeddings(files.enter_context(atomic(job.embeddings)), final.model, data)
        if job.out is not None:
            partial = [files.enter_context(atomic(job.out / name)) for name in _RUN_FILES]
            _write_run(partial, data, evaluation, final, job.warnings)
    if job.embeddings is not None:
        click.echo(f"Wrote the embeddings to {job.embeddings}")
    if job.out is not None:
        click.echo(f"Wrote {', '.join(_RUN_FILES)} to {job.out}")


def _write_run(
    paths: list[Path], data: Data, evaluation: Evaluation, final: FitResult, shown: list[str]
) -> None:
    from pyg_dualgcn.commands.run_page import write_run_page
    from pyg_dualgcn.report.plot import write_picture

    table, model, page, picture = paths
    answers = evaluation.answers.where(evaluation.held_out, answers_of(final.model, data))
    columns = table_of(final.model, data, answers, _splits(data, evaluation))
    write_table(table, columns)
    save(final, model)
    write_run_page(page, data, evaluation, columns, shown)
    write_picture(picture, data, evaluation.result, evaluation.outcome)


def _splits(data: Data, evaluation: Evaluation) -> list[str]:
    result, task = evaluation.result, task_named(evaluation.result.task)
    codes = task.known(task.targets(data.y, data.num_nodes)).long()
    for code, mask in enumerate((result.train_mask, result.val_mask, evaluation.tested), 2):
        codes = codes if mask is None else codes.masked_fill(mask, code)
    return [("unlabelled", "unused", "train", "val", "test")[code] for code in codes.tolist()]
