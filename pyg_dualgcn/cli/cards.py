"""The pages of ``suggest``, ``audit`` and ``explain``, with a card for each node: its text, lists
of related nodes, and a form for its label."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor

from pyg_dualgcn.io.spreadsheet_text import inert
from pyg_dualgcn.tools.evaluation.nodes import Nodes, shown_amount
from pyg_dualgcn.tools.labelling.audit import Audit
from pyg_dualgcn.tools.labelling.explain import Explanation
from pyg_dualgcn.tools.report.page import fitting_texts, write_page

_MOST_NEIGHBORS = 8


class Subject(NamedTuple):
    """A node, or a feature."""

    name: str
    label: str = ""
    text: str = ""


class Line(NamedTuple):
    subject: Subject
    share: float | None = None  # Drawn as a bar.
    note: str = ""


class Card(NamedTuple):
    subject: Subject
    verdict: str
    lists: Mapping[str, Sequence[Line]]
    given: Sequence[str] = ()  # A cell for each of the form's columns.
    suggested: Sequence[str] = ()


def of_suggestions(nodes: Nodes, rows: list[int]) -> list[Card]:
    subjects, blank = _Subjects(nodes, rows), [""] * len(nodes.label_columns)
    return [
        Card(subjects.of(row), f"Number {rank} to label", subjects.around(row), blank)
        for rank, row in enumerate(rows, 1)
    ]


def of_audit(nodes: Nodes, audit: Audit) -> list[Card]:
    rows, suggested = audit.nodes.tolist(), nodes.task.targets(audit.suggested, len(audit.nodes))
    subjects, cards = _Subjects(nodes, rows), []
    cells = zip(_cells(nodes, nodes.y[rows]), _cells(nodes, suggested), strict=True)
    words, doubts = nodes.shown(suggested), audit.scores.tolist()
    for row, said, doubt, pair in zip(rows, words, doubts, cells, strict=True):
        subject = subjects.of(row)
        opinion = "agree" if said == subject.label else f"say {said}"
        size = f"Doubt {doubt:.1%}"
        if not nodes.task.has_probabilities:
            size = f"Off by {doubt:.1f} standard deviations"
        verdict = f"Labelled {subject.label}; the models {opinion}. {size}"
        cards.append(Card(subject, verdict, subjects.around(row), *pair))
    return cards


def of_explanations(nodes: Nodes, explanations: Sequence[Explanation]) -> list[Card]:
    subjects, cards = _Subjects(nodes, [each.node for each in explanations]), []
    for each in explanations:
        verdict = f"{each.target} is {shown_amount(each.value)}"
        if nodes.task.has_probabilities:
            verdict = f"{each.target} with probability {each.value:.1%}"
        linked = subjects.linked[each.node]
        others = [
            Line(Subject(name), share)
            if at is None
            else Line(subjects.of(at), share, "" if (None, at) in linked else "not linked directly")
            for name, share, at in each.neighbors
        ]
        nearest = [
            Line(subjects.of(at), note=f"similarity {similarity:.1%}")
            for _, _, similarity, at in each.nearest
        ]
        lists = {
            "Features": [Line(Subject(name), share) for name, share, _ in each.features],
            "Nodes": [Line(Subject("itself"), each.own_share), *others],
            "Nearest labelled": nearest,
        }
        cards.append(Card(subjects.of(each.node), verdict, lists))
    return cards


def write(
    nodes: Nodes, title: str, lead: str, cards: list[Card], download: str | None, path: Path
) -> None:
    """With a ``download``, labels can be entered, and they make a file of that name."""
    numbers: dict[Subject, int] = {}  # A node may be on many cards, and is stored once.

    def number(subject: Subject) -> int:
        return numbers.setdefault(subject, len(numbers))

    shown, keys = [], nodes.keys()
    keys_of = dict(zip(nodes.ids, zip(*keys.values(), strict=True), strict=True))
    for card in cards:
        own = {"subject": number(card.subject), "keys": [*map(inert, keys_of[card.subject.name])]}
        lists = [
            (heading, [(number(subject), share, note) for subject, share, note in lines])
            for heading, lines in card.lists.items()
            if lines
        ]
        shown.append(card._asdict() | own | {"lists": lists})
    texts = fitting_texts([subject.text for subject in numbers])
    subjects = [each._replace(text=text) for each, text in zip(numbers, texts, strict=True)]
    form = None
    if download is not None:
        form = {"kind": nodes.label_form, "keys": list(keys), "columns": nodes.label_columns}
        form |= {"names": nodes.names, "file": download}
    # Browsers give all local files one store, so the key tells this page's entries from others'.
    identity = json.dumps([form and list(form.values()), [(c.subject, c.given) for c in cards]])
    key = f"pyg-dualgcn {hashlib.sha256(identity.encode()).hexdigest()}"
    data = {"subjects": subjects, "cards": shown, "form": form, "key": key}
    write_page(path, "nodes", title, nodes.sources, lead=lead, form=form, data=data)


def _cells(nodes: Nodes, y: Tensor) -> list[list[str]]:
    if nodes.label_form == "tags":  # A list is read right whatever mark the other files use.
        lists = (nodes.task.named(row, nodes.names) for row in y)
        return [[json.dumps(tags, ensure_ascii=False, separators=(",", ":"))] for tags in lists]
    rows = zip(*nodes.cells(y).values(), strict=True)
    return [["" if cell is None else str(cell) for cell in row] for row in rows]


class _Subjects:
    """A node is a pair of its type and its row. The type that has the labels is ``None``."""

    def __init__(self, nodes: Nodes, rows: list[int]) -> None:
        self.nodes, self.linked = nodes, _linked(nodes, rows)
        known = nodes.is_labelled.nonzero()[:, 0]
        self.labels = dict(zip(known.tolist(), nodes.shown(nodes.y[known]), strict=True))

    def of(self, row: int, kind: str | None = None) -> Subject:
        if kind is not None:
            store = self.nodes.data[kind]
            name = store.node_ids[row] if "node_ids" in store else f"row {row + 1}"
            return Subject(name, kind, store.node_texts[row] if "node_texts" in store else "")
        name, keys = self.nodes.ids[row], self.nodes.keys([row])
        text = ", ".join(f"{column}={cell}" for column, (cell,) in keys.items() if cell != name)
        text = " · ".join(filter(None, [text, *self.nodes.texts([row])]))
        return Subject(name, self.labels.get(row, ""), text)

    def around(self, row: int) -> dict[str, list[Line]]:
        """Labelled neighbours first."""
        others = self.linked[row] - {(None, row)}
        order = sorted(others, key=lambda n: (n[0] or "", n[1] not in self.labels, n[1]))
        shown = [Line(self.of(at, kind)) for kind, at in order[:_MOST_NEIGHBORS]]
        part = f" ({len(shown)} of {len(others):,})" if len(others) > len(shown) else ""
        return {f"Neighbours{part}": shown}


def _linked(nodes: Nodes, rows: list[int]) -> dict[int, set[tuple[str | None, int]]]:
    data, linked = nodes.data, defaultdict[int, set[Any]](set)
    if data is nodes.store:
        relations = [(None, None, data.edge_index)]
    else:
        kinds = {name: None if store is nodes.store else name for name, store in data.node_items()}
        relations = [(kinds[a], kinds[b], each.edge_index) for (a, _, b), each in data.edge_items()]
    for source, target, edges in relations:
        for own, other, pairs in ((source, target, edges), (target, source, edges.flip(0))):
            if own is None:
                for row, at in pairs[:, torch.isin(pairs[0], torch.tensor(rows))].t().tolist():
                    linked[row].add((other, at))
    return linked
