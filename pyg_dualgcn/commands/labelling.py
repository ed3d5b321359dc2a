"""``pyg-dualgcn suggest``, ``audit`` and ``explain``."""

import contextlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import click
from torch import Tensor
from torch_geometric.data import Data

from pyg_dualgcn.commands.sources import Source, check_labelled, read, reserved
from pyg_dualgcn.files import atomic
from pyg_dualgcn.io.model import load
from pyg_dualgcn.io.predictions import Columns, amounts, label_texts, write_table
from pyg_dualgcn.labelling.audit import audit_labels
from pyg_dualgcn.labelling.explain import Explanation
from pyg_dualgcn.labelling.explain import explain as explain_nodes
from pyg_dualgcn.labelling.given import has_label
from pyg_dualgcn.labelling.suggest import suggest_labels
from pyg_dualgcn.report.nodes import Card, node_texts, write_cards
from pyg_dualgcn.tasks.registry import CLASSIFICATION, REGRESSION, task_of

_PRINTED = 10


class Outputs(NamedTuple):
    table: Path | None
    page: Path | None
    overwrite: bool

    def reserved(self) -> contextlib.AbstractContextManager[None]:
        return reserved([*filter(None, [self.table, self.page])], self.overwrite)

    def write(self, data: Data, columns: Columns, title: str, lead: str, cards: list[Card]) -> None:
        with contextlib.ExitStack() as files:
            if self.table is not None:
                write_table(files.enter_context(atomic(self.table)), columns)
            if self.page is not None:
                labels = _texts(data, data.y)
                write_cards(
                    files.enter_context(atomic(self.page)), title, lead, data, labels, cards
                )
        for path in filter(None, [self.table, self.page]):
            click.echo(f"Wrote {path}")


def suggest(source: Source, budget: int, seed: int, outputs: Outputs) -> None:
    with outputs.reserved():
        data = _read_perhaps_unlabelled(_without_split(source))
        if "columns" in data and has_label(data).all():
            raise ValueError(
                f"Every node has a label in {data.columns['label']!r}. If that column is a "
                f"feature, pass label_column=False"
            )
        nodes = suggest_labels(data, budget, seed=seed).tolist()
        ids = [data.node_ids[node] for node in nodes]
        blanks: Columns = {name: [""] * budget for name in _label_columns(data)}
        columns = _with_texts({"id": ids, **blanks}, data, nodes)
        cards = [Card(node, f"Number {rank} to label") for rank, node in enumerate(nodes, 1)]
        lead = "Each is typical of a part of the graph that no labelled node stands for."
        outputs.write(data, columns, "Nodes to label next", lead, cards)
    if outputs.table is None:
        click.echo("\n".join(ids))
    else:
        click.echo(
            f"Fill in {' and '.join(map(repr, blanks))}, and pass it as --labels {outputs.table}"
        )


def audit(source: Source, seed: int, outputs: Outputs) -> None:
    with outputs.reserved():
        data = read(_without_split(source))
        check_labelled(data)
        found = audit_labels(data, seed=seed)
        nodes, scores = found.nodes.tolist(), [round(each, 6) for each in found.scores.tolist()]
        ids = [data.node_ids[node] for node in nodes]
        given, suggested = _texts(data, found.given), _texts(data, found.suggested)
        verdicts = [
            f"Labelled {one or 'nothing'}; the models say {other or 'nothing'}. Doubt {score:.2f}"
            for one, other, score in zip(given, suggested, scores, strict=True)
        ]
        for name, verdict in list(zip(ids, verdicts, strict=True))[:_PRINTED]:
            click.echo(f"{name}: {verdict}")
        names = _label_columns(data)
        editable: Columns = {names[0]: given}
        if len(names) > 1:
            editable = dict(zip(names, map(_numbers, found.given.t()), strict=True))
        columns = {"id": ids} | editable | {"suggested": suggested, "doubt": scores}
        lead = "Ranked by how much models that did not see a label doubt it."
        cards = list(map(Card, nodes, verdicts))
        outputs.write(
            data, _with_texts(columns, data, nodes), "Labels that look wrong", lead, cards
        )


def explain(
    source: Source,
    model_path: Path,
    ids: Sequence[str],
    top: int,
    target: str | None,
    outputs: Outputs,
) -> None:
    with outputs.reserved():
        model = load(model_path)
        data = read(source, model)
        rows, cards = [], []
        for each in explain_nodes(model, data, ids, top=top, target=target):
            card = _card(each, task_of(model.metadata) is REGRESSION)
            cards.append(card)
            click.echo(f"{each.name}: {card.verdict}")
            for kind, reasons in card.reasons.items():
                click.echo(
                    f"  {kind}: {', '.join(f'{name} {share:+.0%}' for name, share in reasons)}"
                )
                rows += [(each.name, each.target, kind.lower(), *reason, "") for reason in reasons]
            click.echo(f"  Nearest labelled: {', '.join(f'{a} ({b})' for a, b, _ in card.nearest)}")
            rows += [
                (each.name, each.target, "nearest", e.name, e.similarity, _shown(e.label))
                for e in each.nearest
            ]
        headings = ("id", "target", "kind", "name", "value", "label")
        columns: Columns = {name: [row[at] for row in rows] for at, name in enumerate(headings)}
        lead = "Blue speaks for the prediction, and red against it."
        outputs.write(data, columns, "Why these predictions", lead, cards)


def _card(explanation: Explanation, is_amount: bool) -> Card:
    value = explanation.value
    verdict = f"{explanation.target} " + (
        f"is {value:g}" if is_amount else f"with probability {value:.2f}"
    )
    nodes = [("itself", explanation.own_share), *(each[:2] for each in explanation.neighbors)]
    return Card(
        explanation.node,
        verdict,
        {"Features": [each[:2] for each in explanation.features], "Nodes": nodes},
        [(each.name, _shown(each.label), f"{each.similarity:.2f}") for each in explanation.nearest],
        {each.position: each.share for each in explanation.neighbors if each.position is not None},
    )


def _without_split(source: Source) -> Source:
    return (
        source | {"split_column": source.get("split_column", False)}
        if isinstance(source, dict)
        else source
    )


def _read_perhaps_unlabelled(source: Source) -> Data:
    """Before the first label, the last column is a feature. Other faults come up again."""
    try:
        return read(source)
    except ValueError:
        if isinstance(source, str) or "label_column" in source:
            raise
    return read(source | {"label_column": False})


def _label_columns(data: Data) -> list[str]:
    label = data.get("columns", {}).get("label") or "label"
    return label if isinstance(label, list) else [label]


def _with_texts(columns: Columns, data: Data, nodes: list[int]) -> Columns:
    texts = node_texts(data, nodes)
    return columns | {"about": texts} if any(texts) else columns


def _texts(data: Data, y: Tensor) -> list[str]:
    task = task_of(data.get("columns", {}))
    if task is not REGRESSION:
        return label_texts(data.class_names, y if task is CLASSIFICATION else y.reshape(len(y), -1))
    return [_shown(row) for row in y.reshape(len(y), -1).tolist()]


def _numbers(values: Tensor) -> list[Any]:
    return [int(each) if each in (0, 1) else each for each in amounts(values)]


def _shown(label: Any) -> str:
    if isinstance(label, list):
        return "; ".join(filter(None, map(_shown, label)))
    if isinstance(label, float):
        return f"{label:.12g}" if label == label else ""
    return str(label)
