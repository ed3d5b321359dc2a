"""The command line. It imports no torch until a command runs, so ``--help`` answers at once."""

import contextlib
import re
import warnings
from collections.abc import Callable, Iterator
from dataclasses import fields
from pathlib import Path
from typing import Any, TypeVar

import click

from pyg_dualgcn import __version__
from pyg_dualgcn.recipe import RECIPES, Recipe, describe_settings

Command = TypeVar("Command", bound=Callable[..., Any])

_FILE = click.Path(exists=True, path_type=Path)
_TABLE_OPTIONS: dict[str, dict[str, Any]] = {
    "edges": {"type": _FILE, "help": "Table of source and target ids."},
    "nodes": {"type": _FILE, "help": "Table of ids, features and labels."},
    "features": {"type": _FILE, "help": "Table of (node, feature, value) rows."},
    "id_column": {"help": "By name, or by position from 0. Default: the first."},
    "label_column": {"multiple": True, "help": "Default: the last. Repeat it for several targets."},
    "source_column": {"help": "Default: one with a name such as 'source', or the first."},
    "target_column": {"help": "Default: one with a name such as 'target', or the second."},
    "weight_column": {"help": "Default: 'weight', or the third with no header. 'False' for none."},
    "ignore_columns": {"multiple": True, "help": "A column that is no feature. May be repeated."},
    "directed": {"is_flag": True, "default": None, "help": "Keep the edges' direction."},
    "edge_header": {"type": bool, "help": "Whether the edges have a header. Default: detected."},
    "node_header": {"type": bool, "help": "Whether the nodes have a header. Default: detected."},
    "separator": {"help": "The character between cells. Default: detected."},
    "decimal": {"type": click.Choice([".", ","]), "help": "The decimal mark. Default: detected."},
    "comments": {"help": "Characters that begin a comment line. Default: # and %."},
    "encoding": {"help": "Of text files. Default: UTF-8."},
}
_FIT_OPTIONS: dict[str, dict[str, Any]] = {
    "task": {
        "type": click.Choice(["classification", "multilabel", "regression"]),
        "help": "Default: inferred. 'multilabel' reads one label column as lists of tags.",
    },
    "metric": {
        "help": "What chooses the model: accuracy, balanced_accuracy, macro_f1, micro_f1, roc_auc, "
        "average_precision, r2 or rmse. Default: by the task."
    },
    "class_weight": {"type": click.Choice(["balanced"]), "help": "Weigh rare classes up."},
    "refit": {"is_flag": True, "help": "Train again on the training and validation labels."},
    "patience": {"type": click.IntRange(1), "help": "Stop after this many epochs with no gain."},
    "time_budget": {"type": click.FloatRange(0), "help": "Begin no candidate after these seconds."},
    "batch_size": {"type": click.IntRange(1), "help": "Train on mini-batches of this many nodes."},
    "device": {"help": "Such as cuda. Default: cpu."},
}


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _source_options(command: Command) -> Command:
    for name, settings in reversed(_TABLE_OPTIONS.items()):
        command = click.option(_flag(name), **settings)(command)
    return click.option("--dataset", help="Cora, CiteSeer or PubMed, in place of tables.")(command)


def _fit_options(command: Command) -> Command:
    for name, settings in reversed(_FIT_OPTIONS.items()):
        command = click.option(_flag(name), **settings)(command)
    return command


def _recipe_options(command: Command) -> Command:
    for setting in reversed(fields(Recipe)):
        default = setting.default
        shown = ",".join(map(str, default)) if isinstance(default, tuple) else default
        meaning = f"{describe_settings()[setting.name]} [tuned: {shown}]"
        command = click.option(_flag(setting.name), metavar="VALUE", help=meaning)(command)
    return command


def _setting(text: str) -> object:
    """A flag's text as a Python value, which ``Recipe`` then checks."""
    if "," in text:
        return tuple(_setting(part) for part in text.strip("()[]").split(","))
    for number in (int, float):
        with contextlib.suppress(ValueError):
            return number(text)
    return {"none": None, "true": True, "false": False}.get(text.lower(), text)


def _source(options: dict[str, Any]) -> str | dict[str, Any]:
    given = {name: options[name] for name in _TABLE_OPTIONS if options[name] not in (None, ())}
    if options["dataset"] is not None and not given:
        return str(options["dataset"])
    if options["dataset"] is not None or "edges" not in given:
        raise click.UsageError("Give either --dataset alone, or --edges with the other tables.")
    if given.get("weight_column", "").lower() == "false":
        given["weight_column"] = False
    if options.get("task") is not None:
        given["task"] = options["task"]
    return given


@contextlib.contextmanager
def _plain_messages() -> Iterator[None]:
    """Show errors and warnings as one message each, which names flags in place of arguments."""

    def with_flags(message: object) -> str:
        text = re.sub(r"\b(task|metric|class_weight)='(\w+)'", r"\1=\2", str(message))
        names = "|".join([*_TABLE_OPTIONS, *_FIT_OPTIONS])
        return re.sub(rf"\b({names})=", lambda match: f"{_flag(match[1])} ", text)

    def show(message: Warning | str, *_: object, **__: object) -> None:
        click.echo(f"Warning: {with_flags(message)}", err=True)

    with warnings.catch_warnings():
        warnings.showwarning = show
        try:
            yield
        except (
            ValueError,
            TypeError,
            OSError,
            ImportError,
            ArithmeticError,
            MemoryError,
            RuntimeError,
        ) as error:
            raise click.ClickException(with_flags(error) or type(error).__name__) from error


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(__version__)
def main() -> None:
    """Label a graph's nodes."""


@main.command()
@_source_options
@click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    help="Folder for the first run's predictions, model and report.",
)
@click.option("--overwrite", is_flag=True, help="Replace an earlier run in that folder.")
@click.option(
    "--runs", type=click.IntRange(1), default=1, show_default=True, help="Seeds to score over."
)
@click.option(
    "--seed", type=click.IntRange(0), default=0, show_default=True, help="The first seed."
)
@_fit_options
@click.option(
    "--recipe",
    type=click.Choice(list(RECIPES)),
    default="tuned",
    show_default=True,
    help="The settings that the flags below change.",
)
@_recipe_options
def train(**options: Any) -> None:
    """Train a model, and score it on held-out labels beside a plain GCN."""
    source = _source(options)
    with _plain_messages():
        changes = {
            name: _setting(options[name])
            for name in describe_settings()
            if options[name] is not None
        }
        if options["directed"]:
            changes.setdefault("undirected", False)
        recipe = Recipe.named(options["recipe"], **changes)
        from pyg_dualgcn import commands

        seeds = range(options["seed"], options["seed"] + options["runs"])
        fit_options = {name: options[name] for name in _FIT_OPTIONS}
        commands.train(source, recipe, seeds, options["out"], options["overwrite"], fit_options)


@main.command()
@click.option("--model", type=_FILE, required=True, help="The folder of a run, or its model file.")
@_source_options
@click.option(
    "--out",
    type=click.Path(dir_okay=False, path_type=Path),
    required=True,
    help="CSV file to write.",
)
@click.option("--overwrite", is_flag=True, help="Replace that file.")
def predict(**options: Any) -> None:
    """Label the nodes of a graph with a saved model."""
    source = _source(options)
    with _plain_messages():
        from pyg_dualgcn import commands

        commands.predict_file(options["model"], source, options["out"], options["overwrite"])
