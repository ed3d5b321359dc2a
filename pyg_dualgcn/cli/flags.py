"""The command line's flags: what they mean, how help groups them, and how messages name them."""

import contextlib
import inspect
import shlex
import warnings
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeAlias

import click

from pyg_dualgcn._backend.messages import in_python, spelled_by
from pyg_dualgcn.training.recipe import RECIPES, Recipe, describe_settings

Flags: TypeAlias = dict[str, dict[str, Any]]

FILE = click.Path(exists=True, path_type=Path)
NEW_FILE = click.Path(dir_okay=False, path_type=Path)
FOLDER = click.Path(file_okay=False, path_type=Path)
_FAULTS = (ValueError, TypeError, OSError, ImportError, ArithmeticError, MemoryError, RuntimeError)
_RENAMED = {"tables": "source"} | {at: f"{at}s" for at in ("link", "time_column", "time_format")}
_YES_OR_NO = {"type": bool, "is_flag": False, "flag_value": "true"}
_COUNT = click.IntRange(1)

INPUTS: Flags = {
    "edges": {"type": FILE, "help": "Table of source and target ids, a matrix, or a graph file."},
    "nodes": {"type": FILE, "help": "Table of ids, features and labels."},
    "tables": {
        "multiple": True,
        "metavar": "SOURCE",
        "help": "Linked tables, in place of those two: a folder, a file, a workbook, a SQLite file "
        "or a database URL. May be repeated.",
    },
    "label_column": {
        "multiple": True,
        "help": "Default: one named like 'label', or the last. Repeat it for several targets. "
        "'False' for none. With --tables, every column is named TABLE.COLUMN.",
    },
    "labels": {"type": FILE, "multiple": True, "help": "Table of ids and labels. May be repeated."},
}
LINKING: Flags = {
    "link": {
        "multiple": True,
        "metavar": "TABLE.COLUMN=TABLE",
        "help": "What a column refers to, or 'None' for nothing. Default: declared, or found.",
    },
    "time_column": {
        "multiple": True,
        "metavar": "TABLE.COLUMN",
        "help": "When each row came to exist. Never guessed. May be repeated. TABLE=False if its "
        "rows exist with those that they refer to, and 'False' if no table has a time.",
    },
    "time_zone": {"help": "Of the times that name none, such as Europe/Paris."},
}
FORECASTING: Flags = {
    "forecast": {
        "help": "In place of a label: any(TABLE), count(TABLE), or sum, mean, min or max of "
        "(TABLE.COLUMN), within --horizon."
    },
    "entity": {"help": "The table whose rows get a forecast, or a column that links to it."},
    "as_of": {"help": "The date to forecast from. Default: the end of the data."},
    "active_within": {"help": "Keep only entities with a row so lately, such as 180d."},
}
READING: Flags = {
    "features": {"type": FILE, "help": "Table or JSON file of further features."},
    "column_types": {
        "multiple": True,
        "metavar": "NAME=TYPE",
        "help": "number, category, text, tags, date or vector. Default: inferred. 'none' uses only "
        "numbers and small categories.",
    },
    "ignore_columns": {
        "multiple": True,
        "help": "A column or table to leave out. May be repeated.",
    },
    "known_in_advance": {
        "multiple": True,
        "help": "A column that is known before the label, though it tells it or has later dates.",
    },
    "horizon": {
        "help": "How long after its time a label is known, or how far ahead --forecast looks, such "
        "as 90d, 3mo or 1y."
    },
    "time_format": {
        "multiple": True,
        "metavar": "NAME=FORMAT",
        "help": "Such as %y%m%d, or s, ms, us, ns, days, excel or number. Default: detected.",
    },
    "allow_drift": {
        "is_flag": True,
        "default": None,
        "help": "Predict though the tables are far from those of training.",
    },
    "unlabelled": {"multiple": True, "help": "A label, such as 'unknown', that means none."},
    "split_column": {
        "multiple": True,
        "help": "Of train, val and test, or of dates. Repeat it for masks. 'False' for none.",
    },
    "id_column": {
        "multiple": True,
        "help": "By name, or by position from 0. Default: the first. 'False' numbers the rows.",
    },
    "source_column": {"help": "Default: found by its name, or by its ids."},
    "target_column": {"help": "Default: found by its name, or by its ids."},
    "weight_column": {"help": "Default: 'weight', or the third with no header. 'False' for none."},
    "edge_columns": {
        "multiple": True,
        "help": "A column of the edges to learn from. Default: all that suit. 'False' for none.",
    },
    "text_model": {"help": "A sentence-transformers model for the texts, by name or folder."},
    "first_id": {"type": click.IntRange(0, 1), "help": "Of rows without ids. Default: detected."},
    "graph_column": {"help": "Of both tables, where the ids start again in each graph."},
    "directed": {"is_flag": True, "default": None, "help": "Keep the edges' direction."},
    "bipartite": _YES_OR_NO | {"help": "The ends are two kinds of node, with ids of their own."},
    "knn": {"type": _COUNT, "help": "With no edges: join each node to this many like it."},
}
FORMATS: Flags = {
    "edge_header": {"type": bool, "help": "Whether the edges have a header. Default: detected."},
    "node_header": {"type": bool, "help": "Whether the nodes have a header. Default: detected."},
    "separator": {"help": "The character between cells. Default: detected."},
    "decimal": {"type": click.Choice([".", ","]), "help": "The decimal mark. Default: detected."},
    "day_first": _YES_OR_NO | {"help": "Whether 01/02/2024 is in February. Default: detected."},
    "quoted": _YES_OR_NO | {"help": "Whether quotation marks enclose cells. Default: true."},
    "comments": {"help": "Characters that begin a comment line. Default: # and %."},
    "encoding": {"multiple": True, "help": "Such as cp1252, or nodes=cp1252. Default: UTF-8."},
    "sheet": {"multiple": True, "help": "Of a workbook, such as nodes=People."},
    "max_bytes": {"type": _COUNT, "help": "Refuse a file that expands to more. Default: 4 GB."},
    "max_cell_length": {"type": _COUNT, "help": "Refuse a longer cell. Default: 10 million."},
    "max_columns": {"type": _COUNT, "help": "Refuse a wider table. Default: 200,000."},
}
TABLES = INPUTS | LINKING | FORECASTING | READING | FORMATS
DATASET: Flags = {"dataset": {"help": "Cora, CiteSeer or PubMed, in place of tables."}}
SOURCE_SECTIONS = {
    "Columns and edges": READING | DATASET,
    "Linked tables": LINKING,
    "Forecasts from linked tables": FORECASTING,
    "File formats": FORMATS,
}
TASK: Flags = {
    "task": {
        "type": click.Choice(["classification", "multilabel", "regression"]),
        "help": "Default: inferred. 'multilabel' reads one label column as lists of tags.",
    }
}
FITTING: Flags = TASK | {
    "metric": {"help": "What chooses the model, such as macro_f1 or mae. Default: by the task."},
    "class_weight": {"type": click.Choice(["balanced"]), "help": "Weigh rare classes up."},
    "refit": {"is_flag": True, "help": "Score a model that was trained on validation labels too."},
    "patience": {"type": _COUNT, "help": "Stop a run after so many epochs or trees with no gain."},
    "time_budget": {
        "type": click.FloatRange(0),
        "help": "Seconds after which a fit stops, and keeps its best model so far. Each fold, run "
        "and final fit gets as many. The baselines have no limit.",
    },
    "batch_size": {"type": _COUNT, "help": "Train on mini-batches of this many nodes."},
    "device": {"help": "Such as cuda. Default: cpu."},
    "checkpoint": {"type": FOLDER, "help": "Folder to save progress in, and to resume from."},
}
SCORING: Flags = {
    "folds": {"type": click.IntRange(2), "help": "Test every label once. Not with a time."},
    "precision": {
        "type": click.FloatRange(0, 1, min_open=True, max_open=True),
        "help": "Such as 0.95. Marks as accepted the rows that can be taken unseen.",
    },
}
RECIPE: Flags = {
    "recipe": {
        "type": click.Choice(list(RECIPES)),
        "default": "tuned",
        "metavar": "NAME",
        "help": f"One of {', '.join(RECIPES)}. Default: tuned. 'best' blends several models.",
    }
}
SETTINGS: Flags = {
    name: {"metavar": "VALUE", "help": f"{meaning} [tuned: {getattr(Recipe, name)}]"}
    for name, meaning in describe_settings().items()
}


