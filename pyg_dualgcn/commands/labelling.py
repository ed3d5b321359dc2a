"""``pyg-dualgcn suggest``, ``audit`` and ``explain``."""

import contextlib
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import click

from pyg_dualgcn.commands.cards import audit_cards, explanation_cards, form_of, suggestion_cards
from pyg_dualgcn.commands.sources import Source, check_labelled, nodes_of, read, reserved
from pyg_dualgcn.evaluation.reviews import audit_columns, explanation_columns, suggestion_columns
from pyg_dualgcn.files import write_together
from pyg_dualgcn.io.model import load
from pyg_dualgcn.io.predictions import Columns, write_table
from pyg_dualgcn.labelling.audit import audit_labels
from pyg_dualgcn.labelling.explain import explain as explain_nodes
from pyg_dualgcn.labelling.suggest import suggest_labels
from pyg_dualgcn.report.nodes import Line, write_cards

_PRINTED = 10


class Outputs(NamedTuple):
    table: Path | None
    page: Path | None
    overwrite: bool

    def reserved(
        self, source: Source, model: Path | None = None
    ) -> contextlib.AbstractContextManager[None]:
        return reserved([self.table, self.page], self.overwrite, source, model)

    def write(self, columns: Columns, *page: Any) -> None:
        """``page`` has the arguments of ``write_cards``."""
        writers: dict[Path, Callable[[Path], None]] = {}
        if self.table is not None:
            writers[self.table] = partial(write_table, columns=columns)
        if self.page is not None:
            writers[self.page] = lambda path: write_cards(path, *page)
        write_together(writers)
        for path in writers:
            click.echo(f"Wrote {path}")


def suggest(source: Source, budget: int, seed: int, outputs: Outputs) -> None:
    with outputs.reserved(source):
        nodes = nodes_of(_read_perhaps_unlabelled(_without_split(source)))
        if nodes.columns and nodes.is_labelled.all():
            raise ValueError(
                f"Every node has a label in {nodes.columns['label']!r}. If that column is a "
                f"feature, pass label_column=False"
            )
        rows = suggest_labels(nodes.data, budget, seed=seed).tolist()
        lead = "Each of these is typical of a part of the graph that no labelled node stands for."
        page = (nodes.sources, lead, suggestion_cards(nodes, rows), form_of(nodes, "labels.csv"))
        outputs.write(suggestion_columns(nodes, rows), "Nodes to label next", *page)
    if outputs.table is None:
        click.echo("\n".join(nodes.ids[row] for row in rows))
    else:
        blanks = " and ".join(map(repr, nodes.label_columns))
        click.echo(f"Fill in {blanks}, and pass it as --labels {outputs.table}")


def audit(source: Source, seed: int, outputs: Outputs) -> None:
    with outputs.reserved(source):
        nodes = nodes_of(read(_without_split(source)))
        check_labelled(nodes.data)
        found = audit_labels(nodes.data, seed=seed)
        cards = audit_cards(nodes, found)
        lead = f"All {len(cards):,} labels are ranked by the doubt of models that did not see them."
        if nodes.task.has_probabilities:
            disputed = sum(card.given != card.suggested for card in cards)
            lead += f" The models disagree with {disputed:,}, and may be wrong themselves."
        click.echo(lead)
        for card in cards[:_PRINTED]:
            click.echo(f"{card.subject.name}: {card.verdict}")
        page = (nodes.sources, lead, cards, form_of(nodes, "corrected.csv"))
        outputs.write(audit_columns(nodes, found), "Labels to check", *page)


def explain(
    source: Source,
    model_path: Path,
    ids: Sequence[str],
    top: int,
    target: str | None,
    outputs: Outputs,
) -> None:
    with outputs.reserved(source, model_path):
        model = load(model_path)
        nodes = nodes_of(read(source, model))
        found = explain_nodes(model, nodes.data, ids, top=top, target=target)
        cards = explanation_cards(nodes, found)
        for card in cards:
            click.echo(f"{card.subject.name}: {card.verdict}")
            for heading, lines in card.lists.items():
                click.echo(f"  {heading}: {', '.join(map(_printed, lines))}")
        lead = (
            "A positive share, in blue, speaks for the prediction, and a negative one against it."
        )
        if not nodes.task.has_probabilities:
            lead = "A positive share, in blue, raises the prediction, and a negative one lowers it."
        lead += " Beside a node stands its given label, if it has one that the model knows."
        page = (nodes.sources, lead, cards)
        outputs.write(explanation_columns(nodes, found), "Why these predictions", *page)


def _printed(line: Line) -> str:
    name, label, _ = line.subject
    return f"{name} ({label})" if line.share is None else f"{name} {line.share:+.0%}"


def _without_split(source: Source) -> Source:
    return source if isinstance(source, str) else {"split_column": False} | source


def _read_perhaps_unlabelled(source: Source) -> Any:
    """Before the first label, the last column is a feature. Other faults come up again."""
    try:
        return read(source)
    except ValueError:
        if isinstance(source, str) or source.keys() & {"label_column", "source"}:
            raise
    return read(source | {"label_column": False})
