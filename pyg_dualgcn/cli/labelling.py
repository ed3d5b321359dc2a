"""``pyg-dualgcn suggest``, ``audit`` and ``explain``."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import click

from pyg_dualgcn.cli import cards
from pyg_dualgcn.cli.sources import Source, check_labelled, read, reserved, write_wanted
from pyg_dualgcn.tools.evaluation.nodes import Nodes
from pyg_dualgcn.tools.evaluation.reviews import (
    audit_columns,
    explanation_columns,
    suggestion_columns,
)
from pyg_dualgcn.tools.labelling.audit import audit_labels
from pyg_dualgcn.tools.labelling.explain import explain as explain_nodes
from pyg_dualgcn.tools.labelling.suggest import suggest_labels
from pyg_dualgcn.training.prediction.table import Columns, write_table
from pyg_dualgcn.training.saving import load

_PRINTED = 10
_FORMS = {"regression": "amounts", "multilabel": "tags"}


def suggest(
    source: Source, budget: int, seed: int, out: Path | None, page: Path | None, overwrite: bool
) -> None:
    with reserved([out, page], overwrite, source):
        nodes = _read_perhaps_unlabelled(_without_split(source))
        if nodes.columns and nodes.is_labelled.all():
            raise ValueError(
                f"Every node has a label in {nodes.columns['label']!r}. If that column is a "
                f"feature, pass --label-column False"
            )
        if not (nodes.names or isinstance(source, str)):  # No label yet shows which form it has.
            nodes.label_form = _FORMS.get(source.get("task", ""), "class")
        rows = suggest_labels(nodes.data, budget, seed=seed).tolist()
        lead = "Each of these is typical of a part of the graph that no labelled node stands for."
        shown = cards.of_suggestions(nodes, rows)
        write_page = partial(cards.write, nodes, "Nodes to label next", lead, shown, "labels")
        _write(out, suggestion_columns(nodes, rows), page, write_page)
    if out is None:
        click.echo("\n".join(nodes.ids[row] for row in rows))
    else:
        blanks = " and ".join(map(repr, nodes.label_columns))
        click.echo(f"Fill in {blanks}, and pass it as --labels {out}, after any earlier --labels")


def audit(source: Source, seed: int, out: Path | None, page: Path | None, overwrite: bool) -> None:
    with reserved([out, page], overwrite, source):
        nodes = read(_without_split(source))
        check_labelled(nodes)
        found = audit_labels(nodes.data, seed=seed)
        shown = cards.of_audit(nodes, found)
        lead = f"All {len(shown):,} labels are ranked by the doubt of models that did not see them."
        if nodes.task.has_probabilities:
            disputed = sum(card.given != card.suggested for card in shown)
            lead += f" The models disagree with {disputed:,}, and may be wrong themselves."
        click.echo(lead)
        for card in shown[:_PRINTED]:
            click.echo(f"{card.subject.name}: {card.verdict}")
        write_page = partial(cards.write, nodes, "Labels to check", lead, shown, "corrected")
        _write(out, audit_columns(nodes, found), page, write_page)


def explain(
    source: Source,
    model: Path,
    node: Sequence[str],
    top: int,
    target: str | None,
    out: Path | None,
    page: Path | None,
    overwrite: bool,
) -> None:
    with reserved([out, page], overwrite, source, model):
        loaded = load(model)
        nodes = read(source, loaded)
        found = explain_nodes(loaded, nodes.data, node, top=top, target=target)
        shown = cards.of_explanations(nodes, found)
        click.echo("\n".join(map(str, found)))
        effect = "raises the prediction, and a negative one lowers it"
        if nodes.task.has_probabilities:
            effect = "speaks for the prediction, and a negative one against it"
        lead = f"A positive share, in blue, {effect}."
        lead += " Beside a node stands its given label, if it has one that the model knows."
        lead += " This is the saved model. A report's held-out answers may be from an earlier fit."
        write_page = partial(cards.write, nodes, "Why these predictions", lead, shown, None)
        _write(out, explanation_columns(nodes, found), page, write_page)


def _write(
    out: Path | None, columns: Columns, page: Path | None, write_page: Callable[[Path], None]
) -> None:
    write_wanted((out, partial(write_table, columns=columns)), (page, write_page))
    for path in filter(None, [out, page]):
        click.echo(f"Wrote {path}")


def _without_split(source: Source) -> Source:
    return source if isinstance(source, str) else {"split_column": False} | source


def _read_perhaps_unlabelled(source: Source) -> Nodes:
    """Before the first label, the last column is a feature. Other faults come up again."""
    try:
        return read(source)
    except ValueError:
        if isinstance(source, str) or source.keys() & {"label_column", "source"}:
            raise
    return read(source | {"label_column": False})