class Command(click.Command):
    """It has the flags of its ``sections``, which help lists under their titles."""

    def __init__(self, sections: dict[str, Flags], **arguments: Any) -> None:
        super().__init__(**arguments)
        self.titles = {name: title for title, flags in sections.items() for name in flags}
        for flags in sections.values():
            self.params += [click.Option([_flag(name)], **flags[name]) for name in flags]

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        sections = defaultdict(list)
        for parameter in self.get_params(ctx):
            if record := parameter.get_help_record(ctx):
                sections[self.titles.get(str(parameter.name), "Help")].append(record)
        for title, records in sections.items():
            with formatter.section(title):
                formatter.write_dl(records)

    def spell(self, name: str, value: Any) -> str:
        """An argument of the library as the flags that give it."""
        name = {theirs: ours for ours, theirs in _RENAMED.items()}.get(name, name)
        known = TABLES | FITTING | SCORING | SETTINGS
        if name not in known and name not in self.titles:
            return in_python(name, value)
        if value is ... or (
            value is True and known.get(name, {}).get("is_flag", name not in known)
        ):
            return _flag(name)
        if isinstance(value, Mapping):
            is_place = name == "time_column"
            value = [f"{at}{'.' if is_place and each else '='}{each}" for at, each in value.items()]
        texts = list(map(str, value if isinstance(value, list | tuple) else [value]))
        texts = [",".join(texts)] if name in SETTINGS else texts
        return " ".join(f"{_flag(name)} {shlex.quote(text)}" for text in texts)

    def invoke(self, ctx: click.Context) -> None:
        """Call the function with the source and the options, and show errors and warnings as one
        message each. ``ctx.obj`` has the warnings so far."""
        source = ctx.invoke(_source_of, ctx.params)  # It adds the usage line to a usage error.
        ctx.obj = []

        def show(message: Warning | str, *_: object, **__: object) -> None:
            if (text := str(message)) not in ctx.obj:
                ctx.obj.append(text)
                click.echo(f"Warning: {text}", err=True)

        assert self.callback is not None
        with warnings.catch_warnings(), spelled_by(self.spell):
            warnings.showwarning = show
            try:
                ctx.invoke(self.callback, source, ctx.params)
            except _FAULTS as error:
                raise click.ClickException(str(error) or type(error).__name__) from error


