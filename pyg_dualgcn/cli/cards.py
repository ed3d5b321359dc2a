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
from pyg_dualgcn.tools.evaluation.nodes import Nodes
from pyg_dualgcn.tools.labelling.audit import Audit
from pyg_dualgcn.tools.labelling.explain import Explanation
from pyg_dualgcn.tools.report.page import fitting_texts, write_page

_MOST_NEIGHBORS, _MOST_WITH_ROWS = 8, 1000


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
    subjects, cards = _Subjects(nodes, rows), list[Card]()
    cells = zip(_cells(nodes, nodes.y[rows]), _cells(nodes, suggested), strict=True)
    words, doubts = nodes.shown(suggested), audit.scores.tolist()
    for row, said, doubt, pair in zip(rows, words, doubts, cells, strict=True):
        is_plain = nodes.rows is not None and len(cards) >= _MOST_WITH_ROWS
        subject = subjects.of(row)
        opinion = "agree" if said == subject.label else f"say {said}"
        size = f"Doubt {doubt:.1%}"
        if not nodes.task.has_probabilities:
            size = f"Off by {doubt:.1f} standard deviations"
        verdict = f"Labelled {subject.label}; the models {opinion}. {size}"
        cards.append(Card(subject, verdict, {} if is_plain else subjects.around(row), *pair))
    return cards


def of_explanations(nodes: Nodes, explanations: Sequence[Explanation]) -> list[Card]:
    subjects, cards = _Subjects(nodes, [each.node for each in explanations]), []
    for each in explanations:
        linked = subjects.linked[each.node]
        others = [
            Line(Subject(name), share)
            if at is None
            else Line(subjects.of(at), share, "" if at in linked else "not linked directly")
            for name, share, at in each.nodes
        ]
        nearest = [
            Line(subjects.of(at), note=f"similarity {similarity:.1%}")
            for _, _, similarity, at in each.nearest
        ]
        facts = zip(each.features, each.facts, strict=True)
        lists = {
            "Features": [Line(Subject(name, "", fact), share) for (name, share, _), fact in facts],
            **_lines({title: rows for title, rows in each.rows.items() if title != "About"}),
            "Nodes": others,
            "Nearest labelled": nearest,
        }
        cards.append(Card(subjects.of(each.node), each.verdict, lists))
    return cards


def write(
    nodes: Nodes, title: str, lead: str, cards: list[Card], download: str | None, path: Path
) -> None:
    """With a ``download``, labels can be entered, and they make a file whose name begins so."""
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
    form: dict[str, Any] | None = None
    if download is not None:
        form = {"kind": nodes.label_form, "keys": list(keys), "columns": nodes.label_columns}
        form |= {"names": nodes.names}
    # Browsers give all local files one store, so the key tells this page's entries from others'.
    identity = json.dumps([download, form, [(c.subject, c.given) for c in cards]])
    key = hashlib.sha256(identity.encode()).hexdigest()
    if form is not None:  # Each round has a name of its own, so that none replaces another.
        form["file"] = f"{download}-{key[:6]}.csv"
    data = {"subjects": subjects, "cards": shown, "form": form, "key": f"pyg-dualgcn {key}"}
    write_page(path, "nodes", title, nodes.sources, lead=lead, form=form, data=data)


def _cells(nodes: Nodes, y: Tensor) -> list[list[str]]:
    if nodes.label_form == "tags":  # A list is read right whatever mark the other files use.
        lists = (nodes.task.named(row, nodes.names) for row in y)
        return [[json.dumps(tags, ensure_ascii=False, separators=(",", ":"))] for tags in lists]
    rows = zip(*nodes.cells(y).values(), strict=True)
    return [["" if cell is None else str(cell) for cell in row] for row in rows]


def _lines(rows: dict[str, list[tuple[str, str]]]) -> dict[str, list[Line]]:
    return {title: [Line(Subject(a, "", b)) for a, b in each] for title, each in rows.items()}


class _Subjects:
    def __init__(self, nodes: Nodes, rows: list[int]) -> None:
        self.nodes, self.linked = nodes, defaultdict[int, set[int]](set)
        known = nodes.is_labelled.nonzero()[:, 0]
        self.labels = dict(zip(known.tolist(), nodes.shown(nodes.y[known]), strict=True))
        stores = nodes.data.edge_stores
        if nodes.rows is not None:
            stores = [s for key, s in nodes.data.edge_items() if {*key[::2]} == {nodes.rows.target}]
        for store in stores:
            pairs = torch.cat([store.edge_index, store.edge_index.flip(0)], 1)
            for row, at in pairs[:, torch.isin(pairs[0], torch.tensor(rows))].t().tolist():
                self.linked[row].add(at)

    def of(self, row: int) -> Subject:
        name, keys, (text,) = self.nodes.ids[row], self.nodes.keys([row]), self.nodes.texts([row])
        others = ", ".join(
            f"{column}={cell}"
            for column, (cell,) in keys.items()
            if str(cell) not in (name, *name.split("@"))
        )
        text = " · ".join(filter(None, [others, text]))
        return Subject(name, self.labels.get(row, ""), text)

    def around(self, row: int) -> dict[str, list[Line]]:
        """Labelled neighbours first, and then any rows of other tables."""
        others = sorted(self.linked[row] - {row}, key=lambda at: (at not in self.labels, at))
        shown = [Line(self.of(at)) for at in others[:_MOST_NEIGHBORS]]
        part = f" ({len(shown)} of {len(others):,})" if len(others) > len(shown) else ""
        tables = self.nodes.rows
        rows = {} if tables is None else tables.latest(row, tables.near_paths)
        return {f"Neighbours{part}": shown} | _lines(rows)
