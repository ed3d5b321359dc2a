"""The command line. It imports no torch until a command runs, so ``--help`` answers at once."""

import io
import sys
from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

import click

from pyg_dualgcn import __version__
from pyg_dualgcn.cli import flags
from pyg_dualgcn.cli.flags import FILE, INPUTS, NEW_FILE, SOURCE_SECTIONS, Flags
from pyg_dualgcn.training.recipe import Recipe

FlagValues: TypeAlias = dict[str, Any]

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
    "node": {"multiple": True, "required": True, "help": "An id, or an entity's. May be repeated."},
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
_FOLDER: Flags = {
    "out": {"type": flags.FOLDER, "help": "Folder for the predictions, model and report."}
}
_RUNS: Flags = {
    "runs": {"type": click.IntRange(1), "default": 1, "help": "Seeds to score over."},
    "keep_scored": {"is_flag": True, "help": "Save the scored model, not one on all labels."},
}
_TABLE: Flags = {"out": {"type": NEW_FILE, "required": True, "help": "CSV file to write."}}
_BUDGET: Flags = {
    "budget": {"type": click.IntRange(1), "default": 20, "help": "How many. Default: 20."}
}


def _command(everyday: Flags, sections: dict[str, Flags]) -> Callable[..., click.Command]:
    return main.command(cls=flags.Command, sections={"Everyday": everyday} | sections)


def _picked(options: FlagValues, names: Iterable[str]) -> FlagValues:
    return {name: options[name] for name in names}


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(__version__)
def main() -> None:
    """Label a graph's nodes."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # Redirected on Windows, it lacks most scripts.
        sys.stdout.reconfigure(errors="backslashreplace")


@_command(
    INPUTS | _FOLDER | flags.SCORING | flags.RECIPE | _OVERWRITE,
    {"Training": flags.FITTING | _SEED | _RUNS | _EMBEDDINGS}
    | SOURCE_SECTIONS
    | {"Settings of the recipe": flags.SETTINGS},
)
def train(source: str | FlagValues, options: FlagValues) -> None:
    """Train a model, and score it on held-out labels beside simpler ones."""
    given = (name for name in flags.SETTINGS if options[name] is not None)
    changes = {name: flags.setting_of(options[name]) for name in given}
    if options["directed"]:
        changes.setdefault("undirected", False)
    recipe = Recipe.named(options["recipe"], **changes)
    from pyg_dualgcn.cli.train import train

    names = flags.FITTING | flags.SCORING | _SEED | _RUNS
    chosen = {n: options[n] for n in names if options[n] is not None and options[n] is not False}
    outputs = (options["out"], options["embeddings"], options["overwrite"])
    shown = click.get_current_context().obj
    train(source, *outputs, chosen | {"recipe": recipe}, shown)


@_command(_MODEL | INPUTS | _TABLE | _EMBEDDINGS | _OVERWRITE, {"New rows": _NEW} | SOURCE_SECTIONS)
def predict(source: str | FlagValues, options: FlagValues) -> None:
    """Label the nodes of a graph with a saved model."""
    from pyg_dualgcn.cli.predict import predict

    new = {name.removeprefix("new_"): options[name] for name in _NEW if options[name]}
    shared = [*flags.FORMATS, "text_model", "source_column", "target_column", "weight_column"]
    shared += ["allow_drift", "time_formats", "time_zone"]
    shared += [] if options["tables"] else ["id_column"]
    formats = {n: source[n] for n in shared if isinstance(source, dict) and n in source}
    predict(source, new, formats, **_picked(options, _MODEL | _TABLE | _EMBEDDINGS | _OVERWRITE))


@_command(INPUTS | _BUDGET | _OUTPUTS | _SEED | flags.TASK, SOURCE_SECTIONS)
def suggest(source: str | FlagValues, options: FlagValues) -> None:
    """Choose the nodes to label next."""
    from pyg_dualgcn.cli.labelling import suggest

    suggest(source, **_picked(options, _BUDGET | _SEED | _OUTPUTS))


@_command(INPUTS | _OUTPUTS | _SEED | flags.TASK, SOURCE_SECTIONS)
def audit(source: str | FlagValues, options: FlagValues) -> None:
    """Rank the given labels by how wrong they look."""
    from pyg_dualgcn.cli.labelling import audit

    audit(source, **_picked(options, _SEED | _OUTPUTS))


@_command(_MODEL | _QUESTION | INPUTS | _OUTPUTS, SOURCE_SECTIONS)
def explain(source: str | FlagValues, options: FlagValues) -> None:
    """Show the columns, words and neighbours that decided a node's prediction."""
    from pyg_dualgcn.cli.labelling import explain

    explain(source, **_picked(options, _MODEL | _QUESTION | _OUTPUTS))
