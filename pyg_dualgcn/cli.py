"""The command line. It imports no torch until a command runs, so ``--help`` answers at once."""

import contextlib
import warnings
from collections.abc import Iterator
from typing import Any

import click

from pyg_dualgcn import __version__, flags
from pyg_dualgcn.flags import FILE, NEW_FILE, Command, Flags, Function, section
from pyg_dualgcn.recipe import Recipe

_FAULTS = (ValueError, TypeError, OSError, ImportError, ArithmeticError, MemoryError, RuntimeError)
_OVERWRITE: Flags = {"overwrite": {"is_flag": True, "help": "Replace what an earlier run wrote."}}
_EMBEDDINGS: Flags = {
    "embeddings": {"type": NEW_FILE, "help": "CSV file for a vector of each node."}
}
_SEED: Flags = {"seed": {"type": click.IntRange(0), "default": 0, "help": "Default: 0."}}
_OUTPUTS: Flags = {
    "out": {"type": NEW_FILE, "help": "CSV file to write."},
    "page": {"type": NEW_FILE, "help": "HTML file to write, with each node's text and neighbours."},
} | _OVERWRITE
_QUESTION: Flags = {
    "node": {"multiple": True, "required": True, "help": "An id. May be repeated."},
    "top": {"type": click.IntRange(1), "default": 10, "help": "Reasons to list. Default: 10."},
    "target": {"help": "The class, label or amount to explain. Default: the predicted one."},
}
_NEW: Flags = {
    "new_nodes": {"type": FILE, "help": "Rows to add to the stored tables. Only they are written."},
    "new_edges": {"type": FILE, "help": "Their edges, to stored or new ids."},
    "new_features": {"type": FILE, "help": "Their further features, as in --features."},
    "new_tables": {"type": FILE, "multiple": True, "help": "The same for --tables: new rows."},
}
_MODEL: Flags = {
    "model": {"type": FILE, "required": True, "help": "The folder of a run, or its model file."}
}


@contextlib.contextmanager
def _plain_messages() -> Iterator[list[str]]:
    """Show errors and warnings as one message each. Yields the warnings so far."""
    shown: list[str] = []

    def show(message: Warning | str, *_: object, **__: object) -> None:
        if (text := flags.with_flags(message)) not in shown:
            shown.append(text)
            click.echo(f"Warning: {text}", err=True)

    with warnings.catch_warnings():
        warnings.showwarning = show
        try:
            yield shown
        except _FAULTS as error:
            raise click.ClickException(flags.with_flags(error) or type(error).__name__) from error


def _reading_flags(command: Function) -> Function:
    command = section("File formats", flags.FORMATS)(command)
    command = section("Linked tables", flags.LINKING)(command)
    return section("Columns and edges", flags.READING | flags.DATASET)(command)


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(__version__)
def main() -> None:
    """Label a graph's nodes."""


@main.command(cls=Command)
@section(
    "Everyday",
    flags.INPUTS
    | {"out": {"type": flags.FOLDER, "help": "Folder for the predictions, model and report."}}
    | flags.SCORING
    | flags.RECIPE
    | _OVERWRITE,
)
@section(
    "Training",
    flags.FITTING
    | _SEED
    | {
        "runs": {"type": click.IntRange(1), "default": 1, "help": "Seeds to score over."},
        "keep_scored": {"is_flag": True, "help": "Save that model, and not one on all labels."},
    }
    | _EMBEDDINGS,
)
@_reading_flags
@section("Settings of the recipe", flags.SETTINGS)
def train(**options: Any) -> None:
    """Train a model, and score it on held-out labels beside simpler ones."""
    source = flags.source_of(options)
    with _plain_messages() as shown:
        given = (name for name in flags.SETTINGS if options[name] is not None)
        changes = {name: flags.setting_of(options[name]) for name in given}
        if options["directed"]:
            changes.setdefault("undirected", False)
        recipe = Recipe.named(options["recipe"], **changes)
        from pyg_dualgcn.commands import train

        names = (*flags.FITTING, *flags.SCORING, "seed", "runs", "keep_scored")
        chosen = {
            n: options[n] for n in names if options[n] is not None and options[n] is not False
        }
        outputs = (options["out"], options["embeddings"], options["overwrite"])
        train.train(source, *outputs, chosen | {"recipe": recipe}, shown, flags.with_flags)


@main.command(cls=Command)
@section(
    "Everyday",
    _MODEL
    | flags.INPUTS
    | {"out": {"type": NEW_FILE, "required": True, "help": "CSV file to write."}}
    | _EMBEDDINGS
    | _OVERWRITE,
)
@section("New rows", _NEW)
@_reading_flags
def predict(**options: Any) -> None:
    """Label the nodes of a graph with a saved model."""
    source = flags.source_of(options)
    with _plain_messages():
        from pyg_dualgcn.commands.predict import predict

        new = {name.removeprefix("new_"): options[name] for name in _NEW if options[name]}
        names = ("model", "out", "embeddings", "overwrite")
        shared = [*flags.FORMATS, "text_model", "source_column", "target_column", "weight_column"]
        shared += [] if options["tables"] else ["id_column"]
        formats = {n: source[n] for n in shared if isinstance(source, dict) and n in source}
        predict(source, new, formats, *(options[name] for name in names))


@main.command(cls=Command)
@section(
    "Everyday",
    flags.INPUTS
    | {"budget": {"type": click.IntRange(1), "default": 20, "help": "How many. Default: 20."}}
    | _OUTPUTS
    | _SEED
    | flags.TASK,
)
@_reading_flags
def suggest(**options: Any) -> None:
    """Choose the nodes to label next."""
    source = flags.source_of(options)
    with _plain_messages():
        from pyg_dualgcn.commands import labelling

        outputs = labelling.Outputs(*map(options.__getitem__, _OUTPUTS))
        labelling.suggest(source, options["budget"], options["seed"], outputs)


@main.command(cls=Command)
@section("Everyday", flags.INPUTS | _OUTPUTS | _SEED | flags.TASK)
@_reading_flags
def audit(**options: Any) -> None:
    """Rank the given labels by how wrong they look."""
    source = flags.source_of(options)
    with _plain_messages():
        from pyg_dualgcn.commands import labelling

        outputs = labelling.Outputs(*map(options.__getitem__, _OUTPUTS))
        labelling.audit(source, options["seed"], outputs)


@main.command(cls=Command)
@section(
    "Everyday",
    _MODEL | _QUESTION | flags.INPUTS | _OUTPUTS,
)
@_reading_flags
def explain(**options: Any) -> None:
    """Show the columns, words and neighbours that decided a node's prediction."""
    source = flags.source_of(options)
    with _plain_messages():
        from pyg_dualgcn.commands import labelling

        outputs = labelling.Outputs(*map(options.__getitem__, _OUTPUTS))
        model, ids = options["model"], options["node"]
        labelling.explain(source, model, ids, options["top"], options["target"], outputs)