def _source_of(options: dict[str, Any]) -> str | dict[str, Any]:
    """A data set's name, or the arguments of ``read_graph`` or ``read_tables``."""
    given = {name: options[name] for name in TABLES if options[name] not in (None, ())}
    if options["dataset"] is not None and not given:
        return str(options["dataset"])
    if options["dataset"] is not None or not given.keys() & {"edges", "nodes", "tables"}:
        raise click.UsageError("Give --dataset alone, --edges with the other tables, or --tables.")
    given = _linked(given) if "tables" in given else _joined(given)
    for name in [f"{at}_column" for at in ("id", "weight", "label", "split", "time")] + [
        "edge_columns"
    ]:
        if "".join(given.get(name, "")).lower() == "false":
            given[name] = False
    given["column_types"] = _by_name(given.get("column_types", ("auto",)))
    if given["column_types"] == "none":
        given["column_types"] = None
    given |= {
        name: _by_name(given[name])
        for name in ("encoding", "sheet", "time_format")
        if name in given
    }
    if isinstance(given.get("time_format"), str):
        raise click.UsageError("--time-format takes NAME=FORMAT")
    renamed = {_RENAMED.get(name, name): value for name, value in given.items()}
    return renamed | {"task": options.get("task")}


def _joined(given: dict[str, Any]) -> dict[str, Any]:
    for name in given.keys() & (LINKING | FORECASTING):
        raise click.UsageError(f"{_flag(name)} needs --tables.")
    last = {"id_column": given["id_column"][-1]} if "id_column" in given else {}
    columns = given.get("edge_columns", ("auto",))
    return given | last | {"edge_columns": "auto" if columns == ("auto",) else columns}


def _linked(given: dict[str, Any]) -> dict[str, Any]:
    from pyg_dualgcn.io.linked.read import read_tables

    for name in given:
        if _RENAMED.get(name, name) not in inspect.signature(read_tables).parameters:
            raise click.UsageError(f"{_flag(name)} does not apply to --tables.")
    if "link" in given:
        if isinstance(links := _by_name(given["link"]), str):
            raise click.UsageError(f"--link takes TABLE.COLUMN=TABLE (got {links!r})")
        given["link"] = {column: None if to == "None" else to for column, to in links.items()}
    if len(given.get("label_column", ())) == 1:
        (given["label_column"],) = given["label_column"]
    return given


def setting_of(text: str) -> object:
    """A flag's text as a Python value, which ``Recipe`` then checks."""
    if "," in text:
        return tuple(setting_of(part) for part in text.strip("()[]").split(","))
    for number in (int, float):
        with contextlib.suppress(ValueError):
            return number(text)
    return {"none": None, "true": True, "false": False}.get(text.lower(), text)


def _by_name(texts: tuple[str, ...]) -> str | dict[str, str]:
    if not any("=" in text for text in texts):
        return texts[-1]
    pairs = [text.rpartition("=") for text in texts if text != "auto"]
    if not all(name for name, _, _ in pairs):
        raise click.UsageError(f"Give either one value, or NAME=VALUE for each (got {texts})")
    return {name: value for name, _, value in pairs}


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")
